"""A graph that the user gives in place of a search."""

from typing import Any

import numpy as np
import pandas as pd

from torchlingam.constraints import Constraints, GivenGraph, GivenWithFactors
from torchlingam.dag import reachable
from torchlingam.edges import Kind
from torchlingam.errors import PriorKnowledgeError, listing
from torchlingam.graph.causal_graph import CausalGraph
from torchlingam.variables import Variables


def as_graph(graph: Any) -> CausalGraph:
    """From a `CausalGraph`, a networkx DiGraph, a table of edges or a list of pairs."""
    if isinstance(graph, CausalGraph):
        return graph
    if isinstance(graph, pd.DataFrame):
        return _of_table(graph)
    if not hasattr(graph, "is_directed"):
        return CausalGraph.from_edges(graph)
    if not graph.is_directed():
        raise ValueError("The networkx graph has no directions. Give a DiGraph.")
    hidden = [node for node, observed in graph.nodes(data="observed") if observed == "no"]
    table = pd.DataFrame(
        [edge for edge in graph.edges(data="kind", default="directed") if edge[0] not in hidden],
        columns=["cause", "effect", "kind"],
        dtype=object,
    )
    shared = [(a, b) for own in hidden for a in graph[own] for b in graph[own] if a != b]
    listed = _of_table(table).edges()
    arrows = listed.loc[listed.kind != "confounded", ["cause", "effect"]].to_numpy()
    return CausalGraph.from_edges(arrows, shared, [node for node in graph if node not in hidden])


def _of_table(table: pd.DataFrame) -> CausalGraph:
    ends = next((own for own in (["cause", "effect"], ["from", "to"]) if {*own} <= {*table}), None)
    if ends is None:
        raise ValueError(
            "A table of edges needs the columns 'cause' and 'effect', or 'from' and 'to'; this has "
            f"{listing([str(name) for name in table])}. For a matrix, give CausalGraph(matrix)."
        )
    pairs, kinds = table[ends].to_numpy(object), np.asarray(table.get("kind", [""] * len(table)))
    _refuse_undirected([f"{a} with {b}" for a, b in pairs[kinds == "undirected"]])
    return CausalGraph.from_edges(pairs[kinds != "confounded"], pairs[kinds == "confounded"])


def _refuse_undirected(pairs: list[str]) -> None:
    if pairs:
        raise ValueError(f"The graph leaves {listing(pairs)} undirected. Settle them with edit.")


def read_graph(given: Any, variables: Variables, known: Constraints) -> GivenGraph:
    graph, size = as_graph(given), len(variables)
    if graph.lags:
        raise ValueError("The graph has lags, and this is a fit of independent rows.")
    open_pairs = np.argwhere(np.triu(graph.mask(Kind.UNDIRECTED)))
    _refuse_undirected([f"{graph.names[a]} with {graph.names[b]}" for a, b in open_pairs])
    try:
        places = [variables.index(label) for label in graph.labels]
    except ValueError as error:
        raise ValueError(f"In the graph, {error}") from None
    parents, shared = np.zeros((2, size, size), bool)
    parents[np.ix_(places, places)] = graph.parents()
    shared[np.ix_(places, places)] = graph.mask(Kind.CONFOUNDED)
    clashes = (parents & known.forbidden_edges) | (reachable(parents) & known.forbidden_paths)
    if (clashes := clashes | (known.required_edges & ~parents)).any():
        names = [f"{variables.names[j]} -> {variables.names[i]}" for i, j in np.argwhere(clashes)]
        raise PriorKnowledgeError(f"The graph and the prior knowledge differ on {listing(names)}.")
    return (GivenWithFactors if graph.data.factors else GivenGraph).of(parents, known, shared)
