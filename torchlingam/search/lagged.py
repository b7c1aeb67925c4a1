"""The order search with the past as context: variables that explain, and are never explained."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from torchlingam.constraints import Constraints
from torchlingam.dag import Mask
from torchlingam.edges import Array, Edges, Indices, Kind, Shape
from torchlingam.likelihoods.sample import Sample
from torchlingam.regression.factor import inverse, mean_products
from torchlingam.regression.linear import listed_weights, parent_weights
from torchlingam.search.factor_search import best_factors
from torchlingam.search.factors import Factors
from torchlingam.search.families import line_family
from torchlingam.search.likelihood import ScoredGraph, Search, terms_of
from torchlingam.search.support import supported
from torchlingam.tuning import TUNING

_RESTART_VARIABLES, _MOST_RESTARTS = 100, 10
# Parents and weights come from all the rows, and directions from a sample of about this size.
_MOST_SCORED_CELLS, _LEAST_SCORED_ROWS = 1 << 22, 2000
# In standard errors. The search drops whatever this lets through by chance.
_LEAST_START_WEIGHT = 3.0
_RIDGE = 1e-12


def with_past(
    present: Constraints, forbidden: Mask, required: Mask, always: bool = False
) -> Constraints:
    """The two masks are (variables, earlier values)."""
    variables, size = len(forbidden), sum(forbidden.shape)
    if not (always or present or forbidden.any() or required.any()):
        return Constraints.none(size)
    masks = {field.name: np.zeros((size, size), bool) for field in fields(present)}
    for name, mask in masks.items():
        mask[:variables, :variables] = getattr(present, name)
        if name.startswith("forbidden"):
            mask[variables:] = ~np.eye(size, dtype=bool)[variables:]
    masks["forbidden_edges"][:variables, variables:] = forbidden
    masks["required_edges"][:variables, variables:] = required
    return Constraints(**masks)


@dataclass(frozen=True)
class LaggedProblem:
    """Standardised (columns, rows): the present `variables`, and then blocks of earlier ones."""

    columns: Tensor
    variables: int
    count: int  # how many independent rows they are worth
    constraints: Constraints
    factors: Factors | None = None  # hidden ones, that the search and the weights are given

    @cached_property
    def gram(self) -> Array:
        if self.factors:
            return np.asarray(self.factors.family.grams[0].numpy())
        return np.asarray(mean_products(self.columns).cpu().numpy())

    @property
    def has_spare_rows(self) -> bool:
        """For least squares on every column."""
        return self.count >= len(self.columns) + 2

    @cached_property
    def search(self) -> Search:
        if self.factors:
            return self.factors.search
        size, rows = self.columns.shape
        columns, most = self.columns, max(_MOST_SCORED_CELLS // size, _LEAST_SCORED_ROWS)
        if rows > 2 * most:
            columns = columns[:, torch.linspace(0, rows - 1, most, device=columns.device).long()]
        context = range(self.variables, size)
        sample = Sample(columns, self.count * columns.shape[1] / rows, context=context)
        family = line_family(sample, torch.from_numpy(self.gram), None, self.count)
        # Each further lag costs more, so that chance edges stay few however many are allowed.
        blocks = (np.arange(size) // self.variables).clip(min=1)
        return Search(family, self.constraints, np.log(blocks) / self.count)

    def best(self, thorough: bool = True, held_back: range = range(0)) -> ScoredGraph:
        """One more search leaves out the columns `held_back` until it has settled."""
        restarts = min(_RESTART_VARIABLES // self.variables, _MOST_RESTARTS) * thorough
        found = [self.search.best(None, restarts)]
        if held_back:
            ignored = np.zeros(self.gram.shape, bool)
            ignored[:, held_back] = True
            found.append(self.search.best(replace(self.search, ignored=ignored).best()))
        persistent = (
            np.abs(self.gram.diagonal(self.variables)[: self.variables]) > TUNING.persistent
        )
        if persistent.any() and self.count >= 2 * len(self.columns):
            rng, order = np.random.default_rng(0), found[0].order[-self.variables :]
            for _ in range(1 + restarts):  # until two starts agree
                found.append(self.search.best(self._thinned(order)))
                if any(np.array_equal(found[-1].parents(), own.parents()) for own in found[:-1]):
                    break
                order = rng.permutation(self.variables)
        return supported(
            self.search, min(found, key=lambda own: own.scores[: self.variables].sum())
        )

    def with_factors(self, found: ScoredGraph) -> tuple["LaggedProblem", ScoredGraph]:
        if not (factors := best_factors(self.search, found)[0]):
            return self, found
        return replace(self, factors=factors), supported(factors.search, factors.found)

    def at(self, order: Indices) -> ScoredGraph:
        start = self._thinned(order) if self.has_spare_rows else self._whole_order(order)
        return supported(self.search, self.search.at(start))

    def past_weights(self) -> Array:
        """(variables, earlier values): least squares on all the past, and none of the present."""
        past = slice(self.variables, None)
        lower = _cholesky(self.gram[past, past])
        crossed = torch.from_numpy(self.gram[past, : self.variables])
        return np.asarray(torch.cholesky_solve(crossed, lower).T.numpy())

    def of_innovations(self, weights: Array | None = None) -> "LaggedProblem":
        """The present alone, less what the past foretells of it."""
        innovations = self.innovations(weights)
        innovations /= innovations.square().mean(-1, keepdim=True).sqrt().clamp(min=1e-300)
        return self.present(
            innovations, self.count - (len(self.columns) - self.variables) * (weights is None)
        )

    def present(self, columns: Tensor, count: int) -> "LaggedProblem":
        known = self.constraints.renumbered(range(self.variables))
        return LaggedProblem(columns, self.variables, count, known)

    def innovations(self, weights: Array | None = None) -> Tensor:
        past = self.columns.new_tensor(self.past_weights() if weights is None else weights)
        return self.columns[: self.variables].addmm(past, self.columns[self.variables :], alpha=-1)

    def order_of(self, found: ScoredGraph) -> Indices:
        return found.order[found.order < self.variables]

    def edges(self, found: ScoredGraph) -> Edges:
        """From columns into the present, with standardised weights."""
        return self._fitted(found.child, found.parent, self.search.unclear(found))

    def unpruned(self, found: ScoredGraph, past: Array | None = None) -> Edges:
        """Every edge that the order and the constraints allow. `past` is a known autoregression."""
        place = found.order.argsort()
        allowed = ((place < place[:, None]) & ~self.constraints.forbidden_edges)[: self.variables]
        child, parent = np.nonzero(allowed)
        clear = found.only(~self.search.unclear(found)).parents()
        edges = self._fitted(child, parent, ~clear[child, parent])
        if past is None:
            return edges
        gram = mean_products(self.innovations(past))
        now = parent_weights(allowed[:, : self.variables], gram=gram).cpu().numpy()
        return replace(edges, weight=np.hstack([now, past - now @ past])[child, parent])

    def _fitted(self, child: Indices, parent: Indices, unclear: Mask) -> Edges:
        weight = listed_weights(child, parent, gram=torch.from_numpy(self.gram), ridge=_RIDGE)
        edges = Edges.of(parent, child, weight.numpy(), Kind.DIRECTED)
        edges.kind[unclear & (parent < self.variables)], edges.shape[:] = Kind.UNDECIDED, Shape.LINE
        terms = terms_of(child, parent, False, len(self.columns))
        return replace(edges, strength=self.search.strengths(terms))

    def _whole_order(self, order: Indices) -> Indices:
        return np.append(np.arange(self.variables, len(self.columns)), order)

    def _thinned(self, order: Indices) -> ScoredGraph:
        """A start from above: the terms that stand out in a regression on all earlier ones."""
        order, size = self._whole_order(order), len(self.columns)
        squares = inverse(_cholesky(self.gram[np.ix_(order, order)])).square_().numpy()
        earlier = (np.cumsum(squares, 0) - squares).clip(min=1e-300)
        large = (self.count - size) * squares > _LEAST_START_WEIGHT**2 * earlier
        back = order.argsort()
        chosen = np.tril(large, -1)[np.ix_(back, back)] & ~self.constraints.forbidden_edges
        child, parent = np.nonzero(chosen[: self.variables])
        nothing = np.zeros(len(child))
        found = ScoredGraph(order, child, parent, nothing > 0, nothing, np.zeros(size), back)
        return replace(found, outputs=np.ones(size, np.int64))


def _cholesky(gram: Array) -> Tensor:
    """In torch, since NumPy's threads would spin on beside those of the search that follows."""
    lower: Tensor = torch.linalg.cholesky(
        torch.from_numpy(gram + _RIDGE * len(gram) * np.eye(len(gram)))
    )
    return lower
