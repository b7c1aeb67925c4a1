"""Greedy equivalence search (Chickering, 2002), with the Gaussian BIC."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchlingam.constraints import Constraints
from torchlingam.dag import Mask
from torchlingam.search.pattern import apart, arrows, completed, with_knowledge

Array = NDArray[np.float64]

_LEAST_GAIN = 1e-7


class Scores:
    """What one more parent gains, for every candidate at once, remembered by the others."""

    def __init__(self, factor: Array, rows: int, penalty: float) -> None:
        self.factor, self.rows, self.cost = factor, rows, penalty * math.log(rows) / 2
        self._gains: dict[tuple[int, frozenset[int]], Array] = {}

    def gains(self, child: int, parents: frozenset[int]) -> Array:
        if (child, parents) not in self._gains:
            basis = np.linalg.qr(self.factor[sorted(parents)].T).Q
            left = self.factor - self.factor @ basis @ basis.T
            lengths = np.einsum("ij,ij->i", left, left)
            with np.errstate(divide="ignore", invalid="ignore"):
                explained = (left @ left[child]) ** 2 / (lengths * lengths[child])
            gains = -self.rows / 2 * np.log1p(-np.fmin(explained, 1 - 1e-16)) - self.cost
            gains[[child, *parents]] = -np.inf
            self._gains[child, parents] = gains
        return self._gains[child, parents]


class _Move(NamedTuple):
    gain: float
    cause: int
    effect: int
    clique: list[int]  # the effect's undirected neighbours that act as its parents


def ges(scores: Scores, constraints: Constraints, on_step: Callable[[], object]) -> Mask:
    """Forward, backward and turning phases, in turn until none gains."""
    graph = completed(constraints.required_edges)
    # In a nearly singular table, rounding could otherwise lead round a cycle of tiny gains.
    seen = {np.packbits(graph).tobytes()}

    def is_new_and_allowed(own: Mask) -> bool:
        key = np.packbits(own).tobytes()
        return key not in seen and with_knowledge(own, constraints) is not None

    start = None
    while graph is not start:
        start = graph
        for moves in (_insertions, _deletions, _reversals):
            while True:
                classes = map(completed, moves(graph, scores, constraints))
                if (better := next(filter(is_new_and_allowed, classes), None)) is None:
                    break
                graph = better
                seen.add(np.packbits(graph).tobytes())
                on_step()
    result = with_knowledge(graph, constraints)
    return graph if result is None else result


def _cliques(among: list[int], gaps: Mask) -> Iterator[list[int]]:
    yield []
    for place, first in enumerate(among):
        rest = [other for other in among[place + 1 :] if not gaps[first, other]]
        yield from ([first, *clique] for clique in _cliques(rest, gaps))


def _families(graph: Mask) -> Iterator[tuple[int, frozenset[int], list[int], list[int]]]:
    """Each effect with its parents, a clique of its undirected neighbours, and the rest."""
    directed, lines, gaps = arrows(graph), graph & graph.T, apart(graph)
    for effect in range(len(graph)):
        parents = frozenset(np.flatnonzero(directed[effect]).tolist())
        neighbours = np.flatnonzero(lines[effect]).tolist()
        for clique in _cliques(neighbours, gaps):
            yield effect, parents, clique, [other for other in neighbours if other not in clique]


def _insertions(graph: Mask, scores: Scores, constraints: Constraints) -> Iterator[Mask]:
    gaps = apart(graph)
    open_ = gaps & ~constraints.forbidden_edges
    families = list(_families(graph))
    gains = np.stack(
        [
            np.where(
                open_[effect] & gaps[rest].all(0), scores.gains(effect, parents.union(clique)), 0
            )
            for effect, parents, clique, rest in families
        ]
    )
    while gains.max() > _LEAST_GAIN:
        family, cause = divmod(int(gains.argmax()), len(graph))
        gains[family, cause] = 0
        effect, _, clique, _ = families[family]
        if not _leads_to(graph, effect, cause, clique):
            changed = graph.copy()
            changed[effect, cause] = True
            changed[[other for other in clique if gaps[cause, other]], effect] = False
            yield changed


def _leads_to(graph: Mask, start: int, end: int, blocked: list[int]) -> bool:
    """Whether a path that goes against no arrow avoids `blocked`."""
    reached, open_ = np.arange(len(graph)) == start, np.ones(len(graph), bool)
    open_[blocked] = False
    while not reached[end] and (more := graph[:, reached].any(1) & open_ & ~reached).any():
        reached |= more
    return bool(reached[end])


def _deletions(graph: Mask, scores: Scores, constraints: Constraints) -> Iterator[Mask]:
    gaps, required = apart(graph), constraints.required_edges | constraints.required_edges.T
    moves = [
        _Move(-scores.gains(effect, parents.union(clique) - {cause})[cause], cause, effect, clique)
        for effect, parents, clique, rest in _families(graph)
        for cause in (*parents, *rest)
        if not required[effect, cause] and not gaps[cause, clique].any()
    ]
    for gain, cause, effect, clique in sorted(moves, reverse=True):
        if gain <= _LEAST_GAIN:
            return
        changed = graph.copy()
        changed[effect, cause] = changed[cause, effect] = False
        below = graph[effect] & graph[:, effect] & ~gaps[cause]
        below[[cause, *clique]] = False
        changed[effect, below] = False
        changed[cause, below & graph[:, cause]] = False
        yield changed


def _reversals(graph: Mask, scores: Scores, constraints: Constraints) -> Iterator[Mask]:
    """Turns an arrow round (Hauser and Buhlmann, 2012), which undoes an early wrong collider."""
    gaps, directed = apart(graph), arrows(graph)
    moves = []
    for effect, parents, clique, rest in _families(graph):
        open_ = directed[:, effect] & gaps[rest].all(0) & ~constraints.forbidden_edges[effect]
        for cause in np.flatnonzero(open_).tolist():
            others = frozenset(np.flatnonzero(directed[cause]).tolist()) - {effect}
            gain = scores.gains(effect, parents.union(clique))[cause]
            moves.append(_Move(gain - scores.gains(cause, others)[effect], cause, effect, clique))
    for gain, cause, effect, clique in sorted(moves, reverse=True):
        if gain <= _LEAST_GAIN:
            return
        changed = graph.copy()
        changed[cause, effect] = False
        blocked = [*clique, *np.flatnonzero(graph[cause] & graph[:, cause]).tolist()]
        if not _leads_to(changed, effect, cause, blocked):
            changed[effect, cause] = True
            changed[[other for other in clique if gaps[cause, other]], effect] = False
            yield changed
