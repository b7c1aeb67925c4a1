"""A user's modules as an ensemble: their tensors stacked, and one module mapped over them."""

import copy
import itertools
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.func import functional_call

from torchlingam.regressors.ensembles import (
    FOLDS,
    Ensemble,
    NetworkFunction,
    relative_rate,
)
from torchlingam.regressors.external import label
from torchlingam.regressors.interface import Task

_TRIAL_ROWS = 8


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    return dict(itertools.chain(module.named_parameters(), module.named_buffers()))


def _dtype(module: nn.Module) -> torch.dtype:
    floats = (tensor.dtype for tensor in _tensors(module).values() if tensor.is_floating_point())
    return next(floats, torch.float32)


def _corner(shape: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(size) for size in shape)


def _stacked(tensors: Sequence[Tensor]) -> Tensor:
    """Smaller tensors are padded with zeros."""
    shape = [max(sizes) for sizes in zip(*(tensor.shape for tensor in tensors), strict=True)]
    stack = tensors[0].new_zeros(len(tensors), *shape)
    for place, tensor in enumerate(tensors):
        stack[place][_corner(tensor.shape)] = tensor.detach()
    return stack


def _layout(module: nn.Module) -> list[tuple[str, int, torch.dtype, bool]]:
    return [(name, t.ndim, t.dtype, t.requires_grad) for name, t in _tensors(module).items()]


def new_modules(
    factory: Callable[[int], nn.Module], inputs: int, device: torch.device
) -> list[nn.Module]:
    """A checked module for each fold."""
    name = label(factory)
    modules = []
    for _ in range(FOLDS):
        module = factory(inputs)
        modules.append(module)
        if not isinstance(module, nn.Module):
            raise ValueError(
                f"The factory {name} must map a number of inputs to an nn.Module. "
                f"It returned {type(module).__name__}."
            )
        # This call also gives a lazy module its shapes.
        rows = torch.zeros(_TRIAL_ROWS, inputs, dtype=_dtype(module), device=device)
        shape = tuple(getattr(module.to(device).eval()(rows), "shape", ()))
        if shape not in ((_TRIAL_ROWS,), (_TRIAL_ROWS, 1)):
            raise ValueError(
                f"The regressor {name} returned shape {shape} for {_TRIAL_ROWS} rows. "
                f"Expected ({_TRIAL_ROWS},) or ({_TRIAL_ROWS}, 1)."
            )
        if not any(parameter.requires_grad for parameter in module.parameters()):
            raise ValueError(f"The regressor {name} has no parameter to train.")
    if len(set(map(id, modules))) < FOLDS:
        raise ValueError(f"The factory {name} must make a new module at each call.")
    if any(_layout(module) != _layout(modules[0]) for module in modules):
        raise ValueError(f"The factory {name} must make the same layers for the same inputs.")
    return modules


class ModuleFunction(NetworkFunction):
    """A fitted regression whose `networks` came from the user's factory."""

    def __init__(self, networks: Sequence[nn.Module]) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)

    def _mean(self, inputs: Tensor) -> Tensor:
        outputs = []
        for network in self.networks:
            rows, tensors = inputs.T.to(_dtype(network)).contiguous(), _tensors(network)
            moved = {k: t.to(rows.device) for k, t in tensors.items() if t.device != rows.device}
            output = functional_call(network, moved, rows) if moved else network(rows)
            outputs.append(output.reshape(len(rows)))
        return torch.stack(outputs).mean(0)


