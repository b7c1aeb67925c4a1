"""The flexible likelihood in plain torch: a kernel entropy, and a spread that follows the parents.

Residuals are (jobs, rows). csrc/cpu/search/flexible_loss.cpp has the same steps and constants.
"""

import math
from typing import NamedTuple, cast

import torch
from torch import Tensor

# A residual counts for at most this many mean deviations, so that no outlier sets a spread.
_MOST_EXCESS = 6.0
# Scoring converges quickly, and a spread needs few digits.
_SPREAD_STEPS = 4
_SPREAD_RIDGE = 1e-3
# The kernel is cut at four standard deviations. The grid spans more than any real residual does.
_BINS_PER_WIDTH, _REACH, _HALF_GRID = 4, 16, 1024
_LEAST_INSIDE, _TINY = 0.25, 1e-12


def kernel_entropy(residuals: Tensor, bandwidth: float) -> Tensor:
    """By a binned Gaussian kernel. It is taken through asinh, so that tails get wider kernels."""
    jobs, rows = residuals.shape
    centred = residuals - residuals.mean(-1, keepdim=True)
    scale = 2 * centred.abs().mean(-1, keepdim=True) + _TINY
    squashed = (centred / scale).asinh()
    spread = squashed.var(-1, correction=0, keepdim=True).clamp(min=_TINY).sqrt()
    step = bandwidth * spread * rows**-0.2 / _BINS_PER_WIDTH

    size = 2 * _HALF_GRID + 2
    places = (squashed / step).clamp(-_HALF_GRID, _HALF_GRID) + _HALF_GRID
    bins = places.long() + size * torch.arange(jobs, device=places.device)[:, None]
    upper, masses = places.frac().flatten(), places.new_zeros(jobs * size)
    masses.index_add_(0, bins.flatten(), 1 - upper).index_add_(0, bins.flatten() + 1, upper)
    offsets = torch.arange(-_REACH, _REACH + 1, device=places.device, dtype=places.dtype)
    taps = (-0.5 * (offsets / _BINS_PER_WIDTH) ** 2).softmax(0)
    masses = masses.view(jobs, size)
    density = torch.nn.functional.pad(masses, (_REACH, _REACH)).unfold(1, len(taps), 1) @ taps
    # The kernel's mass beyond the extreme values is put back, or a sharp edge would cost so much
    # that a line with uniform noise looked better reversed.
    grid = torch.arange(size, device=places.device)
    outside = sum(
        0.5 * torch.erfc(depth / (_BINS_PER_WIDTH * math.sqrt(2)))
        for depth in (grid - places.amin(-1, keepdim=True), places.amax(-1, keepdim=True) - grid)
    )
    density = density / (1 - cast(Tensor, outside)).clamp(min=_LEAST_INSIDE)
    log_density = (masses * density.clamp(min=_TINY).log()).sum(-1) / rows
    return centred.hypot(scale).log().mean(-1) + step[:, 0].log() + math.log(rows) - log_density


class Interaction(NamedTuple):
    pair: Tensor  # (jobs, 2)
    slope: Tensor  # (jobs,): of the product, or zero
    weights: Tensor  # (jobs, 2, 2): of each one's features, which come with it
    fitted: Tensor  # (jobs, rows)


def best_interaction(residuals: Tensor, features: Tensor, penalty: float) -> Interaction:
    """The best product of two parents' first features, if it pays `penalty` a row.

    `features` is (jobs, parents, 2, rows), and zero for those that take no part. The product counts
    only for what those parents' own features leave of it.
    """
    jobs, parents, _, rows = features.shape
    centred, leading = residuals - residuals.mean(-1, keepdim=True), features[:, :, 0]
    variances = (
        leading.square() @ leading.square().mT / rows - (leading @ leading.mT / rows).square()
    )
    explained = ((leading * centred[:, None]) @ leading.mT).square() / (variances + _TINY)
    best = explained.triu(1).flatten(1).argmax(1)
    pair = torch.stack([best // parents, best % parents], 1)
    own = features.take_along_dim(pair[..., None, None], 1) * (best > 0)[:, None, None, None]
    product, own = own[:, :, 0].prod(1), own.flatten(1, 2)
    gram = own @ own.mT / rows
    gram.diagonal(dim1=1, dim2=2).add_(_SPREAD_RIDGE)
    weights = -torch.linalg.solve_ex(gram, own @ product[..., None] / rows).result
    novel = product + (weights.mT @ own)[:, 0]
    covariance = (novel * centred).mean(-1)
    slope = covariance / (novel.var(-1, correction=0) + _SPREAD_RIDGE)
    slope = slope * (slope * covariance > 2 * penalty * centred.square().mean(-1))
    weights = (slope[:, None, None] * weights).view(jobs, 2, 2)
    return Interaction(pair, slope, weights, slope[:, None] * novel)


def spread_slopes(
    residuals: Tensor, features: Tensor, blocks: Tensor, penalty: float
) -> tuple[Tensor, Tensor]:
    """The log of the spread, as weights on (jobs, count, rows), and a mask of those in use.

    `blocks` numbers each feature's block, or is -1. A block enters if it explains enough of the
    residual's size to pay `penalty` a row for each of its features.
    """
    rows = residuals.shape[1]
    sizes = (residuals - residuals.mean(-1, keepdim=True)).abs()[..., None]
    level = sizes.mean(1, keepdim=True) + _TINY
    excess = (sizes / level).clamp(max=_MOST_EXCESS) - 1
    together = ((blocks[..., None] == blocks[:, None]) & (blocks[:, None] >= 0)).to(sizes.dtype)
    explained = together @ (features @ excess / rows).square()
    least = 2 * excess.var(1, correction=0, keepdim=True) * penalty * together.sum(-1, keepdim=True)
    used = explained > least
    features = features * used
    gram = features @ features.mT / rows
    gram.diagonal(dim1=1, dim2=2).add_(_SPREAD_RIDGE)
    inverse, slopes = torch.linalg.inv_ex(gram).inverse / rows, torch.zeros_like(explained)
    for _ in range(_SPREAD_STEPS):
        excess = (sizes * (features.mT @ -slopes).exp() / level).clamp(max=_MOST_EXCESS) - 1
        level = level * excess.mean(1, keepdim=True).exp()
        slopes += inverse @ (features @ excess)
    return slopes[..., 0], used[..., 0]


def flexible_losses(
    residuals: Tensor, features: Tensor, blocks: Tensor, bandwidth: float, penalty: float
) -> Tensor:
    """With a steady spread, and with a fitted one and its penalty, as (2, jobs)."""
    centred = residuals - residuals.mean(-1, keepdim=True)
    slopes, used = spread_slopes(centred, features, blocks, penalty)
    log_scale = (slopes[:, None] @ features)[:, 0]
    both = kernel_entropy(torch.cat([centred, centred * (-log_scale).exp()]), bandwidth).view(2, -1)
    both[1] += log_scale.mean(-1) + penalty * used.sum(-1, dtype=both.dtype)
    return both
