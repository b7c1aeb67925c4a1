"""What the estimators for a list of tables share. The one fit sees their rows stacked."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self, cast

import numpy as np
import torch
from sklearn.base import clone

from torchlingam.analysis.bootstrap import Outcome, one_by_one, run_bootstrap
from torchlingam.analysis.bootstrap_result import BootstrapResult
from torchlingam.analysis.resamples import Resample, ResamplePlan
from torchlingam.constraints import Constraints, GivenGraph
from torchlingam.dag import Mask
from torchlingam.edges import Edges, GraphData, Indices, Kind
from torchlingam.errors import check_count
from torchlingam.estimators.base import Equations, Fit
from torchlingam.estimators.default.inner import InnerDefault
from torchlingam.estimators.explained import EquationEstimator
from torchlingam.estimators.fitted import full_precision
from torchlingam.estimators.progress import progress_bar
from torchlingam.estimators.traits import Traits
from torchlingam.graph import CausalGraph
from torchlingam.graph.knowledge import check_paths
from torchlingam.likelihoods.mechanisms import Mechanism
from torchlingam.search.structure import Structure
from torchlingam.table.answers import matrix_like
from torchlingam.table.canonical import column_order, seed_from
from torchlingam.table.convert import TableLike
from torchlingam.table.gate import checked_table
from torchlingam.table.group_tables import StackedTable, checked_groups, stacked_table
from torchlingam.table.table import Table
from torchlingam.variables import Variables


def shared_edges(parents: Mask, confounded: Mask | None = None) -> Edges:
    """With a weight of 1 for each arrow."""
    matrix = parents.astype(float)
    if confounded is not None:
        matrix[confounded & ~parents & ~parents.T] = np.nan
    return Edges.of_matrix(matrix)


class MultiGroupEstimator(EquationEstimator, ABC):
    """A subclass supplies a search, and the estimator for one table whose options it takes."""

    _SINGLE: ClassVar[type]

    graphs_: list[CausalGraph]

    @abstractmethod
    def _search_groups(
        self, tables: Sequence[Table], constraints: Constraints, describe: bool
    ) -> Structure:
        """`describe` asks for strengths and undecided edges, where those cost extra."""

    @property
    def _single(self) -> Any:
        return self._SINGLE(**self.get_params(deep=False))

    @property
    def _traits(self) -> Traits:
        return replace(self._single._traits, any_column_order=True)

    def fit(self, X_list: Sequence[TableLike]) -> Self:  # type: ignore[override]
        """Find one graph for a list of tables. DataFrames are matched by column name."""
        return super().fit(X_list)

    def _check_options(self) -> None:
        self._single._check_options()

    def _read(self, X: TableLike) -> StackedTable:
        return stacked_table(X, self.device)

    def _search(self, table: Table, constraints: Constraints) -> Structure:
        return self._search_groups(cast(StackedTable, table).parts, constraints, describe=True)

    def _equations(self, table: Table, structure: Structure, constraints: Constraints) -> Equations:
        assert structure.described is not None
        return Equations(structure.described.arrows(), weighted=False, curved=True)

    def _attributes(self, fit: Fit, X: TableLike) -> dict[str, Any]:
        graphs = _of_each_group(fit.graph, fit.structure, len(X))
        matrices = [
            matrix_like(graph.edge_list.entries(), len(graph.names), own)
            for graph, own in zip(graphs, X, strict=True)
        ]
        shared = super()._attributes(fit, X[0])
        table = replace(shared["_table"], parts=())
        return shared | {"graphs_": graphs, "adjacency_matrices_": matrices, "_table": table}

    def _fitted_mechanisms(self) -> Mapping[int, Mechanism]:
        """Those that the default gives this graph."""
        table = checked_table(self._table.source.holding(self._kept), self._kept.device)
        given = GivenGraph.of(self.graph_.parents(), self._constraints)
        return InnerDefault.of(table, given, "auto")._mechanisms

    @full_precision
    def bootstrap(  # type: ignore[override]
        self,
        X_list: Sequence[TableLike],
        n_sampling: int = 1000,
        *,
        random_state: int | None = None,
        n_jobs: int | None = None,
    ) -> list[BootstrapResult]:
        """A result for each group, from `n_sampling` joint fits. This model is left as it is.

        Each group is resampled as the estimator for one table would resample it.
        """
        self._check_options()
        check_count("n_sampling", n_sampling, 1)
        table, model = self._read(X_list), clone(self).set_params(progress=False)
        whole = model._fit(table)
        seed = self._seed if random_state is None else seed_from(random_state)
        plans = [
            ResamplePlan.of(part, n_sampling, seed + group, self._traits.repeated_rows, whole.graph)
            for group, part in enumerate(table.parts)
        ]
        fit = partial(model._fit_jointly, whole.constraints, [plan.size for plan in plans])
        with progress_bar(self.progress, n_sampling, "Resampling") as step:
            return run_bootstrap(fit, table.parts, plans, 4, n_jobs, step)

    def _fit_jointly(
        self, constraints: Constraints, sizes: list[int], parts: Sequence[Table], draws: Indices
    ) -> list[Outcome]:
        def fitted(rows: Indices) -> list[Resample]:
            each = zip(parts, np.split(rows, np.cumsum(sizes)[:-1]), strict=True)
            tables = checked_groups([part.source.take(own) for part, own in each], self.device)
            found = self._search_groups(tables, constraints, False)
            graph = _shared_graph(parts[0].variables, found)
            check_paths(graph, constraints, type(self).__name__)
            order = None if found.order is None else found.order.tolist()
            return [Resample.of(own, order) for own in _of_each_group(graph, found, len(parts))]

        return one_by_one(fitted, draws)


def _shared_graph(variables: Variables, structure: Structure) -> CausalGraph:
    assert structure.described is not None
    return CausalGraph.of(GraphData(variables, structure.described, weighted=False))


def _of_each_group(shared: CausalGraph, structure: Structure, groups: int) -> list[CausalGraph]:
    if structure.group_weights is None:
        return [shared] * groups
    edges = shared.edge_list
    values = structure.group_weights[:, edges.effect, edges.cause]
    values[:, edges.kind == Kind.CONFOUNDED] = np.nan
    data = shared.data._replace(weighted=True)
    return [CausalGraph.of(data._replace(edges=replace(edges, weight=own))) for own in values]


def canonical_columns(tables: Sequence[Table]) -> list[int]:
    """For a search whose sweeps or folds follow position."""
    return column_order(torch.cat([table.columns for table in tables], 1)).tolist()
