"""The HTML report of one effect."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from torchlingam.analysis.answers import Effect
from torchlingam.cli.report import knowledge, rendered
from torchlingam.cli.report_figures import dose_response
from torchlingam.estimators.series.base import SeriesEstimator


def effect_report(
    options: argparse.Namespace,
    model: Any,
    ask: Callable[..., Effect],
    data: Any,
    found: Effect,
    table: pd.DataFrame,
    notes: list[str],
) -> str:
    curve = base = None
    if found.estimate and not isinstance(model, SeriesEstimator):
        # Without conditions, the rows are read, and their gaps drawn, only once.
        ask = partial(ask, model._like_fitted(data) if options.where is None else data)
        curve, base = dose_response(model, ask, found.cause, found.outcome) or (None, None)
    return rendered(
        "effect.html",
        title=options.data.name,
        method=type(model).__name__,
        known=knowledge(options, model),
        notes=notes,
        where=options.where,
        found=found,
        sensitivity=found.sensitivity(),
        table=table,
        curve=curve,
        base=f"{base:.4g}" if isinstance(base, float) else base,
    )
