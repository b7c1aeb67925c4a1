"""CAM."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from torchlingam.constraints import Constraints
from torchlingam.dag import acyclic_order
from torchlingam.errors import check_count, check_range
from torchlingam.estimators.progress import Progress, progress_bar
from torchlingam.estimators.published.additive import AdditiveEstimator
from torchlingam.regressors.interface import Regressor
from torchlingam.search.published.cam import cam
from torchlingam.search.structure import Structure
from torchlingam.table.device import Device


@dataclass(eq=False, repr=False)
class CAM(AdditiveEstimator):
    """Additive nonlinear effects with Gaussian noise (Buhlmann, Peters and Ernest, 2014).

    Preselects each variable's neighbours, adds edges greedily by likelihood, then prunes them.
    The direction of an edge that is nearly linear is not identified.

    Parameters
    ----------
    neighbours : int or None
        The most neighbours that a variable preselects. None skips preselection.
    alpha : float
        The level at which a term must be significant to stay.
    regressor : as for `RESIT`
        Scores the edges. Preselection and pruning always use the built-in splines.
    prior_knowledge, random_state, device, progress
        As for `RESIT`.

    Attributes
    ----------
    causal_order_, adjacency_matrix_, graph_
        As for `RESIT`.
    """

    _: KW_ONLY
    neighbours: int | None = 10
    alpha: float = 0.001
    regressor: Any = "gam"
    prior_knowledge: Any = None
    random_state: int | None = None
    device: Device = None
    progress: Progress = "auto"

    def _check_options(self) -> None:
        super()._check_options()
        check_range("alpha", self.alpha, 0, 1)
        if self.neighbours is not None:
            check_count("neighbours", self.neighbours, 1)

    def _search_with(
        self, regressor: Regressor, constraints: Constraints, names: list[str]
    ) -> Structure:
        with progress_bar(self.progress, None, "Adding edges") as step:
            edges = cam(regressor, self.neighbours, self.alpha, constraints, step)
        return Structure.of_masks(edges, acyclic_order(edges | constraints.required_paths))
