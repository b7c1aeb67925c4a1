"""What a hidden factor leaves in a graph that was fitted without it. A search for one is costly."""

import numpy as np
import torch

from torchlingam.ops.node_losses import NodeKind
from torchlingam.search.factors import VARIABLES_PER_FACTOR, explained_nodes
from torchlingam.search.families import Family
from torchlingam.search.joined import absent_gains, mean_parts
from torchlingam.search.likelihood import ScoredGraph, Search, edge_cost
from torchlingam.tuning import TUNING

_CURVED_ROWS = 2000


def has_room(family: Family) -> bool:
    discrete = family.data.layout().likelihood == NodeKind.LEVELS  # whose noise is not added
    least = max(2 * VARIABLES_PER_FACTOR, TUNING.variables_per_discrete * discrete.sum())
    return bool(explained_nodes(family).sum() >= least)


def may_have_factors(search: Search, found: ScoredGraph) -> bool:
    """Whether the weak edges, and those that were too weak, cost half of what a factor would."""
    family, explained = search.family, explained_nodes(search.family)
    if not has_room(family):
        return False
    strengths, gains = search.strengths(found.terms()), absent_gains(search, found)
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
    parts, noise = mean_parts(search, found)
    # In a dense graph the other parents say most of what one does, however large its weight.
    light = parts * noise[found.parent] < 2 * TUNING.weak_edge**2
    weak = (strengths < TUNING.weak_edge) & light & explained[found.parent]
    return bool(excess + penalty * weak.sum() > explained.sum() * family.parameter_penalty / 2)
