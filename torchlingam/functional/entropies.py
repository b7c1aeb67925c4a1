"""Entropy and the pairwise likelihood ratio. Both are differentiable."""

import math
from typing import Any

import torch
from torch import Tensor

from torchlingam.functional.arguments import as_columns, real_tensor, result_dtype, standardised
from torchlingam.ops.contrasts import contrasts, contrasts_backward, entropy_from
from torchlingam.ops.differentiable import first_order
from torchlingam.ops.pair_contrasts import pair_contrasts, pair_contrasts_backward
from torchlingam.regression.factor import triangulate


class _Contrasts(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(columns: Tensor) -> Any:
        return contrasts(columns)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> Any:
        return first_order(contrasts_backward, *ctx.saved_tensors, *outer)


class _PairContrasts(torch.autograd.Function):
    """Of every i's residual on every other j, as (members, variables, variables, 2)."""

    generate_vmap_rule = True

    @staticmethod
    def forward(columns: Tensor, factor: Tensor) -> Tensor:
        members, variables, _ = columns.shape
        upper = torch.triu_indices(variables, variables, 1, device=columns.device)
        offsets = variables * torch.arange(members, device=columns.device)
        pairs = (upper.T + offsets[:, None, None]).flatten(0, 1)
        both = pair_contrasts(columns.contiguous(), None, factor.contiguous(), pairs)
        cells = pairs * variables + pairs.flip(1) % variables
        dense = both.new_zeros(members * variables**2, 2).index_put((cells,), both)
        result: Tensor = dense.view(members, variables, variables, 2).clone()
        return result

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> Any:
        return first_order(pair_contrasts_backward, *ctx.saved_tensors, *outer), None


def entropy(x: Tensor) -> Tensor:
    """Hyvarinen's (1998) approximate entropy of each column once it is standardised.

    `x` is (..., rows, variables) or (rows,), and the result is (..., variables) or a scalar. It is
    at most a Gaussian's 1.419, and NaN for a constant column.
    """
    table = x[:, None] if real_tensor(x, "x").ndim == 1 else x
    columns, scale = _standardised_table(table)
    values = entropy_from(_Contrasts.apply(columns)).where(scale > 0, math.nan)
    return values.reshape(x.shape[:-2] + x.shape[-1:] if x.ndim > 1 else ()).to(result_dtype(x))


def pairwise_likelihood_ratio(x: Tensor) -> Tensor:
    """Hyvarinen and Smith's (2013) log likelihood ratio per row, for every pair of columns.

    `x` is (..., rows, variables). The result, (..., variables, variables), is antisymmetric, and
    entry [i, j] is positive where i causing j is likelier than j causing i.
    """
    columns, scale = _standardised_table(real_tensor(x, "x"))
    factor = triangulate(columns.detach().nan_to_num(0)) / math.sqrt(columns.shape[-1])
    marginal = entropy_from(_Contrasts.apply(columns)).where(scale > 0, math.nan)
    backwards = marginal[:, None] + entropy_from(_PairContrasts.apply(columns, factor))
    ratios = (backwards - backwards.mT).reshape(*x.shape[:-2], x.shape[-1], x.shape[-1])
    return ratios.to(result_dtype(x))


def _standardised_table(x: Tensor) -> tuple[Tensor, Tensor]:
    if x.ndim < 2 or x.shape[-2] < 2:
        raise ValueError(f"x must be (..., rows, variables), with 2 rows or more; got {x.shape}.")
    return standardised(as_columns(x, x.shape[:-2]))
