"""What `effect` returns."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from torchlingam.errors import listing
from torchlingam.variables import Variable


class Sensitivity(float):
    """The robustness value of Cinelli and Hazlett (2020), from 0 to 1.

    It is the share of both ends' unexplained variance that a hidden cause must explain, to bring
    the estimate to zero.

    Attributes
    ----------
    strongest : label or None
        The strongest confounder among the variables that were adjusted for.
    shares : pair of float
        What it explains of the cause, and of the outcome.
    """

    strongest: Variable = None
    shares: tuple[float, float] = (0.0, 0.0)

    def __str__(self) -> str:
        told = (
            f"To bring the estimate to zero, a hidden cause must explain {self:.1%} of what is "
            "unexplained in both the cause and the outcome."
        )
        if self.strongest is None:
            return told
        return told + (
            " The strongest measured one, {!r}, explains {:.1%} of the cause and {:.1%} of the "
            "outcome."
        ).format(self.strongest, *self.shares)


@dataclass(frozen=True)
class Effect:
    """How far setting a cause moves an outcome.

    Attributes
    ----------
    cause, outcome : labels
    estimate, lower, upper : float
        In the outcome's units: for a unit of the cause, or from one of `values` to the other.
    forward : float
        The chance that the cause comes first.
    if_forward : pair of float
        The interval if it does.
    adjusted_for, instruments : list of labels
    overlap : float
        The share of the rows that the estimate is for.
    direct, indirect : Effect or None
        With `through`: the parts that do not, and do, pass through the mediators.
    reason : str
        Why the estimate is NaN, zero or for only some rows, or what widens the interval.
    """

    cause: Variable
    outcome: Variable
    estimate: float
    lower: float
    upper: float
    adjusted_for: list[Variable]
    reason: str = ""
    values: tuple[Any, Any] | None = None
    forward: float = 1.0
    if_forward: tuple[float, float] = (math.nan, math.nan)
    instruments: list[Variable] = field(default_factory=list)
    overlap: float = 1.0
    direct: "Effect | None" = None
    indirect: "Effect | None" = None
    _sensitivity: Sensitivity = field(default=Sensitivity(math.nan), repr=False, compare=False)

    def sensitivity(self) -> Sensitivity:
        """How strong a hidden cause must be to bring the estimate to zero. Print it for words."""
        return self._sensitivity

    def __str__(self) -> str:
        change = "A unit of" if self.values is None else "From {!r} to {!r},".format(*self.values)
        adjusted = listing(list(map(str, self.adjusted_for))) if self.adjusted_for else "nothing"
        if self.instruments:
            adjusted += f", by the instrument {listing(list(map(str, self.instruments)))}"
        parts = ""
        if self.direct and self.indirect:
            parts = f" Of that, {self.direct._figures} is direct, and {self.indirect._figures} not."
        return (
            f"{change} {self.cause!r} moves {self.outcome!r} by {self._figures}, "
            f"adjusted for {adjusted}.{parts} {self.reason}"
        ).strip()

    @property
    def _figures(self) -> str:
        return f"{self.estimate:.4g} ({self.lower:.4g} to {self.upper:.4g})"

    def covering(self, with_outliers: "Effect") -> "Effect":
        reason = (
            f"If the outliers of {self.outcome!r} are real, it is {with_outliers.estimate:.4g}, "
            "and the interval covers both."
        )
        lower, upper = min(self.lower, with_outliers.lower), max(self.upper, with_outliers.upper)
        return replace(self, lower=lower, upper=upper, reason=f"{self.reason} {reason}".strip())
