"""DirectLiNGAM's order by the kernel generalised variance (Shimizu et al., 2011)."""

import math

import torch
from torch import Tensor

from torchlingam.independence.kernel_cca import MAX_RANK, KernelCCA
from torchlingam.ops.blocks import block_size
from torchlingam.ops.residuals import project
from torchlingam.search.deflation import Residuals


def least_dependent(
    state: Residuals, candidates: Tensor, rivals: Tensor, last_penalties: Tensor
) -> Tensor:
    """Each member's candidate with the least mutual information with its rivals' residuals on it.

    `last_penalties`, (members, variables, variables), are the pairs' last terms, and are updated.
    """
    chosen = [
        _least_dependent(
            state, member, mask.nonzero()[:, 0], rivals[member], last_penalties[member]
        )
        for member, mask in enumerate(candidates & state.remaining)
    ]
    return torch.tensor(chosen, device=candidates.device)


def _least_dependent(
    state: Residuals, member: int, candidates: Tensor, among: Tensor, last_penalties: Tensor
) -> int:
    """No term is negative, so a candidate is dropped once it is past the best total so far."""
    columns, factor = state.columns[member], state.factor[member]
    remaining = among.nonzero()[:, 0]
    widest = block_size(columns.device, MAX_RANK * columns.shape[1], on_cpu=MAX_RANK << 18)
    best, least = int(candidates[0]), math.inf
    if len(candidates) == 1:
        return best
    for candidate in candidates[
        last_penalties[candidates][:, remaining].sum(-1).argsort()
    ].tolist():
        cause = KernelCCA.of(columns[candidate, None])
        rivals = remaining[remaining != candidate]
        rivals = rivals[last_penalties[candidate, rivals].argsort(descending=True)]
        total, width = 0.0, widest if least == math.inf else 1
        while len(rivals) > 0 and total <= least:
            block, rivals = rivals[:width], rivals[width:]
            slope, rescale = project(factor[block], factor[candidate])
            residuals = (columns[block] - slope * columns[candidate]) * rescale
            terms = KernelCCA.of(residuals).mutual_information(cause)
            last_penalties[candidate, block] = terms.float()
            total += float(terms.sum())
            width = min(4 * width, widest)
        if total < least:
            best, least = candidate, total
    return best
