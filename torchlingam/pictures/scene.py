"""What a picture of a graph shows, whichever library draws it."""

import itertools
import math
import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from torchlingam.dag import components
from torchlingam.edges import GraphData, Shape, is_symmetric, lagged_name, words
from torchlingam.pictures.layout import Points, lay_out

NODE_HEIGHT = 0.3
MOST_LAID_OUT_EDGES = 1000
_MOST_FACTOR_EDGES = 5  # or they would bury the graph

COLOURS = {
    "directed": "#37474f",
    "undirected": "#37474f",
    "undecided": "#8d99a0",
    "confounded": "#7b1fa2",
    "hidden": "#7b1fa2",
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
    strength: float = math.nan
    shape: str = ""
    forward: float = math.nan
    probability: float | None = None

    @property
    def dashed(self) -> bool:
        return self.role in ("missed", "hidden") or self.kind == "confounded"

    @property
    def share(self) -> float | None:
        """What its size shows."""
        known = None if math.isnan(self.strength) else self.strength
        return known if self.probability is None else self.probability

    @property
    def width(self) -> float:
        return 1.3 if self.share is None else 0.3 + 1.9 * self.share


class Diagram(NamedTuple):
    names: list[str]
    lines: list[Stroke]  # arrows, strongest first; the other edges; the true ones that are missing
    weighted: bool

    @classmethod
    def of(cls, graph: GraphData, truth: GraphData | None = None, shares: Any = None) -> "Diagram":
        """`truth` has the same variables in the same order."""
        shown = [data.unrolled() for data in (graph, truth) if data is not None]
        names = list(dict.fromkeys(name for data in shown for name in data.variables.names))
        number = {name: index for index, name in enumerate(names)}
        found, *others = (_strokes(data, number) for data in shown)
        true, probabilities = next(iter(others), {}), _shares(shares, number)
        lines = []
        for key, line in (found | {key: true[key] for key in true if key not in found}).items():
            verdict = "missed" if key not in found else "correct" if key in true else "false"
            share = None if probabilities is None else probabilities.get(key, 0.0)
            lines.append(line._replace(role=verdict if others else line.kind, probability=share))
        for name, moved in graph.moved_by_factors().items():
            ends = (number[graph.variables.names[v]] for v in moved[:_MOST_FACTOR_EDGES])
            lines += [
                Stroke(len(names), end, "directed", math.nan, "", "hidden", 0.2) for end in ends
            ]
            names.append(name)
        return cls(names, lines, graph.weighted)

    def order(self) -> list[int]:
        """Causes first, as far as the arrows allow."""
        parents = np.zeros((len(self.names),) * 2, bool)
        for line in self.lines:
            if line.kind in ("directed", "undecided") and line.role != "missed":
                parents[line.effect, line.cause] = True
        return [variable for members in components(parents) for variable in members]


def _key(cause: int, effect: int, kind: str) -> tuple[int, int, str]:
    """An undecided edge is matched the way that it leans."""
    return cause, effect, "directed" if kind == "undecided" else kind


def _strokes(graph: GraphData, number: dict[str, int]) -> dict[tuple[int, int, str], Stroke]:
    edges, labels, names = graph.edges, graph.weight_labels(), graph.variables.names
    kinds, shapes, strokes = words(edges.kind), words(edges.shape, Shape), {}
    for at in np.lexsort((-np.nan_to_num(edges.strength), is_symmetric(edges.kind))):
        cause, effect = number[names[edges.cause[at]]], number[names[edges.effect[at]]]
        # One slope says little of a curve, so the picture marks it as rough.
        label = "\u2248" * (shapes[at] == "curve" and graph.weighted) + labels[at]
        if kinds[at] == "undecided" and not math.isnan(edges.forward[at]):
            label = f"{label} ({edges.forward[at]:.0%} down)".strip()
        if cause != effect:
            details = edges.weight[at], label, kinds[at], edges.strength[at], shapes[at]
            strokes[_key(cause, effect, kinds[at])] = Stroke(
                cause, effect, kinds[at], *details, edges.forward[at]
            )
    return strokes


def _shares(probabilities: Any, number: dict[str, int]) -> dict[tuple[int, int, str], float] | None:
    if probabilities is None:
        return None
    if hasattr(probabilities, "edges"):
        probabilities = probabilities.edges()
    if not isinstance(probabilities, pd.DataFrame) or "probability" not in probabilities:
        raise ValueError("probabilities must be a BootstrapResult, or its table of edges.")
    shares: dict[tuple[int, int, str], float] = {}
    for edge in probabilities.itertuples():
        lag = getattr(edge, "lag", 0)
        cause, effect = lagged_name(str(edge.cause), lag), str(edge.effect)
        if cause in number and effect in number:
            ends = number[cause], number[effect]
            for first, second in (ends, ends[::-1])[: 1 + (edge.kind == "undecided")]:
                key = _key(first, second, edge.kind)
                shares[key] = shares.get(key, 0.0) + edge.probability
    return shares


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
    reach = np.outer([text_width(line.label, 8) / 2 for line in lines], (1, 0))
    everything = np.vstack([nodes - half, nodes + half, labels - reach, labels + reach, *routes])
    margin = np.array([0.2, 0.15])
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
