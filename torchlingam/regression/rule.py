"""The regression options of the linear estimators."""

import math
from dataclasses import dataclass
from numbers import Real

from torch import Tensor

from torchlingam.errors import check_option

REGRESSIONS = ("adaptive_lasso", "lasso", "ridge", "ols")
CRITERIA = ("bic", "ebic", "aic", "cv_min", "cv_1se", "oracle")


@dataclass(frozen=True)
class Rule:
    regression: str = "adaptive_lasso"
    criterion: str | float = "bic"
    pilot: str = "ols"
    refit: bool = True

    def check(self, default_criterion: str) -> None:
        check_option("regression", self.regression, REGRESSIONS)
        check_option("pilot", self.pilot, ("ols", "ridge"))
        check_option("refit", self.refit, (True, False))
        number = isinstance(self.criterion, Real) and not isinstance(self.criterion, bool)
        if not (0 <= float(self.criterion) < math.inf if number else self.criterion in CRITERIA):
            raise ValueError(
                f"criterion={self.criterion!r} is not one of: {', '.join(map(repr, CRITERIA))}, "
                "or a penalty of 0 or more."
            )
        if self.regression == "ols" and self.criterion != default_criterion:
            raise ValueError(
                f"regression='ols' has no penalty for criterion={self.criterion!r} to set."
            )
        for name, value in (("pilot", "ridge"), ("criterion", "oracle")):
            if getattr(self, name) == value and self.regression != "adaptive_lasso":
                raise ValueError(
                    f"{name}={value!r} is for regression='adaptive_lasso', not {self.regression!r}."
                )

    @property
    def cross_validates(self) -> bool:
        return self.criterion in ("cv_min", "cv_1se")

    def fixed_penalty(self, rows: int) -> float | None:
        if self.criterion == "oracle":
            return float(5 / rows**1.75)
        return None if isinstance(self.criterion, str) else float(self.criterion)

    def cost_per_edge(self, rows: int, predictors: Tensor) -> Tensor | float:
        """What an information criterion charges, in units of chi-squared."""
        if self.criterion == "aic":
            return 2.0
        if self.criterion == "ebic":
            return math.log(rows) + 2 * predictors.clamp(min=1).log()
        return math.log(rows)
