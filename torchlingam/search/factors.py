"""Hidden factors that enter many equations, found in turn with the graph.

Given the factors, the search is the usual one, on features from which they have been taken out.
Given the graph, they come from a factor analysis of its residuals. Both need only the Gram matrix.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from torchlingam.dag import Mask
from torchlingam.edges import Array
from torchlingam.likelihoods.sample import Sample
from torchlingam.ops.node_losses import NodeKind
from torchlingam.regression.curves import evaluate
from torchlingam.regression.factor_analysis import (
    Analysis,
    factor_analysis,
    sparser_rotations,
    varimax,
)
from torchlingam.regression.least_squares import centred_
from torchlingam.search.arrows import absent_gains
from torchlingam.search.families import Family, partialled, thinned
from torchlingam.search.likelihood import ScoredGraph, Search, edge_cost
from torchlingam.search.residuals import residual_weights
from torchlingam.search.rivals import Rival, rivals_of
from torchlingam.tuning import TUNING

MOST_FACTORS, VARIABLES_PER_FACTOR = 8, 3
# A full graph has soaked the factors up, so the first rounds admit only these partial correlations.
_FIRST_STRENGTHS = (0.99, 0.5, 0.35, 0.25, 0.18, 0.12, 0.08)
_MOST_ROUNDS, _INNER_ROUNDS, _RESTART_VARIABLES = 6, 3, 300
_CURVED_ROWS = 2000
_EXACT = 1e-10  # a residual variance that is only rounding


@dataclass(frozen=True)
class Factors:
    plain: Search  # with none
    found: ScoredGraph
    weights: csr_array  # from the features to the residuals that were analysed
    analysis: Analysis

    @property
    def count(self) -> int:
        return int(self.analysis.loadings.shape[1])

    @cached_property
    def _posterior(self) -> tuple[Tensor, Tensor]:
        """The weights on the features that give their mean, and a root of their covariance."""
        scores, spread = self.analysis.posterior()
        return torch.from_numpy(scores @ self.weights), torch.from_numpy(np.linalg.cholesky(spread))

    @cached_property
    def _pulls(self) -> Tensor:
        """Each feature's slopes on them, in each set of rows."""
        reading, root = self._posterior
        crossed = self.plain.family.grams @ reading.T
        return torch.linalg.solve(reading @ crossed + root @ root.T, crossed.mT).mT

    def _cleaned(self, grams: Tensor) -> Tensor:
        (reading, root), pull = self._posterior, self._pulls
        crossed = grams @ reading.T
        half = crossed - pull @ (reading @ crossed + root @ root.T) / 2
        return grams.baddbmm(torch.cat([half, pull], -1), torch.cat([pull, half], -1).mT, alpha=-1)

    @cached_property
    def family(self) -> Family:
        """Whose Gram matrices are given the factors, and whose rows are not yet."""
        family = self.plain.family
        sampled = None if family.sample_grams is None else self._cleaned(family.sample_grams)
        return replace(family, grams=self._cleaned(family.grams), sample_grams=sampled, factor=None)

    def draws(self, features: Tensor) -> Tensor:
        """From their posterior. Its mean alone would leave the residuals negatively correlated."""
        (reading, root), generator = self._posterior, torch.Generator().manual_seed(0)
        shape = self.count, features.shape[1]
        noise = root @ torch.randn(shape, generator=generator, dtype=root.dtype, device="cpu")
        return reading.to(features) @ features[: reading.shape[1]] + noise.to(features)

    def drawn_for(self, sample: Sample) -> Sample:
        bases = self.plain.family.bases
        features = evaluate(bases, sample.columns) if bases else sample.columns.clone()
        return replace(sample, hidden=self.draws(centred_(features, sample.groups)))

    @cached_property
    def search(self) -> Search:
        data = self.family.data
        data = partialled(data, self._pulls[0].to(data.features), self.draws(data.features))
        return replace(self.plain, family=replace(self.family, data=data))

    @cached_property
    def cost(self) -> float:
        """The Gaussian one, which is exact. Draws blur sharp noise, so a search's score is not."""
        family, (reading, root) = self.family, self._posterior
        moments = reading @ self.plain.family.grams[0] @ reading.T + root @ root.T
        divergence = (moments.trace() - self.count - 2 * root.diagonal().log().sum()) / 2
        # A loading that is near zero need not be paid for, but which ones those are must be.
        gains = family.count * varimax(self.analysis.scaled) ** 2 / 2
        price = np.minimum(gains + 1.5, family.parameter_penalty).sum()
        return gaussian_cost(family, self.found) + family.count * float(divergence) + float(price)

    @cached_property
    def breadths(self) -> Array:
        """About how many equations each enters. One that stands in for a few edges enters few."""
        squares = varimax(self.analysis.scaled) ** 2
        return np.asarray(squares.sum(0) ** 2 / (squares**2).sum(0))

    def loadings(self) -> Array:
        """As users see them: (variables, factors), simple, mostly positive and largest first."""
        loadings, explained = varimax(self.analysis.loadings), _explained(self.plain.family)
        loadings = (loadings * np.sign(loadings.sum(0)))[:, np.argsort(-(loadings**2).sum(0))]
        return np.asarray(np.eye(len(explained))[:, explained] @ loadings)

    def may_be_effects(self) -> bool:
        """Whether they move a discrete variable that is known to come early, such as a treatment.

        One that it moves would look the same, and allowing for that would hide its effects.
        """
        family, early = self.plain.family, self.plain.constraints.implied_order().any(0)
        early = early & (family.data.layout().likelihood == NodeKind.LEVELS)
        squares = (self.analysis.scaled[early[_explained(family)]] ** 2).sum(1) * family.count
        return bool((squares / 2 > self.count * edge_cost(family.count, len(early))).any())

    def saves(self, other: "Factors") -> float:
        """Edges, for each further factor."""
        fewer = len(other.found.child) - len(self.found.child)
        return fewer / max(self.count - other.count, 1)

    def less_one(self) -> "Factors":
        kept = np.delete(varimax(self.analysis.scaled), self.breadths.argmin(), 1)
        loadings = kept * np.sqrt(self.analysis.noise)[:, None]
        return replace(self, analysis=self.analysis._replace(loadings=loadings))


