"""The training loop of an ensemble. Each regression stops for itself, and leaves the batch."""

import math

import torch
from torch import Tensor
from torch.optim.lr_scheduler import ReduceLROnPlateau

from torchlingam.regressors.adam import ScaledAdam, default_schedule
from torchlingam.regressors.ensembles import FOLDS, Ensemble
from torchlingam.regressors.folds import Folds
from torchlingam.regressors.settings import Network

_STEPS_PER_CHECK = 20
_VALIDATION_ROWS = 2048
_PREDICTIONS_AT_ONCE = 1 << 13
_DEVICE_PREDICTIONS_AT_ONCE = 1 << 20

# A smaller share of the held-out loss is no gain. Past 1000 rows it shrinks, as the misfit that an
# independence test can see does.
_LEAST_GAIN = 0.005

# A pure interaction shows no gain until the network has found it. So while this share of the
# variance is unexplained, a regression waits three times as long.
_UNEXPLAINED = 0.9


def held_out_errors(
    ensemble: Ensemble, state: list[Tensor], networks: list[int], folds: Folds, block: Tensor
) -> Tensor:
    """Prediction less target, (networks, rows)."""
    most = _PREDICTIONS_AT_ONCE if block.is_cpu else _DEVICE_PREDICTIONS_AT_ONCE
    picks, errors = folds.picks[networks], []
    for part in block.split(max(64, most // len(networks)), 1):
        inputs, targets = folds.pairs(part, picks)
        errors.append(ensemble.predict(state, networks, inputs) - targets)
    return torch.cat(errors, 1)


class _Updates:
    """The optimiser, its schedule and the moving average of the state."""

    def __init__(self, ensemble: Ensemble, settings: Network, rows: int) -> None:
        self.state, self.settings, self.taken = ensemble.state, settings, 0
        self.trained = [tensor.requires_grad_() for tensor in self.state[: len(ensemble.rates)]]
        self.average = [tensor.clone() for tensor in self.state]
        self.optimizer = (
            ScaledAdam(self.trained, ensemble.rates, rows)
            if settings.optimizer is None
            else settings.optimizer(list(self.trained))
        )
        if not isinstance(self.optimizer, torch.optim.Optimizer):
            raise ValueError(f"optimizer returned {self.optimizer!r}, not a torch.optim.Optimizer.")
        self.schedule = settings.schedule and settings.schedule(self.optimizer)
        if settings.schedule and not hasattr(self.schedule, "step"):
            raise ValueError(f"schedule returned {self.schedule!r}, not a scheduler.")
        if isinstance(self.schedule, ReduceLROnPlateau):
            raise ValueError(
                "schedule cannot be ReduceLROnPlateau: the regressions share one rate, but each "
                "has its own loss. Use a schedule that counts steps."
            )

    def step(self) -> None:
        if isinstance(self.optimizer, ScaledAdam) and self.schedule is None:
            self.optimizer.advance(default_schedule(self.taken))
        else:
            self.optimizer.step()
        self.taken += 1
        if self.schedule is not None and self.taken < self.settings.steps:
            self.schedule.step()
        weight = max(1 - self.settings.averaging, 1 / self.taken)
        for average, tensor in zip(self.average, self.state, strict=True):
            if tensor.is_floating_point():
                average.lerp_(tensor, weight)
            else:
                average.copy_(tensor)


def _set_gradients(
    ensemble: Ensemble, networks: list[int], index: Tensor, inputs: Tensor, targets: Tensor
) -> None:
    """Run only `networks`, which `index` also lists. The others' gradients are left as they are."""
    if len(networks) == len(ensemble.tasks) * FOLDS:
        gradients = ensemble.gradients(ensemble.state, networks, inputs, targets)
        for tensor, gradient in zip(ensemble.state, gradients, strict=False):
            tensor.grad = gradient.contiguous()
        return
    state = [tensor.index_select(0, index) for tensor in ensemble.state]
    gradients = ensemble.gradients(state, networks, inputs, targets)
    for place, tensor in enumerate(ensemble.state):
        if tensor.grad is None:
            tensor.index_copy_(0, index, state[place])
        else:
            tensor.grad.index_copy_(0, index, gradients[place])


def train(ensemble: Ensemble, folds: Folds, settings: Network, seed: int) -> None:
    """Leave the fitted weights in `ensemble.state`. Call it with gradients off."""
    growth = math.sqrt(max(1, folds.rows / 1000))
    batches = folds.batches(settings.batch_size or 16 * min(16, round(4 * growth)), seed)
    updates = _Updates(ensemble, settings, folds.rows)
    validation = folds.held_out(_VALIDATION_ROWS)
    kept = [tensor.clone() for tensor in ensemble.state]
    best = validation.new_full((len(folds.picks),), torch.inf)
    marks = dict.fromkeys(range(len(ensemble.tasks)), (math.inf, 0))  # the last gain and its step
    while marks and updates.taken < settings.steps:
        networks = [task * FOLDS + fold for task in marks for fold in range(FOLDS)]
        index = torch.tensor(networks, device=folds.device)
        picks = folds.picks[index]
        for tensor in updates.trained:
            tensor.grad = torch.zeros_like(tensor)
        for _ in range(min(_STEPS_PER_CHECK, settings.steps - updates.taken)):
            inputs, targets = folds.pairs(next(batches), picks)
            _set_gradients(ensemble, networks, index, inputs, targets)
            updates.step()
        if settings.patience is None and updates.taken < settings.steps:
            continue

        state = [tensor.index_select(0, index) for tensor in updates.average]
        loss = held_out_errors(ensemble, state, networks, folds, validation).square().mean(1)
        better = loss < best[index]
        best[index] = loss.where(better, best[index])
        for old, new in zip(kept, state, strict=True):
            old[index] = new.where(better.view(-1, *[1] * (new.ndim - 1)), old[index])
        means = best[index].view(-1, FOLDS).mean(1).tolist()
        for (task, (mark, since)), mean in zip(list(marks.items()), means, strict=True):
            patience = (settings.patience or 0) * (3 if mean > _UNEXPLAINED else 1)
            if not math.isfinite(mean):
                raise ValueError(
                    f"The regressor {settings.name} returned NaN or infinite predictions."
                )
            if mean < mark * (1 - _LEAST_GAIN / growth):
                marks[task] = mean, updates.taken
            elif updates.taken - since >= patience:
                del marks[task]
    ensemble.state = kept
