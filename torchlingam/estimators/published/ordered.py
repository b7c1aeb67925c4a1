"""The estimators that find an order, then choose each variable's parents by a regression rule."""

from abc import ABC

from torchlingam.errors import check_option
from torchlingam.estimators.linear import LinearEstimator
from torchlingam.regression.rule import Rule
from torchlingam.search.structure import Structure
from torchlingam.table.table import Table


class OrderEstimator(LinearEstimator, ABC):
    _DEFAULT_CRITERION = "bic"

    random_state: int | None
    regression: str
    criterion: str | float
    pilot: str
    refit: bool

    @property
    def _stated_rule(self) -> Rule:
        return Rule(self.regression, self.criterion, self.pilot, self.refit)

    def _rule(self, table: Table, structure: Structure) -> Rule:
        return self._stated_rule

    def _check_options(self) -> None:
        self._stated_rule.check(self._DEFAULT_CRITERION)
        check_option("refine", vars(self).get("refine", False), (True, False))
        if self.regression in ("ols", "ridge"):
            self._warn_if_set(["refit"], f"regression={self.regression!r}")
