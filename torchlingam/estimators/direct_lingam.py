"""DirectLiNGAM."""

from torch import Tensor

from torchlingam.errors import check_option
from torchlingam.estimators.linear import LinearEstimator
from torchlingam.estimators.progress import Progress, progress_bar
from torchlingam.ordering.direct import MEASURES, direct_order
from torchlingam.table.assumptions import warn_of_gaussian_residuals
from torchlingam.table.device import Device
from torchlingam.table.gate import Table


class DirectLiNGAM(LinearEstimator):
    """A linear acyclic model with independent non-Gaussian noise (Shimizu et al., 2011).

    Repeatedly takes the variable that is most independent of the others' residuals on it, then
    regresses each variable on those taken before it.

    Parameters
    ----------
    random_state : int, optional
        Seeds anything random. The default fit is deterministic.
    measure : {"pwling", "kernel"}
        The likelihood ratio of Hyvarinen and Smith (2013), or the slower kernel mutual information
        of Bach and Jordan (2002).
    criterion : {"bic", "ebic", "aic"}
        How strongly edges are pruned. "ebic" keeps the fewest and "aic" the most.
    device : str or torch.device, optional
        Where to compute. Defaults to where the data are.
    progress : "auto" or bool
        "auto" shows a bar in a terminal or notebook once a fit has taken a second.

    Attributes
    ----------
    causal_order_ : list of int
        Column indices, causes first.
    adjacency_matrix_ : ndarray or Tensor of shape (variables, variables)
        Entry [i, j] is the direct effect of j on i, in the data's units.
    intercept_ : ndarray or Tensor of shape (variables,)
    graph_ : CausalGraph
    feature_names_in_ : ndarray of str
        The DataFrame's column names, or x0, x1, ...
    """

    def __init__(
        self,
        random_state: int | None = None,
        *,
        measure: str = "pwling",
        criterion: str = "bic",
        device: Device = None,
        progress: Progress = "auto",
    ) -> None:
        self.random_state = random_state
        self.measure = measure
        self.criterion = criterion
        self.device = device
        self.progress = progress

    def _check_options(self) -> None:
        check_option("measure", self.measure, MEASURES)

    def _order(self, table: Table) -> Tensor:
        with progress_bar(self.progress, len(table.names), "Ordering") as step:
            order, entropies = direct_order(
                table.columns[None], table.factor[None], step, self.measure
            )
        warn_of_gaussian_residuals(entropies[0], table.rows, table.names)
        return order[0]
