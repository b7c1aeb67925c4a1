"""What all estimators share: names, resampling, and answers in the type of the question."""

import contextlib
import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self, TypeVar, cast

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from torchlingam.analysis.bootstrap import run_bootstrap
from torchlingam.analysis.bootstrap_result import BootstrapResult
from torchlingam.analysis.diagnostics import Diagnostics, diagnose, residual_log_p
from torchlingam.analysis.effects import correlated_noise
from torchlingam.analysis.resamples import Resample, ResamplePlan
from torchlingam.errors import (
    DataError,
    PriorKnowledgeError,
    check_count,
    check_option,
    check_range,
    listing,
)
from torchlingam.estimators.progress import Progress, progress_bar
from torchlingam.graph import CausalGraph
from torchlingam.graph.knowledge import read_knowledge
from torchlingam.ordering.constraints import Constraints, reachable
from torchlingam.regression.nonlinear.external import is_pygam
from torchlingam.table.assumptions import silenced, warn
from torchlingam.table.canonical import seed_from
from torchlingam.table.convert import Source, TableLike, as_frame, read_source
from torchlingam.table.device import Device, resolve_device
from torchlingam.table.gate import Table, checked_extremes, read_table
from torchlingam.variables import Variable, Variables

Method = TypeVar("Method", bound=Callable[..., Any])


def full_precision(method: Method) -> Method:
    """Keep the caller's autocast away from the float32 products inside."""

    @functools.wraps(method)
    def wrapped(*arguments: Any, **options: Any) -> Any:
        with contextlib.ExitStack() as stack:
            for kind in ("cpu", "cuda"):
                if torch.is_autocast_enabled(kind):
                    stack.enter_context(torch.autocast(kind, enabled=False))
            return method(*arguments, **options)

    return cast(Method, wrapped)


class CausalEstimator(BaseEstimator):
    device: Device
    progress: Progress

    def __sklearn_clone__(self) -> Self:
        # scikit-learn's own rule would empty a pygam model's list of terms.
        parameters = self.get_params(deep=False).items()
        return type(self)(
            **{k: deepcopy(v) if is_pygam(v) else clone(v, safe=False) for k, v in parameters}
        )

    def _check_options(self) -> None:
        """Raise for a bad parameter, before the data are read."""

    def _warn_if_set(self, options: Sequence[str], setting: str) -> None:
        """For options that have no effect under the present `setting`."""
        defaults = inspect.signature(type(self)).parameters
        for name in options:
            if (value := getattr(self, name)) != defaults[name].default:
                warn(f"{name}={value!r} has no effect with {setting}.", UserWarning)

    def _check_independence_options(self, of_hsic: Sequence[str]) -> None:
        independence = getattr(self, "independence", None)
        check_option("independence", independence, ("hsic", "fcorr"))
        unused = ["ind_corr"] if independence == "hsic" else of_hsic
        self._warn_if_set(unused, f"independence={independence!r}")

    def _read(self, X: TableLike) -> Table:
        return read_table(X, self.device)

    def _constraints(self, labels: Sequence[Variable]) -> Constraints:
        return read_knowledge(getattr(self, "prior_knowledge", None), Variables(labels))

    def _check_paths(self, graph: CausalGraph, constraints: Constraints) -> None:
        if not constraints:
            return
        names, paths = graph.names, reachable(graph.parents())

        def listed(mask: NDArray[np.bool_]) -> str:
            return listing([f"{names[j]} -> {names[i]}" for i, j in np.argwhere(mask)])

        if (missing := constraints.required_paths & ~paths).any():
            warn(
                f"The prior knowledge requires a path {listed(missing)}, but the data show none. "
                "To keep an edge however weak, give it as one of PriorKnowledge's required_edges."
            )
        if (present := constraints.forbidden_paths & paths).any():
            raise PriorKnowledgeError(
                f"The data call for a path {listed(present)}, which the prior knowledge forbids. "
                f"{type(self).__name__} can keep to forbidden edges and tiers, but not to this."
            )

    def _store_graph(
        self, table: Table, adjacency: Tensor, constraints: Constraints, weighted: bool = True
    ) -> None:
        graph = CausalGraph(adjacency, table.labels, weighted=weighted)
        self._check_paths(graph, constraints)
        if constraints:
            parents = torch.tensor(graph.parents(), device=table.factor.device)
            graph.correlated = [(i, j) for i, j in correlated_noise(table, parents, constraints)]
        self._known = constraints
        self.n_features_in_ = len(table.names)
        self.feature_names_in_ = np.array(table.names, dtype=object)
        self.adjacency_matrix_ = like_input(adjacency, table.source.values)
        self.graph_ = graph
        self._fitted_on_names = table.source.labels is not None

    @full_precision
    def bootstrap(
        self,
        X: TableLike,
        n_sampling: int = 1000,
        *,
        random_state: int | None = None,
        n_jobs: int | None = None,
    ) -> BootstrapResult:
        """Fit `n_sampling` resamples of X. This model is left as it is, and need not be fitted.

        Repeated rows would fake dependence in a kernel test, so a method that uses one takes random
        halves of the rows instead.

        Parameters
        ----------
        random_state : int, optional
            Defaults to the model's own.
        n_jobs : int, optional
            Passed to joblib. It does not change the result. The kernels are threaded already, so it
            serves clusters, and regressors that run on one thread.
        """
        check_count("n_sampling", n_sampling, 1)
        self._check_options()
        model = clone(self).set_params(progress=False)
        source = self._later_source(X) if hasattr(self, "graph_") else read_source(X)
        model, table, positions = model._for_resampling(source)
        source = table.source
        if not table.columns.is_cpu:  # so that the rows cross the bus once, not once a resample
            values = table.columns * table.scale[:, None] + table.mean[:, None]
            source = replace(source, values=values.T)
        seed = getattr(self, "random_state", None) if random_state is None else random_state
        plan = ResamplePlan.of(
            table, n_sampling, seed_from(seed), model._subsamples(table), positions
        )
        with progress_bar(self.progress, n_sampling, "Resampling") as step:
            return run_bootstrap(
                model._fit_resamples, source, plan, model._at_once(table), n_jobs, step
            )

    def _for_resampling(
        self, source: Source
    ) -> tuple["CausalEstimator", Table, NDArray[np.int64] | None]:
        """What fits each resample, the table to draw from, and its rows' positions in `source`."""
        table = self._read(source)
        self._constraints(table.labels)
        return self, table, None

    def _subsamples(self, table: Table) -> bool:
        return True

    def _at_once(self, table: Table) -> int:
        return 4

    def _fit_resamples(self, source: Source, rows: NDArray[np.int64]) -> list[Resample | str]:
        """For (resamples, rows) row numbers, each fit or the reason that it failed."""
        results: list[Resample | str] = []
        for own in rows:
            try:
                with silenced():
                    model = clone(self).fit(source.take(own))
                results.append(Resample.of(model.graph_, getattr(model, "causal_order_", None)))
            except (DataError, PriorKnowledgeError) as error:
                results.append(str(error))
        return results

    def _later_source(self, X: TableLike) -> Source:
        """New data, matched to the fitted variables."""
        check_is_fitted(self)
        names = self.graph_.names
        frame = as_frame(X)
        by_name = frame is not None and (self._fitted_on_names or set(names) <= set(frame))
        source = read_source(frame, names) if by_name else read_source(X)
        if len(source.names) != len(names):
            raise DataError(
                f"The table has {len(source.names)} columns; the model was fitted on {len(names)}."
            )
        return replace(source, names=names, labels=self.graph_.labels)

    def _rows_as_fitted(self, X: TableLike) -> Source:
        """Less the rows that the fit would set aside."""
        return self._later_source(X)

    def _later_table(self, X: TableLike) -> Table:
        with silenced():
            return self._read(self._later_source(X))

    def _later_columns(self, X: TableLike) -> Tensor:
        """(variables, rows) in the user's units, with no need for many rows."""
        source = self._later_source(X)
        columns = source.columns(resolve_device(self.device, source))
        if columns.shape[1] > 0:
            checked_extremes(columns, source)
        return columns


