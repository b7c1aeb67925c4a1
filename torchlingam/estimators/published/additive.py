"""What the nonlinear estimators share: a regressor, and the functions that it fitted."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from torchlingam.constraints import Constraints
from torchlingam.estimators.base import Equations
from torchlingam.estimators.explained import EquationEstimator
from torchlingam.estimators.traits import Traits
from torchlingam.likelihoods.mechanisms import AdditiveNoise
from torchlingam.regressors.choice import regressor_factory
from torchlingam.regressors.interface import Regressor, Task
from torchlingam.regressors.spline_bases import basis_size
from torchlingam.search.structure import Structure
from torchlingam.table.device import check_memory
from torchlingam.table.table import Table

# A variable's kernel features, twice over, and its spline values.
_BYTES_PER_CELL = 2 * 32 * 4 + 4 * 16 + 48


class AdditiveEstimator(EquationEstimator, ABC):
    regressor: Any
    random_state: int | None

    @abstractmethod
    def _search_with(
        self, regressor: Regressor, constraints: Constraints, names: list[str]
    ) -> Structure: ...

    @property
    def _traits(self) -> Traits:
        return Traits(repeated_rows=False, curved=True)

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
        equations = super()._equations(table, structure, constraints)
        return replace(equations, mechanisms=mechanisms, curved=True)


def _check_size(table: Table) -> None:
    variables, rows = table.columns.shape
    need = _BYTES_PER_CELL * variables * rows + 3 * 8 * (variables * basis_size(rows)) ** 2
    job = f"A nonlinear fit on {rows:,} rows by {variables:,} variables"
    check_memory(need, table.columns.device, job)
