"""Edges from a screen, in which most variables are each knocked down in a few rows.

Counting noise is an error of measurement, so the likelihood of single rows misleads. The shifts of
the groups' means do not suffer from it, and say which way each correlation runs.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchlingam.constraints import Constraints
from torchlingam.dag import Mask, components
from torchlingam.edges import Array
from torchlingam.search.likelihood import edge_cost
from torchlingam.tuning import TUNING

_MOST_CANDIDATES = 10
# Of a variance. The estimate of what counting leaves is too rough below this.
_LEAST_SIGNAL = 0.25


class Moments(NamedTuple):
    correlations: Array
    signal: Array  # the share of each variance that is not counting noise
    means: Array  # (groups, variables), in standard deviations
    sizes: Array  # of the groups


def cell_sizes(counts: Tensor) -> Tensor:
    """Of (rows, variables). Unlike the total, it does not follow the few largest counts."""
    return counts.log1p().mean(1).expm1().clamp(min=1 / counts.shape[1])


def moments(blocks: Iterable[tuple[Tensor, Tensor]], groups: int, typical: float | None) -> Moments:
    """Of (rows, variables) and each row's group. With a `typical` cell size they are counts, which
    enter as logarithms at that size."""
    sums: list[Tensor] = []
    for values, numbers in blocks:
        counting = torch.zeros_like(values[0])
        if typical is not None:
            counts, size = values.float(), cell_sizes(values.float())[:, None] / typical
            values = (counts / size).log1p_()
            # For a Poisson count y, the variance of f(y) is about y (f(y) - f(y - 1))².
            counting = (
                ((counts - 1).clamp_(min=0).div_(size).log1p_() - values)
                .square_()
                .mul_(counts)
                .sum(0)
            )
            values = torch.cat([values, size.log()], 1)
        if not sums:
            centre, width = values.mean(0), values.shape[1]
            sums = [
                values.new_zeros(shape).double()
                for shape in ((width, width), (groups, width), (groups,), counting.shape)
            ]
        values = values - centre
        sums[0] += values.T @ values
        sums[1].index_add_(0, numbers, values.double())
        sums[2] += numbers.bincount(minlength=groups)
        sums[3] += counting
    products, totals, sizes, noise = (own.cpu().numpy() for own in sums)
    mean, means = totals.sum(0) / sizes.sum(), totals / sizes.clip(min=1)[:, None]
    covariance = products / sizes.sum() - np.outer(mean, mean)
    if typical is not None:  # what dividing leaves of a cell's size
        slopes = covariance[-1, :-1] / max(covariance[-1, -1], 1e-12)
        covariance = covariance[:-1, :-1] - np.outer(slopes, covariance[-1, :-1])
        means = means[:, :-1] - np.outer(means[:, -1], slopes)
    spread = np.sqrt(covariance.diagonal().clip(min=1e-300))
    signal = (1 - noise / sizes.sum() / spread**2).clip(min=_LEAST_SIGNAL)
    return Moments(covariance / np.outer(spread, spread), signal, means / spread, sizes)


def shift_evidence(found: Moments, set_in: Mapping[int, tuple[int, ...]]) -> Array:
    """[effect, cause]: the log odds that setting the cause moves the effect as their slope says.

    The alternative is that it does not move it. Groups that set several variables say nothing.
    """
    targets = np.bincount([g for own in set_in.values() for g in own], minlength=len(found.sizes))
    baseline = found.sizes * (targets == 0 if (found.sizes * (targets == 0)).any() else 1)
    shifts = found.means - baseline @ found.means / baseline.sum()
    worth = found.sizes / (1 + found.sizes / baseline.sum())
    # Groups may also differ for no reason that was stated, and then each row is worth less.
    worth = worth / max(
        np.median((shifts**2 * worth[:, None])[(targets > 0) & (worth > 0)]) / 0.455, 1
    )
    evidence = np.zeros_like(found.correlations)
    for cause, groups in set_in.items():
        for group in (own for own in groups if targets[own] == 1):
            expected = found.correlations[cause] / found.signal[cause] * shifts[group, cause]
            evidence[:, cause] += worth[group] * expected * (shifts[group] - expected / 2)
    return evidence


def screen_parents(found: Moments, evidence: Array, known: Constraints) -> tuple[Mask, Array]:
    """With each candidate's strength beside the other parents. Both are [effect, cause]."""
    size, rows = len(evidence), found.sizes.sum()
    # Between two that were never set, the arrow is a guess: from the less correlated with the rest.
    ranks = np.abs(found.correlations).sum(1).argsort().argsort()
    ahead = evidence + 1e-9 * (ranks < ranks[:, None]) > evidence.T
    possible = ((evidence > TUNING.least_shift) | ~evidence.any(0)) & ahead
    possible = (
        (possible | known.implied_order()) & ~known.forbidden_edges & ~known.implied_order().T
    )
    np.fill_diagonal(possible, False)
    promise = np.abs(found.correlations) * possible + known.required_edges
    width = min(max(_MOST_CANDIDATES, known.required_edges.sum(1).max()), size - 1)
    candidates = np.argsort(-promise, kind="stable")[:, :width]
    kept, needed = (
        np.take_along_axis(own, candidates, 1) for own in (promise > 0, known.required_edges)
    )
    places = np.column_stack([candidates, range(size)])
    seen = found.correlations[places[:, :, None], places[:, None]]
    latent = seen - np.eye(width + 1) * (1 - found.signal[places])[:, None] * (
        np.arange(width + 1) < width
    )
    bonus = np.take_along_axis(evidence, candidates, 1).clip(max=TUNING.most_shift)
    scores = np.zeros(kept.shape)
    while True:
        both = np.column_stack([kept, np.ones(size, bool)])
        both = both[:, :, None] & both[:, None]
        plain, corrected = (np.where(both, own, np.eye(width + 1)) for own in (seen, latent))
        inverse = np.linalg.pinv(corrected[:, :-1, :-1], hermitian=True)
        slopes = (inverse @ corrected[:, :-1, -1:])[..., 0]
        errors = (inverse @ plain[:, :-1, :-1] @ inverse).diagonal(axis1=1, axis2=2).clip(min=1e-12)
        scores = np.where(kept, np.abs(slopes) / np.sqrt(errors), scores)
        # Past some thousands of rows, what is left of the noise would pay for edges.
        gains = min(rows, TUNING.screen_rows) * scores**2 / 2 + bonus - edge_cost(rows, size)
        gains = np.where(kept & ~needed, gains, np.inf)
        if not (dropping := gains.min(1) < 0).any():
            break
        kept[dropping, gains.argmin(1)[dropping]] = False
    parents, strengths = np.zeros((size, size), bool), np.zeros((size, size))
    np.put_along_axis(parents, candidates, kept, 1)
    np.put_along_axis(strengths, candidates, scores.clip(max=1), 1)
    return _acyclic(parents, evidence - evidence.T, known), strengths


def _acyclic(parents: Mask, odds: Array, known: Constraints) -> Mask:
    """Each cycle loses its most doubtful edge, and each forbidden path its last."""
    while loops := [own for own in components(parents | known.implied_order()) if len(own) > 1]:
        for members in loops:
            cells = np.ix_(members, members)
            free = parents[cells] & ~known.implied_order()[cells]
            effect, cause = divmod(int(np.where(free, odds[cells], np.inf).argmin()), len(members))
            parents[members[effect], members[cause]] = False
    return known.without_forbidden_paths(parents)
