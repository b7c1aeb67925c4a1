"""RESIT."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

from torchlingam.constraints import Constraints
from torchlingam.errors import check_range, listing
from torchlingam.estimators.progress import Progress, progress_bar
from torchlingam.estimators.published.additive import AdditiveEstimator
from torchlingam.regressors.interface import Regressor
from torchlingam.search.published.resit import resit
from torchlingam.search.structure import Structure
from torchlingam.table.assumptions import warn
from torchlingam.table.device import Device

_MISFIT_LEVEL = 1e-5


@dataclass(eq=False, repr=False)
class RESIT(AdditiveEstimator):
    """Each variable is a function of its parents plus independent noise (Peters et al., 2014).

    Repeatedly takes off the variable whose residual on the rest depends least on them, then drops
    each parent that the residual's independence does not need.

    Parameters
    ----------
    regressor : "gam", "pygam", "mlp", or your own
        Your own is a model with fit and predict, a `regressors.Network`, a
        `regressors.BatchRegressor`, or a function `(X, y) -> fitted values`. It sees standardised
        columns.
    random_state : int, optional
        Seeds folds and networks. None is a fixed seed too.
    prior_knowledge : PriorKnowledge or array of shape (variables, variables), optional
    alpha : float
        The level of the tests that keep a parent. A larger one keeps more edges.
    device, progress
        As for `DirectLiNGAM`.

    Attributes
    ----------
    causal_order_ : list of int
    adjacency_matrix_ : ndarray or Tensor of shape (variables, variables)
        Entry [i, j] is 1 if j is a parent of i, and otherwise 0.
    graph_ : CausalGraph
    """

    regressor: Any = "gam"
    random_state: int | None = None
    prior_knowledge: Any = None
    alpha: float = 0.01
    _: KW_ONLY
    device: Device = None
    progress: Progress = "auto"

    def _check_options(self) -> None:
        super()._check_options()
        check_range("alpha", self.alpha, 0, 1)

    def _search_with(
        self, regressor: Regressor, constraints: Constraints, names: list[str]
    ) -> Structure:
        return self._search_groups([regressor], constraints, names)

    def _search_groups(
        self, regressors: list[Regressor], constraints: Constraints, names: list[str]
    ) -> Structure:
        with progress_bar(self.progress, 2 * len(names), "Ordering and pruning") as step:
            order, edges, fit_log_p = resit(regressors, self.alpha, constraints, step)
        limit = math.log(_MISFIT_LEVEL / len(names))
        if unfit := [name for name, log_p in zip(names, fit_log_p, strict=True) if log_p < limit]:
            warn(
                f"The residuals of {listing(unfit)} still depend on earlier variables, so edges "
                "there may be wrong. A cause may be hidden (try CAMUV), the noise not additive, or "
                "the regressor too stiff."
            )
        return Structure.of_masks(edges, order)
