"""The linear estimators for several groups: each group's weights, effects and residuals."""

from abc import ABC
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from torchlingam.analysis.diagnostics import residual_log_p
from torchlingam.analysis.effects import along_paths
from torchlingam.dag import Mask
from torchlingam.edges import Kind, Shape
from torchlingam.estimators.explained import EquationEstimator
from torchlingam.estimators.groups.base import MultiGroupEstimator, shared_edges
from torchlingam.regression.linear import parent_weights
from torchlingam.search.likelihood import Search, terms_of
from torchlingam.search.published.group_rows import GroupRows
from torchlingam.search.structure import Structure
from torchlingam.search.weights import standardised_residuals
from torchlingam.table.convert import TableLike
from torchlingam.table.group_tables import checked_groups
from torchlingam.table.table import Table
from torchlingam.variables import Variable


def group_rows(tables: Sequence[Table]) -> GroupRows:
    return GroupRows([table.columns for table in tables], [table.factor for table in tables])


def linear_fit(
    tables: Sequence[Table],
    search: Search,
    parents: Mask,
    undecided: Mask,
    order: Sequence[int] | None = None,
    confounded: Mask | None = None,
) -> Structure:
    edges = shared_edges(parents, confounded)
    cells, arrows = (edges.effect, edges.cause), edges.kind == Kind.DIRECTED
    strengths, (child, parent) = np.zeros(parents.shape), np.nonzero(parents)
    strengths[parents] = search.strengths(terms_of(child, parent, False, len(parents)))
    edges = replace(
        edges,
        kind=np.where(arrows & undecided[cells], Kind.UNDECIDED, edges.kind).astype(np.int8),
        strength=np.where(arrows, strengths[cells], np.nan),
        shape=(arrows * Shape.LINE).astype(np.int8),
    )
    scale = torch.stack([table.scale for table in tables]).cpu().numpy()
    factors = torch.stack([table.factor for table in tables])
    weights = parent_weights(parents, factors).cpu().numpy() * scale[..., None] / scale[:, None]
    return Structure.of_masks(
        parents, order, confounded=confounded, described=edges, group_weights=weights
    )


class LinearMultiGroupEstimator(MultiGroupEstimator, ABC):
    def estimate_total_effect(  # type: ignore[override]
        self, X_list: Sequence[TableLike], from_index: Variable, to_index: Variable
    ) -> list[float]:
        """For each group, by a regression that the graph adjusts."""
        straight = copy(self)
        straight._is_curved = False
        estimate = partial(EquationEstimator.estimate_total_effect, straight)
        return [estimate(table, from_index, to_index) for table in self._each_group(X_list)]

    def estimate_total_effect2(self, from_index: Variable, to_index: Variable) -> list[float]:
        """For each group, the sum over paths of the products of its weights."""
        check_is_fitted(self)
        cell = self.graph_.index(to_index), self.graph_.index(from_index)
        return [float(along_paths(graph)[cell]) for graph in self.graphs_]

    def get_error_independence_p_values(self, X_list: Sequence[TableLike]) -> NDArray[np.float64]:
        """(groups, variables, variables): HSIC p-values between each group's residuals."""
        found = []
        for table in self._each_group(X_list):
            weights = parent_weights(self.graph_.parents(), table.factor)
            residuals = standardised_residuals(table.columns, table.factor, weights)
            found.append(residual_log_p(residuals, False).exp().fill_diagonal_(0).cpu().numpy())
        return np.stack(found)

    def _each_group(self, X_list: Sequence[TableLike]) -> list[Table]:
        check_is_fitted(self)
        source = self._table.coding.read(X_list)
        rows = (np.flatnonzero(source.groups == group) for group in range(len(self.graphs_)))
        return checked_groups([replace(source.take(own), groups=None) for own in rows], self.device)
