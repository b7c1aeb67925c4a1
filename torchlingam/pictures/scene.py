"""What a picture of a graph shows, whichever library draws it."""

import itertools
import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from torchlingam.dag import acyclic_order
from torchlingam.edges import GraphData, Kind, weight_label
from torchlingam.pictures.layout import Points, lay_out

NODE_HEIGHT = 0.3
MOST_LAID_OUT_EDGES = 1000

COLOURS = {
    "directed": "#37474f",
    "undirected": "#37474f",
    "confounded": "#7b1fa2",
    "correct": "#2e7d32",
    "false": "#d32f2f",
    "missed": "#ef8a00",
}


class Stroke(NamedTuple):
    cause: int
    effect: int
    kind: str
    weight: float
    label: str
    role: str  # the kind, or the verdict against a true graph: a key of COLOURS
    probability: float | None

    @property
    def dashed(self) -> bool:
        return self.role == "missed" or self.kind == "confounded"

    @property
    def width(self) -> float:
        return 1.3 if self.probability is None else 0.3 + 1.9 * self.probability


class Diagram(NamedTuple):
    names: list[str]
    lines: list[Stroke]  # directed edges, then the others, then the true edges that are missing
    weighted: bool

    @classmethod
    def of(cls, graph: GraphData, truth: GraphData | None = None, shares: Any = None) -> "Diagram":
        """`truth` has the same variables in the same order."""
        found, true = _labelled_edges(graph), {} if truth is None else _labelled_edges(truth)
        names = graph.variables.names
        probabilities = _shares(shares, {name: index for index, name in enumerate(names)})
        lines = []
        for key, value in (found | {key: true[key] for key in true if key not in found}).items():
            verdict = "missed" if key not in found else "correct" if key in true else "false"
            share = None if probabilities is None else probabilities.get(key, 0.0)
            lines.append(Stroke(*key, *value, key[2] if truth is None else verdict, share))
        return cls(names, lines, graph.weighted)

    def order(self) -> list[int]:
        """Causes first, as far as the arrows allow."""
        parents = np.zeros((len(self.names),) * 2, bool)
        for line in self.lines:
            parents[line.effect, line.cause] = line.kind == "directed" and line.role != "missed"
        order = acyclic_order(parents)
        return order + sorted(set(range(len(parents))) - set(order))


def _labelled_edges(graph: GraphData) -> dict[tuple[int, int, str], tuple[float, str]]:
    edges = graph.edges[graph.edges.cause != graph.edges.effect]
    edges = edges[np.argsort(edges.kind != Kind.DIRECTED, kind="stable")]
    return {
        (int(cause), int(effect), Kind(kind).word): (
            weight,
            weight_label(weight) if graph.weighted and kind == Kind.DIRECTED else "",
        )
        for cause, effect, kind, weight in zip(
            edges.cause, edges.effect, edges.kind, edges.weight, strict=True
        )
    }


def _shares(probabilities: Any, number: dict[str, int]) -> dict[tuple[int, int, str], float] | None:
    if probabilities is None:
        return None
    if hasattr(probabilities, "edges"):
        probabilities = probabilities.edges()
    if not isinstance(probabilities, pd.DataFrame) or "probability" not in probabilities:
        raise ValueError("probabilities must be a BootstrapResult, or its table of edges.")
    return {
        (number[str(edge.cause)], number[str(edge.effect)], edge.kind): edge.probability
        for edge in probabilities.itertuples()
        if str(edge.cause) in number and str(edge.effect) in number
    }


def text_width(text: str, points: float) -> float:
    """Roughly, in inches."""
    wide = (unicodedata.east_asian_width(c) in "WF" or c in "MWmw" for c in text)
    return sum(1.0 if is_wide else 0.64 for is_wide in wide) * points / 72


class Scene(NamedTuple):
    nodes: Points
    widths: list[float]
    curves: list[Points]  # from the rim of one box to the rim of the other
    labels: Points
    low: Points
    high: Points


def arrange(names: list[str], lines: list[Stroke]) -> Scene:
    if len(lines) > MOST_LAID_OUT_EDGES:
        raise ValueError(
            f"A layered drawing takes up to {MOST_LAID_OUT_EDGES:,} edges; there are "
            f"{len(lines):,}. Use the matrix view, or one variable's neighbourhood."
        )
    widths = [max(text_width(name, 10) + 0.16, 0.44) for name in names]
    pairs = [(line.cause, line.effect) for line in lines]
    nodes, routes, labels = lay_out(widths, pairs, [text_width(line.label, 8) for line in lines])
    # Edges meet a box side by side, in the order of their next points, so that no heads overlap.
    ends: dict[tuple[int, float], list[tuple[float, int, int]]] = {}
    for index, (route, pair) in enumerate(zip(routes, pairs, strict=True)):
        for node, end, inner in ((pair[0], 0, 1), (pair[1], -1, -2)):
            side = np.sign(route[inner, 1] - route[end, 1])
            ends.setdefault((node, side), []).append((route[inner, 0], index, end))
    for (node, side), meeting in ends.items():
        step = min(0.13, 0.85 * widths[node] / len(meeting))
        for place, (_, index, end) in enumerate(sorted(meeting)):
            routes[index][end] += step * (place - (len(meeting) - 1) / 2), side * NODE_HEIGHT / 2

    half = np.column_stack([np.array(widths) / 2, np.full(len(widths), NODE_HEIGHT / 2)])
    everything = np.vstack([nodes - half, nodes + half, *routes])
    margin = np.array([0.4, 0.15])
    curves = [_smooth(route) for route in routes]
    return Scene(
        nodes, widths, curves, labels, everything.min(0) - margin, everything.max(0) + margin
    )


def _smooth(route: Points) -> Points:
    """A curve through the points that never swings past them."""
    from scipy.interpolate import PchipInterpolator

    heights = np.concatenate(
        [np.linspace(a, b, 8, endpoint=False) for a, b in itertools.pairwise(route[:, 1])]
        + [route[-1:, 1]]
    )
    rising = route[route[:, 1].argsort()]
    return np.column_stack([PchipInterpolator(rising[:, 1], rising[:, 0])(heights), heights])
