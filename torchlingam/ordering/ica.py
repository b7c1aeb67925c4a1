"""The causal order from independent components (Shimizu et al., 2006)."""

import bisect

import numpy as np
from numpy.typing import NDArray

from torchlingam.ordering.constraints import acyclic_order

Array = NDArray[np.float64]


def ica_order(columns: Array, factor: Array, seed: int, max_iter: int) -> list[int]:
    """`columns` are standardised, with `factor @ factor.T` their correlations."""
    from scipy.optimize import linear_sum_assignment
    from sklearn.decomposition import FastICA

    # The factor whitens even a deep graph, whose correlation matrix is singular to rounding.
    whitening = np.linalg.inv(factor)
    ica = FastICA(whiten=False, max_iter=max_iter, random_state=seed).fit((whitening @ columns).T)
    # The published steps compare weights across columns, so they need units. Each variable's own
    # noise is a unit that the user's choice of scale cannot change.
    unmixing = np.abs(ica.components_ @ whitening) * _noise_scales(factor @ ica.components_.T)
    _, variables = linear_sum_assignment(1 / np.maximum(unmixing, 1e-100))
    weights = unmixing[variables.argsort()]
    weights /= weights.diagonal()[:, None]
    np.fill_diagonal(weights, 0)

    def acyclic_above(level: float) -> bool:
        return len(acyclic_order(weights > level)) == len(weights)

    levels = np.unique(weights)
    return acyclic_order(weights > levels[bisect.bisect(levels, False, key=acyclic_above)])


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
