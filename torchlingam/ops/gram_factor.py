"""`gram_factor(points, max_rank, tolerance)`: pivoted Cholesky of a Gaussian Gram matrix.

`points` is (members, columns, rows), float32 or float64, scaled as in `torchlingam.ops.gram`.
Returns F, (members, rank, rows), with `F.mT @ F` close to the Gram matrix, and each member's
largest error, (members,) in float64. A member stops once that is within `tolerance`; its later rows
of F are zero.

`padded_gram_factor` always returns `max_rank` rows, so it need not wait to learn the rank.
"""

from functools import partial

import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.ops import cuda
from torchlingam.ops.native import address, launch, register

_ROWS_PER_BLOCK = 128
_MOST_BLOCKS = 1024


def reference(
    points: Tensor, max_rank: int, tolerance: float, padded: bool = False
) -> tuple[Tensor, Tensor]:
    members, _, rows = points.shape
    factor = points.new_empty(members, max_rank, rows)
    diagonal = points.new_ones(members, 1, rows)
    for rank in range(max_rank + 1):
        remainder, pivot = diagonal.max(-1, keepdim=True)
        if rank == max_rank or not (padded or (remainder > tolerance).any()):
            break
        distances = (points - points.take_along_dim(pivot, -1)).square().sum(1, keepdim=True)
        known = factor[:, :rank]
        column = distances.mul(-0.5).exp() - known.take_along_dim(pivot, -1).mT @ known
        column *= remainder.rsqrt().where(remainder > tolerance, 0)
        factor[:, rank, None] = column
        diagonal -= column.square()
    return factor[:, :rank].contiguous(), remainder.flatten().clamp(min=0).double()


def _fake(points: Tensor, max_rank: int, tolerance: float) -> tuple[Tensor, Tensor]:
    members, _, rows = points.shape
    rank = torch.library.get_ctx().new_dynamic_size()
    return points.new_empty(members, rank, rows), points.new_empty(members, dtype=torch.float64)


def _padded_fake(points: Tensor, max_rank: int, tolerance: float) -> tuple[Tensor, Tensor]:
    members, _, rows = points.shape
    return points.new_empty(members, max_rank, rows), points.new_empty(members, dtype=torch.float64)


def _cpu(points: Tensor, max_rank: int, tolerance: float) -> tuple[Tensor, Tensor]:
    points = points.contiguous()
    members, _, rows = points.shape
    single = points.dtype == torch.float32
    # Pages past the rank that is reached are never touched, so they take no memory.
    factor = points.new_empty(members, max_rank, rows)
    ranks = points.new_empty(members, dtype=torch.int64)
    remainders = points.new_empty(members, dtype=torch.float64)
    launch(
        _C.gram_factor_float if single else _C.gram_factor_double,
        address(points, torch.float32 if single else torch.float64, points.shape),
        *points.shape,
        max_rank,
        tolerance,
        factor.data_ptr(),
        ranks.data_ptr(),
        remainders.data_ptr(),
    )
    reached = ranks.tolist()
    factor = factor[:, : max(reached, default=0)]
    for member, rank in enumerate(reached):
        if rank < factor.shape[1]:
            factor[member, rank:] = 0
    return factor.contiguous(), remainders


def _launch_steps(points: Tensor, max_rank: int, tolerance: float) -> tuple[Tensor, Tensor, Tensor]:
    """The padded factor, the remainders and the ranks."""
    points = points.contiguous()
    members, _, rows = points.shape
    single = points.dtype == torch.float32
    blocks = min(rows // _ROWS_PER_BLOCK, _MOST_BLOCKS // max(members, 1)) + 1
    factor, remainders = _padded_fake(points, max_rank, tolerance)
    pivots, diagonal = remainders.new_empty(2, members, blocks, 2), points.new_empty(members, rows)
    ranks = points.new_empty(members, dtype=torch.int64)
    cuda.launch(
        "gram_factor_float" if single else "gram_factor_double",
        points.device,
        address(points, torch.float32 if single else torch.float64, points.shape),
        *points.shape,
        max_rank,
        tolerance,
        blocks,
        *(tensor.data_ptr() for tensor in (pivots, factor, diagonal, ranks, remainders)),
    )
    return factor, remainders, ranks


def on_gpu(points: Tensor, max_rank: int, tolerance: float) -> tuple[Tensor, Tensor]:
    factor, remainders, ranks = _launch_steps(points, max_rank, tolerance)
    return factor[:, : max(ranks.tolist(), default=0)].contiguous(), remainders


def padded_on_gpu(points: Tensor, max_rank: int, tolerance: float) -> tuple[Tensor, Tensor]:
    return _launch_steps(points, max_rank, tolerance)[:2]


gram_factor = register(
    "gram_factor(Tensor points, int max_rank, float tolerance) -> (Tensor, Tensor)",
    cpu=_cpu,
    gpu=on_gpu,
    elsewhere=reference,
    fake=_fake,
)
padded_gram_factor = register(
    "padded_gram_factor(Tensor points, int max_rank, float tolerance) -> (Tensor, Tensor)",
    cpu=partial(reference, padded=True),
    gpu=padded_on_gpu,
    elsewhere=partial(reference, padded=True),
    fake=_padded_fake,
    waits=False,
)
