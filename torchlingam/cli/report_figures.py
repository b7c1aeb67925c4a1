"""The reports' figures, as text to put in a page."""

import base64
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from torchlingam.analysis.answers import Effect
from torchlingam.pictures import charts, drawing, page, scene
from torchlingam.table.coding import Coding

_DOSES, _MOST_LEVELS, _MOST_CURVES = 7, 12, 6
_RESPONSE_STEPS = 12
# Every resample's responses are held at once.
_MOST_BANDED_SERIES = 100
_PIXELS_PER_INCH = 96


def embedded(figure: Figure) -> str:
    return base64.b64encode(charts.as_png(figure)).decode()


def graph_outline(diagram: scene.Diagram) -> dict[str, Any] | None:
    """What graph.html draws, in pixels from the top left. None for a graph that is a matrix."""
    if not drawing.is_small(diagram):
        return None
    laid = scene.arrange(diagram.names, diagram.lines)

    def pixels(points: Any) -> Any:
        return ((points - (laid.low[0], laid.high[1])) * (1, -1) * _PIXELS_PER_INCH).round(1)

    told = ["\n".join(page.description(line, diagram.names)) for line in diagram.lines]
    routes = [" ".join(map(str, pixels(curve).ravel())) for curve in laid.curves]
    widths = np.multiply(laid.widths, _PIXELS_PER_INCH).round()
    return {
        "size": pixels(np.array([laid.high[0], laid.low[1]])),
        "colours": scene.COLOURS,
        "lines": list(zip(diagram.lines, routes, pixels(laid.labels), told, strict=True)),
        "nodes": list(zip(diagram.names, pixels(laid.nodes), widths, strict=True)),
    }


def dose_response(model: Any, ask: Callable[..., Effect], cause: Any, outcome: Any) -> Any:
    """The change in the outcome at each dose, with its band if the cause comes first.

    Returns the figure and the dose that it starts from, or None if no band is known.
    """
    doses = _doses(model, model.graph_.index(cause))
    base = doses[0] if doses.dtype == object else doses[len(doses) // 2]
    points = [ask(values=(base, own)) if own != base else None for own in doses]
    bands = np.array([point.if_forward if point else (0, 0) for point in points], float)
    if np.isfinite(bands).all(1).sum() < 2:
        return None
    response = pd.Series(bands.mean(1), doses.rename(cause), name=outcome)
    axes = charts.new_figure((3.9, 2.7), False, "constrained").add_subplot()
    return embedded(charts.draw_shape(response, axes, bands.T)), base


def _doses(model: Any, cause: int) -> pd.Index:
    """Of objects, where nothing lies between them."""
    if (levels := model._table.source.levels.get(cause)) is not None:
        return pd.Index(levels.labels()[:_MOST_LEVELS], dtype=object)
    if len(distinct := (values := model._kept[cause].cpu()).unique()) == 2:
        return pd.Index(distinct.tolist(), dtype=object)
    return pd.Index(np.unique(np.quantile(values, np.linspace(0.02, 0.98, _DOSES))))


def curves(model: Any, table: Any, edges: pd.DataFrame) -> list[str]:
    """Of the strongest arrows. A category has no one value to draw."""
    arrows = edges[edges.kind.isin(["directed", "undecided"])]
    arrows = arrows[~arrows.effect.isin(nominal(model._table.coding))].head(_MOST_CURVES)
    pairs = zip(arrows.cause.map(str), arrows.effect.map(str), strict=True)
    drawn = (dose_response(model, partial(model.effect, table, *ends), *ends) for ends in pairs)
    return [own[0] for own in drawn if own]


def nominal(coding: Coding) -> list[Any]:
    return [coding.variables.labels[v] for v, own in coding.levels.items() if own.nominal]


def responses(model: Any, resamples: Any) -> str | None:
    if nominal(model._coding):
        return None
    banded = resamples if len(model.graph_.names) <= _MOST_BANDED_SERIES else None
    found = model._response_curves(_RESPONSE_STEPS, banded, None, 0.95)
    return embedded(charts.draw_responses(found, False))
