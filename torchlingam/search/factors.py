"""Hidden factors that enter many equations: a graph with them, and what it costs.

Given the factors, the search is the usual one, on features from which they have been taken out.
Given the graph, they come from a factor analysis of its residuals.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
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
from torchlingam.regression.factor import mean_products
from torchlingam.regression.factor_analysis import (
    CHOICE_PRICE,
    EVERY,
    Analysis,
    factor_analysis,
    loaded_variables,
    varimax,
)
from torchlingam.regression.least_squares import centred_
from torchlingam.regression.unmixing import leaks, negentropy
from torchlingam.search.families import Family, partialled
from torchlingam.search.likelihood import ScoredGraph, Search, edge_cost
from torchlingam.search.regimes import Regimes
from torchlingam.search.residuals import applied, residual_weights
from torchlingam.tuning import TUNING

VARIABLES_PER_FACTOR, INNER_ROUNDS = 3, 3
# More would leave a short, wide table no noise. Studies of gene expression allow for about as many.
_ROWS_PER_FACTOR = 5
_MOST_FACTORS = 64
_SHAPE_ROWS = 5000  # enough for a noise's shape
# `wide_factors`: among more, the covariance tells graphs apart, and one start is enough. The cost
# then leaves out the noises' shapes, whose time grows with the variables' cube.
WIDE_VARIABLES = 300
_MOST_MEASURED = 2 / 3
# A loading's, at 100 rows. On fewer, a cheaper factor would sum up the edges too faint to show.
_LEAST_PRICE = math.log(100) / 2
_EXACT = 1e-14  # a residual variance that is only rounding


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
        """In each regime: the features' weights for their mean, and a root of their covariance."""
        family = self.plain.family
        scores, spread = self.analysis.posterior(family.regimes.free[:, explained_nodes(family)])
        reading = np.stack([own @ self.weights for own in scores])
        return torch.from_numpy(reading), torch.from_numpy(np.linalg.cholesky(spread))

    def _moments_in(self, regimes: Regimes) -> tuple[Tensor, Tensor]:
        """In each set of rows: their mean products with the features, and with each other."""
        reading, root = self._posterior
        crossed = regimes.sums @ reading.mT
        own = reading @ crossed + regimes.shares[:, None, None] * root @ root.mT
        return regimes.in_each_set(crossed), regimes.in_each_set(own)

    @cached_property
    def _moments(self) -> tuple[Tensor, Tensor]:
        return self._moments_in(self.plain.family.regimes)

    @cached_property
    def _pulls(self) -> Tensor:
        """Each feature's slopes on them, in each set of rows."""
        crossed, own = self._moments
        return torch.linalg.solve(own, crossed.mT).mT

    def _cleaned(self, grams: Tensor, crossed: Tensor, own: Tensor) -> Tensor:
        half = crossed - (pull := self._pulls) @ own / 2
        return grams.baddbmm(torch.cat([half, pull], -1), torch.cat([pull, half], -1).mT, alpha=-1)

    @cached_property
    def family(self) -> Family:
        """Whose Gram matrices are given the factors, and whose rows are not yet."""
        family = self.plain.family
        if (sampled := family.sample_grams) is not None:
            sampled = self._cleaned(sampled, *self._moments_in(family.sample_regimes))
        grams = self._cleaned(family.grams, *self._moments)
        return replace(family, grams=grams, sample_grams=sampled, factor=None)

    def draws(self, features: Tensor, masks: Tensor) -> Tensor:
        """From their posterior. Its mean alone would leave the residuals negatively correlated."""
        (reading, root), generator = self._posterior, torch.Generator().manual_seed(0)
        shape = self.count, features.shape[1]
        noise = root @ torch.randn(shape, generator=generator, dtype=root.dtype, device="cpu")
        draws = reading.to(features) @ features[: reading.shape[-1]] + noise.to(features)
        if not len(masks):
            return draws[0]
        return draws.gather(0, self.plain.family.regimes.of_rows(masks).expand(1, *shape))[0]

    def drawn_for(self, sample: Sample) -> Sample:
        bases = self.plain.family.bases
        features = evaluate(bases, sample.columns) if bases else sample.columns.clone()
        masks = sample.row_sets()[1][1:]
        return replace(sample, hidden=self.draws(centred_(features, sample.groups), masks))

    @cached_property
    def search(self) -> Search:
        data = self.family.data
        draws = self.draws(data.features, data.masks)
        data = partialled(data, self._pulls[0].to(data.features), draws)
        return replace(self.plain, family=replace(self.family, data=data))

    @cached_property
    def _simple(self) -> Analysis:
        """After a varimax rotation."""
        roots = np.sqrt(self.analysis.noise)[:, None]
        return self.analysis._replace(loadings=varimax(self.analysis.scaled) * roots)

    @cached_property
    def cost(self) -> float:
        """As `plain_cost`. A search's own score will not do, since draws blur sharp noise."""
        family, shares = self.family, self.plain.family.regimes.shares
        volume = shares @ self._posterior[1].diagonal(0, 1, 2).log().sum(1)
        divergence = (self._moments[1][0].trace() - self.count) / 2 - volume
        # A loading that is near zero need not be paid for, but which ones those are must be.
        gains = family.count * self._simple.scaled**2 / 2
        broad = np.minimum(gains + CHOICE_PRICE, max(family.parameter_penalty, _LEAST_PRICE))
        as_edges = np.minimum(gains, edge_cost(family.count, len(gains)))
        price = np.minimum(broad.sum(0), as_edges.sum(0)).sum()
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
        loadings, explained = varimax(self.analysis.loadings), explained_nodes(self.plain.family)
        loadings = (loadings * np.sign(loadings.sum(0)))[:, np.argsort(-(loadings**2).sum(0))]
        return np.asarray(np.eye(len(explained))[:, explained] @ loadings)

    def may_be_effects(self) -> bool:
        """Whether they move a discrete variable that is known to come early, such as a treatment.

        One that it moves would look the same, and allowing for that would hide its effects.
        """
        family, early = self.plain.family, self.plain.constraints.implied_order().any(0)
        early = early & (family.data.layout().likelihood == NodeKind.LEVELS)
        squares = (self.analysis.scaled[early[explained_nodes(family)]] ** 2).sum(1) * family.count
        return bool((squares / 2 > self.count * edge_cost(family.count, len(early))).any())

    def saves(self, other: "Factors") -> float:
        """Edges, for each further factor."""
        fewer = len(other.found.child) - len(self.found.child)
        return fewer / max(self.count - other.count, 1)

    def fewer(self) -> "Factors":
        """Less the narrowest; or of many that only stand in for edges, all but two."""
        count = max((self.breadths <= TUNING.least_breadth).sum() - 2, 1)
        loadings = np.delete(self._simple.loadings, self.breadths.argsort(kind="stable")[:count], 1)
        return replace(self, analysis=self.analysis._replace(loadings=loadings))

    def unmixed(self) -> "Factors":
        """With less of the other noises in each residual. No graph has these weights."""
        family, weights = self.plain.family, self.weights.toarray()
        leaked = leaks(_residuals(family, self.weights), self.analysis, _shaped(family))
        return self.with_weights(weights - leaked @ self.weights, self.analysis)

    def with_weights(self, weights: Array, start: Analysis | None = None) -> "Factors":
        covariance = residual_covariance(self.plain.family, sparse := csr_array(weights))
        analysis = factor_analysis(covariance, math.inf, self.count, start, self.analysis.among)
        return replace(self, weights=sparse, analysis=analysis)


