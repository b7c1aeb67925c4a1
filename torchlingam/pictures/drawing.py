"""A graph in matplotlib: in layers, or as a matrix."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path

from torchlingam.pictures.charts import PLAIN, new_figure
from torchlingam.pictures.scene import COLOURS, NODE_HEIGHT, Diagram, Stroke, arrange

_MOST_VARIABLES, _MOST_EDGES = 60, 80
_MOST_NAMED = 150
_LEGEND_HEIGHT = 0.35
_HEADS = {"directed": "-|>", "undirected": "-", "undecided": "-", "confounded": "<|-|>"}
SIGN_COLOURS = {"positive": "#1565c0", "negative": "#e65100"}


def is_small(diagram: Diagram) -> bool:
    return len(diagram.names) <= _MOST_VARIABLES and len(diagram.lines) <= _MOST_EDGES


def draw(diagram: Diagram, view: str, ax: Axes | None, managed: bool = True) -> Figure:
    """A figure that is not `managed` is unknown to pyplot, and so is never shown or kept by it."""
    layered = view == "layers" or (view == "auto" and is_small(diagram))
    drawer = _draw_layers if layered else _draw_matrix
    figure = drawer(diagram, ax, managed).get_figure(root=True)
    assert figure is not None
    return figure


def _draw_layers(diagram: Diagram, ax: Axes | None, managed: bool) -> Axes:
    lines = diagram.lines
    scene = arrange(diagram.names, lines)
    keys = {line.role: line for line in lines if line.role != "directed"}
    low, high = scene.low - (0, _LEGEND_HEIGHT * bool(keys)), scene.high
    padding = np.array([max(1.2 * len(keys) - (high - low)[0], 0) / 2, 0])
    low, high = low - padding, high + padding
    if ax is None:
        ax = new_figure(high - low, managed).add_axes((0, 0, 1, 1))
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    ax.set_axis_off()
    # In the caller's own axes the drawing may have less room than it was laid out for.
    zoom = min(1, *(np.array(ax.bbox.size) / ax.figure.dpi / (high - low)))

    for line, curve, place in zip(lines, scene.curves, scene.labels, strict=True):
        colour = COLOURS[line.role]
        arrow = FancyArrowPatch(
            path=Path(curve),
            arrowstyle=_HEADS[line.kind],
            mutation_scale=11 * zoom,
            color=colour,
            linewidth=line.width * zoom,
            linestyle=(0, (3, 2)) if line.dashed else "solid",
        )
        ax.add_patch(arrow)
        if line.label:
            box = {"facecolor": "white", "edgecolor": "none", "pad": 0.8}
            _centred(ax, place, line.label, size=8 * zoom, color=colour, bbox=box)
    for name, place, width in zip(diagram.names, scene.nodes, scene.widths, strict=True):
        corner = place - (width / 2, NODE_HEIGHT / 2)
        style = "round,pad=0,rounding_size=0.07"
        ax.add_patch(
            FancyBboxPatch(corner, width, NODE_HEIGHT, style, fc="#e3eefa", ec="#456", zorder=2)
        )
        _centred(ax, place, name, size=10 * zoom)
    if keys:
        handles = [
            Line2D(
                [],
                [],
                color=COLOURS[role],
                linestyle="--" if role in ("missed", "confounded", "hidden") else "-",
            )
            for role in keys
        ]
        ax.legend(
            handles, list(keys), loc="lower center", ncols=len(keys), frameon=False, fontsize=8
        )
    return ax


def _centred(ax: Axes, place: Any, text: str, **style: Any) -> None:
    ax.text(place[0], place[1], text, ha="center", va="center", **PLAIN, **style)


def matrix_groups(diagram: Diagram) -> dict[str, list[Stroke]]:
    """By colour, which never follows a weight's size: no edge may fade for its units."""
    groups: dict[str, list[Stroke]] = {}
    for line in diagram.lines:
        signed = diagram.weighted and line.role == "directed" and line.shape != "levels"
        role = ("positive" if line.weight > 0 else "negative") if signed else line.role
        groups.setdefault(role, []).append(line)
        if line.kind != "directed":
            groups[role].append(line._replace(cause=line.effect, effect=line.cause))
    return groups


def _draw_matrix(diagram: Diagram, ax: Axes | None, managed: bool) -> Axes:
    order = diagram.order()
    size, place = len(order), np.argsort(order)
    if ax is None:
        side = min(max(0.11 * size + 1.5, 4.5), 13)
        ax = new_figure((side, side + 0.3), managed, "constrained").add_subplot()
    cell = max(0.8 * 72 * min(ax.bbox.size) / ax.figure.dpi / size, 1.5)
    for role, group in matrix_groups(diagram).items():
        shares = np.array([1 if line.share is None else line.share for line in group])
        ax.scatter(
            place[[line.cause for line in group]],
            place[[line.effect for line in group]],
            cell**2 * (0.2 + 0.8 * shares),
            (COLOURS | SIGN_COLOURS | {"undirected": "#90a4ae"})[role],
            marker="s",
            linewidths=0,
            label=role,
        )
    ax.set(xlim=(-0.7, size - 0.3), ylim=(size - 0.3, -0.7), aspect="equal", axisbelow=True)
    ax.set(xlabel="cause, in causal order", ylabel="effect")
    if size <= _MOST_NAMED:
        names, points = [diagram.names[variable] for variable in order], min(9, cell)
        ax.set_xticks(range(size), names, rotation=90, size=points, **PLAIN)
        ax.set_yticks(range(size), names, size=points, **PLAIN)
    ax.grid(color="#eee", linewidth=0.5)
    if diagram.lines:
        ax.legend(
            loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, markerscale=8 / cell
        )
    return ax
