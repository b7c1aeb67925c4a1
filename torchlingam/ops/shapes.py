"""What the checks of a graph read of each column, along the last axis.

`kurtosis(values)` is of centred values, and 0 where they are all zero. `squashed(values)` are
standardised, and have no tails. In plain torch these are seven and twelve passes over the rows.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.ops.native import launch, register


def _has_kernel(values: Tensor) -> bool:
    return values.dtype == torch.float32 and values.numel() > 0


def _columns(values: Tensor) -> tuple[int, int, int]:
    return values.data_ptr(), values.numel() // values.shape[-1], values.shape[-1]


def unit_variance_(values: Tensor) -> Tensor:
    if values.is_cpu and _has_kernel(values) and values.is_contiguous():
        launch(_C.unit_variance, *_columns(values))
        return values
    values -= values.mean(-1, keepdim=True)
    spread = torch.linalg.vector_norm(values, dim=-1, keepdim=True) / values.shape[-1] ** 0.5
    return values.div_(spread.clamp(min=1e-12))


def _kurtosis(values: Tensor) -> Tensor:
    squares = values.square()
    ratio: Tensor = torch.linalg.vector_norm(squares, dim=-1) / squares.sum(-1)
    return (ratio.square() * values.shape[-1]).nan_to_num(0)


def _squashed(values: Tensor) -> Tensor:
    values = values.contiguous() - values.mean(-1, keepdim=True)
    return unit_variance_(values.div_(2 * values.abs().mean(-1, keepdim=True) + 1e-30).tanh_())


def _by_columns(name: str, plain: Callable[[Tensor], Tensor], axes: slice) -> Callable[..., Tensor]:
    def empty(values: Tensor) -> Tensor:
        return values.new_empty(values.shape[axes])

    def cpu(values: Tensor) -> Tensor:
        if not _has_kernel(values):
            return plain(values)
        values, out = values.contiguous(), empty(values)
        launch(getattr(_C, name), *_columns(values), out.data_ptr())
        return out

    schema = f"{name}(Tensor values) -> Tensor"
    return register(schema, cpu=cpu, elsewhere=plain, fake=empty, waits=False)


kurtosis = _by_columns("kurtosis", _kurtosis, slice(-1))
squashed = _by_columns("squashed", _squashed, slice(None))
