"""The effect of one cause on many outcomes, by a regression that adjusts for other variables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchlingam.regression.curves import LINE, Array, Curve, evaluate, marginals, spline_size
from torchlingam.table.gate import Table

# In standard deviations. Several knots wide, so that one noisy stretch does not set a slope.
_SLOPE_STEP = 0.05
_ROWS_PER_COLUMN = 10
# Spline bases of different variables can overlap, where lines have passed the gate.
_RIDGE = 1e-10


class Estimates(NamedTuple):
    """In the user's units."""

    values: Array
    variances: Array
    freedom: float


def adjusted_effects(
    table: Table,
    cause: int,
    adjusters: Sequence[int],
    outcomes: Sequence[int],
    curved: bool,
    values: tuple[float, float] | None = None,
) -> Estimates:
    """For a unit of the cause, averaged over the rows, or from one of `values` to the other."""
    columns = table.columns[[cause, *adjusters]]
    curves = _curves(columns, curved)
    others = evaluate(curves[1:], columns[1:])
    # An effect can depend on the other variables, so a curved fit has their products with it.
    modifiers = columns[1 : 1 + curved * (table.rows // _ROWS_PER_COLUMN**2)].tanh()

    def design(at: Tensor) -> Tensor:
        basis = evaluate(curves[:1], at[None])
        return torch.cat([basis, (basis[:2, None] * modifiers).flatten(0, 1)])

    mean, scale = float(table.mean[cause]), float(table.scale[cause])
    if values is None:
        ends, per = [columns[0] - _SLOPE_STEP, columns[0] + _SLOPE_STEP], 2 * _SLOPE_STEP * scale
    else:
        ends, per = [torch.full_like(columns[0], (v - mean) / scale) for v in values], 1
    contrast = (design(ends[1]) - design(ends[0])).mean(-1) / per
    predictors = torch.cat([design(columns[0]), others, torch.ones_like(columns[:1])])
    found = robust_contrast(predictors, table.columns[list(outcomes)], contrast, curved * _RIDGE)
    units = table.scale[list(outcomes)].cpu().numpy()
    return Estimates(found.values * units, found.variances * units**2, found.freedom)


def _curves(columns: Tensor, curved: bool) -> list[Curve]:
    if not curved:
        return [LINE] * len(columns)
    rows = columns.shape[1]
    # Twice the functions that would predict best, or their bias would be as large as the interval.
    size = min(2 * spline_size(rows), max(rows // (_ROWS_PER_COLUMN * len(columns)), 1))
    return [marginal.spline(size) for marginal in marginals(columns)]


def robust_contrast(
    predictors: Tensor, targets: Tensor, contrast: Tensor, ridge: float
) -> Estimates:
    """A weighted sum of the leading least-squares coefficients, for each target.

    The variance is HC3 (MacKinnon and White, 1985), which allows for a spread that changes.
    """
    size, rows = predictors.shape
    added = (
        torch.eye(size, dtype=predictors.dtype, device=predictors.device) * (ridge * rows) ** 0.5
    )
    basis, triangle = torch.linalg.qr(torch.cat([predictors.T, added]))
    basis, contrast = basis[:rows], torch.nn.functional.pad(contrast, (0, size - len(contrast)))
    influence = basis @ torch.linalg.solve_triangular(triangle.T, contrast[:, None], upper=False)
    residuals = targets - targets @ basis @ basis.T
    left_out = residuals / (1 - basis.square().sum(-1)).clamp(min=1 / rows)
    values, variances = targets @ influence, left_out.square_() @ influence.square()
    return Estimates(
        values[:, 0].cpu().numpy(), np.asarray(variances[:, 0].cpu()), max(rows - size, 1)
    )
