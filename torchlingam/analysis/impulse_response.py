"""How a shock spreads through time. Matrices are [effect, cause]."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from torchlingam.dag import acyclic_order
from torchlingam.edges import Array
from torchlingam.errors import check_count


def instant_response(weights: Array) -> Array:
    """inv(I - B), by substitution, so that it is exactly zero where no path leads."""
    total = np.eye(len(weights))
    for effect in acyclic_order(weights != 0):
        causes = np.flatnonzero(weights[effect])
        total[effect] += weights[effect, causes] @ total[causes]
    return total


def responses(matrices: Array, steps: int, moving: Array | None = None) -> Array:
    """(steps + 1, effect, cause), from the weights at each lag and those on earlier errors."""
    check_count("steps", steps, 0)
    at_once = instant_response(matrices[0])
    found = np.empty((steps + 1, *at_once.shape))
    found[0] = at_once
    for step in range(1, steps + 1):
        push = np.zeros_like(at_once)
        for lag in range(1, min(step, len(matrices) - 1) + 1):
            push += matrices[lag] @ found[step - lag]
        if moving is not None and step <= len(moving):
            push += moving[step - 1]
        found[step] = at_once @ push
    return found


def sensitivity(found: Array, cause: int, outcome: int, lags: int) -> Array:
    """The last response's derivative in each weight, (effects, (1 + lags) * causes)."""
    steps, size = len(found) - 1, found.shape[1]
    slopes = np.zeros((size, 1 + lags, size))
    for lag in range(min(lags, steps) + 1):
        slopes[:, lag] = found[steps - lag :: -1, outcome].T @ found[: steps - lag + 1, :, cause]
    return slopes.reshape(size, -1)


def largest_root(matrices: Array) -> float:
    """The factor by which the slowest response changes in a step. Below 1, shocks die away."""
    count, loop = connected_components((matrices != 0).any(0), connection="strong")
    largest = 0.0
    for members in (np.flatnonzero(loop == number) for number in range(count)):
        own, size = matrices[:, members[:, None], members], len(members)
        companion = np.eye(size * (len(own) - 1), k=-size)
        if len(companion):
            companion[:size] = np.linalg.solve(np.eye(size) - own[0], np.hstack(list(own[1:])))
            largest = max(largest, np.abs(np.linalg.eigvals(companion)).max())
    return float(largest)
