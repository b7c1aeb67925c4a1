"""Total effects and standard errors of a linear graph. Matrices are [effect, cause]."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import special
from scipy.linalg import solve_triangular
from torch import Tensor

from torchlingam.errors import check_range
from torchlingam.graph import CausalGraph
from torchlingam.ordering.constraints import Mask, acyclic_order, compose, reachable
from torchlingam.regression.factor import inverse, triangulate
from torchlingam.regression.linear import parent_weights
from torchlingam.table.gate import Table

CONDITIONAL = "conditional on the graph"


def ranks(order: Sequence[Any], variables: int) -> NDArray[np.float64]:
    """Each variable's place, from 1. The members of an unordered block share their mean place."""
    places, taken = np.empty(variables), 0
    for item in order:
        size = len(item) if isinstance(item, list) else 1
        places[item] = taken + (size + 1) / 2
        taken += size
    return places


def upstream(graph: CausalGraph, order: Sequence[Any] | None) -> Mask:
    """Where the would-be effect comes before the cause."""
    if order is None:
        return reachable(graph.kinds() == 1).T
    places = ranks(order, len(graph.names))
    return places[:, None] < places


def unidentified(graph: CausalGraph) -> Mask:
    """A confounded pair may hide an edge, so every path that could cross one is in doubt."""
    kinds = graph.kinds()
    if not (confounded := kinds == 3).any():
        return confounded
    itself = np.eye(len(kinds), dtype=bool)
    paths = reachable(kinds == 1) | itself
    doubtful, last = compose(paths, compose(confounded, paths)), confounded
    while (doubtful != last).any():
        doubtful, last = doubtful | compose(doubtful, doubtful), doubtful
    return doubtful & ~paths.T


def along_paths(graph: CausalGraph) -> NDArray[np.float64]:
    """inv(I - B) - I, by one triangular solve."""
    weights = np.nan_to_num(graph.adjacency_matrix)
    order = acyclic_order(weights != 0)
    lower = weights[np.ix_(order, order)]
    total = np.empty_like(weights)
    total[np.ix_(order, order)] = solve_triangular(-lower, lower, lower=True, unit_diagonal=True)
    total[unidentified(graph)] = np.nan
    return total


def by_regression(table: Table, graph: CausalGraph, order: Sequence[Any] | None) -> Tensor:
    """The slope on the cause, adjusted for its parents, is the slope on its own residual."""
    kinds, device = graph.kinds(), table.factor.device
    weights = parent_weights(table.columns, table.factor, torch.tensor(kinds == 1, device=device))
    residuals = table.factor - weights @ table.factor
    total = table.factor @ residuals.T / residuals.square().sum(-1)
    total *= table.scale[:, None] / table.scale
    total[torch.tensor(unidentified(graph) | (kinds == 3).any(1), device=device)] = torch.nan
    total[torch.tensor(upstream(graph, order), device=device)] = 0
    return total.fill_diagonal_(0)


def edge_summary(table: Table, graph: CausalGraph, confidence: float) -> pd.DataFrame:
    check_range("confidence", confidence, 0, 1)
    parents = graph.kinds() == 1
    weights, errors = np.full((2, *parents.shape), np.nan)
    freedom = table.rows - 1 - parents.sum(1)
    factor, scale = table.factor.cpu(), table.scale.cpu().numpy()
    for effect in np.flatnonzero(parents.any(1)):
        causes = np.flatnonzero(parents[effect])
        own = triangulate(factor[[*causes, effect]])
        duals, units = inverse(own[:-1, :-1]).numpy(), scale[effect] / scale[causes]
        weights[effect, causes] = own[-1, :-1].numpy() @ duals * units
        noise = abs(float(own[-1, -1])) / np.sqrt(freedom[effect])
        errors[effect, causes] = noise * np.linalg.norm(duals, axis=0) * units

    edges = graph.edges()
    rows, columns = (graph.variables.positions(edges[end]) for end in ("effect", "cause"))
    weight, error = weights[rows, columns], errors[rows, columns]
    margin = error * special.stdtrit(freedom[rows], (1 + confidence) / 2)
    summary = edges[["cause", "effect"]].assign(
        weight=weight,
        std_error=error,
        lower=weight - margin,
        upper=weight + margin,
        p_value=2 * special.stdtr(freedom[rows], -np.abs(weight / error)),
    )
    return summary.rename_axis(columns=CONDITIONAL)
