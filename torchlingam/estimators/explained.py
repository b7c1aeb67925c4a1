"""The estimators that give each variable an equation, and so a residual."""

from abc import ABC
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from torchlingam.analysis.diagnostics import Diagnostics, diagnose, residual_log_p
from torchlingam.errors import check_range
from torchlingam.estimators.base import CausalEstimator, Fit, full_precision
from torchlingam.model.equations import EquationSystem
from torchlingam.model.mechanisms import Mechanism
from torchlingam.table.answers import table_like
from torchlingam.table.convert import TableLike
from torchlingam.table.gate import Table


class EquationEstimator(CausalEstimator, ABC):
    _mechanisms: Mapping[int, Mechanism]

    def _attributes(self, fit: Fit, X: TableLike) -> dict[str, Any]:
        return super()._attributes(fit, X) | {"_mechanisms": fit.equations.mechanisms}

    @property
    def _is_linear(self) -> bool:
        return self.graph_.weighted and not self._mechanisms

    def _system(self) -> EquationSystem:
        """A copy of the fitted equations."""
        return EquationSystem.of(self.graph_, self._table.mean, self._mechanisms)

    def _residual_columns(self, columns: Tensor) -> Tensor:
        with torch.no_grad():
            return self._system().to(columns.device).noise(columns)

    def _tested_residuals(self, table: Table) -> Tensor:
        return self._residual_columns(table.in_units())

    def residuals(self, X: TableLike) -> Any:
        """X minus its fitted values, in X's type. A DataFrame is matched by column name."""
        check_is_fitted(self)
        residuals = self._residual_columns(self._table.values_of(X))
        return table_like(residuals.T, X, self.graph_.labels)

    @full_precision
    def diagnose(self, X: TableLike, level: float = 0.05) -> Diagnostics:
        """Check the model's assumptions on its residuals. `level` is for each family of tests."""
        check_range("level", level, 0, 1)
        table, exogenous = self._like_fitted(X), self._constraints.exogenous()
        return diagnose(
            self._tested_residuals(table),
            self.graph_,
            table if self._is_linear else None,
            level,
            untested=np.outer(exogenous, exogenous),
        )

    @full_precision
    def get_error_independence_p_values(self, X: TableLike) -> NDArray[np.float64]:
        """lingam's matrix of HSIC p-values between residuals: uncorrected, with a zero diagonal."""
        residuals = self._tested_residuals(self._like_fitted(X))
        log_p = residual_log_p(residuals, not self._is_linear)
        return np.asarray(log_p.exp().fill_diagonal_(0).cpu().numpy())
