"""One effect, with an interval that covers every direction that the graph leaves open."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import special

from torchlingam.analysis.adjustment import Contrast, Estimates, adjusted_effects, pooled
from torchlingam.analysis.answers import Effect, Sensitivity
from torchlingam.analysis.hidden import by_own_noise, loop_of
from torchlingam.analysis.identification import Diagram, Path, causal_path, forward_chance, shown
from torchlingam.constraints import Constraints, GivenGraph
from torchlingam.dag import Mask, descendants
from torchlingam.edges import Array, Edges, Kind
from torchlingam.errors import listing
from torchlingam.graph import CausalGraph
from torchlingam.table.assumptions import warn
from torchlingam.table.table import Table

# Chances that the cause comes first: under the first the estimate is zero, and past the second or
# its complement, the other direction leaves the interval.
_LEAST_FORWARD, _SURE = 0.1, 0.975
# For a method that has an order but no chances, where the order is all that puts the outcome first.
_AGAINST_ORDER = 0.05
_MOST_TURNED = 6
_LEAST_SCORE = 4  # two standard errors
_ROWS_PER_ADJUSTER = 20
_WEAK_INSTRUMENT = 10  # the first stage's F (Staiger and Stock, 1997)


@dataclass(frozen=True)
class Question:
    cause: int
    outcome: int
    values: tuple[Any, Any] | None
    confidence: float
    known: Constraints
    curved: bool
    against_order: bool = False
    adjust: Sequence[int] | None = None
    through: Sequence[int] = ()
    instruments: Sequence[int] = ()
    constant: Collection[int] = ()  # in these rows
    period: int | None = None
    # Scores of the hidden factors, that owe nothing to the noise of some variables.
    hidden: Callable[[Collection[int], Table], torch.Tensor] | None = None


def answer(question: Question, table: Table, graph: CausalGraph) -> Effect:
    cause, outcome, known = question.cause, question.outcome, question.known
    first, second = graph.names[cause], graph.names[outcome]
    values, given = _numbers(question, table), isinstance(known, GivenGraph)
    nothing = Effect(
        graph.labels[cause], graph.labels[outcome], 0.0, 0.0, 0.0, [], "", question.values
    )
    if known.forbidden_paths[outcome, cause]:
        return replace(nothing, forward=0.0, reason="The prior knowledge rules it out.")
    if given and not descendants(graph.parents(), cause)[outcome]:
        reason = f"The graph has no path from {first!r} to {second!r}."
        return replace(nothing, forward=0.0, reason=reason)

    forward = _forward(question, graph)
    diagram = Diagram.of(graph, cause, outcome, given, forward <= _SURE)
    adjusters, instruments, reasons = _identified(question, diagram, graph)
    if adjusters is None and not question.through and (loop := loop_of(graph, cause)):
        found = pooled(table, partial(by_own_noise, graph=graph, members=loop, outcome=outcome))
        step = 1 if values is None else values[1] - values[0]
        low, high = np.sort(_interval(found, question.confidence)[0] * step).tolist()
        reason = f"{first!r} is in a loop, so its own noise served as the instrument."
        figures: dict[str, Any] = {"lower": low, "upper": high, "if_forward": (low, high)}
        if math.isfinite(low):
            return replace(
                nothing, estimate=float(found.values[0] * step), **figures, reason=reason
            )
    if adjusters is None:
        path = shown(diagram.open_path(diagram.parents_of([cause, outcome])), graph.names)
        reason = (
            f"A hidden cause or a loop leaves the effect of {first!r} on {second!r} unknown: "
            f"nothing blocks {path}, and there is no instrument."
        )
        unknown: dict[str, Any] = dict.fromkeys(("estimate", "lower", "upper"), math.nan)
        return replace(nothing, **unknown, reason=reason, forward=forward)
    others = [set(adjusters)]
    if question.adjust is None and not (given or instruments):
        others[0] |= _predictors(question, diagram, adjusters, table)
        others[0] -= {
            *np.flatnonzero(known.forbidden_paths[cause] & ~known.forbidden_paths[:, cause])
        }
        adjusters = others[0] - _may_follow(question, diagram, graph, others[0], table)
        adjusters = others[0] if diagram.open_path(adjusters) else adjusters

    def asked(adjusters: set[int], scores: Any = question.hidden) -> Contrast:
        used = sorted(adjusters - {*question.constant, *question.through})
        hidden = scores and partial(scores, diagram.on_the_way)
        factors = range(len(table.names), len(table.names) + len(graph.data.factors) * bool(hidden))
        rest = diagram.on_the_way, question.through, instruments, question.period, hidden
        return Contrast(cause, [outcome], [*used, *factors], question.curved, values, *rest)

    interval = partial(_interval, confidence=question.confidence)
    found = pooled(table, partial(adjusted_effects, asked=asked(adjusters)))
    bounds = interval(found)
    reasons += _doubts(question, found, table, values)
    if instruments:
        reasons += _of_instruments(found, bounds, [graph.names[own] for own in instruments])
    elif question.adjust is None:
        for turned in _turned(diagram, graph):
            own = adjusters - diagram.parents_of([cause]) | turned.parents_of([cause])
            others.append(own - {*np.flatnonzero(turned.later).tolist()})
        if tried := {frozenset(own) for own in others} - {frozenset(adjusters)}:
            # Gaps are taken to cost each of these as much as they do the first.
            drawn = found if table.gaps is None else adjusted_effects(table, asked(adjusters))
            for other in (adjusted_effects(table, asked(set(own))) for own in tried):
                variances = other.variances * found.variances / drawn.variances.clip(min=1e-300)
                bounds = _covering(bounds, interval(other._replace(variances=variances)))
            doubtful = listing(sorted({graph.names[v] for own in tried for v in own ^ adjusters}))
            reasons.append(
                f"The data leave open whether to adjust for {doubtful}, and "
                "the interval covers both."
            )
    if question.hidden:
        reasons.append("It also allows for the hidden factors.")
        # Only a line of plain numbers gives them a fair test.
        if not instruments and (question.curved or cause in table.source.levels):
            without = pooled(table, partial(adjusted_effects, asked=asked(adjusters, None)))
            bounds = _covering(bounds, interval(without))
            reasons.append(
                "They may be effects of the cause, so the interval covers leaving them out."
            )
    if forward <= _SURE:
        reasons.insert(0, _of_direction(forward, first, second))
    used = sorted(adjusters - {*question.constant, *question.through})
    undirected = graph.mask(Kind.UNDIRECTED)[cause].any() and question.adjust is None
    common = replace(
        nothing,
        adjusted_for=graph.variables.at(used).tolist(),
        reason=" ".join(reasons),
        forward=forward,
        instruments=graph.variables.at(instruments).tolist(),
        overlap=found.overlap.share,
    )

    def part(number: int) -> Effect:
        value, (low, high) = float(found.values[number]), bounds[number].tolist()
        covered = ([low, high] if forward >= 1 - _SURE else []) + [0.0] * (forward <= _SURE)
        return replace(
            common,
            estimate=math.nan if undirected else value if forward >= _LEAST_FORWARD else 0.0,
            lower=float(np.min(covered)),
            upper=float(np.max(covered)),
            if_forward=(low, high),
            _sensitivity=_sensitivity(question, found, number, used, table),
        )

    return replace(part(0), direct=part(1), indirect=part(2)) if question.through else part(0)


def _interval(found: Estimates, confidence: float) -> Array:
    margins = special.stdtrit(found.freedom, (1 + confidence) / 2) * found.variances**0.5
    return np.stack([found.values - margins, found.values + margins], 1)


def _covering(first: Array, second: Array) -> Array:
    return np.stack([np.fmin(first[:, 0], second[:, 0]), np.fmax(first[:, 1], second[:, 1])], 1)


def _forward(question: Question, graph: CausalGraph) -> float:
    cause, outcome = question.cause, question.outcome
    if question.known.forbidden_paths[cause, outcome] or isinstance(question.known, GivenGraph):
        return 1.0
    if graph.mask(Kind.CONFOUNDED)[cause, outcome] and not graph.parents()[cause, outcome]:
        return 1.0 if question.instruments else forward_chance(graph, cause, outcome)
    directed = graph.mask(Kind.DIRECTED)
    if descendants(directed, cause)[outcome] and descendants(directed, outcome)[cause]:
        return 1.0  # in a loop, each affects the other
    chance = forward_chance(graph, cause, outcome)
    return min(chance, _AGAINST_ORDER) if question.against_order else chance


def _of_direction(forward: float, first: str, second: str) -> str:
    if forward < _LEAST_FORWARD:
        return f"{second!r} comes before {first!r} in the causal order, so the effect is zero."
    return (
        f"The data leave open the direction between {first!r} and {second!r}. If it runs the other "
        f"way ({1 - forward:.0%} likely) the effect is zero, so the interval reaches zero. Prior "
        "knowledge can rule that out."
    )


def _identified(
    question: Question, diagram: Diagram, graph: CausalGraph
) -> tuple[set[int] | None, list[int], list[str]]:
    """What to adjust for, any instruments, and the doubts of the user's own choice of them."""
    cause, names, doubts = question.cause, graph.names, []
    sure = graph.mask(Kind.DIRECTED)

    def object_to(what: str, path: Path) -> None:
        """The graph rules out only what its decided edges do."""
        if path:
            steps = zip(path[1:], path, strict=False)
            told = f"{what}: {shown(path, names)}."
            if all(arrow == "<->" or sure[a, b] or sure[b, a] for (arrow, a), (_, b) in steps):
                raise ValueError(f"The graph rules out {told}")
            doubts.append(f"Undecided edges speak against {told}")

    instruments, adjusters = list(question.instruments), diagram.adjusters()
    if question.adjust is not None:
        adjusters = set(question.adjust)
        for own in adjusters:
            later = [causal_path(diagram.parents, step, own) for step in diagram.on_the_way]
            if own in diagram.on_the_way or any(later):
                object_to(f"adjusting for {names[own]!r}", causal_path(diagram.parents, cause, own))
        if not instruments:
            object_to("this adjustment, which leaves a path open", diagram.open_path(adjusters))
    elif instruments:
        adjusters = diagram.parents_of([*instruments, *diagram.on_the_way]) - set(instruments)
    elif adjusters is None and not question.through:
        instruments, adjusters = diagram.instruments()
        instruments = [own for own in instruments if own not in question.constant]
        adjusters = adjusters if instruments else None
    for own in question.instruments:
        object_to(f"the instrument {names[own]!r}", diagram.open_path(adjusters or (), own))
    for own in question.through:
        object_to(f"the mediator {names[own]!r}", causal_path(diagram.parents, own, cause))
        object_to(
            f"the mediator {names[own]!r}", causal_path(diagram.parents, diagram.outcome, own)
        )
        held = {*(adjusters or ()), cause, *question.through} - {own}
        path = replace(diagram, cause=own).open_path(held)
        object_to(f"the mediator {names[own]!r}, which shares a cause with the outcome", path)
    return adjusters, instruments, doubts


