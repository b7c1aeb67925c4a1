"""The picture and the HTML report of one fit."""

import base64
from typing import Any

import jinja2
import pandas as pd

import torchlingam
from torchlingam.analysis.bootstrap_result import BootstrapResult
from torchlingam.dag import reachable
from torchlingam.estimators.explained import EquationEstimator
from torchlingam.estimators.linear import LinearEstimator
from torchlingam.pictures import charts, drawing, page, scene

_MOST_ROWS = 2000
_MOST_LISTED = 25
_NOTABLE_PROBABILITY = 0.2


def picture_and_report(
    title: str,
    model: Any,
    table: pd.DataFrame,
    edges: pd.DataFrame,
    resamples: BootstrapResult | None,
    notes: list[str],
) -> tuple[bytes, str]:
    graph, linear = model.graph_, isinstance(model, LinearEstimator)
    spread = table.drop(index=model.excluded_rows_).std()
    diagram = scene.Diagram.of(graph.data, None, resamples)
    picture = charts.as_png(drawing.draw(diagram, "auto", None, managed=False))

    if linear:
        errors = model.summary(table)[["cause", "effect", "std_error", "p_value"]]
        edges = edges.merge(errors, "left", ["cause", "effect"])
        scaled = edges.weight * edges.cause.map(spread) / edges.effect.map(spread)
        edges.insert(3, "standardised", scaled)
    checks = model.diagnose(table) if isinstance(model, EquationEstimator) else None
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("torchlingam.cli", "."), autoescape=True, trim_blocks=True
    )
    templates.filters["table"] = _html_table
    report = templates.get_template("report.html").render(
        title=title,
        version=torchlingam.__version__,
        method=type(model).__name__,
        linear=linear,
        notes=notes,
        graph=page.to_html(diagram, whole_page=False),
        edges=edges if graph.weighted else edges.drop(columns="weight"),
        resamples=resamples,
        others=None if resamples is None else _others(resamples, edges),
        effects=_largest_effects(model, table, spread) if checks else None,
        checks=checks,
        quantiles=checks and _embedded(checks.shown_quantiles()),
        listed=_MOST_LISTED,
    )
    return picture, report


def _html_table(table: pd.DataFrame) -> str:
    """pandas escapes the cells."""
    shown = table.head(_MOST_ROWS).to_html(
        index=False, border=0, na_rep="", float_format="{:.3g}".format
    )
    return str(shown) + (
        f"<p>The first {_MOST_ROWS:,} rows.</p>" if len(table) > _MOST_ROWS else ""
    )


def _others(resamples: BootstrapResult, edges: pd.DataFrame) -> pd.DataFrame:
    keys = ["cause", "effect", "kind"]
    found = resamples.edges().merge(edges[keys], "left", keys, indicator=True)
    notable = (found["_merge"] == "left_only") & (found.probability >= _NOTABLE_PROBABILITY)
    return found.loc[notable, [*keys, "probability"]]


def _largest_effects(model: Any, table: pd.DataFrame, spread: pd.Series) -> pd.DataFrame:
    effects = model.total_effects(table).unstack().rename("total effect").reset_index()
    scaled = effects["total effect"] * effects.cause.map(spread) / effects.effect.map(spread)
    largest = scaled[scaled != 0].abs().dropna().nlargest(_MOST_LISTED).index
    effects = effects.assign(standardised=scaled).loc[largest]
    paths, rows = reachable(model.graph_.parents()), []
    for cause, outcome, _, standardised in effects.itertuples(index=False):
        found = model.effect(table, cause, outcome)
        on_a_path = paths[model.graph_.index(outcome), model.graph_.index(cause)]
        if on_a_path or found.lower > 0 or found.upper < 0:
            adjusted = ", ".join(map(str, found.adjusted_for))
            numbers = found.estimate, found.lower, found.upper, standardised
            rows.append((cause, outcome, *numbers, adjusted))
    columns = ["cause", "effect", "total effect", "lower", "upper", "standardised", "adjusted for"]
    return pd.DataFrame(rows, columns=columns)


def _embedded(quantiles: pd.DataFrame) -> str:
    return base64.b64encode(charts.as_png(charts.draw_quantiles(quantiles, managed=False))).decode()
