"""LayeredLiNGAM."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from torchlingam.constraints import Constraints
from torchlingam.dag import acyclic_layers
from torchlingam.errors import check_range
from torchlingam.estimators.base import Fit
from torchlingam.estimators.progress import Progress
from torchlingam.estimators.published.ordered import OrderEstimator
from torchlingam.estimators.published.orders import layered_structure, refined
from torchlingam.estimators.traits import Traits
from torchlingam.search.structure import Structure
from torchlingam.table.convert import TableLike
from torchlingam.table.device import Device
from torchlingam.table.table import Table

# With fewer, regressing out every earlier variable leaves the last residuals nearly Gaussian.
_DENSE_ROWS_PER_VARIABLE = 2


@dataclass(eq=False, repr=False)
class LayeredLiNGAM(OrderEstimator):
    """DirectLiNGAM's model for thousands of variables, ordered a layer at a time (Suzuki, 2024).

    A variable joins a layer if it wins the likelihood ratio against every variable that it is
    significantly correlated with. That rule is this library's, not the paper's. With under two
    rows a variable, it regresses on chosen parents alone, and refines the result.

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

    random_state: int | None = None
    prior_knowledge: Any = None
    _: KW_ONLY
    level: float = 0.01
    regression: str = "adaptive_lasso"
    criterion: str | float = "ebic"
    pilot: str = "ols"
    refit: bool = True
    refine: bool = False
    device: Device = None
    progress: Progress = "auto"

    def _check_options(self) -> None:
        super()._check_options()
        check_range("level", self.level, 1e-300, 1)

    @property
    def _traits(self) -> Traits:
        by_sums = not self.refine and not self._stated_rule.cross_validates
        return Traits(spread_rows=by_sums, any_column_order=True)

    def _search(self, table: Table, constraints: Constraints) -> Structure:
        if table.rows < _DENSE_ROWS_PER_VARIABLE * len(table.names):
            return refined(table, None, constraints)
        found = layered_structure(table, constraints, self.progress, self.level)
        return refined(table, found.order, constraints) if self.refine else found

    def _order(self, fit: Fit) -> list[Any] | None:
        return [variable for layer in _layers(fit) for variable in layer]

    def _attributes(self, fit: Fit, X: TableLike) -> dict[str, Any]:
        return super()._attributes(fit, X) | {"layers_": _layers(fit)}


def _layers(fit: Fit) -> list[list[int]]:
    order, earlier = fit.structure.order, fit.structure.earlier
    if order is None or earlier is None:
        return acyclic_layers(fit.graph.parents())
    layers = np.split(order.cpu().numpy(), np.unique(earlier.cpu().numpy())[1:])
    return [layer.tolist() for layer in layers]
