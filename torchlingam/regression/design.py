"""A batch of regressions on triangular factors, and their cross-validation."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from torchlingam.regression.factor import triangulate

FOLDS = 10


@dataclass(frozen=True)
class Design:
    """The last `targets` variables of each member, each on a leading run of the variables."""

    factor: Tensor  # (members, variables, rank)
    allowed: Tensor  # (targets, variables), a run of True from the left in each row
    free: Tensor  # (members, variables): predictors that are never penalised
    rows: int
    columns: Tensor | None = None  # (members, variables, rows), in a random order of rows

    @property
    def targets(self) -> Tensor:
        return self.factor[:, -len(self.allowed) :]

    @property
    def predictors(self) -> Tensor:
        return self.allowed.sum(-1, dtype=self.factor.dtype)

    def least_squares(self) -> Tensor:
        """(members, targets, variables)"""
        return leading_least_squares(self.factor, self.allowed)

    def noise(self) -> Tensor:
        """Each target's unbiased residual variance, over the rows: (members, targets)."""
        left = torch.linalg.vector_norm(self.targets.masked_fill(self.allowed, 0), dim=-1).square()
        noise: Tensor = left / (self.rows - self.predictors - 1)
        return noise

    def errors(self, coefficients: Tensor) -> Tensor:
        """The mean squared residuals of (members, targets, count, variables)."""
        fitted = (coefficients.flatten(1, 2) @ self.factor).unflatten(1, coefficients.shape[1:3])
        return (self.targets[:, :, None] - fitted).square_().sum(-1)

    def split(self, most: int) -> Iterator["Design"]:
        """Into designs of at most `most` targets, each with only the variables up to its last."""
        first = self.factor.shape[1] - len(self.allowed)
        for start in range(0, len(self.allowed), most):
            allowed = self.allowed[start : start + most]
            end = first + start + len(allowed)
            columns = None if self.columns is None else self.columns[:, :end]
            factor = self.factor[:, :end, :end]
            yield Design(factor, allowed[:, :end], self.free[:, :end], self.rows, columns)


def leading_least_squares(factor: Tensor, allowed: Tensor) -> Tensor:
    known = factor[:, -len(allowed) :, :-1] * allowed[:, :-1]
    solved = torch.linalg.solve_triangular(factor[:, :-1, :-1], known, upper=False, left=False)
    return torch.nn.functional.pad(solved, (0, 1))


def cross_validate(
    design: Design, path: Callable[[Design], Iterator[Tensor]], one_standard_error: bool
) -> Tensor:
    """For each target, the place on a path of falling penalties that predicts held-out rows best.

    `path` yields coefficients, (members, targets, count, variables), in runs.
    """
    assert design.columns is not None
    folds = torch.arange(design.rows, device=design.factor.device) % min(FOLDS, design.rows)
    curves = []
    for held in (folds == fold for fold in range(min(FOLDS, design.rows))):
        centred = design.columns - design.columns[..., ~held].mean(-1, keepdim=True)
        train, test = (
            replace(design, factor=triangulate(part) / math.sqrt(part.shape[-1]))
            for part in (centred[..., ~held], centred[..., held])
        )
        curves.append(torch.cat([test.errors(run) for run in path(train)], -1))
    spread, mean = torch.std_mean(torch.stack(curves), 0)
    least, best = mean.min(-1, keepdim=True)
    slack = spread.gather(-1, best) / math.sqrt(len(curves)) if one_standard_error else 0
    # Equal models on a flat stretch differ by rounding, which must not decide.
    return (mean <= least * (1 + 1e-9) + slack).byte().argmax(-1)


def falling_grid(high: Tensor, low: Tensor, count: int) -> Tensor:
    shares = torch.linspace(0, 1, count, dtype=high.dtype, device=high.device)
    return high[..., None] * (low / high)[..., None] ** shares
