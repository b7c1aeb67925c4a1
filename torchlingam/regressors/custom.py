"""The interface for a user's own regressor on tensors, and its binding to a table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from torchlingam.regressors.external import FOLDS, checked_predictions, label
from torchlingam.regressors.interface import FittedFunction, KeptRegressor, Task


class BatchRegressor(ABC):
    """Subclass this to fit many regressions at once, on tensors, in any way.

    Attributes
    ----------
    held_out : bool
        If true, `fit` is called for each of five folds, and a row's residual comes from the fit
        that did not see it. Set it to False only for a regressor that cannot over-fit.
    """

    held_out: bool = True

    @abstractmethod
    def fit(self, columns: Tensor, tasks: Sequence[Task]) -> Sequence[Callable[[Tensor], Tensor]]:
        """A function for each task, from its predictors' (predictors, rows) to (rows,).

        `columns` is standardised (variables, rows), in float64 on the device of the fit. Every task
        has predictors. Keep what is fitted in the functions, since `fit` is called many times.
        """


@dataclass(frozen=True)
class CustomFunction:
    function: Callable[[Tensor], Tensor]
    name: str

    def __call__(self, inputs: Tensor, target: Tensor | None) -> Tensor:
        return checked_predictions(self.function(inputs), inputs, self.name)


class CustomRegressor(KeptRegressor):
    def __init__(self, columns: Tensor, regressor: BatchRegressor) -> None:
        super().__init__(columns)
        self.regressor = regressor

    def _fit(self, columns: Tensor, tasks: Sequence[Task]) -> list[FittedFunction]:
        name, functions = label(self.regressor), self.regressor.fit(columns, tasks)
        if not (
            isinstance(functions, Sequence)
            and len(functions) == len(tasks)
            and all(map(callable, functions))
        ):
            raise ValueError(f"{name}.fit must return a list with one function for each task.")
        return [CustomFunction(function, name) for function in functions]

    def functions(self, tasks: Sequence[Task]) -> list[FittedFunction]:
        return self._fit(self.columns.clone(), tasks)

    def _fitted_values(self, tasks: Sequence[Task]) -> Tensor:
        fitted = self.columns.new_empty(len(tasks), self.columns.shape[1])
        folds = FOLDS if self.regressor.held_out else 1
        fold_of = torch.arange(fitted.shape[1], device=fitted.device) % folds
        for fold in range(folds):
            seen = self.columns[:, fold_of != fold] if folds > 1 else self.columns.clone()
            for values, task, function in zip(fitted, tasks, self._fit(seen, tasks), strict=True):
                inputs = self.columns[list(task.predictors), fold::folds]
                values[fold::folds] = function(inputs, None)
        return fitted
