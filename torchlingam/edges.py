"""A graph's edges, as parallel arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchlingam.variables import Variables

Array = NDArray[np.float64]
Indices = NDArray[np.int64]

_NOTABLE_LOADING = 0.05


class Kind(IntEnum):
    DIRECTED = 1
    UNDIRECTED = 2  # in an equivalence class
    CONFOUNDED = 3
    UNDECIDED = 4  # an arrow the way the fit leans, which the data do not settle

    @property
    def word(self) -> str:
        return self.name.lower()

    @property
    def symmetric(self) -> bool:
        return self in (Kind.UNDIRECTED, Kind.CONFOUNDED)


class Shape(IntEnum):
    LINE = 1
    CURVE = 2
    SPREAD = 3  # the cause also sets the size of the effect's noise
    LEVELS = 4  # no one number serves


def is_symmetric(kinds: NDArray[np.int8]) -> NDArray[np.bool_]:
    return (kinds == Kind.UNDIRECTED) | (kinds == Kind.CONFOUNDED)


def words(numbers: NDArray[np.int8], of: type[IntEnum] = Kind) -> NDArray[np.object_]:
    return np.array(["", *(member.name.lower() for member in of)], dtype=object)[numbers]


@dataclass(frozen=True)
class Edges:
    """Sorted by lag, cause and effect. A symmetric edge has the lower column as its cause."""

    cause: Indices
    effect: Indices
    kind: NDArray[np.int8]
    weight: Array  # the matrix's entry at [effect, cause]
    reverse: Array  # and at [cause, effect], which is zero unless the edge is symmetric
    strength: Array  # NaN where it is not known
    shape: NDArray[np.int8]  # 0 where it is not known
    lag: Indices
    forward: Array  # the chance that it points this way, given that its pair is joined; or NaN

    @classmethod
    def of(cls, cause: Indices, effect: Indices, weight: Array, kind: Kind) -> "Edges":
        """Edges of one kind. A symmetric one has the same weight both ways."""
        reverse, count = weight if kind.symmetric else np.zeros_like(weight), len(cause)
        unknown = np.full(count, np.nan), np.zeros(count, np.int8), np.zeros(count, np.int64)
        return cls(
            cause,
            effect,
            np.full(count, kind, np.int8),
            weight,
            reverse,
            *unknown,
            np.full(count, np.nan),
        )

    @classmethod
    def of_matrix(cls, matrix: Array) -> "Edges":
        """NaN marks a confounded pair, and an entry in both directions an undirected edge."""
        effect, cause = np.nonzero(matrix)
        weight, reverse = matrix[effect, cause], matrix[cause, effect] * (cause != effect)
        kind = np.where(reverse != 0, Kind.UNDIRECTED, Kind.DIRECTED).astype(np.int8)
        kind[np.isnan(weight) | np.isnan(reverse)] = Kind.CONFOUNDED
        edges = replace(cls.of(cause, effect, weight, Kind.DIRECTED), kind=kind, reverse=reverse)
        return edges[(reverse == 0) | (cause < effect)].tidied()

    @classmethod
    def of_matrices(cls, matrices: Array) -> "Edges":
        """For lags 0, 1, ... An edge from the past has only one direction."""
        lag, effect, cause = np.nonzero(matrices[1:])
        earlier = cls.of(cause, effect, matrices[1:][lag, effect, cause], Kind.DIRECTED)
        return cls.joined([cls.of_matrix(matrices[0]), replace(earlier, lag=lag + 1)])

    @classmethod
    def joined(cls, parts: Sequence["Edges"]) -> "Edges":
        columns = zip(*(part._arrays() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns)).tidied()

    def _arrays(self) -> list[NDArray[np.generic]]:
        return [getattr(self, field.name) for field in fields(self)]

    def __len__(self) -> int:
        return len(self.cause)

    def __getitem__(self, which: NDArray[np.generic]) -> "Edges":
        return Edges(*(array[which] for array in self._arrays()))  # type: ignore[arg-type,index]

    def arrows(self) -> "Edges":
        return self[~is_symmetric(self.kind)]

    def with_loops(self) -> "Edges":
        """An undirected edge that has two different weights becomes two arrows."""
        split = (self.kind == Kind.UNDIRECTED) & (self.weight != self.reverse)
        own = self[split]
        there = Edges.of(own.cause, own.effect, own.weight, Kind.DIRECTED)
        back = Edges.of(own.effect, own.cause, own.reverse, Kind.DIRECTED)
        return Edges.joined([self[~split], there, back])

    def renumbered(self, places: Indices) -> "Edges":
        """Variable i becomes `places[i]`. Where that is negative, its edges go."""
        moved = replace(self, cause=places[self.cause], effect=places[self.effect])
        return moved[(moved.cause >= 0) & (moved.effect >= 0)].tidied()

    def in_units(self, scale: Array) -> "Edges":
        """Of arrows whose weights are standardised."""
        return replace(self, weight=self.weight * scale[self.effect] / scale[self.cause])

    def tidied(self) -> "Edges":
        turn = is_symmetric(self.kind) & (self.cause > self.effect)
        cause, effect = np.where(turn, [self.effect, self.cause], [self.cause, self.effect])
        weight, reverse = np.where(turn, [self.reverse, self.weight], [self.weight, self.reverse])
        turned = replace(self, cause=cause, effect=effect, weight=weight, reverse=reverse)
        return turned[np.lexsort((self.kind == Kind.CONFOUNDED, effect, cause, self.lag))]

    def at_lag(self, lag: int) -> "Edges":
        return self[self.lag == lag]

    def entries(self) -> tuple[Indices, Indices, Array]:
        """The rows, columns and values of the adjacency matrix, for edges of one lag."""
        edges = self._one_for_a_pair()
        both = edges[is_symmetric(edges.kind)]
        rows, columns = np.append(edges.effect, both.cause), np.append(edges.cause, both.effect)
        return rows, columns, np.append(edges.weight, both.reverse)

    def _one_for_a_pair(self) -> "Edges":
        """A matrix has no room for a pair that is both an arrow and confounded."""
        if not (marked := self.kind == Kind.CONFOUNDED).any():
            return self
        pairs = np.minimum(self.cause, self.effect) * (1 << 32) + np.maximum(
            self.cause, self.effect
        )
        return self[~(marked & np.isin(pairs, pairs[~marked]))]

    def matrix(self, variables: int) -> Array:
        matrix = np.zeros((variables, variables))
        rows, columns, values = self.entries()
        matrix[rows, columns] = values
        return matrix

    def intercepts(self, means: Array) -> Array:
        """Of the linear equations with these weights, which pass through the means."""
        return means - np.bincount(self.effect, self.weight * means[self.cause], len(means))

    def kinds(self, variables: int) -> NDArray[np.int8]:
        kinds = np.zeros((variables, variables), np.int8)
        edges = self._one_for_a_pair()
        both = edges[is_symmetric(edges.kind)]
        kinds[both.cause, both.effect] = both.kind
        kinds[edges.effect, edges.cause] = edges.kind
        return kinds


class GraphData(NamedTuple):
    """All that a graph holds, for the code that writes or draws one."""

    variables: Variables
    edges: Edges
    weighted: bool = True
    correlated: Sequence[Sequence[int]] = ()
    log_odds: Sequence[int] = ()  # the binary variables whose parents' weights are log odds
    lags: int = 0
    factors: Sequence[Sequence[float]] = ()  # each hidden one's loading on every variable

    def moved_by_factors(self) -> dict[str, list[int]]:
        """The variables that each moves notably, most first."""
        return {
            f"hidden factor {number}": np.argsort(-sizes)[
                : (sizes >= _NOTABLE_LOADING).sum()
            ].tolist()
            for number, sizes in enumerate(np.abs(self.factors), 1)
        }

    def weight_labels(self) -> list[str]:
        edges = self.edges
        shown = self.weighted & ~is_symmetric(edges.kind) & (edges.shape != Shape.LEVELS)
        return [
            _weight_label(w) if show else "" for w, show in zip(edges.weight, shown, strict=True)
        ]

    def unrolled(self) -> "GraphData":
        """With a node of its own for each earlier value that is a cause."""
        size, edges = len(self.variables), self.edges
        nodes = edges.lag * size + edges.cause
        earlier = np.unique(nodes[nodes >= size])
        names = [lagged_name(self.variables.names[node % size], node // size) for node in earlier]
        cause = np.where(nodes < size, nodes, size + np.searchsorted(earlier, nodes))
        variables = Variables([*self.variables.labels, *names])
        moved = replace(edges, cause=cause, lag=0 * edges.lag)
        return self._replace(variables=variables, edges=moved, lags=0)


def lagged_name(name: str, lag: int) -> str:
    return f"{name} (t-{lag})" if lag else name


def _weight_label(weight: float) -> str:
    """Three significant digits, so that no edge reads as zero."""
    return f"{weight:.0f}" if 100 <= abs(weight) < 1e5 else f"{weight:.3g}"
