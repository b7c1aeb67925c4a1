"""An effect over the range of its cause, by any scikit-learn model."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from torchlingam.dag import descendants
from torchlingam.graph import CausalGraph
from torchlingam.table.convert import TableLike, as_frame
from torchlingam.variables import Variables

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def visualize_nonlinear_causal_effect(
    X: TableLike,
    cd_result: Any,
    estimator: Any,
    cause_name: Hashable,
    effect_name: Hashable,
    cause_positions: Sequence[float] | None = None,
    percentile: Sequence[float] | None = None,
    fig: "Figure | None" = None,
    boxplot: bool = False,
) -> "Figure":
    """Draw the effect's mean when the cause is set, adjusting for the cause's parents.

    Parameters
    ----------
    X : DataFrame
    cd_result : adjacency matrix, CausalGraph or BootstrapResult
        A bootstrap gives a curve for each resample, and the lines are their percentiles.
    estimator : scikit-learn regressor, or a classifier for an effect of dtype `category`
        It is cloned. A classifier gives a panel for each class's probability.
    cause_positions : sequence of float, optional
        By default, ten evenly spaced over the cause's range.
    percentile : sequence of float, optional
        By default 95, 50 and 5.
    boxplot : bool
        Whether the resamples are shown as boxes or as points.
    """
    if (frame := as_frame(X)) is None:
        raise TypeError("X must be a DataFrame.")
    cause, effect = map(Variables(frame.columns).index, (cause_name, effect_name))
    if cause == effect or not pd.api.types.is_numeric_dtype(frame.dtypes.iloc[cause]):
        raise ValueError(f"The cause {cause_name!r} must be numeric, and not the effect itself.")
    discrete = isinstance(frame.dtypes.iloc[effect], pd.CategoricalDtype)
    if discrete != is_classifier(estimator):
        raise TypeError(
            "An effect of dtype category needs a classifier, and any other a regressor."
        )
    values = frame.iloc[:, cause]
    grid = (
        np.linspace(values.min(), values.max(), 10) if cause_positions is None else cause_positions
    )
    resampled = hasattr(cd_result, "resampled_indices_")
    fits: Any = [(cd_result, slice(None))]
    if resampled:
        graphs = (CausalGraph(own, cd_result.labels) for own in cd_result.adjacency_matrices_)
        if not set(cd_result.labels) <= set(frame.columns):  # it was fitted on an array
            graphs = iter(cd_result.adjacency_matrices_)
        fits = zip(graphs, cd_result.resampled_indices_, strict=True)
    empty = CausalGraph(np.zeros((frame.shape[1],) * 2), frame.columns.tolist())
    curves = [
        _curve(frame.iloc[rows], empty.matched(graph), estimator, cause, effect, np.ravel(grid))
        for graph, rows in fits
    ]
    levels = [95.0, 50.0, 5.0] if percentile is None else list(percentile)
    levels = levels if resampled else []
    return _drawn(curves, levels, str(cause_name), str(effect_name), discrete, fig, boxplot)


def _curve(
    frame: pd.DataFrame, graph: CausalGraph, estimator: Any, cause: int, effect: int, grid: Any
) -> pd.DataFrame:
    """A row for each position, and a column for the mean or for each class."""
    outcome, parents = frame.iloc[:, effect], graph.parents()
    if descendants(parents, effect)[cause]:  # setting a variable leaves its ancestors as they are
        shares = outcome.value_counts(normalize=True) if is_classifier(estimator) else None
        return pd.DataFrame({0: outcome.mean()} if shares is None else shares.to_dict(), grid)
    columns = sorted([cause, *np.flatnonzero(parents[cause]).tolist()])
    inputs = frame.iloc[:, columns].set_axis([f"x{column}" for column in columns], axis=1)
    inputs = pd.get_dummies(inputs)
    model = clone(estimator).fit(inputs, outcome)
    predict = model.predict_proba if is_classifier(model) else model.predict
    means = [np.mean(predict(inputs.assign(**{f"x{cause}": value})), 0) for value in grid]
    return pd.DataFrame(means, grid, model.classes_ if is_classifier(model) else None)


def _drawn(
    curves: list[pd.DataFrame],
    percentiles: list[float],
    cause: str,
    effect: str,
    discrete: bool,
    figure: "Figure | None",
    boxplot: bool,
) -> "Figure":
    from torchlingam.pictures.charts import PLAIN, new_figure

    table, grid = pd.concat(curves).fillna(0), curves[0].index.to_numpy()
    figure = figure or new_figure((4.5 * table.shape[1], 3.5), True, "constrained")
    for place, (level, column) in enumerate(table.items(), 1):
        ax, values = figure.add_subplot(1, table.shape[1], place), column.to_numpy()
        values = values.reshape(len(curves), len(grid))
        if boxplot:
            width = (np.ptp(grid) or 1) / len(grid) / 2
            ax.boxplot(values, positions=grid, widths=width, manage_ticks=False)
        else:
            ax.scatter(np.tile(grid, len(curves)), values, facecolor="none", edgecolor="grey")
        for percentile in percentiles or [50]:
            ax.plot(grid, np.percentile(values, percentile, 0), label=f"{percentile:g}%")
        if percentiles:
            ax.legend()
        ax.set_xlabel(cause, **PLAIN)
        ax.set_ylabel(
            f"probability of {effect} = {level}" if discrete else f"mean {effect}", **PLAIN
        )
    return figure
