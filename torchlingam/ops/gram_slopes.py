"""Many small least-squares fits from one Gram matrix, on the CPU.

A batched solve in torch needs a call for each size of fit, and those cost more than the solves.
"""

import numpy as np
import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.edges import Indices
from torchlingam.ops.native import address, launch

# Past this, a fit is quicker in LAPACK.
MOST_TERMS = 64


def gram_slopes(
    gram: Tensor, targets: Indices, terms: Indices, counts: Indices, ridge: float
) -> Tensor:
    """A slope for each term. They come in runs of `counts`, each of which has one target."""
    listed, ends = np.array([targets, terms], np.int64), counts[counts > 0].cumsum(dtype=np.int64)
    if listed.size and not 0 <= listed.min() <= listed.max() < len(gram):
        raise ValueError("A fit points outside the Gram matrix.")
    if counts.sum() != len(terms) or (counts < 0).any():
        raise ValueError("The counts must add up to the terms.")
    gram, slopes = gram.contiguous(), gram.new_empty(len(terms))
    launch(
        _C.gram_slopes,
        *(address(gram, torch.float64, (len(gram), len(gram))), len(gram)),
        *(listed[0].ctypes.data, listed[1].ctypes.data, ends.ctypes.data, len(ends)),
        *(ridge, slopes.data_ptr()),
    )
    return slopes
