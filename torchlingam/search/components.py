"""Loops, and hidden causes of a few variables, found patch by patch in a linear graph.

Least squares on a graph with neither leaves residuals that are uncorrelated but dependent. Around
such a pair the equations are opened, and other accounts of them are fitted and compared.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path
from torch import Tensor

from torchlingam.constraints import Constraints
from torchlingam.dag import Mask, components, reachable
from torchlingam.edges import Array, Indices
from torchlingam.ops.shapes import noise_features
from torchlingam.regression.independent_noise import Equations, dependences
from torchlingam.search.residuals import applied
from torchlingam.tuning import TUNING

_MOST_OPEN, _MOST_READ, _MOST_PATCHES = 7, 40, 300


class _Start(NamedTuple):
    weights: Array
    edges: Mask
    shared: Mask
    free: Mask  # the edges that may come and go


class _Account(NamedTuple):
    cost: float
    weights: Array
    shared: Mask
    parts: int  # its loops and hidden links

    @property
    def size(self) -> int:
        return _size(self.weights, self.shared)


def _size(weights: Array, shared: Mask) -> int:
    return int(np.count_nonzero(weights) + np.triu(shared).sum())


@dataclass
class Patches:
    lines: Tensor  # (variables, rows)
    weights: Array  # [effect, cause]
    known: Constraints
    able: Mask  # the variables whose equations may be opened
    share: float  # of an independent row, that each is worth
    price: float  # of an edge
    caution: float  # times the usual prices of loops and links

    def __post_init__(self) -> None:
        self.shared = np.zeros(self.weights.shape, bool)
        self.opened = np.zeros(len(self.able), bool)
        self.features = noise_features(self._residuals(list(range(len(self.able)))))[0]

    def _residuals(self, variables: list[int]) -> Tensor:
        return self.lines[variables] - applied(csr_array(self.weights[variables]), self.lines)

    def _sizes(self, first: Indices, second: Indices) -> Array:
        """Over 1 for a suspect pair."""
        sizes = self.share * dependences(
            self.features[first.tolist()], self.features[second.tolist()]
        )
        sizes *= self.able[first] & self.able[second] & ~self.shared[first, second]
        return np.asarray(sizes / TUNING.suspect_dependence / self.caution**0.5)

    def dependence(self) -> float:
        """What is left of it at the edges, beyond chance."""
        return float((self._sizes(*np.nonzero(self.weights)) - 1.5).clip(min=0).sum())

    def mend(self, loops: bool, links: bool, patience: int = 4) -> None:
        """It gives up after so many patches in a row that gain nothing."""
        tried, failures = np.zeros_like(self.shared), 0
        for _ in range(_MOST_PATCHES):
            edges = self.weights != 0
            effect, cause = np.nonzero(
                edges & ~tried & ~self.shared & np.outer(self.able, self.able)
            )
            # An edge that stands in for a hidden cause needs its cause's parents, to cancel them.
            inherits = (edges[cause] & edges[effect]).sum(1) >= edges[cause].sum(1).clip(min=1)
            sizes = self._sizes(effect, cause) + (inherits & self.shared.any())
            if failures >= patience or not sizes.max(initial=0) > 1:
                return
            pair = int(effect[sizes.argmax()]), int(cause[sizes.argmax()])
            tried[pair], failures = True, (failures + 1) * (not self._mend(*pair, loops, links))

    def _patch(self, effect: int, cause: int) -> tuple[list[int], list[int]]:
        """The equations to open; and those with their parents and nearest ancestors."""
        edges, opened = self.weights != 0, [effect, cause]
        joined = (edges | edges.T | self.shared) & self.able
        while len(opened) < _MOST_OPEN:
            near = np.setdiff1d(np.flatnonzero(joined[opened].any(0)), opened)
            pairs = np.array(np.meshgrid(near, opened)).reshape(2, -1)
            sizes = self._sizes(*pairs).reshape(len(opened), -1).max(0)
            sizes += joined[opened[:2]][:, near].all(0) | self.shared[opened][:, near].any(0)
            if not sizes.max(initial=0) > 1:
                break
            opened.append(int(near[sizes.argmax()]))
        read = [*opened, *np.setdiff1d(np.flatnonzero(edges[opened].any(0)), opened).tolist()]
        above = np.setdiff1d(np.flatnonzero(edges[read].any(0)), read).tolist()
        return opened, read + above[: max(_MOST_READ - len(read), 0)]

    def _mend(self, effect: int, cause: int, loops: bool, links: bool) -> bool:
        opened, read = self._patch(effect, cause)
        if len(read) > _MOST_READ:
            return False
        cells, edges = np.ix_(opened, read), self.weights != 0
        equations = Equations(self.lines[read], self.features[read[len(opened) :]], self.share)
        below, above = (
            _reached(csr_array(own), ends) for own, ends in ((edges.T, opened), (edges, read))
        )
        around, below = np.flatnonzero(below.any(0) & above.any(0)), below[:, read]
        start = _Start(self.weights[cells], edges[cells], self.shared[cells], edges[cells] | ~below)
        starts = [
            *(_loops(start, equations.lines) if loops else ()),
            *(_links(start) if links else ()),
        ]
        plain, *others = (self._account(equations, cells, around, own) for own in (start, *starts))
        new = [own for own in others if own.parts > plain.parts or self.opened[opened].any()]
        if self.caution > 1:  # then dependence alone proves nothing, but a sparser account does
            least = min(plain.size, _size(start.weights, start.shared))
            new = [own for own in new if own.size < least]
        best = min([plain, *new], key=lambda own: own.cost)
        if best is plain or best.cost > plain.cost - 1:
            return False
        self.weights[cells], self.shared[cells], self.opened[opened] = (
            best.weights,
            best.shared,
            True,
        )
        self.shared |= self.shared.T
        self.features[opened] = noise_features(self._residuals(opened))[0]
        return True

    def _account(
        self, equations: Equations, cells: tuple[Indices, ...], around: Indices, start: _Start
    ) -> _Account:
        """`around` has every variable that a loop through these equations could hold."""
        itself, required = (
            np.eye(len(start.edges), start.edges.shape[1]),
            self.known.required_edges[cells],
        )
        allowed, count = ~self.known.forbidden_edges[cells] & (itself == 0), len(itself)

        def fitted(weights: Array, edges: Mask, free: Mask) -> tuple[Array, float]:
            rest = start.shared, free & allowed & ~required, self.price
            return equations.fit(weights, edges & allowed | required, *rest)[:2]

        weights, misfit = fitted(start.weights, start.edges, start.free)
        unmixing = itself - weights
        rows = linear_sum_assignment(np.log(np.abs(unmixing[:, :count].T) + 1e-9), True)[1]
        if (rows != range(count)).any() and not start.shared.any():
            # A loop has several accounts that fit alike, and this is the stable one.
            weights = itself - unmixing[rows] / unmixing[rows, range(count), None]
            weights, misfit = fitted(weights, weights != 0, allowed)
        before, self.weights[cells] = self.weights[cells], weights
        whole = self.weights[np.ix_(around, around)]
        barred = self.known and (reachable(self.weights != 0) & self.known.forbidden_paths).any()
        self.weights[cells] = before
        loops = [members for members in components(whole != 0) if len(members) > 1]
        links = int(np.triu(start.shared, 1).sum())
        cost = misfit + self.price * ((weights != 0).sum() + links)
        cost += self.caution * (len(loops) * TUNING.loop_price + links * TUNING.link_price)
        roots = [np.abs(np.linalg.eigvals(whole[np.ix_(own, own)])).max() for own in loops]
        unwanted = not start.free.all() and len(loops) > self._loop_count(around)
        if barred or unwanted or max(roots, default=0) >= 1:
            cost = np.inf
        return _Account(cost, weights, start.shared, sum(map(len, loops)) + links)

    def _loop_count(self, among: Indices) -> int:
        return sum(len(own) > 1 for own in components(self.weights[np.ix_(among, among)] != 0))


def _reached(steps: csr_array, starts: list[int]) -> Mask:
    return np.asarray(np.isfinite(shortest_path(steps, "D", unweighted=True, indices=starts)))


def _loops(start: _Start, lines: Tensor) -> Iterator[_Start]:
    """The pair is equations 0 and 1, with its edge from 1 to 0."""
    weights, edges, shared, _ = start
    itself, anything = np.eye(len(edges), edges.shape[1]), np.ones_like(edges)
    dense = anything & (edges.any(0) | itself.any(0))
    back = edges.copy()
    back[0] &= ~edges[1]
    back[1, 0] = True
    yield _Start(weights, back, shared, anything)
    yield _Start(weights, dense, shared, anything)
    # And from the turn of the two residuals that leaves them least dependent.
    unmixing, angles = itself - weights, np.linspace(-0.7, 0.7, 8)
    turns = np.array([[np.cos(angles), np.sin(angles)], [-np.sin(angles), np.cos(angles)]])
    spreads = (lines.new_tensor(unmixing[:2]) @ lines).std(1, keepdim=True).cpu().numpy()
    pairs = turns.transpose(2, 0, 1) @ (unmixing[:2] / spreads)
    features = noise_features(lines.new_tensor(np.vstack(pairs)) @ lines)[0]
    unmixing[:2] = pairs[dependences(features[::2], features[1::2]).argmin()]
    yield _Start(itself - unmixing / unmixing.diagonal()[:, None], dense, shared, anything)


def _links(start: _Start) -> Iterator[_Start]:
    """A hidden cause of the pair, with its edge as it is, turned, and gone."""
    shared, either = start.shared.copy(), start.edges[0] | start.edges[1]
    shared[0, 1] = shared[1, 0] = True
    only_first = start.edges[0] & ~start.edges[1]
    for rows, inner in (
        ((only_first, start.edges[1]), [[0, 1], [0, 0]]),
        ((only_first, start.edges[1]), [[0, 0], [1, 0]]),
        ((either, either), [[0, 0], [0, 0]]),
    ):
        edges, free = start.edges.copy(), start.free.copy()
        edges[:2] = rows
        edges[:2, :2] = free[:2, :2] = inner
        yield _Start(start.weights, edges, shared, free)
