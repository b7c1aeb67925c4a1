"""`deflate(columns, columns32, factor, entropies, remaining, chosen)`: one regression step.

Takes each member's `chosen` variable out of the mask `remaining`, replaces those that remain by
their standardised residuals on it, and renews their `entropies`, all in place.
"""

import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.ops import cuda
from torchlingam.ops.contrasts import entropy
from torchlingam.ops.native import address, launch, register
from torchlingam.ops.residuals import native_arguments, project


def reference(
    columns: Tensor,
    columns32: Tensor,
    factor: Tensor,
    entropies: Tensor,
    remaining: Tensor,
    chosen: Tensor,
) -> None:
    remaining.scatter_(1, chosen[:, None], False)
    index = chosen[:, None, None]
    slope, rescale = project(factor, factor.take_along_dim(index, 1))
    slope, rescale = slope * remaining[..., None], rescale.where(remaining[..., None], 1)
    for values in (columns, factor):
        values.addcmul_(slope, values.take_along_dim(index, 1), value=-1).mul_(rescale)
    columns32.copy_(columns)
    entropies.copy_(entropy(columns32).where(remaining, entropies))


def _cpu(
    columns: Tensor,
    columns32: Tensor,
    factor: Tensor,
    entropies: Tensor,
    remaining: Tensor,
    chosen: Tensor,
) -> None:
    shape = columns.shape[:2]
    chosen = chosen.contiguous()
    launch(
        _C.deflate,
        *native_arguments(columns, columns32, factor),
        address(entropies, torch.float64, shape),
        address(remaining, torch.bool, shape),
        address(chosen, torch.int64, shape[:1]),
    )


def on_gpu(
    columns: Tensor,
    columns32: Tensor,
    factor: Tensor,
    entropies: Tensor,
    remaining: Tensor,
    chosen: Tensor,
) -> None:
    shape, chosen = columns.shape[:2], chosen.contiguous()
    remaining.scatter_(1, chosen[:, None], False)
    projections, sums = columns.new_empty(*shape, 2), cuda.segment_sums(columns, *shape, 2)
    cuda.launch(
        "deflate",
        columns.device,
        *native_arguments(columns, columns32, factor),
        address(remaining, torch.bool, shape),
        address(chosen, torch.int64, shape[:1]),
        projections.data_ptr(),
        sums.data_ptr(),
        address(entropies, torch.float64, shape),
    )


deflate = register(
    "deflate(Tensor(a!) columns, Tensor(b!) columns32, Tensor(c!) factor, "
    "Tensor(d!) entropies, Tensor(e!) remaining, Tensor chosen) -> ()",
    cpu=_cpu,
    gpu=on_gpu,
    elsewhere=reference,
    fake=lambda *tensors: None,
    waits=False,
)
