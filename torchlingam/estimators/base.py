"""What all estimators share: names, results, and answers in the type of the question."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from torchlingam.errors import DataError, listing
from torchlingam.graph import CausalGraph
from torchlingam.graph.knowledge import read_knowledge
from torchlingam.ordering.constraints import Constraints, reachable
from torchlingam.table.assumptions import warn
from torchlingam.table.convert import TableLike, read_source
from torchlingam.table.device import resolve_device
from torchlingam.table.gate import Table, checked_extremes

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
    def _check_options(self) -> None:
        """Raise for a bad parameter, before the data are read."""

    def _constraints(self, names: Sequence[str]) -> Constraints:
        return read_knowledge(getattr(self, "prior_knowledge", None), names)

    def _warn_of_missing_paths(self, constraints: Constraints) -> None:
        if not constraints.required_paths.any():
            return
        names = self.graph_.names
        missing = constraints.required_paths & ~reachable(self.graph_.kinds() == 1)
        if paths := [f"{names[j]} -> {names[i]}" for i, j in np.argwhere(missing)]:
            warn(
                f"The prior knowledge requires a path {listing(paths)}, but the data show none. "
                "To keep an edge however weak, give it as one of PriorKnowledge's required_edges."
            )

    def _store_graph(self, table: Table, adjacency: Tensor, weighted: bool = True) -> None:
        self.n_features_in_ = len(table.names)
        self.feature_names_in_ = np.array(table.names, dtype=object)
        self.adjacency_matrix_ = like_input(adjacency, table.source.values)
        self.graph_ = CausalGraph(adjacency, table.names, weighted=weighted)
        self._fitted_on_names = table.source.named

    def _later_columns(self, X: TableLike) -> Tensor:
        """New data as (variables, rows) in the user's units, matched to the fitted variables."""
        check_is_fitted(self)
        names = self.graph_.names
        by_name = self._fitted_on_names or set(names) <= set(getattr(X, "columns", ()))
        source = read_source(X, names if by_name else None)
        if len(source.names) != len(names):
            raise DataError(
                f"The table has {len(source.names)} columns; the model was fitted on {len(names)}."
            )
        columns = source.columns(resolve_device(None, source))
        if columns.shape[1] > 0:
            checked_extremes(columns, source)
        return columns

    def _like_table(self, columns: Tensor, X: TableLike) -> Any:
        values = like_input(columns.T, X)
        if isinstance(X, pd.DataFrame):
            return pd.DataFrame(values, index=X.index, columns=self.graph_.names, copy=False)
        return values


def like_input(result: Tensor, data: TableLike) -> Any:
    """An ndarray, or for a Tensor a Tensor on its device, in its dtype but float32 at least."""
    if not isinstance(data, Tensor):
        return result.cpu().numpy()
    narrow = data.is_floating_point() and data.dtype != torch.float64
    return result.to(data.device, torch.float32 if narrow else torch.float64)
