"""One round of Wang and Drton's (2020) search, which returns `least` lowered.

Each `remaining` child v is regressed on every largest set C of its `possible` parents that holds
`last` and has at most `in_degree` members. For its residual r, `least[v, u]` falls to
|E[r^(K-1) u] E[r^2] - E[r^K] E[r u]|, for `last` and every u outside C that is possible or remains.

`least_taus(second, higher, ...)` takes the moments from `higher_moments`, and reads no rows.
`from_rows` is its reference, and serves tables whose moments are too many or would cancel.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchlingam import _C
from torchlingam.ops.blocks import block_size
from torchlingam.ops.native import address, launch, on_the_cpu, register


def product_count(variables: int, degree: int) -> int:
    return math.comb(variables + degree - 1, degree)


def higher_moments(columns: Tensor, power: int) -> Tensor:
    """The mean of each variable times each product of `power - 1`, ordered by their last factor."""
    variables, rows = columns.shape
    ends = [product_count(last + 1, power - 2) for last in range(variables)]
    parts = [columns.new_zeros(end, variables) for end in ends]
    for block in columns.split(block_size(columns.device, ends[-1], on_cpu=1 << 20), 1):
        products = block
        for degree in range(1, power - 2):
            counts = (product_count(last + 1, degree) for last in range(variables))
            products = torch.cat([products[:k] * row for k, row in zip(counts, block, strict=True)])
        for part, row in zip(parts, block, strict=True):
            part.addmm_(products[: len(part)], (block * row).T, alpha=1 / rows)
    return torch.cat(parts)


def from_rows(
    second: Tensor,
    columns: Tensor,
    possible: Tensor,
    remaining: Tensor,
    last: int,
    in_degree: int,
    power: int,
    least: Tensor,
) -> Tensor:
    least, tested = least.clone(), (possible | remaining).fill_diagonal_(False)
    children = remaining.nonzero()[:, 0].tolist()
    sets = _conditioning_sets(
        possible.cpu().numpy(), children, [last] if last >= 0 else [], in_degree
    )
    step = block_size(columns.device, columns.shape[1], on_cpu=1 << 18) + 15
    for group in sets:
        while block := list(itertools.islice(group, step)):
            child, given = torch.from_numpy(np.array(block)).to(least.device).tensor_split([1], 1)
            taus = _taus(columns, second, child[:, 0], given, power)
            mask = tested[child[:, 0]].scatter_(1, given[:, :-1], False)
            least.scatter_reduce_(0, child.expand_as(taus), taus.where(mask, math.inf), "amin")
    return least


def _conditioning_sets(
    possible: NDArray[np.bool_], children: list[int], last: list[int], in_degree: int
) -> list[Iterator[tuple[int, ...]]]:
    """Rows (child, ..., last), grouped by their length."""

    def rows(child: int, others: list[int], size: int) -> Iterator[tuple[int, ...]]:
        return ((child, *some, *last) for some in itertools.combinations(others, size))

    by_size: dict[int, list[Iterator[tuple[int, ...]]]] = {}
    for child in children:
        others = [j for j in np.flatnonzero(possible[child]).tolist() if j not in last]
        size = min(in_degree - 1, len(others))
        by_size.setdefault(size, []).append(rows(child, others, size))
    return [itertools.chain.from_iterable(group) for group in by_size.values()]


def _taus(columns: Tensor, second: Tensor, child: Tensor, given: Tensor, power: int) -> Tensor:
    gram, right = second[given[:, :, None], given[:, None]], second[given, child[:, None]]
    slopes = torch.linalg.solve_ex(gram, right[..., None]).result[..., 0]
    combination = second.new_zeros(len(child), len(second)).scatter_(1, given, -slopes)
    combination.scatter_(1, child[:, None], 1)
    raised = (combination @ columns).pow_(power - 1) @ columns.T / columns.shape[1]
    linear = combination @ second
    variance, moment = ((part * combination).sum(-1, keepdim=True) for part in (linear, raised))
    return (raised * variance - moment * linear).abs_().nan_to_num_(math.inf, math.inf)


def _cpu(
    second: Tensor,
    higher: Tensor,
    possible: Tensor,
    remaining: Tensor,
    last: int,
    in_degree: int,
    power: int,
    least: Tensor,
) -> Tensor:
    size, least = len(second), least.clone()
    if last >= size or in_degree < 1 or power < 2:
        raise ValueError("Expected last to be a variable, in_degree from 1 and power from 2.")
    launch(
        _C.least_taus,
        address(second, torch.float64, (size, size)),
        address(higher, torch.float64, (product_count(size, power - 1), size)),
        size,
        power,
        address(possible, torch.bool, (size, size)),
        address(remaining, torch.bool, (size,)),
        last,
        in_degree,
        address(least, torch.float64, (size, size)),
    )
    return least


least_taus = register(
    "least_taus(Tensor second, Tensor higher, Tensor possible, Tensor remaining, int last, "
    "int in_degree, int power, Tensor least) -> Tensor",
    cpu=_cpu,
    elsewhere=on_the_cpu(_cpu),
    fake=lambda second, *others: second.new_empty(second.shape),
)
