"""Total effects and standard errors of a linear graph. Matrices are [effect, cause]."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import special
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from torchlingam.analysis.adjustment import Contrast, adjusted_effects, pooled
from torchlingam.analysis.hidden import biased_equations
from torchlingam.analysis.slopes import slopes
from torchlingam.constraints import Constraints
from torchlingam.dag import Mask, acyclic_order, compose, reachable
from torchlingam.edges import Edges, Kind, Shape
from torchlingam.errors import check_range
from torchlingam.graph import CausalGraph
from torchlingam.independence.tails import significant_correlation
from torchlingam.regression.factor import inverse, triangulate
from torchlingam.regression.linear import residual_factor
from torchlingam.table.convert import Levels
from torchlingam.table.sites import shared_sites
from torchlingam.table.table import Table

CONDITIONAL = "conditional on the graph"

# Adjusting for a variable needlessly costs little, so this is lenient. It falls with the root of
# the number of pairs, so that chance cannot join more of them than the rows can adjust for.
_CORRELATION_LEVEL = 0.05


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
        paths = reachable(graph.parents())
        return paths.T & ~paths
    places = ranks(order, len(graph.names))
    return places[:, None] < places


def unidentified(graph: CausalGraph) -> Mask:
    """A confounded pair may hide an edge, so every path that could cross one is in doubt."""
    if not (confounded := graph.mask(Kind.CONFOUNDED)).any():
        return confounded
    itself = np.eye(len(confounded), dtype=bool)
    paths = reachable(graph.parents()) | itself
    doubtful, last = compose(paths, compose(confounded, paths)), confounded
    while (doubtful != last).any():
        doubtful, last = doubtful | compose(doubtful, doubtful), doubtful
    return doubtful & ~paths.T


def along_paths(graph: CausalGraph) -> NDArray[np.float64]:
    """inv(I - B) - I. Setting a variable cuts any loop through it."""
    weights = np.nan_to_num(graph.adjacency_matrix)
    if len(order := acyclic_order(weights != 0)) == len(weights):
        lower, total = weights[cells := np.ix_(order, order)], np.empty_like(weights)
        total[cells] = solve_triangular(-lower, lower, lower=True, unit_diagonal=True)
    else:
        total = np.asarray(np.linalg.inv(np.eye(len(weights)) - weights), float)
        total = total / total.diagonal() * reachable(weights != 0)
        np.fill_diagonal(total, 0)
    total[unidentified(graph)] = np.nan
    edges = graph.edge_list.arrows().at_lag(0)
    opaque = (edges.shape == Shape.LEVELS) | np.isin(edges.effect, graph.data.log_odds)
    opaque = edges[opaque | np.isnan(edges.weight)]
    if len(opaque):  # these weights are no slopes
        paths = reachable(graph.parents()) | np.eye(len(total), dtype=bool)
        total[compose(paths[:, opaque.effect], paths[opaque.cause])] = np.nan
    return total


def correlated_noise(table: Table, arrows: Edges, constraints: Constraints) -> list[list[int]]:
    """The pairs with correlated residuals, among those that no edge may join."""
    if not constraints:
        return []
    apart = np.triu(constraints.forbidden_edges & constraints.forbidden_edges.T)
    if not (apart := apart if table.gaps is None else apart & ~table.gaps.never_together).any():
        return []
    residuals = residual_factor(arrows.kinds(len(apart)) != 0, table.factor)
    residuals = torch.nn.functional.normalize(residuals, dim=-1, eps=0)
    least = significant_correlation(_CORRELATION_LEVEL / math.sqrt(apart.sum()), table.rows)
    correlated = ((residuals @ residuals.T).abs() > least).cpu().numpy()
    return list(np.argwhere(apart & correlated).tolist())


def districts(graph: CausalGraph, hidden: bool = False) -> NDArray[np.int64]:
    """A number for each variable, shared by those whose noise is correlated.

    With `hidden`, confounded pairs and factors count too.
    """
    shared = graph.mask(Kind.CONFOUNDED) & hidden | bool(hidden and graph.data.factors)
    shared[tuple(np.array(graph.correlated, int).reshape(-1, 2).T)] = True
    return np.asarray(connected_components(csr_array(shared), directed=False)[1], np.int64)


def adjustment_sets(graph: CausalGraph) -> Mask:
    """[cause, other]: the cause's parents, whatever shares its noise, and the parents of those."""
    parents = graph.parents()
    if not graph.correlated:
        return parents
    district = districts(graph)
    below = reachable(parents).T | np.eye(len(parents), dtype=bool)
    partners = (district[:, None] == district) & ~below
    return parents | partners | compose(partners, parents)


