"""LayeredLiNGAM."""

from typing import Any

import torch
from torch import Tensor

from torchlingam.errors import check_range
from torchlingam.estimators.linear import LinearEstimator, Structure
from torchlingam.estimators.progress import Progress, progress_bar
from torchlingam.ordering.constraints import Constraints, acyclic_layers
from torchlingam.ordering.eligibility import Eligibility
from torchlingam.ordering.layered import layered_order
from torchlingam.table.device import Device
from torchlingam.table.gate import Table


class LayeredLiNGAM(LinearEstimator):
    """DirectLiNGAM's model for thousands of variables, ordered a layer at a time (Suzuki, 2024).

    A variable joins a layer if it wins the likelihood ratio against every variable that it is
    significantly correlated with. That rule is this library's, not the paper's.

    Parameters
    ----------
    level : float
        The level of the correlation tests, before it is divided by the number of variables left.
        A larger one gives more and thinner layers.
    random_state, prior_knowledge, regression, criterion, pilot, refit, refine, device, progress
        As for `DirectLiNGAM`, but `criterion` defaults to "ebic".

    Attributes
    ----------
    layers_ : list of list of int
        Column indices. Every edge leads from a layer to a later one.
    causal_order_, adjacency_matrix_, intercept_, graph_, feature_names_in_
        As for `DirectLiNGAM`.
    """

    _DEFAULT_CRITERION = "ebic"

    def __init__(
        self,
        random_state: int | None = None,
        prior_knowledge: Any = None,
        *,
        level: float = 0.01,
        regression: str = "adaptive_lasso",
        criterion: str | float = "ebic",
        pilot: str = "ols",
        refit: bool = True,
        refine: bool = False,
        device: Device = None,
        progress: Progress = "auto",
    ) -> None:
        self.random_state = random_state
        self.prior_knowledge = prior_knowledge
        self.level = level
        self.regression = regression
        self.criterion = criterion
        self.pilot = pilot
        self.refit = refit
        self.refine = refine
        self.device = device
        self.progress = progress

    def _check_options(self) -> None:
        super()._check_options()
        check_range("level", self.level, 1e-300, 1)

    def _takes_shards(self) -> bool:
        return self._needs_only_sums()

    def _subsamples(self, table: Table) -> bool:
        return False

    def _search(self, table: Table, constraints: Constraints) -> Structure:
        return layered_structure(table, constraints, self.progress, self.level)

    def _store(
        self, table: Table, found: Structure, weights: Tensor, constraints: Constraints
    ) -> None:
        super()._store(table, found, weights, constraints)
        if found.earlier is None:
            self.layers_ = acyclic_layers(self.graph_.adjacency_matrix != 0)
            self.causal_order_ = [variable for layer in self.layers_ for variable in layer]
        else:
            sizes = found.earlier.unique(return_counts=True)[1].tolist()
            self.layers_ = [layer.tolist() for layer in found.order.split(sizes)]


def layered_structure(
    table: Table, constraints: Constraints, progress: Progress, level: float = 0.01
) -> Structure:
    eligibility = Eligibility.of(constraints, False, table.columns.device)
    with progress_bar(progress, len(table.names), "Ordering") as step:
        layers, entropies = layered_order(
            table.columns, table.factor, level, eligibility, step, table.shard
        )
    sizes = torch.tensor([len(layer) for layer in layers], device=entropies.device)
    earlier = (sizes.cumsum(0) - sizes).repeat_interleave(sizes)
    return Structure(torch.cat(layers), entropies, earlier)
