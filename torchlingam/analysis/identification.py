"""What a graph says to adjust for, and which paths a set of variables leaves open."""

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from torchlingam.dag import Mask, descendants, reachable
from torchlingam.edges import Kind
from torchlingam.graph import CausalGraph

Path = list[tuple[str, int]]  # each step's arrow, and the variable that it leads to

# Of three places in the order, only one is before a cause that comes before its outcome.
_LEAST_BEFORE = 2 / 3


@dataclass(frozen=True)
class Diagram:
    """For the effect of one cause on one outcome. Masks are [effect, cause]."""

    parents: Mask
    shared: Mask  # the pairs with a hidden common cause
    cause: int
    outcome: int

    @classmethod
    def of(
        cls, graph: CausalGraph, cause: int, outcome: int, given: bool, supposed: bool
    ) -> "Diagram":
        """With the cause first, which may be only `supposed`.

        Unless the graph is `given`, a confounded pair may hide an edge.
        """
        parents, shared = graph.parents(), graph.mask(Kind.CONFOUNDED)
        if not given and shared.any():
            parents = parents | (shared & ~reachable(parents).T)
        for pair in graph.correlated:
            shared[pair] = shared[pair[::-1]] = True
        diagram, later = cls(parents, shared, cause, outcome), descendants(parents, outcome)
        if not descendants(parents, cause)[outcome]:
            diagram = diagram.turned(cause, np.flatnonzero(parents[cause] & later), inwards=False)
        edges = graph.edge_list
        doubtful = edges.cause[(edges.effect == cause) & (edges.forward < _LEAST_BEFORE * supposed)]
        others = diagram.parents.copy()
        others[cause, doubtful] = False
        still_before = descendants(others.T, cause)
        return diagram.turned(cause, doubtful[~still_before[doubtful]], inwards=False)

    def turned(self, centre: int, ends: Collection[int], inwards: bool) -> "Diagram":
        parents, ends = self.parents.copy(), list(ends)
        parents[centre, ends], parents[ends, centre] = inwards, not inwards
        return replace(self, parents=parents)

    @cached_property
    def later(self) -> Mask:
        """What the cause or the outcome affects, and they themselves."""
        return descendants(self.parents, self.cause) | descendants(self.parents, self.outcome)

    @cached_property
    def on_the_way(self) -> list[int]:
        """The outcome, and whatever passes the cause's effect on to it."""
        cut = self.parents.copy()
        cut[self.cause] = False
        between = descendants(cut, self.cause) & descendants(cut.T, self.outcome)
        return sorted({*np.flatnonzero(between).tolist(), self.outcome} - {self.cause})

    def parents_of(self, variables: Sequence[int]) -> set[int]:
        """Less any that come later."""
        return set(np.flatnonzero(self.parents[list(variables)].any(0) & ~self.later).tolist())

    def adjusters(self) -> set[int] | None:
        """The parents of both ends and of the steps between, or failing that all their ancestors.

        If those leave a path open, so does every set (van der Zander et al., 2014).
        """
        ends = [self.cause, *self.on_the_way]
        if not self.open_path(found := self.parents_of(ends)):
            return found
        partners = np.flatnonzero(self.shared[self.cause] & ~self.later).tolist()
        above = descendants(self.parents.T, self.cause) | descendants(self.parents.T, self.outcome)
        near = found | {*partners} | self.parents_of(partners)
        options = near, set(np.flatnonzero(above & ~self.later).tolist())
        return next((option for option in options if not self.open_path(option)), None)

    def instruments(self) -> tuple[list[int], set[int]]:
        """The cause's parents that reach the outcome only through it, and what to adjust for."""
        ends = self.parents_of(self.on_the_way)
        candidates = sorted(self.parents_of([self.cause]) - ends)
        given = ends | self.parents_of(candidates) - set(candidates)
        return [own for own in candidates if not self.open_path(given, own)], given

    def open_path(self, given: Collection[int], start: int | None = None) -> Path:
        """To the outcome from `start`, or else the cause, other than by the cause's own effect."""
        parents = self.parents.copy()
        parents[self.on_the_way, self.cause] = False
        start = self.cause if start is None else start
        waiting, seen = deque([[("", start)]]), {(start, False), (start, True)}
        while waiting:
            arrow, here = (path := waiting.popleft())[-1]
            if here == self.outcome:
                return path
            held = here in given and here != start
            # Between two arrowheads a path is open only if the variable is held fixed.
            steps = {} if held else {"->": parents[:, here]}
            if held == arrow.endswith(">"):
                steps |= {"<-": parents[here], "<->": self.shared[here]}
            for step, ends in steps.items():
                for end in np.flatnonzero(ends).tolist():
                    if (end, step.endswith(">")) not in seen:
                        seen.add((end, step.endswith(">")))
                        waiting.append([*path, (step, end)])
        return []


def causal_path(arrows: Mask, start: int, end: int) -> Path:
    if start == end or not descendants(arrows, start)[end]:
        return []
    before = dijkstra(csr_array(arrows.T), True, start, True)[1]
    path = [("->", end)]
    while (end := int(before[end])) != start:
        path.insert(0, ("->", end))
    return [("", start), *path]


def shown(path: Path, names: Sequence[str]) -> str:
    return " ".join(f"{arrow} {names[variable]}" for arrow, variable in path).strip()


def forward_chance(graph: CausalGraph, cause: int, outcome: int) -> float:
    """That the cause comes first: by their own edge, or else by the likeliest path each way."""
    edges, size = graph.edge_list[graph.edge_list.kind != Kind.CONFOUNDED], len(graph.names)
    marked = np.where(edges.kind == Kind.DIRECTED, 1, 0.5)
    forward = np.where(np.isnan(edges.forward), marked, edges.forward)
    chances = np.zeros((size, size))
    chances[edges.effect, edges.cause] = (1 - forward).clip(min=1e-12)
    chances[edges.cause, edges.effect] = forward
    if chances[cause, outcome] > 0:
        return float(chances[cause, outcome].round(11))
    costs = csr_array(chances)
    costs.data = 1e-12 - np.log(costs.data)
    (_, there), (back, _) = np.exp(-dijkstra(costs, True, [cause, outcome])[:, [cause, outcome]])
    # Where no path is likely, the pair may have a faint edge of its own, either way.
    neither = 0.05 * max(1 - there - back, 0)
    return float((there + neither / 2) / (there + back + neither))
