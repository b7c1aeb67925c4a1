"""A search of linear graphs in which a pair has an edge or correlated noise, but not both.

The score is Gaussian, so it reads only the correlations. Masks are [effect, cause].
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from torchlingam.dag import Mask, components, descendants
from torchlingam.edges import Array

_SWEEPS, _TOLERANCE = 50, 1e-4
_LEAST_GAIN = 1e-3  # in log likelihood: equivalent graphs differ by rounding, and the first stands


class Mixed(NamedTuple):
    parents: Mask
    shared: Mask

    def without(self, i: int, j: int) -> "Mixed":
        graph = Mixed(self.parents.copy(), self.shared.copy())
        for mask in graph:
            mask[[i, j], [j, i]] = False
        return graph


def _district(correlations: Array, members: list[int], graph: Mixed) -> tuple[Array, Array]:
    """Weights and noise covariance, by residual iterative conditional fitting (Drton, 2009)."""
    unit, size = np.eye(len(correlations)), len(members)
    weights, noise = np.zeros((size, len(unit))), np.eye(size)
    for _ in range(_SWEEPS if size > 1 else 1):
        before = noise.copy()
        for k, variable in enumerate(members):
            rest, parents = np.arange(size) != k, graph.parents[variable]
            linked, inverse = graph.shared[variable, members], np.linalg.inv(noise[rest][:, rest])
            stand_ins = (inverse @ (unit[members] - weights)[rest])[linked[rest]]
            design = np.vstack([unit[parents], stand_ins])
            crossed = design @ correlations[variable]
            slopes = np.linalg.solve(design @ correlations @ design.T, crossed)
            weights[k, parents], noise[k, linked] = np.split(slopes, [parents.sum()])
            noise[linked, k] = noise[k, linked]
            noise[k, k] = 1 - slopes @ crossed + noise[k, rest] @ inverse @ noise[k, rest]
        if np.abs(noise - before).max() < _TOLERANCE * noise.diagonal().min():
            break
    return weights, noise


def fitted(correlations: Array, graph: Mixed) -> tuple[Array, Array]:
    weights, noise = np.zeros((2, *correlations.shape))
    for members in components(graph.shared):
        weights[members], noise[np.ix_(members, members)] = _district(correlations, members, graph)
    return weights, noise


@dataclass
class BowFreeSearch:
    correlations: Array
    rows: int
    price: float  # of an edge of either kind
    _misfits: dict[bytes, float] = field(default_factory=dict)

    def best(self, orders: Sequence[Sequence[int]]) -> Mixed:
        best = None
        for order in orders:
            place = np.argsort(order)
            full = Mixed(place < place[:, None], np.zeros(self.correlations.shape, bool))
            graph = self._climbed(self._pruned(full, order))
            if best is None or self._cost(graph) < self._cost(best) - _LEAST_GAIN:
                best = graph
        assert best is not None
        return best

    def _cost(self, graph: Mixed) -> float:
        linked = graph.shared.any(0)
        districts = [[v] for v in np.flatnonzero(~linked).tolist()]
        districts += [own for own in components(graph.shared) if own[1:]] if linked.any() else []
        edges = graph.parents.sum() + graph.shared.sum() / 2
        return float(sum(self._misfit(own, graph) for own in districts) + self.price * edges)

    def _misfit(self, members: list[int], graph: Mixed) -> float:
        key = b"".join(own.tobytes() for own in (np.array(members), *(m[members] for m in graph)))
        if key not in self._misfits:
            weights, noise = _district(self.correlations, members, graph)
            unmixing = np.eye(len(self.correlations))[members] - weights
            scatter = np.linalg.solve(noise, unmixing @ self.correlations @ unmixing.T)
            self._misfits[key] = self.rows / 2 * (np.linalg.slogdet(noise)[1] + scatter.trace())
        return self._misfits[key]

    def _pruned(self, graph: Mixed, effects: Sequence[int]) -> Mixed:
        for effect in effects:
            while len(causes := np.flatnonzero(graph.parents[effect] | graph.shared[effect])):
                fewer = min((graph.without(effect, cause) for cause in causes), key=self._cost)
                if self._cost(fewer) >= self._cost(graph):
                    break
                graph = fewer
        return graph

    def _climbed(self, graph: Mixed) -> Mixed:
        """A changed pair seldom gains alone, so each is judged with the edges that it saves."""
        start = None
        while graph is not start:
            start, unmixing = (
                graph,
                np.eye(len(graph.parents)) - fitted(self.correlations, graph)[0],
            )
            left = unmixing @ self.correlations @ unmixing.T
            # A pair with no edge is tried if its residuals' correlation pays half the price.
            tried = self.rows * left**2 > self.price * np.outer(left.diagonal(), left.diagonal())
            for pair in np.argwhere(np.triu(tried | graph.parents | graph.parents.T, 1)).tolist():
                for changed in _states(graph, *pair):
                    changed = self._pruned(changed, pair)
                    if self._cost(changed) < self._cost(graph) - _LEAST_GAIN:
                        graph = changed
        return graph


def _states(graph: Mixed, i: int, j: int) -> Iterator[Mixed]:
    for effect, cause in ((i, j), (j, i)):
        changed = graph.without(i, j)
        if not descendants(changed.parents, effect)[cause]:
            changed.parents[effect, cause] = True
            yield changed
    changed = graph.without(i, j)
    changed.shared[[i, j], [j, i]] = True
    yield changed
