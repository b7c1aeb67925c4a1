"""Matrices as `graphviz.Digraph`s. Making one needs no Graphviz program."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components

from torchlingam.edges import Edges, GraphData, Kind
from torchlingam.errors import check_count
from torchlingam.graph import CausalGraph
from torchlingam.graph.formats import to_graphviz
from torchlingam.utils.matrices import between, steps_from
from torchlingam.variables import Variable, Variables

if TYPE_CHECKING:
    import graphviz

Labels = Sequence[str] | None
Ends = tuple[Variable, Variable] | None


class _Drawing:
    """A graph, and the styles that its nodes and arcs get on top of the usual ones."""

    def __init__(self, graph: GraphData, lower_limit: float | None) -> None:
        edges = graph.edges
        small = np.maximum(np.abs(edges.weight), np.abs(edges.reverse)) < (lower_limit or 0)
        self.graph = graph._replace(edges=edges[~small])
        self.joined = np.abs(self.graph.edges.matrix(len(graph.variables))) > 0
        self.nodes = defaultdict[int, dict[str, str]](dict)
        self.arcs = defaultdict[tuple[int, int], dict[str, str]](dict)

    def mark_paths(self, ends: Ends, colour: str | None) -> None:
        if ends is None:
            return
        if not isinstance(ends, tuple | list) or len(ends) != 2:
            raise ValueError(f"path is a pair of variables, (from, to); got {ends!r}.")
        first, last = map(self.graph.variables.index, ends)
        on_the_way, style = between(self.joined, first, last), _coloured(colour or "black")
        for node in np.flatnonzero(on_the_way).tolist():
            self.nodes[node] |= style
        for node in (first, last):
            self.nodes[node]["peripheries"] = "2"
        self._mark(np.outer(on_the_way, on_the_way), style | {"penwidth": "2"})

    def mark_cycles(self) -> None:
        component = connected_components(self.joined, connection="strong")[1]
        self._mark(component[:, None] == component, {"style": "dashed"})

    def _mark(self, among: np.ndarray, style: Mapping[str, str]) -> None:
        for effect, cause in np.argwhere(self.joined & among).tolist():
            self.arcs[cause, effect] |= style

    def dot(self, kept: Sequence[int] | None = None) -> "graphviz.Digraph":
        """Of the `kept` variables, or all."""
        graph = self.graph if kept is None else CausalGraph.of(self.graph).subgraph(kept).data
        names = self.graph.variables.names
        nodes = {names[node]: style for node, style in self.nodes.items()}
        arcs = {(names[j], names[i]): style for (j, i), style in self.arcs.items()}
        return to_graphviz(graph, nodes, arcs)


def _coloured(colour: str) -> dict[str, str]:
    import graphviz

    return dict.fromkeys(("color", "fontcolor"), graphviz.escape(colour))


def _graph(matrix: Any, labels: Labels, ignore_shape: bool, cycles: bool = False) -> GraphData:
    """With `cycles`, an entry in both directions is two arrows, and not one undirected edge."""
    if ignore_shape:
        matrix = np.asarray(matrix.detach().cpu() if torch.is_tensor(matrix) else matrix, float)
        matrix = np.pad(matrix, [(0, max(matrix.shape) - size) for size in matrix.shape])
    graph = CausalGraph(matrix, None if labels is None else list(labels))
    if not cycles:
        return graph.data
    effect, cause = np.nonzero(np.abs(graph.adjacency_matrix) > 0)
    arrows = Edges.of(cause, effect, graph.adjacency_matrix[effect, cause], Kind.DIRECTED)
    confounded = graph.edge_list[graph.edge_list.kind == Kind.CONFOUNDED]
    return graph.data._replace(edges=Edges.joined([arrows, confounded]))


def make_dot(
    adjacency_matrix: Any,
    labels: Labels = None,
    lower_limit: float = 0.0,
    prediction_feature_indices: Sequence[Variable] | None = None,
    prediction_target_label: str = "Y(pred)",
    prediction_line_color: str = "red",
    prediction_coefs: Sequence[float] | None = None,
    prediction_feature_importance: Sequence[Any] | None = None,
    path: Ends = None,
    path_color: str | None = None,
    detect_cycle: bool = False,
    ignore_shape: bool = False,
) -> "graphviz.Digraph":
    """The matrix's graph. No edge is hidden unless `lower_limit` is raised.

    Parameters
    ----------
    prediction_feature_indices : sequence of variables, optional
        Adds a node for a prediction, with a dashed arc from each of these. The arcs show
        `prediction_coefs`, or else `prediction_feature_importance`.
    path : (from, to), optional
        Highlights every directed path between two variables, in `path_color`.
    detect_cycle : bool
        Dashes the edges that lie on a cycle.
    ignore_shape : bool
        Takes a matrix with more causes than effects, such as a series' lags side by side.
    """
    drawing = _Drawing(_graph(adjacency_matrix, labels, ignore_shape, detect_cycle), lower_limit)
    drawing.mark_paths(path, path_color)
    if detect_cycle:
        drawing.mark_cycles()
    if prediction_feature_indices is not None:
        features = list(map(drawing.graph.variables.index, prediction_feature_indices))
        texts = _prediction_texts(features, prediction_coefs, prediction_feature_importance)
        if prediction_coefs is not None:
            shown = [abs(value) > lower_limit for value in prediction_coefs]
            texts = dict(itertools.compress(texts.items(), shown))
        _add_prediction(drawing, texts, prediction_target_label, prediction_line_color)
    return drawing.dot()


def _prediction_texts(features: list[int], coefs: Any, importances: Any) -> dict[int, str]:
    if coefs is not None:
        texts = [f"{value:.3g}" for value in coefs]
    else:
        texts = [""] * len(features) if importances is None else [f"({v})" for v in importances]
    if len(texts) != len(features):
        raise ValueError(f"There are {len(texts)} values for {len(features)} prediction features.")
    return dict(zip(features, texts, strict=True))


def _add_prediction(drawing: _Drawing, texts: dict[int, str], label: str, colour: str) -> None:
    import graphviz

    graph, causes = drawing.graph, np.array(list(texts), int)
    node = len(graph.variables)
    arcs = Edges.of(causes, np.full_like(causes, node), np.ones(len(causes)), Kind.DIRECTED)
    variables = Variables([*graph.variables.labels, label])
    drawing.graph = graph._replace(variables=variables, edges=Edges.joined([graph.edges, arcs]))
    drawing.nodes[node] = _coloured(colour)
    for cause, text in texts.items():
        style = {"style": "dashed", "label": graphviz.escape(text.replace("&", "&amp;"))}
        drawing.arcs[cause, node] = _coloured(colour) | style


def make_dot_highlight(
    adjacency_matrix: Any,
    node_index: Variable,
    labels: Labels = None,
    max_dsc: int | None = None,
    max_anc: int | None = None,
    lower_limit: float | None = None,
    cmap: Any = None,
    draw_others: bool = True,
    detect_cycle: bool = False,
    path: Ends = None,
    path_color: str | None = None,
    vmargin: float = 2,
    hmargin: float = 2,
) -> "graphviz.Digraph":
    """As `make_dot`, with a box for each generation of one variable's ancestors and descendants.

    Parameters
    ----------
    max_dsc, max_anc : int, optional
        How many generations get boxes. The rest are "others", drawn only with `draw_others`.
    cmap : matplotlib colormap, optional
        Colours the generations.
    vmargin, hmargin : float
        Scale the space between nodes.
    """
    import graphviz

    drawing = _Drawing(_graph(adjacency_matrix, labels, False, detect_cycle), lower_limit)
    variables = drawing.graph.variables
    boxes = _generations(drawing.joined, variables.index(node_index), max_anc, max_dsc)
    colours = dict(zip(boxes, _colours(cmap, len(boxes)), strict=True))
    others = sorted(set(range(len(variables))).difference(*boxes.values()))
    if others and draw_others:
        boxes["others"], colours["others"] = others, "black"
    for title, members in boxes.items():
        for node in members:
            drawing.nodes[node]["color"] = colours[title]
    drawing.mark_paths(path, path_color)
    if detect_cycle:
        drawing.mark_cycles()
    dot = drawing.dot(sorted(itertools.chain(*boxes.values())))
    dot.graph_attr.update(ranksep=f"{vmargin / 4:g}", nodesep=f"{hmargin / 4:g}")
    for number, (title, members) in enumerate(boxes.items()):
        with dot.subgraph(name=f"cluster_{number}") as box:
            box.attr(label=title, labeljust="l", style="dashed", color=colours[title])
            for node in members:
                box.node(graphviz.escape(variables.names[node]))
    return dot


def _generations(
    joined: np.ndarray, target: int, most_up: int | None, most_down: int | None
) -> dict[str, list[int]]:
    """From the top down. A variable on a cycle through the target counts as an ancestor."""
    for name, most in (("max_anc", most_up), ("max_dsc", most_down)):
        check_count(name, 0 if most is None else most, 0)
    up, down = steps_from(joined.T, [target], most_up), steps_from(joined, [target], most_down)
    boxes = {f"ancestor {k}" if k else "target": up[k] for k in reversed(up)}
    for k, members in down.items():
        if own := sorted(set(members).difference(*up.values())):
            boxes[f"descendant {k}"] = own
    return boxes


def _colours(cmap: Any, count: int) -> list[str]:
    if cmap is None:
        return ["black"] * count
    import matplotlib
    from matplotlib.colors import to_hex

    return [to_hex(matplotlib.colormaps.get_cmap(cmap)(k / count)) for k in range(count)]


def make_dot_for_nan_probability_matrix(
    adjacency_matrix: Any,
    labels: Labels = None,
    lower_limit: float = 0.01,
    path: Ends = None,
    path_color: str | None = None,
    ignore_shape: bool = False,
) -> "graphviz.Digraph":
    """How often each pair is confounded, as two-headed arcs. The options are `make_dot`'s."""
    graph = _graph(adjacency_matrix, labels, ignore_shape)
    shares = np.fmax(graph.edges.weight, graph.edges.reverse)
    edges = replace(graph.edges, weight=shares, kind=np.full_like(graph.edges.kind, Kind.DIRECTED))
    drawing = _Drawing(graph, lower_limit)
    drawing.mark_paths(path, path_color)
    drawing.graph = graph._replace(edges=edges[shares >= lower_limit])
    for ends in zip(edges.cause.tolist(), edges.effect.tolist(), strict=True):
        drawing.arcs[ends] |= {"dir": "both", "style": "dashed"}
    return drawing.dot()
