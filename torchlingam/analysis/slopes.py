"""One variable's slopes on its parents, in a table with levels, groups or gaps."""

from collections.abc import Sequence

import numpy as np
import torch

from torchlingam.analysis.adjustment import Estimates, bases, intercepts, undisturbed
from torchlingam.ops.levels_loss import fit_levels
from torchlingam.regression.curves import evaluate
from torchlingam.table.gate import Table

_RIDGE = 1e-11


def is_binary(table: Table, variable: int) -> bool:
    return variable in table.source.levels and len(table.source.levels[variable].values) == 2


def slopes(table: Table, child: int, parents: Sequence[int]) -> Estimates:
    """By least squares, or as log odds for a binary child. A category has no one slope."""
    sample = undisturbed(table, [child])
    columns, target = sample.columns[list(parents)], sample.columns[child]
    nominal = [at for at, parent in enumerate(parents) if sample.nominal.get(parent)]
    curves = bases(columns, nominal, 0)
    design = torch.cat([evaluate(curves, columns), intercepts(sample)])
    rows, freedom = len(target), max(len(target) - len(design), 1)
    ridge = _RIDGE * rows * torch.eye(len(design), dtype=design.dtype, device=design.device)
    if is_binary(table, child):
        contrasts = design.new_tensor([[0, 0], [0, 1]])
        weights = fit_levels(design[None], len(design), (target > 0).long(), contrasts, 1)[1][
            0, :, 0
        ]
        chances = (weights @ design).sigmoid()
        variances = torch.linalg.inv(design * chances * (1 - chances) @ design.T + ridge).diagonal()
    else:
        inverse, target = torch.linalg.inv(design @ design.T + ridge), target * table.scale[child]
        weights = inverse @ (design @ target)
        variances = inverse.diagonal() * (target - weights @ design).square().sum() / freedom
    widths = np.array([len(curve.values) for curve in curves])
    first, units = widths.cumsum() - widths, 1 / table.scale[list(parents)].cpu().numpy()
    units[slice(None) if sample.nominal.get(child) else nominal] = np.nan
    return Estimates(
        weights.cpu().numpy()[first] * units, variances.cpu().numpy()[first] * units**2, freedom
    )
