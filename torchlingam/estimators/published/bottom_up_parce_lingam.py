"""BottomUpParceLiNGAM."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import torch

from torchlingam.constraints import Constraints
from torchlingam.errors import check_range
from torchlingam.estimators.base import Fit
from torchlingam.estimators.progress import Progress, progress_bar
from torchlingam.estimators.published.ordered import OrderEstimator
from torchlingam.estimators.traits import Traits
from torchlingam.independence.measure import Measure
from torchlingam.regressors.choice import regressor_factory
from torchlingam.regressors.least_squares import LeastSquares
from torchlingam.search.published.parce import parce_order
from torchlingam.search.structure import Structure
from torchlingam.table.device import Device
from torchlingam.table.table import Table


@dataclass(eq=False, repr=False)
class BottomUpParceLiNGAM(OrderEstimator):
    """Orders from the sinks up, and stops where a hidden cause may be (Tashiro et al., 2014).

    Parameters
    ----------
    alpha : float
        The level at which a sink is refused, before it is divided by the number of variables less
        one. At 0 every variable is ordered.
    regressor : optional
        Gives the residuals that are tested, as for `RESIT`. Defaults to least squares.
    independence : {"hsic", "fcorr"}
    ind_corr : float
        The F-correlation below which a pair counts as independent.
    random_state, prior_knowledge, regression, criterion, pilot, refit, device, progress
        As for `DirectLiNGAM`.

    Attributes
    ----------
    causal_order_ : list
        Column indices, causes first. Those that could not be ordered come first, in one list.
    adjacency_matrix_ : ndarray or Tensor of shape (variables, variables)
        Entry [i, j] is the effect of j on i, and NaN between unordered variables.
    graph_ : CausalGraph
    """

    random_state: int | None = None
    alpha: float = 0.1
    regressor: Any = None
    prior_knowledge: Any = None
    independence: str = "hsic"
    ind_corr: float = 0.5
    _: KW_ONLY
    regression: str = "adaptive_lasso"
    criterion: str | float = "bic"
    pilot: str = "ols"
    refit: bool = True
    device: Device = None
    progress: Progress = "auto"

    def _check_options(self) -> None:
        super()._check_options()
        check_range("alpha", self.alpha, 0, 1)
        check_range("ind_corr", self.ind_corr, 0, 1)
        self._check_independence(self.independence, ["alpha"])

    @property
    def _traits(self) -> Traits:
        return Traits(repeated_rows=False)

    def _search(self, table: Table, constraints: Constraints) -> Structure:
        seed, variables = self._seed, len(table.names)
        bind = LeastSquares if self.regressor is None else regressor_factory(self.regressor, seed)
        measure = Measure(self.independence, self.alpha / max(variables - 1, 1), self.ind_corr)
        with progress_bar(self.progress, variables, "Ordering") as step:
            block, rest = parce_order(bind(table.shuffled(seed)), measure, constraints, step)
        order = torch.tensor([*block, *rest], device=table.factor.device)
        earlier = torch.arange(variables, device=order.device)
        earlier[: len(block)] = 0
        unordered = np.isin(range(variables), block)
        return Structure(order, earlier, confounded=np.outer(unordered, unordered))

    def _order(self, fit: Fit) -> list[Any] | None:
        order, earlier = super()._order(fit), fit.structure.earlier
        assert order is not None
        assert earlier is not None
        size = int((earlier == 0).sum())
        return [sorted(order[:size]), *order[size:]] if size > 1 else order
