"""HighDimDirectLiNGAM."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import torch

from torchlingam.constraints import Constraints
from torchlingam.errors import DataError, check_count, check_option, check_range
from torchlingam.estimators.progress import Progress, progress_bar
from torchlingam.estimators.published.ordered import OrderEstimator
from torchlingam.estimators.published.orders import refined
from torchlingam.estimators.traits import Traits
from torchlingam.regression.rule import Rule
from torchlingam.search.published.moments import moment_order
from torchlingam.search.structure import Structure
from torchlingam.table.device import Device
from torchlingam.table.table import Table

MOST_MOMENT_VARIABLES = 1000


@dataclass(eq=False, repr=False)
class HighDimDirectLiNGAM(OrderEstimator):
    """DirectLiNGAM's model for a sparse graph, with any number of variables to a row.

    Parameters
    ----------
    J, K, alpha : int, int, float, optional
        Of the search by moments: the most parents that a variable is conditioned on (3), the order
        of the moments (4), and how eagerly possible parents are given up (0.5).
    search : {"auto", "likelihood", "moments"}
        "auto" is "moments" if any of those three is given, and otherwise "likelihood".
        "likelihood" is a local search over orders, and is free of units. "moments" is the method
        of Wang and Drton (2020), whose order leans on the columns' units. With too few rows for
        least squares, its weights come from a cross-validated lasso.
    random_state, prior_knowledge, regression, criterion, pilot, refit, refine, device, progress
        As for `DirectLiNGAM`. "moments" takes no prior knowledge, and "likelihood" always refines.

    Attributes
    ----------
    causal_order_, adjacency_matrix_, intercept_, graph_, feature_names_in_
        As for `DirectLiNGAM`.
    """

    J: int | None = None
    K: int | None = None
    alpha: float | None = None
    _: KW_ONLY
    search: str = "auto"
    random_state: int | None = None
    prior_knowledge: Any = None
    regression: str = "adaptive_lasso"
    criterion: str | float = "bic"
    pilot: str = "ols"
    refit: bool = True
    refine: bool = False
    device: Device = None
    progress: Progress = "auto"

    def _check_options(self) -> None:
        super()._check_options()
        check_option("search", self.search, ("auto", "likelihood", "moments"))
        in_degree, power, alpha = self._moment_options()
        check_count("J", in_degree, 1)
        check_count("K", power, 3)
        check_range("alpha", alpha, 0, 1)
        if self._method == "likelihood":
            self._warn_if_set(["J", "K", "alpha"], "search='likelihood'")
        elif self.prior_knowledge is not None:
            raise ValueError(
                "search='moments', which J, K and alpha select, takes no prior knowledge. "
                "Use search='likelihood'."
            )

    @property
    def _method(self) -> str:
        if self.search != "auto":
            return self.search
        return "likelihood" if (self.J, self.K, self.alpha) == (None, None, None) else "moments"

    def _moment_options(self) -> tuple[int, int, float]:
        return (
            3 if self.J is None else self.J,
            4 if self.K is None else self.K,
            0.5 if self.alpha is None else self.alpha,
        )

    @property
    def _traits(self) -> Traits:
        return Traits(wide=True, any_column_order=True)

    def _needs_lasso(self, table: Table) -> bool:
        """Whether a variable's possible parents can outnumber the rows."""
        return self._method == "moments" and not self.refine and table.wide

    def _rule(self, table: Table, structure: Structure) -> Rule:
        rule = self._stated_rule
        if not self._needs_lasso(table):
            return rule
        chosen = rule.cross_validates or rule.fixed_penalty(table.rows) is not None
        return Rule("lasso", rule.criterion if chosen else "cv_1se", refit=rule.refit)

    def _search(self, table: Table, constraints: Constraints) -> Structure:
        if self._method == "likelihood":
            return refined(table, None, constraints)
        if self._needs_lasso(table) and ("lasso" not in self.regression or self.pilot != "ols"):
            raise DataError(
                f"With {table.rows} rows for {len(table.names)} variables, search='moments' can "
                "only use the lasso. Leave regression and pilot at their defaults."
            )
        if len(table.names) > MOST_MOMENT_VARIABLES:
            raise DataError(
                f"search='moments' takes up to {MOST_MOMENT_VARIABLES:,} variables; there are "
                f"{len(table.names):,}. Use search='likelihood'."
            )
        # One factor common to all columns changes no order, and keeps high powers in range.
        columns = table.columns * (table.scale / table.scale.log().mean().exp())[:, None]
        with progress_bar(self.progress, len(columns), "Ordering") as step:
            found = moment_order(columns, *self._moment_options(), step)
        order = torch.tensor(found, device=columns.device)
        return refined(table, order, constraints) if self.refine else Structure(order)
