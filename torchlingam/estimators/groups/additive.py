"""MultiGroupRESIT and MultiGroupCAMUV."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from torchlingam.constraints import Constraints
from torchlingam.dag import acyclic_order
from torchlingam.edges import Edges, Kind, Shape
from torchlingam.estimators.groups.base import (
    MultiGroupEstimator,
    canonical_columns,
    shared_edges,
)
from torchlingam.estimators.likelihood_fits import feature_rows
from torchlingam.estimators.published.camuv import CAMUV
from torchlingam.estimators.published.resit import RESIT
from torchlingam.regressors.choice import regressor_factory
from torchlingam.search.flexible import FlexibleProblem
from torchlingam.search.likelihood import clear_margin, terms_of
from torchlingam.search.structure import Structure
from torchlingam.table.table import Table


class _AdditiveGroups(MultiGroupEstimator):
    def _search_groups(
        self, tables: Sequence[Table], constraints: Constraints, describe: bool
    ) -> Structure:
        single, columns = self._single, canonical_columns(tables)
        arranged = [table.renumbered(columns) for table in tables]
        make = regressor_factory(single.regressor, single._seed)
        regressors = [make(table.shuffled(single._seed)) for table in arranged]
        found = single._search_groups(
            regressors, constraints.renumbered(columns), arranged[0].names
        )
        found = found.renumbered(columns)
        parents = found.possible_parents().cpu().numpy()
        edges = shared_edges(parents, found.confounded)
        order = None if found.order is None else found.order.tolist()
        if describe and parents.any():
            start = order or acyclic_order(parents | constraints.required_paths)
            edges = _described(edges, tables, np.array(start), constraints)
        return replace(found, described=edges)


def _described(
    edges: Edges, tables: Sequence[Table], order: np.ndarray, constraints: Constraints
) -> Edges:
    """The groups' margins add up, and what chance gives them grows with the root of their number.

    An effect that no sum of curves shows is far from a Gaussian line, and so has a direction.
    """
    size, arrows = len(order), np.flatnonzero(edges.kind == Kind.DIRECTED)
    arrows = arrows[np.lexsort((edges.cause[arrows], edges.effect[arrows]))]
    child, parent = edges.effect[arrows], edges.cause[arrows]
    margins, seen, strengths = np.zeros((size, size)), np.zeros((size, size)), []
    for table in tables:
        sample = table.sample(feature_rows(table))
        search = FlexibleProblem(sample, constraints, np.zeros(size)).search()
        found, widths = search.at(order), search.family.data.layout().width
        margins[found.child, found.parent] += found.margin
        seen += found.parents()
        strengths.append(search.strengths(terms_of(child, parent, widths[parent] > 1, size)))
    kind, strength, shape = edges.kind.copy(), edges.strength.copy(), edges.shape.copy()
    doubtful = margins < clear_margin(True) * np.sqrt(seen)
    kind[arrows[doubtful[child, parent]]] = Kind.UNDECIDED
    strength[arrows] = np.average(strengths, 0, [table.rows for table in tables])
    shape[arrows] = Shape.CURVE
    return replace(edges, kind=kind, strength=strength, shape=shape)


class MultiGroupRESIT(_AdditiveGroups):
    """`RESIT` on several tables, each with its own functions. Tests are joined by Fisher's rule.

    The parameters are `RESIT`'s.

    Attributes
    ----------
    causal_order_ : list of int
    adjacency_matrices_ : list of ndarray or Tensor of shape (variables, variables)
        The same for each group: entry [i, j] is 1 if j is a parent of i.
    graph_ : CausalGraph
    """

    _SINGLE, __init__ = RESIT, RESIT.__init__


class MultiGroupCAMUV(_AdditiveGroups):
    """`CAMUV` on several tables, each with its own functions. Tests are joined by Fisher's rule.

    The parameters are `CAMUV`'s.

    Attributes
    ----------
    adjacency_matrix_ : ndarray or Tensor of shape (variables, variables)
        Entry [i, j] is 1 if j is a parent of i, and NaN both ways for a confounded pair.
    graph_ : CausalGraph
    """

    _SINGLE, __init__ = CAMUV, CAMUV.__init__