class Modules(Ensemble):
    """Runs its networks one by one. `starts` has each one's module, which is left unchanged."""

    def __init__(self, tasks: Sequence[Task], starts: Sequence[nn.Module]) -> None:
        self.tasks, self._starts, self._dtype = tasks, starts, _dtype(starts[0])
        self._copies: dict[int, nn.Module] = {}
        tensors = [_tensors(module) for module in starts]
        trained = [name for name, tensor in tensors[0].items() if tensor.requires_grad]
        self._names = trained + [name for name in tensors[0] if name not in trained]
        self._shapes = [[each[name].shape for name in self._names] for each in tensors]
        self.state = [_stacked([each[name] for each in tensors]) for name in self._names]

        def rates(tensor: Tensor) -> Tensor:
            return torch.full_like(tensor, relative_rate(math.prod(tensor.shape[1:])))

        self.rates = [_stacked([rates(each[name]) for each in tensors]) for name in trained]

    def _module(self, network: int) -> nn.Module:
        if network not in self._copies:
            self._copies[network] = copy.deepcopy(self._starts[network])
        return self._copies[network]

    def _unpadded(self, tensors: Sequence[Tensor], network: int) -> dict[str, Tensor]:
        parts = zip(self._names, tensors, self._shapes[network], strict=True)
        return {name: t if t.shape == shape else t[_corner(shape)] for name, t, shape in parts}

    def _outputs(
        self, state: list[Tensor], networks: list[int], rows: Tensor, training: bool
    ) -> Tensor:
        trained = len(self.rates)
        # What `unbind` returns may not be changed in place, as buffers are.
        columns: list[Sequence[Tensor] | Tensor]
        columns = [*(t.unbind() for t in state[:trained]), *state[trained:]]
        outputs = []
        for place, network in enumerate(networks):
            module = self._module(network).train(training)
            tensors = self._unpadded([column[place] for column in columns], network)
            inputs = rows[place, :, : len(self.tasks[network // FOLDS].predictors)]
            outputs.append(functional_call(module, tensors, inputs.contiguous()).flatten())
        return torch.stack(outputs)

    def predict(self, state: list[Tensor], networks: list[int], inputs: Tensor) -> Tensor:
        return self._outputs(state, networks, inputs.mT.to(self._dtype), False).float()

    def gradients(
        self, state: list[Tensor], networks: list[int], inputs: Tensor, targets: Tensor
    ) -> Sequence[Tensor]:
        leaves = [tensor.detach().requires_grad_() for tensor in state[: len(self.rates)]]
        with torch.enable_grad():
            rows = inputs.mT.to(self._dtype).contiguous()
            outputs = self._outputs([*leaves, *state[len(leaves) :]], networks, rows, True)
        by_outputs = (outputs.detach() - targets).mul_(2 / targets.shape[1]).to(outputs.dtype)
        return torch.autograd.grad(outputs, leaves, by_outputs, materialize_grads=True)

    def function(self, index: int) -> NetworkFunction:
        modules = []
        for network in range(index * FOLDS, (index + 1) * FOLDS):
            modules.append(copy.deepcopy(self._copies.get(network, self._starts[network])))
            fitted = self._unpadded([tensor[network] for tensor in self.state], network)
            for name, tensor in _tensors(modules[-1]).items():
                tensor.detach().copy_(fitted[name])
        return ModuleFunction(modules).cpu().eval().requires_grad_(False)


class MappedModules(Modules):
    """Runs the module with the most inputs under `vmap`. A narrower network is that one with zeros
    for its missing weights and inputs, if `agrees` says so."""

    def __init__(self, tasks: Sequence[Task], starts: Sequence[nn.Module]) -> None:
        super().__init__(tasks, starts)
        widths = [len(task.predictors) for task in tasks]
        self._width = max(widths)
        self._widest = copy.deepcopy(starts[widths.index(self._width) * FOLDS])
        self._tied = len(list(self._widest.named_parameters(remove_duplicate=False))) > len(
            list(self._widest.parameters())
        )

    def _outputs(
        self, state: list[Tensor], networks: list[int], rows: Tensor, training: bool
    ) -> Tensor:
        if self._widest.training != training:
            self._widest.train(training)

        def output(inputs: Tensor, *tensors: Tensor) -> Tensor:
            named = dict(zip(self._names, tensors, strict=True))
            result: Tensor = functional_call(self._widest, named, inputs, tie_weights=self._tied)
            return result

        outputs: Tensor = torch.vmap(output, randomness="different")(rows, *state)
        return outputs.view(rows.shape[:2])

    def agrees(self) -> bool:
        """Whether the batch trains, and gives each module's own outputs and no gradient to padding.

        The trial moves the weights, since a layer that starts at zero would hide a difference.
        """
        generator = torch.Generator().manual_seed(0)

        def noise(*shape: int) -> Tensor:
            values = torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu")
            return values.to(self.state[0].device, self._dtype)

        networks, state = list(range(len(self._starts))), [t.clone() for t in self.state]
        for tensor, rate in zip(state, self.rates, strict=False):
            tensor += 0.1 * rate * noise(*rate.shape)
        inputs = noise(len(networks), self._width, _TRIAL_ROWS)
        for task, block in zip(self.tasks, inputs.split(FOLDS), strict=True):
            block[:, len(task.predictors) :] = 0
        # Tasks of one width start from the same modules, so one of them speaks for all.
        tried = list({id(module): i for i, module in enumerate(self._starts)}.values())
        expected = super()._outputs([t[tried] for t in state], tried, inputs[tried].mT, False)
        self._copies.clear()
        try:
            found = self.predict(state, networks, inputs)[tried]
            gradients = self.gradients(state, networks, inputs, inputs[:, 0])
        except Exception:  # A module's own fault shows again when it runs alone.
            return False
        leaks = (g.masked_fill(r != 0, 0).any() for g, r in zip(gradients, self.rates, strict=True))
        # Rounding differs with the order of the sums; a different function differs far more.
        tolerance = torch.finfo(self._dtype).eps ** 0.5 + 1e-6
        gap = (found - expected).abs().amax() / expected.abs().amax()
        return bool(gap <= tolerance) and not any(leaks)


def module_ensembles(
    tasks: Sequence[Task], starts: dict[int, list[nn.Module]], batched: bool
) -> list[Ensemble]:
    """One batch if the modules allow it; else one for each number of inputs; else a loop."""
    modules = [module for task in tasks for module in starts[len(task.predictors)]]
    widths = sorted({len(task.predictors) for task in tasks})
    if all(_layout(starts[width][0]) == _layout(modules[0]) for width in widths):
        if batched and (mapped := MappedModules(tasks, modules)).agrees():
            return [mapped]
        if len(widths) == 1:
            return [Modules(tasks, modules)]
    groups = ([task for task in tasks if len(task.predictors) == width] for width in widths)
    return [ensemble for group in groups for ensemble in module_ensembles(group, starts, batched)]
