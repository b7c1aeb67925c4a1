"""Edges that only stand in for errors in the measurement of other causes.

A cause that is measured with error no longer screens off its own neighbours, so on enough rows they
all become parents. Its error adds to one variance and to no covariance. Taking a little off each
variance then brings many weights to zero at once, which chance does for one weight a variance.
"""

from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.sparse import csr_array

from torchlingam.edges import Array, Indices
from torchlingam.ops.node_losses import NodeKind
from torchlingam.search.families import Family
from torchlingam.search.likelihood import ScoredGraph, Search, edge_cost
from torchlingam.search.residuals import applied
from torchlingam.tuning import TUNING

_STEPS, _RIDGE = 14, 1e-11
_MOST_PARENTS = 32  # for time alone
# Of what the other variables leave of a variance, which is the most that error could be.
_MOST_ERROR, _LONGEST_STEP = 0.9, 0.25
# Only equations with so weak an edge are read, and fewer such edges than this could not pay.
_WEAK, _LEAST_WEAK_EDGES = 0.35, 3


class NoisyCauses(NamedTuple):
    saving: float  # in edges, less the price of the errors
    shares: Array  # of each edge's weight, that they explain

    @property
    def chance(self) -> float:
        return float(special.expit(self.saving - 1))

    @property
    def stand_ins(self) -> Array:
        """The chance that each edge is one."""
        return np.asarray(self.chance * np.interp(self.shares, TUNING.error_shares, (0, 0.98)))


class _Equations:
    """Of some children, as (children, most parents). Padding has no weight and no slope."""

    def __init__(self, family: Family, found: ScoredGraph, children: Indices) -> None:
        nodes, counts = family.data.layout(), np.bincount(found.child)[children]
        self.size, self.identity = len(found.order), np.eye(counts.max())
        self.penalty = edge_cost(family.count, self.size)
        inside = self.inside = np.arange(counts.max()) < counts[:, None]
        self.edges = found.child.searchsorted(children)[:, None] + inside.cumsum(1) - 1
        self.parents, row_set = found.parent[self.edges], nodes.row_set[children]
        ends = nodes.first[np.column_stack([self.parents, children])]
        grams = family.grams.numpy()[row_set[:, None, None], ends[..., None], ends[:, None]]
        among = np.where(inside[..., None] & inside[:, None], grams[:, :-1, :-1], self.identity)
        self.among, self.crossed = among + _RIDGE * self.identity, grams[:, :-1, -1] * inside
        precision = np.linalg.inv(self.among)
        explained = np.einsum("ci,cij,cj->c", self.crossed, precision, self.crossed)
        noise = (grams[:, -1, -1] - explained).clip(min=_RIDGE)
        inflation = precision.diagonal(0, 1, 2).clip(min=_RIDGE)
        rows = family.count * np.take(family.shares, row_set)
        self.standard_errors = np.sqrt(inflation * (noise / rows)[:, None])
        self.family, self.features, self.information = family, ends, rows / noise
        place = found.order.argsort()
        self.absent = (place < place[children, None]) & ~found.parents()[children]
        self.own_variances: Array = np.ones(self.size)
        np.minimum.at(self.own_variances, self.parents[inside], 1 / inflation[inside])
        np.minimum.at(self.own_variances, children, noise)

    def scores(self, errors: Array) -> tuple[Array, Array]:
        """The weights' z-scores with these variances taken off, and their slopes in each."""
        taken_off = self.identity * (errors[self.parents] * self.inside)[:, None]
        precision = np.linalg.inv(self.among - taken_off)
        weights = (precision @ self.crossed[..., None])[..., 0]
        slopes = precision * weights[:, None] / self.standard_errors[..., None]
        return weights / self.standard_errors, slopes

    def absent_gains(self, scores: Array) -> Array:
        """The most that an earlier variable would gain as one more parent, at these weights."""
        weights = np.column_stack([-scores * self.standard_errors, np.ones(len(scores))])
        borders = np.arange(len(weights) + 1) * weights.shape[1]
        sums = csr_array((weights.ravel(), self.features.ravel(), borders))
        shared = applied(sums, self.family.grams[0]).numpy()[:, self.family.data.layout().first]
        return np.asarray((shared**2 * self.absent).max(1) * self.information / 2)

    def by_variable(self, terms: Array) -> Array:
        return np.asarray(np.bincount(self.parents.ravel(), terms.sum(1).ravel(), self.size), float)

    def sparsest_errors(self) -> Array:
        """By reweighted least squares, for a loss that in the end is flat past the penalty."""
        errors, reach = 0 * self.own_variances, _LONGEST_STEP * self.own_variances
        for step in range(_STEPS):
            scores, slopes = self.scores(errors)
            heeded = slopes / (scores**2 + 2 * self.penalty)[..., None] ** (1 + 2 * step // _STEPS)
            pull, curvature = (self.by_variable(heeded * s) for s in (scores[..., None], slopes))
            errors -= (pull / curvature.clip(min=1e-100)).clip(-reach, reach)
            errors = errors.clip(0, _MOST_ERROR * self.own_variances)
        return errors


def noisy_causes(search: Search, found: ScoredGraph) -> NoisyCauses:
    size, shares = len(found.order), np.zeros(len(found.child))
    counts, curves = (np.bincount(found.child, own, size) for own in (None, found.whole))
    lines = (curves == 0) & (search.family.data.layout().likelihood != NodeKind.LEVELS)
    free = ~search.constraints.required_edges[found.child, found.parent]
    weak = (search.strengths(found.terms()) < _WEAK) & free
    weak &= (lines & (counts > 1) & (counts <= _MOST_PARENTS))[found.child]
    if weak.sum() < _LEAST_WEAK_EDGES:
        return NoisyCauses(-np.inf, shares)
    equations = _Equations(search.family, found, np.unique(found.child[weak]))
    errors, penalty = equations.sparsest_errors(), equations.penalty
    (plain, _), (scores, slopes) = equations.scores(0 * errors), equations.scores(errors)
    before, after = ((1 - own**2 / 2 / penalty).clip(min=0) for own in (plain, scores))
    # An error is paid for as far as it moves the weights that it brings to zero.
    moved = equations.by_variable(slopes**2 * (after > 0)[..., None]) * errors**2
    price = TUNING.error_price * (moved / 2 / penalty).clip(max=1).sum()
    read = equations.inside & free[equations.edges] & (plain != 0)
    # Among near copies, errors can also pass many true edges to one, but then a new one is wanted.
    read &= (equations.absent_gains(scores) < equations.absent_gains(plain) + penalty)[:, None]
    shares[equations.edges[read]] = 1 - np.abs(scores[read] / plain[read])
    others = ((scores - plain) ** 2 / 2 / penalty).clip(max=1)[read & (after == 0)]
    price += TUNING.moved_price * others.sum()
    return NoisyCauses(float((after - before)[read].sum() - price), shares)
