"""A start for the order search that takes strong edges first.

Where noise is nearly Gaussian, layers are close to a random order. That needs a tangle of faint
edges, in which a search is slow and can be lost.
"""

import math
from dataclasses import replace

import numpy as np

from torchlingam.edges import Indices
from torchlingam.search.joined import absent_gains
from torchlingam.search.likelihood import ScoredGraph, Search, edge_cost

# `gaussian_speed`: partial correlations. Each is used if it adds so many edges' penalties.
_STRENGTHS, _LEAST_STEP = (0.35, 0.15), 1.5
# For time alone: a later step is skipped unless this share of the variables want another parent.
_LEAST_WANTING = 0.05
# Among fewer, a dense graph has hardly a strong edge, and restarts are cheap.
_LEAST_VARIABLES = 25


def _gain(strength: float) -> float:
    return -math.log1p(-(strength**2)) / 2


def of_strong_edges(search: Search, strength: float) -> Search:
    """Whose edges have at least this partial correlation."""
    floors = np.zeros(len(search.family.data.nodes)) if search.floors is None else search.floors
    return replace(search, floors=floors.clip(min=_gain(strength)))


def annealed_start(search: Search, order: Indices | None) -> ScoredGraph | Indices | None:
    found, count, variables = None, search.family.count, len(search.family.data.nodes)
    penalty = edge_cost(count, variables)
    for strength in _STRENGTHS if variables >= _LEAST_VARIABLES else ():
        if count * _gain(strength) < _LEAST_STEP * penalty:
            break
        if found and (absent_gains(search, found).max(1) > penalty).mean() < _LEAST_WANTING:
            break
        found = of_strong_edges(search, strength).best(found or order)
    return found or order
