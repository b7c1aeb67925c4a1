"""The search for hidden factors, in turn with the graph.

The two would bear each other out, however wrong. So it starts from strong edges, several times,
and lets the noises' shapes correct the residuals in between.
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
    WIDE_VARIABLES,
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
# The first starts drop only the plain graph's edges under these.
_LOOSENED_STRENGTHS = (0.25, 0.35)
_MOST_ROUNDS = 6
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
    if not (_is_few(search) and has_room(search.family)) or may_have_factors(search, plain):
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
    options += _without_narrow(_cheapest(options))
    return _cheapest_broad(options), options


def _broad(search: Search, plain: ScoredGraph) -> Endings:
    least, room = plain_cost(search.family, plain), most_factors(search.family)
    few, wide = _is_few(search), len(plain.order) > WIDE_VARIABLES
    first = analysed(search, _strongest(search, _FIRST_STRENGTHS[1]), None, room)
    count = max(int((first.breadths > TUNING.sure_breadth).sum()), 1) if first else 1
    # These are cheap, and seldom all fail where there are factors, unless among few variables.
    starts = [] if wide else zip(_LOOSENED_STRENGTHS, (count, count + 1), strict=True)
    options = [own for way in starts if (own := _loosened(search, None, plain, *way))]
    if few or wide or any(own.cost < least for own in options):
        count = best.count if few and (best := _cheapest(options)) else count
        ways = [(1, True), *few * [(0, False), (2, True)]]
        options += filter(None, (_annealed(search, None, count, *way) for way in ways))
    if not wide:  # those that neither pay nor reach far stand in for loops or links
        options = [o for o in options if o.cost < least or o.breadths.max() > TUNING.least_breadth]
    if not (best := _cheapest(options)) or (best.cost >= least and not (few or wide)):
        return None, options
    for _ in range(_MOST_ROUNDS * room):
        for own in filter(None, _neighbours(best, best.count >= count)):
            options.append(own)
            if own.cost < best.cost - 1:
                break
        else:
            break
        if wide and own.count == best.count:  # each turn is costly, and gains a little by chance
            break
        best = own
    options += _without_narrow(best)
    if (best := _cheapest_broad(options)) and not wide:
        best = settled(best, WIDE_VARIABLES // len(plain.order))
    return best, options


def _is_few(search: Search) -> bool:
    return bool(explained_nodes(search.family).sum() <= _FEW_VARIABLES)


def _neighbours(own: Factors, may_grow: bool) -> Iterator[Factors | None]:
    """Other endings from this one, the cheapest to reach first.

    In a wide table, more factors are tried only if it `may_grow`.
    """
    search, more = own.plain, min(own.count + 1, most_factors(own.plain.family))
    if own.count > 1 and own.breadths.min() < TUNING.sure_breadth:
        yield settled(own.fewer())
    if len(own.found.order) > WIDE_VARIABLES:
        yield _annealed(search, own, more) if may_grow else None
        return
    yield _loosened(search, own, own.found, _LOOSENED_STRENGTHS[0], more)
    yield from map(settled, _exchanges(own))
    yield settled(own.unmixed())
    yield _loosened(search, own, own.found, _FIRST_STRENGTHS[1], more)
    # A late start keeps the middling edges, whose absence would drown a faint factor.
    for way in [(own.count, 2), (more, 2), *_is_few(search) * [(more, 4), (own.count, 3)]]:
        yield (other := _annealed(search, own, *way, unmix=False)) and _exchanged(other)


def _without_narrow(own: Factors | None) -> Iterator[Factors]:
    while own and own.count > 1 and own.breadths.min() <= TUNING.least_breadth:
        own = settled(own.fewer())
        if own and _is_few(own.plain):  # it may have stood in for edges of a wrong graph
            own = _cheapest([own, _annealed(own.plain, own, own.count, 2, unmix=False)])
            own = own and _exchanged(own)
        yield from filter(None, [own])


def _loosened(
    search: Search, own: Factors | None, found: ScoredGraph, strength: float, count: int
) -> Factors | None:
    """From a graph that has lost its edges under this partial correlation."""
    strong = (own.search if own else search).strengths(found.terms()) >= strength
    own = analysed(search, found.only(strong), own, count)
    return own and settled(own)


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
    # If all are narrow, they are such errors, or loops or links.
    best = best if best and best.breadths.max() > TUNING.least_breadth else None
    if best and (kept := ending(best))[1] < endings[0][1] and not best.may_be_effects():
        return best, rivals_of(kept, endings, TUNING.rival_edges * edge)
    return None, rivals_of(endings[0], endings, TUNING.rival_edges * edge)


def _cheapest(options: Iterable[Factors | None]) -> Factors | None:
    return min(filter(None, options), key=lambda each: each.cost, default=None)


def _exchanged(best: Factors) -> Factors:
    for _ in range(_MOST_ROUNDS * (len(best.analysis.noise) <= WIDE_VARIABLES)):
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
    # On a short, wide table some faint edge always comes or goes.
    for _ in range(_MOST_ROUNDS // (1 + (len(best.found.order) > WIDE_VARIABLES))):
        last, found = best.found, best.search.best(best.found.order, restarts)
        if (new := analysed(best.plain, found, best, best.count)) is None:
            return None
        best = new
        if np.array_equal(found.parents(), last.parents()):
            break
    return best
