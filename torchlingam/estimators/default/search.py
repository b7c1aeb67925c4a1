"""The default's search: linear first, and flexible where that measurably misfits."""

from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from torchlingam.constraints import Constraints, GivenGraph, GivenWithFactors
from torchlingam.dag import Mask
from torchlingam.edges import Array, Indices
from torchlingam.errors import DataError, listing
from torchlingam.estimators.default.equations import equations_with_features
from torchlingam.estimators.default.hidden import Allowed, hidden_parts, mended, told, without_loops
from torchlingam.estimators.likelihood_fits import LinearProblem, feature_rows
from torchlingam.estimators.progress import Progress
from torchlingam.model.equations import EquationSystem
from torchlingam.model.gaps import GapSampler
from torchlingam.search.arrows import absent_gains, arrow_evidence, joined_chances
from torchlingam.search.factors import (
    Factors,
    best_factors,
    may_have_factors,
    of_given,
    under_curves,
)
from torchlingam.search.families import Sample
from torchlingam.search.flexible import Flexible, Misfit
from torchlingam.search.likelihood import ScoredGraph, Search
from torchlingam.search.misfit import (
    MOST_CROSSED_VARIABLES,
    dependence,
    has_coarse_edge,
    interaction,
    likeliest_to_bend,
)
from torchlingam.search.structure import Hidden, Selection, Structure
from torchlingam.search.support import supported
from torchlingam.table.device import check_memory
from torchlingam.table.gate import Table, checked_table
from torchlingam.tuning import ARROW_WEIGHTS, TUNING

# Restarts are fewer on a larger table, where a search seldom ends far from the best.
_RESTART_VARIABLES, _RESTART_ROWS = 240, 5000
_SETTLED_BY_EXPERIMENT = 0.95
_LEAST_COMPLETE_ROWS = 20  # for each variable
# The Gram matrix has nine features for each variable that bends.
_MOST_BENDING, MOST_FLEXIBLE_VARIABLES = 1000, 10_000
# With more, the floor that the misfit sets decides which edges stay, and the rows add nothing.
_MOST_FLEXIBLE_ROWS = 1 << 16
# Three scales' features, spreads and targets, with their temporaries.
_FLEXIBLE_BYTES_PER_CELL = 8 * 11 * 6


class _Lines(NamedTuple):
    """A linear graph, given any factors."""

    search: Search
    found: ScoredGraph
    factors: Factors | None = None


