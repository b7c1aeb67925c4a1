"""PC and GES, which need no non-Gaussian noise and so cannot orient every edge."""

import math
from abc import ABC
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from scipy import special

from torchlingam.constraints import Constraints
from torchlingam.dag import Mask
from torchlingam.errors import check_count, check_range
from torchlingam.estimators.base import Equations
from torchlingam.estimators.explained import EquationEstimator
from torchlingam.estimators.linear import linear_arrows
from torchlingam.estimators.progress import Progress, progress_bar
from torchlingam.estimators.traits import Traits
from torchlingam.regression.linear import parent_weights
from torchlingam.search.published.ges import Scores, ges
from torchlingam.search.published.pc import fisher_z, pc
from torchlingam.search.structure import Structure
from torchlingam.table.assumptions import warn
from torchlingam.table.device import Device
from torchlingam.table.table import Table

_FEW_EDGES = 5


class EquivalenceEstimator(EquationEstimator, ABC):
    @property
    def _traits(self) -> Traits:
        return Traits(guesses=False)

    def _equations(self, table: Table, structure: Structure, constraints: Constraints) -> Equations:
        parents = structure.possible_parents().cpu().numpy()
        linear = linear_arrows(parent_weights(parents, table.factor), table.scale)
        return replace(super()._equations(table, structure, constraints), linear=linear)


def _structure(pattern: Mask) -> Structure:
    return Structure.of_masks(pattern & ~pattern.T, undirected=pattern & pattern.T)


@dataclass(eq=False, repr=False)
class PC(EquivalenceEstimator):
    """The stable PC algorithm, on partial correlations, with Meek's rules.

    Parameters
    ----------
    alpha : float
        The level of Fisher's z tests. A larger one keeps more edges.
    max_depth : int, optional
        The most variables to condition on.
    prior_knowledge : PriorKnowledge or array of shape (variables, variables), optional
        Forbidden and required edges, and tiers.
    device, progress
        As for `DirectLiNGAM`.

    Attributes
    ----------
    adjacency_matrix_ : ndarray or Tensor of shape (variables, variables)
        Entry [i, j] is 1 for an edge from j to i. An undirected edge is 1 both ways.
    graph_ : CausalGraph
    """

    alpha: float = 0.05
    _: KW_ONLY
    max_depth: int | None = None
    prior_knowledge: Any = None
    device: Device = None
    progress: Progress = "auto"

    def _check_options(self) -> None:
        check_range("alpha", self.alpha, 0, 1)
        if self.max_depth is not None:
            check_count("max_depth", self.max_depth, 0)

    def _search(self, table: Table, constraints: Constraints) -> Structure:
        test = fisher_z(table.factor, table.rows)
        with progress_bar(self.progress, None, "Testing") as step:
            return _structure(pc(test, self.alpha, self.max_depth, constraints, step))


@dataclass(eq=False, repr=False)
class GES(EquivalenceEstimator):
    """Greedy equivalence search with the Gaussian BIC (Chickering, 2002), and a turning phase.

    Parameters
    ----------
    penalty : float
        Multiplies the BIC's cost of an edge.
    prior_knowledge, device, progress
        As for `PC`.

    Attributes
    ----------
    adjacency_matrix_, graph_
        As for `PC`.
    """

    penalty: float = 1.0
    _: KW_ONLY
    prior_knowledge: Any = None
    device: Device = None
    progress: Progress = "auto"

    def _check_options(self) -> None:
        check_range("penalty", self.penalty, 0.1, 1000)

    def _search(self, table: Table, constraints: Constraints) -> Structure:
        _warn_of_chance_edges(table.rows, len(table.names), self.penalty)
        scores = Scores(table.factor.cpu().numpy(), table.rows, self.penalty)
        with progress_bar(self.progress, 1, "Searching") as step:
            return _structure(ges(scores, constraints, step))


def _warn_of_chance_edges(rows: int, variables: int, penalty: float) -> None:
    """From one for each variable, they feed each other and fill the graph."""
    expected = math.comb(variables, 2) * special.chdtrc(1, penalty * math.log(rows))
    if 2 * expected > variables and expected > _FEW_EDGES:
        extended = 1 + 2 * math.log(variables) / math.log(rows)
        warn(
            f"With {rows:,} rows for {variables:,} variables, chance alone gives {expected:,.0f} "
            f"false edges or more. Pass penalty={extended:.1f}, or use AutoLiNGAM."
        )
