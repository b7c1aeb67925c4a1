"""The HTML report of one effect."""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from torchlingam.analysis.answers import Effect
from torchlingam.cli.report import embedded, knowledge, rendered
from torchlingam.estimators.series.base import SeriesEstimator
from torchlingam.pictures import charts

_DOSES, _MOST_LEVELS = 9, 12


def effect_report(
    options: argparse.Namespace,
    model: Any,
    ask: Callable[..., Effect],
    found: Effect,
    table: pd.DataFrame,
    notes: list[str],
) -> str:
    curve = base = None
    if (
        found.estimate
        and np.isfinite(found.if_forward).all()
        and not isinstance(model, SeriesEstimator)
    ):
        doses = _doses(model, model.graph_.index(found.cause))
        base = doses[0] if doses.dtype == object else doses[len(doses) // 2]
        points = [ask(values=(base, own)) if own != base else None for own in doses]
        bands = np.array([point.if_forward if point else (0, 0) for point in points])
        middles = [point.estimate if point else 0 for point in points]
        response = pd.Series(middles, doses.rename(found.cause), name=found.outcome)
        axes = charts.new_figure((5.5, 3.5), False, "constrained").add_subplot()
        curve = embedded(charts.draw_shape(response, axes, bands.T))
    return rendered(
        "effect.html",
        title=options.data.name,
        method=type(model).__name__,
        known=knowledge(options),
        notes=notes,
        where=options.where,
        found=found,
        sensitivity=found.sensitivity(),
        table=table,
        curve=curve,
        base=f"{base:.4g}" if isinstance(base, float) else base,
    )


def _doses(model: Any, cause: int) -> pd.Index:
    if (levels := model._table.source.levels.get(cause)) is not None:
        return pd.Index(levels.labels()[:_MOST_LEVELS], dtype=object)
    return pd.Index(
        np.unique(np.quantile(model._kept[cause].cpu(), np.linspace(0.02, 0.98, _DOSES)))
    )
