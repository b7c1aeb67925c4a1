"""One effect, with an interval that covers every direction that the graph leaves open."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from torchlingam.analysis.adjustment import adjusted_effects, pooled
from torchlingam.analysis.effects import adjustment_sets, on_the_way, unidentified
from torchlingam.dag import reachable
from torchlingam.edges import Kind
from torchlingam.errors import listing
from torchlingam.graph import CausalGraph
from torchlingam.table.gate import Table
from torchlingam.variables import Variable

# With more open edges at the cause, they are turned one at a time, and all together.
_MOST_COMBINED = 5


@dataclass(frozen=True)
class Effect:
    """What `effect` returns.

    Attributes
    ----------
    cause, outcome : labels
    estimate, lower, upper : float
        In the outcome's units: for a unit of the cause, or from one of `values` to the other.
    adjusted_for : list of labels
    reason : str
        Why the estimate is NaN or zero, or the interval is wider than the rows alone make it.
    """

    cause: Variable
    outcome: Variable
    estimate: float
    lower: float
    upper: float
    adjusted_for: list[Variable]
    reason: str = ""
    values: tuple[Any, Any] | None = None

    def __str__(self) -> str:
        change = "A unit of" if self.values is None else "From {!r} to {!r},".format(*self.values)
        adjusted = listing(list(map(str, self.adjusted_for))) if self.adjusted_for else "nothing"
        return (
            f"{change} {self.cause!r} moves {self.outcome!r} by {self.estimate:.4g} "
            f"({self.lower:.4g} to {self.upper:.4g}), adjusted for {adjusted}. {self.reason}"
        ).strip()

    def covering(self, with_outliers: "Effect") -> "Effect":
        reason = (
            f"If the outliers of {self.outcome!r} are real, it is {with_outliers.estimate:.4g}, "
            "and the interval covers both."
        )
        lower, upper = min(self.lower, with_outliers.lower), max(self.upper, with_outliers.upper)
        return replace(self, lower=lower, upper=upper, reason=f"{self.reason} {reason}".strip())


@dataclass(frozen=True)
class Question:
    cause: int
    outcome: int
    values: tuple[Any, Any] | None
    confidence: float
    forbidden: bool  # by prior knowledge
    against_order: bool
    may_be_reversed: bool = True  # by prior knowledge


def answer(question: Question, table: Table, graph: CausalGraph, curved: bool) -> Effect:
    cause, outcome = question.cause, question.outcome
    first, second = graph.names[cause], graph.names[outcome]
    values, paths = _numbers(question, table), reachable(graph.parents())
    passing = on_the_way(paths, cause, outcome)
    parents = set(np.flatnonzero(adjustment_sets(graph)[cause]).tolist())

    def told(estimate: float, lower: float, upper: float, reason: str) -> Effect:
        adjusted = graph.variables.at(sorted(parents - {outcome})).tolist()
        ends = graph.labels[cause], graph.labels[outcome]
        return Effect(*ends, estimate, lower, upper, adjusted, reason, question.values)

    def interval(adjusters: set[int]) -> tuple[float, float, float]:
        if outcome in adjusters:
            return 0.0, 0.0, 0.0
        asked = cause, sorted(adjusters), [outcome], curved, values, passing
        found = pooled(table, lambda rows: adjusted_effects(rows, *asked))
        quantile = special.stdtrit(found.freedom, (1 + question.confidence) / 2)
        value, margin = float(found.values[0]), float(quantile * math.sqrt(found.variances[0]))
        return value, value - margin, value + margin

    if unidentified(graph)[outcome, cause]:
        unknown = f"A hidden cause leaves the effect of {first!r} on {second!r} unknown."
        return told(math.nan, math.nan, math.nan, unknown)
    if question.forbidden:
        return told(0.0, 0.0, 0.0, "The prior knowledge rules it out.")
    upstream = f"{second!r} comes before {first!r} in the causal order, so the effect is zero."
    if reachable(graph.mask(Kind.DIRECTED))[cause, outcome]:
        return told(0.0, 0.0, 0.0, upstream)

    kinds = np.maximum(graph.kinds()[cause], graph.kinds()[:, cause])
    open_ends = np.flatnonzero((kinds != 0) & (kinds != Kind.DIRECTED) & (kinds != Kind.CONFOUNDED))
    estimate, lower, upper = interval(parents)
    reasons = [upstream] if question.against_order else []
    for turned in _subsets(open_ends.tolist()):
        _, low, high = interval(parents ^ turned)
        lower, upper = min(lower, low), max(upper, high)
    if len(open_ends):
        others = listing([graph.names[end] for end in open_ends])
        reasons.append(
            f"The data leave open the direction between {first!r} and {others}, and the interval "
            "covers both."
        )
    if question.against_order:
        estimate, lower, upper = 0.0, min(lower, 0.0), max(upper, 0.0)
    elif question.may_be_reversed and lower * upper > 0 and not paths[outcome, cause]:
        lower, upper = min(lower, 0.0), max(upper, 0.0)
        reasons.append(
            "The link is too faint to be an edge, and could run the other way, so the interval "
            "reaches zero. Prior knowledge can rule that out."
        )
    if (kinds == Kind.UNDIRECTED).any():
        estimate = math.nan
    return told(estimate, lower, upper, " ".join(reasons))


def _subsets(ends: list[int]) -> Iterator[set[int]]:
    sizes = range(1, len(ends) + 1) if len(ends) <= _MOST_COMBINED else (1, len(ends))
    return (set(some) for size in sizes for some in itertools.combinations(ends, size))


def _numbers(question: Question, table: Table) -> tuple[float, float] | None:
    nominal = [variable for variable, levels in table.source.levels.items() if levels.nominal]
    if question.outcome in nominal:
        raise ValueError(
            f"The outcome {table.names[question.outcome]!r} is a category, which no number moves. "
            "Compare its shares in samples from structural_model_."
        )
    if (values := question.values) is None:
        if question.cause in nominal:
            name = table.names[question.cause]
            raise ValueError(f"The cause {name!r} is a category. Give two of its levels as values.")
        return None
    if np.shape(values) != (2,):
        raise ValueError(f"values is a pair, from and to; got {values!r}.")
    start, end = table.coding.numbers(question.cause, values)
    return float(start), float(end)
