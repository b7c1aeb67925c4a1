"""One DirectLiNGAM order for several groups, each with its own weights (Shimizu, 2012)."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from torchlingam.edges import Indices
from torchlingam.ops.contrasts import entropy_from
from torchlingam.ops.pair_contrasts import pair_contrasts, ratios_from
from torchlingam.search.deflation import Residuals
from torchlingam.search.eligibility import Eligibility
from torchlingam.search.published.group_rows import GroupRows, Padded


def group_order(
    data: GroupRows, eligibility: Eligibility | None, on_step: Callable[[], object]
) -> Indices:
    """The groups' likelihood ratios are summed before they are squared.

    The published rule squares first, so that a small group's chance losses never cancel.
    """
    states = [Residuals(batch.columns, data.factor[batch.groups]) for batch in data.batches]
    device, variables = data.factor.device, data.variables
    remaining, order = np.ones(variables, bool), list[int]()
    upper = np.triu(np.ones((variables, variables), bool), 1)
    while len(order) < variables - 1:
        candidates = rivals = remaining
        if eligibility is not None:
            candidates, rivals = _eligible(eligibility, data, states, len(order))
        first, second = np.nonzero(upper & rivals & rivals[:, None])
        penalties: np.ndarray = np.zeros(variables)
        if len(first):
            pairs = torch.from_numpy(np.stack([first, second], 1)).to(device)
            ratios = sum(_ratios(*own, pairs) for own in zip(data.batches, states, strict=True))
            penalties = np.bincount(np.where(ratios < 0, first, second), ratios**2, variables)
        order.append(int(np.where(candidates, penalties, np.inf).argmin()))
        remaining[order[-1]] = False
        for state in states:
            state.remove(torch.full(state.columns.shape[:1], order[-1], device=device))
        on_step()
    on_step()
    return np.append(np.array(order, np.int64), remaining.argmax())


def _ratios(batch: Padded, state: Residuals, pairs: Tensor) -> np.ndarray:
    """In log likelihood, over all the batch's rows."""
    groups, variables, _ = state.columns.shape
    starts = torch.arange(0, groups * variables, variables, device=pairs.device)
    every = (pairs + starts[:, None, None]).flatten(0, 1)
    means = pair_contrasts(state.columns, state.columns32, state.factor, every)
    means = batch.undiluted(means.view(groups, -1)).view_as(means)
    ratios = ratios_from(means, entropy_from(batch.contrasts(state.columns32)), every)
    return np.asarray((batch.rows @ ratios.view(groups, -1)).cpu().numpy())


def _eligible(
    eligibility: Eligibility, data: GroupRows, states: list[Residuals], ordered: int
) -> tuple[np.ndarray, np.ndarray]:
    """The candidates are those that the most rows allow."""
    votes = torch.zeros_like(states[0].entropies[0])
    for batch, state in zip(data.batches, states, strict=True):
        freedom = int(data.rows[batch.groups].min()) - ordered
        allowed = eligibility.candidates(state.remaining, state.factor, freedom)
        votes += batch.rows @ allowed.to(votes.dtype)
    candidates = votes > votes.max() / 2
    rivals = eligibility.rivals(states[0].remaining[:1], candidates[None])[0]
    return candidates.cpu().numpy(), rivals.cpu().numpy()
