"""Hidden factors that enter many equations, found in turn with the graph.

Given the factors, the search is the usual one, on features from which they have been taken out.
Given the graph, they come from a factor analysis of its residuals. The two would bear each other
out, however wrong, so the noises' shapes correct the residuals in between.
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
from torchlingam.regression.unmixing import leaks, negentropy
from torchlingam.search.arrows import absent_gains
from torchlingam.search.families import Family, partialled, thinned
from torchlingam.search.likelihood import ScoredGraph, Search, edge_cost
from torchlingam.search.residuals import applied, residual_weights
from torchlingam.search.rivals import Rival, rivals_of
from torchlingam.tuning import TUNING

MOST_FACTORS, VARIABLES_PER_FACTOR = 8, 3
# A full graph has soaked the factors up, so the first rounds admit only these partial correlations.
_FIRST_STRENGTHS = (0.99, 0.5, 0.35, 0.25, 0.18, 0.12, 0.08)
_MOST_ROUNDS, _INNER_ROUNDS, _RESTART_VARIABLES = 6, 3, 300
_CURVED_ROWS, _SHAPE_ROWS = 2000, 5000
_MOST_MEASURED = 2 / 3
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
    def _simple(self) -> Analysis:
        """After a varimax rotation."""
        roots = np.sqrt(self.analysis.noise)[:, None]
        return self.analysis._replace(loadings=varimax(self.analysis.scaled) * roots)

    @cached_property
    def cost(self) -> float:
        """As `plain_cost`. A search's own score will not do, since draws blur sharp noise."""
        family, (reading, root) = self.family, self._posterior
        moments = reading @ self.plain.family.grams[0] @ reading.T + root @ root.T
        divergence = (moments.trace() - self.count - 2 * root.diagonal().log().sum()) / 2
        # A loading that is near zero need not be paid for, but which ones those are must be.
        gains = family.count * self._simple.scaled**2 / 2
        price = np.minimum(gains + 1.5, family.parameter_penalty).sum()
        gaussian = gaussian_cost(family, self.found) + family.count * divergence + price
        return float(gaussian - _shape_gain(self.plain.family, self.weights, self._simple))

    @cached_property
    def breadths(self) -> Array:
        """About how many equations each enters. One that stands in for a few edges enters few."""
        squares = self._simple.scaled**2
        shares = squares / (1 + squares.sum(1, keepdims=True))
        # One that a single variable mostly measures is that variable, with its edges for loadings.
        copies = squares.max(0) > _MOST_MEASURED * squares.sum(0)
        return np.where(copies, 1, shares.sum(0) ** 2 / (shares**2).sum(0))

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
        loadings = np.delete(self._simple.loadings, self.breadths.argmin(), 1)
        return replace(self, analysis=self.analysis._replace(loadings=loadings))

    def unmixed(self) -> "Factors":
        """With less of the other noises in each residual. No graph has these weights."""
        family, weights = self.plain.family, self.weights.toarray()
        leaked = leaks(_residuals(family, self.weights), self.analysis, _shaped(family))
        return self.with_weights(weights - leaked @ weights, self.analysis)

    def with_weights(self, weights: Array, start: Analysis | None = None) -> "Factors":
        covariance = weights @ self.plain.family.grams[0].numpy() @ weights.T
        analysis = factor_analysis(covariance, math.inf, self.count, start)
        return replace(self, weights=csr_array(weights), analysis=analysis)


def _residuals(family: Family, weights: csr_array) -> Tensor:
    return applied(weights, family.data.features[:, :_SHAPE_ROWS]).float()


def _shaped(family: Family) -> Mask:
    """A level's noise is not added, and an experiment's rows are not the noise's."""
    nodes = family.data.layout()
    shaped = (nodes.likelihood != NodeKind.LEVELS) & (nodes.row_set == 0)
    return np.asarray(shaped[_explained(family)])


