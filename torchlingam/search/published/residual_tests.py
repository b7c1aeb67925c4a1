"""Whether residuals are independent of one another, asked in batches and remembered."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special
from torch import Tensor

from torchlingam.independence.dependence import (
    MAX_RANK,
    Covariates,
    kernel_points,
    pair_f_correlation,
    pair_log_p,
    standardised,
)
from torchlingam.independence.fisher import fisher
from torchlingam.independence.tails import family_log_level, significant_correlation
from torchlingam.ops.blocks import block_size
from torchlingam.regressors.interface import Regressor, Task, indexed_pairs
from torchlingam.search.published.noise_floor import NoisyResiduals

# Lenient, as it only lets an edge be proposed; the independence test still decides.
_CORRELATION_LEVEL = 0.05


class Question(NamedTuple):
    residual: Task
    others: tuple[Task, ...]


class ResidualTests(ABC):
    def __init__(self, regressor: Regressor) -> None:
        self.residuals = NoisyResiduals(regressor)
        self._answers: dict[Question, float] = {}

    @abstractmethod
    def _pairs(self, values: Tensor, pairs: Tensor) -> Tensor: ...

    @abstractmethod
    def _several(self, values: Tensor) -> float:
        """The margin of the first residual against all the others."""

    def family_margin(self, count: int) -> float:
        """The margin at or below which one of `count` answers shows dependence."""
        return 0.0

    def correlated(self, residual: Task, others: Sequence[Task]) -> bool:
        """Whether any correlation is significant. This sees a fainter slope than a kernel."""
        correlations = self.residuals([residual, *others]).corrcoef()[0, 1:]
        least = significant_correlation(_CORRELATION_LEVEL, self.residuals.rows)
        return bool(correlations.abs().max() > least)

    def margins(self, questions: Sequence[Question]) -> NDArray[np.float64]:
        """How far each answer lies on the side of independence; zero or less is dependence."""
        new = [question for question in dict.fromkeys(questions) if question not in self._answers]
        pairs = [question for question in new if len(question.others) == 1]
        device = self.residuals.regressor.columns.device
        step = block_size(device, MAX_RANK * self.residuals.rows, on_cpu=MAX_RANK << 18) + 1
        for block in (pairs[start : start + step] for start in range(0, len(pairs), step)):
            tasks, indices = indexed_pairs((residual, others[0]) for residual, others in block)
            margins = self._pairs(self.residuals(tasks), torch.tensor(indices, device=device))
            self._answers.update(zip(block, margins.tolist(), strict=True))
        for question in new:
            if len(question.others) > 1:
                values = self.residuals([question.residual, *question.others])
                self._answers[question] = self._several(values)
        return np.array([self._answers[question] for question in questions])


class HsicTests(ResidualTests):
    def __init__(self, regressor: Regressor, alpha: float) -> None:
        super().__init__(regressor)
        self.log_alpha = math.log(alpha) if alpha > 0 else -1e300
        self.alpha = alpha

    def family_margin(self, count: int) -> float:
        return family_log_level(self.alpha, count) - self.log_alpha

    def _pairs(self, values: Tensor, pairs: Tensor) -> Tensor:
        return pair_log_p(values, pairs) - self.log_alpha

    def _several(self, values: Tensor) -> float:
        return Covariates(kernel_points(values[1:])).fit_log_p(values[:1]) - self.log_alpha


class CorrelationTests(ResidualTests):
    """The F-correlation, which is defined for pairs only: against several, the largest counts."""

    def __init__(self, regressor: Regressor, threshold: float) -> None:
        super().__init__(regressor)
        self.threshold = threshold

    def _pairs(self, values: Tensor, pairs: Tensor) -> Tensor:
        return self.threshold - pair_f_correlation(standardised(values), pairs)

    def _several(self, values: Tensor) -> float:
        pairs = torch.tensor([[0, j] for j in range(1, len(values))], device=values.device)
        return float(self._pairs(values, pairs).min())


class GroupTests:
    """The same questions of several groups: by Fisher's rule, or by the mean F-correlation."""

    def __init__(self, groups: Sequence[ResidualTests]) -> None:
        self.groups = groups
        self.rows = np.array([own.residuals.rows for own in groups])

    def family_margin(self, count: int) -> float:
        return self.groups[0].family_margin(count)

    def correlated(self, residual: Task, others: Sequence[Task]) -> bool:
        """The signs may differ between the groups, so their squares are summed."""
        tasks = [residual, *others]
        correlations = torch.stack([own.residuals(tasks).corrcoef()[0, 1:] for own in self.groups])
        squares = (self.rows - 3) @ correlations.atanh().square().cpu().numpy()
        return bool(special.chdtrc(len(self.groups), squares.max()) < _CORRELATION_LEVEL)

    def margins(self, questions: Sequence[Question]) -> NDArray[np.float64]:
        margins = np.stack([own.margins(questions) for own in self.groups])
        if not isinstance(first := self.groups[0], HsicTests):
            return np.asarray(np.average(margins, 0, self.rows))
        log_p = fisher(torch.from_numpy(margins + first.log_alpha).unbind())
        return np.asarray(log_p.numpy() - first.log_alpha)
