"""The chance that each pair of variables is joined by an edge, whichever way it points."""

import numpy as np
import torch
from scipy import special
from scipy.sparse import csr_array
from torch import Tensor

from torchlingam.dag import Mask
from torchlingam.edges import Array, Indices
from torchlingam.likelihoods.sample import parameter_penalty
from torchlingam.ops.native import taken
from torchlingam.ops.node_losses import NodeKind
from torchlingam.ops.shapes import squashed, unit_variance_
from torchlingam.search.arrows import margin_scale
from torchlingam.search.likelihood import ScoredGraph, Search, edge_cost
from torchlingam.search.residuals import residual_weights, residuals_of
from torchlingam.tuning import TUNING, ArrowWeights

_MOST_ROWS, _MOST_JOINT_VARIABLES = 5000, 64
_LEAST_SCALED_VARIABLES = 5  # among fewer, a few true edges join most pairs
_CLEAR_MARGINS = 5  # times `margin_scale`, a margin leaves under 1% of doubt
STRIP = 64  # rows of a square matrix, whose transpose then stays in cache
# The slope of the log odds of an edge, for each standard error by which it clears its penalty.
_JOINED_SLOPE = 2.0


def absent_gains(search: Search, found: ScoredGraph) -> Array:
    """[effect, cause]: about what each edge that the order allows would add to the likelihood."""
    family, nodes = search.family, search.family.data.layout()
    variables, gram = len(found.order), family.grams[0]
    # The residuals are linear in the features, so these are their covariances with them.
    shared = residuals_of(search.family, found, gram)
    noise = shared[range(variables), nodes.first.tolist()].clamp(min=1e-300)
    gains = shared.square_().mul_(family.count / 2 / noise[:, None]).numpy()
    if len(gram) > variables:
        whole = np.add.reduceat(gains, nodes.first, 1)
        whole -= (nodes.width - 1) * parameter_penalty(family.count)
        gains = np.maximum(gains[:, nodes.first] * (nodes.nominal == 0), whole)
    place = torch.from_numpy(found.order.argsort().astype(np.int32))
    return np.asarray(torch.from_numpy(gains).masked_fill_(place >= place[:, None], 0).numpy())


def absorbed(search: Search) -> Indices:
    """The variables that are constant within each group, so that no edge of theirs can show."""
    first = search.family.data.layout().first
    return np.flatnonzero(search.family.grams[0].numpy()[first, first] < 1e-18)


def joined_chances(
    search: Search, found: ScoredGraph, strengths: Array, gains: Array, genuine: Array
) -> Array:
    """Symmetric: from a half for the edges, and under it for other pairs. It overwrites `gains`.

    `genuine` is the chance that each edge does not stand in for a hidden cause.
    """
    family, nodes, variables = search.family, search.family.data.layout(), len(gains)
    if nodes.spread_width.any() and variables <= _MOST_JOINT_VARIABLES:
        place = found.order.argsort()
        gains = np.maximum(gains, _joint_gains(search, found) * (place < place[:, None]))
    gains[found.child, found.parent] = -family.count / 2 * np.log1p(-(strengths**2).clip(max=0.999))
    penalty = edge_cost(family.count, variables)
    chances, ends = torch.from_numpy(gains), (found.child, found.parent)

    def log_odds_(gains: Tensor) -> Tensor:
        return gains.mul_(2).sqrt_().sub_((2 * penalty) ** 0.5).mul_(_JOINED_SLOPE)

    own = log_odds_(torch.from_numpy(gains[ends])).sigmoid_().numpy()
    for start in range(0, variables, STRIP):
        across, down = (each[start : start + STRIP, start:] for each in (chances, chances.T))
        # Each p becomes p / (1 + p): under a half, in the same order.
        strip = log_odds_(across + down).add_(np.log(2)).sigmoid_().div_(2)
        across[:], down[:] = strip, strip
    unseen = absorbed(search)  # whose pairs are as likely to be joined as any
    gains[unseen] = gains[:, unseen] = min(2 * (len(own) + 1) / variables**2, 0.49)
    gains[ends] = gains[ends[::-1]] = (own * genuine).clip(min=0.5)
    return gains


