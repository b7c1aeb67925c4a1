"""What a hidden factor leaves in a graph that was fitted without it. A search for one is costly."""

import numpy as np
import torch
from scipy.sparse import csr_array

from torchlingam.dag import Mask
from torchlingam.ops.node_losses import NodeKind
from torchlingam.search.factors import VARIABLES_PER_FACTOR, explained_nodes
from torchlingam.search.families import Family
from torchlingam.search.joined import absent_gains, mean_parts
from torchlingam.search.likelihood import ScoredGraph, Search, edge_cost
from torchlingam.tuning import TUNING

_CURVED_ROWS = 2000
# So many parents share a child's variance that each is weak, with or without a factor.
_MANY_PARENTS = 20


def has_room(family: Family) -> bool:
    discrete = family.data.layout().likelihood == NodeKind.LEVELS  # whose noise is not added
    least = max(2 * VARIABLES_PER_FACTOR, TUNING.variables_per_discrete * discrete.sum())
    return bool(explained_nodes(family).sum() >= least)


def _telling(found: ScoredGraph) -> Mask:
    return np.bincount(found.child, minlength=len(found.order)) <= _MANY_PARENTS


def _weak(search: Search, found: ScoredGraph, most: float) -> Mask:
    if not (weak := search.strengths(found.terms()) < most).any():
        return weak
    parts, noise = mean_parts(search, found)
    # In a dense graph the other parents say most of what one does, however large its weight.
    weak &= parts * noise[found.parent] < 2 * most**2
    explained = explained_nodes(search.family)
    return np.asarray(weak & explained[found.parent] & _telling(found)[found.child])


def may_have_factors(search: Search, found: ScoredGraph) -> bool:
    """Whether the weak edges, and those that were too weak, cost half of what a factor would."""
    family, explained = search.family, explained_nodes(search.family)
    if not has_room(family):
        return False
    gains = absent_gains(search, found)
    gains[~_telling(found)] = 0
    place, penalty = found.order.argsort(), edge_cost(family.count, len(found.order))
    child, parent = found.child, found.parent
    if known := search.constraints:
        child, parent = (
            found.parents() | known.forbidden_edges & (place < place[:, None])
        ).nonzero()
    # By chance, each pair that the order allows gains a half.
    by_cause = torch.from_numpy(gains).sum(0).numpy() - (len(place) - 1 - place) / 2
    by_cause -= np.bincount(parent, gains[child, parent] - 0.5, len(place))
    excess = max(by_cause[explained].sum(), 0)
    if family.warped:  # what curves leave grows with the rows too, but stays faint
        excess *= min(_CURVED_ROWS / family.count, 1)
    weak = _weak(search, found, TUNING.weak_edge).sum()
    return bool(excess + penalty * weak > explained.sum() * family.parameter_penalty / 2)


def knots(search: Search, found: ScoredGraph) -> Mask:
    """The edges among variables that a factor of a few may move, in a table of any width.

    It joins them all, by middling edges. In a sparse graph, two such triangles seldom share a side.
    """
    weak = _weak(search, found, TUNING.knotted_edge) & has_room(search.family)
    if weak.sum() < 5:  # the edges of two such
        return weak & False
    joined = skeleton(found.only(weak))
    triangles = (joined @ joined).multiply(joined)
    knotted = triangles @ ((triangles > 1).sum(1) > 0) > 0
    return np.asarray(weak & knotted[found.child] & knotted[found.parent])


def skeleton(found: ScoredGraph) -> csr_array:
    ends = np.append(found.child, found.parent), np.append(found.parent, found.child)
    return csr_array((np.ones(len(ends[0])), ends), (len(found.order),) * 2)