def by_regression(
    table: Table,
    graph: CausalGraph,
    impossible: Mask,
    curved: bool,
    causes: Any = None,
    hidden: Any = None,
) -> Tensor:
    """Effects that are `impossible` are zero. With `causes`, the others' may be left out.

    `hidden` gives the scores of any factors, as for a `Question`.
    """
    device, adjusted = table.factor.device, adjustment_sets(graph)
    if curved or hidden or not table.is_plain:
        total = torch.from_numpy(_by_rows(table, graph, adjusted, curved, causes, hidden)).to(
            device
        )
    else:
        # The slope on the cause, adjusted for other variables, is that on its residual on them.
        residuals = residual_factor(adjusted, table.factor)
        total = table.factor @ residuals.T / residuals.square().sum(-1)
        total *= table.scale[:, None] / table.scale
    total[torch.tensor(impossible | adjusted.T, device=device)] = 0
    total[torch.tensor(unidentified(graph), device=device)] = torch.nan
    if looped := np.flatnonzero(reachable(graph.parents()).diagonal()).tolist():
        total[:, looped] = total.new_tensor(along_paths(graph)[:, looped])  # no regression serves
    return total.fill_diagonal_(0)


def on_the_way(paths: Mask, cause: int, outcome: int) -> list[int]:
    """The outcome, and whatever passes the cause's effect on to it."""
    return [*np.flatnonzero(paths[:, cause] & paths[outcome]).tolist(), outcome]


def _by_rows(
    table: Table, graph: CausalGraph, adjusted: Mask, curved: bool, causes: Any, hidden: Any
) -> NDArray[np.float64]:
    paths, total = reachable(graph.parents()), np.full(adjusted.shape, np.nan)
    numeric = [v for v in range(len(total)) if not table.source.levels.get(v, Levels(())).nominal]
    for cause in set(numeric) & set(causes or numeric):
        alike: dict[frozenset[int], list[int]] = {}
        for outcome in numeric:
            disturbed = frozenset(on_the_way(paths, cause, outcome) & table.source.set_in.keys())
            alike.setdefault(disturbed, []).append(outcome)
        adjusters = np.flatnonzero(adjusted[cause]).tolist()
        adjusters += range(len(total), len(total) + len(graph.data.factors))
        scores = hidden and partial(hidden, np.flatnonzero(paths[:, cause]))
        for disturbed, outcomes in alike.items():
            asked = Contrast(cause, outcomes, adjusters, curved, None, disturbed, hidden=scores)
            total[outcomes, cause] = adjusted_effects(table, asked).values
        if hidden:  # whose scores hold the noise of all that the cause does not reach
            total[~paths[:, cause], cause] = 0
    return total


def edge_summary(
    table: Table,
    graph: CausalGraph,
    confidence: float,
    hidden: Any,
    links: bool,
    period: int | None,
) -> pd.DataFrame:
    """With `links`, the graph's weights allow for its confounded pairs. See `variance_of_sum`."""
    check_range("confidence", confidence, 0, 1)
    parents, sites = graph.parents(), shared_sites(table.source)
    weights, errors = np.full((2, *parents.shape), np.nan)
    freedom = table.rows - 1.0 - parents.sum(1)
    factor, scale = table.factor.cpu(), table.scale.cpu().numpy()
    for effect in np.flatnonzero(parents.any(1)):
        causes = np.flatnonzero(parents[effect])
        if hidden or sites or period or not table.is_plain or table.weights is not None:
            scores = hidden and partial(hidden, [effect])
            fit = partial(slopes, child=effect, parents=causes.tolist(), hidden=scores)
            found = pooled(table, partial(fit, sites=sites, period=period))
            weights[effect, causes], errors[effect, causes] = found.values, found.variances**0.5
            freedom[effect] = found.freedom
            continue
        lower = triangulate(factor[[*causes, effect]])
        duals, units = inverse(lower[:-1, :-1]).numpy(), scale[effect] / scale[causes]
        weights[effect, causes] = lower[-1, :-1].numpy() @ duals * units
        noise = abs(float(lower[-1, -1])) / np.sqrt(freedom[effect])
        errors[effect, causes] = noise * np.linalg.norm(duals, axis=0) * units

    biased = biased_equations(parents, graph.mask(Kind.CONFOUNDED) & links)
    weights[biased], errors[biased] = graph.adjacency_matrix[biased], np.nan
    edges = graph.edges()
    rows, columns = (graph.variables.positions(edges[end]) for end in ("effect", "cause"))
    weight, error = np.where(
        edges.weight.isna(), np.nan, [weights[rows, columns], errors[rows, columns]]
    )
    margin = error * special.stdtrit(freedom[rows], (1 + confidence) / 2)
    summary = edges[["cause", "effect"]].assign(
        weight=weight,
        std_error=error,
        lower=weight - margin,
        upper=weight + margin,
        p_value=2 * special.stdtr(freedom[rows], -np.abs(weight / error)),
    )
    return summary.rename_axis(columns=CONDITIONAL)
