"""Standardised columns, and the triangular factor that stands in for their rows.

A factor L is lower triangular, with one row for each variable and `L @ L.mT` the correlation
matrix. Every least-squares and lasso fit on the data can be had from it alone.
"""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from torchlingam.ops.blocks import block_size
from torchlingam.ops.native import allocate
from torchlingam.ops.products import add_products_, add_products_by_panels_

# Cholesky loses digits in proportion to the variance inflation; up to here it keeps ten.
_CHOLESKY_INFLATION = 1e6
# A strip of so many rows stays in cache, and is wide enough for BLAS to be at full speed.
_STRIP = 128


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


class Factored(NamedTuple):
    """The factor, and what came with it where that is sound."""

    factor: Tensor
    gram: Tensor | None = None
    inverse: Tensor | None = None  # in float32, which keeps three digits of a leverage


def mirror_(gram: Tensor) -> Tensor:
    """The lower triangle onto the upper, a strip at a time, which stays in cache."""
    step = _STRIP if gram.is_cpu else gram.shape[-1]
    for start in range(0, gram.shape[-1], step):
        end = start + step
        square = gram[..., start:end, start:end]
        square.copy_(square.tril() + square.tril(-1).mT)
        gram[..., start:end, end:] = gram[..., end:, start:end].mT
    return gram


def mean_products(features: Tensor, rows: int | None = None) -> Tensor:
    """The Gram matrix of (features, rows), over the rows."""
    rows = rows or features.shape[1]
    if len(features) <= _STRIP and not features.is_cpu:
        return features @ features.T / rows
    gram = allocate((len(features),) * 2, features.dtype, features.device).zero_()
    add_products_(gram, features)
    return mirror_(gram.div_(rows))


def from_gram(gram: Tensor) -> tuple[Factored, Tensor]:
    """From the lower triangles of (members, variables, variables), and a mask of the sound ones."""
    mirror_(gram)
    # LAPACK's upper factor lies in memory as our lower one, so nothing is transposed.
    factor = allocate(gram.shape, gram.dtype, gram.device)
    failed = gram.new_empty(gram.shape[:-2], dtype=torch.int32)
    torch.linalg.cholesky_ex(gram.mT, upper=True, out=(factor.mT, failed))
    whitening = inverse(factor.float())
    strips = whitening.split(_STRIP if gram.is_cpu else gram.shape[-1], -2)
    inflation = reduce(torch.add, (strip.square().sum(-2) for strip in strips)).amax(-1)
    return Factored(factor, gram, whitening), (failed == 0) & (inflation < _CHOLESKY_INFLATION)


def from_rows(blocks: Iterable[Tensor], rows: int) -> Tensor:
    """The factor of standardised (variables, rows) blocks, by QR, which loses no digits."""
    return reduce(
        lambda so_far, block: triangulate(torch.cat([so_far, block], -1)), map(triangulate, blocks)
    ) / math.sqrt(rows)


def factored(columns: Tensor) -> Factored:
    """Of standardised (members, variables, rows). The factor is (members, variables, rank)."""
    members, variables, rows = columns.shape
    if rows <= variables:
        return Factored(triangulate(columns) / math.sqrt(rows))
    blocks = columns.split(max(block_size(columns.device, variables) - 1, 4 * variables), -1)
    gram = allocate((members, variables, variables), columns.dtype, columns.device).zero_()
    for block in blocks:
        if members == 1:
            add_products_(gram[0], block[0])
        else:
            add_products_by_panels_(gram, block)
    found, sound = from_gram(gram.div_(rows))
    unsound = (~sound).nonzero()[:, 0].tolist()
    for member in unsound:
        found.factor[member] = from_rows((block[member] for block in blocks), rows)
    return Factored(found.factor) if unsound else found


def triangular_factor(columns: Tensor) -> Tensor:
    return factored(columns).factor


def triangulate(vectors: Tensor) -> Tensor:
    """Lower-triangular rows with the inner products of `vectors`' rows, by QR."""
    triangle: Tensor = torch.linalg.qr(vectors.mT, mode="r").R.mT
    return triangle


def reordered(factor: Tensor, order: Tensor) -> Tensor:
    """The factor of the same variables taken in `order`, (members, variables)."""
    return triangulate(factor.take_along_dim(order[..., None], -2))


def inverse(factor: Tensor) -> Tensor:
    """Row i combines the variables into i's standardised residual on those before it."""
    if factor.is_cpu and factor.shape[-1] // 2 > _STRIP:
        return _by_halves(factor, allocate(factor.shape, factor.dtype, factor.device))
    identity = torch.eye(factor.shape[-1], dtype=factor.dtype, device=factor.device)
    # Solving row by row makes each row the exact regression for slightly perturbed data.
    result: Tensor = torch.linalg.solve_triangular(factor, identity, upper=False, left=False)
    return result


def _by_halves(factor: Tensor, whole: Tensor) -> Tensor:
    """The inverse, written into `whole`, for half the work."""
    if (half := factor.shape[-1] // 2) <= _STRIP:
        return whole.copy_(inverse(factor))
    whole[..., :half, half:] = 0
    _by_halves(first := factor[..., :half, :half], whole[..., :half, :half])
    last = _by_halves(factor[..., half:, half:], whole[..., half:, half:])
    below = (last @ factor[..., half:, :half]).neg_()
    whole[..., half:, :half] = torch.linalg.solve_triangular(first, below, upper=False, left=False)
    return whole
