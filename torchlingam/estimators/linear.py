"""What the linear estimators share: weights for an order, intercepts and residuals."""

from abc import ABC, abstractmethod
from typing import Any, Self

import torch
from torch import Tensor

from torchlingam.errors import check_option
from torchlingam.estimators.base import CausalEstimator, like_input
from torchlingam.regression.linear import CRITERIA, edge_weights
from torchlingam.table.convert import TableLike
from torchlingam.table.device import Device
from torchlingam.table.gate import Table, read_table


class LinearEstimator(CausalEstimator, ABC):
    criterion: str
    device: Device

    @abstractmethod
    def _order(self, table: Table) -> Tensor: ...

    def fit(self, X: TableLike, y: None = None) -> Self:
        """Find the graph of X, a DataFrame, ndarray or Tensor of shape (rows, variables)."""
        check_option("criterion", self.criterion, CRITERIA)
        self._check_options()
        table = read_table(X, self.device)
        order = self._order(table)
        weights = edge_weights(table.factor[None], order[None], table.rows, self.criterion)[0]
        adjacency = weights * table.scale[:, None] / table.scale

        self._store_graph(table, adjacency)
        self.causal_order_: list[int] = order.tolist()
        self.intercept_ = like_input(table.mean - adjacency @ table.mean, X)
        self._mean = table.mean.cpu()
        return self

    def residuals(self, X: TableLike) -> Any:
        """X minus its fitted values, in X's type. A DataFrame is matched by column name."""
        columns = self._later_columns(X)
        columns -= self._mean.to(columns.device)[:, None]
        adjacency = torch.tensor(self.graph_.adjacency_matrix, device=columns.device)
        return self._like_table(columns.addmm(adjacency, columns, alpha=-1), X)
