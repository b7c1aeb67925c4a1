"""The high-dimensional order of Wang and Drton (2020), from moments of small regressions."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from torchlingam.ops.least_taus import from_rows, higher_moments, least_taus, product_count

MOST_SETS = 50_000_000

_MOST_CACHED_MOMENTS = 1 << 25
# Expanding a residual's power cancels this many digits at most, which leaves four.
_MOST_CANCELLATION = 1e12


def moment_order(
    columns: Tensor,
    in_degree: int,
    power: int,
    alpha: float,
    on_step: Callable[[], object] = lambda: None,
) -> list[int]:
    """`columns` is (variables, rows). The method assumes zero means, and leans on the units."""
    variables, rows = columns.shape
    second = columns @ columns.T / rows
    if columns.is_cpu and _can_cache(second, power):
        lowered = partial(least_taus, second, higher_moments(columns, power))
    else:
        lowered = partial(from_rows, second, columns)
    least = torch.full_like(second, math.inf).fill_diagonal_(0)
    remaining = torch.ones(variables, dtype=torch.bool, device=columns.device)
    order: list[int] = []
    cutoff, sets = 0.0, 0
    while len(order) < variables:
        possible = (least > cutoff) & ~remaining
        possible[:, order[-1:]] = True
        sizes = (possible[remaining].sum(1) - 1).clamp(min=0).tolist()
        if (sets := sets + sum(math.comb(k, min(in_degree - 1, k)) for k in sizes)) > MOST_SETS:
            raise ValueError(
                f"J={in_degree} calls for more than {MOST_SETS:,} conditioning sets on these data. "
                "Lower J, raise alpha, or use search='likelihood'."
            )
        least = lowered(possible, remaining, order[-1] if order else -1, in_degree, power, least)
        left = remaining.nonzero()[:, 0]
        worst, place = least.where(remaining, 0).amax(-1)[left].min(0)
        cutoff = max(cutoff, alpha * float(worst))
        order.append(int(left[place]))
        remaining[order[-1]] = False
        on_step()
    return order


def _can_cache(second: Tensor, power: int) -> bool:
    if product_count(len(second), power - 1) * len(second) > _MOST_CACHED_MOMENTS:
        return False
    lower, failed = torch.linalg.cholesky_ex(second)
    if failed:
        return False
    inflation = (torch.cholesky_inverse(lower).diagonal() * second.diagonal()).max()
    return bool(inflation ** (power / 2) < _MOST_CANCELLATION)
