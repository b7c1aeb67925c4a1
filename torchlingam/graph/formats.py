"""A graph as JSON, which `CausalGraph.load` reads back, and as DOT."""

import itertools
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np

from torchlingam.edges import Edges, GraphData, Kind, Shape, words
from torchlingam.variables import Variables

if TYPE_CHECKING:
    import graphviz

FORMAT = "torchlingam.graph"
VERSION = 3

Style = Mapping[str, str]

_NUMBERS = ("weight", "reverse", "strength", "forward")


def to_json(graph: GraphData) -> str:
    edges = graph.edges
    columns = {name: getattr(edges, name).tolist() for name in ("cause", "effect", "lag")}
    columns |= {"kind": words(edges.kind), "shape": words(edges.shape, Shape)}
    for name in _NUMBERS:
        columns[name] = [None if math.isnan(value) else value for value in getattr(edges, name)]
    saved = {
        "format": FORMAT,
        "version": VERSION,
        "labels": graph.variables.to_json(),
        "weighted": graph.weighted,
        "lags": graph.lags,
        "correlated": graph.correlated,
        "log_odds": graph.log_odds,
        "factors": graph.factors,
        "edges": [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ],
    }
    return json.dumps(saved, indent=1, allow_nan=False) + "\n"


def from_json(text: bytes, source: str) -> GraphData:
    try:
        saved = json.loads(text)
        if saved["format"] != FORMAT:
            raise ValueError(f"its format is {saved['format']!r}")
        if saved["version"] > VERSION:
            raise ValueError(f"it has version {saved['version']}, which needs a newer torchlingam")
        return _version_1(saved) if saved["version"] == 1 else _later_version(saved)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{source} cannot be read as a saved graph: {reason}.") from error


def _check_within(numbers: Iterable[Any], end: int, what: str = "variable") -> None:
    if not all(number in range(end) for number in numbers):
        raise ValueError(f"an edge leads to no {what}")


def _version_1(saved: dict[str, Any]) -> GraphData:
    """The cells of the matrix that are not zero."""
    matrix = np.zeros((len(saved["names"]),) * 2)
    for entry in saved["entries"]:
        _check_within(cell := (entry["effect"], entry["cause"]), len(matrix))
        matrix[cell] = math.nan if entry["weight"] is None else entry["weight"]
    return GraphData(Variables(saved["names"]), Edges.of_matrix(matrix), saved["weighted"])


def _later_version(saved: dict[str, Any]) -> GraphData:
    variables, rows = Variables.from_json(saved["labels"]), saved["edges"]
    rows = [row | {"forward": None} for row in rows] if saved["version"] == 2 else rows
    columns = {field.name: [row[field.name] for row in rows] for field in fields(Edges)}
    ends = [columns["cause"], columns["effect"], saved["log_odds"], *saved["correlated"]]
    _check_within(itertools.chain(*ends), len(variables))
    _check_within(columns["lag"], saved["lags"] + 1, "lag")
    edges = Edges(
        kind=np.array([Kind[word.upper()] for word in columns["kind"]], np.int8),
        shape=np.array([Shape[word.upper()] if word else 0 for word in columns["shape"]], np.int8),
        **{name: np.array(columns[name], np.int64) for name in ("cause", "effect", "lag")},  # type: ignore[arg-type]
        **{name: np.array(columns[name], np.float64) for name in _NUMBERS},  # type: ignore[arg-type]
    )
    rest = (saved[name] for name in ("weighted", "correlated", "log_odds", "lags"))
    factors = (
        np.reshape(saved.get("factors", []), (len(saved.get("factors", [])), len(variables)))
        .astype(float)
        .tolist()
    )
    return GraphData(variables, edges.tidied(), *rest)._replace(factors=factors)


def hidden_causes(graph: GraphData) -> dict[str, Sequence[int]]:
    """A name that no variable has, for each factor and for the common cause of each pair."""
    names, confounded = graph.variables.names, graph.edges[graph.edges.kind == Kind.CONFOUNDED]
    pairs = [*zip(confounded.cause, confounded.effect, strict=True), *graph.correlated]
    named = [(f"hidden({names[pair[0]]}, {names[pair[1]]})", pair) for pair in pairs]
    causes: dict[str, Sequence[int]] = {}
    taken = set(names)
    for name, moved in [*named, *graph.moved_by_factors().items()]:
        while name in taken or name in causes:
            name += "'"
        causes[name] = moved
    return causes


def to_graphviz(
    graph: GraphData,
    node_styles: Mapping[str, Style] | None = None,
    arc_styles: Mapping[tuple[str, str], Style] | None = None,
) -> "graphviz.Digraph":
    """Programs that read DOT ignore `dir`, so what it draws is also there in invisible arcs.

    The styles are by name, and are added to the usual ones.
    """
    import graphviz
    from graphviz.quoting import attr_list, quote

    dot, graph = graphviz.Digraph(), graph.unrolled()

    def add_arc(cause: Any, effect: Any, label: str | None = None, **style: str) -> None:
        if style.get("style") != "invis":
            style |= (arc_styles or {}).get((str(cause), str(effect)), {})
        label = style.pop("label", label)
        # `dot.edge` would take whatever follows a colon for a port.
        ends = " -> ".join(quote(graphviz.escape(str(end))) for end in (cause, effect))
        dot.body.append(f"\t{ends}{attr_list(label, kwargs=style)}\n")

    for name in graph.variables.names:
        # Graphviz reads entities in a label.
        label = graphviz.escape(name.replace("&", "&amp;")) if "&" in name else None
        dot.node(graphviz.escape(name), label, **(node_styles or {}).get(name, {}))
    styles = {Kind.UNDIRECTED: {"dir": "none"}, Kind.CONFOUNDED: {"dir": "both", "style": "dashed"}}
    edges = graph.edges
    named = map(graph.variables.at, (edges.cause, edges.effect))
    for cause, effect, label, kind in zip(*named, graph.weight_labels(), edges.kind, strict=True):
        if kind == Kind.DIRECTED:
            add_arc(cause, effect, label or None)
        elif kind == Kind.UNDECIDED:
            add_arc(cause, effect, label or None, dir="none")
        else:
            add_arc(cause, effect, **styles[kind])
            add_arc(effect, cause, style="invis", constraint="false")
    for hidden, ends in hidden_causes(graph).items():
        # A pair's dashed edge shows its cause already.
        drawn = not hidden.startswith("hidden(")
        style = {"style": "dashed"} if drawn else {"style": "invis", "constraint": "false"}
        shape = "ellipse" if drawn else "point"
        dot.node(graphviz.escape(hidden), observed="no", style=style["style"], shape=shape)
        for end in ends:
            add_arc(hidden, graph.variables.names[end], **style)
    return dot