def default_structure(
    table: Table,
    constraints: Constraints,
    mechanisms: str,
    allowed: Allowed,
    progress: Progress,
    thorough: bool = True,
    redraw: bool = True,
    start: Indices | None = None,
) -> tuple[Table, Structure]:
    """With the table as it was searched: for curves, its gaps are drawn again."""
    variables, given = len(table.names), isinstance(constraints, GivenGraph)
    if mechanisms == "flexible" and variables > MOST_FLEXIBLE_VARIABLES:
        raise DataError(
            f"Flexible mechanisms take up to {MOST_FLEXIBLE_VARIABLES:,} variables; there are "
            f"{variables:,}. Use mechanisms='linear'."
        )
    problem = LinearProblem(table, constraints.for_search())
    allowed, may_bend = Allowed() if given else allowed, variables <= MOST_FLEXIBLE_VARIABLES
    cells = variables if variables > MOST_CROSSED_VARIABLES else min(variables, TUNING.corner)

    def left(search: Search, found: ScoredGraph) -> float:
        has_numbers = len(table.source.levels) < variables  # levels have every shape already
        return (
            dependence(search, found, problem.sample.seen) / cells
            if may_bend and has_numbers
            else 0
        )

    def is_bent(search: Search, found: ScoredGraph) -> bool:
        """So plainly that more rows are wasted on lines, and factors would only hide it."""
        may_stop = mechanisms != "linear" and variables <= _MOST_BENDING
        return may_stop and left(search, found) > TUNING.masked

    plain = _Lines(
        *(
            problem.given()
            if given
            else problem.best(start, progress, thorough and table.source.redraw is None, is_bent)
        )
    )
    dependent = left(plain.search, plain.found)
    bent = mechanisms != "linear" and dependent > TUNING.masked
    lines = plain if bent and not given else _with_factors(plain, allowed, constraints)
    dependent = left(lines.search, lines.found) if lines.factors else dependent
    linear = partial(_linear, problem, allowed, constraints)
    if not may_bend and mechanisms == "auto":
        note = "Fitted linear mechanisms: there are too many variables to look for curves."
        return table, linear(lines, note)
    # Lines take a floor or a count for strong evidence of a direction, however well they fit.
    coarse = has_coarse_edge(problem.lines, lines.found, problem.sample)
    bends = coarse or dependent > TUNING.least_dependence
    if mechanisms == "linear":
        # No loop or link leaves so much, and mending curves with them takes minutes.
        most = TUNING.masked if variables <= MOST_CROSSED_VARIABLES else TUNING.least_dependence
        allowed = Allowed() if dependent > most else allowed
        note = "Fitted linear mechanisms, as asked."
        return table, _linear(problem, allowed, constraints, lines, note, float(bends))
    if mechanisms == "auto" and not bends:
        return table, linear(lines, "Fitted linear mechanisms: no curve showed.")

    rows = min(_rows_read(table), table.rows)
    need = rows * (_FLEXIBLE_BYTES_PER_CELL * min(variables, _MOST_BENDING) + 80 * variables)
    check_memory(need, table.columns.device, f"A flexible fit of {variables:,} variables")
    sample = table.sample(rows, True, problem.columns.tolist())
    flexible = _flexible(problem, sample, lines)
    misfit = flexible.misfit(lines.found)
    gain = f"{misfit.gains.sum():.2g} a row in log likelihood"
    richer = "curves and changing spreads"
    if sample.groups is not None:
        richer = "curves, changing spreads and each group's own slopes"
    if mechanisms == "auto" and not coarse:
        each = misfit.gains.sum() / (
            cells if flexible.screened is None else flexible.screened.sum()
        )
        if each <= TUNING.least_misfit:
            if bent and not given:
                lines = _with_factors(_Lines(*problem.completed(*plain[:2])), allowed, constraints)
            return table, linear(
                lines, f"Fitted linear mechanisms: {richer} would gain only {gain}."
            )
        may_loop = each <= TUNING.most_loop_misfit and sample.count >= TUNING.least_loop_rows
        if may_loop and (allowed.links or allowed.loops):
            note = "Fitted linear mechanisms: loops or hidden causes fit better than curves."
            if (looped := linear(lines, note, each / TUNING.least_misfit)).confounded is not None:
                return table, looped
    if redraw and table.gaps is not None and table.source.redraw is None:
        start = problem.columns[plain.found.order]
        table = _with_gaps_redrawn(table, constraints, start)
        rest = allowed, progress, thorough
        return default_structure(table, constraints, "flexible", *rest, start=start)
    note = f"Fitted flexible mechanisms: {richer} gain {gain} over straight lines."
    if flexible.screened is not None:
        note += f" Of so many variables, only {flexible.screened.sum():,} could act by curves."
    if coarse and flexible.heaps:
        named = listing([table.names[v] for v in sorted(problem.columns[list(flexible.heaps)])])
        note = f"Fitted flexible mechanisms, with {named} as counts, or as heaped or cut off."

    work = _RESTART_VARIABLES * min(_RESTART_ROWS / sample.columns.shape[1], 1) / variables
    restarts = min(int(work), TUNING.flexible_restarts) * (thorough and not given)
    curves = _curves(problem, flexible, misfit, lines, restarts)
    if curves is None and given:
        curves = _Lines(*flexible.best(lines.found, misfit, 0), lines.factors)
    elif curves is None:  # they say all that the factors did
        flexible, lines = _flexible(problem, sample, plain), plain
        curves = _Lines(*flexible.best(plain.found, flexible.misfit(plain.found), restarts))
    # The contest cannot weigh groups' own slopes.
    elif bent and allowed.factors and sample.groups is None and may_have_factors(*curves[:2]):
        rival = _with_factors(plain, allowed, constraints)
        other = _flexible(problem, sample, rival)
        if rival.factors and (
            won := _curves(problem, other, other.misfit(rival.found), rival, restarts)
        ):
            lines, curves = rival, won

    straight, problem.rows = copy(problem), rows
    problem.sample = sample
    if curves.factors:
        problem.sample = (
            flexible.sample if curves.factors is lines.factors else curves.factors.drawn_for(sample)
        )
    parts = _given_parts(constraints, problem)
    hidden = hidden_parts(lines.search, curves.factors, *parts, problem.columns.argsort())
    curved = _structure(problem, curves.search, curves.found, note, hidden)
    if (
        mechanisms == "auto"
        and sample.groups is not None
        and not (given or hidden)
        and _is_rough(curved)
    ):
        return table, _on_graph_of(_structure(straight, *lines[:2], note, None), curved)
    return table, curved


def _with_factors(plain: _Lines, allowed: Allowed, constraints: Constraints) -> _Lines:
    if isinstance(constraints, GivenWithFactors) and (factors := of_given(*plain[:2])):
        return _Lines(factors.search, plain.found, factors)
    if allowed.factors and (factors := best_factors(*plain[:2])):
        return _Lines(factors.search, supported(factors.search, factors.found), factors)
    return plain


