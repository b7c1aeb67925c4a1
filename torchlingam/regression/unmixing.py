"""What the shapes of the noises say of a model with hidden factors.

Among few variables, many graphs with factors give almost the same covariance. But each has its own
linear estimate of every noise, and the true graph's are the farthest from Gaussian.
Residuals are (variables, rows), and centred.
"""

import numpy as np
import torch
from torch import Tensor

from torchlingam.dag import Mask
from torchlingam.edges import Array
from torchlingam.ops.contrasts import GAUSSIAN_LOG_COSH, LOG_COSH_WEIGHT, ODD_WEIGHT, contrasts
from torchlingam.ops.native import taken, uploaded
from torchlingam.ops.shapes import noise_features
from torchlingam.regression.factor_analysis import Analysis

# A residual seldom holds more than this much of another, and a smaller z-score is mostly chance.
_LEAK, _LEAST_SCORE = 0.5, 1.5
_RIDGE = 0.01  # a factor's estimate can be almost a noise's


def _sources(residuals: Tensor, analysis: Analysis) -> tuple[Tensor, Tensor]:
    """The estimates of each variable's own noise, up to scale, and of the factors."""
    parts = analysis.posterior()[0], analysis.loadings, analysis.noise[:, None]
    reading, loadings, noise = (uploaded(own, residuals).to(residuals) for own in parts)
    factors = reading @ residuals
    return residuals.addmm(loadings, factors, alpha=-1).div_(noise), factors


def negentropy(residuals: Tensor, analysis: Analysis | None, shaped: Mask) -> float:
    """A row, of the `shaped` noises and any factors together, by Hyvarinen's (1998) approximation.

    Estimates that are correlated share their skew by the cube of that, and their tails by its
    fourth power. What they share counts once.
    """
    if analysis is None:
        sources = taken(residuals, np.flatnonzero(shaped))
    else:
        noises, factors = _sources(residuals, analysis)
        sources = torch.cat([taken(noises, np.flatnonzero(shaped)), factors])
    sources = torch.nn.functional.normalize(sources)
    means = contrasts(sources * sources.shape[1] ** 0.5)
    sums, total = torch.cat([means.T, sources @ sources.T]).cpu().double(), 0.0
    parts = (LOG_COSH_WEIGHT, sums[0] - GAUSSIAN_LOG_COSH, 4), (ODD_WEIGHT, sums[1], 3)
    for weight, own, power in parts:
        shared = sums[2:].pow(power - 2).mul_(sums[2:]).mul_(sums[2:])
        shared.diagonal().add_(_RIDGE)
        lower = torch.linalg.cholesky_ex(shared).L
        apart = torch.linalg.solve_triangular(lower, own[:, None], upper=False)
        total += weight * float(apart.square().sum())
    return total


def leaks(residuals: Tensor, analysis: Analysis, shaped: Mask) -> Array:
    """[i, j]: how much of residual j to take from residual i, so that it lacks j's own noise.

    The instrument is FastICA's (Hyvarinen, 1999): a curve of the noise's estimate, less its mean
    slope. To first order, no other source is correlated with that, not even a factor.
    """
    features, slopes = noise_features(_sources(residuals, analysis)[0])
    slopes = slopes / slopes[:, :1]
    slopes[:, 0] = -slopes[:, 1:].square().sum(1)
    instruments, rows = (slopes[:, None] @ features)[:, 0], residuals.shape[1]
    crossed = residuals @ instruments.T / rows
    spreads = uploaded(analysis.noise + (analysis.loadings**2).sum(1), crossed).to(crossed)
    variances, own = slopes.square().sum(1) / rows + 1e-20, crossed.diagonal()
    squared_scores = crossed.square().div_(spreads[:, None]).div_(variances * _LEAST_SCORE**2)
    clear = squared_scores.clamp_(min=1).reciprocal_().neg_().add_(1)
    shrinkage = own / (own**2 + variances * spreads / _LEAK**2) * uploaded(shaped, own)
    return np.asarray(clear.mul_(crossed).mul_(shrinkage).fill_diagonal_(0).cpu().numpy(), float)
