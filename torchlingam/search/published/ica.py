"""The causal order from independent components (Shimizu et al., 2006)."""

import math

import numpy as np
import torch
from torch import Tensor

from torchlingam.dag import acyclic_order
from torchlingam.edges import Array
from torchlingam.ops.contrasts import GAUSSIAN_LOG_COSH, contrasts, entropy
from torchlingam.regression.factor import inverse, triangulate

# In radians. Sampling error is larger than this below ten billion rows.
_LEAST_ANGLE = 1e-5
# Between two nearly Gaussian components the contrast is flat, and Newton's step has no bound.
_LEAST_CURVATURE = 1e-4
_MOST_HALVINGS = 12


def ica_order(columns: Tensor, factor: Tensor, max_iter: int) -> list[int]:
    """`columns` are standardised, and `factor` is their triangular factor."""
    from scipy.optimize import linear_sum_assignment

    # The factor whitens even a deep graph, whose correlation matrix is singular to rounding.
    # Its polar rotation then leaves each component as close to one variable as it can be.
    start = _nearest_rotation(factor)
    whitening = start @ inverse(factor)
    rotation = _independent_rotation(whitening @ columns, max_iter)
    unmixing = (rotation @ whitening).abs().cpu().numpy()
    matched = linear_sum_assignment(-np.log(np.maximum(unmixing, 1e-300)))[1]
    unmixing = unmixing[matched.argsort()]

    # The published step compares weights across columns, so it needs units that the user's cannot
    # change. Each variable's noise is one, and the sampling error of its weights is another.
    mixing = (factor @ (rotation @ start).T).cpu().numpy()
    in_noise = unmixing * _noise_scales(mixing)
    in_errors = unmixing / np.linalg.norm(unmixing, axis=0)
    orders = [_order_of_largest(w) for w in (in_noise / in_noise.diagonal()[:, None], in_errors)]
    return min(orders, key=lambda order: _residual_entropy(columns[order], factor[order]))


def _nearest_rotation(matrix: Tensor) -> Tensor:
    left, _, right = torch.linalg.svd(matrix)
    rotation: Tensor = left @ right
    return rotation


def _independent_rotation(white: Tensor, max_iter: int) -> Tensor:
    """Maximises FastICA's log cosh negentropy by Newton steps in each plane, with a line search.

    FastICA's own iteration may wander for ever, and then rounding error decides where it stops.
    """
    rotation = identity = torch.eye(len(white), dtype=white.dtype, device=white.device)
    sources, excess = white, contrasts(white)[:, 0] - GAUSSIAN_LOG_COSH
    for _ in range(max_iter):
        slopes = sources.tanh()
        products = slopes @ sources.T / white.shape[1]
        curvature = (excess * (1 - slopes.square_().mean(-1) - products.diagonal())).abs()
        gradient = excess[:, None] * products
        angles = (gradient - gradient.T) / (curvature[:, None] + curvature).clamp(_LEAST_CURVATURE)
        if angles.abs().max() < _LEAST_ANGLE:
            break
        for halvings in range(_MOST_HALVINGS):
            step = _nearest_rotation(identity + math.ldexp(1, -halvings) * angles)
            turned = step @ sources
            reached = contrasts(turned)[:, 0] - GAUSSIAN_LOG_COSH
            if reached.square().sum() > excess.square().sum():
                break
        else:
            break
        rotation, sources, excess = step @ rotation, turned, reached
    return rotation


def _order_of_largest(weights: Array) -> list[int]:
    """An order for the largest weights: the least are dropped until no cycle is left."""
    levels = np.unique(np.append(weights, 0))
    edges = weights * (1 - np.eye(len(weights)))
    low, high = 0, len(levels) - 1
    while low < high:
        middle = (low + high) // 2
        if len(acyclic_order(edges > levels[middle])) == len(edges):
            high = middle
        else:
            low = middle + 1
    return acyclic_order(edges > levels[low])


def _residual_entropy(columns: Tensor, factor: Tensor) -> float:
    """The lower it is, the likelier the order that the variables are in."""
    return float(entropy(inverse(triangulate(factor)) @ columns).sum())


def _noise_scales(mixing: Array) -> Array:
    """Repeatedly regress out the variable that is most nearly a single component."""
    scales, remaining = np.empty(len(mixing)), list(range(len(mixing)))
    while remaining:
        lengths = np.linalg.norm(mixing, axis=1)
        purest = int((np.abs(mixing).max(1) / lengths).argmax())
        scales[remaining.pop(purest)] = lengths[purest]
        direction, mixing = mixing[purest] / lengths[purest], np.delete(mixing, purest, 0)
        mixing -= np.outer(mixing @ direction, direction)
    return scales
