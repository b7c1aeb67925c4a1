"""RCD."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchlingam.constraints import Constraints
from torchlingam.dag import Mask, reachable
from torchlingam.errors import check_count, check_option, check_range, check_subsets
from torchlingam.estimators.base import Fit
from torchlingam.estimators.linear import LinearEstimator
from torchlingam.estimators.progress import Progress, progress_bar
from torchlingam.estimators.published.orders import refined
from torchlingam.estimators.traits import Traits
from torchlingam.independence.bandwidth import RULES
from torchlingam.independence.measure import Measure
from torchlingam.independence.normality import normality_p
from torchlingam.regression.linear import parent_weights
from torchlingam.search.published.rcd import RcdResult, Settings, rcd
from torchlingam.search.structure import Structure
from torchlingam.search.weights import standardised_residuals
from torchlingam.table.convert import TableLike
from torchlingam.table.device import Device
from torchlingam.table.table import Table


@dataclass(eq=False, repr=False)
class RCD(LinearEstimator):
    """A linear non-Gaussian model with hidden common causes (Maeda and Shimizu, 2020).

    Grows each variable's ancestors from small subsets, then marks the pairs whose residuals are
    still correlated.

    Parameters
    ----------
    max_explanatory_num : int
        The most causes in a subset.
    cor_alpha, ind_alpha, shapiro_alpha : float
        The levels of the tests of correlation, independence and normality.
    MLHSICR : bool
        Whether a regression that leaves dependence is tried again by minimising HSIC.
    bw_method : {"mdbs", "scott", "silverman"}
    independence : {"hsic", "fcorr"}
    ind_corr : float
        The F-correlation below which a pair counts as independent.
    device, progress
        As for `DirectLiNGAM`.

    Attributes
    ----------
    adjacency_matrix_ : ndarray or Tensor of shape (variables, variables)
        Entry [i, j] is the effect of j on i, and NaN both ways for a confounded pair.
    ancestors_list_ : list of set of int
    graph_ : CausalGraph
    """

    max_explanatory_num: int = 2
    cor_alpha: float = 0.01
    ind_alpha: float = 0.01
    shapiro_alpha: float = 0.01
    MLHSICR: bool = False
    bw_method: str = "mdbs"
    independence: str = "hsic"
    ind_corr: float = 0.5
    _: KW_ONLY
    device: Device = None
    progress: Progress = "auto"

    def _check_options(self) -> None:
        check_count("max_explanatory_num", self.max_explanatory_num, 1)
        for name in ("cor_alpha", "ind_alpha", "shapiro_alpha", "ind_corr"):
            check_range(name, getattr(self, name), 0, 1)
        check_option("MLHSICR", self.MLHSICR, (True, False))
        check_option("bw_method", self.bw_method, RULES)
        self._check_independence(self.independence, ["ind_alpha", "bw_method"])

    @property
    def _traits(self) -> Traits:
        return Traits(knowledge=False, repeated_rows=False)

    def _search_groups(self, groups: list[Tensor]) -> RcdResult:
        most = self.max_explanatory_num
        check_subsets("max_explanatory_num", most, len(groups[0]), most + 1)
        measure = Measure(self.independence, self.ind_alpha, self.ind_corr, self.bw_method)
        settings = Settings(most, self.cor_alpha, self.shapiro_alpha, measure, self.MLHSICR)
        with progress_bar(self.progress, None, "Finding ancestors") as step:
            return rcd(groups, settings, step)

    def _search(self, table: Table, constraints: Constraints) -> Structure:
        ancestors, parents, confounded = self._search_groups([table.columns])
        parents, confounded = _without_gaussian_marks(
            table, parents, confounded, self.shapiro_alpha
        )
        on_device = torch.tensor(parents, device=table.factor.device)
        return Structure(parents=on_device, confounded=confounded, ancestors=ancestors)

    def _attributes(self, fit: Fit, X: TableLike) -> dict[str, Any]:
        assert fit.structure.ancestors is not None
        ancestors = [set(np.flatnonzero(row).tolist()) for row in fit.structure.ancestors]
        return super()._attributes(fit, X) | {"ancestors_list_": ancestors}


def _without_gaussian_marks(
    table: Table, parents: Mask, confounded: Mask, level: float
) -> tuple[Mask, Mask]:
    """An arrow either way explains a Gaussian pair as well as a hidden cause, and more simply."""
    if not confounded.any():
        return parents, confounded
    weights = parent_weights(parents, table.factor)
    residuals = standardised_residuals(table.columns, table.factor, weights)
    gaussian = normality_p(residuals) > level / len(parents)
    if not (unmarked := confounded & np.outer(gaussian, gaussian)).any():
        return parents, confounded
    allowed = parents | unmarked | np.eye(len(parents), dtype=bool)
    known = Constraints(parents, ~allowed, reachable(parents), np.zeros_like(parents))
    return refined(table, None, known).possible_parents().cpu().numpy(), confounded & ~unmarked
