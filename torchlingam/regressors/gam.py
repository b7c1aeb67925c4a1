"""Additive penalised splines. A fit is one small solve on cached cross-products."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from torchlingam.ops.blocks import block_size
from torchlingam.ops.smoothed_fits import RIDGE, smoothed_fits
from torchlingam.regressors import bsplines
from torchlingam.regressors.interface import FittedFunction, KeptRegressor, Task
from torchlingam.regressors.screening import screen
from torchlingam.regressors.spline_bases import Bases

MOST_TERMS = 32

_UNSCREENED_TERMS = 8


class AdditiveFunction(nn.Module):
    """`knots` is (predictors, size + 4), and `coefficients` (predictors, size)."""

    knots: Tensor

    def __init__(self, knots: Tensor, coefficients: Tensor) -> None:
        super().__init__()
        self.register_buffer("knots", knots)
        self.coefficients = nn.Parameter(coefficients, requires_grad=False)

    def forward(self, inputs: Tensor, target: Tensor | None = None) -> Tensor:
        indices, values = bsplines.evaluate(self.knots.to(inputs.device), inputs)
        return (self.coefficients.to(inputs.device).flatten()[indices] * values).sum(-1)


class Splines(KeptRegressor):
    """Each term's smoothness is chosen by restricted maximum likelihood."""

    def __init__(self, columns: Tensor) -> None:
        super().__init__(columns)
        self.bases = Bases(columns)
        self.rows = columns.shape[1]
        self._last: dict[Task, tuple[Tensor, Tensor]] = {}
        self._leverage_kurtosis: dict[int, Tensor] = {}

    def _fitted_values(self, tasks: Sequence[Task]) -> Tensor:
        return self.bases.fitted_values(self._fit(tasks)[0])

    def variances(self, tasks: Sequence[Task]) -> Tensor:
        return self._fit(tasks)[1]

    def functions(self, tasks: Sequence[Task]) -> list[FittedFunction]:
        coefficients = self.bases.bspline_coefficients(self._fit(tasks)[0]).cpu()
        knots = self.bases.knots.cpu()
        return [
            AdditiveFunction(knots[list(task.predictors)], fit[list(task.predictors)])
            for task, fit in zip(tasks, coefficients, strict=True)
        ]

    def screened(self, tasks: Sequence[Task], least: int, most: int) -> list[Task]:
        """The tasks with only their most promising predictors."""
        allowed = torch.zeros(len(tasks), len(self.columns), dtype=torch.bool, device="cpu")
        for mask, task in zip(allowed, tasks, strict=True):
            mask[list(task.predictors)] = True
        targets = torch.tensor([task.target for task in tasks], device=self.columns.device)
        chosen = screen(self.bases, self.rows, targets, allowed.to(targets.device), least, most)
        return [
            Task.of(task.target, mask.nonzero()[:, 0].tolist())
            for task, mask in zip(tasks, chosen.cpu(), strict=True)
        ]

    def term_gains(self, task: Task) -> tuple[Tensor, float, int]:
        """For tests of the terms, with no penalty: the variance that each function of each term
        explains after the other terms, (terms, width); what is left; and its degrees of freedom."""
        terms, width = len(task.predictors), self._width(task)
        _, used, gram, projections = self._system([task])
        keep = used[0].nonzero()[:, 0]
        gram, projections = gram[0][keep[:, None], keep], projections[0, keep]
        gram.diagonal().add_(100 * RIDGE)
        covariance = torch.linalg.inv(gram)
        weights = covariance @ projections
        blocks = (
            covariance.view(terms, width, terms, width).diagonal(dim1=0, dim2=2).permute(2, 0, 1)
        )
        lower = torch.linalg.cholesky(torch.linalg.inv(blocks))
        gains = (lower.mT @ weights.view(terms, width, 1))[..., 0].square()
        return gains, max(1 - float(weights @ projections), 0), self.rows - 1 - len(keep)

    def leverage_kurtosis(self, variable: int) -> Tensor:
        """For the variable's first 1, 2, ... functions: the mean square of a row's leverage, over
        its squared mean. It is large where a few rows decide the fit."""
        if variable not in self._leverage_kurtosis:
            width, knots = self.bases.width, self.bases.knots[variable, None]
            each = self.columns.new_zeros(width, len(self.columns), width)
            each[:, variable].fill_diagonal_(1)
            coefficients = self.bases.bspline_coefficients(each.flatten(1))[:, variable]
            running = each.new_ones(width, width).tril_()
            sums = each.new_zeros(2, width)
            rows = block_size(self.columns.device, width, on_cpu=1 << 21)
            for block in self.columns[variable, None].split(rows, 1):
                values = bsplines.combine(*bsplines.evaluate(knots, block), coefficients)
                leverage = running @ values.square_()
                sums += torch.stack([leverage.sum(-1), leverage.square().sum(-1)])
            self._leverage_kurtosis[variable] = self.rows * sums[1] / sums[0].square()
        return self._leverage_kurtosis[variable]

    def _width(self, task: Task) -> int:
        """The functions of all terms together are at most half the rows."""
        return max(1, min(self.bases.width, self.rows // (2 * max(len(task.predictors), 1))))

    def _fit(self, tasks: Sequence[Task]) -> tuple[Tensor, Tensor]:
        """Coefficients over every variable's functions, and mean squared residuals."""
        narrow = {task: task for task in tasks}
        if wide := [task for task in narrow if len(task.predictors) > _UNSCREENED_TERMS]:
            narrow.update(zip(wide, self.screened(wide, 4, MOST_TERMS), strict=True))
        fits = {task: self._last[task] for task in narrow.values() if task in self._last}
        waiting = sorted(set(narrow.values()) - set(fits), key=lambda t: (-len(t.predictors), t))
        while waiting:
            size = max(len(waiting[0].predictors), 1) * self.bases.width
            count = block_size(self.columns.device, size**2, on_cpu=1 << 21)
            batch, waiting = waiting[:count], waiting[count:]
            fits.update(zip(batch, zip(*self._solve(batch), strict=True), strict=True))
        self._last = fits
        coefficients, variances = zip(*(fits[narrow[task]] for task in tasks), strict=True)
        return torch.stack(coefficients), torch.stack(variances)

    def _system(self, tasks: Sequence[Task]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Function numbers, a mask of those in use, and the normal equations, padded alike."""
        device, width = self.columns.device, self.bases.width
        terms = max(1, *(len(task.predictors) for task in tasks))
        padded = [
            [(j, self._width(task)) for j in task.predictors]
            + [(task.target, 0)] * (terms - len(task.predictors))
            for task in tasks
        ]
        predictors, widths = torch.tensor(padded, device=device).split(1, -1)
        within = torch.arange(width, device=device)
        functions, used = (predictors * width + within).flatten(1), (within < widths).flatten(1)
        gram = self.bases.gram[functions[:, :, None], functions[:, None]]
        targets = torch.tensor([[task.target] for task in tasks], device=device)
        projections = self.bases.projections[targets, functions]
        return functions, used, gram.mul_(used[:, :, None] & used[:, None]), projections * used

    def _solve(self, tasks: Sequence[Task]) -> tuple[Tensor, Tensor]:
        functions, used, gram, projections = self._system(tasks)
        shape = (len(tasks), -1, self.bases.width)
        roughness = self.bases.penalties.flatten()[functions].view(shape)
        weights, variance = smoothed_fits(gram, projections, roughness, used, self.rows)
        coefficients = weights.new_zeros(len(tasks), len(self.bases.gram))
        return coefficients.scatter_add_(1, functions, weights), variance
