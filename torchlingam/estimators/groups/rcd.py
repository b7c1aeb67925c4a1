"""MultiGroupRCD."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import torch

from torchlingam.constraints import Constraints
from torchlingam.dag import Mask, acyclic_order, reachable
from torchlingam.estimators.base import Fit
from torchlingam.estimators.groups.base import canonical_columns
from torchlingam.estimators.groups.linear import LinearMultiGroupEstimator, group_rows, linear_fit
from torchlingam.estimators.progress import Progress
from torchlingam.estimators.published.rcd import RCD
from torchlingam.independence.fisher import joined_p
from torchlingam.independence.normality import normality_p
from torchlingam.regression.linear import parent_weights
from torchlingam.search.published.group_search import group_search
from torchlingam.search.structure import Structure
from torchlingam.search.weights import standardised_residuals
from torchlingam.table.device import Device
from torchlingam.table.table import Table


@dataclass(eq=False, repr=False)
class MultiGroupRCD(LinearMultiGroupEstimator):
    """`RCD` on several tables, each with its own weights. Tests are joined by Fisher's rule.

    The parameters are `RCD`'s, but `MLHSICR` is on by default, as in lingam.

    Attributes
    ----------
    adjacency_matrices_, graph_, graphs_
        As for `MultiGroupDirectLiNGAM`, with NaN both ways for a confounded pair.
    ancestors_list_ : list of set of int
    """

    _SINGLE = RCD

    max_explanatory_num: int = 2
    cor_alpha: float = 0.01
    ind_alpha: float = 0.01
    shapiro_alpha: float = 0.01
    MLHSICR: bool = True
    bw_method: str = "mdbs"
    independence: str = "hsic"
    ind_corr: float = 0.5
    _: KW_ONLY
    device: Device = None
    progress: Progress = "auto"

    def _search_groups(
        self, tables: Sequence[Table], constraints: Constraints, describe: bool
    ) -> Structure:
        columns = canonical_columns(tables)
        found = self._single._search_groups([table.columns[columns] for table in tables])
        back = np.ix_(*[np.argsort(columns)] * 2)
        ancestors, parents, confounded = (mask[back] for mask in found)
        search = group_search(group_rows(tables), constraints)
        if (unmarked := confounded & self._gaussian_pairs(tables, parents)).any():
            # An arrow either way explains such a pair as well as a hidden cause, and more simply.
            allowed = parents | unmarked | np.eye(len(parents), dtype=bool)
            known = Constraints(parents, ~allowed, reachable(parents), np.zeros_like(parents))
            parents = replace(search, constraints=known).best(_order_of(parents)).parents()
        undecided = np.zeros_like(parents)
        if describe:
            graph = search.at(_order_of(parents))
            clear = graph.only(~search.unclear(graph)).parents()
            undecided = (graph.parents() & ~clear) | ~reachable(clear)
        fit = linear_fit(tables, search, parents, undecided, None, confounded & ~unmarked)
        return replace(fit, ancestors=ancestors)

    def _gaussian_pairs(self, tables: Sequence[Table], parents: Mask) -> Mask:
        factor = torch.stack([table.factor for table in tables])
        weights = parent_weights(parents, factor)
        p_values = [
            normality_p(standardised_residuals(table.columns, table.factor, own))
            for table, own in zip(tables, weights, strict=True)
        ]
        gaussian = joined_p(p_values) > self.shapiro_alpha / len(parents)
        return np.outer(gaussian, gaussian)

    def _attributes(self, fit: Fit, X: Any) -> dict[str, Any]:
        ancestors = fit.structure.ancestors
        assert ancestors is not None
        own = {"ancestors_list_": [set(np.flatnonzero(row).tolist()) for row in ancestors]}
        return super()._attributes(fit, X) | own


def _order_of(parents: Mask) -> np.ndarray:
    return np.array(acyclic_order(parents))
