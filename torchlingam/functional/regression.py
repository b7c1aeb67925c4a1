"""The adaptive lasso, for one response or a whole graph. Both are differentiable."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from torchlingam.functional.arguments import (
    as_columns,
    batch_shape,
    real_tensor,
    result_dtype,
    standardised,
)
from torchlingam.ops.checked_order import checked_order
from torchlingam.regression.differentiable import AdaptiveLassoFunction
from torchlingam.regression.linear import renumbered


def adaptive_lasso(
    x: Tensor, y: Tensor, penalty: float | Tensor, exponent: float | Tensor = 1.0
) -> Tensor:
    """Sparse coefficients of y on x, with exact zeros, as (..., predictors) in the data's units.

    On standardised x and y they minimise

        mean((y - x b)^2) / 2 + penalty * sum(|b| / |pilot|^exponent),

    where the pilot is the least-squares fit. So the penalty is free of units, and an exponent of 0
    gives the plain lasso. The intercept is `y.mean() - x.mean(0) @ coefficients`.

    Parameters
    ----------
    x : Tensor of shape (..., rows, predictors)
    y : Tensor of shape (..., rows)
    penalty, exponent : float, or Tensor of shape (...)
        Gradients reach all four arguments. Leading dimensions broadcast.
    """
    x, y = real_tensor(x, "x"), real_tensor(y, "y")
    if x.ndim < 2 or y.ndim < 1 or x.shape[-2] != y.shape[-1]:
        raise ValueError(
            "x must be (..., rows, predictors) and y (..., rows); "
            f"got {tuple(x.shape)} and {tuple(y.shape)}."
        )
    settings = _setting(penalty, x), _setting(exponent, x)
    batch = batch_shape(x.shape[:-2], y.shape[:-1], *(setting.shape for setting in settings))
    columns, scale = standardised(torch.cat([as_columns(t, batch) for t in (x, y[..., None])], 1))
    flat = (setting.expand(batch).reshape(-1) for setting in settings)
    weights = AdaptiveLassoFunction.apply(columns, *flat, 1)[0][:, 0, :-1]
    coefficients: Tensor = weights * scale[:, -1:] / scale[:, :-1].where(scale[:, :-1] != 0, 1)
    return coefficients.reshape(*batch, x.shape[-1]).to(result_dtype(x, y))


def adjacency(
    x: Tensor,
    order: Tensor | Sequence[int],
    penalty: float | Tensor,
    exponent: float | Tensor = 1.0,
) -> Tensor:
    """Each variable's `adaptive_lasso` on those before it in `order`.

    `x` is (..., rows, variables) and `order` is (..., variables), causes first. In the result,
    (..., variables, variables), entry [i, j] is the effect of j on i.
    """
    x, order = real_tensor(x, "x"), torch.as_tensor(order, device=x.device)
    if x.ndim < 2 or order.shape[-1:] != x.shape[-1:] or order.is_floating_point():
        raise ValueError(
            "x must be (..., rows, variables) and order whole numbers, (..., variables); "
            f"got {tuple(x.shape)} and {tuple(order.shape)}."
        )
    variables = x.shape[-1]
    settings = _setting(penalty, x), _setting(exponent, x)
    batch = batch_shape(x.shape[:-2], order.shape[:-1], *(setting.shape for setting in settings))
    members = math.prod(batch)
    order = checked_order(order.long().expand(*batch, -1).reshape(members, variables))
    picked = order + variables * torch.arange(members, device=x.device)[:, None]
    columns = as_columns(x, batch).flatten(0, 1).index_select(0, picked.flatten())
    columns, scale = standardised(columns.view(members, variables, x.shape[-2]))
    flat = (setting.expand(batch).reshape(-1) for setting in settings)
    weights = AdaptiveLassoFunction.apply(columns, *flat, variables)[0]
    weights = weights * scale[..., None] / scale.where(scale != 0, 1)[:, None]
    return renumbered(weights, order).reshape(*batch, variables, variables).to(result_dtype(x))


def _setting(value: float | Tensor, like: Tensor) -> Tensor:
    if isinstance(value, Tensor):
        return value.to(like.device, torch.float64)
    return torch.full((), value, dtype=torch.float64, device=like.device)