def residual_covariance(family: Family, weights: csr_array) -> Array:
    """Of each pair, over the rows in which neither was set."""
    regimes = family.regimes
    if family.factor is not None:  # a wide table's is far narrower than its Gram matrix
        return mean_products(torch.from_numpy(weights @ family.factor.numpy()), 1).numpy()
    parts = [applied(weights, applied(weights, own).T.contiguous()).numpy() for own in regimes.sums]
    if len(parts) == 1:
        return np.asarray(parts[0])
    free = 1.0 * regimes.free[:, explained_nodes(family)]
    shares = free.T * regimes.shares.numpy() @ free
    return np.asarray(np.einsum("ri,rj,rij->ij", free, free, parts) / shares.clip(min=1e-6))


def _residuals(family: Family, weights: csr_array) -> Tensor:
    """With zeros where a variable was set."""
    data = family.data
    residuals = applied(weights, data.features[:, :_SHAPE_ROWS]).float()
    if len(data.masks):
        residuals *= data.unset(np.flatnonzero(explained_nodes(family)), _SHAPE_ROWS)
    return residuals


def _shaped(family: Family) -> Mask:
    """A level's noise is not added, and an experiment's rows are not the noise's."""
    nodes = family.data.layout()
    shaped = (nodes.likelihood != NodeKind.LEVELS) & (nodes.row_set == 0)
    return np.asarray(shaped[explained_nodes(family)])


