"""The median heuristic, taken in a way that ignores the order of the rows."""

import math

import torch
from torch import Tensor

from torchlingam.ops.argsort import argsort

RULES = ("mdbs", "scott", "silverman")

_SAMPLE_ROWS = 75


def median_bandwidth(points: Tensor) -> Tensor:
    """For (members, columns, rows): sqrt(median positive squared distance / 2), or 1 if none is."""
    return sample_bandwidth(spread_sample(points))


def spread_sample(points: Tensor) -> Tensor:
    """Rows at evenly spaced ranks."""
    columns, fixed = points.shape[1], points.detach()
    key = fixed[:, 0] if columns == 1 else (fixed * (fixed + 1 / math.pi)).sum(1)
    return points.gather(-1, argsort(key)[:, None, spread_ranks(points)].expand(-1, columns, -1))


def spread_ranks(points: Tensor) -> Tensor:
    count = min(rows := points.shape[-1], _SAMPLE_ROWS)
    return (2 * torch.arange(count, device=points.device) + 1) * rows // (2 * count)


def sample_bandwidth(sample: Tensor) -> Tensor:
    count = sample.shape[-1]
    # Round a circle of odd length, each pair meets once within half a turn.
    turns = count // 2 if count % 2 else count - 1
    shifted = torch.cat([sample[..., 1:], sample[..., :turns]], -1).unfold(-1, count, 1)
    squares = (shifted - sample[:, :, None]).square().sum(1).flatten(1)
    middle = _positive_median(squares)
    return (middle.where(middle > 0, 2) / 2).sqrt()


def _positive_median(values: Tensor) -> Tensor:
    """The lower median of each row's positive values. It is not positive if none is."""
    positive = values > 0
    if values.is_cpu:
        return values.where(positive, math.nan).nanmedian(-1).values
    # CUDA's median refuses to run in deterministic mode.
    falling = values.where(positive, 0).sort(dim=-1, descending=True, stable=True).values
    return falling.gather(-1, positive.sum(-1, keepdim=True) // 2)[:, 0]


def rule_of_thumb(columns: Tensor, sample: Tensor, rule: str) -> Tensor:
    """Scott's or Silverman's width for (members, rows), whose `spread_sample` is given."""
    count, deviation = sample.shape[-1], columns.std(-1)
    quartiles = (sample[:, 0, 3 * count // 4] - sample[:, 0, count // 4]) / 1.349
    spread = deviation.minimum(quartiles).where(quartiles > 0, deviation)
    width: Tensor = spread * (1.059 if rule == "scott" else 0.9) * columns.shape[-1] ** -0.2
    return width
