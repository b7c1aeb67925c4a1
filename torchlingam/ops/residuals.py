"""The three tensors that the ordering ops share, for a batch of data sets (members).

- `columns`, (members, variables, rows), float64: zero mean and unit variance.
- `columns32`: the same in float32, which the kernels read wherever that is accurate enough.
- `factor`, (members, variables, rank), float64: unit vectors whose inner products are the columns'
  correlations. Every slope and scale comes from it, so an op only ever sums over rows, and a
  residual 1e-12 the size of its variable keeps its digits, as it would not in a Gram matrix.
"""

import torch
from torch import Tensor

from torchlingam.ops.native import address


def native_arguments(columns: Tensor, columns32: Tensor | None, factor: Tensor) -> tuple[int, ...]:
    members, variables, rows = shape = columns.shape
    rank = factor.shape[-1]
    return (
        address(columns, torch.float64, shape),
        0 if columns32 is None else address(columns32, torch.float32, shape),
        address(factor, torch.float64, (members, variables, rank)),
        members,
        variables,
        rows,
        rank,
    )


def project(target: Tensor, cause: Tensor) -> tuple[Tensor, Tensor]:
    """From rows of the factor, the numbers in (target - slope * cause) * rescale."""
    slope = (target * cause).sum(-1, keepdim=True)
    length = torch.linalg.vector_norm(target - slope * cause, dim=-1, keepdim=True)
    return slope, torch.where(length > 0, length.reciprocal(), 0)
