"""Each edge's strength and shape, and whether the data decide its direction, for any method."""

from dataclasses import replace

import numpy as np

from torchlingam.constraints import Constraints
from torchlingam.dag import acyclic_order, reachable
from torchlingam.edges import Array, Edges, Indices, Kind, Shape
from torchlingam.estimators.likelihood_fits import LinearProblem, feature_rows
from torchlingam.search.flexible import FlexibleProblem
from torchlingam.search.likelihood import ScoredGraph, Search, terms_of
from torchlingam.table.table import Table

# The sum of the cubes of the variables' parent counts. Only an unpruned graph comes near it.
_MOST_STRENGTH_WORK = 1e10


def described(
    table: Table,
    edges: Edges,
    order: Indices | None,
    constraints: Constraints,
    curved: bool,
    orient: bool,
) -> Edges:
    """With `orient`, an arrow is undecided unless the likelihood clearly prefers it."""
    arrows, variables = edges.kind == Kind.DIRECTED, len(table.names)
    if not (edges.kind != Kind.CONFOUNDED).any():
        return edges
    if order is None:
        order = np.array(
            acyclic_order((edges[arrows].kinds(variables) != 0) | constraints.required_paths)
        )
        orient = orient and len(order) == variables
    if curved:
        sample = table.sample(feature_rows(table))
        search = FlexibleProblem(sample, constraints, np.zeros(variables)).search()
        found = search.at(order) if orient else None
    else:
        problem = LinearProblem(table, constraints, np.arange(variables))
        search, found = problem.at(order) if orient else (problem.search(), None)
    kind = edges.kind.copy()
    if found is not None:
        # An effect that no sum of curves shows is far from a Gaussian line, and so has a direction.
        seen = found.parents()[edges.effect, edges.cause] | (not curved)
        kind[arrows & seen & ~_decided(edges, found, search, constraints)] = Kind.UNDECIDED
    shape = np.where(edges.kind == Kind.CONFOUNDED, 0, Shape.CURVE if curved else Shape.LINE)
    return replace(
        edges, kind=kind, strength=_strengths(edges, search), shape=shape.astype(np.int8)
    )


def _decided(
    edges: Edges, found: ScoredGraph, search: Search, constraints: Constraints
) -> np.ndarray:
    """An edge too faint for the search to keep is decided only by the edges around it."""
    clear = found.only(~search.unclear(found)).parents()
    decided = clear[edges.effect, edges.cause]
    if not decided.all():
        settled = (reachable(clear) & ~found.parents()) | constraints.forbidden_edges.T
        decided |= settled[edges.effect, edges.cause]
    return np.asarray(decided)


def _strengths(edges: Edges, search: Search) -> Array:
    """An undirected edge is a term at both its ends, and gets the lesser."""
    nodes = search.family.data.layout()
    variables, both = len(nodes.width), np.flatnonzero(edges.kind == Kind.UNDIRECTED)
    numbers = np.append(np.flatnonzero(edges.kind != Kind.CONFOUNDED), both)
    child, parent = edges.effect[numbers], edges.cause[numbers]
    child[len(child) - len(both) :], parent[len(child) - len(both) :] = (
        edges.cause[both],
        edges.effect[both],
    )
    strengths = np.full(len(edges), np.nan)
    if (np.bincount(child, nodes.width[parent]) ** 3).sum() <= _MOST_STRENGTH_WORK:
        found = search.strengths(terms_of(child, parent, nodes.width[parent] > 1, variables))
        np.fmin.at(strengths, numbers[np.lexsort((parent, child))], found)
    return strengths