def gaussian_cost(family: Family, found: ScoredGraph) -> float:
    """The rows in which an experiment set a variable do not count for it."""
    weights, row_set = _weights(family, found), family.data.layout().row_set[_explained(family)]
    variances = np.empty(len(row_set))
    for number, gram in enumerate(family.grams.numpy()):
        own = weights if len(family.grams) == 1 else weights[np.flatnonzero(row_set == number)]
        variances[row_set == number] = own.multiply(own @ gram).sum(1).clip(min=1e-300)
    penalty = (weights.nnz - weights.shape[0]) * family.parameter_penalty
    penalty += len(found.child) * math.log(len(found.order))
    return float(family.count / 2 * np.log(variances) @ np.take(family.shares, row_set) + penalty)


def may_have_factors(search: Search, found: ScoredGraph) -> bool:
    """Whether the weak edges, and those that were too weak, cost half of what a factor would."""
    family, explained = search.family, _explained(search.family)
    discrete = family.data.layout().likelihood == NodeKind.LEVELS  # whose noise is not added
    if explained.sum() < max(
        2 * VARIABLES_PER_FACTOR, TUNING.variables_per_discrete * discrete.sum()
    ):
        return False
    strengths, gains = search.strengths(found.terms()), absent_gains(search, found)
    place, penalty = found.order.argsort(), edge_cost(family.count, len(found.order))
    absent = (place < place[:, None]) & explained & ~search.constraints.forbidden_edges
    absent[found.child, found.parent] = False
    excess = max(gains.sum(where=absent) - absent.sum() / 2, 0)
    if family.warped:  # what curves leave grows with the rows too, but stays faint
        excess *= min(_CURVED_ROWS / family.count, 1)
    weak, size = (strengths < TUNING.weak_edge) & explained[found.parent], explained.sum()
    spent = excess + penalty * weak.sum()
    return bool(spent > size * family.parameter_penalty / 2)


