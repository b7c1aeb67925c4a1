"""Residuals made ready for independence tests."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchlingam.independence.bandwidth import median_bandwidth
from torchlingam.regressors.interface import Regressor, Task

# Where a variable is a function of others with next to no noise, its residual is all misfit, and
# depends on them. Noise of this share of the variable's spread covers that.
NOISE_FLOOR = 0.003


class NoisyResiduals:
    def __init__(self, regressor: Regressor) -> None:
        self.regressor = regressor
        columns = regressor.columns
        self.variables, self.rows = columns.shape
        generator = torch.Generator().manual_seed(0)
        # One stream from the host is the same on every device. Each variable reads it from its own
        # start, so no two have the same noise in any row.
        length = self.rows + self.variables
        noise = torch.randn(length, generator=generator, dtype=torch.float32, device="cpu")
        self._noise = noise.to(columns.device).unfold(0, self.rows, 1)
        self._floor = NOISE_FLOOR * median_bandwidth(columns[:, None]).clamp(max=1)

    def __call__(self, tasks: Sequence[Task]) -> Tensor:
        residuals = self.regressor.residuals(tasks)
        for residual, task in zip(residuals, tasks, strict=True):
            if task.predictors:
                residual += self._floor[task.target] * self._noise[task.target]
        return residuals
