"""Confirmatory factor analysis: which factors each variable measures is given."""

import numpy as np
from scipy import optimize

from torchlingam.dag import Mask
from torchlingam.edges import Array

_LEAST_NOISE = 1e-4  # of a variable's variance, which keeps the model's covariance invertible


def confirmed_factors(correlations: Array, measures: Mask) -> tuple[Array, Array, Array]:
    """By maximum likelihood: loadings, the factors' correlations, and each variable's noise."""
    size, count = measures.shape
    below = np.tri(count, k=-1, dtype=bool)

    def unpacked(values: Array) -> tuple[Array, Array, Array]:
        loadings, root = np.zeros(measures.shape), np.eye(count)
        noise, loadings[measures], root[below] = np.split(values, [size, size + measures.sum()])
        return loadings, root, noise

    def misfit(values: Array) -> tuple[float, Array]:
        loadings, root, noise = unpacked(values)
        mixing = loadings @ root
        inverse = np.linalg.inv(mixing @ mixing.T + np.diag(noise))
        slope = inverse - inverse @ correlations @ inverse
        pull = 2 * slope @ mixing
        parts = slope.diagonal(), (pull @ root.T)[measures], (loadings.T @ pull)[below]
        return (inverse * correlations).sum() - np.linalg.slogdet(inverse)[1], np.concatenate(parts)

    # A factor's sign is that of its first variable.
    first, factors = measures.argmax(0), range(count)
    start = np.append(np.full(size, 0.5), 0.7 * np.sign(correlations[:, first])[measures])
    start = np.append(start, np.zeros(below.sum()))
    bounds = [(_LEAST_NOISE, 1)] * size + [(None, None)] * (len(start) - size)
    options = {"maxiter": 5000, "ftol": 1e-13}
    found = optimize.minimize(misfit, start, jac=True, bounds=bounds, options=options).x
    loadings, root, noise = unpacked(found)
    spreads = np.linalg.norm(root, axis=1) * np.sign(loadings[first, factors])
    return loadings * spreads, root @ root.T / np.outer(spreads, spreads), noise
