"""BottomUpParceLiNGAM."""

import math
from typing import Any

import torch
from torch import Tensor

from torchlingam.errors import check_range
from torchlingam.estimators.linear import LinearEstimator, Structure
from torchlingam.estimators.progress import Progress, progress_bar
from torchlingam.independence.measure import Measure
from torchlingam.latent.parce import parce_order
from torchlingam.ordering.constraints import Constraints
from torchlingam.regression.nonlinear.choice import regressor_factory
from torchlingam.regression.nonlinear.straight import LeastSquares
from torchlingam.table.canonical import column_order, row_order, seed_from
from torchlingam.table.device import Device
from torchlingam.table.gate import Table


class BottomUpParceLiNGAM(LinearEstimator):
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

    def __init__(
        self,
        random_state: int | None = None,
        alpha: float = 0.1,
        regressor: Any = None,
        prior_knowledge: Any = None,
        independence: str = "hsic",
        ind_corr: float = 0.5,
        *,
        regression: str = "adaptive_lasso",
        criterion: str | float = "bic",
        pilot: str = "ols",
        refit: bool = True,
        device: Device = None,
        progress: Progress = "auto",
    ) -> None:
        self.random_state = random_state
        self.alpha = alpha
        self.regressor = regressor
        self.prior_knowledge = prior_knowledge
        self.independence = independence
        self.ind_corr = ind_corr
        self.regression = regression
        self.criterion = criterion
        self.pilot = pilot
        self.refit = refit
        self.device = device
        self.progress = progress

    def _check_options(self) -> None:
        super()._check_options()
        check_range("alpha", self.alpha, 0, 1)
        check_range("ind_corr", self.ind_corr, 0, 1)
        self._check_independence_options(["alpha"])

    def _search(self, table: Table, constraints: Constraints) -> Structure:
        seed, numbers = seed_from(self.random_state), column_order(table.columns)
        bind = LeastSquares if self.regressor is None else regressor_factory(self.regressor, seed)
        columns = table.columns[numbers]
        measure = Measure(self.independence, self.alpha / max(len(numbers) - 1, 1), self.ind_corr)
        with progress_bar(self.progress, len(numbers), "Ordering") as step:
            block, rest = parce_order(
                bind(columns[:, row_order(columns, seed)]),
                measure,
                constraints.renumbered(numbers.tolist()),
                step,
            )
        earlier = torch.arange(len(numbers), device=numbers.device)
        earlier[: len(block)] = 0
        return Structure(torch.cat([numbers[block].sort().values, numbers[rest]]), earlier=earlier)

    def _store(
        self, table: Table, found: Structure, weights: Tensor, constraints: Constraints
    ) -> None:
        unordered = ~found.allowed().any(-1)
        within = (unordered[:, None] & unordered).fill_diagonal_(False)
        super()._store(
            table,
            found,
            weights.masked_fill_(within & (weights + weights.T == 0), math.nan),
            constraints,
        )
        if (size := int(unordered.sum())) > 1:
            self.causal_order_ = [self.causal_order_[:size], *self.causal_order_[size:]]
