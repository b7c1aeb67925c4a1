"""What is believed of the edges' directions, and what answers about the order add to it.

Each variable has a Gaussian place in the order, and an edge points forward if its own lean, plus
the difference of its ends' places, is positive. So an answer about one pair moves its two ends, and
with them their other edges, as a game moves two players' ratings (Herbrich et al., 2007).
"""

import numpy as np
from scipy import special

from torchlingam.constraints import Constraints
from torchlingam.dag import Mask, acyclic_order
from torchlingam.edges import Array, Indices

# Of an edge's variance, the share that its ends' places account for.
_SHARED = 0.8
# The chance that an edge's direction owes nothing to them, so that other pairs cannot settle it.
_APART = 0.1
_MOST_CANDIDATES = 300
# Under the chance that an arrow is wrong, one in a thousand is not worth a question.
_LEAST_DOUBT = 1e-3


class Beliefs:
    def __init__(self, cause: Indices, effect: Indices, forward: Array, known: Constraints) -> None:
        self.cause, self.effect, self.known = cause, effect, known
        self.answers: dict[tuple[int, int], float | None] = {}
        self._before = known.implied_order()  # [later, earlier]
        self._means, self._variances = special.ndtri(forward), np.ones(len(cause))
        self._first, self._unasked = forward, np.ones(len(cause), bool)
        # The places' covariance has fallen by the product of this with its transpose.
        self._learned = np.zeros((len(self._before), 0))

    @property
    def forward(self) -> Array:
        chances = special.ndtr(self._means / np.sqrt(self._variances))
        chances += _APART * self._unasked * (self._first - chances)
        chances[self._before[self.cause, self.effect]] = 0
        chances[self._before[self.effect, self.cause]] = 1  # last, for a given loop
        return np.asarray(chances)

    def _pulls(self, first: Indices, second: Indices) -> Array:
        """(variables, pairs): each place's covariance with the second's less the first's."""
        pulls = -self._learned @ (self._learned[second] - self._learned[first]).T
        pulls[second, range(len(first))] += _SHARED / 2
        pulls[first, range(len(first))] -= _SHARED / 2
        return np.asarray(pulls)

    def tell(self, first: int, second: int, chance: float | None) -> None:
        """`chance` is that `first` comes first. Its log odds are added to the pair's."""
        self.answers[first, second] = chance
        ends = np.stack([self.cause, self.effect], 1)
        if (ends == (second, first)).all(1).any():
            first, second, chance = second, first, None if chance is None else 1 - chance
        if chance is None or self._before[second, first] or self._before[first, second]:
            return
        own, pulls = (ends == (first, second)).all(1), self._pulls(*np.array([[first], [second]]))
        self._unasked[own] = False
        spread = np.sqrt(self._variances[own].sum() or 1 - _SHARED + pulls[second] - pulls[first])
        score = np.clip(self._means[own].sum() / spread, -6, 6)
        prior = special.ndtr(score)
        total = chance * prior + (1 - chance) * (1 - prior)
        shift = (2 * chance - 1) * _density(score) / total
        fall = np.clip(shift * (shift + score), 0, 1)
        shared = (pulls[self.effect, 0] - pulls[self.cause, 0]) / spread
        self._means += shift * shared
        self._variances -= fall * shared**2
        self._means[own] = special.ndtri(chance * prior / total) * np.sqrt(self._variances[own])
        self._learned = np.hstack([self._learned, pulls * np.sqrt(fall) / spread])
        if chance in (0, 1):
            step = (first, second) if chance else (second, first)
            below, above = _joined_by(self._before, *step)
            self._before = self._before | np.outer(below, above)

    def questions(self, with_skipped: bool = False) -> tuple[Indices, Array]:
        """The edges that are worth asking about, and how much doubt a sure answer would remove.

        An edge's doubt is 1 at even odds, and 0 once it is certain.
        """
        forward = self.forward
        asked = {
            frozenset(p) for p, own in self.answers.items() if own is not None or not with_skipped
        }
        open_edges = np.flatnonzero(np.minimum(forward, 1 - forward) > _LEAST_DOUBT)
        open_edges = open_edges[np.argsort(np.abs(forward[open_edges] - 0.5), kind="stable")]
        edges = open_edges[:_MOST_CANDIDATES]
        cause, effect, chances = self.cause[edges], self.effect[edges], forward[edges]
        spreads, pulls = np.sqrt(self._variances[edges]), self._pulls(cause, effect)
        correlations = (pulls[effect] - pulls[cause]) / np.outer(spreads, spreads)
        scores, left = special.ndtri(chances), np.zeros((len(edges), len(edges)))
        for sign, chance in ((1, chances), (-1, 1 - chances)):
            shift = sign * _density(scores) / chance
            variances = (1 - shift * (shift + scores) * correlations**2).clip(min=1e-9)
            after = special.ndtr((scores[:, None] + shift * correlations) / np.sqrt(variances))
            left += chance * 4 * after * (1 - after)
        np.fill_diagonal(left, 0)
        worths = ((4 * chances * (1 - chances))[:, None] - left).clip(min=0).sum(0)
        fresh = [
            frozenset(pair) not in asked
            for pair in zip(cause.tolist(), effect.tolist(), strict=True)
        ]
        best = np.argsort(-worths[fresh].round(9), kind="stable")
        return edges[fresh][best], worths[fresh][best]

    def directions(self) -> Indices:
        """1 for each edge that stays, -1 for one to turn, and 0 if it can point neither way.

        The surest are placed first, so a cycle is broken at its most doubtful edge.
        """
        forward, paths = self.forward, self.known.required_paths | self._told()
        directions = np.where(forward < 0.5, -1, 1)
        if (directions == 1).all() and not self.answers:
            return directions
        for edge in np.argsort(-np.abs(forward - 0.5), kind="stable").tolist():
            ends = self.cause[edge], self.effect[edge]
            for sign in (directions[edge], -directions[edge], 0):
                first, second = ends[:: sign or 1]
                if not sign or self.known.forbidden_edges[second, first] or paths[first, second]:
                    continue
                below, above = _joined_by(paths, first, second)
                if not (self.known.forbidden_paths[below] & above).any():
                    paths[below] |= above
                    break
            directions[edge] = sign
        return directions

    def _told(self) -> Mask:
        return self._before & ~self.known.implied_order()

    def constraints(self) -> Constraints:
        """With the sure answers as knowledge."""
        ruled_out, known = self._told().T, self.known
        if not ruled_out.any():
            return known
        edges, paths = known.forbidden_edges | ruled_out, known.forbidden_paths | ruled_out
        return type(known)(known.required_edges, edges, known.required_paths, paths)

    def order(self, parents: Mask) -> list[int]:
        order = acyclic_order(parents | self._before)
        return order if len(order) == len(parents) else acyclic_order(parents)


def _density(scores: Array) -> Array:
    return np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi)


def _joined_by(paths: Mask, first: int, second: int) -> tuple[Mask, Mask]:
    """In a transitive [later, earlier] mask: the rows that one more step adds to, and what."""
    below, above = paths[:, second].copy(), paths[first].copy()
    below[second] = above[first] = True
    return below & ~paths[:, first], above
