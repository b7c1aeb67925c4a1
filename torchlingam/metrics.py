"""How close an estimated graph is to a true one.

A graph is a `CausalGraph` or an adjacency matrix with [i, j] the effect of j on i. Two
`CausalGraph`s are matched by name. Only the presence and direction of edges count.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from torchlingam.graph import CausalGraph

__all__ = ["edges_against_order", "f1", "precision", "recall", "structural_hamming_distance"]


def precision(estimate: Any, truth: Any) -> float:
    """The share of estimated edges that are true; 1 if none was estimated."""
    found, true = _directed_edges(estimate, truth)
    return _share((found & true).sum(), found.sum())


def recall(estimate: Any, truth: Any) -> float:
    """The share of true edges that were found; 1 if there are none."""
    return precision(truth, estimate)


def f1(estimate: Any, truth: Any) -> float:
    """The harmonic mean of precision and recall. A reversed edge is both extra and missed."""
    found, true = _directed_edges(estimate, truth)
    return _share(2 * (found & true).sum(), found.sum() + true.sum())


def structural_hamming_distance(estimate: Any, truth: Any) -> int:
    """The number of pairs of variables whose edge is missing, extra or reversed."""
    found, true = _directed_edges(estimate, truth)
    differs = found != true
    return int(np.triu(differs | differs.T).sum())


def edges_against_order(order: Any, truth: Any) -> int:
    """The number of true edges whose effect precedes its cause in `order` (indices or names)."""
    graph = _as_graph(truth)
    items: Sequence[Any] = order.tolist() if hasattr(order, "tolist") else order
    number = {name: index for index, name in enumerate(graph.names)}
    indices = [number.get(item, -1) if isinstance(item, str) else item for item in items]
    if sorted(indices) != list(range(len(graph.names))):
        raise ValueError(f"The order must list each of the {len(graph.names)} variables once.")
    return int(np.triu(_present(graph)[np.ix_(indices, indices)]).sum())


def _as_graph(graph: Any) -> CausalGraph:
    return graph if isinstance(graph, CausalGraph) else CausalGraph(graph)


def _present(graph: CausalGraph) -> NDArray[np.bool_]:
    return np.abs(graph.adjacency_matrix) > 0


def _directed_edges(estimate: Any, truth: Any) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    found, true = _present(_as_graph(estimate)), _present(_as_graph(truth))
    if found.shape != true.shape:
        raise ValueError(f"The graphs have {len(found)} and {len(true)} variables.")
    if isinstance(estimate, CausalGraph) and isinstance(truth, CausalGraph):
        if unmatched := set(estimate.names) ^ set(truth.names):
            raise ValueError(f"Only one of the graphs has {sorted(unmatched)}.")
        number = {name: index for index, name in enumerate(estimate.names)}
        indices = [number[name] for name in truth.names]
        found = found[np.ix_(indices, indices)]
    return found, true


def _share(part: int, whole: int) -> float:
    return float(part / whole) if whole else 1.0
