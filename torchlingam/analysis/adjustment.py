"""The effect of one cause on many outcomes, by a regression that adjusts for other variables."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from torchlingam.analysis.clustering import LEAST_CLUSTERS, site_numbers, variance_of_sum
from torchlingam.analysis.overlap import Overlap, balanced
from torchlingam.edges import Array
from torchlingam.likelihoods.coarse import find_heaps
from torchlingam.likelihoods.sample import MOST_DISTINCT_GROUPS, Sample
from torchlingam.regression.curves import (
    LINE,
    Curve,
    Marginal,
    evaluate,
    marginals,
    spline_size,
    splines,
)
from torchlingam.regression.factor import triangulate
from torchlingam.regression.least_squares import LeastSquares, centred_
from torchlingam.table.convert import Levels
from torchlingam.table.sites import shared_sites
from torchlingam.table.table import Table

# In standard deviations. Several knots wide, so that one noisy stretch does not set a slope.
_SLOPE_STEP = 0.05
_ROWS_PER_COLUMN = 10
# Splines for the chance of an arm are sized for this many rows at most, or its weights run wild.
_BALANCE_ROWS = 300
# Where the cause has less of its usual variance, as in an experiment, its slope cannot be seen.
_LEAST_GROUP_VARIANCE = 0.01
# Each is a dense column for every predictor. The rest share their slopes.
_MOST_GROUP_SLOPES = 32


@dataclass(frozen=True)
class Contrast:
    """For a unit of the cause, averaged over the rows, or from one of `values` to the other."""

    cause: int
    outcomes: Sequence[int]
    adjusters: Sequence[int]
    curved: bool
    values: tuple[float, float] | None = None
    on_the_way: Collection[int] = ()  # rows in which an experiment set one of these are left out
    mediators: Sequence[int] = ()  # then the estimates are the total, direct and indirect effects
    instruments: Sequence[int] = ()  # and then the effect, and the first stage's slope
    period: int | None = None  # at which rows recur, or 1 if they follow their neighbours
    hidden: Callable[[Table], Tensor] | None = None  # more columns, numbered after the table's


class Estimates(NamedTuple):
    """In the user's units."""

    values: Array
    variances: Array
    freedom: float
    overlap: Overlap = Overlap()


def pooled(table: Table, estimate: Callable[[Table], Estimates]) -> Estimates:
    """With gaps, the variance is by Rubin's rules."""
    found = estimate(table)
    if table.gaps is None:
        return found
    values, variances, freedoms, _ = zip(*map(estimate, table.completions), strict=True)
    within, between = np.mean(variances, 0), np.var(values, 0, ddof=1) * (1 + 1 / table.gaps.copies)
    share = float(np.nanmax(between / (within + between), initial=0))
    freedom = 1 / (1 / freedoms[0] + share**2 / (len(values) - 1))
    return found._replace(variances=within + between, freedom=freedom)


def undisturbed(sample: Sample, variables: Collection[int]) -> Sample:
    """The rows in which no experiment set any of these."""
    masks = [sample.rows_of(variable) for variable in variables if variable in sample.set_in]
    return sample.taken(torch.stack(cast(Any, masks)).all(0).nonzero()[:, 0]) if masks else sample


