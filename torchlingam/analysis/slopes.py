"""One variable's slopes on its parents, in a table with levels, groups or gaps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchlingam.analysis.adjustment import Estimates, bases, undisturbed
from torchlingam.analysis.clustering import site_numbers, variance_of_sum
from torchlingam.likelihoods.sample import Sample
from torchlingam.regression.curves import evaluate
from torchlingam.regression.least_squares import LeastSquares, centred_
from torchlingam.table.sites import Sites
from torchlingam.table.table import Table

_TRACE, _MOST_STEPS = 0.1, 25


def is_binary(table: Table, variable: int) -> bool:
    return variable in table.source.levels and len(table.source.levels[variable].values) == 2


def slopes(
    table: Table,
    child: int,
    parents: Sequence[int],
    hidden: Any = None,
    sites: Sequence[Sites] = (),
    period: int | None = None,
) -> Estimates:
    """By least squares, or as log odds for a binary child. A category has no one slope."""
    sample = undisturbed(table.whole(), [child])
    columns, target = sample.columns[list(parents)], sample.columns[child]
    nominal = [at for at, parent in enumerate(parents) if sample.nominal.get(parent)]
    curves = bases(columns, nominal, 0)
    design = evaluate(curves, columns)
    if hidden:
        design = torch.cat([design, hidden(table)[:, table.whole().rows_of(child)]])
    if binary := is_binary(table, child):
        fit = _log_odds(design, target > 0, sample)
    else:
        fit = LeastSquares(design, target[None] * table.scale[child], sample.groups, sample.weights)
    weights, freedom = fit.slopes[0], float(fit.freedom)
    if (clusters := site_numbers(sites, parents, sample.columns)) is not None or period:
        variances, freedom = variance_of_sum(fit.influences(), freedom, clusters, period)
    elif binary and sample.weights is None:
        variances = fit.inverse.diagonal()
    else:
        variances = fit.variances()[0]
    widths = np.array([len(curve.values) for curve in curves])
    first, units = widths.cumsum() - widths, 1 / table.scale[list(parents)].cpu().numpy()
    units[slice(None) if sample.nominal.get(child) else nominal] = np.nan
    return Estimates(
        weights.cpu().numpy()[first] * units, variances.cpu().numpy()[first] * units**2, freedom
    )


def _log_odds(design: Tensor, events: Tensor, sample: Sample) -> LeastSquares:
    """By reweighted least squares. A trace of the other outcome keeps a separated fit finite."""
    target = events.to(design.dtype).lerp(design.new_tensor(0.5), _TRACE / len(events))
    given = torch.ones_like(target) if sample.weights is None else sample.weights
    logits = torch.zeros_like(target)
    for _ in range(_MOST_STEPS):
        chances = logits.sigmoid()
        spread = (chances * (1 - chances)).clamp(min=1e-10)
        working = logits + (target - chances) / spread
        step = working - _rough_residuals(design, working, sample.groups, given * spread) - logits
        logits = logits + step
        if (step.square() * spread).max() < 1e-12:
            break
    return LeastSquares(design, working[None], sample.groups, given * spread)


def _rough_residuals(
    design: Tensor, target: Tensor, groups: Tensor | None, weights: Tensor
) -> Tensor:
    """By the normal equations, which cost less than a QR, and have digits enough for a step."""
    both = centred_(torch.cat([design, target[None]]), groups, weights)
    sums = both * weights @ both.T
    sums.diagonal().add_(1e-12 * len(target))
    return both[-1] - torch.linalg.solve(sums[:-1, :-1], sums[:-1, -1]) @ both[:-1]
