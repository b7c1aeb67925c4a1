"""Many networks that train as one: a network for each regression and fold."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from torchlingam.regressors.interface import Task

FOLDS = 4

_ROWS_AT_ONCE = 1 << 14

# Adam moves every weight by about its rate, so a unit's sum moves with its number of inputs.
# Past this many, the rate falls in proportion.
_FULL_RATE_INPUTS = 8


class Ensemble(ABC):
    """The first dimension of every tensor here is the network, `task * FOLDS + fold`.

    The methods take any subset of the networks, as rows of `state` with their numbers. Inputs are
    (networks, predictors, rows), with zeros after a task's own predictors.
    """

    tasks: Sequence[Task]
    state: list[Tensor]  # what is trained, then what is not
    rates: list[Tensor]  # for each trained tensor, its entries' relative step sizes

    @abstractmethod
    def predict(self, state: list[Tensor], networks: list[int], inputs: Tensor) -> Tensor:
        """(networks, rows), in evaluation mode."""

    @abstractmethod
    def gradients(
        self, state: list[Tensor], networks: list[int], inputs: Tensor, targets: Tensor
    ) -> Sequence[Tensor]:
        """Of each network's mean squared error. The untrained state may change in place."""

    @abstractmethod
    def function(self, index: int) -> "NetworkFunction":
        """One task's networks, with a copy of their present state."""


def relative_rate(inputs: int) -> float:
    return min(1, _FULL_RATE_INPUTS / max(inputs, 1))


class NetworkFunction(nn.Module, ABC):
    """A fitted regression, as the mean of one network for each fold.

    It maps standardised (predictors, rows) to (rows,). It computes in its own dtype on the input's
    device, and is differentiable. Its parameters are frozen until `requires_grad_()`.
    """

    @abstractmethod
    def _mean(self, inputs: Tensor) -> Tensor: ...

    def forward(self, inputs: Tensor, target: Tensor | None = None) -> Tensor:
        with nullcontext() if inputs.is_meta else torch.autocast(inputs.device.type, enabled=False):
            values = torch.cat([self._mean(block) for block in inputs.split(_ROWS_AT_ONCE, 1)])
        return values.to(inputs.dtype) if inputs.is_floating_point() else values
