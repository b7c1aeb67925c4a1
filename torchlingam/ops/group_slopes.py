"""Slopes that differ between groups. csrc/cpu/search/group_slopes.cpp has the same steps."""

import math
from typing import NamedTuple

import torch
from torch import Tensor


class GroupSlopes(NamedTuple):
    varied: Tensor  # (jobs, parents)
    changes: Tensor  # (jobs, groups, parents): from the shared slopes
    fitted: Tensor  # (jobs, rows)


def group_slopes(
    residuals: Tensor, lines: Tensor, group: Tensor, groups: int, penalty: float
) -> GroupSlopes:
    """A parent gets a slope in each group if they pay `penalty` a row each, by Wald's test.

    `lines` is (jobs, parents, rows), and zero for those that take no part. They and the residuals
    are centred within each group, whose number is in `group`.
    """
    jobs, parents, _ = lines.shape
    both = torch.cat([lines, residuals[:, None]], 1)
    sums = lines.new_zeros(jobs, parents, parents + 1, groups)
    for parent in range(parents):
        sums[:, parent] = sums[:, parent].index_add(-1, group, lines[:, parent, None] * both)
    grams, moments = sums.permute(0, 3, 1, 2).split(parents, -1)
    # One imagined row with no change steadies a small group.
    identity = torch.eye(parents, dtype=lines.dtype, device=lines.device)

    inverse = torch.linalg.inv_ex(grams + identity).inverse
    changes = inverse @ moments
    left = residuals.square().sum(-1) - (changes * moments).sum((1, 2, 3))
    changes, precisions = changes[..., 0], inverse.diagonal(dim1=2, dim2=3).reciprocal()
    # One parent's own slopes can bias another's shared one, which is then only corrected.
    common = (precisions * changes).sum(1, keepdim=True) / precisions.sum(1, keepdim=True)
    likelihood_gains = (precisions * (changes - common).square()).sum(1)
    varied = likelihood_gains > left[:, None] * math.expm1(2 * penalty * (groups - 1))

    kept = varied[:, None, :, None]
    common = common[..., None] * ~kept * varied.any(1)[:, None, None, None]
    system, wanted = grams * kept * kept.mT + identity, (moments - grams @ common) * kept
    changes = (torch.linalg.solve_ex(system, wanted).result + common)[..., 0]
    return GroupSlopes(varied, changes, (changes.mT[..., group] * lines).sum(1))
