"""What the nonlinear estimators share: a regressor, and the functions that it fitted."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from torchlingam.constraints import Constraints
from torchlingam.estimators.base import Equations, Fit
from torchlingam.estimators.explained import EquationEstimator
from torchlingam.estimators.traits import Traits
from torchlingam.model.mechanisms import AdditiveNoise
from torchlingam.regressors.choice import regressor_factory
from torchlingam.regressors.interface import Regressor, Task
from torchlingam.regressors.spline_bases import basis_size
from torchlingam.search.structure import Structure
from torchlingam.table.convert import TableLike
from torchlingam.table.device import check_memory
from torchlingam.table.gate import Table
from torchlingam.variables import Variable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A variable's kernel features, twice over, and its spline values.
_BYTES_PER_CELL = 2 * 32 * 4 + 4 * 16 + 48
_BACKGROUND_ROWS = 100


class AdditiveEstimator(EquationEstimator, ABC):
    regressor: Any
    random_state: int | None
    _background: Tensor

    @abstractmethod
    def _search_with(
        self, regressor: Regressor, constraints: Constraints, names: list[str]
    ) -> Structure: ...

    @property
    def _traits(self) -> Traits:
        return Traits(repeated_rows=False)

    def _check_options(self) -> None:
        regressor_factory(self.regressor, self._seed)

    def _search(self, table: Table, constraints: Constraints) -> Structure:
        _check_size(table)
        regressor = regressor_factory(self.regressor, self._seed)(table.shuffled(self._seed))
        found = self._search_with(regressor, constraints, table.names)
        parents = found.possible_parents().cpu().numpy()
        tasks = [Task.of(i, np.flatnonzero(row).tolist()) for i, row in enumerate(parents)]
        tasks = [task for task in tasks if task.predictors]
        fitted = zip(tasks, regressor.functions(tasks) if tasks else [], strict=True)
        return replace(found, functions={t.target: (list(t.predictors), f) for t, f in fitted})

    def _equations(self, table: Table, structure: Structure, constraints: Constraints) -> Equations:
        mean, scale = table.mean.cpu(), table.scale.cpu()
        mechanisms = {
            effect: AdditiveNoise(causes, f, mean[[*causes, effect]], scale[[*causes, effect]])
            for effect, (causes, f) in structure.functions.items()
        }
        return replace(super()._equations(table, structure, constraints), mechanisms=mechanisms)

    def _attributes(self, fit: Fit, X: TableLike) -> dict[str, Any]:
        table = fit.table
        sample = table.shuffled(self._seed)[:, :_BACKGROUND_ROWS]
        background = torch.addcmul(table.mean[:, None], sample, table.scale[:, None])
        return super()._attributes(fit, X) | {"_background": background.cpu()}

    def edge_shape(self, cause: Variable, effect: Variable, points: int = 100) -> pd.Series:
        """The effect's fitted value over the cause's range, averaged over its other parents."""
        check_is_fitted(self)
        j, i = self.graph_.index(cause), self.graph_.index(effect)
        names, table, mechanism = self.graph_.labels, self._table, self._mechanisms.get(i)
        if mechanism is None or j not in mechanism.parents:
            raise ValueError(f"The graph has no edge from {names[j]!r} to {names[i]!r}.")
        grid = np.linspace(table.low[j].item(), table.high[j].item(), points)
        grid = grid * table.scale[j].item() + table.mean[j].item()
        inputs = self._background[mechanism.parents, None].repeat(1, points, 1)
        inputs[mechanism.parents.index(j)] = torch.from_numpy(grid)[:, None]
        with torch.no_grad():
            curve = mechanism.mean(inputs.flatten(1)).view(points, -1).mean(-1)
        return pd.Series(curve.numpy(), pd.Index(grid, name=names[j]), name=names[i])

    def plot_edge(self, cause: Variable, effect: Variable, ax: Any = None) -> "Figure":
        """Draw `edge_shape` with matplotlib, and return the figure."""
        from torchlingam.pictures.charts import draw_shape

        return draw_shape(self.edge_shape(cause, effect), ax)


def _check_size(table: Table) -> None:
    variables, rows = table.columns.shape
    need = _BYTES_PER_CELL * variables * rows + 3 * 8 * (variables * basis_size(rows)) ** 2
    job = f"A nonlinear fit on {rows:,} rows by {variables:,} variables"
    check_memory(need, table.columns.device, job)
