"""AutoLiNGAM."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchlingam.errors import DataError, listing
from torchlingam.estimators.base import CausalEstimator
from torchlingam.estimators.direct_lingam import DirectLiNGAM, direct_structure
from torchlingam.estimators.high_dim_direct_lingam import HighDimDirectLiNGAM, likelihood_structure
from torchlingam.estimators.layered_lingam import LayeredLiNGAM, layered_structure
from torchlingam.estimators.linear import (
    LinearEstimator,
    Structure,
    refined,
    standardised_residuals,
    turned,
)
from torchlingam.estimators.progress import Progress
from torchlingam.independence.dependence import pair_log_p
from torchlingam.ordering.constraints import Constraints
from torchlingam.regression.linear import parent_weights
from torchlingam.regression.rule import Rule
from torchlingam.table.assumptions import silenced, warn, warn_of_columns
from torchlingam.table.convert import Source, TableLike
from torchlingam.table.device import Device
from torchlingam.table.gate import Table, read_table
from torchlingam.table.wild import rows_off_the_model, rows_with_wild_cells

_MOST_EXACT_VARIABLES = 200
_MOST_REFINED_CELLS = 1_000_000
_MOST_REFINED_VARIABLES = 1000
_MOST_WILD_SHARE = 0.05
_WILD_PASSES = 3

# Under the model about one edge in a thousand fails; a search's own slips add a few in a hundred.
_DEPENDENCE_LEVEL = 1e-3
_MOST_DEPENDENT_SHARE = 0.1


class AutoLiNGAM(LinearEstimator):
    """The linear method to start with. It chooses the others' settings, and says why.

    It sets aside isolated wild rows, picks the exact, layered or high-dimensional order from the
    table's shape, and keeps the likelihood search's result only if the model's residuals look
    independent.

    Parameters
    ----------
    random_state, prior_knowledge, regression, criterion, pilot, refit, device, progress
        As for `DirectLiNGAM`. The criterion "auto" is "ebic" with the layered order, else "bic".

    Attributes
    ----------
    method_ : {"exact", "layered", "high-dimensional"}
    refined_ : bool
    excluded_rows_ : list
        The rows set aside: index labels for a DataFrame, and otherwise positions.
    explanation_ : str
        What was chosen and why.
    causal_order_, adjacency_matrix_, intercept_, graph_, feature_names_in_
        As for `DirectLiNGAM`.
    """

    explanation_: str
    _broken: bool

    def __init__(
        self,
        random_state: int | None = None,
        prior_knowledge: Any = None,
        *,
        regression: str = "adaptive_lasso",
        criterion: str | float = "auto",
        pilot: str = "ols",
        refit: bool = True,
        device: Device = None,
        progress: Progress = "auto",
    ) -> None:
        self.random_state = random_state
        self.prior_knowledge = prior_knowledge
        self.regression = regression
        self.criterion = criterion
        self.pilot = pilot
        self.refit = refit
        self.device = device
        self.progress = progress

    def _check_options(self) -> None:
        self._rule_with("bic").check("bic")

    def _rule(self, table: Table) -> Rule:
        return self._rule_with("ebic" if self.method_ == "layered" else "bic")

    def _rule_with(self, default: str) -> Rule:
        criterion = default if self.criterion == "auto" else self.criterion
        return Rule(self.regression, criterion, self.pilot, self.refit)

    def _read(self, X: TableLike) -> Table:
        return read_table(X, self.device, wide=True)

    def _discover(self, X: TableLike) -> tuple[Table, Constraints, Structure]:
        with silenced():
            whole = self._read(X)
            constraints = self._constraints(whole.labels)
            table, kept = _screened(whole, by_leverage=True)
            found, self._by_leverage = self._search(table, constraints), True
            # A row can only be off a model that the other rows follow.
            if self._broken:
                plain, plain_kept = _screened(whole, by_leverage=False)
                self._by_leverage = False
                if plain.rows != table.rows:
                    table, kept, found = plain, plain_kept, self._search(plain, constraints)

        labels = whole.source.row_labels
        self.excluded_rows_ = [labels[row] for row in (~kept).nonzero()[:, 0].tolist()]
        if self.excluded_rows_:
            aside = (
                f"Set aside {len(self.excluded_rows_)} of {whole.rows:,} rows, far from all the "
                f"rest: {listing([str(label) for label in self.excluded_rows_])}."
            )
            self.explanation_ = f"{aside} {self.explanation_}"
            warn(f"{aside} Check them.")
        warn_of_columns(table.columns, table.columns.amin(-1), table.columns.amax(-1), table.source)
        return table, constraints, found

    def _rows_as_fitted(self, X: TableLike) -> Source:
        with silenced():
            return _screened(self._later_table(X), self._by_leverage)[0].source

    def _for_resampling(self, source: Source) -> tuple[CausalEstimator, Table, NDArray[np.int64]]:
        """Repeated rows would sway the choices, so these are made once, on the whole table."""
        with silenced():
            table = self._discover(source)[0]
            kept = _screened(self._read(source), self._by_leverage)[1]
        shared = {k: v for k, v in self.get_params(deep=False).items() if k != "criterion"}
        shared["criterion"] = self._rule(table).criterion
        if self.regression == "ols":
            del shared["criterion"]
        if self.method_ == "high-dimensional":
            return HighDimDirectLiNGAM(**shared), table, kept.nonzero()[:, 0].numpy()
        chosen = DirectLiNGAM if self.method_ == "exact" else LayeredLiNGAM
        return chosen(**shared, refine=self.refined_), table, kept.nonzero()[:, 0].numpy()

    def _search(self, table: Table, constraints: Constraints) -> Structure:
        variables, rows = table.columns.shape
        shape = f"{rows:,} rows for {variables:,} variables"
        self.explanation_, self._broken = "", False
        if rows < 2 * variables:
            self.method_, self.refined_ = "high-dimensional", True
            self.explanation_ += (
                f"Used the likelihood search: {shape} are too few for a greedy order."
            )
            return likelihood_structure(table, constraints)
        greedy: Callable[[Table, Constraints, Progress], Structure]
        if variables <= _MOST_EXACT_VARIABLES:
            self.method_, greedy = "exact", direct_structure
            self.explanation_ += f"Used the exact order: {shape} are enough, and it is quick. "
        else:
            self.method_, greedy = "layered", layered_structure
            self.explanation_ += f"Used the layered order, which is far quicker at {shape}. "

        found = turned(lambda known: greedy(table, known, self.progress), table, constraints, False)
        self.refined_ = False
        if variables * rows > _MOST_REFINED_CELLS or variables > _MOST_REFINED_VARIABLES:
            self.explanation_ += "Did not refine it: the search is slow on a table of this size."
            return found
        improved = refined(table, found.order, constraints)
        dependent, edges = _dependent_edges(table, improved)
        self._broken = dependent > _MOST_DEPENDENT_SHARE * edges
        self.refined_ = not self._broken
        self.explanation_ += (
            "Refined it by the likelihood search."
            if self.refined_
            else f"Did not refine it: residuals are dependent across {dependent} of {edges} edges, "
            "so the data break the model and its likelihood cannot be trusted."
        )
        return improved if self.refined_ else found


def _screened(whole: Table, by_leverage: bool) -> tuple[Table, Tensor]:
    """The table less its wild rows, and a mask of those that are left."""
    everything = torch.ones(whole.rows, dtype=torch.bool, device="cpu")
    plain = _trimmed(whole, whole, everything, lambda t: rows_with_wild_cells(t.columns))
    if not by_leverage:
        return plain
    return _trimmed(whole, *plain, lambda t: rows_off_the_model(t.columns, t.factor))


def _trimmed(
    whole: Table, table: Table, kept: Tensor, find: Callable[[Table], Tensor]
) -> tuple[Table, Tensor]:
    """`table` is the `kept` rows of `whole`. Several passes, as one wild row can hide another."""
    for _ in range(_WILD_PASSES):
        wild = kept.nonzero()[find(table).cpu(), 0]
        fewer = kept.index_fill(0, wild, False)
        if len(wild) == 0 or (~fewer).sum() > max(1, _MOST_WILD_SHARE * whole.rows):
            break
        try:
            source = whole.source.take(fewer.nonzero()[:, 0].numpy())
            table, kept = read_table(source, whole.columns.device, wide=True), fewer
        except DataError:  # those rows hold all of some column's variation
            break
    return table, kept


def _dependent_edges(table: Table, found: Structure) -> tuple[int, int]:
    """Across how many edges the residuals are dependent, and how many edges there are."""
    parents = found.allowed()
    weights = parent_weights(table.columns, table.factor, parents)
    log_p = pair_log_p(standardised_residuals(table, weights), parents.nonzero())
    return int((log_p < math.log(_DEPENDENCE_LEVEL)).sum()), len(log_p)
