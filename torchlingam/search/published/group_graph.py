"""One graph for several groups: the least sum of their scores, found by turning edges."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from torchlingam.constraints import Constraints
from torchlingam.dag import Mask, acyclic_order, reachable
from torchlingam.ops.node_losses import Indices
from torchlingam.regression.curves import Array
from torchlingam.search.likelihood import clear_margin
from torchlingam.search.published.group_scores import GroupScores

_LEAST_GAIN = 1e-2
_MOST_RESTARTS = 20


class SharedGraph(NamedTuple):
    order: Indices
    parents: Mask
    undecided: Mask


class _State(NamedTuple):
    order: Indices
    parents: Mask
    scores: Array


class _Turns(NamedTuple):
    """For each edge, the best graph in which its child comes before its parent."""

    child: Indices
    parent: Indices
    margin: Array  # how much less likely that graph is
    # An entry for each variable that a turn refits.
    edge: Indices
    variable: Indices
    parents: Mask
    scores: Array


def shared_graph(
    scores: GroupScores, order: Indices, constraints: Constraints, reorder: bool = True
) -> SharedGraph:
    """From an order that meets the constraints, and that stays unless `reorder`."""
    while True:
        found = _Search(scores, constraints).run(order, reorder)
        if not constraints:
            return found
        reaches = reachable(found.parents)
        last_edges = found.parents & (constraints.forbidden_paths @ reaches.T)
        if not (barred := last_edges & ~constraints.required_edges).any():
            return found
        constraints = replace(constraints, forbidden_edges=constraints.forbidden_edges | barred)


class _Search:
    def __init__(self, scores: GroupScores, constraints: Constraints) -> None:
        self.scores, self.constraints = scores, constraints
        self.before = constraints.implied_order()
        self.everyone = np.arange(scores.data.variables)

    def run(self, order: Indices, reorder: bool) -> SharedGraph:
        state = _State(
            order, *self._fitted(self.everyone, self.scores.screened(order), order.argsort())
        )
        for restarts_left in range(_MOST_RESTARTS * reorder, -1, -1):
            turns = self._turns(state)
            while reorder and (gaining := turns.margin < -_LEAST_GAIN).any():
                state = self._polished(self._turned(state, turns, gaining)[0])
                turns = self._turns(state)
            doubtful, better = self._explored(state, turns, stop_early=restarts_left > 0)
            if better is None:
                break
            state = self._polished(better)
        return SharedGraph(state.order, state.parents, doubtful & state.parents)

    def _fitted(self, children: Indices, start: Mask, places: np.ndarray) -> tuple[Mask, Array]:
        """`places` are the variables' in one order for all children, or in one for each."""
        places = np.broadcast_to(places, start.shape)
        earlier = places < places[np.arange(len(children)), children, None]
        allowed = earlier & ~self.constraints.forbidden_edges[children]
        required = earlier & self.constraints.required_edges[children]
        parents = self.scores.selected(children, start, allowed, required)
        return parents, self.scores.scores(children, parents)

    def _polished(self, state: _State) -> _State:
        """A new order can offer a variable better parents."""
        parents, scores = self._fitted(self.everyone, state.parents, state.order.argsort())
        better = scores < state.scores - _LEAST_GAIN
        return _State(
            state.order,
            np.where(better[:, None], parents, state.parents),
            np.where(better, scores, state.scores),
        )

    def _turns(self, state: _State) -> _Turns:
        """The child and its ancestors move to just before the parent (Lam et al., 2022)."""
        child, parent = np.nonzero(state.parents)
        if len(child) == 0:
            return _Turns(child, child, np.empty(0), child, child, state.parents[:0], np.empty(0))
        size, edges, place = len(self.everyone), np.arange(len(child)), state.order.argsort()
        above = reachable(state.parents | self.before) | np.eye(size, dtype=bool)
        moved = above[child] & (place > place[parent, None])
        places = np.where(moved, place[parent, None] - 1 + (place + 1) / (size + 1), place)
        refitted = moved & state.parents.T[parent]
        refitted[edges, parent] = True
        edge, variable = np.nonzero(refitted)
        start = state.parents[variable] | state.parents[parent[edge]]
        turning = variable == parent[edge]
        start[turning] |= state.parents[child]
        start[turning, child] = True
        parents, scores = self._fitted(variable, start, places[edge])
        margin: np.ndarray = np.bincount(edge, scores - state.scores[variable])
        margin[(moved & self.before.T[parent]).any(1)] = np.inf
        return _Turns(child, parent, margin, edge, variable, parents, scores)

    def _turned(self, state: _State, turns: _Turns, wanted: Mask) -> tuple[_State, list[int]]:
        """Takes as many of the `wanted` turns as do not interfere, best first."""
        touched, taken = np.zeros(len(self.everyone), bool), []
        for edge in sorted(np.flatnonzero(wanted).tolist(), key=turns.margin.__getitem__):
            jobs = turns.edge == edge
            if touched[own := turns.variable[jobs]].any():
                continue
            parents, scores = state.parents.copy(), state.scores.copy()
            parents[own], scores[own] = turns.parents[jobs], turns.scores[jobs]
            if len(order := acyclic_order(parents | self.before)) == len(parents):
                state, touched[own] = _State(np.array(order), parents, scores), True
                taken.append(edge)
        return state, taken

    def _explored(
        self, best: _State, turns: _Turns, stop_early: bool
    ) -> tuple[Mask, _State | None]:
        """The pairs that can be turned at little cost, and a clearly better graph if one shows.

        In a Gaussian chain an edge is free to turn only once the one above it has, so each doubtful
        edge is turned once, to see what it frees.
        """
        doubtful, tried = np.zeros_like(best.parents), np.zeros_like(best.parents)
        waiting = [(best, turns)]
        while waiting:
            state, turns = waiting[-1]
            gains = best.scores.sum() - state.scores.sum() - turns.margin
            if stop_early and (gains > clear_margin(False)).any():
                return doubtful, self._turned(state, turns, gains == gains.max())[0]
            close = turns.margin < clear_margin(False)
            doubtful[turns.child[close], turns.parent[close]] = True
            if not (fresh := close & ~(tried | tried.T)[turns.child, turns.parent]).any():
                waiting.pop()
                continue
            state, taken = self._turned(state, turns, fresh)
            tried[turns.child[taken], turns.parent[taken]] = True
            waiting.append((state, self._turns(state)))
        return doubtful, None
