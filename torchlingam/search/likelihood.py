"""The order search: the graph with the least sum of node scores.

A variable's score is the negative log likelihood of its residual, plus a penalty for each parent
and coefficient. Parents are chosen stepwise from the Gram matrix alone. The rows are read only to
score a chosen set, in batches, by `node_losses`. The search itself is in csrc/cpu/search.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from torchlingam import _C
from torchlingam.constraints import Constraints
from torchlingam.dag import Mask, reachable
from torchlingam.edges import Array, Indices
from torchlingam.likelihoods.sample import parameter_penalty
from torchlingam.ops.native import address
from torchlingam.search.families import Family
from torchlingam.tuning import TUNING

# Past both, a variable is moved only if turning one of its edges gains, or comes close.
_MOST_SWEPT_VARIABLES, _MOST_SWEPT_CELLS = 64, 100_000
# Trying every earlier variable as a parent of every other costs their square in passes over rows.
_MOST_POLISHED_VARIABLES = 128


def clear_margin(flexible: bool) -> float:
    """A kernel estimate has more degrees of freedom to be lucky with."""
    return TUNING.flexible_margin if flexible else TUNING.line_margin


def edge_cost(rows: float, variables: int) -> float:
    """The extended BIC's: the best of many candidates gains about log(variables) by chance."""
    return parameter_penalty(rows) + math.log(variables)


@dataclass(frozen=True)
class ScoredGraph:
    """An order, and an entry for each edge, sorted by child and then parent."""

    order: Indices
    child: Indices
    parent: Indices
    whole: NDArray[np.bool_]  # whether the parent enters by all its features, or as a line
    margin: Array  # how much less likely the best graph that turns it is
    scores: Array  # for each variable
    outputs: Indices  # for each variable: how many of its features its parents bear on

    def parents(self) -> Mask:
        mask = np.zeros((len(self.order),) * 2, bool)
        mask[self.child, self.parent] = True
        return mask

    def keys(self) -> Indices:
        """A number for each edge, rising."""
        return np.asarray(self.child * np.int64(len(self.order)) + self.parent, np.int64)

    def terms(self) -> list[list[int]]:
        return terms_of(self.child, self.parent, self.whole, len(self.order))

    def only(self, kept: NDArray[Any]) -> "ScoredGraph":
        edges = {name: getattr(self, name)[kept] for name in ("child", "parent", "whole", "margin")}
        return replace(self, **edges)

    def renumbered(self, columns: Indices) -> "ScoredGraph":
        """From a search in which variable i was column `columns[i]`."""
        moved = {name: columns[getattr(self, name)] for name in ("order", "child", "parent")}
        back = columns.argsort()
        found = replace(self, scores=self.scores[back], outputs=self.outputs[back], **moved)
        return found.only(np.lexsort((found.parent, found.child)))


def terms_of(child: Indices, parent: Indices, whole: Any, variables: int) -> list[list[int]]:
    terms = (2 * parent + whole)[np.lexsort((parent, child))].tolist()
    ends = np.bincount(child, minlength=variables).cumsum().tolist()
    return [terms[start:end] for start, end in pairwise([0, *ends])]


