"""Sorting along the last axis, in the quickest way that each device allows."""

import numpy as np
import torch
from torch import Tensor


def sorted_values(values: Tensor) -> Tensor:
    """NumPy's vectorised sort is several times quicker than torch's."""
    return torch.from_numpy(np.sort(values.numpy())) if values.is_cpu else values.sort().values


def median(values: Tensor) -> Tensor:
    """The lower one. In deterministic mode, CUDA refuses torch's own along a dimension."""
    return sorted_values(values)[..., (values.shape[-1] - 1) // 2]
