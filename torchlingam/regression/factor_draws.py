"""Draws of hidden factors that allow for the shapes of the noise, by stochastic EM.

Draws from the Gaussian posterior leave the residuals uncorrelated, but dependent unless the noise
is Gaussian. Here each row chooses among its draw and some new Gaussian ones, by how likely they
make its noise under histograms of the last round's (Andrieu, Doucet and Holenstein, 2010).
"""

import torch
from torch import Tensor

from torchlingam.dag import Mask
from torchlingam.regression.factor_analysis import Analysis

_ROUNDS, _TRIES = 6, 8
# Even on an asinh scale, out to 16 standard deviations. An empty one gets a tenth of a row.
_BINS, _REACH, _LEAST_COUNT = 128, 3.5, 0.1


def shaped_draws(residuals: Tensor, analysis: Analysis, continuous: Mask) -> Tensor:
    """(factors, rows), from (variables, rows). Only `continuous` variables' noise gets a shape."""
    generator, (scores, spread) = torch.Generator().manual_seed(0), analysis.posterior()
    mean = (residuals.new_tensor(scores) @ residuals).float()
    root = torch.linalg.cholesky(mean.new_tensor(spread))
    # A factor is its own noise, with a loading of -1 on a residual of zero.
    scaled = residuals / residuals.new_tensor(analysis.noise[:, None]).sqrt()
    scaled = torch.cat([scaled[continuous.nonzero()[0].tolist()].float(), torch.zeros_like(mean)])
    loadings = torch.cat(
        [mean.new_tensor(analysis.scaled[continuous]), -torch.eye(len(mean)).to(mean)]
    )

    def drawn(law: str, *shape: int) -> Tensor:
        values = torch.empty(shape, dtype=torch.float32, device="cpu")
        return torch.as_tensor(getattr(values, law)(generator=generator)).to(mean.device)

    draws = mean + root @ drawn("normal_", *mean.shape)
    for _ in range(_ROUNDS):
        tried = torch.cat([draws[None], mean + root @ drawn("normal_", _TRIES, *mean.shape)])
        fits = _log_ratios(scaled - loadings @ tried).sum(1)
        best = (fits - drawn("exponential_", *fits.shape).log()).argmax(0)
        draws = tried.gather(0, best.expand(1, *mean.shape))[0]
    return draws.to(residuals.dtype)


def _log_ratios(noise: Tensor) -> Tensor:
    """Of (tries, variables, rows): their density in the first try's bins, over a Gaussian's."""
    bins = noise.asinh_().div_(_REACH).add_(1).mul_(_BINS / 2).long().clamp_(0, _BINS - 1)
    bins += _BINS * torch.arange(noise.shape[1], device=noise.device)[:, None]
    counts = bins[0].flatten().bincount(minlength=_BINS * noise.shape[1]).view(-1, _BINS)
    counts = torch.nn.functional.pad(counts.to(noise), (1, 1))
    smooth = (counts[:, :-2] + 2 * counts[:, 1:-1] + counts[:, 2:]) / 4 + _LEAST_COUNT
    centres = (torch.arange(_BINS).to(noise) + 0.5) * (2 * _REACH / _BINS) - _REACH
    return (smooth.log() - centres.cosh().log() + centres.sinh().square() / 2).take(bins)
