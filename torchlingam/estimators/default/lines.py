"""The default's first stage: a linear graph, any hidden factors, and how far it misfits."""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from torchlingam.constraints import Constraints, GivenGraph, GivenWithFactors
from torchlingam.edges import Indices
from torchlingam.estimators.default.hidden import (
    Allowed,
    hidden_parts,
    mended,
    saves,
    without_loops,
)
from torchlingam.estimators.default.selection import rows_read, structure_of
from torchlingam.estimators.likelihood_fits import LinearProblem
from torchlingam.estimators.progress import Progress
from torchlingam.search.components import Patches
from torchlingam.search.factor_search import best_factors, of_given, overlooked_factors
from torchlingam.search.factors import Factors
from torchlingam.search.flexible import FlexibleProblem
from torchlingam.search.likelihood import ScoredGraph, Search
from torchlingam.search.misfit import MOST_CROSSED_VARIABLES, dependence, has_coarse_edge
from torchlingam.search.rivals import Rival
from torchlingam.search.structure import Structure
from torchlingam.search.support import supported
from torchlingam.table.table import Table
from torchlingam.tuning import TUNING

# The Gram matrix has nine features for each variable that bends.
MOST_BENDING, MOST_FLEXIBLE_VARIABLES = 1000, 10_000
# More rows than these turn no order that would gain `least_dependence`.
_REORDER_ROWS = 2000
# Of what curves gain in their own order, about this share shows in its reverse.
_SHOWN_IN_REVERSE = 0.25


class Candidate(NamedTuple):
    """A graph, given any factors."""

    search: Search
    found: ScoredGraph
    factors: Factors | None = None

    @classmethod
    def of(cls, factors: Factors) -> "Candidate":
        return cls(factors.search, supported(factors.search, factors.found), factors)


