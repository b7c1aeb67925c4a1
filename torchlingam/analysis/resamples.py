"""Which rows each resample holds, and what is kept of its fit."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchlingam.analysis.effects import ranks
from torchlingam.edges import Edges, Kind
from torchlingam.errors import DataError
from torchlingam.graph import CausalGraph
from torchlingam.table.canonical import column_order, row_order
from torchlingam.table.gate import MIN_ROWS
from torchlingam.table.table import Table


@dataclass(frozen=True)
class ResamplePlan:
    """Each resample has its own random stream, so its rows can be drawn anywhere, at any time."""

    rows: NDArray[np.int64]  # in an order that does not depend on the user's
    size: int
    count: int
    seed: int
    labels: Sequence[Hashable]
    positions: NDArray[np.int64] | None  # among the user's rows, if some were set aside
    undecided: frozenset[frozenset[int]]  # the pairs that the whole table leaves so

    @classmethod
    def of(
        cls, table: Table, count: int, seed: int, repeated_rows: bool, whole: CausalGraph
    ) -> "ResamplePlan":
        """Half the rows without replacement vary as much as all of them with it."""
        least = MIN_ROWS if table.wide else max(MIN_ROWS, len(table.names) + 2)
        size = table.rows if repeated_rows else max(table.rows // 2, least)
        if not repeated_rows and size >= table.rows:
            raise DataError(
                f"Too few rows to subsample: there are {table.rows}, and a fit needs all."
            )
        columns = table.columns[:, : table.rows]
        rows = row_order(columns[column_order(columns)], 0).cpu().numpy()
        edges = whole.edge_list[whole.edge_list.kind == Kind.UNDECIDED]
        undecided = frozenset(
            map(frozenset, zip(edges.cause.tolist(), edges.effect.tolist(), strict=True))
        )
        return cls(rows, size, count, seed, whole.labels, table.row_set.positions, undecided)

    def draw(self, number: int) -> NDArray[np.int64]:
        rng, total = np.random.default_rng([self.seed, number]), len(self.rows)
        if self.size < total:
            return self.rows[rng.permutation(total)[: self.size]]
        return self.rows[rng.integers(total, size=total)]


class Resample(NamedTuple):
    edges: Edges
    ranks: NDArray[np.float64] | None
    weighted: bool
    log_odds: Sequence[int]
    unpruned: NDArray[np.float64] | None = None  # a series' weights at every lag

    @classmethod
    def of(cls, graph: CausalGraph, order: Sequence[Any] | None) -> "Resample":
        places = None if order is None else ranks(order, len(graph.names))
        return cls(graph.edge_list, places, graph.weighted, graph.data.log_odds)