def adjusted_effects(table: Table, asked: Contrast) -> Estimates:
    sample = table.whole()
    if asked.hidden is not None:
        scores, shifts = asked.hidden(table), sample.shifts
        shifts = None if shifts is None else torch.nn.functional.pad(shifts, (0, 0, 0, len(scores)))
        sample = replace(sample, columns=torch.cat([sample.columns, scores]), shifts=shifts)
    sample, cause = undisturbed(sample, asked.on_the_way), asked.cause
    clusters, count = sample.groups, min(sample.count, table.rows)
    if sample.columns.shape[1] and clusters is not None:
        # A cause that was set for whole groups can only be compared between them.
        whole_groups = centred_(sample.columns[[cause]], clusters).abs().max() < 1e-9
        sample = replace(sample, groups=None, shifts=None) if whole_groups else sample
        clusters = clusters if whole_groups or clusters.max() >= LEAST_CLUSTERS else None
    if clusters is None:
        clusters = site_numbers(shared_sites(table.source), [cause], sample.columns)
    mean, scale = float(table.mean[cause]), float(table.scale[cause])
    ends = asked.values and tuple((value - mean) / scale for value in asked.values)
    levels, per, overlap = table.source.levels.get(cause, Levels(())).values, 1.0, Overlap()
    if asked.values is None and len(levels) == 2:
        ends, per = tuple((level - mean) / scale for level in levels), levels[1] - levels[0]
    elif asked.values is None:
        per = 2 * _SLOPE_STEP * scale
    target = torch.ones_like(sample.columns[0]) if sample.weights is None else sample.weights
    if ends and {*(asked.values or levels)} <= {*levels} and not asked.instruments:
        predictors = _features(sample, asked.adjusters, asked.curved * min(count, _BALANCE_ROWS))[0]
        weights, target, overlap = balanced(sample, cause, ends, predictors, target, count)
        sample = replace(sample, weights=weights)
    if not target.sum() > 0:
        nothing = np.full(3 if asked.mediators else len(asked.outcomes), np.nan)
        return Estimates(nothing, nothing, 1, Overlap(0.0))

    units = table.scale[list(asked.outcomes)] / per
    if asked.instruments:
        values, parts, freedom = _by_instruments(sample, asked, count)
        units = torch.cat(
            [units * (2 * _SLOPE_STEP if not ends else ends[1] - ends[0]), 1 + 0 * units]
        )
    else:
        setting = ends, target / target.sum(), count, overlap.is_weighted
        values, parts, freedom = _regressed(sample, asked, *setting)
    if asked.mediators:
        held = replace(asked, adjusters=[*asked.adjusters, *asked.mediators])
        direct, own, freedom = _regressed(sample, held, *setting)
        values, parts = (torch.cat([a, b, a - b]) for a, b in ((values, direct), (parts, own)))
    variances, freedom = variance_of_sum(parts, freedom, clusters, asked.period)
    plain = not (asked.curved or asked.mediators or asked.instruments or asked.hidden)
    if table.draw is not None and plain and asked.period is None and clusters is None:
        # The factor has all the rows, of which the sample shows only the spread.
        size = len(asked.adjusters)
        lower = triangulate(table.factor[[*asked.adjusters, cause, *asked.outcomes]])
        values = lower[size + 1 :, size] / lower[size, size]
        values = values * (ends[1] - ends[0] if ends else 2 * _SLOPE_STEP)
        variances = variances * parts.shape[1] / table.rows
    values, variances = values * units, variances * units**2
    return Estimates(values.cpu().numpy(), variances.cpu().numpy(), freedom, overlap)


def _features(sample: Sample, variables: Sequence[int], rows: float) -> tuple[Tensor, Tensor]:
    """All of their functions; and those of the discrete ones, or if curved the first of each."""
    columns = sample.unshifted[list(variables)]
    nominal = [at for at, variable in enumerate(variables) if sample.nominal.get(variable)]
    curves = bases(columns, nominal, rows) if variables else []
    numeric = [at for at, v in enumerate(variables) if at not in nominal]
    numeric = [at for at in numeric if rows or variables[at] in sample.nominal]
    levels = evaluate([curves[at] for at in nominal], columns[nominal])
    return evaluate(curves, columns), torch.cat([levels, columns[numeric].tanh()])


