"""The search for hidden factors, in turn with the graph.

The two would bear each other out, however wrong. So it admits strong edges first, lets the noises'
shapes correct the residuals in between, and starts several times.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.sparse.csgraph import connected_components

from torchlingam.edges import Array
from torchlingam.ops.node_losses import NodeKind
from torchlingam.regression.factor_analysis import (
    factor_analysis,
    loaded_variables,
    sparser_rotations,
)
from torchlingam.search.annealing import of_strong_edges
from torchlingam.search.factor_signs import has_room, knots, may_have_factors, skeleton
from torchlingam.search.factors import (
    INNER_ROUNDS,
    Factors,
    analysed,
    explained_nodes,
    explained_weights,
    most_factors,
    plain_cost,
    residual_covariance,
)
from torchlingam.search.families import thinned
from torchlingam.search.likelihood import ScoredGraph, Search, edge_cost
from torchlingam.search.noisy_causes import noisy_causes
from torchlingam.search.rivals import Rival, rivals_of
from torchlingam.tuning import TUNING

# A full graph has soaked the factors up, so the first rounds admit only these partial correlations.
_FIRST_STRENGTHS = (0.99, 0.5, 0.35, 0.25, 0.18, 0.12, 0.08)
_MOST_ROUNDS = 6
# Among more, one start that reads shapes is enough. One that does not finds too many factors.
_RESTART_VARIABLES = 300
# `factors_and_rows`: among more, the covariance tells graphs apart, and shapes wait for restarts.
_FEW_VARIABLES = 24
_MOST_LOCAL_SHARE = 0.5  # of the variables. With more in knots, one search among all is quicker.

Endings = tuple[Factors | None, list[Factors]]  # the best that may be kept, and all


def best_factors(search: Search, plain: ScoredGraph) -> tuple[Factors | None, list[Rival]]:
    """None unless they beat the `plain` graph. With the graphs that lost to the winner."""
    if not ((signs := may_have_factors(search, plain)) or knots(search, plain).any()):
        return None, []
    best, options = _local(rough := _rough(search), plain, None)
    if signs and (not best or may_have_factors(best.search, best.found)):
        broad, more = _broad(rough, plain)
        beside, further = _local(rough, plain, broad) if broad else (None, [])
        best, options = _cheapest([best, broad, beside]), options + more + further
    return _verdict(search, plain, best, options)


def overlooked_factors(search: Search, plain: ScoredGraph) -> tuple[Factors | None, list[Rival]]:
    """For a graph that wants loops or links. A strong factor of a few leaves no weak edge."""
    few = len(plain.order) <= _FEW_VARIABLES and has_room(search.family)
    if not few or may_have_factors(search, plain):
        return None, []
    return _verdict(search, plain, *_broad(_rough(search), plain))


def _rough(search: Search) -> Search:
    data = search.family.data
    most = TUNING.rough_factor_rows * (1 if NodeKind.LEVELS in data.layout().likelihood else 2)
    step = data.features.shape[1] // most
    return replace(search, family=thinned(search.family, step)) if step > 1 else search


def _local(search: Search, plain: ScoredGraph, broad: Factors | None) -> Endings:
    """One for each of the `knots` that any `broad` ones leave, and so on while others show."""
    options: list[Factors] = []
    given, found, count = (broad.search, broad.found, broad.count) if broad else (search, plain, 0)
    least = broad.cost if broad else plain_cost(search.family, plain)
    while (knotted := knots(given, found)).any():
        joined = skeleton(found.only(knotted))
        if (members := joined.sum(1) > 0).mean() > _MOST_LOCAL_SHARE:
            break
        count += connected_components(joined)[0] - (~members).sum()
        own = analysed(search, found.only(~knotted), broad, count, local=True)
        if not (own := own and settled(own)) or own.cost > least - 1:
            break
        options.append(own)
        given, found, count, least = own.search, own.found, own.count, own.cost
    own = _cheapest(options)
    while own and own.count > 1 and own.breadths.min() <= TUNING.least_breadth:
        own = settled(own.fewer())
        options += filter(None, [own])
    return _cheapest_broad(options), options


def _broad(search: Search, plain: ScoredGraph) -> Endings:
    options: list[Factors] = []
    own, least, count = None, plain_cost(search.family, plain), 1
    few = bool(explained_nodes(search.family).sum() <= _FEW_VARIABLES)
    again, room = len(plain.order) <= _RESTART_VARIABLES, most_factors(search.family)
    if first := analysed(search, _strongest(search, _FIRST_STRENGTHS[1]), None, room):
        count = max(count, int((first.breadths > TUNING.sure_breadth).sum()))
    # With no restarts, a first guess that fills the room needs a second turn to settle.
    while count <= room + (not again):
        if (own := _annealed(search, own, count, unmix=few or not again)) is None:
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
        own = settled(own.fewer())
        options += filter(None, [own])
    if best := _cheapest(options):
        # A wrong early edge can trap the search, and another start often lacks it.
        starts = (None, 0, False), (None, 2, True), (None, 1, True), (best, 2, False)
        for start, at, unmix in starts * again:
            options += filter(None, [_annealed(search, start, best.count, at, unmix)])
        # Those that neither pay nor reach far stand in for loops or links, and so would any more.
        # A dense graph's weak edges can also make the first guess far too many.
        near = [o for o in options if o.count <= best.count + 2]
        near = near if few else [min(near, key=lambda each: each.cost)]
        if all(o.cost >= least and o.breadths.max() <= TUNING.least_breadth for o in near):
            return None, []
        options.append(best := _exchanged(min(options, key=lambda each: each.cost)))
        # What trapped the first start may have hidden more of them, or a better graph.
        for _ in range(room * again):
            # The second start keeps the middling edges, whose absence would drown a faint factor.
            ways = (count := min(best.count + 1, room), 2), (count, 4), (best.count, 3)
            more = _cheapest(_annealed(search, best, *way, unmix=False) for way in ways)
            if not more or more.cost > best.cost - 1:
                break
            options.append(best := _exchanged(more))
        while best.count > 1 and (breadth := best.breadths.min()) < TUNING.sure_breadth:
            fewer = settled(best.fewer())
            if fewer and breadth <= TUNING.least_breadth:  # it stood in for edges of a wrong graph
                fewer = _cheapest([fewer, _annealed(search, fewer, fewer.count, 2, unmix=False)])
                fewer = fewer and _exchanged(fewer)
            options += filter(None, [fewer])
            if not fewer or (breadth > TUNING.least_breadth and fewer.cost > best.cost):
                break
            best = fewer
        best = _cheapest_broad(options)
    if best and again:
        best = settled(best, _RESTART_VARIABLES // len(plain.order))
    return best, options


def _cheapest_broad(options: list[Factors]) -> Factors | None:
    broad = [each for each in options if each.breadths.min() > TUNING.least_breadth]
    if best := _cheapest(broad):
        broad += [each for each in options if each.saves(best) > TUNING.most_local_edges]
    return _cheapest(broad)


def _verdict(
    search: Search, plain: ScoredGraph, best: Factors | None, options: list[Factors]
) -> tuple[Factors | None, list[Rival]]:
    if not options:
        return None, []
    if options[0].plain is not search:  # they read fewer rows
        options = [replace(each, plain=search) for each in options]
        best = best and settled(replace(best, plain=search))
    edge = edge_cost(search.family.count, len(plain.order))
    # Errors of measurement also give many weak edges, so each graph is credited with those.
    by_errors = edge * max(noisy_causes(search, plain).saving, 0)

    def ending(own: Factors) -> tuple[ScoredGraph, float]:
        saving = by_errors and edge * max(noisy_causes(own.search, own.found).saving, 0)
        return own.found, own.cost - saving

    endings = [(plain, plain_cost(search.family, plain) - by_errors), *map(ending, options)]
    if best and (kept := ending(best))[1] < endings[0][1] and not best.may_be_effects():
        return best, rivals_of(kept, endings, TUNING.rival_edges * edge)
    return None, rivals_of(endings[0], endings, TUNING.rival_edges * edge)


def _cheapest(options: Iterable[Factors | None]) -> Factors | None:
    return min(filter(None, options), key=lambda each: each.cost, default=None)


def _exchanged(best: Factors) -> Factors:
    for _ in range(_MOST_ROUNDS * (len(best.analysis.noise) <= _RESTART_VARIABLES)):
        tried = filter(None, map(settled, _exchanges(best)))
        if not (better := next((each for each in tried if each.cost < best.cost - 1), None)):
            break
        best = better
    return best


def _exchanges(own: Factors) -> Iterator[Factors]:
    explained, family = explained_nodes(own.family), own.plain.family
    weights, lines = own.weights.toarray(), family.data.layout().first[explained]
    penalty = edge_cost(family.count, len(explained)) / family.count
    for moved in islice(sparser_rotations(weights, lines, own.analysis, penalty), TUNING.exchanges):
        yield own.with_weights(moved)


def _strongest(search: Search, strength: float) -> ScoredGraph:
    known: dict[float, ScoredGraph] = vars(search).setdefault("_strongest", {})
    if strength not in known:  # several starts share their first graph
        known[strength] = of_strong_edges(search, strength).best()
    return known[strength]


def _annealed(
    search: Search, own: Factors | None, count: int, skipped: int = 1, unmix: bool = True
) -> Factors | None:
    """With `unmix` it needs half the rounds. Curves mislead that, so some starts go without."""
    for strength in _FIRST_STRENGTHS[skipped :: 1 + unmix]:
        found = _strongest(own.search if own else search, strength)
        own = analysed(search, found, own, count, 1 if unmix else INNER_ROUNDS)
        own = own.unmixed() if own and unmix else own
    return own and settled(own)


def of_given(search: Search, found: ScoredGraph) -> Factors | None:
    """For a graph that stays."""
    own = None
    options: list[Factors] = []
    for count in range(1, most_factors(search.family) + 1):
        for _ in range(_MOST_ROUNDS):
            own = analysed(search, found, own, count, local=True)
        if own is None or own.count < count or (options and own.cost > options[-1].cost):
            break
        options.append(own)
    return options[-1] if options else None


def under_curves(search: Search, found: ScoredGraph, count: int, least: Array) -> Factors | None:
    """The contest again, for a search whose sample has draws of linear factors.

    `least` are the floors for it, so that neither side lacks edges that would pay.
    """
    if explained_nodes(search.family).sum() < TUNING.least_curved_variables:
        return None
    assert search.family.whole is not None
    whole = replace(search, family=search.family.whole)
    weights = explained_weights(search.family, found)
    covariance = residual_covariance(whole.family, weights)
    among = loaded_variables(covariance, whole.family.count, count)
    analysis = factor_analysis(covariance, whole.family.count, count, among=among)
    if not analysis.loadings.size or not (
        best := settled(Factors(whole, found, weights, analysis))
    ):
        return None
    # Among lines, curves turn the residuals, and pass for a further factor.
    best = _cheapest([best, settled(best.unmixed())]) or best
    if best.count > 1:
        best = _cheapest([best, settled(best.fewer())]) or best
    free = replace(best, plain=replace(whole, floors=least))
    free = replace(free, found=free.search.at(best.found.order, margins=False))
    without = free.plain.best(free.found)
    rival, saved = plain_cost(whole.family, without), len(without.child) - len(free.found.child)
    if saved > TUNING.most_local_edges * best.count:
        # So many curves also gain from a factor's shape, of which its cost counts little.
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
