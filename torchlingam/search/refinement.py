"""The likelihood search, which takes back the early mistakes of a greedy order."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from torchlingam.constraints import Constraints
from torchlingam.ops.contrasts import entropy
from torchlingam.ops.likelihood_search import likelihood_search
from torchlingam.regression.factor import inverse
from torchlingam.regression.linear import parent_weights

_UNSCREENED_VARIABLES = 128
_SCREENED_RIVALS = 16
_KICKS_PER_VARIABLE = 10
# A kick costs one for each dimension of the factor, and one for each twenty rows.
_KICK_BUDGET = 150_000


class Refined(NamedTuple):
    order: Tensor
    parents: Tensor  # [child, parent]


def edge_cost(rows: int, variables: int) -> float:
    """The extended BIC's: the best of many candidates gains about log(variables) by chance."""
    return math.log(rows) / 2 + math.log(variables)


def refine_order(
    columns: Tensor, factor: Tensor, order: Tensor | None, constraints: Constraints
) -> Refined:
    """Search from `order`, or else from the least Gaussian variable to the most.

    The search runs on the variables sorted by entropy, so their numbering cannot matter.
    """
    variables, rows = columns.shape
    numbers = entropy(columns).argsort(stable=True)
    places = numbers.argsort()
    columns, factor = columns[numbers], factor[numbers]
    constraints = constraints.renumbered(numbers.tolist())
    before = torch.from_numpy(constraints.implied_order()).to(columns.device)
    permitted = torch.from_numpy(~constraints.forbidden_edges).to(columns.device)
    order = before.sum(-1).argsort(stable=True) if order is None else places[order]

    cost = edge_cost(rows, variables)
    kicks = min(_KICKS_PER_VARIABLE * variables, _KICK_BUDGET // (factor.shape[1] + rows // 20))
    if variables <= _UNSCREENED_VARIABLES:
        candidates = permitted
    else:
        candidates = _screened(factor, factor, _partial_correlations(factor, places)) & permitted
        order, parents = likelihood_search(columns, factor, candidates, before, order, cost, 0)
        # A parent that others mask shows once they are regressed out.
        weights = parent_weights(factor, rows, parents)
        candidates |= _screened(factor - weights @ factor, factor, None) & ~parents & permitted
    order, parents = likelihood_search(columns, factor, candidates, before, order, cost, kicks)
    return Refined(numbers[order], parents[places][:, places])


def _partial_correlations(factor: Tensor, places: Tensor) -> Tensor | None:
    """Where there are rows enough. `factor[places]` is triangular."""
    if factor.shape[1] < len(factor) or factor[places].diagonal().abs().min() < 1e-14:
        return None
    duals = inverse(factor[places]).T[places.argsort()]
    duals = torch.nn.functional.normalize(duals, dim=-1, eps=0)
    return duals @ duals.T


def _screened(residuals: Tensor, factor: Tensor, also: Tensor | None) -> Tensor:
    """A symmetric mask of each variable's most correlated others."""
    mask = torch.zeros(len(factor), len(factor), dtype=torch.bool, device=factor.device)
    for strength in (residuals @ factor.T, *([] if also is None else [also])):
        mask.scatter_(1, strength.abs_().fill_diagonal_(0).topk(_SCREENED_RIVALS).indices, True)
    return mask | mask.T