def _regressed(
    sample: Sample, asked: Contrast, ends: Any, target: Tensor, count: float, arms: bool
) -> tuple[Tensor, Tensor, float]:
    """The mean change in the fitted outcomes, each row's part in its error, and the freedom."""
    columns = sample.unshifted[[asked.cause, *asked.adjusters]]
    own, known = columns[0], count
    used: Any = slice(None)
    others, modifiers = _features(sample, asked.adjusters, count * asked.curved)
    numeric = [at for at, v in enumerate(asked.adjusters, 1) if not sample.nominal.get(v)]
    if arms:
        assert sample.weights is not None
        used = sample.weights > 0
        second = (own[used] - ends[1]).abs() < (own[used] - ends[0]).abs()
        known = min(int(second.sum()), int((~second).sum())) / sample.copies
        curve = LINE
        if not asked.curved:
            modifiers = others
    else:
        nominal = [0] * bool(sample.nominal.get(asked.cause))
        # On a few values or heaps there is no derivative to average, so the slope is a line's.
        bends = asked.curved and (ends or not find_heaps(own.cpu().numpy(), sample.copies))
        curve = bases(own[None], nominal, count * bool(bends), len(columns))[0]
        known = count / _ROWS_PER_COLUMN
    # An effect can depend on the other variables, so the fit has their products with the cause.
    modifiers = modifiers[: int(known) // _ROWS_PER_COLUMN]
    groups = _groups_with_slopes(sample, columns) if asked.curved or arms else columns[:0]
    if asked.curved:
        others = torch.cat([others, (columns[numeric, None] * groups).flatten(0, 1)])

    def design(at: Tensor) -> Tensor:
        basis = evaluate([curve], at[None])
        return torch.cat([basis, (basis[:2, None] * modifiers).flatten(0, 1), basis[:1] * groups])

    zero = own - sample.columns[asked.cause]  # in each row's group
    start, end = (
        (zero + ends[0], zero + ends[1]) if ends else (own - _SLOPE_STEP, own + _SLOPE_STEP)
    )
    change = design(end) - design(start)
    rest = (None if each is None else each[used] for each in (sample.groups, sample.weights))
    predictors = torch.cat([design(own), others])[:, used]
    fit = LeastSquares(predictors, sample.columns[list(asked.outcomes)][:, used], *rest)
    each = fit.slopes[:, : len(change)] @ change
    values = each @ target
    # Other rows would have had other values of what the effect depends on.
    parts = (each - values[:, None]) * target
    parts[:, used] += fit.influence(change @ target)
    return values, parts, fit.freedom


def _by_instruments(sample: Sample, asked: Contrast, count: float) -> tuple[Tensor, Tensor, float]:
    """Two-stage least squares."""
    others = _features(sample, asked.adjusters, count * asked.curved)[0]
    tools, rest = _features(sample, asked.instruments, 0)[0], (sample.groups, sample.weights)
    first = LeastSquares(torch.cat([tools, others]), sample.columns[[asked.cause]], *rest)
    index = first.slopes[:, : len(tools)] @ tools
    ends = sample.columns[[*asked.outcomes, asked.cause]]
    fit = LeastSquares(torch.cat([index, others]), ends, *rest)
    (reduced, stage), parts = fit.slopes[:, 0], fit.influence(ends.new_ones(1))
    parts = torch.stack([parts[0] - reduced / stage * parts[1], parts[1] * len(tools) ** 0.5])
    return torch.stack([reduced / stage, stage]), parts, fit.freedom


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


def bases(columns: Tensor, nominal: Collection[int], rows: float, among: int = 0) -> list[Curve]:
    """Indicators for the `nominal` columns. The others get splines fit for `rows`, or lines."""
    if not rows and not nominal:
        return [LINE] * len(columns)
    # Twice the functions that would predict best, or their bias would be as large as the interval.
    size = min(
        2 * spline_size(rows), max(int(rows) // _ROWS_PER_COLUMN // max(among, len(columns)), 1)
    )
    return [
        marginal.indicators()
        if at in nominal
        else splines(own := Marginal.stacked([marginal]), size, own.knots)[0]
        if rows
        else LINE
        for at, marginal in enumerate(marginals(columns, nominal))
    ]
