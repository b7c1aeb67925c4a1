"""Orders of sets of variables, within which nothing is assumed."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from torchlingam.dag import Mask
from torchlingam.errors import DataError
from torchlingam.independence.dependence import standardised
from torchlingam.independence.measure import Measure
from torchlingam.ops.contrasts import entropy
from torchlingam.regression.least_squares import slopes_on

_MOST_SETS = 5000  # of one size; each takes a kernel test for every pair that it splits


def _regressed(targets: Tensor, predictors: Tensor) -> tuple[Tensor, Tensor]:
    """Residuals and weights, of centred variables."""
    weights = slopes_on(predictors, targets)
    return targets - weights @ predictors, weights


def exogenous_sets(columns: Tensor, measure: Measure) -> list[list[int]]:
    """Repeatedly take the smallest set that the rest's residuals do not depend on."""
    columns, remaining, found = columns.clone(), list(range(len(columns))), []
    while remaining:
        found.append(first := _smallest_exogenous(columns, remaining, measure))
        remaining = [v for v in remaining if v not in first]
        columns[remaining] = _regressed(columns[remaining], columns[first])[0]
    return found


def _smallest_exogenous(columns: Tensor, among: list[int], measure: Measure) -> list[int]:
    def score(members: Sequence[int]) -> float:
        own, rest = columns[list(members)], columns[[v for v in among if v not in members]]
        places = torch.arange(len(among), device=columns.device)
        pairs = torch.cartesian_prod(places[len(own) :], places[: len(own)])
        values = torch.cat([own, _regressed(rest, own)[0]])
        return float(measure.combined(measure.scores(values, pairs)))

    for size in range(1, len(among)):
        if (count := math.comb(len(among), size)) > _MOST_SETS:
            raise DataError(
                f"No set of under {size} of {len(among)} variables is exogenous, and the {count:,} "
                "of that size are too many. AutoLiNGAM allows for hidden causes at any size."
            )
        scores = {members: score(members) for members in itertools.combinations(among, size)}
        if scores[best := max(scores, key=scores.__getitem__)] > measure.threshold:
            return list(best)
    return among


def order_of_sets(columns: Tensor, sets: Sequence[list[int]], before: Mask) -> list[int]:
    """By Entner and Hoyer's pairwise measure. `before[i, j]` puts set j before set i."""
    columns, remaining, order = columns.clone(), list(range(len(sets))), []

    def others(own: int) -> list[int]:
        return [v for other in remaining if other != own for v in sets[other]]

    while len(remaining) > 1:
        free = [own for own in remaining if not before[own, remaining].any()]
        first = min(free, key=lambda own: _against(columns[sets[own]], columns[others(own)]))
        columns[others(first)] = _regressed(columns[others(first)], columns[sets[first]])[0]
        remaining.remove(first)
        order.append(first)
    return order + remaining


def _against(own: Tensor, rest: Tensor) -> float:
    """The evidence that a member is an effect of another variable, given its fellow members."""
    own = standardised(own)
    residuals, weights = _regressed(rest, own)
    ratios = []
    for cause, weight in zip(own, weights.T, strict=True):
        effects = standardised(residuals + weight[:, None] * cause)
        back = standardised(cause - (effects * cause).mean(1, keepdim=True) * effects)
        forward = entropy(cause[None]) + entropy(standardised(residuals))
        ratios.append(entropy(effects) + entropy(back) - forward)
    return float(torch.cat(ratios).clamp(max=0).square().mean())
