"""A graph as JSON, which `CausalGraph.load` reads back, and as DOT."""

import json
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from torchlingam.edges import GraphData, Kind, weight_label

if TYPE_CHECKING:
    import graphviz

FORMAT = "torchlingam.graph"
VERSION = 1


def to_json(graph: GraphData) -> str:
    matrix = graph.edges.matrix(len(graph.variables))
    entries = [
        {"cause": j, "effect": i, "weight": None if math.isnan(matrix[i, j]) else matrix[i, j]}
        for j, i in np.argwhere(matrix.T != 0).tolist()
    ]
    head = {
        "format": FORMAT,
        "version": VERSION,
        "names": graph.variables.names,
        "weighted": graph.weighted,
    }
    return json.dumps(head | {"entries": entries}, indent=1, allow_nan=False) + "\n"


def from_json(text: bytes, source: str) -> dict[str, Any]:
    """The arguments of `CausalGraph`."""
    try:
        saved = json.loads(text)
        if saved["format"] != FORMAT:
            raise ValueError(f"its format is {saved['format']!r}")
        if saved["version"] > VERSION:
            raise ValueError(f"it has version {saved['version']}, which needs a newer torchlingam")
        matrix = np.zeros((len(saved["names"]),) * 2)
        for entry in saved["entries"]:
            cell = entry["effect"], entry["cause"]
            if not all(end in range(len(matrix)) for end in cell):
                raise ValueError("an edge leads to no variable")
            matrix[cell] = math.nan if entry["weight"] is None else entry["weight"]
        return {"adjacency_matrix": matrix, "names": saved["names"], "weighted": saved["weighted"]}
    except (ValueError, KeyError, TypeError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{source} cannot be read as a saved graph: {reason}.") from error


def hidden_causes(graph: GraphData) -> dict[str, tuple[int, int]]:
    """A name that no variable has, for the common cause of each pair that needs one."""
    causes: dict[str, tuple[int, int]] = {}
    taken = set(graph.variables.names)
    confounded = graph.edges[graph.edges.kind == Kind.CONFOUNDED]
    for first, second in [
        *zip(confounded.cause, confounded.effect, strict=True),
        *graph.correlated,
    ]:
        name = f"hidden({graph.variables.names[first]}, {graph.variables.names[second]})"
        while name in taken or name in causes:
            name += "'"
        causes[name] = first, second
    return causes


def to_graphviz(graph: GraphData) -> "graphviz.Digraph":
    """Programs that read DOT ignore `dir`, so what it draws is also there in invisible arcs."""
    import graphviz
    from graphviz.quoting import attr_list, quote

    dot = graphviz.Digraph()

    def add_arc(cause: Any, effect: Any, label: str | None = None, **style: str) -> None:
        # `dot.edge` would take whatever follows a colon for a port.
        ends = " -> ".join(quote(graphviz.escape(str(end))) for end in (cause, effect))
        dot.body.append(f"\t{ends}{attr_list(label, kwargs=style)}\n")

    for name in graph.variables.names:
        # Graphviz reads entities in a label.
        label = graphviz.escape(name.replace("&", "&amp;")) if "&" in name else None
        dot.node(graphviz.escape(name), label)
    styles = {Kind.UNDIRECTED: {"dir": "none"}, Kind.CONFOUNDED: {"dir": "both", "style": "dashed"}}
    edges = graph.edges
    ends = map(graph.variables.at, (edges.cause, edges.effect))
    for cause, effect, weight, kind in zip(*ends, edges.weight, edges.kind, strict=True):
        if kind == Kind.DIRECTED:
            add_arc(cause, effect, weight_label(weight) if graph.weighted else None)
        else:
            add_arc(cause, effect, **styles[kind])
            add_arc(effect, cause, style="invis", constraint="false")
    for hidden, pair in hidden_causes(graph).items():
        dot.node(graphviz.escape(hidden), observed="no", style="invis", shape="point")
        for end in pair:
            add_arc(hidden, graph.variables.names[end], style="invis", constraint="false")
    return dot
