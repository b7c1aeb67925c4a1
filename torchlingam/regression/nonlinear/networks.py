"""Neural regressors: one network for each task and fold, all trained as one model."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from torchlingam.regression.nonlinear.base import FittedFunction, KeptRegressor, Task
from torchlingam.regression.nonlinear.ensembles import FOLDS, Ensemble

_BATCH_ROWS = 128
_VALIDATION_ROWS = 2048
_LEARNING_RATE = 0.02
_STEPS_PER_CHECK = 20
_MOST_CHECKS = 100
_PATIENCE = 6
_LEAST_IMPROVEMENT = 0.003
_PREDICTIONS_AT_ONCE = 1 << 17
_TASKS_AT_ONCE = 64

_GLOBAL_GENERATORS = threading.RLock()


@dataclass(frozen=True)
class NetworkFunction:
    """The mean of one task's networks, one for each fold."""

    ensemble: Ensemble

    def __call__(self, inputs: Tensor, target: Tensor | None) -> Tensor:
        rows = inputs.T.cpu().float().expand(FOLDS, -1, -1)
        return _predict(self.ensemble, rows)[0].mean(0).to(inputs)


class Networks(KeptRegressor):
    """Every residual comes from a network that was not trained on its row."""

    def __init__(
        self,
        columns: Tensor,
        build: Callable[[Sequence[Task], int], Ensemble],
        seed: int,
        draws_globally: bool,
    ) -> None:
        super().__init__(columns)
        self.build, self.seed, self.draws_globally = build, seed, draws_globally

    def functions(self, tasks: Sequence[Task]) -> list[FittedFunction]:
        return [
            NetworkFunction(ensemble.member(index).cpu())
            for ensemble in map(self._train, _batches(tasks))
            for index in range(len(ensemble.tasks))
        ]

    def _fitted_values(self, tasks: Sequence[Task]) -> Tensor:
        held_out = self.columns.T.float()[self._held_out_rows()]
        fitted = torch.cat([_predict(self._train(batch), held_out) for batch in _batches(tasks)])
        return fitted.mT.flatten(1)[:, : self.columns.shape[1]].double()

    def _held_out_rows(self) -> Tensor:
        """(folds, rows in a fold). Row r is in fold r % FOLDS; the last ones repeat as padding."""
        rows = self.columns.shape[1]
        numbers = torch.arange(rows + -rows % FOLDS, device=self.columns.device)
        return numbers.where(numbers < rows, numbers - FOLDS).view(-1, FOLDS).T

    def _train(self, tasks: Sequence[Task]) -> Ensemble:
        device = self.columns.device
        randomness = _global_seed(self.seed, device) if self.draws_globally else nullcontext()
        with torch.inference_mode(False), torch.enable_grad(), randomness:
            ensemble = self.build(tasks, len(self.columns)).to(device)
            self._optimise(ensemble)
        return ensemble.eval().requires_grad_(False)

    def _optimise(self, ensemble: Ensemble) -> None:
        """Adam, until no network's held-out loss improves. Each keeps its own best weights."""
        table = self.columns.T.float().contiguous()
        targets = [task.target for task in ensemble.tasks]
        validation = table[self._held_out_rows()[:, :_VALIDATION_ROWS]]
        generator = torch.Generator().manual_seed(self.seed)
        optimiser = torch.optim.Adam(ensemble.parameters(), _LEARNING_RATE, (0.9, 0.99), fused=True)

        def losses(predictions: Tensor, rows: Tensor) -> Tensor:
            return (predictions - rows[..., targets].permute(2, 0, 1)).square().mean(-1)

        best = table.new_full((len(targets), FOLDS), torch.inf)
        waited = torch.zeros_like(best)
        for check in range(_MOST_CHECKS):
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE / (1 + check / 5)
            ensemble.train()
            for rows in table[_training_rows(len(table), generator).to(table.device)]:
                optimiser.zero_grad()
                losses(ensemble(rows), rows).sum().backward()
                optimiser.step()
            loss = losses(_predict(ensemble.eval(), validation), validation)
            learning = waited < _PATIENCE
            waited = (waited + 1).masked_fill(
                learning & (loss < best * (1 - _LEAST_IMPROVEMENT)), 0
            )
            ensemble.remember(learning & (loss < best))
            best = loss.where(learning & (loss < best), best)
            if (waited >= _PATIENCE).all():
                break
        if not best.isfinite().all():
            raise ValueError(f"The regressor {ensemble.name} returned NaN or infinite predictions.")
        ensemble.restore()


@contextmanager
def _global_seed(seed: int, device: torch.device) -> Iterator[None]:
    """A user's module draws its weights and dropout masks from torch's global generators."""
    with _GLOBAL_GENERATORS, torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(seed)
        yield


def _training_rows(rows: int, generator: torch.Generator) -> Tensor:
    """(steps, folds, batch) random rows, none from the fold that it trains for."""
    shape = (_STEPS_PER_CHECK, 1, min(_BATCH_ROWS, 2 * rows))
    group = torch.randint(rows // FOLDS, shape, generator=generator, device="cpu")
    shift = torch.randint(1, FOLDS, shape, generator=generator, device="cpu")
    return group * FOLDS + (torch.arange(FOLDS, device="cpu")[:, None] + shift) % FOLDS


def _predict(ensemble: nn.Module, rows: Tensor) -> Tensor:
    step = _PREDICTIONS_AT_ONCE // (_TASKS_AT_ONCE * FOLDS)
    with torch.no_grad(), torch.autocast(rows.device.type, enabled=False):
        return torch.cat([ensemble(block) for block in rows.split(step, 1)], -1)


def _batches(tasks: Sequence[Task]) -> list[Sequence[Task]]:
    return [tasks[start : start + _TASKS_AT_ONCE] for start in range(0, len(tasks), _TASKS_AT_ONCE)]
