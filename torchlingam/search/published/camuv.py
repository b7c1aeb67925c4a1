"""Causal additive models with unobserved variables (Maeda and Shimizu, 2021)."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchlingam.constraints import Constraints
from torchlingam.dag import reachable
from torchlingam.regressors.interface import Task
from torchlingam.search.published.residual_tests import GroupTests, Question, ResidualTests

# A hidden cause makes an edge fit about as well either way, so one direction must fail by far more
# than chance: as much as it takes to stand out among this many tests.
_DECISIVE_AMONG = 50_000


class CamuvResult(NamedTuple):
    edges: NDArray[np.bool_]  # [effect, cause]
    confounded: NDArray[np.bool_]  # symmetric


class _Proposal(NamedTuple):
    child: int
    causes: tuple[int, ...]


def camuv(
    tests: ResidualTests | GroupTests,
    largest_set: int,
    constraints: Constraints,
    on_step: Callable[[], object],
) -> CamuvResult:
    search = _Search(tests, constraints)
    largest = min(max(largest_set, 2), len(search.edges))
    while any(map(search.accept_best, search.rounds(largest))):
        on_step()
    search.drop_needless_parents()
    # Any pair with no edge could be marked by chance, so they are tested as one family.
    margin = tests.family_margin(int(np.triu(~search.adjacent(), 1).sum()))
    confounded = search.dependent_pairs(search.neighbours & ~search.adjacent(), margin)
    return CamuvResult(search.edges, confounded)


class _Search:
    def __init__(self, tests: ResidualTests | GroupTests, constraints: Constraints) -> None:
        self.tests, self.constraints = tests, constraints
        self.edges = np.zeros_like(constraints.required_edges)
        self.neighbours = self.dependent_pairs(~self.edges)
        self.edges |= constraints.required_edges

    def adjacent(self) -> NDArray[np.bool_]:
        return self.edges | self.edges.T

    def residual(self, variable: int, also: tuple[int, ...] = ()) -> Task:
        return Task.of(variable, {*self.edges[variable].nonzero()[0].tolist(), *also})

    def dependent_pairs(self, among: NDArray[np.bool_], margin: float = 0.0) -> NDArray[np.bool_]:
        """Which of these pairs have dependent residuals on their present parents."""
        first, second = np.nonzero(np.triu(among, 1))
        questions = [self._pair(i, j) for i, j in zip(first.tolist(), second.tolist(), strict=True)]
        dependent = np.zeros_like(among)
        dependent[first, second] = self.tests.margins(questions) <= margin
        return dependent | dependent.T

    def _pair(self, i: int, j: int) -> Question:
        return Question(self.residual(min(i, j)), (self.residual(max(i, j)),))

    def rounds(self, largest_set: int) -> Iterator[list[_Proposal]]:
        """Every set of causes of each size in turn; then, for each child, all or all but one; then
        each cause with its own parents.

        The published search has only the first rounds. It calls a pair confounded when the child
        has more entangled parents than a set may hold, or a parent whose paths to it cancel.
        """
        addable = self.constraints.addable(self.edges)
        open_ = addable & self.neighbours
        open_ &= self.dependent_pairs(open_ | open_.T)
        possible = [np.flatnonzero(row).tolist() for row in open_]

        counts = open_.sum(1)
        for sizes in (
            *(np.full_like(counts, k) for k in range(1, largest_set)),
            counts,
            counts - 1,
        ):
            yield [
                _Proposal(child, subset)
                for child, causes in enumerate(possible)
                for subset in itertools.combinations(causes, max(sizes[child], 1))
            ]
        families = [
            _Proposal(child, (cause, *np.flatnonzero(addable[child] & self.edges[cause]).tolist()))
            for child, causes in enumerate(possible)
            for cause in causes
        ]
        yield [family for family in families if self._unlike_a_hidden_cause(family)]

    def _unlike_a_hidden_cause(self, family: _Proposal) -> bool:
        """With Gaussian noise, paths that cancel exactly look just like a hidden cause. So they
        must leave some correlation, or else the edge must fail the other way round."""
        child, (cause, *ancestors) = family
        if not ancestors:
            return False  # the first round has refused it
        if self.tests.correlated(self.residual(child), [*map(self.residual, ancestors)]):
            return True
        reverse = _Proposal(cause, (child, *self.residual(child).predictors))
        return bool(self._margins([reverse])[0] <= self.tests.family_margin(_DECISIVE_AMONG))

    def _margins(self, proposals: list[_Proposal]) -> NDArray[np.float64]:
        return self.tests.margins(
            [
                Question(self.residual(child, causes), tuple(map(self.residual, causes)))
                for child, causes in proposals
            ]
        )

    def accept_best(self, proposals: list[_Proposal]) -> bool:
        """Add the best supported set of causes. The published sweep takes the first that passes,
        which makes the graph depend on the order of the columns."""
        margins = self._margins(proposals)
        if not (margins > 0).any():
            return False
        child, causes = proposals[int(margins.argmax())]
        self.edges[child, list(causes)] = True
        return True

    def drop_needless_parents(self) -> None:
        for child in np.argsort(reachable(self.edges).sum(1), kind="stable").tolist():
            parents = self.residual(child).predictors
            questions = [
                Question(Task.of(child, set(parents) - {j}), (self.residual(j),)) for j in parents
            ]
            self.edges[child, list(parents)] = self.tests.margins(questions) <= 0
            self.edges[child] |= self.constraints.required_edges[child]