def _flexible(problem: LinearProblem, sample: Sample, lines: _Lines) -> Flexible:
    sample = lines.factors.drawn_for(sample) if lines.factors else sample
    wide = len(sample.columns) > _MOST_BENDING
    screened = likeliest_to_bend(*lines[:2], _MOST_BENDING) if wide else None
    return Flexible(sample, problem.constraints, problem.floors, screened)


def _curves(
    problem: LinearProblem, flexible: Flexible, misfit: Misfit, lines: _Lines, restarts: int
) -> _Lines | None:
    """None if the lines have factors, and those lose to curves alone."""
    search, found = flexible.best(lines.found, misfit, 0 if lines.factors else restarts)
    if lines.factors is None:
        return _Lines(search, found)
    factors = under_curves(search, found, lines.factors.count, problem.floors)
    if factors is None:
        return None
    return _Lines(factors.search, factors.search.best(factors.found, restarts), factors)


def _is_rough(structure: Structure) -> bool:
    assert structure.selection is not None
    assert structure.selection.evidence is not None
    return structure.selection.evidence.misfit_chance(ARROW_WEIGHTS) > TUNING.rough_groups


def _on_graph_of(straight: Structure, curved: Structure) -> Structure:
    """Where neither fits, each group's own slopes mostly let a search hide the misfit."""
    lines, curves = straight.selection, curved.selection
    assert lines is not None
    assert curves is not None
    assert curves.refit is not None
    selection = curves.refit(lines.found.parents(), lines.found.order)._replace(
        forward=lines.forward,
        joined=lines.joined,
        evidence=lines.evidence,
        faint=lines.faint,
        refit=curves.refit,
    )
    selection = selection._replace(found=replace(selection.found, margin=lines.found.margin))
    notes = (*straight.notes, "The edges were chosen with lines, since curves misfit too.")
    return replace(straight, selection=selection, notes=notes, choices=curved.choices)


def _given_parts(constraints: Constraints, problem: LinearProblem) -> tuple[Any, Any]:
    """Any given loops and hidden links, in the search's numbering."""
    if not isinstance(constraints, GivenGraph):
        return None, None
    if not (constraints.shared.any() or constraints.required_paths.diagonal().any()):
        return None, None
    cells = np.ix_(problem.columns, problem.columns)
    return 1.0 * constraints.required_edges[cells], constraints.shared[cells]


def _linear(
    problem: LinearProblem,
    allowed: Allowed,
    constraints: Constraints,
    lines: _Lines,
    note: str,
    curves_rival: float = 0,
) -> Structure:
    search, found, factors = lines
    parts = _given_parts(constraints, problem)
    if patches := mended(search, found, allowed, factors is not None, curves_rival):
        found, parts = without_loops(search, found, patches), (patches.weights, patches.shared)
    if factors is not None and search.family.bases:
        problem, rows = copy(problem), min(_rows_read(problem.table), problem.table.rows)
        problem.sample = factors.drawn_for(
            problem.table.sample(rows, False, problem.columns.tolist())
        )
        problem.rows = rows
    hidden = hidden_parts(search, factors, *parts, problem.columns.argsort())
    return _structure(problem, search, found, note, hidden, patches and patches.opened)


def _rows_read(table: Table) -> int:
    return min(feature_rows(table), _MOST_FLEXIBLE_ROWS)


