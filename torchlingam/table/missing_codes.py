"""Cells that hold a number but no reading: missing-value codes and filled-in means."""

import math
import re
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchlingam.edges import Array
from torchlingam.ops.order_statistics import sorted_values
from torchlingam.table.categories import MOST_NUMERIC_LEVELS

_GLANCE_ROWS = 512
_CONVENTIONAL = re.compile(r"-?(9+|9+[6-8]|99+\.9+|77+|88+)|-[1-8]")
_MOST_CODES, _LEAST_REPEATS = 3, 3
# A code is well clear of the readings. A sensor at its limit is not: its gap is like the span of
# the nearest readings.
_NEAREST_SHARE, _GAP_IN_SPANS, _GAP_IN_RANGES = 0.05, 5.0, 3.0
# In standard deviations. A coarser value is often both the commonest and the mean by itself, as
# are 12 years of school or the 50 of a slider.
_COARSEST_MEAN = 0.01
_COMMONER = 4  # a filled-in mean, than any other value


class MissingCodes(NamedTuple):
    values: tuple[float, ...] = ()
    low: float = -math.inf  # only a model saved by version 0.2 has these limits
    high: float = math.inf

    def mask(self, column: Array) -> NDArray[np.bool_]:
        return np.asarray(np.isin(column, self.values) | (column < self.low) | (column > self.high))


def irregular_columns(table: NDArray[np.generic] | Tensor, low: Tensor, high: Tensor) -> list[int]:
    """The columns of (rows, variables) that have repeats or gaps, or end far out in a code."""
    some = table[:: max(len(table) // _GLANCE_ROWS, 1)]
    ranked = sorted_values(
        some.T.double() if torch.is_tensor(some) else torch.tensor(some.T.astype(float))
    )
    rows = ranked.shape[1]
    bulk = ranked[:, rows - 1 - rows // 10] - ranked[:, rows // 10]
    repeats = (ranked[:, 2:] == ranked[:, :-2]).any(-1) | (rows < 12)
    near = (high - low).to(ranked.device) < (2 + 2 * _GAP_IN_RANGES) * bulk
    repeats, far, *ends = torch.stack([repeats, ~near, low.to(bulk), high.to(bulk)]).cpu().numpy()
    coded = [v for v in np.flatnonzero(far) if any(_is_conventional(end[v]) for end in ends)]
    repeats[coded] = repeats[~np.isfinite(ends).all(0)] = 1
    return list(np.flatnonzero(repeats).tolist())


def missing_codes(column: Array) -> MissingCodes:
    """`column` has no gaps."""
    if not (any(map(_is_conventional, (column.min(), column.max()))) or _may_be_filled(column)):
        return MissingCodes()  # with no sort, as for most rounded columns
    distinct, counts = np.unique(column, return_counts=True)
    below = _codes_at_end(-distinct[::-1], counts[::-1], -1)
    end = len(distinct) - _codes_at_end(distinct[below:], counts[below:], 1)
    filled = _filled_mean(distinct[below:end], counts[below:end])
    return MissingCodes((*distinct[:below].tolist(), *distinct[end:].tolist(), *filled))


def _is_conventional(code: float) -> bool:
    # Six digits are all that float32 keeps of 999.9.
    return bool(_CONVENTIONAL.fullmatch(f"{code:.{6 if code % 1 else 15}g}"))


def _may_be_filled(column: Array) -> bool:
    """Whether the value nearest the mean stands out from a few common ones."""
    value, head = column[np.abs(column - column.mean()).argmin()], np.sort(column[:64])
    if len(others := head[head != value]) == 0 or (value % 1 != 0 and (others % 1 == 0).all()):
        return True
    count = np.count_nonzero(column == value)
    return bool(count >= _COMMONER * np.count_nonzero(column == others[len(others) // 2]))


def _codes_at_end(rising: Array, counts: NDArray[np.int64], sign: int) -> int:
    """How many of the last distinct values are codes. They are the column's, times `sign`."""
    for taken in range(min(_MOST_CODES, len(rising) - 2), 0, -1):
        codes, rest, count = rising[-taken:], rising[:-taken], counts[-taken:].sum()
        if not all(map(_is_conventional, sign * codes)):
            continue
        gap = codes[0] - rest[-1]
        apart = gap > _GAP_IN_RANGES * np.ptp(rest)
        if count < _LEAST_REPEATS:
            apart &= abs(codes).min() >= 99
        elif len(rest) <= MOST_NUMERIC_LEVELS:  # a far level may be a real one
            apart &= abs(codes).min() >= 9
        else:
            cells = np.repeat(rest, counts[:-taken])
            span = rest[-1] - min(cells[-max(int(_NEAREST_SHARE * len(cells)), 10)], rest[-2])
            # No column of positive readings holds a negative one.
            wrong_sign = sign < 0 and codes[0] > 0 >= rest[-1] and counts[-taken - 1] < count
            apart |= gap > (2 if wrong_sign else _GAP_IN_SPANS) * span
        if apart:
            return taken
    return 0


def _filled_mean(distinct: Array, counts: NDArray[np.int64]) -> list[float]:
    """A value that is far commoner than any other, and is the others' mean to its last digit."""
    if len(distinct) <= MOST_NUMERIC_LEVELS:
        return []
    mean = np.average(distinct, weights=counts)
    unit = np.abs(distinct - mean).max()  # or the squares could overflow
    spread = unit * math.sqrt(np.average(((distinct - mean) / unit) ** 2, weights=counts))
    place = int(np.abs(distinct - mean).argmin())
    if counts[place] < _LEAST_REPEATS:
        return []
    value, others, repeats = distinct[place], np.delete(distinct, place), np.delete(counts, place)
    digits, power = np.format_float_scientific(value, 9, trim="-").split("e")
    rounding = 0.5 * 10.0 ** (int(power) - len(digits.partition(".")[2]))
    if rounding >= _COARSEST_MEAN * spread:  # its last digits may be zeros
        rounding = min(rounding, np.diff(distinct).min() / 2)
    is_mean = abs(value - np.average(others, weights=repeats)) <= max(rounding, 1e-6 * spread)
    # Between whole numbers, a mean stands out by its digits however few rows it fills.
    evident = (value % 1 != 0 and (others % 1 == 0).all()) or (
        counts[place] >= max(5, _COMMONER * repeats.max()) and rounding < _COARSEST_MEAN * spread
    )
    return [float(value)] if value != 0 and is_mean and evident else []