def _shape_gain(family: Family, weights: csr_array, analysis: Analysis | None = None) -> float:
    residuals = _residuals(family, weights)
    rows = residuals.shape[1] * family.sample_count / family.data.features.shape[1]
    return TUNING.shape_share * rows * negentropy(residuals, analysis, _shaped(family))


def plain_cost(family: Family, found: ScoredGraph) -> float:
    """The Gaussian one, less a share of what the noises' shapes gain."""
    return gaussian_cost(family, found) - _shape_gain(family, _weights(family, found))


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
    own, least, count = None, plain_cost(search.family, plain), 1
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
        starts = (None, 0, False), (None, 2, True), (None, 1, True), (best, 2, False)
        for start, at, unmix in starts[: None if len(plain.order) <= _RESTART_VARIABLES else 1]:
            options += filter(None, [_annealed(search, start, best.count, at, unmix)])
        # Those that neither pay nor reach far stand in for loops or links, and so would any more.
        if all(o.cost >= least and o.breadths.max() <= TUNING.least_breadth for o in options):
            return None, []
        options.append(best := _exchanged(min(options, key=lambda each: each.cost)))
        # What trapped the first start may have hidden more of them, or a better graph.
        for _ in range(MOST_FACTORS):
            # The second start keeps the middling edges, whose absence would drown a faint factor.
            ways = (count := min(best.count + 1, MOST_FACTORS), 2), (count, 4), (best.count, 3)
            more = _cheapest(_annealed(search, best, *way, unmix=False) for way in ways)
            if not more or more.cost > best.cost - 1:
                break
            options.append(best := _exchanged(more))
        while best.count > 1 and (breadth := best.breadths.min()) < TUNING.sure_breadth:
            options += filter(None, [fewer := settled(best.less_one())])
            if not fewer or (breadth > TUNING.least_breadth and fewer.cost > best.cost):
                break
            best = fewer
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
        yield own.with_weights(moved)


def _strongest(search: Search, strength: float) -> ScoredGraph:
    floors = np.full(len(search.family.data.nodes), -math.log1p(-(strength**2)) / 2)
    return replace(search, floors=floors).best()


def _annealed(
    search: Search, own: Factors | None, count: int, skipped: int = 1, unmix: bool = True
) -> Factors | None:
    """With `unmix` it needs half the rounds. Curves mislead that, so some starts go without."""
    for strength in _FIRST_STRENGTHS[skipped :: 1 + unmix]:
        found = _strongest(own.search if own else search, strength)
        own = analysed(search, found, own, count, 1 if unmix else _INNER_ROUNDS)
        own = own.unmixed() if own and unmix else own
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
    # Among lines, curves turn the residuals, and pass for a further factor.
    for step in (Factors.unmixed, Factors.less_one)[: best.count]:
        best = _cheapest([best, settled(step(best))]) or best
    free = replace(best, plain=replace(whole, floors=least))
    free = replace(free, found=free.search.at(best.found.order, margins=False))
    without = free.plain.best(free.found)
    rival, saved = plain_cost(whole.family, without), len(without.child) - len(free.found.child)
    if saved > TUNING.most_local_edges * best.count:
        # So many curves also gain from a factor's shape, which its Gaussian cost leaves out.
        rival += saved * edge_cost(whole.family.count, len(found.order))
    return _exchanged(best) if free.cost < rival and not best.may_be_effects() else None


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


def analysed(
    search: Search, found: ScoredGraph, last: Any, most: int, rounds: int = _INNER_ROUNDS
) -> Factors | None:
    """The factors of a graph's residuals, from the `last` ones if there are some."""
    family = search.family
    most = min(most, _explained(family).sum() // VARIABLES_PER_FACTOR)
    for _ in range(rounds):
        weights = _weights(last.family if last else family, found)
        covariance = weights @ (weights @ family.grams[0].numpy()).T
        if not covariance.diagonal().min() > _EXACT:
            return None
        analysis = factor_analysis(covariance, family.count, most, last and last.analysis)
        if not analysis.loadings.size:
            return None
        last = Factors(search, found, weights, analysis)
    return last
