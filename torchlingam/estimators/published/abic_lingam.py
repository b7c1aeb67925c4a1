"""ABICLiNGAM."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import torch

from torchlingam.analysis.bootstrap_result import BootstrapResult
from torchlingam.constraints import Constraints
from torchlingam.dag import acyclic_order
from torchlingam.edges import Array, Edges, Kind
from torchlingam.errors import DataError
from torchlingam.estimators.base import Equations, Fit
from torchlingam.estimators.linear import LinearEstimator, linear_arrows
from torchlingam.estimators.progress import Progress
from torchlingam.estimators.published.orders import refined
from torchlingam.estimators.traits import Traits
from torchlingam.search.likelihood import edge_cost
from torchlingam.search.published.bow_free import BowFreeSearch, Mixed, fitted
from torchlingam.search.structure import Structure
from torchlingam.table.answers import array_like
from torchlingam.table.canonical import seed_from
from torchlingam.table.convert import TableLike
from torchlingam.table.device import Device
from torchlingam.table.table import Table

# On a larger table, another order is far too dense to climb from.
_MOST_VARIABLES, _MOST_RESTARTED = 50, 8
_KEPT = ("seed", "device", "progress")


@dataclass(eq=False, repr=False)
class ABICLiNGAM(LinearEstimator):
    """A linear model whose pairs have an edge or a hidden cause (Morinishi and Shimizu, 2025).

    It climbs by a penalised Gaussian likelihood, from the order that non-Gaussian noise suggests
    and on a small table from three others. It takes up to 50 variables.

    Parameters
    ----------
    seed : int
        Seeds the other orders.
    beta, lam, acyc_order, max_outer, tol_h, rho_max, inner_start, inner_growth, inner_tol
        These steer lingam's optimiser. They have no effect here, and warn if set.
    min_causal_effect, min_error_covariance
        Nor have these, which are in the data's units. The likelihood decides what stays.
    device, progress
        As for `DirectLiNGAM`.

    Attributes
    ----------
    adjacency_matrix_ : ndarray or Tensor of shape (variables, variables)
        Entry [i, j] is the effect of j on i, and NaN both ways for a confounded pair.
    coefficient_matrix_ : ndarray or Tensor of shape (variables, variables)
        Transposed, as in lingam, and with no NaN.
    error_covariance_matrix_ : ndarray or Tensor of shape (variables, variables)
    """

    beta: float = 1.0
    lam: float = 0.05
    acyc_order: int | None = None
    seed: int = 0
    max_outer: int = 100
    tol_h: float = 1e-8
    min_causal_effect: float = 0.05
    min_error_covariance: float = 0.05
    rho_max: float = 1e16
    inner_start: int = 1
    inner_growth: int = 1
    inner_tol: float = 1e-4
    _: KW_ONLY
    device: Device = None
    progress: Progress = "auto"

    def _check_options(self) -> None:
        unused = [name for name in self.get_params() if name not in _KEPT]
        self._warn_if_set(unused, "the search that replaces lingam's optimiser")

    @property
    def _traits(self) -> Traits:
        return Traits(knowledge=False)

    @property
    def _seed(self) -> int:
        return seed_from(self.seed)

    def _search(self, table: Table, constraints: Constraints) -> Structure:
        if (size := len(table.names)) > _MOST_VARIABLES:
            raise DataError(
                f"ABICLiNGAM takes up to {_MOST_VARIABLES} variables; there are {size:,}. "
                "AutoLiNGAM allows for hidden causes at any size."
            )
        order, rng = refined(table, None, constraints).order, np.random.default_rng(self._seed)
        assert order is not None
        others = [order.tolist()[::-1], *(rng.permutation(size).tolist() for _ in range(2))]
        starts = [order.tolist(), *others * (size <= _MOST_RESTARTED)]
        search = BowFreeSearch(_correlations(table), table.rows, edge_cost(table.rows, size))
        graph = search.best(starts)
        ordered = acyclic_order(graph.parents)
        return Structure.of_masks(graph.parents, ordered, confounded=graph.shared)

    def _equations(self, table: Table, structure: Structure, constraints: Constraints) -> Equations:
        assert structure.confounded is not None
        graph = Mixed(structure.possible_parents().numpy(), structure.confounded)
        weights = torch.from_numpy(fitted(_correlations(table), graph)[0])
        return Equations(linear_arrows(weights, table.scale.cpu()), weighted=True)

    def _attributes(self, fit: Fit, X: TableLike) -> dict[str, Any]:
        found = _matrices(fit.graph.edge_list, fit.table.in_units().cov(correction=0))
        weights, noise = (array_like(torch.from_numpy(own), X) for own in found)
        own = {"coefficient_matrix_": weights, "error_covariance_matrix_": noise}
        return super()._attributes(fit, X) | own

    def _bootstrap(
        self, table: Table, count: int, random_state: int | None, n_jobs: int | None
    ) -> "ABICBootstrapResult":
        return ABICBootstrapResult(super()._bootstrap(table, count, random_state, n_jobs), table)


class ABICBootstrapResult(BootstrapResult):
    """With `coefficient_matrices_` and `error_covariance_matrices_`, one of each a resample."""

    def __init__(self, plain: BootstrapResult, table: Table) -> None:
        self._adopt(plain)
        columns, draws = table.in_units().cpu(), map(self._plan.draw, self._numbers)
        both = [
            _matrices(fit.edges, columns[:, rows].cov(correction=0))
            for fit, rows in zip(self._fits, draws, strict=True)
        ]
        self.coefficient_matrices_, self.error_covariance_matrices_ = np.stack(both, 1)


def _correlations(table: Table) -> Array:
    return np.asarray((table.factor @ table.factor.T).cpu().numpy())


def _matrices(edges: Edges, covariance: torch.Tensor) -> tuple[Array, Array]:
    values, arrows = np.atleast_2d(covariance.cpu().numpy()), edges.arrows()
    weights, unit = np.zeros_like(values), np.eye(len(values))
    weights[arrows.cause, arrows.effect] = arrows.weight
    shared = edges[edges.kind == Kind.CONFOUNDED].kinds(len(values)) != 0
    return weights, (unit - weights).T @ values @ (unit - weights) * (
        shared | shared.T | (unit > 0)
    )
