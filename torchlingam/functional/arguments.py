"""What the tensor functions do with their arguments: float64 inside, the caller's dtype outside."""

import math
from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor


def real_tensor(value: object, name: str) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a Tensor, not {type(value).__name__}.")
    if value.is_complex():
        raise TypeError(f"{name} must hold real numbers, not {value.dtype}.")
    return value


def row_mask(mask: object, x: Tensor) -> Tensor:
    """A checked mask for x, (..., rows, variables), as (..., rows) on its device."""
    if not isinstance(mask, Tensor) or mask.dtype != torch.bool:
        found = mask.dtype if isinstance(mask, Tensor) else type(mask).__name__
        raise TypeError(f"mask must be a Tensor of bool, not {found}.")
    shape = x.shape[:-1]
    sizes = zip(reversed(mask.shape), reversed(shape), strict=False)
    if mask.ndim > len(shape) or any(size != 1 and size != full for size, full in sizes):
        raise ValueError(
            f"mask must broadcast to x's rows, {tuple(shape)}; got {tuple(mask.shape)}."
        )
    return mask.to(x.device).expand(shape)


def result_dtype(*tensors: Tensor) -> torch.dtype:
    dtype = reduce(torch.promote_types, [tensor.dtype for tensor in tensors])
    return dtype if dtype.is_floating_point else torch.get_default_dtype()


def batch_shape(*shapes: Sequence[int]) -> torch.Size:
    # torch.broadcast_shapes would import SymPy, which takes half a second.
    return torch.broadcast_tensors(*(torch.empty(()).expand(shape) for shape in shapes))[0].shape


def as_columns(table: Tensor, batch: Sequence[int]) -> Tensor:
    """From (..., rows, columns) to (members, columns, rows) in float64."""
    rows, columns = table.shape[-2:]
    whole = table.mT.expand(*batch, -1, -1).reshape(math.prod(batch), columns, rows)
    return whole.to(torch.float64, memory_format=torch.contiguous_format).contiguous()


def standardised(columns: Tensor) -> tuple[Tensor, Tensor]:
    """(..., rows) with zero mean and unit variance, and the scale. Constants become zeros."""
    # Taking off one row leaves a constant column exactly zero, and a large offset out of the sums.
    columns = columns - columns[..., :1].detach()
    reach = columns.detach().abs().amax(-1, keepdim=True)
    varies = reach != 0
    columns = columns / reach.where(varies, 1)
    columns = columns - columns.mean(-1, keepdim=True)
    spread = columns.square().mean(-1, keepdim=True).where(varies, 1).sqrt()
    return columns / spread, (spread * reach)[..., 0]
