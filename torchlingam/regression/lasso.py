"""The lasso and the adaptive lasso, with the penalty chosen by a rule."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from torchlingam.ops.blocks import block_size
from torchlingam.ops.lasso_path import lasso_at, lasso_select
from torchlingam.regression.design import Design, cross_validate, falling_grid
from torchlingam.regression.ridge import ridge
from torchlingam.regression.rule import Rule

_GRID = 80


def lasso(design: Design, rule: Rule) -> Tensor:
    if rule.cross_validates:
        members, variables, _ = design.factor.shape
        most = block_size(design.factor.device, members * variables * _GRID, on_cpu=1 << 23)
        parts = [_cross_validated(part, rule) for part in design.split(most)]
        padded = [torch.nn.functional.pad(b, (0, variables - b.shape[-1])) for b in parts]
        coefficients = torch.cat(padded, 1)
    elif (penalty := rule.fixed_penalty(design.rows)) is not None:
        penalties = design.factor.new_full((*design.targets.shape[:2], 1), penalty)
        coefficients = lasso_at(design.factor, _weights(design, rule), penalties)[:, :, 0]
    else:
        costs = design.noise() * rule.cost_per_edge(design.rows, design.predictors)
        coefficients = lasso_select(design.factor, _weights(design, rule), costs)
    return least_squares(design.factor, coefficients != 0) if rule.refit else coefficients


def least_squares(factor: Tensor, support: Tensor) -> Tensor:
    """Each target's least-squares weights on the earlier variables that `support` marks."""
    weights = factor.new_zeros(support.shape).masked_fill_(~support, math.inf)
    coefficients: Tensor = lasso_select(factor, weights, factor.new_zeros(support.shape[:-1]))
    return coefficients


def _weights(design: Design, rule: Rule) -> Tensor:
    if rule.regression == "lasso":
        pilot = design.factor.new_ones(len(design.factor), *design.allowed.shape)
    else:
        pilot = (
            design.least_squares() if rule.pilot == "ols" else ridge(design, Rule("ridge", "aic"))
        )
    weights = pilot.abs_().reciprocal_().masked_fill_(design.free[:, None], 0)
    return weights.masked_fill_(~design.allowed, math.inf)


def _cross_validated(design: Design, rule: Rule) -> Tensor:
    weights = _weights(design, rule)
    pulls = (design.targets @ design.factor.mT).abs_().div_(weights).where(weights > 0, 0)
    # The first predictor enters at the largest pull, which a fold may put somewhat higher.
    high = 1.5 * pulls.amax(-1).clamp(min=1e-300)
    if design.rows > design.factor.shape[1] + 1:
        # About where the path reaches a predictor whose weight is a tenth of its standard error.
        spread = design.factor.diagonal(dim1=1, dim2=2).abs().amin(-1, keepdim=True)
        noise = design.noise()
        low = 0.1 * noise.sqrt() * spread if rule.regression == "lasso" else 0.01 * noise
    else:
        low = high / 100  # glmnet's range for a wide table, past which the fit only interpolates
    grid = falling_grid(high, low.minimum(high / 100), _GRID)

    def path(part: Design) -> Iterator[Tensor]:
        yield lasso_at(part.factor, weights, grid)

    chosen = cross_validate(design, path, rule.criterion == "cv_1se")
    coefficients: Tensor = lasso_at(design.factor, weights, grid.gather(-1, chosen[..., None]))
    return coefficients[:, :, 0]
