"""The effect of one cause on many outcomes, by a regression that adjusts for other variables."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from torchlingam.regression.curves import LINE, Array, Curve, evaluate, marginals, spline_size
from torchlingam.regression.factor import triangulate
from torchlingam.regression.least_squares import LeastSquares
from torchlingam.search.families import MOST_DISTINCT_GROUPS, Sample
from torchlingam.table.gate import Table

# In standard deviations. Several knots wide, so that one noisy stretch does not set a slope.
_SLOPE_STEP = 0.05
_ROWS_PER_COLUMN = 10
# Where the cause has less of its usual variance, as in an experiment, its slope cannot be seen.
_LEAST_GROUP_VARIANCE = 0.01
# Each is a dense column for every predictor. The rest share their slopes.
_MOST_GROUP_SLOPES = 32


class Estimates(NamedTuple):
    """In the user's units."""

    values: Array
    variances: Array
    freedom: float


def pooled(table: Table, estimate: Callable[[Table], Estimates]) -> Estimates:
    """With gaps, the variance is by Rubin's rules."""
    found = estimate(table)
    if table.gaps is None:
        return found
    values, variances, freedoms = zip(*map(estimate, table.completions), strict=True)
    within, between = np.mean(variances, 0), np.var(values, 0, ddof=1) * (1 + 1 / table.gaps.copies)
    share = float(np.nanmax(between / (within + between), initial=0))
    return Estimates(
        found.values, within + between, 1 / (1 / freedoms[0] + share**2 / (len(values) - 1))
    )


def undisturbed(table: Table, variables: Collection[int]) -> Sample:
    """The rows in which no experiment set any of these."""
    sample = table.whole()
    masks = [sample.rows_of(variable) for variable in variables if variable in sample.set_in]
    return sample.taken(torch.stack(cast(Any, masks)).all(0).nonzero()[:, 0]) if masks else sample


def adjusted_effects(
    table: Table,
    cause: int,
    adjusters: Sequence[int],
    outcomes: Sequence[int],
    curved: bool,
    values: tuple[float, float] | None = None,
    on_the_way: Collection[int] = (),
) -> Estimates:
    """For a unit of the cause, averaged over the rows, or from one of `values` to the other.

    Rows in which an experiment set a variable `on_the_way` are left out.
    """
    sample = undisturbed(table, on_the_way)
    columns = sample.columns[[cause, *adjusters]]
    if columns.shape[1] == 0:
        return Estimates(np.full(len(outcomes), np.nan), np.full(len(outcomes), np.nan), 1)
    nominal = [at for at, v in enumerate([cause, *adjusters]) if sample.nominal.get(v)]
    curves = bases(columns, nominal, min(sample.count, table.rows) if curved else 0)
    others = evaluate(curves[1:], columns[1:])
    # An effect can depend on the other variables, so a curved fit has their products with it.
    numeric = [at for at in range(1, len(columns)) if at not in nominal]
    modifiers = columns[numeric[: curved * (table.rows // _ROWS_PER_COLUMN**2)]].tanh()
    groups = _groups_with_slopes(sample, columns) if curved else columns[:0]
    others = torch.cat([others, (columns[numeric, None] * groups).flatten(0, 1)])

    def design(at: Tensor) -> Tensor:
        basis = evaluate(curves[:1], at[None])
        leading = basis[: 0 if 0 in nominal else 2]
        by_group = basis[:1] * groups[: 0 if 0 in nominal and len(basis) > 1 else None]
        return torch.cat([basis, (leading[:, None] * modifiers).flatten(0, 1), by_group])

    mean, scale = float(table.mean[cause]), float(table.scale[cause])
    if values is None:
        ends, per = [columns[0] - _SLOPE_STEP, columns[0] + _SLOPE_STEP], 2 * _SLOPE_STEP * scale
    else:
        ends, per = [torch.full_like(columns[0], (v - mean) / scale) for v in values], 1
    change = design(ends[1]) - design(ends[0])
    contrast = (
        change if sample.weights is None else change * sample.weights / sample.weights.mean()
    ).mean(-1) / per
    predictors = torch.cat([design(columns[0]), others])
    fit = LeastSquares(predictors, sample.columns[list(outcomes)], sample.groups, sample.weights)
    estimates, variances = (part.cpu().numpy() for part in fit.contrast(contrast))
    found = Estimates(estimates, variances, fit.freedom)
    if table.draw is not None and not curved:
        # The factor has all the rows, of which the sample shows only the spread.
        lower = triangulate(table.factor[[*adjusters, cause, *outcomes]])
        slopes = lower[len(adjusters) + 1 :, len(adjusters)] / lower[len(adjusters), len(adjusters)]
        variances = found.variances * columns.shape[1] / table.rows
        found = found._replace(values=(slopes * contrast[0]).cpu().numpy(), variances=variances)
    units = table.scale[list(outcomes)].cpu().numpy()
    return Estimates(found.values * units, found.variances * units**2, found.freedom)


def _groups_with_slopes(sample: Sample, columns: Tensor) -> Tensor:
    """Indicators of those with the rows, and the spread in the cause, for slopes of their own.

    The largest is left out, since its slopes are the shared ones.
    """
    if sample.groups is None or sample.groups.max() >= MOST_DISTINCT_GROUPS:
        return columns[:0]
    indicators = torch.nn.functional.one_hot(sample.groups).T.to(columns.dtype)
    sizes = indicators.sum(-1).clamp(min=1)
    variances = indicators @ columns[0].square() / sizes - (indicators @ columns[0] / sizes) ** 2
    able = sizes >= _ROWS_PER_COLUMN * len(columns)
    able &= variances > _LEAST_GROUP_VARIANCE * (variances @ sizes) / sizes.sum()
    largest = sizes[able].argsort(stable=True, descending=True)
    return indicators[able][largest[1:_MOST_GROUP_SLOPES]]


def bases(columns: Tensor, nominal: Collection[int], rows: float) -> list[Curve]:
    """Indicators for the `nominal` columns. The others get splines fit for `rows`, or lines."""
    if not rows and not nominal:
        return [LINE] * len(columns)
    # Twice the functions that would predict best, or their bias would be as large as the interval.
    size = min(2 * spline_size(rows), max(int(rows) // (_ROWS_PER_COLUMN * len(columns)), 1))
    return [
        marginal.indicators() if at in nominal else marginal.spline(size) if rows else LINE
        for at, marginal in enumerate(marginals(columns, nominal))
    ]
