"""What the nonlinear estimators share: a regressor, and the functions that it fitted."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from torchlingam.estimators.base import ResidualEstimator, full_precision
from torchlingam.ordering.constraints import Constraints
from torchlingam.regression.nonlinear.base import Regressor, Task
from torchlingam.regression.nonlinear.bases import basis_size
from torchlingam.regression.nonlinear.choice import regressor_factory
from torchlingam.table.canonical import column_order, row_order, seed_from
from torchlingam.table.convert import TableLike
from torchlingam.table.device import check_memory
from torchlingam.table.gate import Table
from torchlingam.variables import Variable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A variable's kernel features, twice over, and its spline values.
_BYTES_PER_CELL = 2 * 32 * 4 + 4 * 16 + 48
_BACKGROUND_ROWS = 100


class AdditiveEstimator(ResidualEstimator, ABC):
    regressor: Any
    random_state: int | None

    @abstractmethod
    def _search(
        self, regressor: Regressor, constraints: Constraints, numbers: list[int], names: list[str]
    ) -> NDArray[np.float64]:
        """The adjacency matrix. Everything is in the search's own numbering, in which variable i
        is the user's column `numbers[i]`."""

    @full_precision
    def fit(self, X: TableLike, y: None = None) -> Self:
        """Find the graph of X, a DataFrame, ndarray or Tensor of shape (rows, variables)."""
        self._check_options()
        seed = seed_from(self.random_state)
        bind = regressor_factory(self.regressor, seed)
        table = self._read(X)
        constraints = self._constraints(table.labels)
        _check_size(table)

        numbers = column_order(table.columns).tolist()
        columns = table.columns[numbers]
        regressor = bind(columns[:, row_order(columns, seed)])
        del columns
        names = [table.names[number] for number in numbers]
        found = self._search(regressor, constraints.renumbered(numbers), numbers, names)

        tasks = [Task.of(i, np.flatnonzero(row == 1).tolist()) for i, row in enumerate(found)]
        tasks = [task for task in tasks if task.predictors]
        self._functions = {
            numbers[task.target]: ([numbers[j] for j in task.predictors], function)
            for task, function in zip(
                tasks, regressor.functions(tasks) if tasks else [], strict=True
            )
        }
        places = np.argsort(numbers)
        self._mean, self._scale = table.mean.cpu(), table.scale.cpu()
        self._range = table.columns.amin(-1).cpu(), table.columns.amax(-1).cpu()
        self._background = regressor.columns[places, :_BACKGROUND_ROWS].cpu()
        self._store_graph(
            table, torch.from_numpy(found[np.ix_(places, places)]), constraints, weighted=False
        )
        return self

    def _residual_columns(self, X: TableLike) -> Tensor:
        columns = self._later_columns(X)
        mean, scale = (part.to(columns.device)[:, None] for part in (self._mean, self._scale))
        residuals = columns.sub_(mean).div_(scale).clone()
        for effect, (causes, function) in self._functions.items():
            residuals[effect] -= function(columns[causes], columns[effect])
        return residuals.mul_(scale)

    def edge_shape(self, cause: Variable, effect: Variable, points: int = 100) -> pd.Series:
        """The effect's fitted value over the cause's range, averaged over its other parents."""
        check_is_fitted(self)
        j, i = self.graph_.index(cause), self.graph_.index(effect)
        names = self.graph_.labels
        causes, function = self._functions.get(i, ([], None))
        if function is None or j not in causes:
            raise ValueError(f"The graph has no edge from {names[j]!r} to {names[i]!r}.")
        grid = torch.linspace(self._range[0][j], self._range[1][j], points, dtype=torch.float64)
        inputs = self._background[causes, None].repeat(1, points, 1)
        inputs[causes.index(j)] = grid[:, None]
        curve = function(inputs.flatten(1), None).view(points, -1).mean(-1)
        index = pd.Index((grid * self._scale[j] + self._mean[j]).numpy(), name=names[j])
        return pd.Series((curve * self._scale[i] + self._mean[i]).numpy(), index, name=names[i])

    def plot_edge(self, cause: Variable, effect: Variable, ax: Any = None) -> "Figure":
        """Draw `edge_shape` with matplotlib, and return the figure."""
        from torchlingam.graph.charts import draw_shape

        return draw_shape(self.edge_shape(cause, effect), ax)


def _check_size(table: Table) -> None:
    variables, rows = table.columns.shape
    need = _BYTES_PER_CELL * variables * rows + 3 * 8 * (variables * basis_size(rows)) ** 2
    job = f"A nonlinear fit on {rows:,} rows by {variables:,} variables"
    check_memory(need, table.columns.device, job)
