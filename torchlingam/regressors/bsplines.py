"""Cubic B-splines: where the knots go, and the four functions that are not zero at a value."""

import torch
from torch import Tensor

from torchlingam.ops.order_statistics import sorted_values

ORDER = 4


def place_knots(columns: Tensor, size: int) -> Tensor:
    """Knots for `size` functions of each of (variables, rows), as (variables, size + ORDER).

    They lie halfway between quantiles, which follow the bulk but pile up on ties, and an even grid,
    which follows the tails. Both are taken through asinh, so that a long tail gets only a few.
    """
    ranked = sorted_values(columns)
    shares = torch.linspace(0, 1, size - 2, dtype=columns.dtype, device=columns.device)
    low, middle, high = _quantiles(ranked, shares.new_tensor([0.05, 0.5, 0.95])).split(1, -1)
    scale = ((high - low) / 2).where(high - low > 1e-6, 1)
    warped = ((_quantiles(ranked, shares) - middle) / scale).asinh()
    even = warped[:, :1].lerp(warped[:, -1:], shares)
    inner = ((warped + even) / 2).sinh() * scale + middle
    return torch.cat([inner[:, :1].expand(-1, 3), inner, inner[:, -1:].expand(-1, 3)], 1)


def _quantiles(ranked: Tensor, shares: Tensor) -> Tensor:
    ranks = shares * (ranked.shape[1] - 1)
    return ranked[:, ranks.floor().long()].lerp(ranked[:, ranks.ceil().long()], ranks.frac())


def evaluate(knots: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
    """The indices and values, each (rows, variables * ORDER), of the functions that are not zero.

    Functions are numbered across the variables. Past the last knots they go on in straight lines.
    """
    variables, size = len(knots), knots.shape[1] - ORDER
    inside = columns.clamp(knots[:, :1], knots[:, -1:]).contiguous()
    span = (torch.searchsorted(knots, inside.detach(), right=True) - 1).clamp(ORDER - 1, size - 1)
    left = [inside - knots.gather(1, span - k) for k in range(ORDER - 1)]
    right = [knots.gather(1, span + k + 1) - inside for k in range(ORDER - 1)]

    values = [torch.ones_like(inside)]
    for degree in range(ORDER - 1):  # de Boor's recurrence
        raised = [torch.zeros_like(inside)]
        for k, value in enumerate(values):
            share = value / (right[k] + left[degree - k])
            raised[k] = raised[k].addcmul(right[k], share)
            raised.append(left[degree - k] * share)
        values = raised

    beyond = (columns - inside) * (ORDER - 1) / (left[0] + right[0])
    for first, slope in ((0, beyond.clamp(max=0)), (2, beyond.clamp(min=0))):
        values[first], values[first + 1] = values[first] - slope, values[first + 1] + slope
    start = span + (torch.arange(variables, device=span.device) * size - ORDER + 1)[:, None]
    indices = start.T[..., None] + torch.arange(ORDER, device=span.device)
    return indices.flatten(1), torch.stack([value.T for value in values], -1).flatten(1)


def combine(indices: Tensor, values: Tensor, coefficients: Tensor) -> Tensor:
    """The splines with `coefficients`, (splines, functions), as (splines, rows)."""
    weights = coefficients.T.contiguous()
    return torch.nn.functional.embedding_bag(
        indices, weights, mode="sum", per_sample_weights=values
    ).T


def roughness(knots: Tensor) -> Tensor:
    """(variables, size, size): the squared changes of slope. Straight lines cost nothing."""
    centres = knots[:, 1:-1].unfold(1, ORDER - 1, 1).mean(-1)
    identity = torch.eye(centres.shape[1], dtype=knots.dtype, device=knots.device)
    bends = (identity.diff(dim=0) / centres.diff()[..., None]).diff(dim=1)
    return bends.mT @ bends
