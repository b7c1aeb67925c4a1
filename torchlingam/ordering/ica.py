"""The causal order from independent components (Shimizu et al., 2006)."""

import bisect

import numpy as np
from numpy.typing import NDArray

from torchlingam.ordering.constraints import acyclic_order


def ica_order(
    columns: NDArray[np.float64], factor: NDArray[np.float64], seed: int, max_iter: int
) -> list[int]:
    """`columns` are standardised, with `factor @ factor.T` their correlations."""
    from scipy.optimize import linear_sum_assignment
    from sklearn.decomposition import FastICA

    # The factor whitens even a deep graph, whose correlation matrix is singular to rounding.
    whitening = np.linalg.inv(factor)
    ica = FastICA(whiten=False, max_iter=max_iter, random_state=seed).fit((whitening @ columns).T)
    unmixing = np.abs(ica.components_ @ whitening)
    # Of all pairings of components with variables, only the true one has no zero in it. The
    # largest product is free of both the components' scales and the variables'.
    _, variables = linear_sum_assignment(-np.log(np.maximum(unmixing, 1e-300)))
    weights = unmixing[variables.argsort()]
    # In units of each variable's own noise, an error in a weight has about the same size anywhere.
    strength = weights / weights.diagonal()
    np.fill_diagonal(strength, 0)

    levels = np.unique(strength)
    acyclic = bisect.bisect(
        levels, False, key=lambda v: len(acyclic_order(strength > v)) == len(weights)
    )
    return acyclic_order(strength > levels[acyclic])