def _shape_gain(family: Family, weights: csr_array, analysis: Analysis | None = None) -> float:
    # The zeros of a set variable would pass for a shape.
    if len(family.data.masks) or len(family.data.nodes) > WIDE_VARIABLES:
        return 0
    residuals = _residuals(family, weights)
    rows = residuals.shape[1] * family.sample_count / family.data.features.shape[1]
    return TUNING.shape_share * rows * negentropy(residuals, analysis, _shaped(family))


def plain_cost(family: Family, found: ScoredGraph) -> float:
    """The Gaussian one, less a share of what the noises' shapes gain."""
    return gaussian_cost(family, found) - _shape_gain(family, explained_weights(family, found))


def gaussian_cost(family: Family, found: ScoredGraph) -> float:
    """The rows in which an experiment set a variable do not count for it."""
    weights = explained_weights(family, found)
    row_set = family.data.layout().row_set[explained_nodes(family)]
    variances = np.empty(len(row_set))
    for number, gram in enumerate(family.grams.numpy()):
        own = weights if len(family.grams) == 1 else weights[np.flatnonzero(row_set == number)]
        variances[row_set == number] = own.multiply(own @ gram).sum(1).clip(min=1e-300)
    penalty = (weights.nnz - weights.shape[0]) * family.parameter_penalty
    penalty += len(found.child) * math.log(len(found.order))
    return float(family.count / 2 * np.log(variances) @ np.take(family.shares, row_set) + penalty)


def explained_nodes(family: Family) -> Mask:
    return np.asarray(family.data.layout().likelihood != NodeKind.CONTEXT)


def explained_weights(family: Family, found: ScoredGraph) -> csr_array:
    weights, explained = residual_weights(family, found), explained_nodes(family)
    return weights if explained.all() else weights[np.flatnonzero(explained)]


def most_factors(family: Family) -> int:
    by_variables = int(explained_nodes(family).sum()) // VARIABLES_PER_FACTOR
    return min(_MOST_FACTORS, by_variables, max(int(family.count) // _ROWS_PER_FACTOR, 1))


def analysed(
    search: Search,
    found: ScoredGraph,
    last: Any,
    most: int,
    rounds: int = INNER_ROUNDS,
    local: bool = False,
) -> Factors | None:
    """The factors of a graph's residuals, from the `last` ones if there are some.

    `local` ones may move only the `loaded_variables`.
    """
    family = search.family
    most = min(most, most_factors(family))
    for _ in range(rounds):
        weights = explained_weights(last.family if last else family, found)
        covariance = residual_covariance(family, weights)
        if not covariance.diagonal().min() > _EXACT:
            return None
        among = loaded_variables(covariance, family.count, most) if local and not last else EVERY
        analysis = factor_analysis(covariance, family.count, most, last and last.analysis, among)
        if not analysis.loadings.size:
            return None
        last = Factors(search, found, weights, analysis)
    return last
