"""Cells that hold a number, but no reading: codes for a gap, filled-in means and wild values."""

import math
import re
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchlingam.table.categories import MOST_NUMERIC_LEVELS

Array = NDArray[np.float64]

_GLANCE_ROWS = 512
# A code is one of a few values, each repeated, well clear of the readings. A sensor at its limit
# is not clear of them: its gap is like the gaps between the nearest readings.
_MOST_CODES, _LEAST_REPEATS = 3, 3
_NEAREST_SHARE, _CODE_GAP_IN_SPANS, _CODE_GAP_IN_DEVIATIONS = 0.05, 5.0, 1.0
# Other values are wild if they lie this many times the rest's whole range away from it.
_WILD_GAP_IN_RANGES, _MOST_WILD_SHARE = 3.0, 0.1
# The rare events of a sparse variable come in all sizes, down to nothing. Wild values keep away.
_LEAST_NEAREST = 0.3
# Fewer are left to the screen for wild rows.
LEAST_WILD_CELLS = 11
_USUAL_CODE = re.compile(r"-?9+[0-9]?9*|-[1-9]|-?(7{2,}|8{2,})|-?10{3,}")


class FalseValues(NamedTuple):
    repeated: tuple[float, ...] = ()
    low: float = -math.inf  # readings lie between these
    high: float = math.inf

    def mask(self, values: Array) -> NDArray[np.bool_]:
        return np.asarray(
            np.isin(values, self.repeated) | (values < self.low) | (values > self.high)
        )


def suspects(table: NDArray[np.generic] | Tensor, low: Tensor, high: Tensor) -> list[int]:
    """The columns of (rows, variables) that repeat a value, or reach far beyond their bulk."""
    some = table[:: max(len(table) // _GLANCE_ROWS, 1)]
    if isinstance(some, Tensor) and not some.is_cpu:
        ranked = some.T.double().sort().values
    else:
        ranked = torch.from_numpy(
            np.sort(np.asarray(some.double() if torch.is_tensor(some) else some, np.float64).T)
        )
    rows = ranked.shape[1]
    bulk = ranked[:, rows - 1 - rows // 10] - ranked[:, rows // 10]
    repeats = (ranked[:, 2:] == ranked[:, :-2]).any(-1) | (rows < 12)
    near = (high - low).to(ranked.device) < (2 + 2 * _WILD_GAP_IN_RANGES) * bulk
    return list((repeats | ~near).nonzero()[:, 0].tolist())


def false_values(values: Array) -> FalseValues:
    """`values` has no gaps."""
    ranked, codes, limits = np.sort(values), [], [-math.inf, math.inf]
    for sign in (-1, 1):
        outwards = sign * ranked[::sign]
        if count := _codes_at_end(outwards, sign):
            codes += np.unique(sign * outwards[-count:]).tolist()
            ranked = ranked[~np.isin(ranked, codes)]
    core = ranked[
        int(_MOST_WILD_SHARE * len(ranked)) : len(ranked) - int(_MOST_WILD_SHARE * len(ranked))
    ]
    if len(np.unique(core)) > MOST_NUMERIC_LEVELS:
        limits = _readings(ranked, core[0], core[-1])
        ranked = ranked[(ranked >= limits[0]) & (ranked <= limits[1])]
    return FalseValues((*codes, *_filled_mean(ranked)), *limits)


def _codes_at_end(rising: Array, sign: int) -> int:
    """How many of the last values are codes."""
    distinct, counts = np.unique(rising, return_counts=True)
    for taken in range(min(_MOST_CODES, len(distinct) - 2), 0, -1):
        codes, count = distinct[-taken:], int(counts[-taken:].sum())
        rest = rising[:-count]
        gap = codes[0] - rest[-1]
        usual = all(_USUAL_CODE.fullmatch(f"{sign * code:.15g}") for code in codes)
        if (
            0 in codes
            or (counts[-taken:].min() < _LEAST_REPEATS and not usual)
            or count < _LEAST_REPEATS
        ):
            continue
        if len(distinct) - taken <= MOST_NUMERIC_LEVELS:  # a far level may be a real one
            apart = usual and abs(codes).min() >= 9 and gap > _WILD_GAP_IN_RANGES * np.ptp(rest)
        else:
            nearest = max(int(_NEAREST_SHARE * len(rest)), 10)
            span = max(rest[-1] - rest[-nearest], rest[-1] - distinct[-taken - 2])
            clear = usual or gap > _CODE_GAP_IN_DEVIATIONS * rest.std()
            # A code lies far out; no column of positive readings holds a negative one.
            wrong_sign = (
                usual and sign < 0 and codes[0] > 0 >= rest[-1] and counts[-taken - 1] < count
            )
            apart = (clear and gap > _CODE_GAP_IN_SPANS * span) or (wrong_sign and gap > 2 * span)
            apart |= gap > _WILD_GAP_IN_RANGES * np.ptp(rest)
        if apart:
            return count
    return 0


def _readings(ranked: Array, low: float, high: float) -> list[float]:
    """The limits that no reading passes, grown from the bulk until a wide gap stops them."""
    while True:
        reach = _WILD_GAP_IN_RANGES * (high - low)
        within = ranked[(ranked >= low - reach) & (ranked <= high + reach)]
        if (within[0], within[-1]) == (low, high):
            break
        low, high = within[0], within[-1]
    distances = np.maximum(low - ranked, ranked - high)
    distances = distances[distances > 0]
    wild = len(distances) >= LEAST_WILD_CELLS and distances.min() > _LEAST_NEAREST * np.median(
        distances
    )
    return [float(low - reach), float(high + reach)] if wild else [-math.inf, math.inf]


def _filled_mean(ranked: Array) -> list[float]:
    """A value that is far commoner than any other, and is the others' mean to its last digit."""
    distinct, counts = np.unique(ranked, return_counts=True)
    if len(distinct) <= MOST_NUMERIC_LEVELS:
        return []
    mean = ranked.mean()
    place = int(np.abs(distinct - mean).argmin())
    value, others = float(distinct[place]), np.delete(counts, place)
    decimals = len(f"{value:.10f}".rstrip("0").partition(".")[2])
    error = abs(value - ranked[ranked != value].mean())
    tolerance = np.clip(0.5 * 10.0**-decimals, 1e-6 * ranked.std(), 0.02 * ranked.std())
    # Between whole numbers, a mean stands out by its digits however few rows it fills.
    off_grid = value % 1 != 0 and (np.delete(distinct, place) % 1 == 0).all()
    common = counts[place] >= (_LEAST_REPEATS if off_grid else max(5, 4 * others.max()))
    return [value] if value != 0 and common and error <= tolerance else []
