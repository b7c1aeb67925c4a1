"""Plots of the benchmarks' tables."""

import pandas as pd
from matplotlib.figure import Figure


def layered_study(table: pd.DataFrame) -> Figure:
    figure = Figure((9, 5), layout="constrained")
    grid = figure.subplots(2, 3, sharex="col", sharey="row")
    for (name, rows), (times, scores) in zip(
        table.groupby("graph", sort=False), grid.T, strict=True
    ):
        for method in ("direct", "layered"):
            times.loglog(rows["size"], rows[f"{method} s"], "o-", label=method)
            scores.semilogx(rows["size"], rows[f"{method} F1"], "o-")
        times.set_title(name)
        scores.set_xlabel("layers" if name == "LA128" else "variables")
    grid[0, 0].set_ylabel("seconds")
    grid[1, 0].set_ylabel("F1")
    grid[0, 0].legend()
    return figure


def scaling(table: pd.DataFrame) -> Figure:
    figure = Figure((9, 3.5), layout="constrained")
    for (varied, rows), axes in zip(
        table.groupby("varied", sort=False), figure.subplots(1, 2), strict=True
    ):
        for method, points in rows.groupby("method", sort=False):
            axes.loglog(points[varied], points.seconds, "o-", label=method)
        axes.set(xlabel=varied, ylabel="seconds")
        axes.legend()
    return figure


FIGURES = {draw.__name__: draw for draw in (layered_study, scaling)}
