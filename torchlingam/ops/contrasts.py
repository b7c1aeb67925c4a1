"""The two means that Hyvarinen's (1998) approximation of entropy is made of.

`contrasts(columns)` takes standardised (..., rows), float32 or float64, and returns the means of
log cosh u and of u exp(-u^2 / 2), as (..., 2) in float64.

`contrasts_backward(columns, weights)` is the gradient of `(contrasts * weights).sum()`, in float64.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.ops import cuda
from torchlingam.ops.native import address, launch, register

# As in csrc/entropy_formula.h.
GAUSSIAN_ENTROPY = (1 + math.log(2 * math.pi)) / 2
LOG_COSH_WEIGHT = 79.047
GAUSSIAN_LOG_COSH = 0.37457
ODD_WEIGHT = 7.4129


def entropy_from(means: Tensor) -> Tensor:
    log_cosh, odd = means.unbind(-1)
    even = log_cosh - GAUSSIAN_LOG_COSH
    return GAUSSIAN_ENTROPY - LOG_COSH_WEIGHT * even.square() - ODD_WEIGHT * odd.square()


def entropy(columns: Tensor) -> Tensor:
    return entropy_from(contrasts(columns))


def reference(columns: Tensor) -> Tensor:
    magnitude = columns.abs()
    log_cosh = (magnitude + torch.log1p(torch.exp(-2 * magnitude))).mean(-1).double() - math.log(2)
    odd = (columns * torch.exp(-0.5 * columns.square())).mean(-1).double()
    return torch.stack([log_cosh, odd], -1)


def backward_reference(columns: Tensor, weights: Tensor) -> Tensor:
    bell = (1 - columns.square()) * torch.exp(-0.5 * columns.square())
    gradient = weights[..., :1] * columns.tanh() + weights[..., 1:] * bell
    return (gradient / columns.shape[-1]).contiguous()


def _fake(columns: Tensor) -> Tensor:
    return columns.new_empty((*columns.shape[:-1], 2), dtype=torch.float64)


def _cpu(columns: Tensor) -> Tensor:
    columns = columns.contiguous()
    single = columns.dtype == torch.float32
    out = _fake(columns)
    launch(
        _C.contrasts_float if single else _C.contrasts_double,
        address(columns, torch.float32 if single else torch.float64, columns.shape),
        out.numel() // 2,
        columns.shape[-1],
        out.data_ptr(),
    )
    return out


def _backward(run: Callable[..., None], columns: Tensor, weights: Tensor) -> Tensor:
    columns, weights = columns.contiguous(), weights.contiguous()
    gradient = columns.new_empty(columns.shape)
    run(
        address(columns, torch.float64, columns.shape),
        weights.numel() // 2,
        columns.shape[-1],
        address(weights, torch.float64, (*columns.shape[:-1], 2)),
        gradient.data_ptr(),
    )
    return gradient


def on_gpu(columns: Tensor) -> Tensor:
    columns = columns.contiguous()
    single = columns.dtype == torch.float32
    sums = cuda.segment_sums(columns, *columns.shape[:-1], 2)
    cuda.launch(
        "contrasts_float" if single else "contrasts_double",
        columns.device,
        address(columns, torch.float32 if single else torch.float64, columns.shape),
        math.prod(columns.shape[:-1]),
        columns.shape[-1],
        sums.data_ptr(),
    )
    return sums.sum(0) / columns.shape[-1]


def backward_on_gpu(columns: Tensor, weights: Tensor) -> Tensor:
    return _backward(partial(cuda.launch, "contrasts_backward", columns.device), columns, weights)


contrasts = register(
    "contrasts(Tensor columns) -> Tensor",
    cpu=_cpu,
    gpu=on_gpu,
    elsewhere=reference,
    fake=_fake,
    by_member=True,
    waits=False,
)
contrasts_backward = register(
    "contrasts_backward(Tensor columns, Tensor weights) -> Tensor",
    cpu=partial(_backward, partial(launch, _C.contrasts_backward)),
    gpu=backward_on_gpu,
    elsewhere=backward_reference,
    fake=lambda columns, weights: columns.new_empty(columns.shape),
    by_member=True,
    waits=False,
)
