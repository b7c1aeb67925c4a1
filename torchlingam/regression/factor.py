"""Standardised columns, and the triangular factor that stands in for their rows.

A factor L is lower triangular, with one row for each variable and `L @ L.mT` the correlation
matrix. Every least-squares and lasso fit on the data can be had from it alone.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from torchlingam.ops.blocks import block_size

# Cholesky loses digits in proportion to the variance inflation; up to here it keeps ten.
_CHOLESKY_INFLATION = 1e6


def standardise_(
    columns: Tensor,
    low: Tensor,
    high: Tensor,
    joined: Callable[[Tensor], Tensor] = lambda mean: mean,
) -> tuple[Tensor, Tensor]:
    """Give (..., variables, rows) zero mean and unit variance in place; return mean and scale.

    `low` and `high` are each column's extremes. Mapping them to -1 and 1 first keeps a large
    offset out of the sums, and squares from overflowing. `joined` turns means over these rows into
    means over all, where rows are spread over processes.
    """
    middle, reach = low / 2 + high / 2, high / 2 - low / 2
    columns.sub_(middle[..., None]).div_(reach[..., None])
    mean = joined(columns.mean(-1))
    columns.sub_(mean[..., None])
    scale = joined(torch.linalg.vector_norm(columns, dim=-1).square() / columns.shape[-1]).sqrt()
    columns.div_(scale[..., None])
    return middle + reach * mean, reach * scale


def triangular_factor(columns: Tensor) -> Tensor:
    """The factor of standardised (members, variables, rows), as (members, variables, rank)."""
    members, variables, rows = columns.shape
    if rows < variables:
        return triangulate(columns) / math.sqrt(rows)
    block_rows = max(block_size(columns.device, variables) - 1, variables)
    gram = columns.new_zeros(members, variables, variables)
    for block in columns.split(block_rows, -1):
        gram.baddbmm_(block, block.mT, alpha=1 / rows)
    factor, failed = torch.linalg.cholesky_ex(gram)
    inflation = inverse(factor).square().sum(-2).amax(-1)
    for member in ((failed > 0) | ~(inflation < _CHOLESKY_INFLATION)).nonzero()[:, 0].tolist():
        folded = columns[member, :, :0]
        for block in columns[member].split(block_rows, -1):
            folded = triangulate(torch.cat([folded, block], -1))
        factor[member] = folded / math.sqrt(rows)
    result: Tensor = factor.contiguous()
    return result


def triangulate(vectors: Tensor) -> Tensor:
    """Lower-triangular rows with the inner products of `vectors`' rows, by QR."""
    triangle: Tensor = torch.linalg.qr(vectors.mT, mode="r").R.mT
    return triangle


def reordered(factor: Tensor, order: Tensor) -> Tensor:
    """The factor of the same variables taken in `order`, (members, variables)."""
    return triangulate(factor.take_along_dim(order[..., None], -2))


def inverse(factor: Tensor) -> Tensor:
    """Row i combines the variables into i's standardised residual on those before it."""
    identity = torch.eye(factor.shape[-1], dtype=factor.dtype, device=factor.device)
    # Solving row by row makes each row the exact regression for slightly perturbed data.
    result: Tensor = torch.linalg.solve_triangular(factor, identity, upper=False, left=False)
    return result
