"""The default's search: linear first, and flexible where that measurably misfits."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch

from torchlingam.constraints import Constraints
from torchlingam.errors import DataError
from torchlingam.estimators.default.curves import CurvedStage
from torchlingam.estimators.default.equations import equations_with_features
from torchlingam.estimators.default.hidden import Allowed
from torchlingam.estimators.default.lines import MOST_FLEXIBLE_VARIABLES, LinearStage
from torchlingam.estimators.default.selection import rows_read
from torchlingam.estimators.progress import Progress
from torchlingam.likelihoods.kinds import all_fitted
from torchlingam.model.equations import EquationSystem
from torchlingam.model.gaps import GapSampler
from torchlingam.search.flexible import PILOT_ROWS, Choice
from torchlingam.search.structure import Selection, Structure
from torchlingam.table.gate import checked_table, with_gaps_redrawn
from torchlingam.table.table import Table
from torchlingam.tuning import TUNING

_LEAST_COMPLETE_ROWS = 20  # for each variable


def default_structure(
    table: Table,
    constraints: Constraints,
    mechanisms: str,
    allowed: Allowed,
    progress: Progress,
    thorough: bool = True,
) -> tuple[Table, Structure]:
    """With the table as it was searched: for curves, its gaps are drawn again."""
    variables, auto = len(table.names), mechanisms == "auto"
    if mechanisms == "flexible" and variables > MOST_FLEXIBLE_VARIABLES:
        raise DataError(
            f"Flexible mechanisms take up to {MOST_FLEXIBLE_VARIABLES:,} variables; there are "
            f"{variables:,}. Use mechanisms='linear'."
        )
    may_follow = mechanisms != "linear" and variables <= MOST_FLEXIBLE_VARIABLES
    lines = LinearStage(table, constraints, allowed, may_follow, progress, thorough)
    if mechanisms == "linear":
        # No loop or link leaves so much, and mending curves with them takes minutes.
        mend = lines.dependence <= (TUNING.least_dependence if lines.wide else TUNING.masked)
        return table, lines.structure("Fitted linear mechanisms, as asked.", lines.may_bend, mend)
    if not may_follow:
        note = "Fitted linear mechanisms: there are too many variables to look for curves."
        return table, lines.structure(note)
    curves: Callable[[], CurvedStage] = cache(
        partial(CurvedStage, lines, screen=auto and lines.bends_in_a_corner)
    )
    linear = _if_lines_suffice(lines, curves) if auto and not lines.coarse else None
    if linear and not ((linear.hidden or lines.patched) and lines.warped):
        return table, linear
    if table.gaps is not None and table.source.redraw is None:
        return _with_curved_gaps(lines, allowed, thorough)
    return table, curves().structure(thorough, may_keep_lines=auto)


def _if_lines_suffice(lines: LinearStage, stage: Callable[[], CurvedStage]) -> Structure | None:
    if lines.cut_short and (stage().gain > TUNING.most_loop_misfit or lines.misled):
        return None
    if not lines.may_bend:
        plain = lines.structure("Fitted linear mechanisms: no curve showed.")
        if plain.confounded is None or lines.wide or stage().gain <= TUNING.least_misfit:
            return plain
    if (curves := stage()).gain <= TUNING.least_misfit:
        lines.complete()
        return lines.structure(curves.told(chosen=False))
    rows = curves.sample.count * lines.showing
    may_loop = curves.gain <= TUNING.most_loop_misfit and rows >= TUNING.least_loop_rows
    if not (may_loop and (lines.allowed.links or lines.allowed.loops)):
        return None
    note = "Fitted linear mechanisms: loops or hidden causes fit better than curves."
    # Without its factors, a graph would be mended at every edge.
    looped = lines.structure(note, curves.gain / TUNING.least_misfit, factored=True)
    return None if looped.confounded is None else looped


def _with_curved_gaps(
    lines: LinearStage, allowed: Allowed, thorough: bool
) -> tuple[Table, Structure]:
    """The gaps are drawn again from a pilot's curves, and then the curves are searched."""
    table = lines.problem.table

    def sketch(own: Table, allowed: Allowed) -> LinearStage:
        """Lines only start the curves, so their order is not searched again."""
        return LinearStage(own, lines.constraints, allowed, may_follow=True, like=lines)

    first = CurvedStage(sketch(pilot := _pilot(table), Allowed()), screen=False)
    selection = first.structure(thorough=False, may_keep_lines=False).selection
    assert selection is not None
    # Neither would read more rows. With groups, a choice is more than an order.
    read_enough = pilot.gaps is None and pilot.rows >= PILOT_ROWS and table.source.groups is None
    known = None
    if (choice := first.flexible.choice) and read_enough and not choice.straight:
        start = lines.problem.columns.argsort()[selection.found.order]
        known = first.misfit, Choice(choice.scale, start)
    del first
    table = with_gaps_redrawn(table, _gap_sampler(table, pilot, selection))
    stage = CurvedStage(sketch(table, allowed), screen=False, pilot=known)
    return table, stage.structure(thorough, may_keep_lines=False)


def _pilot(table: Table) -> Table:
    """The complete rows, or if those are few, the first draws."""
    assert table.gaps is not None
    complete, groups = table.gaps.complete_rows(), table.source.groups
    if len(complete) >= max(_LEAST_COMPLETE_ROWS * len(table.names), table.rows / 5):
        if groups is None and table.weights is None:  # curves would read no more
            complete = complete[: rows_read(table)]
        with suppress(DataError):  # a column may be constant in them
            whole = checked_table(table.source.take(complete), table.columns.device, wide=True)
            if groups is None or np.isin(groups, groups[complete]).all():
                return whole
    return replace(with_gaps_redrawn(table, table.gaps.nearest_seen), population=None)


def _gap_sampler(table: Table, pilot: Table, selection: Selection) -> GapSampler:
    assert table.gaps is not None
    equations = equations_with_features(pilot, selection, np.ones(len(selection.strength)))
    rows = pilot.kept(rows_read(pilot), shuffled=True)
    means = torch.nn.functional.pad(pilot.mean.cpu(), (0, len(rows) - len(pilot.mean)))
    # A draw reads only its own equation, and its children's.
    holed = table.gaps.shares > 0
    read = holed | selection.found.parents()[:, holed].any(1)
    mechanisms = all_fitted({v: own for v, own in equations.mechanisms.items() if read[v]})
    return GapSampler.of(EquationSystem.of(equations.arrows, means, mechanisms), rows)
