"""How close an estimated graph is to a true one.

A graph is a `CausalGraph` or an adjacency matrix with [i, j] the effect of j on i. Graphs and
labelled DataFrames are matched by label. Only the presence, kind and direction of edges count: an
undirected edge or a confounded pair is one edge, and matches only its own kind. An
undecided edge counts the way that it leans. For series, an edge must also have the right lag, and a
stack of matrices, (1 + lags, variables, variables), is a graph too.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from torchlingam.edges import Kind, is_symmetric
from torchlingam.graph import CausalGraph

__all__ = ["edges_against_order", "f1", "precision", "recall", "structural_hamming_distance"]


def precision(estimate: Any, truth: Any) -> float:
    """The share of estimated edges that are true; 1 if none was estimated."""
    found, true = _matched_kinds(estimate, truth)
    return _share(_count(found * (found == true)), _count(found))


def recall(estimate: Any, truth: Any) -> float:
    """The share of true edges that were found; 1 if there are none."""
    return precision(truth, estimate)


def f1(estimate: Any, truth: Any) -> float:
    """The harmonic mean of precision and recall. A reversed edge is both extra and missed."""
    found, true = _matched_kinds(estimate, truth)
    return _share(2 * _count(found * (found == true)), _count(found) + _count(true))


def structural_hamming_distance(estimate: Any, truth: Any) -> int:
    """The number of pairs whose edge is missing, extra, reversed or of another kind."""
    found, true = _matched_kinds(estimate, truth)
    differs = found != true
    return int(np.triu(differs[0] | differs[0].T).sum() + differs[1:].sum())


def edges_against_order(order: Any, truth: Any) -> int:
    """The number of true edges whose effect precedes its cause in `order` (indices or names)."""
    graph = _as_graph(truth)
    items: Sequence[Any] = order.tolist() if hasattr(order, "tolist") else order
    # A whole list of integers is of positions, unless it can only be of labels.
    positions = list(range(len(graph.names)))
    by_label = {str(item) for item in items} == set(graph.names)
    if by_label and set(items) != set(positions):
        indices = graph.variables.positions(items)
    else:
        indices = [graph.index(item) for item in items] if by_label else list(items)
    if len(indices) != len(positions) or set(indices) != set(positions):
        raise ValueError(f"The order must list each of the {len(graph.names)} variables once.")
    return int(np.triu(graph.parents()[np.ix_(indices, indices)]).sum())


def _as_graph(graph: Any) -> CausalGraph:
    return graph if isinstance(graph, CausalGraph) else CausalGraph(graph)


def _kinds(graph: CausalGraph, lags: int) -> NDArray[np.int8]:
    edges, size = graph.edge_list, len(graph.names)
    return np.stack([edges.at_lag(lag).kinds(size) for lag in range(lags + 1)])


def _count(kinds: NDArray[np.int8]) -> int:
    return int(np.count_nonzero(kinds) - is_symmetric(kinds).sum() // 2)


def _matched_kinds(estimate: Any, truth: Any) -> tuple[NDArray[np.int8], NDArray[np.int8]]:
    if isinstance(truth, CausalGraph) and not isinstance(estimate, CausalGraph):
        return _matched_kinds(truth, estimate)[::-1]
    graph = _as_graph(estimate)
    other = graph.matched(truth)
    found, true = (_kinds(own, max(graph.lags, other.lags)) for own in (graph, other))
    for kinds in (found, true):
        kinds[kinds == Kind.UNDECIDED] = Kind.DIRECTED
    for kinds, other_kinds in ((found[0], true[0]), (true[0], found[0])):
        loops = (other_kinds == Kind.DIRECTED) & (other_kinds.T == Kind.DIRECTED)
        kinds[loops & (kinds == Kind.UNDIRECTED)] = Kind.DIRECTED  # a matrix of ones cannot tell
    return found, true


def _share(part: int, whole: int) -> float:
    return float(part / whole) if whole else 1.0
