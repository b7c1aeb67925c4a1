"""The built-in network, "mlp": two hidden layers beside a linear map."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from torchlingam.regressors.ensembles import (
    FOLDS,
    Ensemble,
    NetworkFunction,
    relative_rate,
)
from torchlingam.regressors.interface import Task

_HIDDEN = (32, 16)
_LAYERS = ("first", "first_bias", "second", "second_bias", "last", "last_bias", "direct")


def _activations(layers: Sequence[Tensor], inputs: Tensor) -> tuple[Tensor, ...]:
    """Each hidden layer before and after its SiLU, then the output, as (networks, units, rows)."""
    first, first_bias, second, second_bias, last, last_bias, direct = layers
    lower_sums = torch.baddbmm(first_bias, first, inputs)
    lower = nn.functional.silu(lower_sums)
    upper_sums = torch.baddbmm(second_bias, second, lower)
    upper = nn.functional.silu(upper_sums)
    output = torch.baddbmm(last_bias, last, upper).baddbmm(direct, inputs)
    return lower_sums, lower, upper_sums, upper, output


class PerceptronFunction(NetworkFunction):
    """A fitted "mlp". `PerceptronFunction(**function.state_dict())` rebuilds one."""

    def __init__(self, **layers: Tensor) -> None:
        super().__init__()
        if set(layers) != set(_LAYERS):
            raise ValueError(f"Expected the tensors {list(_LAYERS)}; got {list(layers)}.")
        for name in _LAYERS:
            copy = layers[name].detach().clone(memory_format=torch.contiguous_format)
            self.register_parameter(name, nn.Parameter(copy, requires_grad=False))

    def _mean(self, inputs: Tensor) -> Tensor:
        layers = [getattr(self, name).to(inputs.device) for name in _LAYERS]
        copies = inputs.to(layers[0].dtype).expand(len(layers[0]), -1, -1)
        return _activations(layers, copies)[-1].mean((0, 1))


class Perceptrons(Ensemble):
    """Every task starts from the same random weights, so that two tasks differ by their predictors
    rather than by luck.

    At this size a step costs what its torch calls cost. So a network's layers lie in one row of one
    tensor, and the backward pass is written out.
    """

    def __init__(
        self, tasks: Sequence[Task], variables: int, seed: int, device: torch.device
    ) -> None:
        self.tasks = tasks
        width, (lower, upper) = max(len(task.predictors) for task in tasks), _HIDDEN
        self._shapes = [(lower, width), (lower, 1), (upper, lower), (upper, 1)]
        self._shapes += [(1, upper), (1, 1), (1, width)]
        self._sizes = [math.prod(shape) for shape in self._shapes]
        generator = torch.Generator().manual_seed(seed)
        weights = torch.zeros(
            len(tasks) * FOLDS, sum(self._sizes), dtype=torch.float32, device="cpu"
        )
        rates = torch.ones_like(weights)

        def drawn(rows: int, columns: int, spread: float) -> Tensor:
            values = weights.new_empty(FOLDS, rows, columns).normal_(0, spread, generator=generator)
            return values.repeat(len(tasks), 1, 1)

        by_variable = drawn(lower, variables, 1.5)[:FOLDS]
        first, first_bias, second, second_bias, *_ = self._layers(weights)
        first_bias.copy_(drawn(lower, 1, 1))
        second.copy_(drawn(upper, lower, lower**-0.5))
        second_bias.copy_(drawn(upper, 1, 0.1))
        for task, start, rate in zip(tasks, first.split(FOLDS), rates.split(FOLDS), strict=True):
            count = len(task.predictors)
            start[..., :count] = by_variable[..., list(task.predictors)] / math.sqrt(count)
            fan_in = (count, 1, lower, 1, upper, 1, count)
            for layer, inputs in zip(self._layers(rate), fan_in, strict=True):
                layer.fill_(relative_rate(inputs))
        self.state, self.rates = [weights.to(device)], [rates.to(device)]

    def _layers(self, weights: Tensor) -> list[Tensor]:
        parts = weights.split_with_sizes(self._sizes, 1)
        return [part.view(-1, *shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def predict(self, state: list[Tensor], networks: list[int], inputs: Tensor) -> Tensor:
        return _activations(self._layers(state[0]), inputs)[-1][:, 0]

    def gradients(
        self, state: list[Tensor], networks: list[int], inputs: Tensor, targets: Tensor
    ) -> Sequence[Tensor]:
        layers = self._layers(state[0])
        lower_sums, lower, upper_sums, upper, output = _activations(layers, inputs)
        through_silu = torch.ops.aten.silu_backward.default
        by_output = output.sub_(targets.unsqueeze(1)).mul_(2 / targets.shape[1])
        by_upper = through_silu(layers[4].mT * by_output, upper_sums)
        by_lower = through_silu(layers[2].mT.bmm(by_upper), lower_sums)
        parts = []
        for outer, source in ((by_lower, inputs), (by_upper, lower), (by_output, upper)):
            parts += [outer.bmm(source.mT).flatten(1), outer.sum(2)]
        return [torch.cat([*parts, by_output.bmm(inputs.mT).flatten(1)], 1)]

    def function(self, index: int) -> NetworkFunction:
        weights = self.state[0].split(FOLDS)[index].cpu()
        layers = dict(zip(_LAYERS, self._layers(weights), strict=True))
        for name in ("first", "direct"):
            layers[name] = layers[name][..., : len(self.tasks[index].predictors)]
        return PerceptronFunction(**layers)
