"""The estimators that give each variable an equation, and so a residual."""

from abc import ABC
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from torchlingam.analysis import effects
from torchlingam.analysis.diagnostics import Diagnostics, diagnose, residual_log_p
from torchlingam.analysis.hidden import without_factors
from torchlingam.errors import check_option, check_range
from torchlingam.estimators.base import CausalEstimator
from torchlingam.estimators.fitted import full_precision
from torchlingam.likelihoods.mechanisms import AdditiveNoise
from torchlingam.table.answers import array_like, table_like
from torchlingam.table.any_size import values_of
from torchlingam.table.assumptions import warn
from torchlingam.table.convert import TableLike, as_frame
from torchlingam.table.sampling import RowKeys, least
from torchlingam.table.table import Table
from torchlingam.variables import Variable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BACKGROUND_ROWS = 100


class EquationEstimator(CausalEstimator, ABC):
    @property
    def _is_linear(self) -> bool:
        return not self._is_curved

    def _tested_residuals(self, table: Table) -> Tensor:
        """Each variable's noise, which the model takes to be independent."""
        columns = table.source.with_groups(table.in_units()[:, : table.rows])
        with torch.no_grad():
            noise = self._system().to(columns.device).drawn_noise(columns)
        noise, factors = (
            self._own_noise(noise, columns)[: len(table.names)],
            self.graph_.data.factors,
        )
        return without_factors(noise, len(factors)) if factors else noise

    def residuals(self, X: TableLike) -> Any:
        """X minus its fitted values, in X's type. A DataFrame is matched by column name."""
        check_is_fitted(self)
        columns = values_of(self._table, X)
        with torch.no_grad():
            equations = self._system().to(columns.device)
            residuals = equations.noise(columns)[: len(self.graph_.names)]
            for variable, mechanism in self._mechanisms.items():
                if not isinstance(mechanism, AdditiveNoise):
                    residuals[variable] = columns[variable] - equations.mean(variable, columns)
        return table_like(residuals.T, X, self.graph_.labels)

    @full_precision
    def diagnose(self, X: TableLike, level: float = 0.05) -> Diagnostics:
        """Check the model's assumptions on its residuals. `level` is for each family of tests."""
        check_range("level", level, 0, 1)
        table, exogenous = self._like_fitted(X), self._constraints.exogenous()
        return diagnose(
            self._tested_residuals(table),
            self.graph_,
            table if self._is_linear and table.is_plain else None,
            level,
            untested=np.outer(exogenous, exogenous),
        )

    @full_precision
    def get_error_independence_p_values(self, X: TableLike) -> NDArray[np.float64]:
        """lingam's matrix of HSIC p-values between residuals: uncorrected, with a zero diagonal."""
        residuals = self._tested_residuals(self._like_fitted(X))
        log_p = residual_log_p(residuals, not self._is_linear)
        return np.asarray(log_p.exp().fill_diagonal_(0).cpu().numpy())

    def total_effects(self, X: TableLike | None = None, method: str | None = None) -> Any:
        """Entry [i, j] is the change in i when j is moved by one, through all paths.

        It is NaN where a hidden cause leaves it unknown. The result has X's type; for a DataFrame,
        or with no X, it has effects as rows and causes as columns.

        Parameters
        ----------
        method : {"regression", "paths"}, optional
            "regression", the default if X is given, regresses on the cause and its parents in X.
            "paths" sums the products of a linear model's weights, and does not read X. With no X,
            any other model regresses on a sample of the rows that it was fitted on.
        """
        matrix = self._total_effects(X, method)
        if X is None or as_frame(X) is not None:
            labels = pd.Index(self.graph_.labels, tupleize_cols=False)
            return pd.DataFrame(
                matrix.cpu().numpy(), labels.rename("effect"), labels.rename("cause")
            )
        return array_like(matrix, X)

    def estimate_total_effect(
        self, X: TableLike, from_index: Variable, to_index: Variable, method: str = "regression"
    ) -> float:
        """One entry of `total_effects`. `effect` also gives an interval."""
        check_is_fitted(self)
        check_option("method", method, ("regression", "paths"))
        cause, outcome = self.graph_.index(from_index), self.graph_.index(to_index)
        found = self.effect(X, from_index, to_index)
        if found.reason and not self._constraints.forbidden_paths[outcome, cause]:
            warn(found.reason)
        return float(self._total_effects(X, method, [cause])[outcome, cause])

    @full_precision
    def _total_effects(self, X: TableLike | None, method: str | None, causes: Any = None) -> Tensor:
        check_is_fitted(self)
        method = method or ("paths" if X is None and self._is_linear else "regression")
        check_option("method", method, ("regression", "paths"))
        if method == "paths":
            if not self._is_linear:
                raise ValueError("Only a linear model's weights multiply. Use method='regression'.")
            return torch.from_numpy(effects.along_paths(self.graph_))
        table = self._like_fitted(self._table.source.holding(self._kept) if X is None else X)
        impossible = np.logical_or(self._upstream(), self._constraints.forbidden_paths)
        return effects.by_regression(
            table, self.graph_, impossible, self._is_curved, causes, self._hidden
        )

    def edge_shape(self, cause: Variable, effect: Variable, points: int = 100) -> pd.Series:
        """The effect's fitted value over the cause's range, averaged over its other parents."""
        check_is_fitted(self)
        j, i = self.graph_.index(cause), self.graph_.index(effect)
        names, table = self.graph_.labels, self._table
        if not self.graph_.parents()[i, j]:
            raise ValueError(f"The graph has no edge from {names[j]!r} to {names[i]!r}.")
        grid = np.linspace(table.low[j].item(), table.high[j].item(), points)
        grid = grid * table.scale[j].item() + table.mean[j].item()
        index = pd.Index(grid, name=names[j])
        if (levels := table.source.levels.get(j)) is not None:
            grid, points = np.array(levels.values), len(levels.values)
            index = pd.Index(levels.labels(), object, name=names[j])
        kept, rows = self._kept.cpu(), self._kept.shape[1]
        standard = (kept[: len(names)] - table.mean[:, None]) / table.scale[:, None]
        background = least(RowKeys()(standard.square().sum(0)), 1)[: min(_BACKGROUND_ROWS, rows)]
        inputs = kept[:, None, background].repeat(1, points, 1)
        inputs[j] = torch.from_numpy(grid)[:, None]
        with torch.no_grad():
            curve = self._system().mean(i, inputs.flatten(1)).view(points, -1).mean(-1)
        return pd.Series(curve.numpy(), index, name=names[i])

    def plot_edge(self, cause: Variable, effect: Variable, ax: Any = None) -> "Figure":
        """Draw `edge_shape` with matplotlib, and return the figure."""
        from torchlingam.pictures.charts import draw_shape

        return draw_shape(self.edge_shape(cause, effect), ax)
