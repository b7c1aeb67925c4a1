"""Sorting along the last axis, in the quickest way that each device allows."""

import numpy as np
import torch
from torch import Tensor

from torchlingam.ops.native import register

# NumPy's vectorised sort is several times quicker than torch's.
sorted_values = register(
    "sorted_values(Tensor values) -> Tensor",
    cpu=lambda values: torch.from_numpy(np.sort(values.numpy())),
    elsewhere=lambda values: values.sort().values,
    fake=torch.empty_like,
    waits=False,
)


def median(values: Tensor) -> Tensor:
    """The lower one. In deterministic mode, CUDA refuses torch's own along a dimension."""
    return sorted_values(values)[..., (values.shape[-1] - 1) // 2]
