"""The variance of an estimate from each row's part in its error, where rows may be dependent."""

import math
from collections.abc import Collection, Sequence

import torch
from torch import Tensor

from torchlingam.table.sites import Sites

# With fewer groups, a variance from their sums is itself too unsure.
LEAST_CLUSTERS = 15
_LEAST_WAVES, _MOST_WAVES = 6, 256


def site_numbers(sites: Sequence[Sites], causes: Collection[int], columns: Tensor) -> Tensor | None:
    """Of each row, if one of the `causes` describes sites, and those are enough."""
    if own := next((own for own in sites if not set(own.variables).isdisjoint(causes)), None):
        numbers: Tensor = columns[own.key].unique(return_inverse=True)[1]
        return numbers if numbers.max() >= LEAST_CLUSTERS else None
    return None


def variance_of_sum(
    parts: Tensor, freedom: float, clusters: Tensor | None, period: int | None
) -> tuple[Tensor, float]:
    """Of (estimates, rows), with its degrees of freedom. A `period` of 1 is for neighbours."""
    rows, plain = parts.shape[1], parts.square().sum(-1)
    if clusters is None and period is not None and period > LEAST_CLUSTERS:
        clusters = torch.arange(rows, device=parts.device) % period
    if clusters is not None:
        count = int(clusters.max()) + 1
        sums = parts.new_zeros(len(parts), count).index_add_(1, clusters, parts)
        return sums.square().sum(-1) * count / max(count - 1, 1), max(count - 1, 1)
    if period is None:
        return plain, freedom
    # The mean power of the slowest cosines (Lazarus et al., 2018), in fewer of them for long runs.
    spectrum = torch.fft.rfft(torch.cat([parts, parts.flip(-1)], -1))[:, 1 : _MOST_WAVES + 1]
    power, waves = spectrum.abs().square() / 2, math.ceil(0.4 * rows ** (2 / 3))
    inflation = float((power[:, :waves].mean(-1) / plain).nan_to_num(1).max())
    waves = min(max(min(waves, int(rows / inflation / 8)), _LEAST_WAVES), power.shape[1])
    return power[:, :waves].mean(-1).maximum(plain), waves
