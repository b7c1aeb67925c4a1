"""Questions about adjacency matrices, in which [i, j] is the effect of j on i."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import dijkstra

from torchlingam.analysis.effects import along_paths
from torchlingam.dag import Mask, acyclic_order, descendants
from torchlingam.errors import check_count, check_option
from torchlingam.graph import CausalGraph
from torchlingam.variables import Variable


def get_exo_variables(adjacency_matrix: Any) -> list[int]:
    """The variables with no cause. A member of a confounded pair has one."""
    return np.flatnonzero(~_joined(adjacency_matrix).any(1)).tolist()


def get_sink_variables(adjacency_matrix: Any) -> list[int]:
    """The variables with no effect. A member of a confounded pair may have one."""
    return np.flatnonzero(~_joined(adjacency_matrix).any(0)).tolist()


def _joined(adjacency_matrix: Any) -> Mask:
    matrix = CausalGraph(adjacency_matrix).adjacency_matrix
    return np.asarray((matrix != 0) & ~np.eye(len(matrix), dtype=bool))


def between(edges: Mask, first: int, last: int) -> Mask:
    """The variables on a directed path from `first` to `last`."""
    return descendants(edges, first) & descendants(edges.T, last)


def _paths_only(matrix: Any, first: int, last: int, least: float = 0.0) -> NDArray[np.float64]:
    edges = np.abs(matrix) > least
    on_the_way = between(edges, first, last)
    edges &= np.outer(on_the_way, on_the_way)
    if len(acyclic_order(edges)) < len(edges):
        raise ValueError("The paths between these variables run through a cycle.")
    return np.where(edges, matrix, 0)


def find_all_paths(
    dag: Any, from_index: Variable, to_index: Variable, min_causal_effect: float = 0.0
) -> tuple[list[list[int]], list[float]]:
    """The directed paths over edges above `min_causal_effect`, and their weights' products."""
    import networkx

    graph = CausalGraph(dag)
    first, last = _ends(graph, from_index, to_index)
    weights = _paths_only(graph.adjacency_matrix, first, last, min_causal_effect)
    paths = sorted(networkx.all_simple_paths(networkx.DiGraph(weights.T != 0), first, last))
    return paths, [math.prod(weights[path[1:], path[:-1]].tolist()) for path in paths]


def calculate_total_effect(
    adjacency_matrix: Any,
    from_index: Variable,
    to_index: Variable,
    is_continuous: Sequence[bool] | None = None,
) -> float:
    """The sum of the effects of `find_all_paths`, without listing them.

    A path through a variable that is not continuous is an error, as its weights do not multiply.
    """
    graph = CausalGraph(adjacency_matrix)
    first, last = _ends(graph, from_index, to_index)
    weights = _paths_only(graph.adjacency_matrix, first, last)
    if is_continuous is not None:
        if len(is_continuous) != len(weights):
            raise ValueError(f"is_continuous needs an entry for each of {len(weights)} variables.")
        if len(discrete := np.flatnonzero(weights.any(1) & ~np.array(is_continuous, bool))):
            raise ValueError(f"A path reaches {graph.names[discrete[0]]!r}, which is discrete.")
    return float(along_paths(CausalGraph(weights))[last, first])


def _ends(graph: CausalGraph, cause: Variable, effect: Variable) -> tuple[int, int]:
    if (first := graph.index(cause)) == (last := graph.index(effect)):
        raise ValueError(f"The cause and the effect are both {graph.names[first]!r}.")
    return first, last


def steps_from(edges: Mask, starts: Sequence[int], most: int | None) -> dict[int, list[int]]:
    """The variables at each least number of edges below `starts`."""
    limit = np.inf if most is None else most
    steps = dijkstra(edges.T.astype(float), indices=starts, limit=limit, min_only=True)
    return {int(k): np.flatnonzero(steps == k).tolist() for k in np.unique(steps[steps < np.inf])}


def calculate_distance_from_root_nodes(
    adjacency_matrix: Any, max_distance: int | None = None
) -> dict[int, list[int]]:
    """The variables at each least number of edges below a variable with no parent."""
    if max_distance is not None:
        check_count("max_distance", max_distance, 1)
    edges = np.abs(CausalGraph(adjacency_matrix).adjacency_matrix) > 0
    if not (roots := np.flatnonzero(~edges.any(1)).tolist()):
        raise ValueError("Every variable has a parent, so there is no root.")
    return steps_from(edges, roots, max_distance)


def get_common_edge_probabilities(
    bootstrap_results: Sequence[Any], mode: str = "across"
) -> NDArray[np.float64]:
    """(2, effects, causes): how often all the results have an edge, then a confounded pair.

    "across" multiplies the results' shares, as for independent bootstraps. "per" counts the
    resamples in which all agree, as for those of a multi-group estimator.
    """
    check_option("mode", mode, ("across", "per"))
    if not isinstance(bootstrap_results, Sequence) or not bootstrap_results:
        raise ValueError("bootstrap_results must be a list of bootstrap results.")
    matrices = [np.asarray(result.adjacency_matrices_) for result in bootstrap_results]
    if len({own.shape[mode == "across" :] for own in matrices}) > 1:
        raise ValueError(f"The results' matrices differ in shape: {[m.shape for m in matrices]}.")
    names = [getattr(result, "names", None) for result in bootstrap_results]
    if any(own != names[0] for own in names):
        raise ValueError("The results must have the same variables, in the same order.")
    marks = [np.stack([np.abs(own) > 0, np.isnan(own)]) for own in matrices]
    if mode == "per":
        return np.asarray(np.all(marks, 0).mean(1))
    return np.asarray(np.prod([own.mean(1) for own in marks], 0))
