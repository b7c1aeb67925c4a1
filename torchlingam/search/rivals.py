"""Other graphs at which a search ended, and how far they bear out the edges of the one it kept.

Among few variables, hidden factors and edges can stand in for each other in many ways, and the
search often misses the best. An edge that its other endings lack is then false as often as not.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from torchlingam.edges import Array, Indices
from torchlingam.search.likelihood import ScoredGraph


class Rival(NamedTuple):
    edges: Indices  # as `ScoredGraph.keys` has them
    weight: float  # beside 1 for the graph that was kept


def rivals_of(
    kept: tuple[ScoredGraph, float], endings: Iterable[tuple[ScoredGraph, float]], scale: float
) -> list[Rival]:
    """Each graph comes with its cost. One that costs `scale` more weighs 1 / e."""
    distinct = {kept[0].keys().tobytes(): Rival(kept[0].keys(), 0)}
    for graph, cost in sorted(endings, key=lambda ending: ending[1]):
        weight = float(np.exp(min(kept[1] - cost, 0) / scale))
        distinct.setdefault(graph.keys().tobytes(), Rival(graph.keys(), weight))
    return [*distinct.values()][1:]


def agreement(found: ScoredGraph, rivals: Sequence[Rival]) -> tuple[Array, Array]:
    """For each edge: the share of the weight that joins its pair, and of that, that turns it."""
    same, turned = np.ones(len(found.child)), np.zeros(len(found.child))
    for edges, weight in rivals:
        same += weight * np.isin(found.keys(), edges)
        turned += weight * np.isin(found.parent * len(found.order) + found.child, edges)
    return (same + turned) / (1 + sum(own.weight for own in rivals)), turned / (same + turned)
