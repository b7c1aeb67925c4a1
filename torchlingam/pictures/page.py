"""A graph as an interactive Plotly figure, in HTML that needs no network."""

import html
import math
from typing import Any

import numpy as np
import plotly.graph_objects as go

from torchlingam.pictures.drawing import SIGN_COLOURS, matrix_groups
from torchlingam.pictures.scene import COLOURS, NODE_HEIGHT, Diagram, Stroke, arrange

_MOST_VARIABLES, _MOST_EDGES = 150, 200
_PIXELS_PER_INCH = 96
_ARROWS = {
    "directed": "\u2192",
    "undirected": "\u2014",
    "undecided": "\u2014",
    "confounded": "\u2194",
}


def to_html(diagram: Diagram) -> str:
    # Plotly reads tags and entities in any text.
    names = [html.escape(name, quote=False) for name in diagram.names]
    small = len(names) <= _MOST_VARIABLES and len(diagram.lines) <= _MOST_EDGES
    figure = _layers(diagram, names) if small else _matrix(diagram, names)
    figure.update_layout(template="simple_white", dragmode="pan", hovermode="closest")
    config = {"scrollZoom": True, "displaylogo": False, "responsive": True}
    page: str = figure.to_html(config, include_plotlyjs=True, div_id="graph")
    return page


def description(line: Stroke, names: list[str]) -> list[str]:
    parts = [
        f"{names[line.cause]} {_ARROWS[line.kind]} {names[line.effect]}",
        line.label,
        line.role,
    ]
    if not math.isnan(line.strength):
        parts.append(f"{line.shape} of strength {line.strength:.2f}".strip())
    if not math.isnan(line.forward):
        parts.append(f"{line.forward:.0%} likely to point this way")
    if line.probability is not None:
        parts.append(f"in {line.probability:.0%} of resamples")
    return [part for part in parts if part not in ("", "directed")]


def _layers(diagram: Diagram, names: list[str]) -> go.Figure:
    lines = diagram.lines
    scene = arrange(diagram.names, lines)
    traces = [_edge_trace(line, curve) for line, curve in zip(lines, scene.curves, strict=True)]
    traces.append(
        go.Scatter(
            x=scene.labels[:, 0],
            y=scene.labels[:, 1],
            mode="markers+text",
            marker={"color": "white", "opacity": 1, "size": [14 * bool(x.label) for x in lines]},
            text=[line.label for line in lines],
            textfont={"size": 10},
            hovertext=["<br>".join(description(line, names)) for line in lines],
            hoverinfo="text",
        )
    )
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1), (math.nan, math.nan)]) / 2
    boxes = np.vstack(
        [p + corners * (w, NODE_HEIGHT) for p, w in zip(scene.nodes, scene.widths, strict=True)]
    )
    outline = {"color": "#456", "width": 1}
    traces.append(
        go.Scatter(
            x=boxes[:, 0],
            y=boxes[:, 1],
            mode="lines",
            line=outline,
            hoverinfo="skip",
            fill="toself",
            fillcolor="#e3eefa",
        )
    )
    touching: list[list[str]] = [[f"<b>{name}</b>"] for name in names]
    for line in lines:
        for end in (line.cause, line.effect):
            touching[end].append(", ".join(description(line, names)))
    traces.append(
        go.Scatter(
            x=scene.nodes[:, 0],
            y=scene.nodes[:, 1],
            mode="text",
            text=names,
            textfont={"size": 12},
            hovertext=["<br>".join(texts) for texts in touching],
            hoverinfo="text",
        )
    )
    figure = go.Figure(traces)
    width, height = (scene.high - scene.low) * _PIXELS_PER_INCH
    figure.update_xaxes(visible=False, range=[scene.low[0], scene.high[0]])
    figure.update_yaxes(visible=False, range=[scene.low[1], scene.high[1]])
    margin = dict.fromkeys("lrtb", 0) | {"t": 30}
    return figure.update_layout(
        showlegend=False, width=max(width, 10), height=height + 30, margin=margin
    )


def _edge_trace(line: Stroke, curve: Any) -> go.Scatter:
    """A marker points away from the point before it, so a first head needs a step back."""
    points = np.vstack([curve[1], curve]) if line.kind == "confounded" else curve
    heads = np.zeros(len(points))
    heads[
        {"directed": [-1], "undirected": [], "undecided": [], "confounded": [1, -1]}[line.kind]
    ] = 11
    colour = COLOURS[line.role]
    return go.Scatter(
        x=points[:, 0],
        y=points[:, 1],
        mode="lines+markers",
        line={"color": colour, "width": line.width, "dash": "dash" if line.dashed else "solid"},
        marker={
            "symbol": "arrow",
            "angleref": "previous",
            "size": heads,
            "opacity": 1,
            "line_width": 0,
        },
        hoverinfo="skip",
    )


def _matrix(diagram: Diagram, names: list[str]) -> go.Figure:
    place = np.argsort(diagram.order())
    figure = go.Figure(layout={"height": 800, "width": 880, "showlegend": True})
    for role, group in matrix_groups(diagram).items():
        colour = (COLOURS | SIGN_COLOURS)[role]
        figure.add_scatter(
            x=place[[line.cause for line in group]],
            y=place[[line.effect for line in group]],
            name=role,
            mode="markers",
            marker={"symbol": "square", "color": colour, "size": max(3, min(10, 600 / len(names)))},
            hovertext=["<br>".join(description(line, names)) for line in group],
            hoverinfo="text",
        )
    figure.update_xaxes(title="cause, in causal order", range=[-1, len(names)])
    return figure.update_yaxes(title="effect", range=[len(names), -1])