def _predictors(question: Question, diagram: Diagram, held: set[int], table: Table) -> set[int]:
    """Other variables that may confound too faintly for an edge: those that are known to come
    first, if the rows allow, and any that predict the outcome."""
    free: Mask = ~diagram.later & ~diagram.shared.any(1)
    free[[*held, *question.constant]] = False
    free &= ~diagram.parents[:, diagram.shared.any(1)].any(1)
    early = free & question.known.forbidden_paths[:, question.cause]
    room = table.rows // _ROWS_PER_ADJUSTER - len(held)
    scores = _scores(table, question.outcome, [question.cause, *held]) * free
    scores[early & (early.sum() <= room)] = math.inf
    best = np.argsort(-scores, kind="stable")[: max(room, 0)]
    return set(best[scores[best] > max(_LEAST_SCORE, 2 * math.log(free.sum() + 1))].tolist())


def _open_edges(graph: CausalGraph) -> Edges:
    edges = graph.edge_list
    is_open = np.isin(edges.kind, (Kind.UNDECIDED, Kind.UNDIRECTED)) | (edges.forward <= _SURE)
    return edges[is_open][np.argsort(-np.nan_to_num(edges.strength[is_open]), kind="stable")]


def _may_follow(
    question: Question, diagram: Diagram, graph: CausalGraph, among: set[int], table: Table
) -> set[int]:
    """Those that the cause may affect after all, by open edges or by one too faint to keep."""
    cause, possible, edges = question.cause, diagram.parents.copy(), _open_edges(graph)
    possible[edges.cause, edges.effect] = True
    parents = diagram.parents_of([cause])
    doubtful = descendants(possible, cause) | (_scores(table, cause, parents) > _LEAST_SCORE)
    doubtful &= ~question.known.forbidden_paths[:, cause]
    return {variable for variable in among - parents if doubtful[variable]}