def best_factors(search: Search, plain: ScoredGraph) -> tuple[Factors | None, list[Rival]]:
    """None unless they beat the `plain` graph. With the graphs that lost to the winner."""
    if not may_have_factors(search, plain):
        return None, []
    whole, rows, most = search, search.family.data.features.shape[1], TUNING.rough_factor_rows
    if rows > 2 * most and NodeKind.LEVELS in search.family.data.layout().likelihood:
        search = replace(search, family=thinned(search.family, rows // most))
    options: list[Factors] = []
    own, least, count = None, gaussian_cost(search.family, plain), 1
    while count <= MOST_FACTORS:
        if own is None and (
            first := analysed(search, _strongest(search, _FIRST_STRENGTHS[1]), None, MOST_FACTORS)
        ):
            count = max(count, int((first.breadths > TUNING.sure_breadth).sum()))
        if (own := _annealed(search, own, count)) is None:
            break
        options.append(own)
        costs = [least, *(each.cost for each in options)]
        # One more may help only together with the next, so two in a row must fail.
        if own.count < count or np.argmin(costs) < len(costs) - 2:
            break
        count += 1
    own = options[-1] if options else None
    while own and own.count > 1 and own.breadths.min() < TUNING.sure_breadth:
        if own.count < min(options, key=lambda each: each.cost).count:
            break
        own = settled(own.less_one())
        options += filter(None, [own])
    best = _cheapest(options)
    if best:
        # A wrong early edge can trap the search, and another start often lacks it.
        count = best.count
        starts = (None, count, 0), (None, count, 2), (None, max(count - 1, 1), 3), (best, count, 2)
        for start in starts[: None if len(plain.order) <= _RESTART_VARIABLES else 1]:
            options += filter(None, [_annealed(search, *start)])
        # Those that neither pay nor reach far stand in for loops or links, and so would any more.
        if all(o.cost >= least and o.breadths.max() <= TUNING.least_breadth for o in options):
            return None, []
        options.append(best := _exchanged(min(options, key=lambda each: each.cost)))
        # What trapped the first start may have hidden more of them.
        for _ in range(best.count, MOST_FACTORS):
            # The second start keeps the middling edges, whose absence would drown a faint factor.
            more = _cheapest(_annealed(search, best, best.count + 1, skipped) for skipped in (2, 4))
            if not more or more.cost >= best.cost:
                break
            options.append(best := _exchanged(more))
        while best and best.count > 1 and best.breadths.min() <= TUNING.least_breadth:
            best = settled(best.less_one())
            options += filter(None, [best])
        broad = [each for each in options if each.breadths.min() > TUNING.least_breadth]
        if best := _cheapest(broad):
            broad += [each for each in options if each.saves(best) > TUNING.most_local_edges]
            best = min(broad, key=lambda each: each.cost)
    best = best and settled(replace(best, plain=whole), _RESTART_VARIABLES // len(plain.order))
    best = best if best and best.cost < least and not best.may_be_effects() else None
    endings = [(plain, least), *((each.found, each.cost) for each in options)]
    scale = TUNING.rival_edges * edge_cost(search.family.count, len(plain.order))
    return best, rivals_of((best.found, best.cost) if best else endings[0], endings, scale)


def _cheapest(options: Iterable[Factors | None]) -> Factors | None:
    return min(filter(None, options), key=lambda each: each.cost, default=None)


def _exchanged(best: Factors) -> Factors:
    """Like the restarts, it is left out among hundreds of variables, for its time."""
    for _ in range(_MOST_ROUNDS * (len(best.analysis.noise) <= _RESTART_VARIABLES)):
        tried = filter(None, map(settled, _exchanges(best)))
        if not (better := next((each for each in tried if each.cost < best.cost - 1), None)):
            break
        best = better
    return best


def _exchanges(own: Factors) -> Iterator[Factors]:
    explained, family = _explained(own.family), own.plain.family
    weights, lines = own.weights.toarray(), family.data.layout().first[explained]
    penalty = edge_cost(family.count, len(explained)) / family.count
    for moved in islice(sparser_rotations(weights, lines, own.analysis, penalty), TUNING.exchanges):
        analysis = factor_analysis(moved @ family.grams[0].numpy() @ moved.T, math.inf, own.count)
        yield replace(own, weights=csr_array(moved), analysis=analysis)


def _strongest(search: Search, strength: float) -> ScoredGraph:
    floors = np.full(len(search.family.data.nodes), -math.log1p(-(strength**2)) / 2)
    return replace(search, floors=floors).best()


def _annealed(search: Search, own: Factors | None, count: int, skipped: int = 1) -> Factors | None:
    for strength in _FIRST_STRENGTHS[skipped:]:
        own = analysed(search, _strongest(own.search if own else search, strength), own, count)
    return own and settled(own)


def of_given(search: Search, found: ScoredGraph) -> Factors | None:
    """For a graph that stays."""
    own = None
    options: list[Factors] = []
    for count in range(1, MOST_FACTORS + 1):
        for _ in range(_MOST_ROUNDS):
            own = analysed(search, found, own, count)
        if own is None or own.count < count or (options and own.cost > options[-1].cost):
            break
        options.append(own)
    return options[-1] if options else None


def under_curves(search: Search, found: ScoredGraph, count: int, least: Array) -> Factors | None:
    """The contest again, for a search whose sample has draws of linear factors.

    `least` are the floors for it, so that neither side lacks edges that would pay.
    """
    if _explained(search.family).sum() < TUNING.least_curved_variables:
        return None
    assert search.family.whole is not None
    whole = replace(search, family=search.family.whole)
    weights = _weights(search.family, found)
    covariance = weights @ (weights @ whole.family.grams[0].numpy()).T
    analysis = factor_analysis(covariance, whole.family.count, count)
    if not analysis.loadings.size or not (
        best := settled(Factors(whole, found, weights, analysis))
    ):
        return None
    free = replace(best, plain=replace(whole, floors=least))
    free = replace(free, found=free.search.at(best.found.order, margins=False))
    without = free.plain.best(free.found)
    rival, saved = gaussian_cost(whole.family, without), len(without.child) - len(free.found.child)
    if saved > TUNING.most_local_edges * best.count:
        # So many curves also gain from a factor's shape, which its Gaussian cost leaves out.
        rival += saved * edge_cost(whole.family.count, len(found.order))
    return best if free.cost < rival and not best.may_be_effects() else None


def settled(best: Factors, restarts: int = 0) -> Factors | None:
    for _ in range(_MOST_ROUNDS):
        last, found = best.found, best.search.best(best.found.order, restarts)
        if (new := analysed(best.plain, found, best, best.count)) is None:
            return None
        best = new
        if np.array_equal(found.parents(), last.parents()):
            break
    return best


def _explained(family: Family) -> Mask:
    return np.asarray(family.data.layout().likelihood != NodeKind.CONTEXT)


def _weights(family: Family, found: ScoredGraph) -> csr_array:
    weights, explained = residual_weights(family, found), _explained(family)
    return weights if explained.all() else weights[np.flatnonzero(explained)]


def analysed(search: Search, found: ScoredGraph, last: Any, most: int) -> Factors | None:
    """The factors of a graph's residuals, from the `last` ones if there are some."""
    family = search.family
    most = min(most, _explained(family).sum() // VARIABLES_PER_FACTOR)
    for _ in range(_INNER_ROUNDS):
        weights = _weights(last.family if last else family, found)
        covariance = weights @ (weights @ family.grams[0].numpy()).T
        if not covariance.diagonal().min() > _EXACT:
            return None
        analysis = factor_analysis(covariance, family.count, most, last and last.analysis)
        if not analysis.loadings.size:
            return None
        last = Factors(search, found, weights, analysis)
    return last
