"""`picked(matrix, rows, columns)` is `matrix[rows][:, columns]`, with no whole copy between."""

import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.ops.native import address, allocate, launch, register


def _indexed(matrix: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    return matrix[rows[:, None], columns]


def _cpu(matrix: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    places = rows.contiguous(), columns.contiguous()
    inside = all(
        len(own) and 0 <= own.min() <= own.max() < size
        for own, size in zip(map(Tensor.numpy, places), matrix.shape, strict=True)
    )
    if not (inside and matrix.dtype == torch.float64 and matrix.stride(1) == 1):
        return _indexed(matrix, rows, columns)
    out = allocate((len(rows), len(columns)), matrix.dtype, matrix.device)
    lists = [(address(own, torch.int64, (len(own),)), len(own)) for own in places]
    launch(_C.picked, matrix.data_ptr(), matrix.stride(0), *lists[0], *lists[1], out.data_ptr())
    return out


picked = register(
    "picked(Tensor matrix, Tensor rows, Tensor columns) -> Tensor",
    cpu=_cpu,
    elsewhere=_indexed,
    fake=lambda matrix, rows, columns: matrix.new_empty(len(rows), len(columns)),
    waits=False,
)
