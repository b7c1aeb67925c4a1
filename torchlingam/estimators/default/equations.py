"""The weights, shapes and mechanisms of what the default's search selected."""

from dataclasses import replace
from functools import partial

import numpy as np
from torch import Tensor

from torchlingam.analysis.slopes import is_binary, slopes
from torchlingam.constraints import Constraints, GivenGraph
from torchlingam.edges import Array, Edges, Kind, Shape
from torchlingam.errors import listing
from torchlingam.estimators.base import Equations
from torchlingam.estimators.default.hidden import unbiased
from torchlingam.estimators.likelihood_fits import feature_rows
from torchlingam.likelihoods.additive import has_product
from torchlingam.likelihoods.kinds import Deferred, fitted
from torchlingam.likelihoods.mechanisms import Mechanism
from torchlingam.ops.native import uploaded
from torchlingam.regression.curves import Curve
from torchlingam.regression.linear import listed_weights
from torchlingam.regression.rule import Rule
from torchlingam.search.structure import Selection, Structure
from torchlingam.search.weights import structure_weights
from torchlingam.table.table import Table

# A warp that is this close to a line, in correlation, is shown as one.
_STRAIGHT = 0.99


def default_equations(
    table: Table,
    structure: Structure,
    constraints: Constraints,
    thinning: Rule | None,
    is_screen: bool,
    selection: Selection,
) -> Equations:
    found, by_factor = selection.found, table.is_plain or is_screen
    ends = uploaded(np.stack([found.child, found.parent]), table.factor)
    if by_factor and thinning and not selection.flexible:
        weights = _thinned(table, structure, constraints, thinning)[ends.unbind()]
    else:
        gram = table.factored.gram
        factor = table.factor if table.wide or gram is None else None
        weights = listed_weights(found.child, found.parent, factor, gram)
    values = (weights * table.scale[ends[0]] / table.scale[ends[1]]).cpu().numpy()
    if by_factor and not selection.flexible:
        equations = Equations(selected_arrows(selection, values)[values != 0].tidied(), True)
    else:
        equations = equations_with_features(table, selection, values)
    if structure.hidden is None:
        return equations
    given = isinstance(constraints, GivenGraph)
    arrows, biased = unbiased(equations.arrows, structure.hidden, table, given)
    mechanisms = {v: own for v, own in equations.mechanisms.items() if v not in biased}
    return replace(equations, arrows=arrows, mechanisms=mechanisms)


def _thinned(table: Table, structure: Structure, constraints: Constraints, rule: Rule) -> Tensor:
    rows = table.sample(feature_rows(table)).columns if rule.cross_validates else None
    count = table.rows if rows is None else rows.shape[1]
    return structure_weights(structure, table.factor, count, rule, constraints, rows)


def selected_arrows(selection: Selection, weights: Array) -> Edges:
    """In the order of the selection's edges."""
    found = selection.found
    arrows = Edges.of(found.parent, found.child, weights, Kind.DIRECTED)
    kind = np.where(selection.undecided, Kind.UNDECIDED, Kind.DIRECTED).astype(np.int8)
    return replace(
        arrows,
        kind=kind,
        strength=selection.strength,
        shape=np.full_like(kind, Shape.LINE),
        forward=arrows.forward if selection.forward is None else selection.forward,
    )


def equations_with_features(table: Table, selection: Selection, weights: Array) -> Equations:
    """For curves, levels, groups or gaps. Only groups and levels change the `weights`."""
    found, levels, grouped = selection.found, table.source.levels, table.source.groups is not None
    assert selection.features is not None
    arrows = selected_arrows(selection, weights)
    bent = np.array([not _is_straight(basis) for basis in selection.features.bases])
    discrete = np.isin(range(len(bent)), list(levels))
    arrows.shape[found.whole | bent[found.parent] | bent[found.child]] = Shape.CURVE
    mechanisms: dict[int, Mechanism | Deferred] = {}
    differing = []
    for child, node in enumerate(selection.nodes()):
        edges = np.flatnonzero(found.child == child)
        nominal = any(levels[p].nominal for p in node.parents if p in levels)
        if child in levels and levels[child].nominal:
            arrows.weight[edges] = np.nan
        elif len(edges) and (grouped or nominal or child in levels):
            arrows.weight[edges] = slopes(table, child, found.parent[edges].tolist()).values
        if child in levels:
            mechanisms[child] = partial(fitted, replace(node, levels=levels[child].values))
            continue
        needed = grouped or found.whole[edges].any() or (selection.flexible and len(edges))
        modifiable = len(edges) > 1 and discrete[found.parent[edges]].any()
        straight = edges[arrows.shape[edges] == Shape.LINE]
        if needed and not (selection.flexible and (grouped or len(straight))):
            mechanisms[child] = partial(fitted, node)  # the graph shows nothing of it
        elif needed or (modifiable and has_product(node)):
            mechanisms[child], spread, varied = fitted(node)
            differing += [f"{table.names[parent]} on {table.names[child]}" for parent in varied]
            arrows.shape[straight[np.isin(found.parent[straight], spread)]] = Shape.SPREAD
    by_levels = (found.whole & discrete[found.parent]) | (found.outputs[found.child] > 1)
    by_levels |= np.isnan(arrows.weight)
    arrows.shape[by_levels], arrows.weight[by_levels] = Shape.LEVELS, 1
    log_odds = [child for child in np.unique(found.child).tolist() if is_binary(table, child)]
    curved = selection.flexible or bool(by_levels.any() or discrete[found.child].any())
    notes = [f"Each group has its own slope of {listing(differing)}."] if differing else []
    return Equations(arrows.tidied(), True, mechanisms, None, log_odds, curved, notes)


def _is_straight(basis: Curve) -> bool:
    x, y = basis.knots - basis.knots.mean(), basis.values[0] - basis.values[0].mean()
    return bool(x @ y > _STRAIGHT * np.sqrt((x @ x) * (y @ y)))
