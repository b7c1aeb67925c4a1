"""The helpers that lingam's tutorials import, as thin calls into the library."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from torchlingam.graph import CausalGraph
from torchlingam.graph.formats import to_graphviz
from torchlingam.graph.knowledge import make_prior_knowledge

if TYPE_CHECKING:
    import graphviz

__all__ = ["make_dot", "make_prior_knowledge", "print_causal_directions", "print_dagc"]


def make_dot(
    adjacency_matrix: Any, labels: Sequence[str] | None = None, lower_limit: float = 0.0
) -> "graphviz.Digraph":
    """A `graphviz.Digraph` of the matrix. No edge is hidden unless `lower_limit` is raised."""
    graph = CausalGraph(adjacency_matrix, labels)
    matrix = graph.adjacency_matrix
    return to_graphviz(
        CausalGraph(np.where(np.abs(matrix) < lower_limit, 0, matrix), graph.labels).data
    )


def print_causal_directions(
    cdc: Mapping[str, Any], n_sampling: int, labels: Sequence[str] | None = None
) -> None:
    """Print the result of `get_causal_direction_counts`."""
    for line, count in zip(_edge_lines(cdc, labels), cdc["count"], strict=True):
        print(f"{line} ({count / n_sampling:.1%})")


def print_dagc(
    dagc: Mapping[str, Any], n_sampling: int, labels: Sequence[str] | None = None
) -> None:
    """Print the result of `get_directed_acyclic_graph_counts`."""
    for number, (dag, count) in enumerate(zip(dagc["dag"], dagc["count"], strict=True)):
        print(f"DAG[{number}]: {count / n_sampling:.1%}", *_edge_lines(dag, labels), sep="\n\t")


def _edge_lines(edges: Mapping[str, Any], labels: Sequence[str] | None) -> list[str]:
    def name(index: int) -> str:
        return f"x{index}" if labels is None else labels[index]

    signs = edges.get("sign", [0] * len(edges["to"]))
    return [
        f"{name(effect)} <--- {name(cause)} {('', '(b>0)', '(b<0)')[sign]}"
        for cause, effect, sign in zip(edges["from"], edges["to"], signs, strict=True)
    ]
