"""What a graph's equations leave of a family's features."""

from typing import cast

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from torchlingam.edges import Indices
from torchlingam.ops.native import uploaded
from torchlingam.ops.row_sums import row_sums
from torchlingam.regression.linear import listed_weights
from torchlingam.search.families import Family
from torchlingam.search.likelihood import ScoredGraph


def residual_weights(family: Family, found: ScoredGraph) -> csr_array:
    """(variables, features): each one's line, less its least-squares fit on its parents."""
    key = found.child.tobytes(), found.parent.tobytes(), found.whole.tobytes()
    if vars(family).get("_last", (None,))[0] != key:  # several checks read one graph in turn
        vars(family)["_last"] = key, _solved(family, found)
    return cast(csr_array, vars(family)["_last"][1])


def _solved(family: Family, found: ScoredGraph) -> csr_array:
    nodes = family.data.layout()
    widths = np.where(found.whole, nodes.width[found.parent], 1)
    terms = np.repeat(nodes.first[found.parent] - widths.cumsum() + widths, widths)
    terms += np.arange(len(terms))
    counts, weights = np.bincount(found.child, widths, len(found.order)).astype(int), 0.0 * terms
    child = np.repeat(found.child, widths)
    for number, gram in enumerate(family.grams):
        own = nodes.row_set[child] == number
        solved = listed_weights(
            nodes.first[child[own]], terms[own], family.factor, gram, family.ridge
        )
        weights[own] = solved.numpy()
    borders = np.append(0, (counts + 1).cumsum())
    values, features = np.ones(borders[-1]), nodes.first.repeat(counts + 1)
    places = np.arange(len(terms)) + child + 1  # each one's own line comes first
    values[places], features[places] = -weights, terms
    return csr_array((values, features, borders), (len(counts), family.grams.shape[-1]))


def applied(weights: csr_array, features: Tensor, some: Indices | slice = slice(None)) -> Tensor:
    """`some` rows of their product, on the features' device. SciPy is slow to pick those."""
    starts, counts = weights.indptr[:-1][some], np.diff(weights.indptr)[some]
    borders = np.append(0, counts.cumsum())
    places = np.repeat(starts - borders[:-1], counts) + np.arange(borders[-1])
    parts = weights.indices[places].astype(int), weights.data[places], borders
    return cast(Tensor, row_sums(features, *(uploaded(part, features) for part in parts)))


def residuals_of(
    family: Family, found: ScoredGraph, features: Tensor, some: Indices | slice = slice(None)
) -> Tensor:
    return applied(residual_weights(family, found), features, some)
