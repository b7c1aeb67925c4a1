"""Small matplotlib charts, and what every figure here has in common."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# A name with dollar signs or backslashes stays text.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}

_MOST_PIXELS = 8000


def new_figure(size: Any, managed: bool, layout: Any = None) -> Figure:
    if not managed:
        return Figure(tuple(size), layout=layout)
    from matplotlib import pyplot

    return pyplot.figure(figsize=tuple(size), layout=layout)


def as_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=min(120, _MOST_PIXELS / max(figure.get_size_inches())))
    return buffer.getvalue()


def _panels(count: int, width: float, managed: bool) -> tuple[Figure, list[Axes]]:
    columns = min(math.ceil(math.sqrt(1.5 * count)), count)
    rows = math.ceil(count / columns)
    size = width * columns + 0.6, 0.95 * width * rows + 0.5
    figure = new_figure(size, managed, "constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def draw_responses(curves: Sequence[tuple[str, str, Any]], managed: bool = True) -> Figure:
    """Each is a cause, an effect, and the response, with its lower and upper band if known."""
    figure, axes = _panels(len(curves), 2.3, managed)
    for ax, (cause, effect, (response, *band)) in zip(axes, curves, strict=True):
        ax.axhline(0, color="#bbb", linewidth=1)
        if band:
            ax.fill_between(np.arange(len(response)), *band, alpha=0.25, linewidth=0)
        ax.plot(response, ".-")
        ax.set_title(f"{cause}\n\u2192 {effect}", size=9, **PLAIN)
        ax.locator_params(axis="x", integer=True)
        ax.tick_params(labelsize=7)
    figure.supxlabel("steps after a shock of one unit", size=9)
    return figure


def draw_quantiles(quantiles: pd.DataFrame, managed: bool = True) -> Figure:
    figure, axes = _panels(quantiles.shape[1], 1.9, managed)
    for ax, (name, values) in zip(axes, quantiles.items(), strict=True):
        ax.axline((0, 0), slope=1, color="#bbb", linewidth=1)
        ax.plot(values.index, values, ".", markersize=2.5)
        ax.set_title(name, size=9, **PLAIN)
        ax.tick_params(labelsize=7)
    figure.supxlabel("Gaussian quantile", size=9)
    figure.supylabel("standardised residual", size=9)
    return figure


def draw_shape(shape: pd.Series, ax: Axes | None, band: Any = None) -> Figure:
    """`band` is the lower and the upper end at each point."""
    ax = ax or new_figure((4.5, 3.2), True, "constrained").add_subplot()
    if pd.api.types.is_numeric_dtype(shape.index):
        ax.plot(shape.index, shape)
        if band is not None:
            ax.fill_between(shape.index, *band, alpha=0.25, linewidth=0)
    else:
        ax.plot(shape.to_numpy(), "o")
        if band is not None:
            ax.vlines(range(len(shape)), *band)
        names = [f"{own:g}" if isinstance(own, float) else str(own) for own in shape.index]
        slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if len("".join(names)) > 30 else {}
        ax.set_xticks(range(len(shape)), names, **PLAIN, **slant)
        ax.set_xlim(-0.5, len(shape) - 0.5)
    ax.set_xlabel(shape.index.name, **PLAIN)
    ax.set_ylabel(f"{'fitted' if band is None else 'change in'} {shape.name}", **PLAIN)
    figure = ax.get_figure(root=True)
    assert figure is not None
    return figure
