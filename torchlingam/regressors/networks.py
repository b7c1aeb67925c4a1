"""Neural regressors: one network for each task and fold, all trained as one model."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from torchlingam.regressors.ensembles import FOLDS, Ensemble
from torchlingam.regressors.folds import Folds
from torchlingam.regressors.interface import FittedFunction, KeptRegressor, Task
from torchlingam.regressors.modules import module_ensembles, new_modules
from torchlingam.regressors.perceptrons import Perceptrons
from torchlingam.regressors.settings import Network
from torchlingam.regressors.training import held_out_errors, train

_TASKS_AT_ONCE = 64
_REMEMBERED_WEIGHTS = 1 << 23

_GLOBAL_GENERATORS = threading.RLock()


class Networks(KeptRegressor):
    """Every residual comes from a network that was not trained on its row."""

    def __init__(self, columns: Tensor, settings: Network, seed: int) -> None:
        super().__init__(columns)
        self.settings, self.seed = settings, seed
        # A search ends by asking for the functions of tasks that it has mostly tried.
        self._recent: list[Ensemble] = []

    def functions(self, tasks: Sequence[Task]) -> list[FittedFunction]:
        wanted, found = set(tasks), dict[Task, FittedFunction]()

        def take(ensemble: Ensemble) -> None:
            for index, task in enumerate(ensemble.tasks):
                if task in wanted:
                    found[task] = ensemble.function(index)

        with isolated(self.settings, self.columns.device):
            for ensemble in self._recent:
                take(ensemble)
            for ensemble, _ in self._trained([t for t in dict.fromkeys(tasks) if t not in found]):
                take(ensemble)
        return [found[task] for task in tasks]

    def _fitted_values(self, tasks: Sequence[Task]) -> Tensor:
        errors: dict[Task, Tensor] = {}
        with isolated(self.settings, self.columns.device):
            for ensemble, folds in self._trained(tasks):
                networks = list(range(len(ensemble.tasks) * FOLDS))
                by_fold = held_out_errors(
                    ensemble, ensemble.state, networks, folds, folds.held_out()
                )
                by_row = by_fold.unflatten(0, (-1, FOLDS)).mT.flatten(1)[:, : folds.rows]
                errors.update(zip(ensemble.tasks, by_row, strict=True))
        return torch.stack([self.columns[task.target] + errors[task] for task in tasks])

    def _trained(self, tasks: Sequence[Task]) -> Iterator[tuple[Ensemble, Folds]]:
        for start in range(0, len(tasks), _TASKS_AT_ONCE):
            for ensemble in self._ensembles(tasks[start : start + _TASKS_AT_ONCE]):
                folds = Folds(self.columns, ensemble.tasks)
                train(ensemble, folds, self.settings, self.seed)
                self._recent.append(ensemble)
                while sum(t.numel() for e in self._recent for t in e.state) > _REMEMBERED_WEIGHTS:
                    del self._recent[0]
                yield ensemble, folds

    def _ensembles(self, tasks: Sequence[Task]) -> list[Ensemble]:
        factory, device = self.settings.factory, self.columns.device
        if factory is None:
            return [Perceptrons(tasks, len(self.columns), self.seed, device)]
        starts = {}
        for width in sorted({len(task.predictors) for task in tasks}):
            seed_globally(self.seed, device)
            starts[width] = new_modules(factory, width, device)
        return module_ensembles(tasks, starts, self.settings.batched)


@contextmanager
def isolated(settings: Network, device: torch.device) -> Iterator[None]:
    """Shut out the caller's modes. A user's module draws its weights and dropout masks from
    torch's global generators, which are put back."""
    with torch.inference_mode(False), torch.no_grad(), torch.autocast(device.type, None, False):
        if settings.factory is None:
            yield
            return
        with _GLOBAL_GENERATORS, torch.random.fork_rng([device] * (device.type == "cuda")):
            yield


def seed_globally(seed: int, device: torch.device) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)
