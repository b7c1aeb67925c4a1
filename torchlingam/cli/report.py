"""The picture and the HTML report of one fit."""

import argparse
import base64
import dataclasses
from typing import Any

import jinja2
import numpy as np
import pandas as pd

import torchlingam
from torchlingam.analysis.bootstrap_result import BootstrapResult
from torchlingam.analysis.identification import causal_path, shown
from torchlingam.cli import report_figures as figures
from torchlingam.cli.inputs import read_prior
from torchlingam.cli.notes import Notes
from torchlingam.dag import reachable
from torchlingam.edges import Kind
from torchlingam.estimators.explained import EquationEstimator
from torchlingam.estimators.linear import LinearEstimator
from torchlingam.estimators.series.base import SeriesEstimator
from torchlingam.graph import CausalGraph
from torchlingam.pictures import charts, drawing, scene
from torchlingam.table.table import Table

_MOST_ROWS = 2000
_MOST_LISTED = 25
_NOTABLE_PROBABILITY = 0.2
# An eye can follow about this many arrows. A graph of more variables is drawn as a matrix, whole.
_MOST_ARROWS, _MOST_ARROWED_VARIABLES = 45, 60


def picture_and_report(
    title: str,
    known: list[str],
    model: Any,
    data: Any,
    edges: pd.DataFrame,
    resamples: BootstrapResult | None,
    notes: Notes,
    min_strength: float | None,
) -> tuple[bytes, str]:
    graph, series = model.graph_, isinstance(model, SeriesEstimator)
    least = _readable_strength(graph) if min_strength is None else min_strength
    drawn = graph.stronger_than(least)
    if left_out := len(edges) - len(drawn.edge_list):
        notes.add(
            f"The picture leaves out {left_out:,} of {len(edges):,} edges, with strengths under "
            f"{least:g}. --min-strength sets that."
        )
    diagram = scene.Diagram.of(drawn.data, None, resamples)
    picture = charts.as_png(drawing.draw(diagram, "auto", None, managed=False))

    explained = isinstance(model, EquationEstimator)
    table = model._later(data) if series else model._like_fitted(data) if explained else None
    others = None if resamples is None else _others(resamples, edges)
    if series or isinstance(model, LinearEstimator):
        errors = model.summary(table)
        edges = edges.assign(std_error=errors.std_error, p_value=errors.p_value)
    edges = edges[~(edges.strength < (min_strength or 0))]
    edges = edges.sort_values("strength", ascending=False, kind="stable")
    edges = edges if edges.forward.notna().any() else edges.drop(columns="forward")
    checks = None if table is None else model.diagnose(table)
    report = rendered(
        "report.html",
        known=known,
        title=title,
        method=type(model).__name__,
        series=series,
        notes=notes.messages,
        outline=figures.graph_outline(diagram),
        picture=base64.b64encode(picture).decode(),
        edges=edges if graph.weighted else edges.drop(columns="weight"),
        words={*edges.kind, *edges["shape"]},
        min_strength=min_strength,
        log_odds=[graph.names[variable] for variable in graph.data.log_odds],
        resamples=resamples,
        others=others,
        questions=model.questions() if hasattr(model, "questions") else None,
        curves=figures.curves(model, table, edges) if explained else None,
        responses=figures.responses(model, resamples) if series else None,
        effects=_largest_effects(model, table) if explained and table is not None else None,
        checks=checks,
        quantiles=checks
        and figures.embedded(charts.draw_quantiles(checks.shown_quantiles(), False)),
        listed=_MOST_LISTED,
    )
    return picture, report


def path_picture(graph: CausalGraph, culprit: Any, target: Any) -> tuple[str, bytes]:
    """The shortest way from one to the other, in words and as a PNG."""
    arrows = (graph.adjacency_matrices != 0).any(0) | graph.mask(Kind.UNDECIDED).T
    path = causal_path(arrows, start := graph.index(culprit), graph.index(target)) or [("", start)]
    diagram = scene.Diagram.of(graph.subgraph([graph.names[v] for _, v in path]).data)
    return shown(path, graph.names), charts.as_png(
        drawing.draw(diagram, "layers", None, managed=False)
    )


def rendered(template: str, **values: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("torchlingam.cli", "."), autoescape=True, trim_blocks=True
    )
    table = templates.get_template("table.html")
    templates.filters["table"] = lambda rows: table.render(rows=rows, cell=_cell, most=_MOST_ROWS)
    return templates.get_template(template).render(version=torchlingam.__version__, **values)


def knowledge(options: argparse.Namespace, model: Any) -> list[str]:
    """What the user gave, a line for each kind."""
    stated = {} if options.prior is None else dataclasses.asdict(read_prior(options.prior))
    lines = [] if options.graph is None else [f"The whole graph, from {options.graph.name}"]
    for name, items in stated.items():
        within, between = (", ", "; then ") if name == "tiers" else (" \u2192 ", ", ")
        words = [within.join(map(str, own)) if isinstance(own, list) else str(own) for own in items]
        lines += [f"{name.replace('_', ' ').capitalize()}: {between.join(words)}"] * bool(items)
    answers = getattr(model, "answers_", {}).items()
    pairs = (pair if own else pair[::-1] for pair, own in answers if own is not None)
    return lines + [f"Your answer: {first} comes before {second}" for first, second in pairs]


def _readable_strength(graph: CausalGraph) -> float:
    strengths = np.sort(np.nan_to_num(graph.edge_list.strength))
    if len(strengths) <= _MOST_ARROWS or len(graph.names) > _MOST_ARROWED_VARIABLES:
        return 0.0
    return float(np.floor(100 * strengths[-_MOST_ARROWS]) / 100)


def _cell(value: Any) -> str:
    return (
        "" if pd.isna(value) is True else f"{value:.3g}" if isinstance(value, float) else str(value)
    )


def _others(resamples: BootstrapResult, edges: pd.DataFrame) -> pd.DataFrame:
    keys = [key for key in ("cause", "effect", "kind", "lag") if key in edges]
    found = resamples.edges().merge(edges[keys], "left", keys, indicator=True)
    notable = (found["_merge"] == "left_only") & (found.probability >= _NOTABLE_PROBABILITY)
    return found.loc[notable, [*keys, "probability"]]


def _largest_effects(model: Any, table: Table) -> pd.DataFrame:
    graph, spread = model.graph_, table.scale.cpu().numpy()
    sizes = np.nan_to_num(np.abs(model.total_effects(table)) * spread / spread[:, None])
    paths, rows = reachable(graph.parents()), []
    largest = np.argsort(-sizes, None, kind="stable")[: min(_MOST_LISTED, (sizes > 0).sum())]
    for outcome, cause in zip(*np.divmod(largest, len(sizes)), strict=True):
        found = model.effect(table, graph.names[cause], graph.names[outcome])
        if paths[outcome, cause] or found.lower > 0 or found.upper < 0:
            scaled = found.estimate * spread[cause] / spread[outcome]
            numbers = found.estimate, found.lower, found.upper, scaled
            told = "yes" if paths[outcome, cause] else "no", ", ".join(map(str, found.adjusted_for))
            rows.append((found.cause, found.outcome, *numbers, *told))
    numbered = ["total effect", "lower", "upper", "standardised"]
    return pd.DataFrame(rows, columns=["cause", "effect", *numbered, "path", "adjusted for"])
