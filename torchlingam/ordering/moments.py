"""The high-dimensional order of Wang and Drton (2020), from moments of small regressions."""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

MOST_SETS = 50_000_000

_ELEMENTS_AT_ONCE = 1 << 18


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
    least = torch.full_like(second, math.inf).fill_diagonal_(0)
    order: list[int] = []
    remaining = list(range(variables))
    cutoff, sets = 0.0, 0
    while len(remaining) > 1:
        possible = np.zeros((variables, variables), bool)
        possible[:, order] = (least[:, order] > cutoff).cpu().numpy()
        possible[:, order[-1:]] = True
        sets += _count_sets(possible[remaining].sum(1), in_degree)
        tested = torch.tensor(possible, device=columns.device)
        tested[:, remaining] = True
        tested.fill_diagonal_(False)
        if sets > MOST_SETS:
            raise ValueError(
                f"J={in_degree} calls for more than {MOST_SETS:,} conditioning sets on these data. "
                "Lower J, raise alpha, or use search='likelihood'."
            )
        for block in _conditioning_sets(possible, remaining, order[-1:], in_degree, rows):
            child, given = torch.from_numpy(block).to(columns.device).tensor_split([1], 1)
            taus = _taus(columns, second, child[:, 0], given, power)
            mask = tested[child[:, 0]].scatter_(1, given[:, :-1], False)
            least.scatter_reduce_(0, child.expand_as(taus), taus.where(mask, math.inf), "amin")
        worst = least[remaining][:, remaining].amax(-1)
        cutoff = max(cutoff, alpha * float(worst.min()))
        order.append(remaining.pop(int(worst.argmin())))
        on_step()
    on_step()
    return order + remaining


def _count_sets(sizes: NDArray[np.int64], in_degree: int) -> int:
    return sum(
        math.comb(max(size - 1, 0), max(min(in_degree, size) - 1, 0)) for size in sizes.tolist()
    )


def _conditioning_sets(
    possible: NDArray[np.bool_], remaining: list[int], last: list[int], in_degree: int, rows: int
) -> Iterator[NDArray[np.int64]]:
    """Blocks of rows (child, ..., last): each largest set of possible parents with `last`."""
    by_size: dict[int, list[Iterator[tuple[int, ...]]]] = {}
    for child in remaining:
        others = [j for j in np.flatnonzero(possible[child]).tolist() if j not in last]
        size = min(in_degree - 1, len(others))
        by_size.setdefault(size, []).append(_with_ends(child, others, size, last))
    for groups in by_size.values():
        sets = itertools.chain.from_iterable(groups)
        while block := list(itertools.islice(sets, _ELEMENTS_AT_ONCE // rows + 16)):
            yield np.array(block, np.int64)


def _with_ends(
    child: int, others: list[int], size: int, last: list[int]
) -> Iterator[tuple[int, ...]]:
    return ((child, *some, *last) for some in itertools.combinations(others, size))


def _taus(columns: Tensor, second: Tensor, child: Tensor, given: Tensor, power: int) -> Tensor:
    """|E[r^(K-1) u] E[r^2] - E[r^K] E[r u]| for each residual r and every variable u."""
    gram, right = second[given[:, :, None], given[:, None]], second[given, child[:, None]]
    slopes = torch.linalg.solve_ex(gram, right[..., None]).result[..., 0]
    combination = second.new_zeros(len(child), len(second)).scatter_(1, given, -slopes)
    combination.scatter_(1, child[:, None], 1)
    raised = (combination @ columns).pow_(power - 1) @ columns.T / columns.shape[1]
    linear = combination @ second
    variance, moment = ((part * combination).sum(-1, keepdim=True) for part in (linear, raised))
    return (raised * variance - moment * linear).abs_().nan_to_num_(math.inf, math.inf)
