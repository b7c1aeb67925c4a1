"""`entropy(columns)`: the maximum-entropy approximation of each standardised column.

`columns` is (..., rows), float32 or float64. The result is (...), in float64.
"""

import math

import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.ops.native import address, launch, register

# Hyvarinen (1998), as in csrc/entropy_formula.h.
GAUSSIAN_ENTROPY = (1 + math.log(2 * math.pi)) / 2
LOG_COSH_WEIGHT = 79.047
GAUSSIAN_LOG_COSH = 0.37457
ODD_WEIGHT = 7.4129


def reference(columns: Tensor) -> Tensor:
    magnitude = columns.abs()
    log_cosh = magnitude + torch.log1p(torch.exp(-2 * magnitude))
    even = log_cosh.mean(-1).double() - (math.log(2) + GAUSSIAN_LOG_COSH)
    odd = (columns * torch.exp(-0.5 * columns.square())).mean(-1).double()
    return GAUSSIAN_ENTROPY - LOG_COSH_WEIGHT * even.square() - ODD_WEIGHT * odd.square()


def _fake(columns: Tensor) -> Tensor:
    return columns.new_empty(columns.shape[:-1], dtype=torch.float64)


def _cpu(columns: Tensor) -> Tensor:
    columns = columns.contiguous()
    single = columns.dtype == torch.float32
    out = _fake(columns)
    launch(
        _C.entropy_float if single else _C.entropy_double,
        address(columns, torch.float32 if single else torch.float64, columns.shape),
        out.numel(),
        columns.shape[-1],
        out.data_ptr(),
    )
    return out


entropy = register("entropy(Tensor columns) -> Tensor", cpu=_cpu, elsewhere=reference, fake=_fake)
