"""What the estimators for a panel share. The one fit sees a row for each subject."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import fields
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from torchlingam.analysis.effects import upstream
from torchlingam.analysis.series_bootstrap import LongitudinalBootstrapResult
from torchlingam.constraints import Constraints
from torchlingam.dag import Mask
from torchlingam.errors import DataError, check_option
from torchlingam.estimators.base import Fit
from torchlingam.estimators.explained import EquationEstimator
from torchlingam.estimators.fitted import full_precision
from torchlingam.table.convert import Source, TableLike, is_list_of_tables
from torchlingam.table.panel import Panel, read_panel
from torchlingam.table.table import Table
from torchlingam.variables import Variable, Variables


class PanelEstimator(EquationEstimator, ABC):
    n_lags: int
    adjacency_matrices_: Any
    _panel: Panel  # with no rows
    _roles: tuple[Hashable, Hashable]
    _RESAMPLES = LongitudinalBootstrapResult

    @abstractmethod
    def _knowledge_of(self, wave: int) -> Constraints:
        """On the variables of `_columns_of`."""

    @full_precision
    def fit(
        self, X_list: TableLike, y: None = None, *, time: Hashable = None, subject: Hashable = None
    ) -> Self:
        """From a list of waves, each (subjects, variables), or from one table in long form.

        Parameters
        ----------
        time, subject : names of columns
            For the long form. In a list, DataFrames are matched by `subject` or by their index.
        """
        model, table = self._with_panel(X_list, time, subject)
        like = X_list[0] if is_list_of_tables(X_list) else X_list
        self.__dict__.update(model._attributes(model._fit(table), like))
        return self

    def _with_panel(self, X: TableLike, time: Hashable, subject: Hashable) -> tuple[Self, Table]:
        """A copy that knows the panel's shape, so that a failed fit leaves this one as it is."""
        self._check_options()
        panel = read_panel(X, time, subject)
        if len(panel.waves) <= self.n_lags:
            raise DataError(
                f"Too few waves: there are {len(panel.waves)}, and n_lags={self.n_lags} needs "
                f"{self.n_lags + 1}."
            )
        model = clone(self)
        model._panel, model._roles = panel._replace(source=panel.source.emptied()), (time, subject)
        return model, self._read(panel.source)

    def __sklearn_clone__(self) -> Self:
        model = super().__sklearn_clone__()
        if "_panel" in vars(self) and not hasattr(self, "graph_"):  # the bootstrap's own copy
            model._panel = self._panel
        return model

    def _columns_of(self, wave: int) -> np.ndarray:
        """Its own, and then those of each earlier wave that can act on it."""
        size = len(self._panel.coding.variables)
        return np.add.outer((wave - np.arange(self.n_lags + 1)) * size, np.arange(size)).ravel()

    def _read_knowledge(self, variables: Variables) -> Constraints:
        """With what time itself rules out."""
        size = len(self._panel.coding.variables)
        wave = np.arange(len(variables)) // size
        never = (wave[:, None] < wave) | (wave[:, None] < self.n_lags)
        np.fill_diagonal(never, False)
        masks = {f.name: never & f.name.startswith("forbidden") for f in fields(Constraints)}
        for number in range(self.n_lags, len(self._panel.waves)):
            columns, own = self._columns_of(number), self._knowledge_of(number)
            for name, mask in masks.items():
                mask[np.ix_(columns[:size], columns)] = getattr(own, name)[:size]
        return Constraints(**masks)

    def _attributes(self, fit: Fit, X: TableLike) -> dict[str, Any]:
        return super()._attributes(fit, X) | {"_panel": self._panel, "_roles": self._roles}

    def _upstream(self) -> Mask:
        return upstream(self.graph_, None)

    def wide(self, X_list: TableLike) -> Any:
        """A panel with a row for each subject, as `structural_model_` and `residuals` take it."""
        check_is_fitted(self)
        source = read_panel(X_list, *self._roles, self._panel).source
        if isinstance(source.values, torch.Tensor):
            return source.values
        return pd.DataFrame(source.values, pd.Index(source.row_labels), source.names)

    def _like_fitted(self, X: TableLike) -> Table:
        return super()._like_fitted(self._widened(X))

    def _as_source(self, X: TableLike) -> Source:
        return super()._as_source(self._widened(X))

    def _widened(self, X: TableLike) -> TableLike:
        check_is_fitted(self)
        is_wide = not is_list_of_tables(X) and (
            isinstance(X, Table | Source)
            or not isinstance(X, pd.DataFrame)
            or self.graph_.names[0] in X
        )
        return X if is_wide else self.wide(X)

    def estimate_total_effect(  # type: ignore[override]
        self, X_t: TableLike, from_t: int, from_index: Variable, to_t: int, to_index: Variable
    ) -> float:
        """The estimate of `effect`, with the waves given by their positions."""
        check_is_fitted(self)
        variables, waves = self._panel.coding.variables, range(len(self._panel.waves))
        check_option("from_t", from_t, waves)
        check_option("to_t", to_t, waves)
        cause = from_t * len(variables) + variables.index(from_index)
        return super().estimate_total_effect(
            X_t, cause, to_t * len(variables) + variables.index(to_index)
        )

    @full_precision
    def bootstrap(
        self,
        X_list: TableLike,
        n_sampling: int = 1000,
        start_from_t: int | None = None,
        *,
        time: Hashable = None,
        subject: Hashable = None,
        random_state: int | None = None,
        n_jobs: int | None = None,
    ) -> LongitudinalBootstrapResult:
        """Fit random halves of the subjects. `start_from_t` is lingam's; every wave is fitted."""
        if hasattr(self, "graph_") and time is None and subject is None:
            time, subject = self._roles
        model, table = self._with_panel(X_list, time, subject)
        plain = model._bootstrap(table, n_sampling, random_state, n_jobs)
        return self._RESAMPLES(plain, model._panel.coding.variables, self.n_lags)
