"""How far the error of a least-squares fit moves a test of its residuals.

A residual is noise plus the fit's error, and that error is a function of the regressors. To first
order it shifts a feature f by E f'(r) times the error, while least squares has removed Cov(f, r)
times as much. The difference is the feature's sensitivity. It is zero for Gaussian noise, by
Stein's identity. At an atom or a sharp peak it is so large that the error alone shows as
dependence, however many rows there are.
"""

import torch
from torch import Tensor

# A sensitivity of this many times the features' spread adds at most a quarter to the statistic's
# null mean, and least squares takes about as much off. Uniform noise, at 0.4, is left alone.
_HARMLESS = 0.5


def mean_slopes(factor: Tensor, points: Tensor, rates: Tensor) -> Tensor:
    """The mean derivative of each feature of a `gram_factor`, as (members, rank, 1).

    `points` are (members, rows), and move at `rates`. The features are the kernels at the pivots,
    whitened by a triangular matrix; and a Gaussian kernel's derivative is (pivot - point) times it.
    """
    pivots = factor.argmax(-1)
    lower = factor.take_along_dim(pivots[:, None], -1).mT.tril()
    diagonal = lower.diagonal(dim1=1, dim2=2)
    used = diagonal > 0  # the features past a member's own rank are zero
    lower *= used[..., None]
    diagonal += ~used
    means = factor @ torch.stack([rates, rates * points], -1) / points.shape[1]
    at_pivots = points.gather(-1, pivots)[..., None] * (lower @ means[..., :1])
    slopes: Tensor = torch.linalg.solve_triangular(lower, at_pivots, upper=False)
    return slopes - means[..., 1:]


def desensitise_(factor: Tensor, slopes: Tensor, residuals: Tensor) -> Tensor:
    """Shrink centred features along their one sensitive direction, the more the worse it is.

    `residuals` are standardised. What is left is a kernel of its own, so a test on it is valid.
    """
    rows = residuals.shape[1]
    sensitivity = slopes - factor @ residuals[..., None] / rows
    square = sensitivity.square().sum(1, keepdim=True).clamp(min=1e-30)
    variance = torch.linalg.vector_norm(factor, dim=(1, 2), keepdim=True).square() / rows
    kept = (_HARMLESS**2 * variance / square).clamp(max=1)
    return factor.baddbmm_(sensitivity * ((kept - 1) / square), sensitivity.mT @ factor)
