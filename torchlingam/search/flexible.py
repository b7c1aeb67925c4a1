"""The search under the flexible likelihood: curved means, changing spreads and warped scales."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from torchlingam.constraints import Constraints
from torchlingam.dag import Mask
from torchlingam.edges import Array, Indices
from torchlingam.likelihoods.coarse import LEAST_HEAP_SHARE
from torchlingam.likelihoods.kinds import recognised
from torchlingam.likelihoods.sample import MOST_DISTINCT_GROUPS, Sample
from torchlingam.ops.shapes import squashed
from torchlingam.regression.curves import Marginal, marginals
from torchlingam.regression.least_squares import group_means
from torchlingam.search.factors import gaussian_cost
from torchlingam.search.families import Family, feature_family
from torchlingam.search.likelihood import ScoredGraph, Search, edge_cost
from torchlingam.search.residuals import residuals_of
from torchlingam.tuning import TUNING

Scale = Callable[[Marginal], Array]

PILOT_ROWS = 5000
# It keeps so many of each group. With fewer, taking off their mean would blur the noise.
_GROUP_ROWS = 20

# A start with a feature for each variable in each group is tried if they fit in 270 MB.
_MOST_SLOPE_CELLS = 1 << 25

# Up to here it costs less to try every parent than to screen them.
_MOST_UNSCREENED_VARIABLES = 32

# Another order can also hide a loop or a hidden cause better, but seldom with so many curved edges.
_LEAST_CURVED_SHARE = 0.25
# A partial correlation of 0.14. Fainter edges seldom turn an order, and a factor brings hundreds.
_REORDER_FLOOR = 0.01

# In standard deviations: from almost a line to almost the plain logarithm.
_SHIFTS = 8 / 2.0 ** np.arange(0, 12.1, 0.25)[:, None, None]
_WARPED_AT_ONCE = 8  # columns, whose hundreds of trial warps then stay in cache


def _nearest_gaussian(stacked: Marginal, warps: list[Array]) -> Array:
    """Among the rows that are not at a floor or a ceiling, whose scores mean little."""
    options, shares = np.vstack([stacked.knots[None], *warps]), stacked.shares.copy()
    columns, sizes = np.arange(len(shares)), np.count_nonzero(shares, 1)
    for end in (0, sizes - 1):
        shares[columns, end] *= (shares[columns, end] < LEAST_HEAP_SHARE) | (sizes < 5)
    inner = stacked._replace(shares=shares / shares.sum(1, keepdims=True))
    scores = (stacked.scores - inner.mean(stacked.scores)[:, None]) * inner.shares
    # From their moments, since standardising hundreds of options would take most of the time.
    variances = inner.mean(options**2) - inner.mean(options) ** 2
    fits = np.einsum("ock,ck->oc", options, scores) / np.sqrt(variances.clip(min=1e-12))
    return np.asarray(options[fits.argmax(0), columns])


def _logarithms(x: Array) -> list[Array]:
    return [np.log(x - x[:, :1] + _SHIFTS), -np.log(x[:, -1:] - x + _SHIFTS)]


def _plain(stacked: Marginal) -> Array:
    return stacked.knots


def _logged(stacked: Marginal) -> Array:
    return _nearest_gaussian(stacked, _logarithms(stacked.knots))


def _johnson(stacked: Marginal) -> Array:
    """His three families (1949). Unlike ranks, they leave a column's modes apart."""
    up, down = _logarithms(x := stacked.knots)
    middles = [[np.interp(0, *own)] for own in zip(stacked.scores, x, strict=True)]
    heavy = np.arcsinh((x - middles) / _SHIFTS[8:29])
    return _nearest_gaussian(stacked, [up, down, up + down, heavy])


def _warps(scale: Scale, marginals: Mapping[int, Marginal]) -> dict[int, Array]:
    stacked, size = Marginal.stacked([*marginals.values()]), _WARPED_AT_ONCE
    blocks = (slice(at, at + size) for at in range(0, len(marginals), size))
    found = [scale(Marginal(*(part[some] for part in stacked))) for some in blocks]
    return dict(zip(marginals, np.vstack(found), strict=True))


def _at(search: Search, start: ScoredGraph | Indices, focus: Sequence[int] = ()) -> ScoredGraph:
    """The best parents for an order. Among many variables, one that leaves the mean alone is tried
    only if the residual's size follows it enough for half an edge's penalty."""
    family, nodes = search.family, search.family.data.layout()
    if (variables := len(nodes.first)) <= _MOST_UNSCREENED_VARIABLES:
        return search.at(start, margins=False)
    everything = np.ones((variables, variables), bool)
    found = search.at(start, False, focus, everything)
    if not nodes.spread_width.any():
        return found
    features = family.data.features
    sizes = squashed(residuals_of(search.family, found, features).float().abs_())
    owners = torch.from_numpy(np.repeat(range(variables), nodes.spread_width))
    spreads = features[nodes.spread_first[0] :][: len(owners)].float()
    squares = (spreads @ sizes.T / sizes.shape[1]).square().cpu()
    gains = squares.new_zeros(variables, variables).index_add_(0, owners, squares).numpy()
    weak = gains.T * family.count < edge_cost(family.count, variables)
    return search.at(found, False, focus, weak)


