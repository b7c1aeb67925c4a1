"""`row_sums(matrix, terms, weights, borders)`: a sparse matrix times a dense one.

Sum i is over `borders[i] <= k < borders[i + 1]`, of `weights[k] * matrix[terms[k]]`.
"""

import numpy as np
import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.ops.native import address, allocate, launch, register


def _in_bags(matrix: Tensor, terms: Tensor, weights: Tensor, borders: Tensor) -> Tensor:
    return torch.nn.functional.embedding_bag(
        terms, matrix, borders[:-1], mode="sum", per_sample_weights=weights.to(matrix.dtype)
    )


def _cpu(matrix: Tensor, terms: Tensor, weights: Tensor, borders: Tensor) -> Tensor:
    if matrix.dtype != torch.float64 or matrix.stride(1) != 1:
        return _in_bags(matrix, terms, weights, borders)
    places, lengths = terms.numpy(), np.diff(borders.numpy(), prepend=0, append=len(terms))
    if (places < 0).any() or (places >= len(matrix)).any() or (lengths < 0).any():
        raise IndexError("A term or a border is out of range.")
    out = allocate((len(borders) - 1, matrix.shape[1]), matrix.dtype, matrix.device)
    launch(
        _C.row_sums,
        *(matrix.data_ptr(), matrix.stride(0), matrix.shape[1]),
        address(terms, torch.int64, (len(terms),)),
        address(weights, torch.float64, (len(terms),)),
        address(borders, torch.int64, (len(out) + 1,)),
        *(len(out), out.data_ptr()),
    )
    return out


row_sums = register(
    "row_sums(Tensor matrix, Tensor terms, Tensor weights, Tensor borders) -> Tensor",
    cpu=_cpu,
    elsewhere=_in_bags,
    fake=lambda matrix, terms, weights, borders: matrix.new_empty(
        len(borders) - 1, matrix.shape[1]
    ),
    waits=False,
)
