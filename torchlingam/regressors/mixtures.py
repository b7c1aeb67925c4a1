"""Networks that give each variable's law, given any subset of its candidate parents.

A network reads its candidates times a mask, beside the mask. All of them train as one batch.
"""

import copy
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state

from torchlingam.regressors.modules import new_modules
from torchlingam.regressors.networks import isolated, seed_globally
from torchlingam.regressors.settings import Network

COMPONENTS, _UNITS, _BATCH_ROWS = 3, 48, 128
_RATE, _DECAY = 0.02, 0.05
# In standard deviations. A component that could narrow without end would fit repeated values.
_LEAST_WIDTH = 0.02


def perceptron(layers: list[Tensor], inputs: Tensor) -> Tensor:
    """`layers` are weights and biases in turn. Inputs and outputs are (networks, units, rows)."""
    for number, (weight, bias) in enumerate(zip(layers[::2], layers[1::2], strict=True)):
        inputs = torch.baddbmm(bias, weight, nn.functional.silu(inputs) if number else inputs)
    return inputs


def mixture(outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The log shares, means and widths of Gaussians, along the axis before the rows."""
    logits, means, widths = outputs.chunk(3, -2)
    return logits.log_softmax(-2), means, nn.functional.softplus(widths) + _LEAST_WIDTH


def log_density(outputs: Tensor, values: Tensor) -> Tensor:
    log_shares, means, widths = mixture(outputs)
    scores = (values.unsqueeze(-2) - means) / widths
    return (log_shares - widths.log() - scores.square() / 2).logsumexp(-2) - math.log(
        2 * math.pi
    ) / 2


class Mixtures:
    """With a user's factory, its modules give the means, and only the mask shapes the noise."""

    def __init__(self, count: int, width: int, settings: Network, seed: int, device: Any) -> None:
        self.settings, self.generator = settings, torch.Generator().manual_seed(seed)
        self.seed, self.device, self.modules = seed, device, list[nn.Module]()
        sizes = [2 * width, _UNITS, _UNITS] if settings.factory is None else [width]
        self.layers = []
        for inputs, units in zip(sizes, [*sizes[1:], 3 * COMPONENTS], strict=True):
            for columns, spread in ((inputs, inputs**-0.5), (1, 0.3)):
                shape = count, units, columns
                start = torch.randn(
                    shape, generator=self.generator, dtype=torch.float32, device="cpu"
                )
                self.layers.append((start * spread).to(device))
        self.state: dict[str, Tensor] = {}
        if settings.factory is not None:
            with isolated(settings, device):
                seed_globally(seed, device)
                first = new_modules(settings.factory, 2 * width, device)[0].float()
            self.modules = [copy.deepcopy(first) for _ in range(count)]
            self.state = {k: v for own in stack_module_state(self.modules) for k, v in own.items()}

    def _means(self, inputs: Tensor, which: slice) -> Tensor:
        def mean(state: dict[str, Tensor], rows: Tensor) -> Tensor:
            return torch.reshape(functional_call(self.modules[0], state, rows), (-1,))

        state, inputs = {k: v[which] for k, v in self.state.items()}, inputs.mT.contiguous()
        if self.settings.batched:
            return torch.vmap(mean, randomness="different")(state, inputs)
        each = ({k: v[at] for k, v in state.items()} for at in range(len(inputs)))
        return torch.stack(list(map(mean, each, inputs)))

    def laws(
        self, inputs: Tensor, masks: Tensor, values: Tensor, which: slice = slice(None)
    ) -> tuple[Tensor, Tensor]:
        """From (networks, candidates, rows): the mixtures, and the values that they are to fit."""
        inputs, layers = torch.cat([inputs * masks, masks], 1), [own[which] for own in self.layers]
        if not self.modules:
            return perceptron(layers, inputs), values
        return perceptron(layers, masks), values - self._means(inputs, which)

    def train(
        self,
        columns: Tensor,
        targets: Tensor,
        candidates: Tensor,
        masks_for: Callable[[int], Tensor],
        steps: int,
        step: Callable[[], object],
    ) -> None:
        """`candidates` is (networks, width), and `masks_for` gives masks for so many rows."""
        settings, own = self.settings, [t for t in self.state.values() if t.requires_grad]
        rows, layers = settings.batch_size or _BATCH_ROWS, [t.requires_grad_() for t in self.layers]
        if settings.optimizer is None:
            optimizer: Any = torch.optim.AdamW(
                [*layers, *own], _RATE, weight_decay=_DECAY, fused=True
            )
            schedule: Any = torch.optim.lr_scheduler.OneCycleLR(optimizer, _RATE, max(steps, 10))
        else:
            optimizer, schedule = settings.optimizer([*layers, *own]), None
        schedule = settings.schedule(optimizer) if settings.schedule else schedule
        with isolated(settings, self.device), torch.enable_grad():
            if self.modules:
                seed_globally(self.seed, self.device)
                self.modules[0].train()
            for _ in range(steps):
                drawn = torch.randint(
                    columns.shape[1], (rows,), generator=self.generator, device="cpu"
                )
                batch = columns[:, drawn.to(self.device)]
                optimizer.zero_grad()
                laws = self.laws(batch[candidates], masks_for(rows).to(batch), batch[targets])
                losses = -log_density(*laws)
                if self.modules:  # or the noise could take what they have yet to learn
                    losses = losses + laws[1].square()
                # One wild row must not throw a network off.
                (losses.clamp(max=5) + (losses - 5).clamp(min=0).log1p()).mean(-1).sum().backward()
                optimizer.step()
                if schedule:
                    schedule.step()
                step()
        for module in self.modules:
            module.eval()

    def module(self, number: int) -> nn.Module:
        """The user's, as trained."""
        module = self.modules[number]
        module.load_state_dict({k: v[number] for k, v in self.state.items()}, strict=False)
        return module
