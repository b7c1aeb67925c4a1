"""What a search asks of a regressor."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

_REMEMBERED_ELEMENTS = 1 << 23


class Task(NamedTuple):
    """One regression, by the numbers of its variables.

    Make it with `Task.of`, so that equal sets give equal tasks.
    """

    target: int
    predictors: tuple[int, ...]

    @classmethod
    def of(cls, target: int, predictors: Iterable[int]) -> "Task":
        return cls(target, tuple(sorted(predictors)))


def indexed_pairs(pairs: Iterable[tuple[Task, Task]]) -> tuple[list[Task], list[list[int]]]:
    """The distinct tasks, and the pairs as indices of them, so that each is prepared once."""
    index: dict[Task, int] = {}
    indices = [[index.setdefault(task, len(index)) for task in pair] for pair in pairs]
    return list(index), indices


class FittedFunction(Protocol):
    def __call__(self, inputs: Tensor, target: Tensor | None) -> Tensor:
        """Fitted values for (predictors, rows). Only a plain function needs the target."""


class Regressor(ABC):
    """Bound to standardised (variables, rows) whose rows are in a random order."""

    def __init__(self, columns: Tensor) -> None:
        self.columns = columns
        self._remembered: dict[Task, Tensor] = {}

    @abstractmethod
    def _fitted_values(self, tasks: Sequence[Task]) -> Tensor:
        """(tasks, rows). Every task has predictors."""

    def residuals(self, tasks: Sequence[Task]) -> Tensor:
        """(tasks, rows); held out, wherever the regressor could over-fit."""
        known = self._remembered
        if new := [task for task in dict.fromkeys(tasks) if task.predictors and task not in known]:
            for task, fitted in zip(new, self._fitted_values(new), strict=True):
                known[task] = self.columns[task.target] - fitted
        result = torch.stack([known.get(task, self.columns[task.target]) for task in tasks])
        while len(known) * self.columns.shape[1] > _REMEMBERED_ELEMENTS:
            del known[next(iter(known))]
        return result

    def variances(self, tasks: Sequence[Task]) -> Tensor:
        """Each task's mean squared residual."""
        return self.residuals(tasks).square().mean(-1)


class KeptRegressor(Regressor, ABC):
    """One whose fits can be kept, and applied to other rows."""

    @abstractmethod
    def functions(self, tasks: Sequence[Task]) -> list[FittedFunction]:
        """Every task has predictors."""
