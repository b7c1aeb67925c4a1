"""Which rows each resample holds, and what is kept of its fit."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchlingam.analysis.effects import ranks
from torchlingam.edges import Edges
from torchlingam.errors import DataError
from torchlingam.graph import CausalGraph
from torchlingam.table.canonical import column_order, row_order
from torchlingam.table.gate import MIN_ROWS, Table


@dataclass(frozen=True)
class ResamplePlan:
    """Each resample has its own random stream, so its rows can be drawn anywhere, at any time."""

    rows: NDArray[np.int64]  # in an order that does not depend on the user's
    size: int
    count: int
    seed: int
    labels: Sequence[Hashable]
    positions: NDArray[np.int64] | None  # among the user's rows, if some were set aside

    @classmethod
    def of(cls, table: Table, count: int, seed: int, repeated_rows: bool) -> "ResamplePlan":
        """Half the rows without replacement vary as much as all of them with it."""
        least = MIN_ROWS if table.wide else max(MIN_ROWS, len(table.names) + 2)
        size = table.rows if repeated_rows else max(table.rows // 2, least)
        if not repeated_rows and size >= table.rows:
            raise DataError(
                f"Too few rows to subsample: there are {table.rows}, and a fit needs all."
            )
        rows = row_order(table.columns[column_order(table.columns)], 0).cpu().numpy()
        return cls(rows, size, count, seed, table.variables.labels, table.row_set.positions)

    def draw(self, number: int) -> NDArray[np.int64]:
        rng, total = np.random.default_rng([self.seed, number]), len(self.rows)
        if self.size < total:
            return self.rows[rng.permutation(total)[: self.size]]
        return self.rows[rng.integers(total, size=total)]


class Resample(NamedTuple):
    edges: Edges
    ranks: NDArray[np.float64] | None
    weighted: bool

    @classmethod
    def of(cls, graph: CausalGraph, order: Sequence[Any] | None) -> "Resample":
        places = None if order is None else ranks(order, len(graph.names))
        return cls(graph.edge_list, places, graph.weighted)
