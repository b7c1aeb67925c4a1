"""A quick test of whether a linear graph's residuals still depend on their predecessors.

Its features are smooth and bounded. So it keeps its level whatever the noise, where a kernel's
likelihood would take the blur of a fitted spike for a misfit.
"""

import numpy as np
import torch
from torch import Tensor

from torchlingam.dag import Mask
from torchlingam.edges import Indices
from torchlingam.likelihoods.kinds import recognised
from torchlingam.likelihoods.sample import Sample, parameter_penalty
from torchlingam.ops.blocks import block_size
from torchlingam.ops.native import taken, uploaded
from torchlingam.ops.node_losses import NodeKind
from torchlingam.ops.order_statistics import sorted_values
from torchlingam.ops.shapes import kurtosis, noise_features, squashed, unit_variance_
from torchlingam.regression.independent_noise import dependences
from torchlingam.search.likelihood import ScoredGraph, Search, edge_cost
from torchlingam.search.residuals import residuals_of
from torchlingam.search.support import evidence
from torchlingam.tuning import TUNING

# Past this, every pair would cost several times the correlations, so only edges are tested.
MOST_CROSSED_VARIABLES = 256
_MOST_CELLS, _LEAST_ROWS = 1 << 17, 1000
# Among thousands of variables a misfit must be widespread to count, so a few rows show it.
_MOST_WIDE_CELLS = 1 << 20
# A spike shows in few rows. With gaps, they are sought among more, to find equations with none.
_SPIKE_ROWS, _MOST_SEEN_ROWS = 256, 5000
_MOST_EDGES, _INTERACTION_ROWS, _MOST_SUSPECTS = 100, 5000, 48


