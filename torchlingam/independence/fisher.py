"""One p-value from the tests of several groups."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchlingam.independence.gamma import log_gamma_tail


def fisher(log_p: Sequence[Tensor]) -> Tensor:
    """Fisher's rule, for each group's log p-values. A lone group's are returned as they are."""
    if len(log_p) == 1:
        return log_p[0]
    total = -torch.stack(list(log_p)).double().clamp(-1e300, 0).sum(0)
    return log_gamma_tail(torch.full_like(total, len(log_p)), total)


def joined_p(p_values: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
    """The same, for plain p-values on the host."""
    return fisher([torch.from_numpy(own).log() for own in p_values]).exp().numpy()
