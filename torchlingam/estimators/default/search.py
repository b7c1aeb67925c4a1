"""The default's search: linear first, and flexible where that measurably misfits."""

from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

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
from torchlingam.search.factors import Factors, best_factors, of_given, under_curves
from torchlingam.search.flexible import Flexible
from torchlingam.search.likelihood import ScoredGraph, Search
from torchlingam.search.misfit import (
    MOST_CROSSED_VARIABLES,
    dependence,
    has_coarse_edge,
    interaction,
)
from torchlingam.search.structure import Hidden, Selection, Structure
from torchlingam.search.support import supported
from torchlingam.table.device import check_memory
from torchlingam.table.gate import Table, checked_table
from torchlingam.tuning import ARROW_WEIGHTS, TUNING

_RESTART_VARIABLES = 240
_SETTLED_BY_EXPERIMENT = 0.95
_LEAST_COMPLETE_ROWS = 20  # for each variable
MOST_FLEXIBLE_VARIABLES = 1000
# With more, the floor that the misfit sets decides which edges stay, and the rows add nothing.
_MOST_FLEXIBLE_ROWS = 1 << 16
# Three scales' features, spreads and targets, with their temporaries.
_FLEXIBLE_BYTES_PER_CELL = 8 * 11 * 6


def default_structure(
    table: Table,
    constraints: Constraints,
    mechanisms: str,
    allowed: Allowed,
    progress: Progress,
    thorough: bool = True,
    redraw: bool = True,
) -> tuple[Table, Structure]:
    """With the table as it was searched: for curves, its gaps are drawn again."""
    variables, given = len(table.names), isinstance(constraints, GivenGraph)
    if mechanisms == "flexible" and variables > MOST_FLEXIBLE_VARIABLES:
        raise DataError(
            f"Flexible mechanisms take up to {MOST_FLEXIBLE_VARIABLES:,} variables; there are "
            f"{variables:,}. Use mechanisms='linear'."
        )
    problem, factors = LinearProblem(table, constraints.for_search()), None
    allowed = Allowed() if given else allowed
    search, found = problem.given() if given else problem.best(None, progress, thorough)
    cells = variables if variables > MOST_CROSSED_VARIABLES else min(variables, TUNING.corner)
    masked = False  # whether the factors may stand in for curves, and so hide them
    if allowed.factors and (factors := best_factors(search, found)):
        masked = mechanisms != "linear" and variables <= MOST_FLEXIBLE_VARIABLES
        masked = masked and dependence(search, found, problem.sample.seen) > TUNING.masked * cells
        if masked and problem.sample.groups is not None:  # the contest cannot weigh their slopes
            factors = None
        else:
            search, found = factors.search, supported(factors.search, factors.found)
    if isinstance(constraints, GivenWithFactors) and (factors := of_given(search, found)):
        search = factors.search
    linear = partial(_linear, problem, search, found, factors, allowed, constraints)
    if variables > MOST_FLEXIBLE_VARIABLES and mechanisms == "auto":
        return table, linear(
            "Fitted linear mechanisms: there are too many variables to look for curves."
        )
    # Lines take a floor or a count for strong evidence of a direction, however well they fit.
    coarse = has_coarse_edge(problem.lines, found, problem.sample)
    bends = (
        coarse
        or masked
        or dependence(search, found, problem.sample.seen) > TUNING.least_dependence * cells
    )
    if mechanisms == "linear":
        return table, linear("Fitted linear mechanisms, as asked.", float(bends))
    if mechanisms == "auto" and not bends:
        return table, linear("Fitted linear mechanisms: no curve showed.")

    rows = min(_rows_read(table), table.rows)
    need = _FLEXIBLE_BYTES_PER_CELL * rows * variables
    check_memory(need, table.columns.device, f"A flexible fit of {variables:,} variables")
    sample = table.sample(rows, True, problem.columns.tolist())
    flexible = Flexible(
        factors.drawn_for(sample) if factors else sample, problem.constraints, problem.floors
    )
    misfit = flexible.misfit(found)
    gain = f"{misfit.gains.sum():.2g} a row in log likelihood"
    richer = "curves and changing spreads"
    if sample.groups is not None:
        richer = "curves, changing spreads and each group's own slopes"
    if mechanisms == "auto" and not (coarse or masked):
        if misfit.gains.sum() <= TUNING.least_misfit * cells:
            return table, linear(f"Fitted linear mechanisms: {richer} would gain only {gain}.")
        if misfit.gains.sum() <= TUNING.most_loop_misfit * cells and (
            allowed.links or allowed.loops
        ):
            looped = linear(
                "Fitted linear mechanisms: loops or hidden causes fit better than curves.",
                misfit.gains.sum() / TUNING.least_misfit / cells,
            )
            if looped.hidden and looped.hidden.weights is not None:
                return table, looped
    if redraw and table.gaps is not None and table.source.redraw is None:
        table = _with_gaps_redrawn(table, constraints)
        return default_structure(table, constraints, "flexible", allowed, progress, thorough)
    restarts = min(_RESTART_VARIABLES // variables, TUNING.flexible_restarts) * (
        thorough and not given
    )
    note = f"Fitted flexible mechanisms: {richer} gain {gain} over straight lines."
    if coarse and flexible.heaps:
        named = listing([table.names[v] for v in sorted(problem.columns[list(flexible.heaps)])])
        note = f"Fitted flexible mechanisms, with {named} as counts, or as heaped or cut off."
    lines, by_lines = search, found
    search, found = flexible.best(found, misfit, 0 if factors else restarts)
    if factors and (factors := under_curves(search, found, factors.count, problem.floors)):
        search, sample = factors.search, factors.drawn_for(sample)
        found = search.best(factors.found, restarts)
    elif flexible.sample.hidden is not None and not given:  # curves say all that the factors did
        return default_structure(table, constraints, "flexible", Allowed(), progress, thorough)
    straight = copy(problem)
    problem.sample, problem.rows = sample, rows
    hidden = hidden_parts(
        lines, factors, *_given_parts(constraints, problem), problem.columns.argsort()
    )
    curved = _structure(problem, search, found, note, hidden)
    if (
        mechanisms == "auto"
        and sample.groups is not None
        and not (given or hidden)
        and _is_rough(curved)
    ):
        return table, _on_graph_of(_structure(straight, lines, by_lines, note, None), curved)
    return table, curved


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
    search: Search,
    found: ScoredGraph,
    factors: Factors | None,
    allowed: Allowed,
    constraints: Constraints,
    note: str,
    curves_rival: float = 0,
) -> Structure:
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


def _with_gaps_redrawn(table: Table, constraints: Constraints) -> Table:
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
    selection = default_structure(pilot, constraints, "flexible", Allowed(), False, redraw=False)[
        1
    ].selection
    assert selection is not None
    equations = equations_with_features(pilot, selection, np.ones(len(selection.strength)))
    rows = pilot.kept(_rows_read(pilot))
    means = torch.nn.functional.pad(pilot.mean.cpu(), (0, len(rows) - len(pilot.mean)))
    sampler = GapSampler.of(EquationSystem.of(equations.arrows, means, equations.mechanisms), rows)
    redrawn = checked_table(replace(table.source, redraw=sampler), device, wide=True)
    kept = ("row_set", "device", "learned", "notes", "population")
    return replace(redrawn, **{name: getattr(table, name) for name in kept})
