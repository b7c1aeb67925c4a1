"""Edge weights for a given order: adaptive lasso, an information criterion, least-squares refit."""

import math

import torch
from torch import Tensor

from torchlingam.ops.lasso_path import lasso_select
from torchlingam.regression.factor import inverse, reordered

CRITERIA = ("bic", "ebic", "aic")


def edge_weights(factor: Tensor, order: Tensor, rows: int, criterion: str) -> Tensor:
    """Standardised weights, (members, effect, cause), in the variables' own numbering."""
    factor = reordered(factor, order)
    spread = factor.diagonal(dim1=-2, dim2=-1)
    pilot = (-spread[..., None] * inverse(factor)).tril(-1)
    predictors = torch.arange(order.shape[-1], dtype=factor.dtype, device=factor.device)
    noise = spread.square() / (rows - predictors - 1)
    costs = noise * _cost_per_edge(criterion, rows, predictors)
    support = lasso_select(factor, pilot.abs().reciprocal(), costs) != 0
    weights = least_squares(factor, support)
    position = order.argsort(-1)
    return weights.take_along_dim(position[..., None], -2).take_along_dim(position[:, None], -1)


def least_squares(factor: Tensor, support: Tensor) -> Tensor:
    """Each variable's least-squares weights on the earlier variables that `support` marks."""
    weights = factor.new_zeros(support.shape).masked_fill_(~support, math.inf)
    coefficients: Tensor = lasso_select(factor, weights, factor.new_zeros(support.shape[:-1]))
    return coefficients


def _cost_per_edge(criterion: str, rows: int, predictors: Tensor) -> Tensor | float:
    if criterion == "aic":
        return 2.0
    if criterion == "ebic":
        return math.log(rows) + 2 * predictors.clamp(min=1).log()
    return math.log(rows)
