"""GroupLiNGAM and GroupDirectLiNGAM, whose groups are of columns."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self, cast

import numpy as np
import torch
from sklearn.base import clone

from torchlingam.analysis.bootstrap_result import BootstrapResult
from torchlingam.constraints import Constraints
from torchlingam.dag import Mask
from torchlingam.errors import DataError, check_range, listing
from torchlingam.estimators.base import Fit
from torchlingam.estimators.fitted import full_precision
from torchlingam.estimators.linear import LinearEstimator
from torchlingam.estimators.progress import Progress
from torchlingam.estimators.traits import Traits
from torchlingam.graph.knowledge import read_knowledge
from torchlingam.independence.measure import Measure
from torchlingam.regression.rule import Rule
from torchlingam.search.published.variable_groups import exogenous_sets, order_of_sets
from torchlingam.search.structure import Structure
from torchlingam.table.convert import TableLike
from torchlingam.table.device import Device
from torchlingam.table.table import Table
from torchlingam.variables import Variable, Variables

Groups = Sequence[Sequence[Variable]] | None


def _in_turn(sets: Sequence[list[int]], table: Table, confounded: bool = False) -> Structure:
    sizes, order = np.array([len(own) for own in sets]), np.concatenate(sets)
    earlier = np.repeat(sizes.cumsum() - sizes, sizes)
    starts = earlier[order.argsort()]
    places, counts = torch.tensor(np.stack([order, earlier]), device=table.factor.device)
    return Structure(places, counts, confounded=starts == starts[:, None] if confounded else None)


@dataclass(eq=False, repr=False)
class GroupLiNGAM(LinearEstimator):
    """Finds sets of variables that can be ordered, if not within them (Kawahara et al., 2010).

    Parameters
    ----------
    alpha : float
        The level at which a set is refused as exogenous, before it is divided by the number of
        variables less one. At 0 every variable is a set.
    device, progress
        As for `DirectLiNGAM`.

    Attributes
    ----------
    causal_order_ : list of lists of int
    adjacency_matrix_ : ndarray or Tensor of shape (variables, variables)
        Entry [i, j] is the effect of j on i, and NaN within a set.
    """

    alpha: float = 0.01
    _: KW_ONLY
    device: Device = None
    progress: Progress = "auto"

    def _check_options(self) -> None:
        check_range("alpha", self.alpha, 0, 1)

    @property
    def _traits(self) -> Traits:
        return Traits(knowledge=False, repeated_rows=False)

    def _rule(self, table: Table, structure: Structure) -> Rule:
        return Rule()

    def _search(self, table: Table, constraints: Constraints) -> Structure:
        measure = Measure("hsic", self.alpha / max(len(table.names) - 1, 1), 0)
        sets = exogenous_sets(table.shuffled(0), measure)
        return _in_turn(sets, table, confounded=True)

    def _order(self, fit: Fit) -> list[Any] | None:
        order, earlier = super()._order(fit), fit.structure.earlier
        assert order is not None
        assert earlier is not None
        return [sorted(own.tolist()) for own in np.split(order, earlier.unique()[1:].tolist())]


@dataclass(frozen=True)
class _Grouped(Constraints):
    together: Mask
    before: Mask


@dataclass(eq=False, repr=False)
class GroupDirectLiNGAM(LinearEstimator):
    """Orders groups of columns that you name (Entner and Hoyer, 2012).

    A group's members have no edges among them, and their noise may be dependent. So an effect of
    one member is with the others held fixed.

    Parameters
    ----------
    prior_knowledge : PriorKnowledge or array of shape (groups, groups), optional
        Of the groups, by their positions.
    device, progress
        As for `DirectLiNGAM`.

    Attributes
    ----------
    causal_order_ : list of int
        The groups' positions, causes first.
    adjacency_matrix_ : ndarray or Tensor of shape (variables, variables)
    """

    prior_knowledge: Any = None
    _: KW_ONLY
    device: Device = None
    progress: Progress = "auto"

    @full_precision
    def fit(self, X: TableLike, groups: Groups = None) -> Self:
        """`groups` lists each group's columns. By default every column is its own."""
        table = self._read(X)
        group = _group_numbers(groups, table.variables)
        fit = self._knowing(group)._fit(table, X=X)
        order = list(dict.fromkeys(group[self._order(fit)].tolist()))
        self.__dict__.update(self._attributes(fit, X) | {"causal_order_": order, "_group": group})
        return self

    @full_precision
    def bootstrap(  # type: ignore[override]
        self,
        X: TableLike,
        groups: Groups = None,
        n_sampling: int = 1000,
        *,
        random_state: int | None = None,
        n_jobs: int | None = None,
    ) -> BootstrapResult:
        """As for any estimator. A fitted model has its own groups."""
        table = self._read_whole(X, self._table.coding if hasattr(self, "graph_") else None)
        known = vars(self).get("_group") if groups is None else None
        group = _group_numbers(groups, table.variables) if known is None else known
        return self._knowing(group)._bootstrap(table, n_sampling, random_state, n_jobs)

    def _knowing(self, group: np.ndarray) -> Self:
        known = read_knowledge(self.prior_knowledge, Variables.numbered(group.max() + 1))
        cells, together = np.ix_(group, group), group == group[:, None]
        barred = (known.forbidden_edges[cells] | together) & ~np.eye(len(group), dtype=bool)
        nothing, paths = np.zeros_like(barred), known.forbidden_paths[cells] & ~together
        settled = _Grouped(nothing, barred, nothing, paths, together, known.implied_order()[cells])
        return cast(Self, clone(self).set_params(prior_knowledge=settled))

    @property
    def _traits(self) -> Traits:
        return Traits(any_column_order=True)

    def _rule(self, table: Table, structure: Structure) -> Rule:
        return Rule()

    def _search(self, table: Table, constraints: Constraints) -> Structure:
        assert isinstance(constraints, _Grouped)
        first = np.unique(constraints.together.argmax(1))
        sets = [np.flatnonzero(own).tolist() for own in constraints.together[first]]
        order = order_of_sets(table.columns, sets, constraints.before[np.ix_(first, first)])
        return _in_turn([sets[own] for own in order], table)


def _group_numbers(groups: Groups, variables: Variables) -> np.ndarray:
    if groups is None:
        return np.arange(len(variables))
    if np.isscalar(groups) or any(np.isscalar(own) or not len(own) for own in groups):
        raise ValueError("groups must be a list that holds a list of columns for each group.")
    places = [variables.index(member) for members in groups for member in members]
    if len(wrong := np.flatnonzero(np.bincount(places, minlength=len(variables)) != 1)):
        named = listing([variables.names[v] for v in wrong])
        raise DataError(f"Each column must be in exactly one group, unlike {named}.")
    return np.repeat(range(len(groups)), [len(own) for own in groups])[np.argsort(places)]
