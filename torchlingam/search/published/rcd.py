"""Repetitive causal discovery (Maeda and Shimizu, 2020)."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy import special
from torch import Tensor

from torchlingam.dag import Mask, reachable
from torchlingam.independence.bandwidth import median_bandwidth
from torchlingam.independence.dependence import MAX_RANK
from torchlingam.independence.fisher import joined_p
from torchlingam.independence.hsic import hsic_statistic
from torchlingam.independence.measure import Measure
from torchlingam.independence.normality import normality_p
from torchlingam.independence.tails import family_log_level
from torchlingam.ops.blocks import block_size
from torchlingam.regressors.interface import Task, indexed_pairs
from torchlingam.regressors.least_squares import LeastSquares


@dataclass(frozen=True)
class Settings:
    most_causes: int
    correlation_level: float
    normality_level: float
    measure: Measure
    minimise_hsic: bool


class RcdResult(NamedTuple):
    ancestors: Mask  # [effect, cause]
    parents: Mask
    confounded: Mask


class _Claim(NamedTuple):
    """That `sink` follows `causes`, once their common ancestors are regressed out."""

    sink: int
    causes: tuple[int, ...]
    common: tuple[int, ...]


def rcd(groups: Sequence[Tensor], settings: Settings, on_step: Callable[[], object]) -> RcdResult:
    """Each group's (variables, rows) has weights of its own, and their tests are joined."""
    search = _Search(groups, settings)
    size = 2
    while size <= min(settings.most_causes + 1, len(groups[0])):
        size = 2 if search.sweep(size) else size + 1
        on_step()
    while search.explain_a_marked_pair():
        on_step()
    parents = search.parents()
    return RcdResult(search.ancestors, parents, search.confounded(parents))


