"""Least squares behind the regressor interface, for searches that also take a nonlinear one."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchlingam.regression.factor import triangular_factor
from torchlingam.regression.linear import subset_weights
from torchlingam.regressors.interface import Regressor, Task


class LeastSquares(Regressor):
    def __init__(self, columns: Tensor) -> None:
        super().__init__(columns)
        self.factor = triangular_factor(columns[None])[0]

    def weights(self, tasks: Sequence[Task]) -> Tensor:
        """(tasks, variables)"""
        allowed = torch.zeros(len(tasks), len(self.columns), dtype=torch.bool, device="cpu")
        for mask, task in zip(allowed.numpy(), tasks, strict=True):
            mask[list(task.predictors)] = True
        allowed = allowed.to(self.columns.device)
        targets = torch.tensor([task.target for task in tasks], device=allowed.device)
        return subset_weights(self.factor, self.columns.shape[1], targets, allowed)

    def _fitted_values(self, tasks: Sequence[Task]) -> Tensor:
        return self.weights(tasks) @ self.columns

    def correlations(self, first: Sequence[Task], second: Sequence[Task]) -> Tensor:
        """Between the residuals of the tasks at the same place, with no pass over the rows."""
        tasks = [*first, *second]
        residuals = self.factor[[task.target for task in tasks]] - self.weights(tasks) @ self.factor
        one, other = torch.nn.functional.normalize(residuals, dim=-1, eps=0).chunk(2)
        return (one * other).sum(-1)
