"""A series as a static table, with a variable for each earlier value. The default then serves."""

from dataclasses import replace

import numpy as np

from torchlingam.constraints import Constraints, GivenGraph, GivenWithFactors
from torchlingam.edges import Edges, lagged_name
from torchlingam.search.lagged import with_past
from torchlingam.table.coding import Coding
from torchlingam.table.convert import Source
from torchlingam.table.gate import checked_table
from torchlingam.table.table import Table
from torchlingam.table.windows import Windows
from torchlingam.variables import Variables


def unrolled_coding(coding: Coding, lags: int, moving: int = 0) -> Coding:
    names, size = coding.variables.names, len(coding.variables)
    earlier = [lagged_name(name, lag) for lag in range(1, lags + 1) for name in names]
    earlier += [lagged_name(f"{name} error", lag) for lag in range(1, moving + 1) for name in names]
    levels = {lag * size + v: own for lag in range(lags + 1) for v, own in coding.levels.items()}
    variables = Variables([*coding.variables.labels, *earlier])
    return Coding(variables, True, may_have_gaps=True, levels=levels, may_be_singular=True)


def unrolled_values(windows: Windows, coding: Coding) -> Source:
    """`coding` is the unrolled one."""
    values = windows.in_units() + windows.columns.new_tensor(windows.mean)[:, None]
    return coding.read(values[:, :1].T).holding(values)


def unrolled_table(windows: Windows, coding: Coding) -> Table:
    table = checked_table(unrolled_values(windows, coding), windows.columns.device, wide=True)
    return replace(table, learned=coding)


def past_is_given(constraints: Constraints, size: int) -> Constraints:
    """With no knowledge, too, nothing causes an earlier value."""
    if constraints:
        return constraints
    nothing = np.zeros((size, len(constraints.forbidden_edges) - size), bool)
    return with_past(Constraints.none(size), nothing, nothing, always=True)


def unrolled_graph(edges: Edges, size: int, columns: int, factors: bool) -> GivenGraph:
    parents = np.zeros((columns, columns), bool)
    parents[edges.effect, edges.lag * size + edges.cause] = True
    kind = GivenWithFactors if factors else GivenGraph
    return kind.of(parents, past_is_given(Constraints.none(columns), size))


def rolled(edges: Edges, size: int) -> Edges:
    lag, cause = np.divmod(edges.cause, size)
    return replace(edges, cause=cause, lag=lag).tidied()
