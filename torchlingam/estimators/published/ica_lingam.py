"""ICA-LiNGAM."""

from dataclasses import KW_ONLY, dataclass

import torch

from torchlingam.constraints import Constraints
from torchlingam.errors import check_count
from torchlingam.estimators.progress import Progress
from torchlingam.estimators.published.ordered import OrderEstimator
from torchlingam.estimators.published.orders import refined
from torchlingam.estimators.traits import Traits
from torchlingam.search.published.ica import ica_order
from torchlingam.search.structure import Structure
from torchlingam.table.device import Device
from torchlingam.table.table import Table


@dataclass(eq=False, repr=False)
class ICALiNGAM(OrderEstimator):
    """DirectLiNGAM's model, ordered by independent component analysis (Shimizu et al., 2006).

    Parameters
    ----------
    random_state : int, optional
        Seeds cross-validation and the bootstrap. None is a fixed seed too.
    max_iter : int
        The most steps towards independent components.
    regression, criterion, pilot, refit, refine, device, progress
        As for `DirectLiNGAM`, but `criterion` defaults to "ebic".

    Attributes
    ----------
    causal_order_, adjacency_matrix_, intercept_, graph_, feature_names_in_
        As for `DirectLiNGAM`.
    """

    _DEFAULT_CRITERION = "ebic"

    random_state: int | None = None
    max_iter: int = 1000
    _: KW_ONLY
    regression: str = "adaptive_lasso"
    criterion: str | float = "ebic"
    pilot: str = "ols"
    refit: bool = True
    refine: bool = False
    device: Device = None
    progress: Progress = "auto"

    def _check_options(self) -> None:
        super()._check_options()
        check_count("max_iter", self.max_iter, 1)

    @property
    def _traits(self) -> Traits:
        return Traits(knowledge=False)

    def _search(self, table: Table, constraints: Constraints) -> Structure:
        found = ica_order(table.columns, table.factor, self.max_iter)
        order = torch.tensor(found, device=table.factor.device)
        return refined(table, order, constraints) if self.refine else Structure(order)
