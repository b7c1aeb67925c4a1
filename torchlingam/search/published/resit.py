"""Regression with subsequent independence test (Peters et al., 2014)."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchlingam.constraints import Constraints
from torchlingam.independence.dependence import (
    Covariates,
    Dependence,
    kernel_points,
    misfit_allowance,
)
from torchlingam.independence.fisher import fisher
from torchlingam.independence.tails import bonferroni
from torchlingam.regressors.interface import Regressor, Task
from torchlingam.search.published.noise_floor import NoisyResiduals


class ResitResult(NamedTuple):
    order: list[int]
    edges: NDArray[np.bool_]  # [effect, cause]
    fit_log_p: list[float]  # that each residual is independent of the variables before it


class _Group(NamedTuple):
    residuals: NoisyResiduals
    covariates: Covariates

    def against(self, variables: Sequence[int]) -> "_Group":
        return _Group(self.residuals, self.covariates.subset(variables))

    def dependence(self, tasks: Sequence[Task], jointly: bool = True) -> Dependence:
        return self.covariates.dependence(self.residuals(tasks), jointly)


def resit(
    regressors: Sequence[Regressor],
    alpha: float,
    constraints: Constraints,
    on_step: Callable[[], object],
) -> ResitResult:
    """There is a regressor for each group of rows. Their tests are joined by Fisher's rule."""
    groups = [_Group(NoisyResiduals(r), Covariates(kernel_points(r.columns))) for r in regressors]
    order = _order(groups, constraints, on_step)
    edges = np.zeros((len(order), len(order)), bool)
    fit_log_p = [0.0] * len(order)
    for place, child in enumerate(order):
        if earlier := constraints.possible_parents(child, order[:place], edges):
            pruning = _Pruning([group.against(earlier) for group in groups], child, earlier, alpha)
            parents, fit_log_p[child] = pruning.parents(constraints.required_edges[child])
            edges[child, parents] = True
        on_step()
    return ResitResult(order, edges, fit_log_p)


def _order(
    groups: Sequence[_Group],
    constraints: Constraints,
    on_step: Callable[[], object],
) -> list[int]:
    """Repeatedly take off the variable whose residual depends least on the others."""
    remaining = list(range(groups[0].residuals.variables))
    order: list[int] = []
    before = constraints.implied_order()
    while remaining:
        sinks = [k for k in remaining if not before[remaining, k].any()]
        sink = sinks[0]
        if len(sinks) > 1:
            tasks = [Task.of(k, constraints.possible_parents(k, remaining)) for k in sinks]
            log_p = fisher(
                [g.against(remaining).dependence(tasks, jointly=False).log_p() for g in groups]
            )
            log_p[range(len(sinks)), [remaining.index(k) for k in sinks]] = 0
            sink = sinks[int(log_p.sum(-1).argmax())]
        remaining.remove(sink)
        order.insert(0, sink)
        on_step()
    return order


class _Pruning:
    """One child's parents among the variables before it.

    A parent goes if the residual without it is independent of them all, or at least no more
    dependent than with it. The published rule lacks the second part, so that one imperfect fit
    keeps every variable as a parent.
    """

    def __init__(
        self,
        groups: Sequence[_Group],
        child: int,
        earlier: Sequence[int],
        alpha: float,
    ) -> None:
        self.groups, self.child, self.earlier = groups, child, earlier
        self.log_alpha = math.log(alpha) if alpha > 0 else -math.inf

    def parents(self, required: NDArray[np.bool_]) -> tuple[list[int], float]:
        """And the log p-value that their residual is independent of the earlier variables."""
        singly = [Task.of(self.child, set(self.earlier) - {j}) for j in self.earlier]
        variances = torch.stack([own.regressor.variances(singly) for own, _ in self.groups])
        weakest_first = variances.mean(0).round(decimals=12).argsort(stable=True)
        waiting = [j for j in (self.earlier[i] for i in weakest_first.tolist()) if not required[j]]
        kept = [j for j in self.earlier if required[j]]
        while True:
            place, fit_log_p = self._first_needed(kept, waiting)
            kept += waiting[place : place + 1]
            if not (waiting := waiting[place + 1 :]):
                return kept, fit_log_p

    def _first_needed(self, kept: list[int], waiting: list[int]) -> tuple[int, float]:
        """Drop the first, the first two, ... of `waiting` in one batch.

        Returns the position of the first that cannot go, or the length of `waiting` if all can;
        and the log p-value of the fit without those before it.
        """
        tasks = [Task.of(self.child, kept + waiting[i:]) for i in range(len(waiting) + 1)]
        beyond_misfit, beyond_before = [], []
        for group in self.groups:
            found = group.dependence(tasks)
            misfit = misfit_allowance(found, group.residuals.rows)
            already: Tensor = (found.statistic[0] - found.null_mean[0]).clamp(min=0).sqrt()
            both = found.log_p(torch.stack([misfit, misfit.maximum(already)])).cpu()
            beyond_misfit.append(both[0])
            beyond_before.append(both[1])
        worse = bonferroni(fisher(beyond_before)).numpy()[1:] <= self.log_alpha

        # A cause that acts on the spread alone is not helped by any regression.
        log_p = fisher(beyond_misfit)[1:]
        dropped = [self.earlier.index(j) for j in waiting]
        blamed = log_p.numpy()[:, : len(self.earlier)].argmin(-1) == dropped
        needed = worse | (blamed & (bonferroni(log_p).numpy() <= self.log_alpha))
        place = int(np.append(needed, True).argmax())
        return place, float(fisher([bonferroni(own[place]) for own in beyond_misfit]))
