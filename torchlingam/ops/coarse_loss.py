"""The likelihood of a column that is known only to within intervals: counts, floors and heaps.

Each residual is drawn within its interval from a logistic law, at a fixed quantile. The flexible
loss of the draws, plus their mean log density, bounds the loss of the intervals (Neal and Hinton,
1998). csrc/cpu/search/coarse_loss.cpp has the same steps and constants.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

# Censoring flattens the least-squares slope, and each step restores most of what is left of that.
_STEPS, _OVERRELAXATION = 4, 1.5
# In the law's scales. Past the first, chances round to 0 or 1. The second only guards a quotient.
_REACH, _LEAST_WIDTH = 12.0, 1e-6
_SCALE_PER_DEVIATION = 1 / math.log(4)


class Completed(NamedTuple):
    residuals: Tensor  # (jobs, rows)
    log_density: Tensor  # of each draw
    stretch: Tensor  # (jobs, 1): the share by which the fitted values have grown


def logistic_scale(residuals: Tensor) -> Tensor:
    deviations = (residuals - residuals.mean(-1, keepdim=True)).abs()
    return _SCALE_PER_DEVIATION * deviations.mean(-1, keepdim=True) + 1e-12


def drawn_within(
    residuals: Tensor, below: Tensor, above: Tensor, quantiles: Tensor | float, scale: Tensor
) -> tuple[Tensor, Tensor]:
    """How far each centred residual moves, and the log density of where it lands."""
    middle = (residuals / scale).clamp(-_REACH, _REACH)
    low = (middle - (below / scale).clamp(_LEAST_WIDTH, 2 * _REACH)).sigmoid()
    mass = (middle + (above / scale).clamp(_LEAST_WIDTH, 2 * _REACH)).sigmoid() - low
    chance = low + quantiles * mass
    return scale * (chance.logit() - middle), (chance * (1 - chance) / (mass * scale)).log()


def completed(residuals: Tensor, targets: Tensor, intervals: Tensor) -> Completed:
    """`intervals` is (3, jobs, rows): how far each reaches below and above, and its quantile."""
    (below, above, quantiles), fitted = intervals, targets - residuals
    fitted = fitted - fitted.mean(-1, keepdim=True)
    size = fitted.square().sum(-1, keepdim=True) + 1e-12
    drawn, stretch = residuals, torch.zeros_like(size)
    for step in range(_STEPS):
        change = _OVERRELAXATION * (step > 0) * (drawn * fitted).sum(-1, keepdim=True) / size
        stretch, drawn = stretch + change, drawn - change * fitted
        centred = residuals - stretch * fitted - drawn.mean(-1, keepdim=True)
        moves, log_density = drawn_within(centred, below, above, quantiles, logistic_scale(drawn))
        drawn = residuals - stretch * fitted + moves
    return Completed(drawn, log_density, stretch)
