"""Which edges rest on more than a few rows.

With heavy tails, two independent columns look correlated whenever their rare values share a row.
Such coincidences follow Poisson's law. An edge stays if it beats its penalty under that law, either
as it is, or once both ends are squashed so that no row can dominate.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchlingam.dag import Mask
from torchlingam.independence.tails import poisson_square
from torchlingam.ops.blocks import block_size
from torchlingam.ops.native import taken, uploaded
from torchlingam.ops.node_losses import NodeKind
from torchlingam.ops.shapes import kurtosis, squashed, unit_variance_
from torchlingam.search.families import Family
from torchlingam.search.likelihood import ScoredGraph, Search, edge_cost
from torchlingam.tuning import TUNING

# The product of two Gaussians' kurtoses, for which the penalty is already right.
_GAUSSIAN_KURTOSES = 9.0


def evidence(squares: Tensor, kurtoses: Tensor, rows: float) -> Tensor:
    """In log likelihood, from squared z-scores and the product of the two ends' kurtoses."""
    jump = ((kurtoses - _GAUSSIAN_KURTOSES).clamp(min=0) / rows).sqrt()
    # A count's tail lies nearer to its bound than a Gaussian's, for which the penalty is set.
    return poisson_square(squares, jump) / 2 - (jump * squares.sqrt()).log1p()


def coincidences(family: Family) -> Mask | None:
    """The pairs in which one row can pay for an edge, and that show nothing more than that.

    A search that took such edges would go on to explain every rare value by another.
    """
    first, count = family.data.layout().first, family.count
    tails = taken(family.tails, first)
    heavy = (tails * tails.max() > TUNING.most_jump**2 * count + _GAUSSIAN_KURTOSES).nonzero()[:, 0]
    if len(heavy) < 2:
        return None
    columns = family.data.features[uploaded(first, heavy)[heavy]]
    both = [unit_variance_(columns), squashed(columns)]
    kurtoses, penalty = [kurtosis(values) for values in both], edge_cost(count, len(first))
    bare = tails[heavy].outer(tails[heavy]) > TUNING.most_jump**2 * count + _GAUSSIAN_KURTOSES
    tempting = torch.zeros_like(bare)
    step = block_size(columns.device, len(heavy))
    for some in (slice(start, start + step) for start in range(0, len(heavy), step)):
        squares = [count * (values[some] @ values.T / values.shape[1]).square() for values in both]
        tempting[some] = squares[0] > 2 * penalty
        for square, own in zip(squares, kurtoses, strict=True):
            # Half the penalty, since a real edge's other parents hide some of it. No evidence is
            # more than half its square.
            i, j = (bare[some] & (square >= penalty)).nonzero().T
            bare[some][i, j] = evidence(square[i, j], own[some][i] * own[j], count) < penalty / 2
    if (bare & tempting).count_nonzero() < len(first):
        return None  # too few to lead a search astray, so `supported` can judge them in context
    mask, places = np.zeros((len(first),) * 2, bool), heavy.cpu().numpy()
    mask[np.ix_(places, places)] = bare.fill_diagonal_(False).cpu().numpy()
    return mask


def supported(search: Search, found: ScoredGraph) -> ScoredGraph:
    """Drop edges that rest on a few extreme rows, and repeat until none is dropped."""
    family, nodes = search.family, search.family.data.layout()
    tails, penalty = family.tails.double().cpu().numpy(), edge_cost(family.count, len(found.order))
    by_line, by_block = tails[nodes.first], np.maximum.reduceat(tails, nodes.first)
    while len(found.child):
        # Close to the likelihood ratio, but bounded: a few rare values can be fitted exactly.
        shares = search.strengths(found.terms()) ** 2
        squares = torch.from_numpy(family.count * shares * (1 + shares))
        whole = found.whole | (found.outputs[found.child] > 1)
        ends = np.where(
            whole, by_block[[found.child, found.parent]], by_line[[found.child, found.parent]]
        )
        kurtoses = ends.prod(0)
        doubtful = (evidence(squares, torch.from_numpy(kurtoses), family.count) < penalty).numpy()
        doubtful &= ~search.constraints.required_edges[found.child, found.parent]
        lines = np.flatnonzero(doubtful & ~whole)
        doubtful[lines] = _evidence(search, found, lines, squares) < penalty
        if not doubtful.any():
            break
        found = found.only(~doubtful)
    return found


def unconfirmed(search: Search, found: ScoredGraph) -> NDArray[np.bool_]:
    """The faint edges into a discrete variable that its own likelihood, on the sample, lacks.

    The Gram matrix of all rows takes its chances for lines. Beside a strong parent they are not,
    and other variables can stand in for the bend.
    """
    family = search.family
    into_levels = family.data.layout().likelihood[found.child] == NodeKind.LEVELS
    if family.sample_grams is None or not into_levels.any():
        return np.zeros(len(found.child), bool)
    sampled, squares = search.of_sample.family, search.of_sample.strengths(found.terms()) ** 2
    faint = sampled.count * squares / 2 < edge_cost(sampled.count, len(found.order))
    faint &= ~search.constraints.required_edges[found.child, found.parent]
    return np.asarray(into_levels & faint & np.isin(found.child, found.child[~faint]))


def _evidence(
    search: Search, found: ScoredGraph, edges: NDArray[np.int64], squares: Tensor
) -> NDArray[np.float64]:
    family, first = search.family, search.family.data.layout().first
    features, counts = family.data.features, np.bincount(found.child)
    result, starts = np.empty(len(edges)), counts.cumsum() - counts
    for count in np.unique(counts[found.child[edges]]):
        alike = np.flatnonzero(counts[found.child[edges]] == count)
        most = block_size(features.device, (count + 1) * features.shape[1])
        for some in np.split(alike, range(most, len(alike), most)):
            own = edges[some]
            others = starts[found.child[own], None] + np.arange(count)
            others = found.parent[others[others != own[:, None]].reshape(len(own), count - 1)]
            ends = features[
                torch.from_numpy(first[np.stack([found.parent[own], found.child[own]], 1)])
            ]
            if count > 1:
                basis = torch.linalg.qr(features[torch.from_numpy(first[others])].mT).Q
                ends = ends - ends @ basis @ basis.mT
            plain = evidence(squares[own].to(ends.device), kurtosis(ends).prod(-1), family.count)
            ends = squashed(ends)
            robust = family.sample_count * ends.prod(1).mean(-1).square()
            robust = evidence(robust, kurtosis(ends).prod(-1), family.sample_count)
            result[some] = plain.maximum(robust).cpu().numpy()
    return result