class ResidualEstimator(CausalEstimator, ABC):
    """A model that gives each variable an equation, and so a residual."""

    @abstractmethod
    def _residual_columns(self, X: TableLike) -> Tensor: ...

    def _linear_table(self, X: TableLike) -> Table | None:
        return None

    def residuals(self, X: TableLike) -> Any:
        """X minus its fitted values, in X's type. A DataFrame is matched by column name."""
        values = like_input(self._residual_columns(X).T, X)
        if (frame := as_frame(X)) is not None:
            return pd.DataFrame(values, index=frame.index, columns=self.graph_.labels, copy=False)
        return values

    @full_precision
    def diagnose(self, X: TableLike, level: float = 0.05) -> Diagnostics:
        """Check the model's assumptions on its residuals. `level` is for each family of tests."""
        check_range("level", level, 0, 1)
        X = self._rows_as_fitted(X)
        residuals, background = self._residual_columns(X), self._known.exogenous()
        return diagnose(
            residuals,
            self.graph_,
            self._linear_table(X),
            level,
            untested=np.outer(background, background),
        )

    @full_precision
    def get_error_independence_p_values(self, X: TableLike) -> NDArray[np.float64]:
        """lingam's matrix of HSIC p-values between residuals: uncorrected, with a zero diagonal."""
        residuals = self._residual_columns(self._rows_as_fitted(X))
        log_p = residual_log_p(residuals, not self.graph_.weighted)
        return np.asarray(log_p.exp().fill_diagonal_(0).cpu().numpy())


def like_input(result: Tensor, data: TableLike) -> Any:
    """An ndarray, or for a Tensor a Tensor on its device, in its dtype but float32 at least."""
    if not isinstance(data, Tensor):
        return result.cpu().numpy()
    narrow = data.is_floating_point() and data.dtype != torch.float64
    return result.to(data.device, torch.float32 if narrow else torch.float64)
