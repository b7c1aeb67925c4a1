"""The order search under networks, whose scores are tabulated first.

A variable has a few candidate parents, so every subset of them is scored on rows that its network
has not seen. An order's score is then a look-up for each variable.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchlingam.constraints import Constraints
from torchlingam.dag import Mask
from torchlingam.edges import Array, Indices
from torchlingam.regressors.mixtures import Mixtures, log_density, mixture
from torchlingam.regressors.settings import Network
from torchlingam.tuning import TUNING

MOST_CANDIDATES, _SCORED_ROWS, _SUBSETS_AT_ONCE = 9, 1500, 8
_RESTARTS = 30
_MOST_LOSS = 8  # or one wild row could decide an edge


class Scores(NamedTuple):
    """A subset is a number, whose bit k stands for the variable's k-th candidate."""

    candidates: Indices  # (variables, width)
    losses: Array  # (variables, subsets), for a row

    def bits(self) -> Indices:
        """[variable, other]: that one's bit, or zero."""
        bits = np.zeros((len(self.losses),) * 2, np.int64)
        np.put_along_axis(bits, self.candidates, 1 << np.arange(self.candidates.shape[1]), 1)
        return bits


def _members(width: int) -> Mask:
    return np.asarray(np.arange(1 << width)[:, None] >> np.arange(width) & 1, bool)


def subset_scores(
    columns: Tensor, promise: Array, settings: Network, seed: int, step: Callable[[], object]
) -> Scores:
    """The rows are in a random order. `promise` ranks each variable's possible parents."""
    (size, rows), device = columns.shape, columns.device
    width, held = min(MOST_CANDIDATES, size - 1), min(_SCORED_ROWS, rows // 4)
    candidates = np.argsort(-np.where(np.eye(size), -np.inf, promise), kind="stable")[:, :width]
    networks, places = (
        Mixtures(size, width, settings, seed, device),
        torch.from_numpy(candidates).to(device),
    )

    def masks(count: int) -> Tensor:
        draws = torch.rand(size, width + 1, count, generator=networks.generator, device="cpu")
        return draws[:, 1:] < draws[:, :1]

    columns = columns.float()
    networks.train(
        columns[:, held:], torch.arange(size, device=device), places, masks, settings.steps, step
    )
    subsets, losses = columns.new_tensor(_members(width)), columns.new_empty(size, 1 << width)
    with torch.no_grad():
        for variable in range(size):
            inputs, values = columns[places[variable], :held], columns[variable, :held]
            for start in range(0, len(subsets), _SUBSETS_AT_ONCE):
                some = subsets[start : start + _SUBSETS_AT_ONCE]
                laws = networks.laws(
                    inputs.repeat(1, len(some))[None],
                    some.T.repeat_interleave(held, 1)[None],
                    values.repeat(len(some))[None],
                    slice(variable, variable + 1),
                )
                losses[variable, start : start + len(some)] = _losses(*laws, held)
    return Scores(candidates, losses.double().cpu().numpy())


def _losses(outputs: Tensor, values: Tensor, rows: int) -> Tensor:
    """For each run of so many rows."""
    log_shares, means, _ = mixture(outputs)
    squares = (values - (log_shares.exp() * means).sum(-2)).square().view(-1, rows).mean(-1)
    losses = log_density(outputs, values).neg().view(-1, rows).clamp(max=_MOST_LOSS).mean(-1)
    return losses.lerp(squares.log() / 2, TUNING.plain_noise)


class Found(NamedTuple):
    order: Indices
    parents: Mask
    margins: Array  # [effect, cause]: what turning an edge would lose, for a row
    gains: Array  # and what an edge gains, whether or not the graph has it


class OrderSearch:
    def __init__(self, scores: Scores, known: Constraints, prices: Array) -> None:
        """`prices` is [effect, cause], for a row."""
        self.scores, self.bits, self.before = scores, scores.bits(), known.implied_order()
        members = _members(scores.candidates.shape[1])
        price = np.take_along_axis(prices, scores.candidates, 1)
        barred, needed = (
            np.take_along_axis(own, scores.candidates, 1)
            for own in (known.forbidden_edges, known.required_edges)
        )
        self.best = np.where(
            barred @ members.T | needed @ ~members.T, 1e6, scores.losses + price @ members.T
        )
        # The best subset within each set, by passing each minimum up one bit at a time.
        self.chosen = np.tile(np.arange(len(members)), (len(self.best), 1))
        for bit, has in enumerate(members.T):
            lower = np.flatnonzero(has) - (1 << bit)
            better = self.best[:, lower] < self.best[:, has]
            for table in (self.best, self.chosen):
                table[:, has] = np.where(better, table[:, lower], table[:, has])

    def _sets(self, order: Indices) -> Indices:
        place = order.argsort()
        return np.asarray((self.bits * (place < place[:, None])).sum(1))

    def _cost(self, order: Indices) -> float:
        return float(self.best[range(len(order)), self._sets(order)].sum())

    def _climbed(self, order: Indices, before: Mask, movers: Indices) -> Indices:
        """Each of `movers` goes to its best place, until none gains. `before` is binding."""
        moved = True
        while moved:
            moved = False
            for variable in movers:
                start, sets = int((order == variable).argmax()), self._sets(order)
                rest = np.delete(order, start)
                bit, without = self.bits[rest, variable], sets[rest] & ~self.bits[rest, variable]
                passing = self.best[rest, without] - self.best[rest, without | bit]
                passing += 1e6 * (1.0 * before[rest, variable] - before[variable, rest])
                own = self.best[variable, np.append(0, self.bits[variable, rest].cumsum())]
                costs = own + np.append(0, passing.cumsum())
                if costs.min() < costs[start] - 1e-7:
                    order, moved = np.insert(rest, costs.argmin(), variable), True
        return order

    def _turned(self, order: Indices, effect: int, cause: int) -> list[Indices]:
        before = self.before.copy()
        before[cause, effect] = True
        near = np.flatnonzero(self.bits[[effect, cause]].any(0))
        found = (self._climbed(order, before, np.append(end, near)) for end in (effect, cause))
        return [own for own in found if self._obeys(own, before)]

    @staticmethod
    def _obeys(order: Indices, before: Mask) -> bool:
        return not np.triu(before[np.ix_(order, order)]).any()

    def _parents(self, order: Indices) -> Mask:
        return np.asarray(self.chosen[range(len(order)), self._sets(order), None] & self.bits > 0)

    def run(self, start: Indices, seed: int) -> Found:
        rng, size = np.random.default_rng(seed), len(start)
        starts = [start, *(rng.permutation(size) for _ in range(_RESTARTS * (size <= 30)))]
        orders = (self._climbed(own, self.before, own) for own in starts)
        order = min(
            (own for own in orders if self._obeys(own, self.before)), key=self._cost, default=start
        )
        settled = False
        while not settled:  # an edge that gains by turning shows a better order
            settled, margins = True, np.full((size, size), np.inf)
            for effect, cause in np.argwhere(self._parents(order) & ~self.before):
                if rivals := self._turned(order, effect, cause):
                    rival = min(rivals, key=self._cost)
                    margins[effect, cause] = self._cost(rival) - self._cost(order)
                    if margins[effect, cause] < -1e-7:
                        order, settled = self._climbed(rival, self.before, rival), False
        parents = self._parents(order)
        sets, losses = (self.bits * parents).sum(1, keepdims=True), self.scores.losses
        gains = np.take_along_axis(losses, sets & ~self.bits, 1) - np.take_along_axis(
            losses, sets | self.bits, 1
        )
        return Found(order, parents, margins, gains)
