"""Residuals made ready for independence tests."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchlingam.independence.bandwidth import median_bandwidth
from torchlingam.regression.nonlinear.base import Regressor, Task

# Where a variable is a function of others with next to no noise, its residual is all misfit, and
# depends on them. Noise of this share of the variable's spread covers that.
NOISE_FLOOR = 0.003


class NoisyResiduals:
    def __init__(self, regressor: Regressor) -> None:
        self.regressor = regressor
        columns = regressor.columns
        self.variables, self.rows = columns.shape
        generator = torch.Generator().manual_seed(0)
        noise = torch.randn(columns.shape, generator=generator, dtype=torch.float32, device="cpu")
        floor = NOISE_FLOOR * median_bandwidth(columns[:, None]).clamp(max=1)
        self._noise = noise.to(columns.device).mul_(floor[:, None])

    def __call__(self, tasks: Sequence[Task]) -> Tensor:
        residuals = self.regressor.residuals(tasks)
        for residual, task in zip(residuals, tasks, strict=True):
            if task.predictors:
                residual += self._noise[task.target]
        return residuals