@dataclass(frozen=True)
class Search:
    """`floors` is, for each variable, the least gain a row that an edge there must bring."""

    family: Family
    constraints: Constraints
    floors: Array | None = None
    ignored: Mask | None = None  # pairs that are not worth trying, which says nothing of the order

    @cached_property
    def _known(self) -> Any:
        """The regressions that it has solved, which later calls need not again."""
        return _C.KnownFits(len(self.family.data.nodes))

    @cached_property
    def of_sample(self) -> "Search":
        """With the Gram matrices of the rows that the losses read."""
        family = self.family
        assert family.sample_grams is not None
        own = replace(
            family, grams=family.sample_grams, sample_grams=None, count=family.sample_count
        )
        return replace(self, family=own)

    @property
    def clear_margin(self) -> float:
        return clear_margin(self.family.data.bandwidth > 0)

    def unclear(self, found: ScoredGraph) -> NDArray[np.bool_]:
        """The edges whose margin leaves their direction open."""
        return found.margin < self.clear_margin

    def best(
        self,
        start: ScoredGraph | Indices | None = None,
        restarts: int = 0,
        unpromising: Mask | None = None,
    ) -> ScoredGraph:
        """From a graph, an order, or else from layers. `restarts` are tried while in doubt.

        For `unpromising`, see `at`.
        """
        found = self._run(start, unpromising, restarts=restarts)
        search = self
        while (barred := _on_forbidden_paths(found, self.constraints)).any():
            forbidden = search.constraints.forbidden_edges.copy()
            forbidden[found.child[barred], found.parent[barred]] = True
            search = replace(self, constraints=replace(self.constraints, forbidden_edges=forbidden))
            found = search._run(found.only(~barred), unpromising)
        return found

    def again(self, found: ScoredGraph, focus: Indices, reorder: bool = True) -> ScoredGraph:
        """Looks only at some variables, and what their moves reach. Other margins stand."""
        new = self._run(found, focus=focus.tolist(), reorder=reorder)
        if reorder and _on_forbidden_paths(new, self.constraints).any():
            return self.best(found)
        unmeasured, places = np.isnan(new.margin), np.searchsorted(found.keys(), new.keys())
        new.margin[unmeasured] = found.margin[places[unmeasured]]
        return new

    def at(
        self,
        order: ScoredGraph | Indices,
        margins: bool = True,
        focus: Sequence[int] = (),
        unpromising: Mask | None = None,
    ) -> ScoredGraph:
        """The best parents for an order, which stays. With a `focus`, only those are scored.

        An `unpromising` parent is tried only if it bears on the mean.
        """
        return self._run(
            order, unpromising, reorder=False, measure_margins=margins, focus=list(focus)
        )

    def score(self, found: ScoredGraph) -> float:
        """Of a graph as it stands. Less is likelier."""
        return float(self._scores(found.order, found.terms()).sum())

    def alone(self) -> Array:
        """Each variable's score with no parents."""
        variables = len(self.family.data.nodes)
        search = replace(self, constraints=Constraints.none(variables))
        return search._scores(np.arange(variables), [[]] * variables)

    def _scores(self, order: Indices, terms: list[list[int]]) -> Array:
        return self._run(
            order, terms=terms, reorder=False, reselect=False, measure_margins=False
        ).scores

    def strengths(self, terms: list[list[int]]) -> Array:
        """From 0 to 1: the partial correlation that would gain as much likelihood as each term."""
        if vars(self).get("_last", (None,))[0] != terms:  # several checks read one graph in turn
            vars(self)["_last"] = terms, np.array(self._native(_C.likelihood_gains, terms))
        return np.asarray(np.sqrt(-np.expm1(-2 * vars(self)["_last"][1].clip(min=0))))

    def moved_edges(
        self, found: ScoredGraph, children: Indices, most: float
    ) -> tuple[Indices, Indices, Array]:
        """The child, parent and margin of each edge that a graph close to `found` loses or gains.

        Such a graph turns an edge of the `children` or swaps its parent, and loses under `most`.
        """
        graph = {"order": found.order.tolist(), "terms": found.terms(), "most": most}
        graph["focus"] = children.tolist()
        child, parent, margin = np.reshape(self._native(_C.moved_edges, graph), (-1, 3)).T
        return child.astype(np.int64), parent.astype(np.int64), margin

    def _run(
        self, start: ScoredGraph | Indices | None, unpromising: Mask | None = None, **changes: Any
    ) -> ScoredGraph:
        order = start.order if isinstance(start, ScoredGraph) else start
        variables = len(self.family.data.nodes)
        if order is not None and sorted(order.tolist()) != list(range(variables)):
            raise ValueError("The order must list each variable once.")
        plan = {
            "order": [] if order is None else order.tolist(),
            "terms": start.terms() if isinstance(start, ScoredGraph) else [],
            "focus": [],
            "reorder": True,
            "reselect": bool(self.family.data.nodes[:, 0].any()),
            "measure_margins": True,
            "all_additions": variables <= _MOST_POLISHED_VARIABLES,
            "sweep_all": variables <= _MOST_SWEPT_VARIABLES
            or variables * self.family.count <= _MOST_SWEPT_CELLS,
            "patience": TUNING.patience,
            "restarts": 0,
            "restarts_per_doubt": 1 / TUNING.doubtful_share,
            "clear_margin": self.clear_margin,
        }
        order, child, terms, *rest = self._native(_C.order_search, plan | changes, unpromising)
        return ScoredGraph(order.astype(np.int64), child, terms // 2, terms % 2 == 1, *rest)

    def _native(self, function: Any, argument: Any, unpromising: Mask | None = None) -> Any:
        family, known, data = self.family, self.constraints, self.family.data
        variables, (sets, features, _) = len(data.nodes), family.grams.shape
        grams = family.grams.contiguous()
        arrays: dict[str, Any] = {
            "ignored": self.ignored,
            "unpromising": unpromising,
            "variances": grams.diagonal(dim1=1, dim2=2).numpy(),
            "float_gram": family.float_gram,
            "least_variances": family.least_variances,
            "sample_grams": None if family.sample_grams is None else family.sample_grams.numpy(),
            "shares": np.array(family.shares, float).reshape(sets),
            "factor": None if family.factor is None else family.factor.numpy(),
            "floors": np.zeros(variables)
            if self.floors is None
            else self.floors.reshape(variables),
            "forbidden": known.forbidden_edges if known else None,
            "required": known.required_edges if known else None,
            "before": known.implied_order() if known else None,
        }
        arrays = {k: v if v is None else np.ascontiguousarray(v) for k, v in arrays.items()}
        problem = {k: 0 if v is None else v.ctypes.data for k, v in arrays.items()} | {
            "known": self._known,
            "scored": family.scored_fits,
            "nodes": data.nodes.data_ptr(),
            "variables": variables,
            "features": features,
            "groups": sets * family.in_groups,
            "grams": address(grams, torch.float64, (sets, features, features)),
            "rank": 0 if family.factor is None else family.factor.shape[1],
            "ridge": family.ridge,
            "rows": family.count,
            "sample_rows": family.sample_count,
            "edge_penalty": math.log(variables),
            "parameter_penalty": family.parameter_penalty,
        }
        return function(torch.get_num_threads(), problem, argument, family.scorer)


def _on_forbidden_paths(found: ScoredGraph, constraints: Constraints) -> NDArray[np.bool_]:
    """The last edges of such paths."""
    if not constraints or not constraints.forbidden_paths.any():
        return np.zeros(len(found.child), bool)
    paths = reachable(found.parents())
    barred = (paths[found.parent] & constraints.forbidden_paths[found.child]).any(1)
    return np.asarray(barred & ~constraints.required_edges[found.child, found.parent])
