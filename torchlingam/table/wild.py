"""Values and rows that stand apart from their own tail, heavy as that may be.

In a power-law tail the gaps k log(x_k / x_k+1) between the ranked values are independent
exponentials whose mean is the reciprocal of the tail index (Renyi). A wild value shows as one gap
far larger than the others.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from torchlingam.ops.blocks import block_size
from torchlingam.regression.factor import inverse

_WILD_DEVIATIONS = 6.0
_TAIL_LENGTH = 50
_PEAK_BLOCK = 64
_CELL_LEVEL = 1e-3

# Setting aside a sound row costs next to nothing, and keeping a wild one can reverse edges.
_ROW_LEVEL = 0.02
_ROW_RATIO = 1.5
_LEAST_EXCESS_LEVERAGE = 0.05


class Tails(NamedTuple):
    variables: Tensor  # those that reach far enough to be looked at
    largest: Tensor  # their largest magnitudes, falling
    wild: Tensor  # how many of those stand apart
    no_variance: Tensor


def column_tails(columns: Tensor, reach: Tensor) -> Tails | None:
    """`reach` is each standardised column's largest magnitude."""
    variables, rows = columns.shape
    length = min(_TAIL_LENGTH, rows // 3)
    limit = min(_WILD_DEVIATIONS, 0.8 * math.sqrt(rows))
    suspects = (reach > limit).nonzero()[:, 0]
    if length < 5 or len(suspects) == 0:
        return None
    groups = suspects.split(block_size(columns.device, rows, on_cpu=1 << 16))
    tail = torch.cat([_largest(columns[group].abs_(), length + 1) for group in groups])
    wild, usual_gap = _apart(tail, limit, 2, _CELL_LEVEL / variables)
    # Sparse columns end in ties, whose gaps are all zero; a tail with no variance has none.
    no_variance = (usual_gap > 0.5 + 1.5 / math.sqrt(length)) & (rows >= 10 * length)
    return Tails(suspects, tail, wild, no_variance)


def rows_with_wild_cells(columns: Tensor, factor: Tensor) -> Tensor:
    """A mask of the rows that hold a value far apart from the rest of its column."""
    wild = torch.zeros(columns.shape[1], dtype=torch.bool, device=columns.device)
    reach = columns.amax(-1).maximum(-columns.amin(-1))
    if (tails := column_tails(columns, reach)) is not None:
        for variable, count in zip(tails.variables.tolist(), tails.wild.tolist(), strict=True):
            if count > 0:
                wild.index_fill_(0, columns[variable].abs().topk(count).indices, True)
    return wild


def rows_off_the_model(columns: Tensor, factor: Tensor) -> Tensor:
    """A mask of the rows whose leverage is isolated, and high enough to move a fit.

    A wrong cell breaks its variable's equation, so whitening sets it much further out.
    """
    variables, rows = columns.shape
    wild = torch.zeros(rows, dtype=torch.bool, device=columns.device)
    if rows >= max(2 * variables, 15):
        whiten = inverse(factor)
        blocks = columns.split(block_size(columns.device, variables, on_cpu=1 << 20), 1)
        leverage = torch.cat([(whiten @ block).square_().sum(0) for block in blocks]) / rows
        top, places = leverage.topk(min(_TAIL_LENGTH, rows // 3) + 1)
        distances = (top / (1 - top).clamp(min=1e-12)).sqrt()
        least = variables / rows + _LEAST_EXCESS_LEVERAGE
        count, _ = _apart(distances[None], math.sqrt(least / (1 - least)), _ROW_RATIO, _ROW_LEVEL)
        wild[places[: int(count)]] = True
    return wild


def _apart(tail: Tensor, limit: float, ratio: float, level: float) -> tuple[Tensor, Tensor]:
    """How many leading values, all past `limit`, a significant gap cuts off; and the mean gap."""
    length = tail.shape[1] - 1
    ratios = tail[:, :-1] / tail[:, 1:]
    gaps = ratios.log() * torch.arange(1, length + 1, device=tail.device)
    few = length // 5
    gap, place = gaps[:, :few].where((ratios[:, :few] > ratio) & (tail[:, :few] > limit), 0).max(-1)
    others = gaps.sum(-1) - gap
    log_p = -(length - 1) * torch.log1p(gap / others)
    # The level is shared out over the ranks, most of it to the first.
    return (place + 1) * (log_p < (level / (place + 1.0) ** 2).log()), others / (length - 1)


def _largest(values: Tensor, count: int) -> Tensor:
    """`topk` along rows, but quicker: they all lie in the `count` blocks with the highest peaks."""
    whole = values.shape[1] // _PEAK_BLOCK * _PEAK_BLOCK
    if whole > 4 * count * _PEAK_BLOCK:
        blocks = values[:, :whole].unflatten(1, (-1, _PEAK_BLOCK))
        highest = blocks.take_along_dim(blocks.amax(-1).topk(count).indices[..., None], 1)
        values = torch.cat([highest.flatten(1), values[:, whole:]], 1)
    return values.topk(count).values
