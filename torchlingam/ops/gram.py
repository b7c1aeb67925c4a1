"""Exact sums over two Gaussian Gram matrices, made a tile at a time and never stored.

`x` and `y` are (members, columns, rows) in float64, scaled so that the kernel between two rows is
exp(-|difference|^2 / 2). K is x's Gram matrix and L is y's.

`gram_sums(x, y)` returns the row sums of K and L, (members, 2, rows), and the sums of K * L, K * K
and L * L, (members, 3).

`gram_gradient(x, y, offsets)` returns, shaped like x, the sum over rows t of
K[s, t] (L[s, t] - offsets[s] - offsets[t]) (x[:, t] - x[:, s]).
"""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.ops import cuda
from torchlingam.ops.blocks import block_size
from torchlingam.ops.native import address, launch, register


def _strips(x: Tensor, y: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
    members, _, rows = x.shape
    step = block_size(x.device, members * rows, on_cpu=1 << 22)
    for start in range(0, rows, step):
        strip = slice(start, start + step)
        yield strip, _gram(x[..., strip], x), _gram(y[..., strip], y)


def _gram(some: Tensor, others: Tensor) -> Tensor:
    distances = torch.cdist(some.mT, others.mT, compute_mode="donot_use_mm_for_euclid_dist")
    return distances.square_().mul_(-0.5).exp_()


def _sums_fake(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape[0], 2, x.shape[2]), x.new_empty(x.shape[0], 3)


def sums_reference(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    row_sums, products = (out.zero_() for out in _sums_fake(x, y))
    for strip, first, second in _strips(x, y):
        row_sums[..., strip] = torch.stack([first.sum(-1), second.sum(-1)], 1)
        pairs = ((first, second), (first, first), (second, second))
        products += torch.stack([(a * b).sum((1, 2)) for a, b in pairs], 1)
    return row_sums, products


def gradient_reference(x: Tensor, y: Tensor, offsets: Tensor) -> Tensor:
    gradient = x.new_empty(x.shape)
    for strip, first, second in _strips(x, y):
        weights = first * (second - offsets[:, strip, None] - offsets[:, None])
        gradient[..., strip] = x @ weights.mT - x[..., strip] * weights.sum(-1)[:, None]
    return gradient


def _arguments(x: Tensor, y: Tensor) -> tuple[int, ...]:
    members, columns, rows = x.shape
    return (
        address(x, torch.float64, x.shape),
        address(y, torch.float64, (members, y.shape[1], rows)),
        members,
        columns,
        y.shape[1],
        rows,
    )


def _sums_cpu(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    x, y = x.contiguous(), y.contiguous()
    row_sums, products = _sums_fake(x, y)
    launch(_C.gram_sums, *_arguments(x, y), row_sums.data_ptr(), products.data_ptr())
    return row_sums, products


def _gradient(run: Callable[..., None], x: Tensor, y: Tensor, offsets: Tensor) -> Tensor:
    x, y, offsets = x.contiguous(), y.contiguous(), offsets.contiguous()
    gradient = x.new_empty(x.shape)
    run(
        *_arguments(x, y),
        address(offsets, torch.float64, x.shape[::2]),
        gradient.data_ptr(),
    )
    return gradient


def sums_on_gpu(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    x, y = x.contiguous(), y.contiguous()
    sums = x.new_empty(*x.shape[::2], 5)
    cuda.launch("gram_sums", x.device, *_arguments(x, y), sums.data_ptr())
    return sums[..., :2].mT.contiguous(), sums[..., 2:].sum(1)


def gradient_on_gpu(x: Tensor, y: Tensor, offsets: Tensor) -> Tensor:
    return _gradient(partial(cuda.launch, "gram_gradient", x.device), x, y, offsets)


gram_sums = register(
    "gram_sums(Tensor x, Tensor y) -> (Tensor, Tensor)",
    cpu=_sums_cpu,
    gpu=sums_on_gpu,
    elsewhere=sums_reference,
    fake=_sums_fake,
    waits=False,
)
gram_gradient = register(
    "gram_gradient(Tensor x, Tensor y, Tensor offsets) -> Tensor",
    cpu=partial(_gradient, partial(launch, _C.gram_gradient)),
    gpu=gradient_on_gpu,
    elsewhere=gradient_reference,
    fake=lambda x, y, offsets: x.new_empty(x.shape),
    waits=False,
)
