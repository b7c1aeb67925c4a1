"""The neural regressors' default optimiser."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_LEARNING_RATE = 0.1

# Below this many rows the rate falls, or a network would over-fit between two checks.
_FULL_RATE_ROWS = 1000

# Short memories suit a training of a few hundred steps.
_BETAS = (0.8, 0.95)
_WARM_UP_STEPS = 5
_STEPS_TO_HALF_RATE = 100


def default_schedule(step: int) -> float:
    return min(1, (step + 1) / _WARM_UP_STEPS) / (1 + step / _STEPS_TO_HALF_RATE)


class ScaledAdam(torch.optim.Optimizer):
    """Adam with a relative rate for each entry, which torch's has only for each group."""

    def __init__(self, parameters: list[Tensor], rates: Sequence[Tensor], rows: int) -> None:
        learning_rate = _LEARNING_RATE * min(1, rows / _FULL_RATE_ROWS) ** 0.5
        super().__init__(parameters, {"lr": learning_rate, "betas": _BETAS})
        self._rates, self._steps = rates, 0
        # Adam's epsilon is a floor under the squares here, which saves a call.
        floors = [p.new_full((), max(1e-16, torch.finfo(p.dtype).tiny)) for p in parameters]
        self._moments = [
            (torch.zeros_like(p), floor + torch.zeros_like(p), floor)
            for p, floor in zip(parameters, floors, strict=True)
        ]

    def step(self, closure: Any = None) -> Any:
        self.advance(1)

    def advance(self, factor: float) -> None:
        """A step at `factor` times the rate, without the slow hooks that torch puts on `step`."""
        group = self.param_groups[0]
        (first, second), self._steps = group["betas"], self._steps + 1
        size = factor * group["lr"] * (1 - second**self._steps) ** 0.5 / (1 - first**self._steps)
        for parameter, rate, (mean, square, floor) in zip(
            group["params"], self._rates, self._moments, strict=True
        ):
            mean.lerp_(parameter.grad, 1 - first)
            square.lerp_(torch.addcmul(floor, parameter.grad, parameter.grad), 1 - second)
            parameter.addcmul_(square.rsqrt().mul_(mean), rate, value=-size)
