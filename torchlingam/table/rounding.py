"""A column that repeats another in other units, or totals some, once they have been rounded.

They differ by far more than floating point would, so `collinearity` lets them through.
"""

import math

import numpy as np
from numpy.typing import NDArray

from torchlingam.edges import Array
from torchlingam.ops.native import taken
from torchlingam.regression.factor import Factored
from torchlingam.table.collinearity import copy_error
from torchlingam.table.convert import Source, as_array
from torchlingam.table.outliers import whitening_of

# Rounding that is coarser than this, in standard deviations, looks like any count's own noise.
MOST_RESIDUAL = 0.1
# A value with more digits is within storage error of some decimal, whatever its origin.
_MOST_DIGITS = 10
_FIRST_ROWS = 32
# In residuals. A column that adds less to a total has its weight by chance.
_LEAST_PART = 0.5


def check_no_rounded_copies(factored: Factored, source: Source) -> None:
    factor, gram, _ = factored
    tall = factor.shape[0] == factor.shape[1]
    if tall and factor.diagonal().abs().min() > MOST_RESIDUAL:
        return
    first_rows = source.rows(slice(_FIRST_ROWS))
    rounded = np.flatnonzero(_digits(first_rows, np.array(source.epsilon)).max(0) <= _MOST_DIGITS)
    correlations = factor[rounded] @ factor.T if gram is None else gram[rounded]
    close = correlations.abs_() > math.sqrt(1 - MOST_RESIDUAL**2)
    pairs = {tuple(sorted((rounded[i], j))) for i, j in close.nonzero().tolist() if rounded[i] != j}
    for pair in map(list, sorted(pairs)):
        epsilon = np.array(source.epsilon)[pair]
        # Nearly every pair that is no copy shows it at once.
        if _may_be_copy(first_rows[:, pair], epsilon) and _is_copy(
            as_array(source.values[:, pair]), epsilon
        ):
            raise copy_error(source.names[pair[1]], source.names[pair[0]])


def rounded_totals(factored: Factored, scale: Array, source: Source) -> dict[int, list[int]]:
    """The columns that are a sum, difference or mean of earlier ones, each with those.

    With any other weights, a residual as small as rounding may be an outcome's real noise.
    """
    factor, epsilon, found = factored.factor, np.array(source.epsilon), {}
    if factor.shape[0] != factor.shape[1]:
        return {}
    close = np.flatnonzero(as_array(factor.diagonal().abs()) <= MOST_RESIDUAL)
    digits = _digits(source.rows(slice(_FIRST_ROWS))[:, close], epsilon[close])
    close = close[digits.max(0) <= _MOST_DIGITS]
    if not len(close):
        return {}
    residuals = as_array(taken(whitening_of(factored), close))
    for last, parts in zip(close.tolist(), residuals, strict=True):
        terms = np.flatnonzero(np.abs(parts) > _LEAST_PART)
        slopes = parts[terms] / scale[terms]
        for unit in np.abs(slopes[[-1, 0]]):  # a mean is the one term of another size
            own, weights = terms[(whole := np.round(slopes / unit)) != 0], whole[whole != 0]
            sizes = np.sort(np.abs(weights))
            plain = len(own) > 2 and sizes[-2] == 1 and sizes[-1] in (1, len(own) - 1)
            plain &= bool(whole[-1])  # or the total is among the others
            if plain and _adds_up(as_array(source.values[:, own]), weights, epsilon[own].max()):
                found[last] = own[:-1].tolist()
    return found


def _adds_up(values: Array, weights: Array, epsilon: Array) -> bool:
    """To one constant. All are taken as cut alike, since a coarser one may well be exact."""
    for rows in (values[:_FIRST_ROWS], values):  # nearly every false total shows at once
        steps = _steps(rows.reshape(-1, 1), epsilon).reshape(rows.shape) * np.abs(weights)
        sums, reach = rows @ weights, steps.sum(1) / 2
        if not (sums - reach).max() <= (sums + reach).min():
            return False
    most = 2 * (steps**2).sum(1).mean() / 12  # twice what uniform errors would give
    return bool(sums.var() <= most)


def _leading_place(values: Array) -> Array:
    place: Array = 10 ** np.floor(np.log10(np.abs(values), where=values != 0, out=0 * values))
    return place


def _digits(values: Array, epsilon: Array) -> NDArray[np.int64]:
    """How many significant digits each value needs, or more than `_MOST_DIGITS`."""
    with np.errstate(all="ignore"):
        mantissas = values / _leading_place(values)
        digits = np.full(values.shape, _MOST_DIGITS + 1)
        for count in range(_MOST_DIGITS, 0, -1):
            error = np.abs(mantissas - mantissas.round(count - 1))
            digits[error <= np.maximum(epsilon, 1e-15) * np.abs(mantissas)] = count
    return digits


def _steps(values: Array, epsilon: Array) -> Array:
    """Each value's rounding step, with its column cut to so many decimals or so many digits."""
    digits, leading = _digits(values, epsilon), _leading_place(values)
    by_decimals = np.where(values != 0, leading / 10.0 ** (digits - 1), np.inf).min(0)
    by_digits = leading / 10.0 ** (digits.max(0) - 1) * (values != 0)
    return np.maximum(by_decimals, by_digits) * (digits.max(0) <= _MOST_DIGITS)


def _residual_and_steps(pair: Array, epsilon: Array) -> tuple[Array, Array]:
    """For (rows, 2): how far each row is from their line, and how far rounding could put it."""
    spread = pair.std(0)
    first, second = ((pair - pair.mean(0)) / spread).T
    return np.abs(first - second * np.sign(first @ second)), _steps(pair, epsilon) / spread


def _within(residual: Array, steps: Array) -> bool:
    """Half a step, and some more for the error of the line itself."""
    return bool((residual <= steps / 2 + 4 * steps.max() / math.sqrt(len(steps))).all())


def _may_be_copy(pair: Array, epsilon: Array) -> bool:
    if not np.ptp(pair, axis=0).all():
        return True
    residual, steps = _residual_and_steps(pair, epsilon)
    return _within(residual, steps.sum(1))


def _is_copy(pair: Array, epsilon: Array) -> bool:
    """A residual well inside the coarser step is the real noise of a setting's measurement."""
    residual, steps = _residual_and_steps(pair, epsilon)
    finer, coarser = steps[:, steps.mean(0).argsort()].T
    fills_step = np.mean((residual / coarser) ** 2) > 1 / 12 / 2  # half a uniform error's
    return _within(residual, finer + coarser if fills_step else finer)
