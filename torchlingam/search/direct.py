"""DirectLiNGAM's order (Shimizu et al., 2011), by Hyvarinen and Smith's (2013) likelihood ratio."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from torchlingam.rows import Rows
from torchlingam.search.deflation import Residuals
from torchlingam.search.eligibility import Eligibility
from torchlingam.search.published.kernel import least_dependent

MEASURES = ("pwling", "pwling_fast", "kernel")

# An untried pair's penalty is guessed as this times its squared correlation. It is kept low,
# so that rivals who have been seen to win are tried first.
_GUESSED_PENALTY = 1e-5


class Ordering(NamedTuple):
    order: Tensor  # (members, variables), causes first
    entropies: Tensor  # of each variable's residual on its predecessors


def direct_order(
    columns: Tensor,
    factor: Tensor,
    on_step: Callable[[], object] = lambda: None,
    measure: str = "pwling",
    eligibility: Eligibility | None = None,
    row_set: Rows | None = None,
) -> Ordering:
    """The exact order of each member of a batch. See `Residuals` for the arguments."""
    state = Residuals(columns, factor, row_set)
    last_penalties = guessed_penalties(factor)
    choose = least_dependent if measure == "kernel" else most_exogenous
    order: list[Tensor] = []
    for _ in range(columns.shape[1] - 1):
        candidates = rivals = state.remaining
        if eligibility is not None:
            freedom = state.rows - len(order)
            candidates = eligibility.candidates(candidates, state.factor, freedom)
            rivals = eligibility.rivals(rivals, candidates)
        order.append(choose(state, candidates, rivals, last_penalties))
        state.remove(order[-1])
        on_step()
    order.append(state.remaining.byte().argmax(-1))
    on_step()
    return Ordering(torch.stack(order, 1), state.entropies)


def guessed_penalties(factor: Tensor) -> Tensor:
    return (factor @ factor.mT).square_().mul_(_GUESSED_PENALTY).float()


def tie_margin(rows: int, rivals: int) -> float:
    """Root scores that float32 puts closer than this are scored again in float64.

    A small ratio is off by 1e-6 to 1e-5 over sqrt(rows), more for heavier tails. A candidate's own
    entropy is in all its ratios, so their errors can add up over its rivals.
    """
    return 1e-5 * math.sqrt((rivals + 16) / rows)


def most_exogenous(
    state: Residuals, candidates: Tensor, rivals: Tensor, last_penalties: Tensor
) -> Tensor:
    """Each member's candidate with the least score. Exact ties go to the lowest index."""
    margin = tie_margin(state.rows, state.unordered)
    scores = state.scores(candidates, rivals, last_penalties, margin)
    chosen: Tensor = scores.argmin(-1)
    finalists = scores.cpu() != torch.inf
    if int(finalists.count_nonzero()) > len(scores):
        for member in (finalists.sum(-1) > 1).nonzero()[:, 0].tolist():
            tied = finalists[member].nonzero()[:, 0].to(scores.device, non_blocking=True)
            # A finalist has just met every rival. One that clearly lost costs it nothing.
            close = rivals[member] & (last_penalties[member].T[tied] <= margin**2)
            best = state.precise_scores(member, tied, close).argmin(0, keepdim=True)
            chosen[member, None] = tied[best]
    return chosen
