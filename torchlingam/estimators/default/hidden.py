"""The default's allowance for hidden causes and loops, and their part in its equations."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from torchlingam.analysis.hidden import biased_equations
from torchlingam.constraints import Constraints, GivenGraph
from torchlingam.dag import Mask, components, reachable
from torchlingam.edges import Array, Edges, Indices, Kind, Shape
from torchlingam.errors import listing
from torchlingam.ops.node_losses import NodeKind
from torchlingam.regression.independent_noise import refitted
from torchlingam.regression.linear import parent_weights
from torchlingam.search.components import Patches
from torchlingam.search.factors import Factors
from torchlingam.search.likelihood import ScoredGraph, Search, edge_cost
from torchlingam.search.misfit import edge_dependence, spiked
from torchlingam.search.noisy_causes import noisy_causes
from torchlingam.search.residuals import residual_weights
from torchlingam.search.structure import Hidden
from torchlingam.table.table import Table
from torchlingam.tuning import TUNING

_MOST_ROWS, _MOST_FITTED_ROWS = 5000, 100_000
# As margins: an edge that mending made, and one that only an instrument tells from a hidden cause.
_MENDED_MARGIN, _INNER_MARGIN = 25.0, 4.0
_LOOP_FORWARD, _SURE = 0.99, 0.9


class Allowed(NamedTuple):
    factors: bool = False
    links: bool = False
    loops: bool = False


def mended(
    search: Search,
    found: ScoredGraph,
    seen: Tensor | None,
    allowed: Allowed,
    factors: bool,
    curves_rival: float,
) -> Patches | None:
    """`curves_rival` is what curves would gain, over the least that would have them chosen."""
    family, nodes, size = search.family, search.family.data.layout(), len(found.order)
    caution = TUNING.caution_with_factors if factors else 1
    if not (allowed.links or allowed.loops) or len(family.grams) > 1:
        return None
    # One edge must pass a bar that chance seldom reaches in a whole table.
    bar = TUNING.suspect_dependence + 4 * np.log(len(found.child) + 1)
    if found.whole.any() or edge_dependence(search, found, _MOST_ROWS) < bar * caution**0.5:
        return None
    if noisy_causes(search, found).chance > _SURE:  # they leave every edge's residuals dependent
        return None
    patches = Patches(
        _lines(search, _MOST_ROWS).float(),
        np.eye(size) - residual_weights(family, found)[:, nodes.first].toarray(),
        search.constraints,
        # In a spike, the least error of a weight passes for dependence.
        (nodes.likelihood == NodeKind.LINE) & ~spiked(search, found, seen, np.arange(size)),
        min(family.sample_count / family.data.features.shape[1], 1),
        edge_cost(family.count, size),
        caution,
    )
    before = patches.dependence()
    if curves_rival and allowed.loops:
        patches.mend(True, False, patience=2)
    explained = not curves_rival or patches.dependence() <= TUNING.left_by_loops * before
    if explained or curves_rival < TUNING.weak_rival:
        patches.mend(allowed.loops, allowed.links)
    # A link can hide any curve. But only a true one also makes other edges needless.
    believed = explained or (
        patches.shared.any() and saves(patches, found, TUNING.saved_edges) >= 0
    )
    return patches if believed and patches.opened.any() else None


def saves(patches: Patches, found: ScoredGraph, each: float) -> float:
    """The edges that they make needless, less so many for `each` hidden link."""
    fewer = len(found.child) - np.count_nonzero(patches.weights)
    return float(fewer - each * patches.shared.sum() / 2)


def _lines(search: Search, rows: int) -> Tensor:
    data = search.family.data
    return data.features[data.layout().first.tolist(), :rows]


def without_loops(search: Search, found: ScoredGraph, patches: Patches) -> ScoredGraph:
    """The mended graph, less the edges that close its loops."""
    size = len(found.order)
    given = GivenGraph.of(patches.weights != 0, Constraints.none(size))
    new = replace(search, constraints=given.for_search()).at(np.array(given.order()), False)
    margins = np.full((size, size), _MENDED_MARGIN)
    margins[found.child, found.parent] = found.margin
    margins[given.required_paths.T & given.required_edges] = _MENDED_MARGIN
    margins[patches.shared] = _INNER_MARGIN
    margins[search.constraints.forbidden_edges.T] = np.inf
    return replace(new, margin=margins[new.child, new.parent])


def hidden_parts(
    lines: Search,
    factors: Factors | None,
    weights: Array | None,
    shared: Mask | None,
    back: Indices,
) -> Hidden | None:
    """In the table's numbering. `lines` is the linear search, given any factors."""
    if factors is None and weights is None:
        return None
    nodes, cells = lines.family.data.layout(), np.ix_(back, back)
    loadings = np.zeros((len(back), 0)) if factors is None else factors.loadings()[back]
    first = nodes.first[back]
    found = Hidden(loadings, lines.family.grams[:, first[:, None], first], nodes.row_set[back])
    if weights is None or shared is None:
        return found
    rows = _lines(lines, _MOST_FITTED_ROWS)[back.tolist()]
    return found._replace(weights=weights[cells], shared=shared[cells], lines=rows)


