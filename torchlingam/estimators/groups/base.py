"""What the estimators for a list of tables share: the fit, and the bootstrap that repeats it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, clone

from torchlingam.analysis.bootstrap_result import BootstrapResult
from torchlingam.analysis.resamples import Resample, ResamplePlan
from torchlingam.constraints import Constraints
from torchlingam.dag import Mask
from torchlingam.edges import Edges, GraphData, Kind
from torchlingam.errors import DataError, PriorKnowledgeError, check_count
from torchlingam.estimators.fitted import full_precision
from torchlingam.estimators.progress import Progress, progress_bar
from torchlingam.graph import CausalGraph
from torchlingam.graph.knowledge import check_paths
from torchlingam.table.answers import matrix_like
from torchlingam.table.assumptions import silenced, warn, warn_of_columns
from torchlingam.table.canonical import column_order, seed_from
from torchlingam.table.convert import TableLike
from torchlingam.table.device import Device
from torchlingam.table.gate import Table
from torchlingam.table.group_tables import checked_groups, group_sources


class GroupFit(NamedTuple):
    edges: Edges  # with a weight of 1 for each arrow
    order: list[int] | None = None
    weights: np.ndarray | None = None  # (groups, effects, causes), in the user's units
    ancestors: Mask | None = None


def shared_edges(parents: Mask, confounded: Mask | None = None) -> Edges:
    matrix = parents.astype(float)
    if confounded is not None:
        matrix[confounded & ~parents & ~parents.T] = np.nan
    return Edges.of_matrix(matrix)


class MultiGroupEstimator(BaseEstimator, ABC):
    """A subclass supplies a search, and the estimator for one table whose options it takes."""

    _SINGLE: ClassVar[type]

    device: Device
    progress: Progress
    graph_: CausalGraph
    graphs_: list[CausalGraph]

    @abstractmethod
    def _search(self, tables: list[Table], constraints: Constraints, describe: bool) -> GroupFit:
        """`describe` asks for strengths and undecided edges, where those cost extra."""

    @property
    def _single(self) -> Any:
        return self._SINGLE(**self.get_params(deep=False))

    def __sklearn_clone__(self) -> Self:
        copied = vars(clone(self._single))
        return type(self)(**{name: copied[name] for name in self.get_params(deep=False)})

    @full_precision
    def fit(self, X_list: Sequence[TableLike]) -> Self:
        """Find one graph for a list of tables. DataFrames are matched by column name."""
        tables, constraints = self._read(X_list)
        fit = self._search(tables, constraints, describe=True)
        for table in tables:
            warn_of_columns(table.columns, table.low, table.high, table.source)
        self.__dict__.update(self._attributes(fit, tables, constraints, X_list))
        return self

    def _read(self, X_list: Sequence[TableLike]) -> tuple[list[Table], Constraints]:
        single = self._single
        single._check_options()
        tables = checked_groups(group_sources(X_list), self.device)
        return tables, single._read_knowledge(tables[0].variables)

    def _graphs(
        self, fit: GroupFit, tables: list[Table], constraints: Constraints
    ) -> tuple[CausalGraph, list[CausalGraph]]:
        """The shared graph, and each group's."""
        edges, variables = fit.edges, tables[0].variables
        shared = CausalGraph.of(GraphData(variables, edges, weighted=False))
        check_paths(shared, constraints, type(self).__name__)
        if fit.weights is None:
            return shared, [shared] * len(tables)
        values = fit.weights[:, edges.effect, edges.cause]
        values[:, edges.kind == Kind.CONFOUNDED] = np.nan
        return shared, [
            CausalGraph.of(GraphData(variables, replace(edges, weight=own))) for own in values
        ]

    def _attributes(
        self, fit: GroupFit, tables: list[Table], constraints: Constraints, X_list: Sequence[Any]
    ) -> dict[str, Any]:
        (shared, graphs), names = self._graphs(fit, tables, constraints), tables[0].names
        return {
            "n_features_in_": len(names),
            "feature_names_in_": np.array(names, dtype=object),
            "graph_": shared,
            "graphs_": graphs,
            "adjacency_matrices_": [
                matrix_like(graph.edge_list.entries(), len(names), X)
                for graph, X in zip(graphs, X_list, strict=True)
            ],
            **({} if fit.order is None else {"causal_order_": fit.order}),
        }

    @full_precision
    def bootstrap(
        self,
        X_list: Sequence[TableLike],
        n_sampling: int = 1000,
        *,
        random_state: int | None = None,
    ) -> list[BootstrapResult]:
        """A result for each group, from `n_sampling` joint fits. This model is left as it is.

        Each group is resampled as the estimator for one table would resample it.
        """
        check_count("n_sampling", n_sampling, 1)
        tables, constraints = self._read(X_list)
        model, single = clone(self).set_params(progress=False), self._single
        whole = model._graphs(model._search(tables, constraints, True), tables, constraints)[0]
        seed = single._seed if random_state is None else seed_from(random_state)
        plans = [
            ResamplePlan.of(table, n_sampling, seed + group, single._traits.repeated_rows, whole)
            for group, table in enumerate(tables)
        ]
        fits, failures = dict[int, list[Resample]](), list[str]()
        with progress_bar(self.progress, n_sampling, "Resampling") as step, silenced():
            for number in range(n_sampling):
                try:
                    fits[number] = model._resample(tables, plans, number, constraints)
                except (DataError, PriorKnowledgeError) as error:
                    failures.append(str(error))
                step()
        if not fits:
            raise DataError(f"Every resample failed. The first: {failures[0]}")
        if failures:
            warn(f"{len(failures):,} of {n_sampling:,} resamples failed. The first: {failures[0]}")
        return [
            BootstrapResult(whole.names, plan, {k: own[group] for k, own in fits.items()}, failures)
            for group, plan in enumerate(plans)
        ]

    def _resample(
        self, whole: list[Table], plans: list[ResamplePlan], number: int, constraints: Constraints
    ) -> list[Resample]:
        sources = [t.source.take(plan.draw(number)) for t, plan in zip(whole, plans, strict=True)]
        tables = checked_groups(sources, self.device)
        fit = self._search(tables, constraints, describe=False)
        return [Resample.of(own, fit.order) for own in self._graphs(fit, tables, constraints)[1]]


def canonical_columns(tables: Sequence[Table]) -> list[int]:
    """For a search whose sweeps or folds follow position."""
    return column_order(torch.cat([table.columns for table in tables], 1)).tolist()
