"""Small matplotlib charts, and what every figure here has in common."""

import io
import math
from typing import Any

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


def draw_quantiles(quantiles: pd.DataFrame, managed: bool = True) -> Figure:
    columns = min(math.ceil(math.sqrt(1.5 * quantiles.shape[1])), quantiles.shape[1])
    rows = math.ceil(quantiles.shape[1] / columns)
    figure = new_figure((1.9 * columns + 0.6, 1.8 * rows + 0.5), managed, "constrained")
    for place, (name, values) in enumerate(quantiles.items(), 1):
        ax = figure.add_subplot(rows, columns, place)
        ax.axline((0, 0), slope=1, color="#bbb", linewidth=1)
        ax.plot(values.index, values, ".", markersize=2.5)
        ax.set_title(name, size=9, **PLAIN)
        ax.tick_params(labelsize=7)
    figure.supxlabel("Gaussian quantile", size=9)
    figure.supylabel("standardised residual", size=9)
    return figure


def draw_shape(shape: pd.Series, ax: Axes | None) -> Figure:
    ax = ax or new_figure((4.5, 3.2), True, "constrained").add_subplot()
    if pd.api.types.is_numeric_dtype(shape.index):
        ax.plot(shape.index, shape)
    else:
        ax.plot(shape.to_numpy(), "o")
        ax.set_xticks(range(len(shape)), map(str, shape.index), **PLAIN)
    ax.set_xlabel(shape.index.name, **PLAIN)
    ax.set_ylabel(f"fitted {shape.name}", **PLAIN)
    figure = ax.get_figure(root=True)
    assert figure is not None
    return figure