def told_of_factors(factors: Iterable[Any], names: list[str]) -> list[str]:
    moved = (listing([names[v] for v in np.argsort(-np.abs(own))[:3]]) for own in factors)
    return [f"Allowed for a hidden factor, which moves {most} the most." for most in moved]


def told(hidden: Hidden, names: list[str]) -> list[str]:
    notes = told_of_factors(hidden.loadings.T, names)
    if hidden.weights is not None and hidden.shared is not None:
        if pairs := [f"{names[i]} with {names[j]}" for i, j in np.argwhere(np.triu(hidden.shared))]:
            notes.append(f"A hidden cause joins {listing(pairs)}.")
        for members in (own for own in components(hidden.weights != 0) if len(own) > 1):
            notes.append(f"A feedback loop runs through {listing([names[v] for v in members])}.")
    return notes


def unbiased(arrows: Edges, hidden: Hidden, table: Table, given: bool) -> tuple[Edges, list[int]]:
    """With loops closed, and weights that allow for all this; and the variables that need lines."""
    size, scale = len(table.names), table.scale.cpu().numpy()
    parents, biased = arrows.kinds(size) != 0, []
    if hidden.weights is not None:
        closing = (hidden.weights != 0) & ~parents & reachable(parents | (hidden.weights != 0)).T
        closing &= reachable(hidden.weights != 0).T
        effect, cause = np.nonzero(closing)
        more = Edges.of(cause, effect, np.ones(closing.sum()), Kind.DIRECTED)
        more.shape[:], more.forward[:] = Shape.LINE, 1 if given else _LOOP_FORWARD
        arrows, parents = Edges.joined([arrows, more]), parents | closing
    weights = np.zeros(parents.shape)
    for number, gram in enumerate(hidden.grams):
        weights += parent_weights(parents & (hidden.row_set == number)[:, None], gram=gram).numpy()
    if hidden.weights is not None and hidden.shared is not None:
        assert hidden.lines is not None
        biased = biased_equations(parents, hidden.shared)
        if not given:
            weights[biased] = (
                np.where(hidden.weights != 0, hidden.weights, weights)[biased] * parents[biased]
            )
        for members in components(parents):
            if members[0] in biased:
                weights[members] = refitted(weights, members, parents, hidden.shared, hidden.lines)
    values = (weights * scale[:, None] / scale)[arrows.effect, arrows.cause]
    kept = (arrows.shape == Shape.LEVELS) | np.isin(arrows.effect, list(table.source.levels))
    changed = (bool(hidden.loadings.size) | np.isin(arrows.effect, biased)) & ~kept
    # A category's equation has no line, so nothing can take the bias out of it.
    values = np.where(
        changed, values, np.where(np.isin(arrows.effect, biased), np.nan, arrows.weight)
    )
    own = weights[arrows.effect, arrows.cause]
    strength = np.where(np.isnan(arrows.strength), np.abs(own).clip(max=1), arrows.strength)
    return replace(arrows, weight=values, strength=strength), biased