def _scores(table: Table, variable: int, held: Collection[int]) -> Array:
    """The squared z-score of each one's partial correlation with `variable`."""
    basis = torch.linalg.qr(table.factor[list(held)].T).Q
    left = torch.nn.functional.normalize(table.factor - table.factor @ basis @ basis.T, dim=-1)
    return np.asarray((left @ left[variable]).square().cpu().numpy() * table.count)


def _turned(diagram: Diagram, graph: CausalGraph) -> Iterator[Diagram]:
    """With each open edge at the cause turned, and then all of them in, and all out."""
    edges, cause = _open_edges(graph), diagram.cause
    ends = (edges.cause + edges.effect - cause)[(edges.cause == cause) | (edges.effect == cause)]
    ends = ends[~descendants(diagram.parents, diagram.outcome)[ends]].tolist()
    for end in ends[:_MOST_TURNED]:
        yield diagram.turned(cause, [end], not diagram.parents[cause, end])
    for inwards in (True, False):
        yield diagram.turned(cause, ends, inwards)


def _doubts(
    question: Question, found: Estimates, table: Table, values: tuple[float, float] | None
) -> list[str]:
    cause, (share, arm, _) = question.cause, found.overlap
    name, doubts = table.names[cause], []
    if share == 0:
        return [f"No rows are alike but for {name!r}, so nothing shows its effect."]
    if arm is not None:
        level = (question.values or table.source.levels[cause].labels())[arm]
        doubts.append(
            f"The arms overlap only in part, so this is for the rows with {name!r} at {level!r}."
        )
    elif share < 1:
        doubts.append(
            f"The arms overlap only in part, so this is for the {share:.0%} of the rows that could "
            "have been in either."
        )
    low, high = (
        float(table.mean[cause] + table.scale[cause] * e[cause]) for e in (table.low, table.high)
    )
    if values and (
        min(values) < low - 1e-6 * (high - low) or max(values) > high + 1e-6 * (high - low)
    ):
        doubts.append(f"This extrapolates: {name!r} runs only from {low:.4g} to {high:.4g}.")
    if question.period is not None:
        doubts.append(
            "The interval allows for dependent rows; if they are only sorted, shuffle them."
        )
    return doubts


