"""AutoLiNGAM."""

import math
from dataclasses import replace
from typing import Any

from torchlingam.analysis.effects import upstream
from torchlingam.constraints import Constraints
from torchlingam.dag import Mask
from torchlingam.errors import listing
from torchlingam.estimators.base import CausalEstimator
from torchlingam.estimators.direct_lingam import DirectLiNGAM
from torchlingam.estimators.high_dim_direct_lingam import HighDimDirectLiNGAM
from torchlingam.estimators.layered_lingam import LayeredLiNGAM
from torchlingam.estimators.linear import LinearEstimator
from torchlingam.estimators.orders import (
    direct_structure,
    layered_structure,
    likelihood_structure,
    refined,
)
from torchlingam.estimators.progress import Progress
from torchlingam.estimators.traits import Traits
from torchlingam.independence.dependence import pair_log_p
from torchlingam.regression.linear import parent_weights
from torchlingam.regression.rule import Rule
from torchlingam.search.structure import Structure
from torchlingam.search.weights import standardised_residuals
from torchlingam.table.assumptions import warn
from torchlingam.table.device import Device
from torchlingam.table.gate import Table
from torchlingam.table.wild import rows_off_the_model, rows_with_wild_cells

_MOST_EXACT_VARIABLES = 200
_MOST_REFINED_CELLS = 1_000_000
_MOST_REFINED_VARIABLES = 1000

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

    @property
    def _traits(self) -> Traits:
        return Traits(wide=True, any_column_order=True)

    def _upstream(self) -> Mask:
        """The order of two variables that no path joins is arbitrary, and says nothing."""
        return upstream(self.graph_, None)

    def _rule(self, table: Table, structure: Structure) -> Rule:
        return self._rule_with("ebic" if structure.choices["method_"] == "layered" else "bic")

    def _rule_with(self, default: str) -> Rule:
        criterion = default if self.criterion == "auto" else self.criterion
        return Rule(self.regression, criterion, self.pilot, self.refit)

    def _discover(self, table: Table, constraints: Constraints) -> tuple[Table, Structure]:
        plain = table.screened(rows_with_wild_cells)
        kept = plain.screened(rows_off_the_model)
        found, broken = self._search_and_check(kept, constraints)
        # A row can only be off a model that the other rows follow.
        if broken:
            found = found if plain.rows == kept.rows else self._search(plain, constraints)
            kept = plain
        if kept.row_set.excluded:
            aside = (
                f"Set aside {len(kept.row_set.excluded)} of {table.rows:,} rows, far from all the "
                f"rest: {listing([str(label) for label in kept.row_set.excluded])}."
            )
            warn(f"{aside} Check them.")
            found = replace(found, notes=(aside, *found.notes))
        return kept, found

    def _resampler(self, table: Table, constraints: Constraints) -> tuple[CausalEstimator, Table]:
        """Repeated rows would sway the choices, so these are made once, on the whole table."""
        table, found = self._discover(table, constraints)
        shared = {k: v for k, v in self.get_params(deep=False).items() if k != "criterion"}
        if self.regression != "ols":
            shared["criterion"] = self._rule(table, found).criterion
        if found.choices["method_"] == "high-dimensional":
            return HighDimDirectLiNGAM(**shared), table
        chosen = DirectLiNGAM if found.choices["method_"] == "exact" else LayeredLiNGAM
        return chosen(**shared, refine=found.choices["refined_"]), table

    def _search(self, table: Table, constraints: Constraints) -> Structure:
        return self._search_and_check(table, constraints)[0]

    def _search_and_check(self, table: Table, constraints: Constraints) -> tuple[Structure, bool]:
        """And whether the data were seen to break the model."""
        variables, rows = table.columns.shape
        shape = f"{rows:,} rows for {variables:,} variables"

        def told(found: Structure, method: str, is_refined: bool, *notes: str) -> Structure:
            return replace(found, notes=notes, choices={"method_": method, "refined_": is_refined})

        if not table.rows_to_spare:
            note = f"Used the likelihood search: {shape} are too few for a greedy order."
            return told(
                likelihood_structure(table, constraints), "high-dimensional", True, note
            ), False
        if variables <= _MOST_EXACT_VARIABLES:
            method, found = "exact", direct_structure(table, constraints, self.progress)
            note = f"Used the exact order: {shape} are enough, and it is quick."
        else:
            method, found = "layered", layered_structure(table, constraints, self.progress)
            note = f"Used the layered order, which is far quicker at {shape}."
        if variables * rows > _MOST_REFINED_CELLS or variables > _MOST_REFINED_VARIABLES:
            slow = "Did not refine it: the search is slow on a table of this size."
            return told(found, method, False, note, slow), False
        improved = refined(table, found.order, constraints)
        dependent, edges = _dependent_edges(table, improved)
        if dependent <= _MOST_DEPENDENT_SHARE * edges:
            return told(improved, method, True, note, "Refined it by the likelihood search."), False
        broken = (
            f"Did not refine it: residuals are dependent across {dependent} of {edges} edges, "
            "so the data break the model and its likelihood cannot be trusted."
        )
        return told(found, method, False, note, broken), True


def _dependent_edges(table: Table, found: Structure) -> tuple[int, int]:
    """Across how many edges the residuals are dependent, and how many edges there are."""
    parents = found.possible_parents()
    weights = parent_weights(table.factor, table.rows, parents)
    residuals = standardised_residuals(table.columns, table.factor, weights)
    log_p = pair_log_p(residuals, parents.nonzero())
    return int((log_p < math.log(_DEPENDENCE_LEVEL)).sum()), len(log_p)
