"""`independence.dependence.residual_features` in one native call, for short columns on the CPU."""

import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.ops.native import address, launch

# The kernel gives each residual one thread. Past this, sharing its rows gains more than torch's
# sixty calls cost.
MOST_ROWS = 1 << 14


def on_cpu(
    residuals: Tensor, quantiles: Tensor, max_rank: int, tolerance: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The parts of `Features`. `quantiles` are each residual's `spread_sample`."""
    residuals, quantiles = residuals.contiguous(), quantiles.contiguous()
    (members, rows), count = residuals.shape, quantiles.shape[1]
    factor = residuals.new_empty(members, max_rank, rows, dtype=torch.float32)
    ranks = residuals.new_empty(members, dtype=torch.int64)
    covariance, summary = (residuals.new_empty(members, *own) for own in ([max_rank] * 2, [5]))
    launch(
        _C.residual_features,
        address(residuals, torch.float64, (members, rows)),
        address(quantiles, torch.float64, (members, count)),
        *(members, rows, count, max_rank, tolerance),
        *(own.data_ptr() for own in (factor, ranks, covariance, summary)),
    )
    most = max(reached := ranks.tolist(), default=0)
    for member, rank in enumerate(reached):
        factor.numpy()[member, rank:most] = 0
    return factor[:, :most].contiguous(), covariance[:, :most, :most], summary