def dependence(search: Search, found: ScoredGraph, sample: Sample, slight: float = 0) -> float:
    """What modelling it would gain a row, beyond its penalty. Up to `slight`, it may be 0."""
    family, nodes, seen = search.family, search.family.data.layout(), sample.seen
    variables, held = len(found.order), family.data.features.shape[1]
    least = max(min(_LEAST_ROWS, _MOST_WIDE_CELLS // variables), _SPIKE_ROWS)
    rows = min(held, max(_MOST_CELLS // variables, least))
    features, count = family.data.features[:, :rows], family.sample_count * rows / held
    residuals = residuals_of(search.family, found, features).float()
    left = _of_residuals(residuals)
    right = _of_causes(taken(features, nodes.first))
    if sample.groups is not None:  # a curve may also be in the cause with its group's mean
        right = torch.cat([right, _of_causes(sample.columns[:, :rows])], 1)
    if seen is not None or len(family.data.masks):
        own, valid = _valid(search, found, seen, rows)
        left, right = _masked(left, valid), _masked(right, own)

    place, explained = found.order.argsort(), nodes.likelihood == NodeKind.LINE
    # A count of few values may bend, too. Lines already say all there is to say of two values.
    explained |= (nodes.likelihood == NodeKind.LEVELS) & (nodes.width > 1) & (nodes.nominal == 0)
    wide = variables > MOST_CROSSED_VARIABLES
    pairs = np.stack((found.child, found.parent) if wide else np.nonzero(place < place[:, None]))
    # Variables that may not cause each other are allowed to be dependent.
    tested = explained[pairs[0]] & ~search.constraints.forbidden_edges[*pairs]
    child, parent = uploaded(pairs[:, tested], left)
    if wide:
        blocks = torch.stack([child, parent]).split(block_size(left.device, 5 * rows), 1)
        products = torch.cat([left[i] @ right[j].mT for i, j in blocks])
    else:
        products = (left.flatten(0, 1) @ right.flatten(0, 1).T).view(variables, 2, variables, -1)
        products = products[child, :, parent]
    squares = count * (products.double() / rows).square()
    # The best of a pair's tests is charged for the choice. No evidence is over half its square.
    price = edge_cost(count, 2 * right.shape[1] * variables)
    bounds = (squares.flatten(1).amax(1) / 2 - price).clamp_(min=0)
    if bounds.sum() <= slight * count and not family.data.groups:
        return 0.0
    large = bounds.nonzero()[:, 0]
    some = np.arange(variables) if family.data.groups else np.unique(child[large].cpu())
    smooth = some[~spiked(search, found, seen, some)]
    inflation = left.new_full((variables, 2), torch.inf)
    inflation[uploaded(smooth, left)] = _inflation(taken(residuals, smooth))
    kurtoses = kurtosis(left)[child[large], :, None] * kurtosis(right)[parent[large], None]
    squares = squares[large] / inflation[child[large], :, None]
    net = evidence(squares, kurtoses.double(), count).flatten(1).amax(1) - price
    total = float(net.clamp(min=0).sum())
    if contrasts := family.data.groups:
        group = features[family.data.first_group + contrasts]
        causes = right[:, -3]  # with their groups' means
        squares = _group_squares(left[:, 0], causes, group)[child, parent]
        gains = squares * count / rows / inflation[child, 0] / 2
        penalty = edge_cost(count, variables) + (contrasts - 1) * parameter_penalty(count)
        total += float((gains - penalty).clamp(min=0).sum())
    return total / count


def _of_causes(lines: Tensor) -> Tensor:
    features = lines.new_empty(len(lines), 3, lines.shape[1], dtype=torch.float32)
    causes, squares, cubes = features.unbind(1)
    torch.square(causes.copy_(squashed(lines.float())), out=squares)
    torch.sub(squares, 2, out=cubes).mul_(causes)
    return unit_variance_(features)


def likeliest_to_bend(search: Search, found: ScoredGraph, most: int) -> Mask:
    """The ends of the pairs in which a residual most depends on an earlier variable."""
    features, size = search.family.data.features[:, : 2 * _LEAST_ROWS], len(found.order)
    residuals = residuals_of(search.family, found, features).float()
    left, inflation = _of_residuals(residuals), _inflation(residuals)
    right = _of_causes(taken(features, search.family.data.layout().first)).flatten(0, 1)
    place, best = uploaded(found.order.argsort(), left), left.new_zeros(size)
    for block in place.argsort().split(block_size(left.device, 6 * size, 1 << 22)):
        squares = (left[block] @ right.T).square_() / features.shape[1] / inflation[block, :, None]
        squares = squares.view(len(block), 2, size, 3).amax((1, 3)) * (place < place[block, None])
        best = best.maximum(squares.amax(0))
        best[block] = best[block].maximum(squares.amax(1))
    scores = best.cpu().numpy()
    least = max(
        2 * edge_cost(features.shape[1], 6 * size), np.sort(scores)[-most - 1] if size > most else 0
    )
    return np.asarray((scores > least) | (scores == scores.max()))


def edge_dependence(search: Search, found: ScoredGraph, rows: int) -> float:
    """The largest sum of nine squared z-scores between an edge's residuals.

    A loop or a hidden link blurs an edge's direction, so only the least clear edges are read.
    """
    family, edges = search.family, found.margin.argsort(kind="stable")[:_MOST_SUSPECTS]
    if not len(edges):
        return 0.0
    ends, places = np.unique([found.child[edges], found.parent[edges]], return_inverse=True)
    rows = min(max(_MOST_CELLS // len(ends), 2 * _LEAST_ROWS), rows)
    residuals = residuals_of(family, found, family.data.features[:, :rows], ends)
    features, (first, second) = noise_features(residuals.float())[0], places.reshape(2, -1)
    share = min(family.sample_count / family.data.features.shape[1], 1)
    return float(share * dependences(taken(features, first), taken(features, second)).max())


def has_coarse_edge(search: Search, found: ScoredGraph, sample: Sample) -> bool:
    """Sums of spikes have heaps too, but a line fits most of their rows exactly."""
    coarse = list(recognised(sample.columns, sample.nominal, sample.copies))
    edges = np.isin(found.child, coarse) | np.isin(found.parent, coarse)
    if not edges.any():
        return False
    return not spiked(search, found, sample.seen, np.unique(found.child[edges])).all()


def spiked(search: Search, found: ScoredGraph, seen: Tensor | None, some: Indices) -> Mask:
    """Which of `some` have a line that fits most rows exactly, of those where none of it was drawn
    for a gap. Such a line is no curve, however the other rows depend on it."""
    features = search.family.data.features[:, : _SPIKE_ROWS if seen is None else _MOST_SEEN_ROWS]
    residuals = residuals_of(search.family, found, features, some)
    if seen is not None:
        drawn = ~taken(_valid(search, found, seen, features.shape[1])[1], some)
        residuals = residuals.gather(1, drawn.byte().argsort(stable=True)[:, :_SPIKE_ROWS])
    ranked, middle = sorted_values(residuals), residuals.shape[1] // 2
    distances = (ranked - ranked[:, middle, None]).abs()
    shortest_half = (ranked[:, middle:] - ranked[:, : ranked.shape[1] - middle]).amin(-1)
    return np.asarray((shortest_half / 2 < TUNING.spike_share * distances.mean(-1)).cpu().numpy())


def _group_squares(residuals: Tensor, causes: Tensor, group: Tensor) -> Tensor:
    """For each pair, the sum over the groups of the squared z-score of its correlation there."""
    squares = residuals.new_zeros(len(residuals), len(causes))
    sizes = group.unique(return_counts=True)[1].tolist()
    for some in torch.cat([residuals, causes])[:, group.argsort(stable=True)].split(sizes, 1):
        left, right = unit_variance_(some).chunk(2)
        squares += (left @ right.T).square_() / some.shape[1]
    return squares


def _scaled(residuals: Tensor) -> Tensor:
    residuals = residuals - residuals.mean(-1, keepdim=True)
    return residuals.div_(2 * residuals.abs().mean(-1, keepdim=True) + 1e-30)


def _of_residuals(residuals: Tensor) -> Tensor:
    """Features for the mean and the spread."""
    bounded = _scaled(residuals).tanh_()
    return unit_variance_(torch.stack([bounded, bounded.abs()], 1))


def _inflation(residuals: Tensor) -> Tensor:
    """How much the fitted weights' error can add to the variance of those features' tests: several
    times over, where the noise has a sharp peak."""
    bounded = (residuals := _scaled(residuals)).tanh()
    features = torch.stack([bounded, sizes := bounded.abs()], 1)
    slope = torch.stack([1 - _mean_square(bounded), (bounded.sign() - sizes * bounded).mean(-1)], 1)
    features -= features.mean(-1, keepdim=True)
    covariance = (features @ residuals[..., None])[..., 0] / residuals.shape[1]
    added = slope * (slope * _mean_square(residuals)[:, None] - 2 * covariance)
    return (1 + added / _mean_square(features).clamp(min=1e-24)).clamp(min=1)


def _mean_square(values: Tensor) -> Tensor:
    norm: Tensor = torch.linalg.vector_norm(values, dim=-1)
    return norm.square() / values.shape[-1]


def _valid(
    search: Search, found: ScoredGraph, seen: Tensor | None, rows: int
) -> tuple[Tensor, Tensor]:
    """Where each variable was seen, and where its residual is one of its own equation."""
    valid = search.family.data.unset(np.arange(len(found.order)), rows)
    if seen is None:
        return torch.ones_like(valid), valid
    seen = seen[:, :rows]
    drawn = (~seen).short()
    drawn.index_add_(0, uploaded(found.child, drawn).long(), taken(drawn, found.parent))
    return seen, valid & (drawn == 0)


def _masked(features: Tensor, valid: Tensor) -> Tensor:
    valid = valid[:, None]
    mean = (features * valid).sum(-1, keepdim=True) / valid.sum(-1, keepdim=True).clamp(min=1)
    return unit_variance_((features - mean) * valid)


def interaction(search: Search, found: ScoredGraph) -> float:
    """The share of a residual that the product of two parents explains, beyond chance.

    It is the mean over the equations that have two, of each one's best pair.
    """
    family, nodes = search.family, search.family.data.layout()
    pairs = np.argwhere(np.triu(found.child[:_MOST_EDGES, None] == found.child[:_MOST_EDGES], 1))
    pairs = pairs[nodes.likelihood[found.child[pairs[:, 0]]] != NodeKind.LEVELS]
    if not (family.warped and len(pairs)):
        return 0.0
    features, child = family.data.features[:, :_INTERACTION_ROWS], found.child[pairs[:, 0]]
    products = taken(squashed(residuals_of(family, found, features).float()), child)
    causes = squashed(taken(features, nodes.first).float())
    for parent in found.parent[pairs.T]:
        products *= taken(causes, parent)
    squares = (
        (products.mean(-1).square() / products.square().mean(-1).clamp(min=1e-12)).cpu().numpy()
    )
    best = np.maximum.reduceat(squares, np.unique(child, return_index=True)[1])
    return float(best.mean() - 4 / min(family.sample_count, _INTERACTION_ROWS))