class LinearStage:
    """`plain` has no factors, and `best` has those that pay.

    If curves `may_follow` and lines misfit plainly or are `misled`, it is `cut_short`: more rows
    would be wasted on lines, and factors would only hide the misfit. A stage that is `like` another
    takes its numbering and its order, in place of a search.
    """

    def __init__(
        self,
        table: Table,
        constraints: Constraints,
        allowed: Allowed,
        may_follow: bool,
        progress: Progress = False,
        thorough: bool = False,
        like: "LinearStage | None" = None,
    ) -> None:
        self.constraints, self.given = constraints, isinstance(constraints, GivenGraph)
        self.allowed = Allowed() if self.given else allowed
        columns, variables = like.problem.columns if like else None, len(table.names)
        self.problem: LinearProblem = LinearProblem(table, constraints.for_search(), columns)
        self.wide = variables > MOST_CROSSED_VARIABLES
        self.rivals: list[Rival] = []
        self.patched = False  # whether loops or hidden links have fitted better
        self.corner = min(variables, TUNING.corner)
        self.cells = variables if self.wide else self.corner
        # Linear draws leave a curve only in the rows that were seen, and its gain by the square.
        self.showing = table.pairs_seen**2 if table.source.redraw is None else 1

        def hopeless(search: Search, found: ScoredGraph) -> bool:
            return (may_follow and variables <= MOST_BENDING) and (
                has_coarse_edge(search, found, self.problem.sample)
                or self._dependence(Candidate(search, found)) > TUNING.masked
            )

        if self.given:
            self.plain = Candidate(*self.problem.given())
        elif like:
            self.plain = Candidate(*self.problem.sketched(like.plain.found.order))
        else:
            thorough &= table.source.redraw is None
            self.plain = Candidate(*self.problem.best(None, progress, thorough, hopeless))
        self.dependence = self._unfactored = self._dependence(self.plain)
        self.cut_short = (may_follow and not self.given) and (
            self.dependence > TUNING.masked or self.coarse or self.misled
        )
        self.best = self.plain if self.cut_short else self.factored
        if self.best.factors:
            self.dependence = self._dependence(self.best)

    def _dependence(self, lines: Candidate) -> float:
        """For each cell. Levels have every shape already."""
        table = self.problem.table
        if not len(table.source.levels) < len(table.names) <= MOST_FLEXIBLE_VARIABLES:
            return 0
        slight = _SHOWN_IN_REVERSE * TUNING.least_dependence * self.corner * self.showing
        total = dependence(lines.search, lines.found, self.problem.sample, slight)
        return total / self.cells / self.showing

    @cached_property
    def misled(self) -> bool:
        """Whether curves want another order or scale. Else they gain little, or seem hidden."""
        shows = self._unfactored > _SHOWN_IN_REVERSE * TUNING.least_dependence
        return shows and (
            self.warped or self._gain(FlexibleProblem.reordering_gain) > TUNING.least_dependence
        )

    @cached_property
    def warped(self) -> bool:
        """As ranks are. On few rows it leaves no trace but false loops and hidden causes."""
        return self._gain(FlexibleProblem.warping_gain) > TUNING.least_misfit

    def _gain(self, trial: Callable[[FlexibleProblem, Indices], float]) -> float:
        """For each cell."""
        if self.given or self.wide:
            return 0
        return trial(self._trial, self.plain.found.order) / self.cells / self.showing

    @cached_property
    def _trial(self) -> FlexibleProblem:
        problem = self.problem
        sample = problem.table.sample(_REORDER_ROWS, problem.columns.tolist())
        flexible = FlexibleProblem(sample, problem.constraints, problem.floors)
        return flexible.or_shifted(self.plain.found.order)

    @cached_property
    def coarse(self) -> bool:
        """Lines take a floor or a count for strong evidence of a direction, however they fit."""
        return has_coarse_edge(*self.plain[:2], self.problem.sample)

    @property
    def may_bend(self) -> bool:
        return self.coarse or self.dependence * self.cells / self.corner > TUNING.least_dependence

    @property
    def bends_in_a_corner(self) -> bool:
        """Of a wide table, whose other variables need not be searched again."""
        faint = self.wide and self.dependence <= TUNING.least_dependence
        return faint and not (self.cut_short or self.coarse)

    @cached_property
    def factored(self) -> Candidate:
        return self._with_factors(self.plain)

    def _with_factors(self, plain: Candidate) -> Candidate:
        search, found, _ = plain
        if isinstance(self.constraints, GivenWithFactors) and (factors := of_given(search, found)):
            return Candidate(factors.search, found, factors)
        if self.allowed.factors:
            factors, self.rivals = best_factors(search, found)
            if factors:
                return Candidate.of(factors)
        return plain

    def complete(self) -> None:
        """For when no curves follow after all."""
        if self.cut_short:
            self.best = self._with_factors(Candidate(*self.problem.completed(*self.plain[:2])))

    def given_parts(self) -> tuple[Any, Any]:
        """Any given loops and hidden links, in the search's numbering."""
        known, cells = self.constraints, np.ix_(self.problem.columns, self.problem.columns)
        if isinstance(known, GivenGraph) and (known.shared.any() or known.required_paths.trace()):
            return 1.0 * known.required_edges[cells], known.shared[cells]
        return None, None

    def _mended(
        self, lines: Candidate, rivals: list[Rival], allowed: Allowed, curves_rival: float
    ) -> tuple[Patches | None, list[Rival]]:
        (search, found, factors), seen = lines, self.problem.sample.seen
        patches = mended(search, found, seen, allowed, factors is not None, curves_rival)
        self.patched |= patches is not None
        # A link saves its pair's edge, or those from its cause's parents, which one may lack.
        # Several that save none may as well stand in for a wrong scale, such as normal scores.
        if patches and patches.shared.any() and saves(patches, found, 1) < -1:
            return None, [*rivals, Rival(np.flatnonzero(patches.weights), 1)]
        return patches, rivals

    def structure(
        self, note: str, curves_rival: float = 0, mend: bool = True, factored: bool = False
    ) -> Structure:
        """With any loops and hidden links. See `mended` for `curves_rival`."""
        lines = self.factored if factored else self.best
        problem, parts = self.problem, self.given_parts()
        allowed = self.allowed if mend else Allowed()
        patches, rivals = self._mended(lines, self.rivals, allowed, curves_rival)
        if patches and allowed.factors and not (lines.factors or rivals):
            overlooked, beaten = overlooked_factors(lines.search, lines.found)
            if overlooked:
                lines = Candidate.of(overlooked)
                patches, rivals = self._mended(lines, beaten, allowed, curves_rival)
        search, found, factors = lines
        if patches:
            found, parts = without_loops(search, found, patches), (patches.weights, patches.shared)
        if factors is not None and search.family.bases:
            table, problem = problem.table, copy(problem)
            problem.rows = min(rows_read(table), table.rows)
            sample = table.sample(problem.rows, problem.columns.tolist())
            problem.sample = factors.drawn_for(sample)
        hidden = hidden_parts(search, factors, *parts, problem.columns.argsort())
        opened = patches and patches.opened
        return structure_of(problem, search, found, note, hidden, rivals, opened)
