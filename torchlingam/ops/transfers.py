"""Large tensors to and from a GPU, through small pinned buffers.

The driver copies pageable memory on one thread, at a tenth of the bus's speed.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from torchlingam.ops.native import allocate

HOST = torch.device("cpu")

_LEAST_BYTES, _PIECE_BYTES = 1 << 21, 1 << 25


def moved(values: Tensor, device: torch.device) -> Tensor:
    """`values.to(device)`. `values` may change as soon as it returns."""
    crosses = {values.device.type, device.type} == {"cpu", "cuda"}
    if not crosses or values.requires_grad or values.nbytes < _LEAST_BYTES:
        return values.to(device)
    if values.ndim == 2 and values.stride(0) < values.stride(1):
        return moved(values.T, device).T
    result = allocate(values.shape, values.dtype, device)
    for source, target in _pieces(values, result):
        # torch reuses a pinned buffer once its copy is done.
        staged = torch.empty(source.shape, dtype=source.dtype, device=HOST, pin_memory=True)
        staged.copy_(source)
        if source.is_cpu:  # the last piece crossed meanwhile, so buffers do not pile up
            torch.cuda.current_stream(device).synchronize()
        target.copy_(staged, non_blocking=True)
    return result


def _pieces(source: Tensor, target: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    step = _PIECE_BYTES // source[0].nbytes
    if step:
        yield from zip(source.split(step), target.split(step), strict=True)
    else:
        for pair in zip(source, target, strict=True):
            yield from _pieces(*pair)
