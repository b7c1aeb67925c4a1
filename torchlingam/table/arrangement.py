"""The columns by which a table's rows were arranged, and what is left once they are taken out.

Independent rows that were sorted, or listed in the standard order of an experiment, resemble their
neighbours only through those columns. Tables here are (rows, variables), with NaN for gaps.
"""

import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from torchlingam.edges import Array

Codes = NDArray[np.int64]

# A further key is sought while this share of the rows tie with their neighbours.
_LEAST_TIED_SHARE = 0.1
# Lost plots and a last, short replicate leave a design this regular.
_REGULAR_SHARE = 0.8
_DEGREE = 3


class Keys(NamedTuple):
    levels: list[int]  # each value of these may have an effect of its own
    smooth: list[int]


def find_keys(values: Array, discrete: Collection[int], groups: Codes | None) -> Keys:
    """The factors of a design; and the columns that are sorted, each within the ties of others."""
    # A step to or from a gap is NaN: no tie, and neither a rise nor a fall.
    gaps, steps = np.isnan(values), np.diff(values, axis=0)
    steps[gaps[1:] & gaps[:-1]] = 0
    repeating = np.flatnonzero([2 * len(pd.unique(column)) <= len(column) for column in values.T])
    keys = Keys([v for v in repeating.tolist() if _cycles(values[:, v])], [])
    tied = np.ones(len(steps), bool)
    breaks = [steps[:, v] != 0 for v in keys.levels] + ([] if groups is None else [np.diff(groups)])
    while tied.mean() >= _LEAST_TIED_SHARE:
        rises, falls = (steps[tied] > 0).any(0), (steps[tied] < 0).any(0)
        is_sorted = rises != falls
        for variable in discrete:  # levels have no order, so it is enough that none returns
            is_sorted[variable] |= rises[variable] and _one_run_each(values[:, variable], tied)
        for variable in np.flatnonzero(is_sorted).tolist():
            own = variable in discrete or (
                variable in repeating and not _counts(values[:, variable])
            )
            keys[not own].append(variable)
        if is_sorted.any():
            tied &= ~steps[:, is_sorted].any(1)
        elif breaks:
            tied &= breaks.pop(int(np.count_nonzero(breaks, 1).argmin())) == 0
        else:
            break
    return keys


def _cycles(column: Array) -> bool:
    """Whether its values come round in a fixed order, in runs of about one length."""
    codes = pd.factorize(column)[0]
    starts = np.flatnonzero(np.diff(codes, prepend=-2))
    levels, lengths = codes[starts], np.diff(starts)
    if len(starts) < 2 * len(np.unique(levels)):
        return False
    numbers, size = levels + 1, levels.max() + 2  # a gap is -1
    successions, counts = np.unique(numbers[:-1] * size + numbers[1:], return_counts=True)
    np.maximum.at(most := np.zeros(size), successions // size, counts)
    usual = most.sum() / len(lengths)
    alike = np.abs(lengths - np.median(lengths)) <= np.median(lengths) / 3
    return bool(min(usual, alike.mean()) >= _REGULAR_SHARE)


def _counts(column: Array) -> bool:
    """Whether it numbers subjects or days. Their own effects are the dependence that is sought."""
    distinct, sizes = np.unique(column[~np.isnan(column)], return_counts=True)
    steps = np.diff(distinct)
    even = np.isclose(steps, np.median(steps)).mean() >= _REGULAR_SHARE
    return bool(even and sizes.max() <= 5 * np.median(sizes))


def _one_run_each(column: Array, tied: NDArray[np.bool_]) -> bool:
    """But for the last level, which may pool rare ones."""
    stretch, codes = np.append(0, (~tied).cumsum()), pd.factorize(column, sort=True)[0]
    cells = (stretch * len(column) + codes)[(codes >= 0) & (codes < max(codes.max(), 2))]
    return np.count_nonzero(np.diff(cells)) < len(np.unique(cells))


def without_levels(values: Array, factors: Sequence[Array | Codes]) -> Array:
    """Less the means of the factors' cells. If those are single rows, less each pair's."""
    frame, codes = pd.DataFrame(values), [pd.factorize(factor)[0] for factor in factors]
    together = [codes] if codes else []
    if codes and 2 * frame.groupby(codes).ngroups > len(frame):
        pairs = map(list, itertools.combinations(codes, 2))
        together = [[own] for own in codes]
        together += [pair for pair in pairs if 2 * frame.groupby(pair).ngroups <= len(frame)]
    for cells in together:
        frame -= frame.groupby(cells).transform("mean")
    return np.asarray(frame.to_numpy())


def without_curves(runs: Array, keys: Array) -> Array:
    """Within each of (runs, rows, variables), less a cubic in each of its (runs, rows, keys)."""
    keys = keys - keys.mean(1, keepdims=True)
    keys /= np.abs(keys).max(1, keepdims=True).clip(min=1e-9)
    powers = (keys**power for power in range(1, _DEGREE + 1))
    design = np.concatenate([np.ones_like(runs[..., :1]), *powers], -1)
    return np.asarray(runs - design @ (np.linalg.pinv(design, 1e-6) @ runs))