def heed_moved_edges_(
    chances: Array, search: Search, found: ScoredGraph, plain: Mask, weights: ArrowWeights
) -> None:
    """Of two close variables, either can hold an edge, however much that edge gains."""
    most = _CLEAR_MARGINS * (scale := margin_scale(search))
    if not (near := plain & (np.fmin(found.margin, _own_gains(search, found) / 2) < most)).any():
        return
    child, parent, margins = search.moved_edges(found, np.unique(found.child[near]), most)
    # The search's scores say nothing of an equation that a loop or a hidden link has opened.
    kept = ~np.isin(child, found.child[~plain])
    ends = np.append(child[kept], parent[kept]), np.append(parent[kept], child[kept])
    holds = special.expit(weights.margin * np.arcsinh(margins[kept].clip(min=1e-3) / scale))
    holds, joined = np.tile(holds, 2), chances[ends] >= 0.5
    np.minimum.at(chances, ends, np.where(joined, holds, 1))
    np.maximum.at(chances, ends, np.where(joined, 0, 1 - holds))


def mean_parts(search: Search, found: ScoredGraph) -> tuple[Array, Array]:
    """The variance that each edge adds to its child's mean, over the residual's; and those."""
    family, first = search.family, search.family.data.layout().first
    weights = residual_weights(family, found).tocoo()
    products = weights.data * family.grams[0].numpy()[first[weights.row], weights.col]
    noise, owner = np.bincount(weights.row, products), first.searchsorted(weights.col, "right") - 1
    edge = found.keys().searchsorted(weights.row * np.int64(len(first)) + owner)
    squares = np.bincount(edge, weights.data**2 * (owner != weights.row), len(found.child) + 1)
    variances: Array = np.maximum(noise, 1e-30, dtype=float)
    return squares[:-1] / variances[found.child], variances


def _own_gains(search: Search, found: ScoredGraph) -> Array:
    """About what each edge gains beyond all that other variables could say of its parent."""
    parts, noise = mean_parts(search, found)
    known = 1 / noise + np.bincount(found.parent, parts, len(noise))
    return np.asarray(search.family.count / 2 * parts / known[found.parent])


def scale_stand_ins(search: Search, found: ScoredGraph, strengths: Array) -> Array:
    """The chance that each edge only reads a hidden scale of whole rows, such as a volatility.

    Then the residuals of most pairs grow together, and such an edge leaves the mean alone.
    """
    family, nodes = search.family, search.family.data.layout()
    numbers = (nodes.likelihood == NodeKind.FLEXIBLE) & (nodes.spread_width > 0)
    some = np.flatnonzero(numbers)[:: len(numbers) // _MOST_JOINT_VARIABLES + 1]
    if len(some) < _LEAST_SCALED_VARIABLES:
        return np.zeros(len(strengths))
    features = family.data.features[:, :_MOST_ROWS]
    sizes = squashed(residuals_of(family, found, features, some).float().abs())
    together = (sizes @ sizes.T / sizes.shape[1]).cpu().numpy()[np.triu_indices(len(some), 1)]
    shared = np.clip(np.quantile(together, 0.25) / TUNING.shared_scale, 0, 1) ** 2
    of_mean = mean_parts(search, found)[0] / strengths.clip(min=0.01) ** 2
    return np.asarray(shared * (1 - of_mean).clip(min=0) * numbers[found.child])


def stand_in_signs(child: Indices, parent: Indices, strengths: Array) -> Array:
    """(edges, 4): 1; whether it skips a step; whether its ends share a parent; its log strength.

    A hidden cause of two variables shows as an edge between them, and as faint edges from the
    first one's parents, which cancel what that edge would pass on.
    """
    size = max(child.max(initial=0), parent.max(initial=0)) + 1
    parents = csr_array((np.ones(len(child)), (child, parent)), (size, size))
    skips, shares = (
        parents[child].multiply(other[parent]).sum(1) > 0 for other in (parents.T.tocsr(), parents)
    )
    return np.column_stack([np.ones(len(skips)), skips, shares, np.log(strengths.clip(min=0.02))])


def _joint_gains(search: Search, found: ScoredGraph) -> Array:
    """What a variable would gain from another through its spread, or together with a parent."""
    family, nodes = search.family, search.family.data.layout()
    features = family.data.features[: family.grams.shape[-1], :_MOST_ROWS]
    errors = squashed(residuals_of(search.family, found, features))
    causes = squashed(taken(features, nodes.first))
    joint = unit_variance_(taken(errors, found.child) * taken(causes, found.parent))
    left = torch.cat([unit_variance_(errors.abs()), joint])
    squares = (left @ features.T / features.shape[1]).square().cpu().numpy()
    each = np.add.reduceat(squares, nodes.first, 1) * min(family.count, _MOST_ROWS) / 2
    each -= nodes.width * parameter_penalty(family.count) / 2
    gains = each[: len(errors)]
    np.maximum.at(gains, found.child, each[len(errors) :])
    return np.asarray(gains)
