"""A smooth test of independence, after Neyman's, on a few orthonormal polynomials.

HSIC spreads its power over every kind of dependence. A misfitted linear model leaves a few kinds: a
later residual's mean bends with an earlier one, or their spreads move together.
"""

import torch
from torch import Tensor

from torchlingam.independence.gamma import log_gamma_tail

# The polynomials' degrees, of the later residual and of the earlier.
_TERMS = ((1, 2), (1, 3), (2, 2))

# Values are drawn in to this many standard deviations, so that a few rows cannot decide.
_REACH = 2.5


def smooth_log_p(values: Tensor) -> Tensor:
    """For standardised (variables, rows), the log p-value of each [later, earlier] pair."""
    line, rows = (values / _REACH).tanh(), values.shape[1]
    basis = [torch.ones_like(line)]
    for _ in range(3):
        polynomial = basis[-1] * line
        for lower in basis:
            polynomial = polynomial - lower * (lower * polynomial).mean(-1, keepdim=True)
        size = polynomial.square().mean(-1, keepdim=True).sqrt()
        # A column of two or three values has no higher polynomials.
        basis.append(polynomial * size.reciprocal().where(size > 1e-9, 0))
    squares = torch.stack([(basis[i] @ basis[j].T).square() for i, j in _TERMS]).sum(0) / rows
    return log_gamma_tail(squares.new_tensor(len(_TERMS) / 2), squares / 2)
