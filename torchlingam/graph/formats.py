"""A graph as JSON, which `CausalGraph.load` reads back, and as DOT."""

import json
import math
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import graphviz

    from torchlingam.graph.causal_graph import CausalGraph

FORMAT = "torchlingam.graph"
VERSION = 1


def to_json(graph: "CausalGraph") -> str:
    matrix = graph.adjacency_matrix
    entries = [
        {"cause": j, "effect": i, "weight": None if math.isnan(matrix[i, j]) else matrix[i, j]}
        for j, i in np.argwhere(matrix.T != 0).tolist()
    ]
    head = {"format": FORMAT, "version": VERSION, "names": graph.names, "weighted": graph.weighted}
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
            cell = np.ravel_multi_index((entry["effect"], entry["cause"]), matrix.shape)
            matrix.flat[cell] = math.nan if entry["weight"] is None else entry["weight"]
        return {"adjacency_matrix": matrix, "names": saved["names"], "weighted": saved["weighted"]}
    except (ValueError, KeyError, TypeError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{source} cannot be read as a saved graph: {reason}.") from error


def weight_label(weight: float) -> str:
    """Three significant digits, so that no edge reads as zero."""
    return f"{weight:.0f}" if 100 <= abs(weight) < 1e5 else f"{weight:.3g}"


def to_graphviz(graph: "CausalGraph") -> "graphviz.Digraph":
    import graphviz

    dot = graphviz.Digraph()
    # An identifier can hold a port, and a label escapes and entities, so odd names get both.
    nodes = {
        name: name if name.isidentifier() else str(index) for index, name in enumerate(graph.names)
    }
    for name, node in nodes.items():
        label = None if node == name else graphviz.escape(name.replace("&", "&amp;"))
        dot.node(node, label)
    styles = {
        "directed": {},
        "undirected": {"dir": "none"},
        "confounded": {"dir": "both", "style": "dashed"},
    }
    for cause, effect, weight, kind in graph.edges().itertuples(index=False):
        label = weight_label(weight) if graph.weighted and kind == "directed" else None
        dot.edge(nodes[str(cause)], nodes[str(effect)], label, **styles[kind])
    return dot
