"""The columns that can be ordered, in a table that the gate would refuse."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from torchlingam.ops.contrasts import entropy
from torchlingam.regression.factor import reordered, standardise_, triangular_factor
from torchlingam.table.collinearity import distinct_columns

_LEAST_TRIED = 32


class Usable(NamedTuple):
    idle: list[int]  # constant, or not finite
    kept: list[int]
    combined: list[int]  # exact combinations of the kept ones
    columns: Tensor  # (1, kept, rows), standardised
    factor: Tensor
    scale: Tensor  # of the kept ones

    @classmethod
    def of(
        cls, values: Tensor, epsilon: float, preference: Sequence[int] | None = None
    ) -> "Usable":
        """Sort the columns of (variables, rows), whose rounding error is `epsilon`.

        Of collinear columns, the last in `preference` is the combination. By default that is the
        most Gaussian, as a sum is more Gaussian than its terms.
        """
        columns = values.to(torch.float64, copy=True, memory_format=torch.contiguous_format)
        mean, scale = standardise_(columns, columns.amin(-1), columns.amax(-1))
        offsets = mean / scale
        alone = columns.new_ones(len(columns), 1, 1)
        varies = distinct_columns(alone, offsets[:, None], [epsilon])[:, 0].tolist()
        idle = [j for j, usable in enumerate(varies) if not usable]
        if len(idle) == len(columns):
            return cls(idle, [], [], columns[None, :0], alone[:1, :0, :0], scale[:0])
        if preference is None:
            # Copies differ by rounding alone, and then the lowest index stays.
            preference = entropy(columns).round(decimals=6).argsort(stable=True).tolist()
        live = [j for j in preference if varies[j]]
        columns = columns if live == list(range(len(columns))) else columns[live]
        factor = triangular_factor(columns[None])
        places = _independent(factor, offsets[live], epsilon)
        kept = [live[place] for place in places]
        if len(kept) < len(live):
            columns, factor = columns[places], _only(factor, places)
        return cls(idle, kept, sorted(set(live) - set(kept)), columns[None], factor, scale[kept])

    def around(self, places: Tensor) -> Tensor:
        """The order of all the variables, from an order of the places in `kept`."""
        idle, kept, combined = (places.new_tensor(part) for part in self[:3])
        return torch.cat([idle, kept[places], combined])


def _independent(factor: Tensor, offsets: Tensor, epsilon: float) -> list[int]:
    """The columns that do not combine earlier ones. A verdict holds only up to the first that does,
    so that one is dropped and those after it are tried again."""
    kept: list[int] = []
    waiting = list(range(size := factor.shape[1]))
    while waiting:
        tried = kept + waiting[:size]
        verdicts = distinct_columns(_only(factor, tried), offsets[None, tried], [epsilon])
        fresh = verdicts[0, len(kept) :].tolist()
        count = [*fresh, False].index(False)
        kept += waiting[:count]
        waiting, size = waiting[min(count + 1, len(fresh)) :], max(2 * count, _LEAST_TRIED)
    return kept


def _only(factor: Tensor, places: list[int]) -> Tensor:
    if places == list(range(count := len(places))):
        return factor[:, :count, :count].contiguous()
    return reordered(factor, torch.tensor([places], device=factor.device))
