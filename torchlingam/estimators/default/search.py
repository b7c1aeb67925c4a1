"""The default's search: linear first, and flexible where that measurably misfits."""

import numpy as np
import torch

from torchlingam.constraints import Constraints
from torchlingam.errors import DataError, listing
from torchlingam.estimators.likelihood_fits import LinearProblem, feature_rows
from torchlingam.estimators.progress import Progress
from torchlingam.search.flexible import Flexible
from torchlingam.search.likelihood import ScoredGraph, Search
from torchlingam.search.misfit import MOST_CROSSED_VARIABLES, dependence, has_coarse_edge
from torchlingam.search.structure import Selection, Structure
from torchlingam.table.device import check_memory
from torchlingam.table.gate import Table
from torchlingam.tuning import TUNING

_RESTART_VARIABLES = 240
MOST_FLEXIBLE_VARIABLES = 1000
# With more, the floor that the misfit sets decides which edges stay, and the rows add nothing.
_MOST_FLEXIBLE_ROWS = 1 << 16
# Three scales' features, spreads and targets, with their temporaries.
_FLEXIBLE_BYTES_PER_CELL = 8 * 11 * 6


def default_structure(
    table: Table,
    constraints: Constraints,
    mechanisms: str,
    progress: Progress,
    thorough: bool = True,
) -> Structure:
    variables = len(table.names)
    if mechanisms == "flexible" and variables > MOST_FLEXIBLE_VARIABLES:
        raise DataError(
            f"Flexible mechanisms take up to {MOST_FLEXIBLE_VARIABLES:,} variables; there are "
            f"{variables:,}. Use mechanisms='linear'."
        )
    problem = LinearProblem(table, constraints.for_search())
    search, found = problem.best(progress=progress, thorough=thorough)
    if mechanisms == "linear":
        return _structure(problem, search, found, "Fitted linear mechanisms, as asked.")
    cells = variables if variables > MOST_CROSSED_VARIABLES else min(variables, TUNING.corner)
    # Lines take a floor or a count for strong evidence of a direction, however well they fit.
    coarse = variables <= MOST_FLEXIBLE_VARIABLES and has_coarse_edge(search, found, problem.sample)
    if mechanisms == "auto" and not coarse:
        if variables > MOST_FLEXIBLE_VARIABLES:
            note = "Fitted linear mechanisms: there are too many variables to look for curves."
            return _structure(problem, search, found, note)
        if dependence(search, found, problem.sample.seen) <= TUNING.least_dependence * cells:
            return _structure(problem, search, found, "Fitted linear mechanisms: no curve showed.")

    rows = min(_rows_read(table), table.rows)
    need = _FLEXIBLE_BYTES_PER_CELL * rows * variables
    check_memory(need, table.columns.device, f"A flexible fit of {variables:,} variables")
    sample = table.sample(rows, True, problem.columns.tolist())
    flexible = Flexible(sample, problem.constraints, problem.floors)
    misfit = flexible.misfit(found)
    gain = f"{misfit.gains.sum():.2g} a row in log likelihood"
    richer = "curves and changing spreads"
    if sample.groups is not None:
        richer = "curves, changing spreads and each group's own slopes"
    if mechanisms == "auto" and not coarse and misfit.gains.sum() <= TUNING.least_misfit * cells:
        note = f"Fitted linear mechanisms: {richer} would gain only {gain}."
        return _structure(problem, search, found, note)
    problem.sample, problem.rows = sample, rows
    restarts = min(_RESTART_VARIABLES // variables, TUNING.flexible_restarts) * thorough
    note = f"Fitted flexible mechanisms: {richer} gain {gain} over straight lines."
    if coarse and flexible.heaps:
        named = listing([table.names[v] for v in sorted(problem.columns[list(flexible.heaps)])])
        note = f"Fitted flexible mechanisms, with {named} as counts, or as heaped or cut off."
    return _structure(problem, *flexible.best(found, misfit, restarts), note)


def _rows_read(table: Table) -> int:
    return min(feature_rows(table), _MOST_FLEXIBLE_ROWS)


def _structure(problem: LinearProblem, search: Search, found: ScoredGraph, note: str) -> Structure:
    table, family, columns = problem.table, search.family, problem.columns
    flexible, back = family.data.bandwidth > 0, columns.argsort().tolist()
    edges = np.lexsort((columns[found.parent], columns[found.child]))
    strengths, found = search.strengths(found.terms())[edges], found.renumbered(columns)
    selection = Selection(found, strengths, found.margin < search.clear_margin)
    notes = [note]
    if family.bases:
        bases, spreads = ([curves[v] for v in back] for curves in (family.bases, family.spreads))
        rows = min(_rows_read(table), table.rows)
        sample = problem.sample.renumbered(back) if problem.rows >= rows else table.sample(rows)
        selection = selection._replace(
            sample=sample,
            bases=bases,
            spreads=spreads,
            flexible=flexible,
            units=(table.mean.cpu().numpy(), table.scale.cpu().numpy()),
        )
        if flexible and rows < table.rows:
            notes.append(f"The graph rests on about {rows:,} of the rows, drawn at random.")
    if undecided := int(selection.undecided.sum()):
        notes.append(
            f"The data do not decide the direction of {undecided:,} of {len(edges):,} edges."
        )
    device = table.factor.device
    order = torch.from_numpy(found.order).to(device)
    parents = torch.zeros(len(order), len(order), dtype=torch.bool, device=device)
    parents[torch.from_numpy(found.child).to(device), torch.from_numpy(found.parent).to(device)] = (
        True
    )
    choices = {"mechanisms_": "flexible" if flexible else "linear"}
    return Structure(
        order, parents=parents, selection=selection, notes=tuple(notes), choices=choices
    )
