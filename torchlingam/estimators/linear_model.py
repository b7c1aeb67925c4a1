"""What any fitted linear model offers: intercepts, residuals, effects and standard errors."""

import math
from typing import Any

import pandas as pd
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from torchlingam.analysis import effects
from torchlingam.errors import check_option
from torchlingam.estimators.base import ResidualEstimator, like_input
from torchlingam.ordering.constraints import Constraints
from torchlingam.table.assumptions import warn
from torchlingam.table.convert import TableLike, as_frame
from torchlingam.table.gate import Table
from torchlingam.variables import Variable


class LinearModel(ResidualEstimator):
    def _store_weights(self, table: Table, weights: Tensor, constraints: Constraints) -> None:
        adjacency = weights.mul_(table.scale[:, None]).div_(table.scale)
        self._store_graph(table, adjacency, constraints)
        intercept = table.mean - adjacency.nan_to_num(0) @ table.mean
        self.intercept_ = like_input(intercept, table.source.values)
        self._mean = table.mean.cpu()

    def _residual_columns(self, X: TableLike) -> Tensor:
        columns = self._later_columns(X)
        columns -= self._mean.to(columns.device)[:, None]
        adjacency = torch.tensor(self.graph_.adjacency_matrix, device=columns.device).nan_to_num_(0)
        return columns.addmm(adjacency, columns, alpha=-1)

    def _linear_table(self, X: TableLike) -> Table:
        return self._later_table(X)

    def total_effects(self, X: TableLike | None = None, method: str | None = None) -> Any:
        """Entry [i, j] is the change in i when j is moved by one, through all paths.

        It is NaN where a hidden cause leaves it unknown. The result has X's type; for a DataFrame,
        or with no X, it has effects as rows and causes as columns.

        Parameters
        ----------
        method : {"regression", "paths"}, optional
            "regression", the default if X is given, regresses on the cause and its parents in X.
            "paths" sums the products of the fitted weights, and does not read X.
        """
        matrix = self._total_effects(X, method)
        if X is None or as_frame(X) is not None:
            names = pd.Index(self.graph_.labels, tupleize_cols=False)
            return pd.DataFrame(matrix.cpu().numpy(), names.rename("effect"), names.rename("cause"))
        return like_input(matrix, X)

    def estimate_total_effect(
        self, X: TableLike, from_index: Variable, to_index: Variable, method: str = "regression"
    ) -> float:
        """One entry of `total_effects`. Variables are names or column indices."""
        check_is_fitted(self)
        cause, effect = self.graph_.index(from_index), self.graph_.index(to_index)
        first, second = self.graph_.names[cause], self.graph_.names[effect]
        if cause == effect:
            raise ValueError(f"The cause and the effect are both {first!r}.")
        value = float(self._total_effects(X, method)[effect, cause])
        if math.isnan(value):
            warn(f"A hidden cause leaves the effect of {first!r} on {second!r} unknown.")
        elif self._known.forbidden_paths[effect, cause]:
            return value
        elif effects.upstream(self.graph_, getattr(self, "causal_order_", None))[effect, cause]:
            warn(f"{second!r} comes before {first!r} in the causal order, so the effect is zero.")
        return value

    def _total_effects(self, X: TableLike | None, method: str | None) -> Tensor:
        check_is_fitted(self)
        method = method or ("paths" if X is None else "regression")
        check_option("method", method, ("regression", "paths"))
        if method == "paths":
            return torch.from_numpy(effects.along_paths(self.graph_))
        upstream = effects.upstream(self.graph_, getattr(self, "causal_order_", None))
        impossible = upstream | self._known.forbidden_paths
        return effects.by_regression(
            self._later_table(self._rows_as_fitted(X)), self.graph_, impossible
        )

    def summary(self, X: TableLike, confidence: float = 0.95) -> pd.DataFrame:
        """Least squares on X for each edge: weight, std_error, lower, upper and p_value.

        They are conditional on the graph, so they leave out the doubt in choosing it. `bootstrap`
        includes that.
        """
        return effects.edge_summary(
            self._later_table(self._rows_as_fitted(X)), self.graph_, confidence
        )
