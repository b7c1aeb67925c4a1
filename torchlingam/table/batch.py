"""The gate's arithmetic for many data sets at once. Faults are marked rather than raised."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from torchlingam.ops.native import allocate
from torchlingam.regression.factor import standardise_, triangular_factor
from torchlingam.table.collinearity import distinct_columns

# On a CPU, about what stays in cache.
_CPU_CELLS = 1 << 19
_DEVICE_CELLS = 1 << 26


def members_at_once(rows: int, variables: int, device: torch.device) -> int:
    return max(1, (_CPU_CELLS if device.type == "cpu" else _DEVICE_CELLS) // (rows * variables))


class Batch(NamedTuple):
    columns: Tensor  # (members, variables, rows), standardised
    factor: Tensor
    scale: Tensor
    sound: Tensor  # (members,): finite, with no constant or collinear column

    @classmethod
    def of(cls, values: Tensor, epsilon: Sequence[float]) -> "Batch":
        """`values` is (members, variables, rows); `epsilon` is the columns' rounding error."""
        columns = allocate(values.shape, torch.float64, values.device).copy_(values)
        mean, scale = standardise_(columns, columns.amin(-1), columns.amax(-1))
        factor = triangular_factor(columns)
        sound = distinct_columns(factor, mean / scale, epsilon).all(-1)
        return cls(columns, factor, scale, sound)
