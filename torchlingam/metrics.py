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

from torchlingam.dag import acyclic_order
from torchlingam.edges import Kind, is_symmetric
from torchlingam.graph import CausalGraph

__all__ = [
    "aupr",
    "auroc",
    "edges_against_order",
    "f1",
    "precision",
    "recall",
    "structural_hamming_distance",
    "structural_intervention_distance",
]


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


def structural_intervention_distance(estimate: Any, truth: Any) -> int:
    """SID: the number of ordered pairs whose effect comes out wrong, if one adjusts for the cause's
    estimated parents (Peters and Bühlmann, 2015). Both graphs must be DAGs."""
    import gadjid

    found, true = _matched_kinds(estimate, truth)
    for kinds in (found, true):
        if len(kinds) > 1 or len(acyclic_order(kinds[0] != 0)) < len(kinds[0]):
            raise ValueError(
                "SID needs two DAGs: no lag, loop, undirected edge or confounded pair."
            )
    return int(gadjid.sid(true[0], found[0], edge_direction="from column to row")[1])


def auroc(scores: Any, truth: Any) -> float:
    """The chance that a true edge has a larger score than a pair with none, in that direction.

    `scores` is a matrix, such as `edge_probabilities_`. Only their sizes count.
    """
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(*_ranked(scores, truth)))


def aupr(scores: Any, truth: Any) -> float:
    """The area under the precision-recall curve, as average precision. See `auroc`."""
    from sklearn.metrics import average_precision_score

    return float(average_precision_score(*_ranked(scores, truth)))


def _ranked(scores: Any, truth: Any) -> tuple[Any, Any]:
    true = _as_graph(truth)
    sizes = np.nan_to_num(np.abs(true.matched(scores).adjacency_matrix))
    apart = ~np.eye(len(sizes), dtype=bool)
    if not (edges := true.parents() | true.mask(Kind.UNDIRECTED)).any():
        raise ValueError("The true graph has no edge to rank.")
    return edges[apart], sizes[apart]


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
    for given, own in ((estimate, graph), (truth, other)):
        if not isinstance(given, CausalGraph) and _are_probabilities(own.adjacency_matrix):
            raise ValueError(
                "This looks like a matrix of probabilities, in which every pair would count as an "
                "edge. Use auroc or aupr, or apply a threshold first."
            )
    found, true = (_kinds(own, max(graph.lags, other.lags)) for own in (graph, other))
    for kinds in (found, true):
        kinds[kinds == Kind.UNDECIDED] = Kind.DIRECTED
    for kinds, other_kinds in ((found[0], true[0]), (true[0], found[0])):
        loops = (other_kinds == Kind.DIRECTED) & (other_kinds.T == Kind.DIRECTED)
        kinds[loops & (kinds == Kind.UNDIRECTED)] = Kind.DIRECTED  # a matrix of ones cannot tell
    return found, true


def _are_probabilities(matrix: NDArray[np.float64]) -> bool:
    """A loop has weights both ways too, but few pairs of a graph are loops."""
    both = (matrix > 0) & (matrix.T > 0) & (matrix < 1) & (matrix + matrix.T <= 1 + 1e-9)
    return bool(
        (matrix >= 0).all() and matrix.max() <= 1 and 4 * both.sum() > np.count_nonzero(matrix) > 2
    )


def _share(part: int, whole: int) -> float:
    return float(part / whole) if whole else 1.0
