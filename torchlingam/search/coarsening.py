"""What a repeated value stands for: an interval of a finer value that was not recorded."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchlingam.ops.order_statistics import sorted_values
from torchlingam.regression.curves import Array, Curve, evaluate

# A value is a heap if it fills this share of the rows, or this many times more than its neighbours.
LEAST_HEAP_SHARE, _PEAK_RATIO, _LEAST_ROWS = 0.02, 4, 5
# With less in its heaps, a column is as good as continuous.
_LEAST_HEAPED_SHARE, _MANY_HEAPS = 0.05, 4
# In standard deviations: how far past a floor or a ceiling the finer value may lie.
_CENSORED_REACH = 8.0
# And the reach of an exact value, which must be the same in every regression.
_EXACT_REACH = 1e-3
_GLANCE_ROWS = 256
_GOLDEN = (math.sqrt(5) - 1) / 2


class Heaps(NamedTuple):
    """Rising. One at either end of its column is a floor or a ceiling, and is unbounded there."""

    values: Array
    low: Array
    high: Array


def find_heaps(column: Array, copies: int = 1) -> Heaps | None:
    """With gaps, the column is there in several `copies`."""
    distinct, counts = np.unique(column, return_counts=True)
    beside = np.maximum(np.append(0, counts[:-1]), np.append(counts[1:], 0)).clip(min=copies)
    common = counts >= np.minimum(LEAST_HEAP_SHARE * len(column), _PEAK_RATIO * beside)
    places = np.flatnonzero(common & (counts >= _LEAST_ROWS * copies))
    if len(distinct) < 2 or counts[places].sum() < _LEAST_HEAPED_SHARE * len(column):
        return None
    values, sizes, gaps = distinct[places], counts[places], np.diff(distinct)
    reach = np.stack([np.append(np.inf, gaps), np.append(gaps, np.inf)])[:, places] / 2
    # Many peaks, or two heaps that outweigh the exact values between them, show rounding. The
    # commonest of plain whole numbers are neither, and stand only for themselves.
    between = counts.cumsum()[places[1:] - 1] - counts.cumsum()[places[:-1]]
    outweigh = sizes[:-1] + sizes[1:] > _PEAK_RATIO * between / 2
    peaks = sizes >= _PEAK_RATIO / 2 * beside[places]
    both = peaks[:-1] & peaks[1:]
    halves = np.diff(values) / 2 * (outweigh | (both & (both.sum() + 1 >= _MANY_HEAPS)))
    rounded = np.stack([np.append(0, halves), np.append(halves, 0)])
    rounded = np.where(rounded > 0, rounded, rounded[::-1]) * np.isfinite(reach).all(0)
    borders = np.minimum(
        rounded, np.stack([np.diff(values, prepend=-np.inf), np.diff(values, append=np.inf)]) / 2
    )
    below, above = np.maximum(reach, borders)
    return Heaps(values, values - below, values + above)


def coarse_columns(columns: Tensor, discrete: Collection[int], copies: int) -> dict[int, Heaps]:
    """Of (variables, rows), whose rows are in a random order."""
    first = sorted_values(columns[:, :_GLANCE_ROWS])
    tied = set((first[:, 2:] == first[:, :-2]).any(-1).nonzero()[:, 0].tolist()) - set(discrete)
    found = {
        variable: find_heaps(columns[variable].cpu().numpy(), copies) for variable in sorted(tied)
    }
    return {variable: heaps for variable, heaps in found.items() if heaps}


def intervals(heaps: Heaps, column: Tensor, warp: Curve, target: Tensor, seed: int) -> Tensor:
    """For `ops.coarse_loss`, as (3, rows). `target` is the column on the scale of `warp`."""
    values = column.new_tensor(heaps.values)
    place = torch.bucketize(column, values).clamp(max=len(values) - 1)
    ends = column.new_tensor(np.stack([heaps.low, heaps.high]))
    warped = evaluate([Curve(warp.knots, warp.values[:1])] * 2, ends.nan_to_num(0, 0, 0))
    reach = (warped[:, place] - target) * column.new_tensor([[-1], [1]])
    reach = reach.masked_fill(ends.isinf()[:, place], _CENSORED_REACH) * (values[place] == column)
    return torch.cat([reach.clamp(min=_EXACT_REACH), even_noise(len(column), column, seed)[None]])


def even_noise(rows: int, like: Tensor, seed: int = 0) -> Tensor:
    """Between 0 and 1, and evenly spread along any run of rows. Seeds give unrelated sequences."""
    step = _GOLDEN if seed == 0 else math.sqrt(seed + _GOLDEN) % 1
    noise = ((torch.arange(rows, device=like.device, dtype=like.dtype) + 0.5) * step).frac()
    return noise.clamp(0.25 / max(rows, 1), 1 - 0.25 / max(rows, 1))