def _structure(
    problem: LinearProblem,
    search: Search,
    found: ScoredGraph,
    note: str,
    hidden: Hidden | None,
    opened: Any = None,
) -> Structure:
    table, columns = problem.table, problem.columns
    strengths, back = search.strengths(found.terms()), columns.argsort()
    plain = np.ones(len(strengths), bool) if opened is None else ~opened[found.child]
    evidence = arrow_evidence(
        search, found, strengths, problem.sample, problem.lines, ARROW_WEIGHTS, plain
    )
    misfit_chance = evidence.misfit_chance(ARROW_WEIGHTS)
    # An experiment's evidence does not rest on the shape of the noise.
    tested = np.isin([found.child, found.parent], list(problem.sample.set_in)).any(0)
    forward = evidence.forward(ARROW_WEIGHTS, misfit_chance * (plain & ~tested)).clip(
        1e-6, 1 - 1e-6
    )
    forward[np.isposinf(found.margin) | (tested & (forward > _SETTLED_BY_EXPERIMENT))] = 1
    edges = np.lexsort((columns[found.parent], columns[found.child]))
    gains = absent_gains(search, found)
    selection = _selection(problem, search, found, strengths)._replace(
        faint=_faint(gains, search.constraints)[np.ix_(back, back)] if search.constraints else None,
        forward=forward[edges],
        joined=joined_chances(search, found, strengths, gains).take(back, 0).take(back, 1),
        evidence=evidence._replace(margins=evidence.margins[edges], signs=evidence.signs[edges]),
        refit=partial(_refitted, problem, search),
    )
    notes = [note, *(told(hidden, table.names) if hidden else ())]
    if selection.flexible and (rows := _rows_read(table)) < table.rows:
        notes.append(f"The graph rests on about {rows:,} of the rows, drawn at random.")
    if misfit_chance > 0.5 and (forward < 1).any():
        notes.append(
            "The model fits only roughly, so the arrows rest on signs that hold on real tables."
        )
    joint = evidence.noise_follows_parents or interaction(search, found) > TUNING.interaction
    if selection.flexible and joint and problem.sample.groups is None:
        notes.append("A sum of curves misfits too; mechanisms='network' may do better.")
    device, found = table.factor.device, selection.found
    order = torch.from_numpy(found.order).to(device)
    parents = torch.zeros(len(order), len(order), dtype=torch.bool, device=device)
    parents[torch.from_numpy(np.stack([found.child, found.parent])).to(device).unbind()] = True
    choices = {"mechanisms_": "flexible" if selection.flexible else "linear"}
    return Structure(
        order,
        parents=parents,
        confounded=hidden and hidden.shared,
        hidden=hidden,
        selection=selection,
        notes=tuple(notes),
        choices=choices,
    )


def _faint(gains: Array, known: Constraints) -> Mask:
    """Links whose direction is known, and that an interval of `effect` would show."""
    allowed = known.implied_order() & ~known.forbidden_edges
    return np.asarray(allowed & (gains > np.log(allowed.sum(1, keepdims=True).clip(min=5))))


def _selection(
    problem: LinearProblem, search: Search, found: ScoredGraph, strengths: Array
) -> Selection:
    """In the table's numbering."""
    table, family, columns = problem.table, search.family, problem.columns
    edges, found = (
        np.lexsort((columns[found.parent], columns[found.child])),
        found.renumbered(columns),
    )
    selection, back = (
        Selection(found, strengths[edges], found.margin < search.clear_margin),
        columns.argsort().tolist(),
    )
    if not family.bases:
        return selection
    rows = min(_rows_read(table), table.rows)
    return selection._replace(
        sample=problem.sample.renumbered(back) if problem.rows >= rows else table.sample(rows),
        bases=[family.bases[variable] for variable in back],
        spreads=[family.spreads[variable] for variable in back],
        flexible=family.warped,
        units=(table.mean.cpu().numpy(), table.scale.cpu().numpy()),
    )


def _refitted(problem: LinearProblem, search: Search, parents: Mask, order: Indices) -> Selection:
    """The best shape for each of these edges."""
    columns = problem.columns
    given = GivenGraph.of(parents[np.ix_(columns, columns)], Constraints.none(len(columns)))
    search = replace(search, constraints=given.for_search())
    found = search.at(columns.argsort()[order], margins=False)
    return _selection(problem, search, found, search.strengths(found.terms()))


def _with_gaps_redrawn(table: Table, constraints: Constraints, start: Indices) -> Table:
    """From curves that are fitted to the complete rows, or if those are few, to the first draws."""
    assert table.gaps is not None
    complete = np.flatnonzero(~table.gaps.missing.any(0).cpu().numpy())
    pilot, device = replace(table, population=None), table.columns.device
    if len(complete) >= max(_LEAST_COMPLETE_ROWS * len(table.names), table.rows / 5):
        with suppress(DataError):  # a column may be constant in them
            whole = checked_table(table.source.take(complete), device, wide=True)
            groups = table.source.groups
            if groups is None or np.isin(groups, groups[complete]).all():
                pilot = whole
    selection = default_structure(
        pilot, constraints, "flexible", Allowed(), False, False, redraw=False, start=start
    )[1].selection
    assert selection is not None
    equations = equations_with_features(pilot, selection, np.ones(len(selection.strength)))
    rows = pilot.kept(_rows_read(pilot))
    means = torch.nn.functional.pad(pilot.mean.cpu(), (0, len(rows) - len(pilot.mean)))
    sampler = GapSampler.of(EquationSystem.of(equations.arrows, means, equations.mechanisms), rows)
    redrawn = checked_table(replace(table.source, redraw=sampler), device, wide=True)
    kept = ("row_set", "device", "learned", "notes", "population")
    return replace(redrawn, **{name: getattr(table, name) for name in kept})
