"""LayeredLiNGAM's order (Suzuki, 2024): a whole layer of exogenous variables in each round.

The rule that picks a layer is this library's own. Two residuals are rivals if their correlation is
significant, and a variable joins the layer if it wins the likelihood ratio against every rival.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from torchlingam.independence.tails import significant_correlation
from torchlingam.rows import Rows
from torchlingam.search.deflation import Residuals
from torchlingam.search.direct import guessed_penalties, most_exogenous
from torchlingam.search.eligibility import Eligibility

# Where everyone loses by chance, little is pruned, and one exact step costs all the pairs.
_MOST_EXACT_VARIABLES = 500


class Layering(NamedTuple):
    layers: list[Tensor]
    entropies: Tensor  # of each variable's residual on the earlier layers


def layered_order(
    columns: Tensor,
    factor: Tensor,
    level: float,
    eligibility: Eligibility | None = None,
    on_step: Callable[[int], object] = lambda count: None,
    row_set: Rows | None = None,
) -> Layering:
    """For one data set, (variables, rows)."""
    variables = len(columns)
    state = Residuals(columns[None], factor[None], row_set)
    unordered = torch.arange(variables, device=columns.device)
    layers, entropies = [], columns.new_empty(variables)
    while state.unordered > 0:
        freedom = state.rows - variables + state.unordered
        candidates = rivals = state.remaining
        if eligibility is not None:
            known = eligibility.among(unordered)
            candidates = known.candidates(candidates, state.factor, freedom)
            rivals = known.rivals(rivals, candidates)
        least = significant_correlation(level / state.unordered, freedom)
        layer = _unbeaten(state, candidates[0].clone(), rivals[0], least)
        if not layer.any() and state.unordered > _MOST_EXACT_VARIABLES:
            layer = _least_beaten(state, candidates[0], rivals[0], least)
        elif not layer.any():
            last_penalties = guessed_penalties(state.factor)
            layer[most_exogenous(state, candidates, rivals, last_penalties)] = True
        layers.append(unordered[layer])
        entropies[layers[-1]] = state.entropies[0, layer]
        unordered = unordered[~layer]
        state.drop_layer(layer)
        on_step(len(layers[-1]))
    return Layering(layers, entropies)


def _unbeaten(state: Residuals, alive: Tensor, among: Tensor, least: float) -> Tensor:
    """Meets the most correlated rivals first, in widening waves: most variables fall at once."""
    size = state.unordered
    untried = _correlations(state, among)
    width = 1
    while len(contenders := alive.nonzero()) > 0:
        strength, rivals = untried[contenders[:, 0]].topk(min(width, size), sorted=False)
        keys = contenders.minimum(rivals) * size + contenders.maximum(rivals)
        if len(keys := keys[strength > least].unique()) == 0:
            break
        pairs = torch.stack([keys // size, keys % size], 1)
        untried[pairs, pairs.flip(1)] = 0
        ratios = state.ratios(pairs)
        alive[pairs[:, 0].where(ratios < 0, pairs[:, 1])] = False
        width *= 4
    return alive


def _least_beaten(state: Residuals, candidates: Tensor, among: Tensor, least: float) -> Tensor:
    """The candidates whose losses to their rivals are smaller than any rival candidate's."""
    pairs = (_correlations(state, among) > least).triu_(1).nonzero()
    ratios = state.ratios(pairs)
    losses = torch.zeros_like(state.entropies[0]).masked_fill_(~candidates, torch.inf)
    losers = pairs[:, 0].where(ratios < 0, pairs[:, 1])
    first, second = losses.index_put_((losers,), ratios.square(), accumulate=True)[pairs].T
    return candidates.index_fill(0, pairs[:, 0].where(first > second, pairs[:, 1]), False)


def _correlations(state: Residuals, among: Tensor) -> Tensor:
    """Zero outside the mask `among`."""
    factor32 = state.factor[0].float() * among[:, None]
    return (factor32 @ factor32.T).abs_().fill_diagonal_(0)
