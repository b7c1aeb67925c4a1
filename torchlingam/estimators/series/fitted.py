"""What a fitted model of series can be asked."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from scipy import special
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from torchlingam.analysis.answers import Effect
from torchlingam.analysis.diagnostics import diagnose, residual_log_p
from torchlingam.analysis.effect import Question, answer
from torchlingam.analysis.effects import CONDITIONAL
from torchlingam.analysis.hidden import factor_scores
from torchlingam.analysis.impulse_response import largest_root, responses, sensitivity
from torchlingam.analysis.root_causes import ranking
from torchlingam.analysis.series_bootstrap import VARBootstrapResult
from torchlingam.analysis.series_checks import SeriesDiagnostics, with_series_checks
from torchlingam.constraints import Constraints
from torchlingam.edges import Array, Edges, GraphData, Kind, lagged_name
from torchlingam.errors import DataError, check_count, check_range, listing
from torchlingam.estimators.default.inner import InnerDefault
from torchlingam.estimators.fitted import full_precision
from torchlingam.estimators.series.dynamics import ROWS_PER_WEIGHT, Dynamics
from torchlingam.estimators.series.unrolled import (
    unrolled_coding,
    unrolled_graph,
    unrolled_table,
    unrolled_values,
)
from torchlingam.graph import CausalGraph
from torchlingam.model.replay import replayed, replayed_by_step
from torchlingam.model.structural_model import StructuralModel
from torchlingam.table.answers import array_like, in_library_of, table_like
from torchlingam.table.coding import Coding
from torchlingam.table.convert import TableLike, as_frame, is_list_of_tables
from torchlingam.table.device import Device
from torchlingam.table.series import Series, read_series
from torchlingam.table.windows import Windows, windows_of
from torchlingam.variables import Variable, Variables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN_RESPONSES = 12
# The unit root test allows for this many earlier changes, where the rows do.
_TESTED_LAGS = 4


class FittedSeries(BaseEstimator, ABC):
    device: Device
    graph_: CausalGraph
    residuals_: Any
    _dynamics: Dynamics
    _coding: Coding
    _roles: tuple[Hashable, Hashable]  # the columns of time and subject
    _spread: Array
    _kept: Windows
    _built: dict[str, InnerDefault]

    @abstractmethod
    def _windows(self, series: Series, dynamics: Dynamics) -> Windows:
        """With the columns that a fitted system's edges lead from."""

    @abstractmethod
    def _orders(self) -> tuple[int, int]:
        """The most lags allowed, of values and of errors."""

    @abstractmethod
    def _knowledge(self, variables: Variables, lags: int) -> tuple[Constraints, Any, Any]: ...

    def _later(self, X: TableLike) -> Series:
        check_is_fitted(self)
        return (
            X if isinstance(X, Series) else read_series(X, self.device, *self._roles, self._coding)
        )

    @property
    def _is_linear(self) -> bool:
        return self._dynamics.mechanisms == "linear" and not self._coding.levels

    @property
    def _static(self) -> InnerDefault:
        """The equations of one window, fitted on first use."""
        check_is_fitted(self)
        if "static" not in self._built:
            dynamics, kept = self._dynamics, self._kept
            table = unrolled_table(
                kept, unrolled_coding(self._coding, dynamics.lags, dynamics.moving)
            )
            given = unrolled_graph(
                dynamics.edges, kept.variables, len(kept.columns), bool(dynamics.factors)
            )
            self._built["static"] = InnerDefault.of(table, given, dynamics.mechanisms)
        return self._built["static"]

    @property
    def structural_model_(self) -> StructuralModel:
        """The equations of one step. Each earlier value is a variable, named as "pulse (t-1)"."""
        return self._static.structural_model_

    def windows(self, X: TableLike) -> pd.DataFrame:
        """For `structural_model_`: a row for each step and its past, less trends and cycles."""
        series, dynamics = self._later(X), self._dynamics
        windows = self._windows(series, dynamics)
        coding = unrolled_coding(self._coding, dynamics.lags, dynamics.moving)
        index = pd.Index(series.source.row_labels)[windows.ends]
        return coding.as_frame(unrolled_values(windows, coding).values, index)

    @full_precision
    def root_causes(self, X: TableLike, later: TableLike, target: Variable) -> pd.DataFrame:
        """As for a table. `later` needs a step more than there are lags, and keeps its trends.

        `share` is of the change that the target settles to.
        """
        check_is_fitted(self)
        dynamics, index, size = self._dynamics, self.graph_.index(target), len(self.graph_.names)
        if dynamics.moving:
            raise ValueError("A fit with earlier errors names no root cause. Use VARLiNGAM.")
        normal, after = (self._raw_windows(rows) for rows in (X, later))
        found, stack = self._static._compared(normal, after, size), dynamics.stack()
        shifts = found.noise[:size, found.normal :].mean(1) - found.noise[
            :size, : found.normal
        ].mean(1)
        parts = np.linalg.pinv(np.eye(size) - stack.sum(0))[index] * shifts.cpu().numpy()
        return ranking(found, index, np.asarray(stack.any(0)), parts / (parts.sum() or math.nan))

    def _raw_windows(self, X: TableLike) -> Tensor:
        series, lags = self._later(X), self._dynamics.lags
        if not len(ends := torch.from_numpy(series.ends(lags)).to(series.columns.device)):
            raise DataError(f"It needs {lags + 1} steps in a row with no gap.")
        return torch.cat([series.columns[:, ends - lag] for lag in range(lags + 1)])

    def impulse_response(self, steps: int) -> Any:
        """[h, i, j] is the change in i, h steps after a shock of one unit to j.

        For bands, use the `impulse_response` of the bootstrap's result.
        """
        return array_like(torch.from_numpy(self._responses(steps)), self.residuals_)

    def _responses(self, steps: int) -> Array:
        check_is_fitted(self)
        if any(levels.nominal for levels in self._coding.levels.values()):
            raise ValueError("A category has no unit to respond to. Use effect, with its values.")
        stack, end = self._whole_stack(), 1 + self._dynamics.lags
        return responses(stack[:end], steps, stack[end:])

    def _whole_stack(self) -> Array:
        return self._dynamics.unpruned(self._kept, self._barred(self._dynamics.lags)).stack()

    def variance_decomposition(self, steps: int) -> Any:
        """[h, i, j] is the share of the error in forecasting i, h steps ahead, that is due to j.

        Step 0 is the variance within a step, given the past.
        """
        found = self._responses(steps)
        parts = (found**2 * self._dynamics.errors(self._kept).var(-1).cpu().numpy()).cumsum(0)
        return array_like(torch.from_numpy(parts / parts.sum(-1, keepdims=True)), self.residuals_)

    def plot_impulse_response(
        self,
        steps: int = 10,
        resamples: VARBootstrapResult | None = None,
        *,
        pairs: Sequence[tuple[Variable, Variable]] | None = None,
        confidence: float = 0.95,
    ) -> "Figure":
        """Draw responses with matplotlib, with bands if there are `resamples` from `bootstrap`.

        `pairs` are (cause, effect). By default they are the 12 largest in standard deviations.
        """
        from torchlingam.pictures.charts import draw_responses

        return draw_responses(self._response_curves(steps, resamples, pairs, confidence))

    def _response_curves(
        self, steps: int, resamples: VARBootstrapResult | None, pairs: Any, confidence: float
    ) -> list[tuple[str, str, Any]]:
        found, names = self._responses(steps), self.graph_.names
        bands = () if resamples is None else resamples.impulse_response(steps, confidence)
        if pairs is None:
            sizes = np.abs(found).max(0) * self._spread / self._spread[:, None]
            others = sizes * (1 - np.eye(len(sizes)))
            sizes = others if others.any() else sizes
            cells = np.argsort(-sizes, None, kind="stable")[
                : min(_SHOWN_RESPONSES, (sizes > 0).sum())
            ]
            ends = [(cell % len(names), cell // len(names)) for cell in cells]
        else:
            ends = [
                (self.graph_.index(cause), self.graph_.index(effect)) for cause, effect in pairs
            ]
        return [(names[j], names[i], [a[:, i, j] for a in (found, *bands)]) for j, i in ends]

    @full_precision
    def effect(
        self,
        X: TableLike,
        cause: Variable,
        outcome: Variable,
        lag: int = 0,
        *,
        values: Sequence[Any] | None = None,
        confidence: float = 0.95,
    ) -> Effect:
        """How far one more unit of `cause`, at one step, moves `outcome` `lag` steps later.

        It follows every path, with a weight for every lag, however faint, refitted on X. The
        interval allows for a changing spread. `values` are two of the cause, from and to.
        """
        check_count("lag", lag, 0)
        check_range("confidence", confidence, 0, 1)
        check_is_fitted(self)
        graph, size = self.graph_, len(self._dynamics.order)
        j, i = graph.index(cause), graph.index(outcome)
        if i == j and lag == 0:
            raise ValueError(f"The cause and the effect are both {graph.names[i]!r}. Give a lag.")
        if values is not None or not self._is_linear or not (lag or self._dynamics.moving):
            return self._projected(X, j, i, lag, values, confidence)
        windows, dynamics = self._unpruned(X)
        dynamics, covariances = dynamics.refitted(windows)
        found, edges = responses(dynamics.stack()[: 1 + dynamics.lags], lag), dynamics.edges
        slopes = sensitivity(found, j, i, dynamics.lags)
        slopes = np.pad(slopes, ((0, 0), (0, dynamics.moving * size)))
        slopes = slopes[edges.effect, edges.lag * size + edges.cause]
        variance = sum(slopes[own] @ block @ slopes[own] for own, block in covariances)
        estimate = float(found[lag, i, j])
        margin = float(special.ndtri((1 + confidence) / 2)) * math.sqrt(variance)
        lower, upper, reason = estimate - margin, estimate + margin, ""
        touching = (slopes != 0) | (edges.effect == j)
        if len(doubtful := edges[(edges.kind == Kind.UNDECIDED) & touching]):
            ends = zip(doubtful.cause, doubtful.effect, strict=True)
            pairs = listing([f"{graph.names[a]} with {graph.names[b]}" for a, b in ends])
            reason = f"The data leave open the direction of {pairs}, so it may be larger, or zero."
            lower, upper = min(lower, 0.0), max(upper, 0.0)
        parents = edges[(edges.effect == j) & (edges.lag <= dynamics.lags)]
        adjusted: list[Variable] = [
            lagged_name(graph.names[v], k) for v, k in zip(parents.cause, parents.lag, strict=True)
        ]
        return Effect(graph.labels[j], graph.labels[i], estimate, lower, upper, adjusted, reason)

    def _projected(
        self, X: TableLike, j: int, i: int, lag: int, values: Any, confidence: float
    ) -> Effect:
        """The static effect, in a window so long that it holds both steps (Jorda, 2005)."""
        dynamics, size = self._dynamics, len(self._dynamics.order)
        if dynamics.moving:
            raise ValueError("A fit with earlier errors is linear, and takes no values.")
        windows = windows_of(self._later(X), dynamics.lags + lag, dynamics.frequencies)
        table, edges = (
            unrolled_table(windows, unrolled_coding(self._coding, dynamics.lags + lag)),
            dynamics.edges,
        )
        starts = edges.lag * size + edges.cause
        steps = [
            replace(
                edges, cause=starts + k * size, effect=edges.effect + k * size, lag=0 * edges.lag
            )
            for k in range(lag + 1)
        ]
        graph = CausalGraph.of(
            GraphData(table.variables, Edges.joined(steps), factors=dynamics.factors)
        )
        ends, never = (lag * size + j, i), np.zeros((len(table.names),) * 2, bool)
        never[ends] = lag > 0
        known = replace(Constraints.none(len(never)), forbidden_paths=never)
        question = Question(*ends, values and tuple(values), confidence, known, not self._is_linear)
        if dynamics.factors:  # those of the cause's step
            errors = dynamics.errors(
                replace(
                    windows,
                    columns=windows.columns[lag * size :],
                    scale=windows.scale[lag * size :],
                )
            )
            scores = factor_scores(errors, len(dynamics.factors))
            question = replace(
                question, hidden=lambda apart, _: scores([v - lag * size for v in apart])
            )
        found = answer(question, table, graph)
        return replace(found, cause=self.graph_.labels[j])

    @full_precision
    def summary(self, X: TableLike, confidence: float = 0.95) -> pd.DataFrame:
        """Least squares on X for each edge: weight, std_error, lower, upper and p_value.

        They are conditional on the graph, and allow for a changing spread.
        """
        check_range("confidence", confidence, 0, 1)
        dynamics, covariances = self._dynamics.refitted(
            self._windows(self._later(X), self._dynamics)
        )
        error: Array = np.empty(len(dynamics.edges))
        for own, block in covariances:
            error[own] = np.sqrt(block.diagonal())
        shown = dynamics.edges.lag <= dynamics.lags
        weight = np.where(self.graph_.edges().weight.isna(), np.nan, dynamics.edges.weight[shown])
        error = error[shown] + 0 * weight
        margin = special.ndtri((1 + confidence) / 2) * error
        table = self.graph_.edges().filter(["cause", "effect", "lag"])
        return table.assign(
            weight=weight,
            std_error=error,
            lower=weight - margin,
            upper=weight + margin,
            p_value=2 * special.ndtr(-np.abs(weight / error)),
        ).rename_axis(columns=CONDITIONAL)

    def _unpruned(self, X: TableLike) -> tuple[Windows, Dynamics]:
        """With as many of the allowed lags as the rows bear."""
        series, dynamics = self._later(X), self._dynamics
        borne = len(series.ends(self._orders()[0])) // ROWS_PER_WEIGHT // len(dynamics.order) - 1
        if not dynamics.moving:
            dynamics = dynamics._replace(lags=max(min(self._orders()[0], borne), dynamics.lags))
        windows = self._windows(series, dynamics)
        return windows, dynamics.unpruned(windows, self._barred(dynamics.lags))

    def _barred(self, lags: int) -> Any:
        return self._knowledge(self.graph_.variables, lags)[1]

    @full_precision
    def counterfactual(self, X: TableLike, do: Mapping[Variable, Any]) -> Any:
        """The same series with the same errors, had some values been set. It has X's type.

        Parameters
        ----------
        do : dict
            For a variable: one value for every row; or a value for each row, with NaN where it is
            left free; or a pandas Series of values for some of X's index.
        """
        if is_list_of_tables(X):
            parts = [self.counterfactual(part, do) for part in X]
            return parts if isinstance(X, list | tuple) else _stacked(parts)
        series, frame = self._later(X), as_frame(X)
        wanted = torch.full_like(series.columns, math.nan)
        for variable, given in do.items():
            index = self.graph_.index(variable)
            values = _for_each_row(index, self._coding, given, frame, len(series.positions))
            wanted[index] = wanted.new_tensor(values[series.positions])
        matrices = self._whole_stack()[: 1 + self._dynamics.lags]
        back = torch.from_numpy(series.positions.argsort()).to(wanted.device)
        if self._is_linear:
            after = replayed(series, matrices, wanted)
        else:
            windows, model = self._windows(series, self._dynamics), self.structural_model_
            rows = unrolled_values(windows, model.coding).columns(wanted.device)
            after = replayed_by_step(series, windows.ends, rows, model.equations, wanted)
        if frame is None or not self._coding.levels:
            return table_like(after.T[back], X, self.graph_.labels)
        same = (after == series.columns).T[back].cpu().numpy()
        changed = table_like(after.T[back], frame, self.graph_.labels)
        return in_library_of(self._coding.restored(changed, same, frame), X)

    @full_precision
    def diagnose(self, X: TableLike, level: float = 0.05) -> SeriesDiagnostics:
        """Check the residuals as for any estimator, and then for autocorrelation and unit roots."""
        check_range("level", level, 0, 1)
        series, dynamics = self._later(X), self._dynamics
        windows = self._windows(series, dynamics)
        if self._is_linear:
            errors = dynamics.errors(windows)
        else:
            table = unrolled_table(windows, self._static._table.coding)
            errors = self._static._tested_residuals(table)[: windows.variables]
        spare = 2 * len(series.ends(_TESTED_LAGS)) > max(len(windows.ends), 20 * _TESTED_LAGS)
        levels = windows_of(series, _TESTED_LAGS if spare else 1, dynamics.frequencies)
        root = largest_root(dynamics.stack()[: 1 + dynamics.lags])
        plain = diagnose(errors, self.graph_, None, level)
        return with_series_checks(plain, series, levels, errors, windows.ends, root, level)

    @full_precision
    def get_error_independence_p_values(self) -> Array:
        """lingam's matrix of HSIC p-values between errors: uncorrected, with a zero diagonal."""
        check_is_fitted(self)
        innovations = torch.as_tensor(self.residuals_).double().T
        errors = innovations - innovations.new_tensor(self.graph_.adjacency_matrix) @ innovations
        return np.asarray(residual_log_p(errors, False).exp().fill_diagonal_(0).cpu().numpy())


def _stacked(parts: list[Any]) -> Any:
    return torch.stack(parts) if isinstance(parts[0], Tensor) else np.stack(parts)


def _for_each_row(
    number: int, coding: Coding, given: Any, frame: pd.DataFrame | None, rows: int
) -> Array:
    variable = coding.variables.labels[number]
    if isinstance(given, pd.Series):
        index = pd.RangeIndex(rows) if frame is None else frame.index
        if len(absent := given.index.difference(index)):
            raise ValueError(f"The values for {variable!r} are at {absent[0]}, which is not a row.")
        given = given if given.index.equals(index) else given.reindex(index)
    if number in coding.levels and coding.levels[number].codes and not torch.is_tensor(given):
        given = coding.numbers(number, given)
    values = np.asarray(given.detach().cpu() if isinstance(given, Tensor) else given, float)
    if values.shape not in ((), (rows,)) or np.isinf(values).any():
        raise ValueError(
            f"Give {variable!r} one finite value, or one for each of the {rows:,} rows."
        )
    return np.broadcast_to(values, rows)
