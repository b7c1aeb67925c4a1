"""What effects and checks need of hidden factors and loops."""

from collections.abc import Callable, Collection

import numpy as np
import torch
from torch import Tensor

from torchlingam.analysis.adjustment import Estimates, undisturbed
from torchlingam.dag import Mask, compose, reachable
from torchlingam.edges import Array, Kind
from torchlingam.graph import CausalGraph
from torchlingam.regression.factor_analysis import Analysis, factor_analysis, loaded_variables
from torchlingam.regression.independent_noise import refitted
from torchlingam.regression.least_squares import centred_
from torchlingam.table.table import Table

_JACKKNIFE_BLOCKS, _MOST_ROWS = 20, 100_000


def biased_equations(parents: Mask, shared: Mask) -> list[int]:
    """Those with a parent that is correlated with their noise, so that least squares fails."""
    paths = reachable(parents)
    tainted = paths.T | shared | compose(shared, paths.T)
    return list(np.flatnonzero((parents & tainted).any(1)).tolist())


def _analysed(noise: Tensor, count: int) -> tuple[Tensor, Analysis]:
    noise = torch.nn.functional.normalize(centred_(noise.nan_to_num(0.0), None), dim=-1)
    covariance = (noise @ noise.T).cpu().numpy() + 1e-12 * np.eye(len(noise))
    among = loaded_variables(covariance, noise.shape[1], count)
    return noise * noise.shape[1] ** 0.5, factor_analysis(covariance, np.inf, count, among=among)


def factor_scores(noise: Tensor, count: int) -> Callable[[Collection[int]], Tensor]:
    """Their mean given the noise of every variable but those `apart`.

    What it misses of them is uncorrelated with that noise, and so confounds nothing.
    """
    noise, found = _analysed(noise, count)

    def scores(apart: Collection[int]) -> Tensor:
        seen = ~np.isin(np.arange(len(noise)), list(apart))
        return noise.new_tensor(found.posterior(seen[None])[0][0]) @ noise

    return scores


def without_factors(noise: Tensor, count: int) -> Tensor:
    """Less a draw of them, which leaves it uncorrelated."""
    noise, found = _analysed(noise, count)
    weights, spread = found.posterior()
    draws = np.random.default_rng(0).multivariate_normal(np.zeros(count), spread, noise.shape[1])
    factors = noise.new_tensor(weights) @ noise + noise.new_tensor(draws.T)
    return noise - noise.new_tensor(found.loadings) @ factors


def loop_of(graph: CausalGraph, variable: int) -> list[int]:
    """Its members, with `variable` first; or none, unless that one's noise is its own."""
    paths, shared = reachable(graph.parents()), graph.mask(Kind.CONFOUNDED)
    members = np.flatnonzero(paths[variable] & paths[:, variable]).tolist()
    known = np.isfinite(graph.edge_list.arrows().weight).all() and not graph.data.factors
    return sorted(members, key=lambda v: v != variable) * bool(known and not shared[variable].any())


def by_own_noise(table: Table, graph: CausalGraph, members: list[int], outcome: int) -> Estimates:
    """The effect of a unit of a loop's first member, whose own noise is the instrument.

    That noise rests on the loop's weights, so the jackknife fits them again.
    """
    sample = undisturbed(table.whole(), [*members, outcome])
    lines = centred_(sample.columns.clone(), sample.groups)[:, : min(table.rows, _MOST_ROWS)]
    scale, parents = table.scale.cpu().numpy(), graph.parents()
    start = np.where(parents, graph.adjacency_matrix, 0) / scale[:, None] * scale

    def slope(rows: Tensor) -> float:
        weights: Array = refitted(start, members, parents, graph.mask(Kind.CONFOUNDED), rows)
        noise = rows[members[0]] - rows.new_tensor(weights[0]) @ rows
        return float(rows[outcome] @ noise / (rows[members[0]] @ noise))

    count = _JACKKNIFE_BLOCKS
    block = torch.arange(lines.shape[1], device=lines.device) * count // lines.shape[1]
    variance = np.var([slope(lines[:, block != own]) for own in range(count)]) * (count - 1)
    unit = scale[outcome] / scale[members[0]]
    return Estimates(np.array([slope(lines) * unit]), np.array([variance * unit**2]), count - 1)