class _Search:
    def __init__(self, groups: Sequence[Tensor], settings: Settings) -> None:
        self.regressors, self.settings = [LeastSquares(own) for own in groups], settings
        self.rows, self.device = [own.shape[1] for own in groups], groups[0].device
        self.ancestors: Mask = np.zeros((len(groups[0]),) * 2, bool)
        self._seen: set[tuple[tuple[int, ...], tuple[int, ...]]] = set()
        self._non_gaussian: dict[Task, bool] = {}

    def sweep(self, size: int) -> bool:
        """Judge each new subset against the ancestors as they stood, so order cannot matter."""
        subsets = []
        for members in itertools.combinations(range(len(self.ancestors)), size):
            common = tuple(np.flatnonzero(self.ancestors[list(members)].all(0)).tolist())
            if (members, common) not in self._seen:
                self._seen.add((members, common))
                subsets.append(
                    [_Claim(k, tuple(j for j in members if j != k), common) for k in members]
                )
        still_open = (list(filter(self._open, claims)) for claims in self._testable(subsets))
        subsets = [claims for claims in still_open if claims]
        holds = iter(self._hold([claim for claims in subsets for claim in claims]))
        changed = False
        for claims in subsets:
            sinks = [claim for claim in claims if next(holds)]
            if (
                len(sinks) == 1
                and not reachable(self.ancestors)[sinks[0].causes, sinks[0].sink].any()
            ):
                self.ancestors[sinks[0].sink, sinks[0].causes] = changed = True
        return changed

    def _open(self, claim: _Claim) -> bool:
        known = self.ancestors
        return (
            not known[claim.causes, claim.sink].any() and not known[claim.sink, claim.causes].all()
        )

    def _testable(self, subsets: list[list[_Claim]]) -> list[list[_Claim]]:
        """Those whose residuals are all correlated with one another, and not Gaussian."""
        tasks = [[Task(claim.sink, claim.common) for claim in claims] for claims in subsets]
        pairs = list({pair: None for group in tasks for pair in itertools.combinations(group, 2)})
        tied = dict(zip(pairs, self._correlated(pairs), strict=True))
        kept = [all(map(tied.get, itertools.combinations(group, 2))) for group in tasks]
        return [
            claims
            for claims, group in itertools.compress(zip(subsets, tasks, strict=True), kept)
            if all(map(self._is_non_gaussian, group))
        ]

    def _is_non_gaussian(self, task: Task) -> bool:
        if task not in self._non_gaussian:
            p_value = joined_p([normality_p(own) for own in self._residuals([task])])[0]
            self._non_gaussian[task] = p_value <= self.settings.normality_level
        return self._non_gaussian[task]

    def _hold(self, claims: list[_Claim]) -> list[bool]:
        results = []
        step = block_size(self.device, MAX_RANK * sum(self.rows), on_cpu=MAX_RANK << 17)
        for block in (claims[start : start + step] for start in range(0, len(claims), step)):
            tasks, pairs = indexed_pairs(
                (Task.of(claim.sink, claim.causes + claim.common), Task(cause, claim.common))
                for claim in block
                for cause in claim.causes
            )
            passed = self._scores(self._residuals(tasks), pairs) > self.settings.measure.threshold
            results += passed.view(len(block), -1).all(-1).tolist()
        if self.settings.minimise_hsic:
            return [
                ok or self._holds_at_least_hsic(c) for c, ok in zip(claims, results, strict=True)
            ]
        return results

    def _residuals(self, tasks: Sequence[Task]) -> list[Tensor]:
        return [regressor.residuals(tasks) for regressor in self.regressors]

    def _scores(self, groups: list[Tensor], pairs: list[list[int]]) -> Tensor:
        measure, numbers = self.settings.measure, torch.tensor(pairs, device=self.device)
        return measure.over_groups([measure.scores(own, numbers) for own in groups], self.rows)

    def _holds_at_least_hsic(self, claim: _Claim) -> bool:
        """Least squares is biased for confounded causes; try the most independent residual."""
        if len(claim.causes) == 1:
            return False
        tasks = [Task.of(claim.sink, claim.causes + claim.common)]
        groups = self._residuals(tasks + [Task(j, claim.common) for j in claim.causes])
        pairs = [[0, place + 1] for place in range(len(claim.causes))]
        scores = self._scores([_least_dependent(own) for own in groups], pairs)
        return bool((scores > self.settings.measure.threshold).all())

    def _correlated(self, pairs: Sequence[tuple[Task, Task]]) -> list[bool]:
        if not pairs:
            return []
        first, second = zip(*pairs, strict=True)
        spent = np.array([2 + max(len(task.predictors) for task in pair) for pair in pairs])
        p_values = []
        for regressor, rows in zip(self.regressors, self.rows, strict=True):
            squares = regressor.correlations(first, second).square().clamp(max=1).cpu().numpy()
            p_values.append(special.betainc((rows - spent).clip(1) / 2, 0.5, 1 - squares))
        return list(joined_p(p_values) < self.settings.correlation_level)

    def parents(self) -> Mask:
        known = [set(np.flatnonzero(row).tolist()) for row in self.ancestors]
        cells = np.argwhere(self.ancestors).tolist()
        pairs = [(Task.of(i, known[i] - {j}), Task.of(j, known[i] & known[j])) for i, j in cells]
        parents = self.ancestors.copy()
        parents[self.ancestors] = self._correlated(pairs)
        return parents

    def confounded(self, parents: Mask) -> Mask:
        """The pairs with no edge whose residuals are correlated.

        Among many pairs some are by chance, and with heavy tails more than the level says. So the
        test of independence must agree, with Bonferroni's correction.
        """
        tasks = [Task.of(i, np.flatnonzero(row).tolist()) for i, row in enumerate(parents)]
        marked = np.triu(~(parents | parents.T), 1)
        count, measure = int(marked.sum()), self.settings.measure
        marked[marked] = self._correlated([(tasks[i], tasks[j]) for i, j in np.argwhere(marked)])
        if marked.any() and measure.independence == "hsic":
            pairs = np.argwhere(marked)
            both_ways = np.vstack([pairs, pairs[:, ::-1]]).tolist()
            scores = self._scores(self._residuals(tasks), both_ways).view(2, -1)
            marked[marked] = (scores.amin(0) <= family_log_level(measure.alpha, count)).tolist()
        return marked | marked.T

    def explain_a_marked_pair(self) -> bool:
        """Find the variable that is best explained as an effect of those it seems confounded with.

        The published search calls a pair confounded whenever the sweeps did not direct it: also if
        both directions passed, or the effect has more causes than a subset holds. Here a pair
        stays confounded only if no regression leaves an independent residual.
        """
        marked, measure = self.confounded(self.parents()), self.settings.measure
        paths = reachable(self.ancestors)
        best, best_score = None, measure.threshold
        for sink, partners in enumerate(marked & ~paths.T):
            if not partners.any():
                continue
            causes = np.flatnonzero(partners | paths[partners].any(0) | paths[sink]).tolist()
            tasks = [Task.of(sink, causes)]
            tasks += [
                Task.of(j, np.flatnonzero(paths[j]).tolist())
                for j in np.flatnonzero(partners).tolist()
            ]
            if not any(map(self._is_non_gaussian, tasks)):
                continue
            pairs = [[0, j] for j in range(1, len(tasks))]
            score = float(measure.combined(self._scores(self._residuals(tasks), pairs)))
            if score > best_score and (direct := self._direct_causes(sink, causes, paths[sink])):
                best, best_score = (sink, direct), score
        if best is not None:
            self.ancestors[best] = True
            self.ancestors = reachable(self.ancestors)
        return best is not None

    def _direct_causes(self, sink: int, causes: list[int], known: Mask) -> list[int]:
        """Those not yet `known` that are correlated with the sink, given the other causes."""
        new = [j for j in causes if not known[j]]
        pairs = [(Task.of(sink, set(causes) - {j}), Task.of(j, set(causes) - {j})) for j in new]
        return list(itertools.compress(new, self._correlated(pairs)))


def _least_dependent(values: Tensor) -> Tensor:
    """Moves the first residual along the others, to where its HSIC with them is least."""
    from scipy.optimize import minimize

    values = values / values.std(-1, keepdim=True)
    causes = values[1:, None] / median_bandwidth(values[1:, None])[:, None, None]

    def residual(shift: np.ndarray) -> Tensor:
        return (values[0] - values.new_tensor(shift) @ values[1:])[None]

    def dependence(shift: np.ndarray) -> float:
        points = residual(shift)[None]
        points = (points / median_bandwidth(points)).expand_as(causes)
        return float(hsic_statistic(points, causes, "auto")[:, 0].sum())

    options = {"eps": 1e-3, "maxiter": 15}
    best = minimize(dependence, np.zeros(len(causes)), method="L-BFGS-B", options=options).x
    return torch.cat([residual(best), values[1:]])