def _gain(search: Search, found: ScoredGraph) -> float:
    """Of its parents over none, which unlike a score is the same on any scale."""
    return float((search.alone() - found.scores).sum())


class Misfit(NamedTuple):
    gains: Array  # for each variable: of the flexible family over the straight one, a row
    found: ScoredGraph


class Choice(NamedTuple):
    scale: Scale
    start: ScoredGraph | Indices
    straight: bool = False  # whether the logarithm was all that lines lacked


class FlexibleProblem:
    """The sample's rows must be in a random order. `floors` is the least for each variable.

    In a wide table only the `screened` variables act through curves and are searched again, and
    the scale is plain. `best` makes the `choice`, unless it was given one.
    """

    def __init__(
        self, sample: Sample, constraints: Constraints, floors: Array, screened: Mask | None = None
    ) -> None:
        self.sample, self.constraints, self.floors = sample, constraints, floors
        self.screened = screened
        self.marginals = dict(enumerate(marginals(sample.unshifted, sample.nominal)))
        self.special = recognised(sample.columns, sample.nominal, sample.copies)
        self._searches: dict[Scale | None, Search] = {}
        self.choice: Choice | None = None
        # An offset would have to be taken off before a variable's own warp, too.
        self.scales: list[Scale] = (
            [_logged, _plain, _johnson] if sample.shifts is None else [_plain]
        )

    def search(self, scale: Scale | None = _plain) -> Search:
        """With no scale there are no curves or spreads."""
        if (search := self._searches.get(scale)) is None:
            warps = scale and _warps(scale, self.marginals)
            family = feature_family(
                self.sample,
                self.marginals,
                warps,
                TUNING.bandwidth,
                special=scale and self.special,
                bends=True if self.screened is None else self.screened,
            )
            search = Search(family, self.constraints, self.floors)
        elif search.floors is not self.floors:
            search = replace(search, floors=self.floors)
        if scale is not None:
            self._searches[scale] = search
        return search

    @cached_property
    def _pilot(self) -> "FlexibleProblem":
        """On fewer rows. A wrong order needs the more edges, the more rows there are."""
        return self.on_fewer(PILOT_ROWS)

    def on_fewer(self, rows: int) -> "FlexibleProblem":
        """Unless that saves little. Its bases stay those of all the rows."""
        sample, rows = self.sample, rows * self.sample.copies
        if (groups := sample.groups) is not None:
            least = groups.bincount().clamp(max=_GROUP_ROWS * sample.copies)
            while (groups[:rows].bincount(minlength=len(least)) < least).any():
                rows *= 2
        if sample.columns.shape[1] < 2 * rows:
            return self
        fewer, first = copy(self), torch.arange(rows, device=sample.columns.device)
        fewer.sample, fewer._searches = sample.part(first), {}
        return fewer

    def misfit(self, linear: ScoredGraph) -> Misfit:
        if self._pilot is not self:
            return self._pilot.misfit(linear)
        straight, curved = self.search(None), self.search()
        focus = [] if self.screened is None else np.flatnonzero(self.screened).tolist()
        found, lines = (
            _at(own, linear if focus else linear.order, focus) for own in (curved, straight)
        )
        gains = (curved.alone() - found.scores) - (straight.alone() - lines.scores)
        gains = gains if self.screened is None else np.where(self.screened, gains, 0)
        return Misfit(gains / self.sample.count, found)

    def _strong(self, scale: Scale) -> Search:
        """For no faint edges."""
        return replace(self.search(scale), floors=self.floors.clip(min=_REORDER_FLOOR))

    def _own_graph(self, order: Indices) -> ScoredGraph:
        """A quick search, from an order and from layers."""
        strong, size = self._strong(_plain), len(order)
        found = (strong.best(start, 0, np.ones((size, size), bool)) for start in (order, None))
        return min(found, key=lambda each: each.scores.sum())

    def or_shifted(self, order: Indices) -> "FlexibleProblem":
        """If curves fit better with the groups' means as offsets of measurement, like a batch's."""
        sample, groups = self.sample, self.sample.groups
        if groups is None or not groups.any() or sample.set_in or self.screened is not None:
            return self
        shifts = group_means(sample.columns, groups)
        shifts[[*sample.nominal, *self.special]] = 0
        shifted = FlexibleProblem(replace(sample, shifts=shifts), self.constraints, self.floors)
        own, other = self._pilot, shifted._pilot
        plain, moved = own._own_graph(order), other._own_graph(order)
        lead = _gain(other.search(), moved) - _gain(own.search(), plain)
        lead = lead / own.sample.count - TUNING.least_dependence * min(len(order), TUNING.corner)
        # Offsets rule out any other scale, so they must beat those too.
        return shifted if lead > 0 and lead > own.warping_gain(plain.order) else self

    def reordering_gain(self, order: Indices) -> float:
        """What curves gain a row in an order of their own.

        The means must gain it too, since a loop or a hidden cause passes for a changing spread.
        """
        search = self.search()
        before, after = (_at(search, each) for each in (order, self._own_graph(order).order))
        if after.whole.sum() < _LEAST_CURVED_SHARE * len(after.whole):
            return 0
        means = gaussian_cost(search.family, before) - gaussian_cost(search.family, after)
        return min(float(before.scores.sum() - after.scores.sum()), means) / self.sample.count

    def warping_gain(self, order: Indices) -> float:
        """What curves gain a row on the best scale. On the plain one, a child's warp stays."""
        later = np.ones((len(order),) * 2, bool)
        gains = {
            scale: self._gain_on(scale, self._strong(scale).at(order, False, (), later))
            for scale in self.scales
        }
        return max(gains.values()) - gains[_plain]

    def _gain_on(self, scale: Scale, found: ScoredGraph) -> float:
        handicap = TUNING.johnson_handicap * len(self.marginals) * (scale is _johnson)
        return _gain(self.search(scale), found) / self.sample.count - handicap

    def best(
        self, linear: ScoredGraph, misfit: Misfit, restarts: int
    ) -> tuple[Search, ScoredGraph]:
        least, self.floors = self.floors, self._floors(misfit, linear)
        if self.screened is not None:
            return (search := self.search()), search.again(linear, np.flatnonzero(self.screened))
        self._pilot.floors = self.floors
        scale, start, straight = self.choice = self.choice or self._pilot._chosen(linear)
        if straight:
            search = Search(self._warped_lines(scale, 0), self.constraints, least)
            return search, search.best(start, 4 * restarts)  # lines cost far less
        if self._pilot is not self:
            start, restarts = self._pilot.search(scale).best(start, restarts), 0
        return (search := self.search(scale)), search.best(start, restarts)

    def chosen_lines(self) -> Search | None:
        """On the scale that `best` chose, unless that is plain. None suits a count or a floor."""
        if self.choice is None or self.choice.scale is _plain or self.special:
            return None
        return Search(self._pilot._warped_lines(self.choice.scale, 0), self.constraints)

    def _warped_lines(self, scale: Scale, bandwidth: float) -> Family:
        warps = _warps(scale, self.marginals)
        return feature_family(self.sample, self.marginals, warps, bandwidth, bends=False)

    def _chosen(self, linear: ScoredGraph) -> Choice:
        # A linear order can be far out, so the search also starts from layers of its own.
        own, size, scales = self._with_own_slopes(), len(linear.order), self.scales
        # Among many, parents that bear only on a spread can wait for the last search.
        later = np.full((size, size), size > _MOST_UNSCREENED_VARIABLES)
        starts = (
            self.search(scales[0]).best(each, 0, later) for each in (linear.order, None, *own)
        )
        first = min(starts, key=lambda found: found.scores.sum())
        # Selecting parents afresh would lose those whose slopes cancel between the groups.
        options = [Choice(scale, first if own else first.order) for scale in scales]
        # A warp spoils a true line, and can turn it. So the plain scale gets the linear starts too.
        if _plain in scales:
            options += [Choice(_plain, linear.order), *(Choice(_plain, found) for found in own)]
        if _plain in scales and self.special:
            options.append(Choice(_plain, self.search().best(first, 2)))
        best = max(
            options, key=lambda c: self._gain_on(c.scale, _at(self.search(c.scale), c.start))
        )
        best = best._replace(start=first) if best is options[0] else best
        if best.scale is _logged and not self.special:  # Johnson's is too rough for lines
            found = _at(search := self.search(_logged), first)
            straight = replace(search, family=self._warped_lines(_logged, TUNING.bandwidth))
            left = _gain(search, found) - _gain(straight, _at(straight, found.order))
            if left < TUNING.least_misfit * self.sample.count * size:
                return Choice(_logged, found.order, straight=True)
        return best

    def _floors(self, misfit: Misfit, linear: ScoredGraph) -> Array:
        near = misfit.found.parents() | linear.parents() | np.eye(len(linear.order), dtype=bool)
        near |= near.T
        local = near @ misfit.gains.clip(min=0) / near.sum(1)
        return np.asarray(
            self.floors.clip(min=(TUNING.floor_share * local).clip(max=TUNING.most_floor))
        )

    def _with_own_slopes(self) -> list[ScoredGraph]:
        """The best linear graph in which slopes may differ between groups, if there are some."""
        sample, variables = self.sample, len(self.sample.columns)
        groups = 1 if sample.groups is None else int(sample.groups.max()) + 1
        slopes, rows = groups * variables, sample.columns.shape[1]
        if not 1 < groups <= MOST_DISTINCT_GROUPS or slopes * max(slopes, rows) > _MOST_SLOPE_CELLS:
            return []
        family = feature_family(sample, self.marginals, own_slopes=True)
        found = Search(family, self.constraints, self.floors).best()
        return [replace(found, whole=found.whole & np.isin(found.parent, list(sample.nominal)))]
