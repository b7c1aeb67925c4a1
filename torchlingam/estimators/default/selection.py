"""From a search's graph to a `Structure` in the table's numbering, with each edge's chances."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import special

from torchlingam.constraints import Constraints, GivenGraph
from torchlingam.dag import Mask
from torchlingam.edges import Array, Indices
from torchlingam.errors import listing
from torchlingam.estimators.default.hidden import told
from torchlingam.estimators.likelihood_fits import LinearProblem, feature_rows
from torchlingam.likelihoods.base import Features
from torchlingam.ops.native import uploaded
from torchlingam.ops.picked import picked
from torchlingam.search.arrows import arrow_evidence
from torchlingam.search.joined import (
    absent_gains,
    absorbed,
    heed_moved_edges_,
    joined_chances,
    scale_stand_ins,
    stand_in_signs,
)
from torchlingam.search.likelihood import ScoredGraph, Search
from torchlingam.search.misfit import interaction
from torchlingam.search.noisy_causes import noisy_causes
from torchlingam.search.rivals import Rival, agreement
from torchlingam.search.structure import Hidden, Selection, Structure
from torchlingam.table.table import Table
from torchlingam.tuning import ARROW_WEIGHTS, TUNING

_SETTLED_BY_EXPERIMENT = 0.95
# With more, the floor that the misfit sets decides which edges stay, and the rows add nothing.
_MOST_FLEXIBLE_ROWS = 1 << 16


def rows_read(table: Table) -> int:
    return min(feature_rows(table), _MOST_FLEXIBLE_ROWS)


def structure_of(
    problem: LinearProblem,
    search: Search,
    found: ScoredGraph,
    note: str,
    hidden: Hidden | None,
    rivals: Sequence[Rival] = (),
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
    forward = evidence.forward(ARROW_WEIGHTS, misfit_chance * (plain & ~tested))
    genuine, turned = agreement(found, rivals)
    # Where the model misfits, the rivals' directions say as little as the search's own.
    forward = (forward + (1 - misfit_chance) * turned.clip(max=0.5) * (1 - 2 * forward)).clip(
        1e-6, 1 - 1e-6
    )
    contested = (genuine * (1 - turned) < 0.5).sum()
    forward[np.isposinf(found.margin) | (tested & (forward > _SETTLED_BY_EXPERIMENT))] = 1
    edges = np.lexsort((columns[found.parent], columns[found.child]))
    gains, noisy = absent_gains(search, found), noisy_causes(search, found)
    # Where some hidden causes show, or the model misfits, others are likely to have been missed.
    # So are some errors of measurement, once those are likelier than not.
    missed = 1.0 if hidden and hidden.has_causes else max(misfit_chance, 2 * noisy.chance - 1)
    if missed > ARROW_WEIGHTS.least_chance:
        rest = noisy.stand_ins < 0.5
        signs = stand_in_signs(found.child[rest], found.parent[rest], strengths[rest])
        genuine[rest] *= 1 - missed * special.expit(signs @ ARROW_WEIGHTS.stand_in)
    genuine *= (1 - scale_stand_ins(search, found, strengths)) * (1 - noisy.stand_ins)
    faint = _faint(gains, search.constraints)[np.ix_(back, back)] if search.constraints else None
    joined = joined_chances(search, found, strengths, gains, genuine)
    alone = joined[found.child, found.parent]
    heed_moved_edges_(joined, search, found, plain, ARROW_WEIGHTS)
    movable = (joined[found.child, found.parent] < TUNING.least_directed) & (
        alone >= TUNING.least_directed
    )
    selection = _selection(problem, search, found, strengths)._replace(
        faint=faint,
        forward=forward[edges],
        joined=picked(*map(torch.from_numpy, (joined, back, back))).numpy(),
        evidence=evidence._replace(margins=evidence.margins[edges], signs=evidence.signs[edges]),
        refit=partial(_refitted, problem, search),
    )
    notes = [note, *(told(hidden, table.names) if hidden else ())]
    # In a rough model, other wrong assumptions can bring weights to zero too.
    if (spurious := (plain * (1 - misfit_chance) * noisy.stand_ins > 0.5)[edges]).any():
        selection = selection.with_stand_ins(spurious, genuine[edges][spurious])
        notes.append(
            f"Left out {spurious.sum():,} edges that errors of measurement in other causes "
            "explain. Such errors also make weights and effects too small."
        )
    rows = search.family.data.features.shape[1] // problem.sample.copies
    if selection.flexible and rows < table.rows:
        about = round(rows, -2) or rows
        notes.append(f"The graph rests on about {about:,} of the rows, drawn at random.")
    if contested:
        notes.append(
            f"Graphs with hidden causes fit almost as well, and lack {contested} of the edges."
        )
    if movable.any():
        ends = zip(columns[found.parent[movable]], columns[found.child[movable]], strict=True)
        pairs = listing([f"{table.names[i]} with {table.names[j]}" for i, j in sorted(ends)])
        notes.append(f"Graphs that fit almost as well move the edges of {pairs} to other pairs.")
    if unseen := [table.names[v] for v in sorted(columns[absorbed(search)])]:
        notes.append(f"No edge of {listing(unseen)} can show, for no group varies in it.")
    if misfit_chance > 0.5 and (forward < 1).any():
        notes.append(
            "The model fits only roughly, so the arrows rest on signs that hold on real tables."
        )
    joint = evidence.noise_follows_parents or interaction(search, found) > TUNING.interaction
    if selection.flexible and joint and problem.sample.groups is None:
        notes.append("A sum of curves misfits too; mechanisms='network' may do better.")
    order, parents = (
        uploaded(own, table.factor) for own in (selection.found.order, selection.found.parents())
    )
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
        Selection(found, strengths[edges], search.unclear(found)),
        columns.argsort().tolist(),
    )
    if not family.bases:
        return selection
    rows = min(rows_read(table), table.rows)
    features = Features(
        problem.sample.renumbered(back) if problem.rows >= rows else table.sample(rows),
        [family.bases[variable] for variable in back],
        [family.spreads[variable] for variable in back],
        family.warped,
        table.mean.cpu().numpy(),
        table.scale.cpu().numpy(),
        np.unique([] if table.source.groups is None else table.source.groups),
    )
    return selection._replace(features=features)


def _refitted(problem: LinearProblem, search: Search, parents: Mask, order: Indices) -> Selection:
    """The best shape for each of these edges."""
    columns = problem.columns
    given = GivenGraph.of(parents[np.ix_(columns, columns)], Constraints.none(len(columns)))
    search = replace(search, constraints=given.for_search())
    found = search.at(columns.argsort()[order], margins=False)
    return _selection(problem, search, found, search.strengths(found.terms()))


def with_shifts(table: Table, structure: Structure) -> Table:
    """Any that the curves allow for, so that effects do too."""
    features = structure.selection and structure.selection.features
    if not features or (shifts := features.sample.shifts) is None:
        return table
    assert table.coding.grouping is not None
    every = np.zeros((len(shifts), len(table.coding.grouping.labels)))
    every[:, features.group_numbers] = shifts.cpu().numpy() * features.scale[:, None]
    return replace(table, shifts=every)


def is_rough(structure: Structure) -> bool:
    assert structure.selection is not None
    assert structure.selection.evidence is not None
    return structure.selection.evidence.misfit_chance(ARROW_WEIGHTS) > 0.5


def on_graph_of(straight: Structure, curved: Structure) -> Structure:
    """Where both are rough, each group's own slopes mostly let a search hide the misfit."""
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
