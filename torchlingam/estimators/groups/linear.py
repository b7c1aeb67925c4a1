"""The linear estimators for several groups: each group's weights, effects and residuals."""

from abc import ABC
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from torchlingam.analysis.effects import along_paths
from torchlingam.constraints import Constraints
from torchlingam.dag import Mask, acyclic_order
from torchlingam.edges import Kind, Shape
from torchlingam.errors import DataError
from torchlingam.estimators.base import Fit
from torchlingam.estimators.groups.base import GroupFit, MultiGroupEstimator, shared_edges
from torchlingam.estimators.linear import LinearEstimator
from torchlingam.graph import CausalGraph
from torchlingam.search.published.group_rows import GroupRows
from torchlingam.search.published.group_scores import GroupScores, group_weights
from torchlingam.search.structure import Structure
from torchlingam.table.assumptions import silenced
from torchlingam.table.coding import Coding
from torchlingam.table.convert import Source, TableLike, as_frame
from torchlingam.table.device import Device
from torchlingam.table.gate import Table
from torchlingam.table.group_tables import group_sources
from torchlingam.variables import Variable, Variables


def group_rows(tables: Sequence[Table]) -> GroupRows:
    return GroupRows([table.columns for table in tables], [table.factor for table in tables])


def linear_fit(
    tables: Sequence[Table],
    scores: GroupScores,
    parents: Mask,
    undecided: Mask,
    confounded: Mask | None = None,
) -> GroupFit:
    edges = shared_edges(parents, confounded)
    cells, arrows = (edges.effect, edges.cause), edges.kind == Kind.DIRECTED
    edges = replace(
        edges,
        kind=np.where(arrows & undecided[cells], Kind.UNDECIDED, edges.kind).astype(np.int8),
        strength=np.where(arrows, scores.strengths(parents)[cells], np.nan),
        shape=(arrows * Shape.LINE).astype(np.int8),
    )
    scale = torch.stack([table.scale for table in tables]).cpu().numpy()
    weights = group_weights(scores.data.factor, parents) * scale[..., None] / scale[:, None]
    return GroupFit(edges, weights=weights)


class LinearMultiGroupEstimator(MultiGroupEstimator, ABC):
    _coding: Coding
    _constraints: Constraints

    def _attributes(
        self, fit: GroupFit, tables: list[Table], constraints: Constraints, X_list: Sequence[Any]
    ) -> dict[str, Any]:
        coding = Coding(tables[0].variables, any(as_frame(X) is not None for X in X_list))
        own = {"_coding": coding, "_constraints": constraints}
        return super()._attributes(fit, tables, constraints, X_list) | own

    def estimate_total_effect(
        self, X_list: Sequence[TableLike], from_index: Variable, to_index: Variable
    ) -> list[float]:
        """For each group, by a regression that the graph adjusts."""
        models = self._models(X_list)
        return [model.estimate_total_effect(X, from_index, to_index) for model, X in models]

    def estimate_total_effect2(self, from_index: Variable, to_index: Variable) -> list[float]:
        """For each group, the sum over paths of the products of its weights."""
        check_is_fitted(self)
        cell = self.graph_.index(to_index), self.graph_.index(from_index)
        return [float(along_paths(graph)[cell]) for graph in self.graphs_]

    def get_error_independence_p_values(self, X_list: Sequence[TableLike]) -> NDArray[np.float64]:
        """(groups, variables, variables): HSIC p-values between each group's residuals."""
        return np.stack([m.get_error_independence_p_values(X) for m, X in self._models(X_list)])

    def _models(self, X_list: Sequence[TableLike]) -> list[tuple[LinearEstimator, Source]]:
        check_is_fitted(self)
        sources = group_sources(X_list, self._coding)
        if len(sources) != len(self.graphs_):
            raise DataError(
                f"There are {len(sources)} tables; the model was fitted on {len(self.graphs_)}."
            )
        with silenced():
            return [
                (_OnGraph(self.graph_, self._constraints, self.device).fit(source), source)
                for source in sources
            ]


class _OnGraph(LinearEstimator):
    """One group's model, on the graph that all of them share."""

    def __init__(self, graph: CausalGraph, constraints: Constraints, device: Device) -> None:
        self.graph = graph
        self.constraints = constraints
        self.device = device

    def _read_knowledge(self, variables: Variables) -> Constraints:
        return self.constraints

    def _search(self, table: Table, constraints: Constraints) -> Structure:
        parents = torch.from_numpy(self.graph.parents()).to(table.factor.device)
        order = torch.tensor(acyclic_order(self.graph.parents()), device=parents.device)
        return Structure(order, parents=parents, confounded=self.graph.mask(Kind.CONFOUNDED))

    def _discover(self, table: Table, constraints: Constraints) -> tuple[Table, Structure]:
        return table, self._search(table, constraints)

    def _order(self, fit: Fit) -> None:
        """That of two variables which no path joins says nothing."""

    def _fit(self, table: Table, describe: bool = True, X: TableLike = None) -> Fit:
        fit = super()._fit(table, describe=False)
        edges, data = fit.graph.edge_list, fit.graph.data
        kind = self.graph.kinds()[edges.effect, edges.cause]
        return fit._replace(graph=CausalGraph.of(data._replace(edges=replace(edges, kind=kind))))
