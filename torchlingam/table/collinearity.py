"""Columns that copy or exactly combine others.

A column is refused if its residual on the earlier ones is no more than their rounding error. A
fixed limit on the condition number would refuse deep graphs, whose real noise can be 1e-12 of a
variable. `offsets` is each column's mean in standard deviations.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from torchlingam.errors import DataError, RedundantColumnError, listing
from torchlingam.regression.factor import Factored, inverse

# Covers our own arithmetic, and numbers that a spreadsheet has saved to 15 digits.
_LEAST_EPSILON = 32 * torch.finfo(torch.float64).eps


def _rounding(offsets: Tensor, epsilon: Sequence[float]) -> Tensor:
    return offsets.new_tensor(epsilon).clamp(min=_LEAST_EPSILON) * offsets.hypot(
        offsets.new_ones(())
    )


def _errors(factor: Tensor, rounding: Tensor) -> Tensor:
    """How much of each residual comes from each column's rounding."""
    factor = factor.clone()
    diagonal = factor.diagonal(dim1=-2, dim2=-1)
    diagonal.masked_fill_(diagonal == 0, _LEAST_EPSILON**2)
    return inverse(factor).mul_(rounding[..., None, :]).tril_().abs_()


def distinct_columns(factor: Tensor, offsets: Tensor, epsilon: Sequence[float]) -> Tensor:
    distinct: Tensor = torch.linalg.vector_norm(
        _errors(factor, _rounding(offsets, epsilon)), dim=-1
    )
    return distinct < 1


def check_not_collinear(
    factored: Factored, offsets: Tensor, epsilon: Sequence[float], names: Sequence[str], rows: int
) -> None:
    factor, _, whitening = factored
    rounding = _rounding(offsets, epsilon)
    if (
        whitening is not None
        and torch.linalg.vector_norm(whitening, dim=-1).max() * rounding.max() < 1
    ):
        return
    if (distinct := distinct_columns(factor, offsets, epsilon)).all():
        return
    last = int((~distinct).nonzero()[0])
    spread = max(abs(float(factor[last, last])), 1e-28)
    errors = _errors(factor, rounding)[last, : last + 1] / rounding[: last + 1]
    # A column takes part if its weight is well clear of what sampling noise would give it.
    floor = max(1e-6, 30 * spread / math.sqrt(rows))
    others = [names[j] for j in (errors[:-1] / errors[-1] > floor).nonzero()[:, 0].tolist()]
    if rounding[last] >= 1 or not others:
        raise RedundantColumnError(
            f"Column {names[last]!r} is constant but for rounding error. Drop it."
        )
    if len(others) == 1:
        raise copy_error(names[last], others[0])
    raise RedundantColumnError(
        f"Column {names[last]!r} is an exact combination of {listing(others)}, up to rounding. "
        "Drop one of them."
    )


def check_no_copies(
    columns: Tensor,
    correlations: Tensor,
    offsets: Tensor,
    epsilon: Sequence[float],
    names: Sequence[str],
) -> None:
    """With more columns than rows every column is a combination, so only copies are refused."""
    rounding = _rounding(offsets, epsilon)
    closest, partners = correlations.tril(-1).abs_().max(-1)
    for last in (closest > 0.99).nonzero()[:, 0].tolist():
        own, other = columns[last], columns[partners[last]]
        gap = (own - other * (own @ other).sign()).square().mean().sqrt()
        if gap < rounding[last] + rounding[partners[last]]:
            raise copy_error(names[last], names[int(partners[last])])


def copy_error(name: str, other: str) -> DataError:
    return RedundantColumnError(
        f"Column {name!r} copies {other!r}, up to units and rounding. Drop one of them."
    )
