"""How one variable comes from its parents and its noise, in the user's units.

Parents are (parents, rows); values and noise are (rows,).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from torchlingam.ops.curve_values import interpolate
from torchlingam.regressors.interface import FittedFunction

LogDensity = Callable[[Tensor], Tensor]


def seeded_uniform(
    like: Tensor, parents: Sequence[int], generator: torch.Generator | None
) -> Tensor:
    """With no generator, the same draws each time for one mechanism."""
    generator = generator or torch.Generator().manual_seed(len(parents) + 31 * sum(parents))
    draws = torch.rand(like.shape, dtype=like.dtype, device=generator.device, generator=generator)
    return draws.clamp(min=1e-7).to(like.device)


class Mechanism(nn.Module, ABC):
    is_discrete = False

    def __init__(self, parents: Sequence[int]) -> None:
        super().__init__()
        self.parents = list(parents)

    @abstractmethod
    def forward(self, parents: Tensor, noise: Tensor) -> Tensor: ...

    @abstractmethod
    def inverse(self, parents: Tensor, value: Tensor) -> Tensor:
        """The noise that gave this value."""

    def draws(self, parents: Tensor, noise: Tensor) -> Tensor:
        """For (draws, rows) of noise, with no gradient."""
        return self.forward(parents.repeat(1, len(noise)), noise.flatten()).view_as(noise)

    def drawn_noise(self, parents: Tensor, value: Tensor, within: Tensor) -> Tensor:
        """Where a value leaves its noise open within a stretch, that at the quantile `within`."""
        return self.inverse(parents, value)

    def log_prob(self, parents: Tensor, value: Tensor, of_noise: LogDensity) -> Tensor:
        return of_noise(self.inverse(parents, value))

    def mean(self, parents: Tensor) -> Tensor:
        return self.forward(parents, parents.new_zeros(parents.shape[1]))

    def counterfactual(
        self, parents: Tensor, value: Tensor, new_parents: Tensor, generator: torch.Generator | None
    ) -> Tensor:
        """As a change, so that the same parents give the very same value."""
        noise = self.inverse(parents, value)
        return value + (self.forward(new_parents, noise) - self.forward(parents, noise))


class AdditiveNoise(Mechanism):
    """A regressor's function plus noise. `centre` and `scale` list the parents, then the value."""

    centre: Tensor
    scale: Tensor

    def __init__(
        self, parents: Sequence[int], function: FittedFunction, centre: Tensor, scale: Tensor
    ) -> None:
        super().__init__(parents)
        self.function: Any = function.cpu() if isinstance(function, nn.Module) else function
        self.register_buffer("centre", centre)
        self.register_buffer("scale", scale)

    def _fitted(self, parents: Tensor, value: Tensor | None) -> Tensor:
        inputs = (parents - self.centre[:-1, None]) / self.scale[:-1, None]
        target = None if value is None else (value - self.centre[-1]) / self.scale[-1]
        if isinstance(self.function, nn.Module):
            fitted: Tensor = self.function(inputs, target)
        else:
            fitted = _WithoutGradient.apply(inputs, target, self.function)
        return fitted * self.scale[-1] + self.centre[-1]

    def forward(self, parents: Tensor, noise: Tensor) -> Tensor:
        return self._fitted(parents, None) + noise

    def inverse(self, parents: Tensor, value: Tensor) -> Tensor:
        return value - self._fitted(parents, value)


class _WithoutGradient(torch.autograd.Function):
    """A regressor outside torch, whose gradient is an error rather than a silent zero."""

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, target: Tensor | None, function: FittedFunction
    ) -> Tensor:
        target = None if target is None else target.detach().double()
        return function(inputs.detach().double(), target).to(inputs.dtype)

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> Any:
        raise NotImplementedError(
            "This regressor runs outside torch, so no gradient passes through it. "
            "Fit with regressor='gam', 'mlp' or a network of your own."
        )


class CurveSum(Mechanism):
    """`values` is (parents, outputs, knots), and `intercept` is (outputs,).

    Any `shifts`, (parents, groups), are first taken off. The group is then the first parent.
    """

    knots: Tensor
    shifts: Tensor | None

    def __init__(
        self,
        parents: Sequence[int],
        knots: Tensor,
        values: Tensor,
        intercept: Tensor,
        shifts: Tensor | None = None,
    ) -> None:
        super().__init__(parents)
        self.register_buffer("knots", knots)
        self.register_buffer("shifts", shifts)
        self.values, self.intercept = nn.Parameter(values), nn.Parameter(intercept)

    def outputs(self, parents: Tensor) -> Tensor:
        if self.shifts is not None:
            borders = self.knots[0, : self.shifts.shape[1] - 1] + 0.5
            parents = parents - self.shifts[:, torch.bucketize(parents[0].detach(), borders)]
        return interpolate(self.knots, self.values, parents).sum(0) + self.intercept[:, None]
