"""The rows that each network of an ensemble trains on, and those that it is judged on."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from torchlingam.regressors.ensembles import FOLDS
from torchlingam.regressors.interface import Task

_ROWS_AT_ONCE = 1 << 12


class Folds:
    """Row r of (variables, rows) is in fold r % FOLDS."""

    def __init__(self, columns: Tensor, tasks: Sequence[Task]) -> None:
        used = sorted({j for task in tasks for j in (task.target, *task.predictors)})
        self._table = torch.nn.functional.pad(columns[used].float(), (0, 0, 0, 1))
        self.rows, self.device = columns.shape[1], columns.device
        row_of, zeros = {variable: i for i, variable in enumerate(used)}, len(used)
        self._width = max(len(task.predictors) for task in tasks)
        picks = [
            [row_of[j] for j in task.predictors]
            + [zeros] * (self._width - len(task.predictors))
            + [row_of[task.target]]
            for task in tasks
            for _ in range(FOLDS)
        ]
        folds = torch.arange(len(picks), device=self.device) % FOLDS
        self.picks = torch.tensor(picks, device=self.device) * FOLDS + folds[:, None]

    def _block(self, rows: Tensor) -> Tensor:
        """From row numbers, (..., folds, rows), to (..., variables * folds, rows)."""
        values = self._table.index_select(1, rows.flatten()).view(-1, *rows.shape)
        return values.movedim(0, -3).flatten(-3, -2)

    def pairs(self, block: Tensor, picks: Tensor) -> tuple[Tensor, Tensor]:
        """The inputs and targets in a block, for the networks with these rows of `self.picks`."""
        values = block.index_select(0, picks.view(-1)).view(*picks.shape, -1)
        return values[:, :-1], values[:, -1]

    def held_out(self, most: int | None = None) -> Tensor:
        """A block of each fold's first rows. The last rows repeat, to make the folds equal."""
        count = -(-self.rows // FOLDS)
        rows = torch.arange(FOLDS * min(count, most or count), device=self.device)
        return self._block(rows.where(rows < self.rows, rows - FOLDS).view(-1, FOLDS).T)

    def batches(self, size: int, seed: int) -> Iterator[Tensor]:
        """Blocks from the other folds, for ever. A pass over them takes each row once."""
        generator = torch.Generator().manual_seed(seed)
        count = self.rows // FOLDS * (FOLDS - 1)
        size, folds = min(size, count), torch.arange(FOLDS, device=self.device)[:, None]
        while True:
            # Small tables give several passes at once, so that few uploads are needed.
            passes = [
                torch.randperm(count, generator=generator, device="cpu")
                for _ in range(-(-_ROWS_AT_ONCE // count))
            ]
            drawn = torch.cat(passes).to(self.device)
            drawn = drawn[: len(drawn) // size * size].view(-1, 1, size)
            for part in drawn.split(-(-_ROWS_AT_ONCE // size)):
                group, shift = part // (FOLDS - 1), part % (FOLDS - 1) + 1
                yield from self._block(group * FOLDS + (folds + shift) % FOLDS)
