"""The likelihood search on a table: where it starts, and how many rows it reads."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from torchlingam.constraints import Constraints
from torchlingam.dag import Mask, acyclic_order
from torchlingam.edges import Array, Indices
from torchlingam.estimators.progress import Progress, progress_bar
from torchlingam.likelihoods.sample import Sample
from torchlingam.ops.contrasts import entropy
from torchlingam.ops.native import uploaded
from torchlingam.ops.picked import picked
from torchlingam.ops.transfers import HOST, moved
from torchlingam.regression.curves import Marginal, marginals
from torchlingam.regression.factor import standardise_, triangular_factor
from torchlingam.rows import Rows
from torchlingam.search.annealing import annealed_start
from torchlingam.search.eligibility import Eligibility
from torchlingam.search.families import Family, feature_family, line_family
from torchlingam.search.gram import gram_of_blocks
from torchlingam.search.layered import layered_order
from torchlingam.search.likelihood import ScoredGraph, Search, edge_cost
from torchlingam.search.support import coincidences, supported, unconfirmed
from torchlingam.table.table import Table
from torchlingam.tuning import TUNING

# Clear edges are settled by a few thousand rows. The rest get eight times more, and so on.
_FIRST_ROWS, _LEAST_FIRST_ROWS, _FIRST_CELLS, _GROWTH = 5000, 2000, 1 << 22, 8
_ROWS_PER_GROUP, _TIE_ROWS = 10, 32
_MOST_SAMPLE_CELLS = 1 << 25
# With curves, parents too are chosen from the sample, and a row costs far more.
_MOST_FEATURE_CELLS, _LEAST_FEATURE_ROWS = 1 << 21, 5000
# A row of a multinomial fit costs its own levels times its parents'.
_MOST_LEVEL_WORK = 50_000_000

LAYER_LEVEL = 0.01
# A restart costs about features * (features + rows / 10), and half the rows for each level, or more
# among dozens.
_RESTART_WORK = 400_000


def _levels(table: Table) -> int:
    return sum(len(own.values) - 1 for own in table.source.levels.values())


def feature_rows(table: Table) -> int:
    levels = _levels(table)
    rows = min(_MOST_FEATURE_CELLS // len(table.names), _MOST_LEVEL_WORK // max(levels, 1) ** 2)
    return max(rows, _LEAST_FEATURE_ROWS)


def canonical_order(sample: Sample) -> Indices:
    """By entropy, so that neither the columns' order nor the levels' numbers can break a tie."""
    keys = entropy(sample.columns).cpu().numpy()
    head = sample.columns[:, :_TIE_ROWS].cpu().numpy()
    marks = np.abs(head)
    for variable in sample.nominal:
        counts = np.sort(sample.columns[variable].unique(return_counts=True)[1].cpu().numpy())
        keys[variable] = -(counts * np.log(counts)).sum()
        marks[variable] = head[variable] == head[variable, 0]
    # The factors of a balanced design, or ranks, have one entropy.
    keys += 1e-9 * (marks * np.log(np.arange(2, head.shape[1] + 2))).sum(1)
    return np.asarray(keys.argsort(kind="stable"), np.int64)


class LinearProblem:
    """A table under the linear family. A search's variable i is the table's `columns[i]`.

    Unless they are given, they are in the `canonical_order`.
    """

    def __init__(
        self, table: Table, constraints: Constraints, columns: Indices | None = None
    ) -> None:
        self.table, variables = table, len(table.names)
        first = _FIRST_CELLS // (variables + _levels(table) ** 2)
        first = min(max(first, _LEAST_FIRST_ROWS), _FIRST_ROWS)
        groups = 0 if table.source.groups is None else int(table.source.groups.max())
        self.rows = max(first, _ROWS_PER_GROUP * groups)
        self.count = table.count * (table.population.rows / table.rows if table.population else 1)
        if columns is None:
            columns = canonical_order(sample := table.sample(self.rows))
            self.columns, self.sample = columns, sample.renumbered(columns.tolist())
        else:
            self.columns, self.sample = columns, table.sample(self.rows, columns.tolist())
        self.constraints = constraints.renumbered(self.columns.tolist())
        self._least_share = 0.0 if table.wide else float(table.factor.diagonal().square().min())
        self.floors = self._floors()
        self._ignored: Mask | None = None
        self._all_rows: dict[str, Any] = {}
        if table.is_plain:
            order = uploaded(self.columns, table.factor)
            self._gram = moved(picked(table.correlations(), order, order), HOST)
            # The gate keeps a tall table's Gram matrix only if it has digits enough.
            sound = table.factored.gram is not None and not table.wide
            self._factor = None if sound else moved(table.factor[order], HOST)

    def _floors(self) -> Array:
        """A column with more gaps than the others has fewer rows than the penalty allows for."""
        if (gaps := self.table.gaps) is None:
            return np.zeros(len(self.columns))
        shortfall = ((1 - gaps.shares.mean()) / (1 - gaps.shares[self.columns]) - 1).clip(min=0)
        return np.asarray(
            TUNING.gap_floor * shortfall * edge_cost(self.count, len(self.columns)) / self.count
        )

    def search(self, all_rows: bool = True) -> Search:
        sample = self.sample
        if self.table.is_plain:
            family = line_family(sample, self._gram, self._factor, self.count)
            return Search(family, self.constraints, None, self._ignored)
        family = feature_family(sample, self._marginals)
        if all_rows and self.count > sample.count:
            self._all_rows = self._all_rows or self._of_all_rows(family)
            family = replace(family, sample_grams=family.grams, **self._all_rows)
        return Search(family, self.constraints, self.floors, self._ignored)

    def _first_search(self, all_rows: bool = True) -> Search:
        self._ignored = coincidences((search := self.search(all_rows)).family)
        return replace(search, ignored=self._ignored)

    @cached_property
    def _marginals(self) -> dict[int, Marginal]:
        """Of all the rows that are held, so that a small sample loses no rare level."""
        if not (discrete := sorted(self.sample.nominal)):
            return {}
        columns = self.table.columns[self.columns[discrete].tolist()]
        return dict(zip(discrete, marginals(columns, range(len(discrete))), strict=True))

    def _of_all_rows(self, family: Family) -> dict[str, Any]:
        order, population = self.columns.tolist(), self.table.population
        grams, shares = gram_of_blocks(
            lambda: (block.renumbered(order) for block in self.table.blocks()),
            family,
            Rows(0) if population is None else population.spread,
            grouped=self.sample.groups is not None,
        )
        groups = self.sample.count - family.count
        return {"grams": grams, "shares": shares, "count": self.count - groups}

    def best(
        self,
        start: Indices | None = None,
        progress: Progress = False,
        thorough: bool = True,
        hopeless: Callable[[Search, ScoredGraph], bool] | None = None,
    ) -> tuple[Search, ScoredGraph]:
        """`start` is an order in the table's numbering. A `hopeless` graph gets no more rows."""
        search = self._first_search()
        first = (
            annealed_start(search, self._dense_start(progress))
            if start is None
            else self.columns.argsort()[start]
        )
        width, rows = search.family.grams.shape[-1], self.sample.columns.shape[1]
        levels = _levels(self.table)
        work = width * (width + rows // 10) + levels * max(levels, 32) * rows // 64
        restarts = _RESTART_WORK // work
        found = search.best(first, min(restarts, TUNING.line_restarts) * thorough)
        doubtful = (found.margin < 2 * search.clear_margin).any()
        if self.rows < self.table.rows and doubtful and hopeless and hopeless(search, found):
            self.lines = search
            return search, supported(search, found)
        return self.completed(search, found)

    def completed(self, search: Search, found: ScoredGraph) -> tuple[Search, ScoredGraph]:
        self.lines, found = self._with_more_rows(search, found, Search.again)
        return self.lines, supported(self.lines, found)

    def given(self) -> tuple[Search, ScoredGraph]:
        """Where the constraints leave one graph."""
        self.lines, order = self.search(), acyclic_order(self.constraints.required_edges)
        found = self.lines.at(np.array(order), margins=False)
        return self.lines, replace(found, margin=np.full(len(found.child), np.inf))

    def sketched(self, order: Indices) -> tuple[Search, ScoredGraph]:
        """The best parents for an order of the search's variables, with no margins or more rows."""
        self.lines = self._first_search(all_rows=False)
        found = self.lines.at(order, margins=False)
        return self.lines, supported(self.lines, found)

    def at(self, order: Indices) -> tuple[Search, ScoredGraph]:
        search = self.search()
        found = search.at(self.columns.argsort()[order])
        return self._with_more_rows(search, found, partial(Search.again, reorder=False))

    def _with_more_rows(
        self,
        search: Search,
        found: ScoredGraph,
        again: Callable[[Search, ScoredGraph, Indices], ScoredGraph],
    ) -> tuple[Search, ScoredGraph]:
        most = _MOST_SAMPLE_CELLS // len(self.columns)
        most = min(self.table.rows, most if self.table.is_plain else feature_rows(self.table))
        # Stopping at the margin itself would give chance a try for each size of sample.
        while (
            doubtful := (found.margin < 2 * search.clear_margin) | unconfirmed(search, found)
        ).any():
            if self.rows >= most or 2 * self.rows > most < self.table.rows:
                return search, found.only(~unconfirmed(search, found))
            self.rows = min(self.rows * _GROWTH, most)
            del search, self.sample
            self.sample = self.table.sample(self.rows, self.columns.tolist())
            search = self.search()
            found = again(search, found, np.union1d(found.child[doubtful], found.parent[doubtful]))
        return search, found

    def _dense_start(self, progress: Progress) -> Indices | None:
        columns = self.sample.columns
        variables, rows = columns.shape
        if not (
            self._least_share < TUNING.deep_share and self.table.is_plain and rows >= 2 * variables
        ):
            return None
        if rows == self.table.rows and self.table.weights is None:
            factor = self.table.factor[self.columns.tolist()]
        else:
            columns = columns.clone()
            standardise_(columns, columns.amin(-1), columns.amax(-1))
            factor = triangular_factor(columns[None])[0]
            if not factor.diagonal().abs().min() > 0:  # a rare column is constant in the sample
                return None
        eligibility = Eligibility.of(self.constraints, False, columns.device)
        with progress_bar(progress, variables, "Ordering") as step:
            layers = layered_order(columns, factor, LAYER_LEVEL, eligibility, step).layers
        return np.asarray(torch.cat(layers).cpu().numpy())