def _of_instruments(found: Estimates, bounds: Array, names: list[str]) -> list[str]:
    """Where the first stage may be zero, no finite interval holds (Dufour, 1997)."""
    if (strength := found.values[1] ** 2 / found.variances[1]) >= _WEAK_INSTRUMENT:
        return []
    if not bounds[1, 0] > 0:
        bounds[0] = -math.inf, math.inf
    warn(
        told := f"The instrument {listing(names)} is weak: its first stage has F = {strength:.2g}."
    )
    return [told]


def _sensitivity(
    question: Question, found: Estimates, number: int, adjusters: list[int], table: Table
) -> Sensitivity:
    freedom = max(table.rows - len(adjusters) - 2, 1)
    square = found.values[number] ** 2 / max(found.variances[number], 1e-300) / freedom
    value = Sensitivity(2 * square / (math.sqrt(square**2 + 4 * square) + square + 1e-300))
    if adjusters:
        shares = []
        for ends in ([question.cause], [question.cause, question.outcome]):
            rows = table.factor[[*adjusters, *ends]]
            inverse = np.linalg.pinv((rows @ rows.T).cpu().numpy(), hermitian=True)
            shares.append(
                (inverse[-1] ** 2 / inverse.diagonal() / inverse[-1, -1])[: len(adjusters)]
            )
        best = int(np.prod(shares, 0).argmax())
        value.strongest = table.variables.labels[adjusters[best]]
        value.shares = float(shares[0][best]), float(shares[1][best])
    return value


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
    if start == end:
        raise ValueError(f"values are from and to, and must differ; got {values!r}.")
    return float(start), float(end)
