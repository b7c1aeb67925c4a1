"""Many networks as one module: the built-in perceptrons in a batch, or a user's own modules."""

import copy
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from torchlingam.regression.nonlinear.base import Task
from torchlingam.regression.nonlinear.external import label

FOLDS = 4

_HIDDEN = (32, 16)


class Ensemble(nn.Module, ABC):
    """Maps (folds, rows, variables) to (tasks, folds, rows)."""

    name: str
    tasks: Sequence[Task]

    @abstractmethod
    def remember(self, networks: Tensor) -> None:
        """Keep the present weights of the networks in a (tasks, folds) mask."""

    @abstractmethod
    def restore(self) -> None: ...

    @abstractmethod
    def member(self, index: int) -> "Ensemble":
        """One task's networks, whose variables are that task's predictors alone."""


class Perceptrons(Ensemble):
    """Two hidden layers beside a linear map. Every task starts from the same random weights, so
    that two tasks differ by their predictors rather than by luck."""

    name = "'mlp'"
    inputs: Tensor

    def __init__(self, seed: int, tasks: Sequence[Task], variables: int) -> None:
        super().__init__()
        self.tasks = tasks
        inputs = torch.zeros(len(tasks), 1, variables, 1, dtype=torch.float32, device="cpu")
        for mask, task in zip(inputs, tasks, strict=True):
            mask[0, list(task.predictors)] = 1 / math.sqrt(len(task.predictors))
        self.register_buffer("inputs", inputs)

        generator = torch.Generator().manual_seed(seed)

        def drawn(rows: int, columns: int, spread: float) -> Tensor:
            values = inputs.new_empty(FOLDS, rows, columns).normal_(generator=generator) * spread
            return values.repeat(len(tasks), 1, 1, 1)

        first, second = _HIDDEN
        layers = [
            *(drawn(variables, first, 1.5), drawn(1, first, 1)),
            *(drawn(first, second, first**-0.5), drawn(1, second, 0.1)),
            *(drawn(second, 1, 0), drawn(1, 1, 0), drawn(variables, 1, 0)),
        ]
        self.layers = nn.ParameterList(layers)
        self._kept: list[Tensor] = []

    def forward(self, rows: Tensor) -> Tensor:
        first, first_bias, second, second_bias, last, last_bias, direct = self.layers
        hidden = nn.functional.silu(rows @ (first * self.inputs) + first_bias)
        hidden = nn.functional.silu(hidden @ second + second_bias)
        return (hidden @ last + last_bias + rows @ (direct * self.inputs))[..., 0]

    def remember(self, networks: Tensor) -> None:
        self._kept = [
            layer.detach().where(networks[..., None, None], kept)
            for layer, kept in zip(self.layers, self._kept or self.layers, strict=True)
        ]

    def restore(self) -> None:
        self.layers = nn.ParameterList(kept.detach() for kept in self._kept)
        self._kept = []

    def member(self, index: int) -> Ensemble:
        own, predictors = copy.copy(self), list(self.tasks[index].predictors)
        nn.Module.__init__(own)
        layers = [layer[index, None].clone() for layer in self.layers]
        layers[0], layers[-1] = layers[0][:, :, predictors], layers[-1][:, :, predictors]
        own.layers = nn.ParameterList(layers)
        own.register_buffer("inputs", self.inputs[index, None][:, :, predictors])
        own.tasks = [Task.of(0, range(len(predictors)))]
        return own.requires_grad_(False)


class Modules(Ensemble):
    """Any module may hold state or draw random numbers, so these run one after another."""

    def __init__(
        self, factory: Callable[[int], nn.Module], tasks: Sequence[Task], variables: int
    ) -> None:
        super().__init__()
        self.name, self.tasks = label(factory), tasks
        networks = [factory(len(task.predictors)) for task in tasks for _ in range(FOLDS)]
        if not all(isinstance(network, nn.Module) for network in networks):
            raise ValueError(
                f"The regressor {self.name} takes one argument, so it must map a number of inputs "
                f"to an nn.Module. It returned {type(networks[0]).__name__}."
            )
        if len(set(map(id, networks))) < len(networks):
            raise ValueError(f"The regressor {self.name} must make a new module at each call.")
        self.networks = nn.ModuleList(networks)
        self._kept: dict[int, dict[str, Tensor]] = {}

    def forward(self, rows: Tensor) -> Tensor:
        count, outputs = rows.shape[1], []
        slots = itertools.product(self.tasks, rows)
        for network, (task, fold) in zip(self.networks, slots, strict=True):
            dtype = next(network.parameters(), fold).dtype
            output = network(fold[:, list(task.predictors)].to(dtype))
            if (shape := tuple(getattr(output, "shape", ()))) not in ((count,), (count, 1)):
                raise ValueError(
                    f"The regressor {self.name} returned shape {shape} for {count} rows. "
                    f"Expected ({count},) or ({count}, 1)."
                )
            outputs.append(output.reshape(count).float())
        return torch.stack(outputs).view(len(self.tasks), FOLDS, count)

    def remember(self, networks: Tensor) -> None:
        for index in networks.flatten().nonzero()[:, 0].tolist():
            self._kept[index] = copy.deepcopy(self.networks[index].state_dict())

    def restore(self) -> None:
        for index, state in self._kept.items():
            self.networks[index].load_state_dict(state)
        self._kept = {}

    def member(self, index: int) -> Ensemble:
        own = copy.copy(self)
        nn.Module.__init__(own)
        own.networks = nn.ModuleList(list(self.networks)[index * FOLDS : (index + 1) * FOLDS])
        own.tasks = [Task.of(0, range(len(self.tasks[index].predictors)))]
        return own.eval()
