"""The boundary with the extension: registration, checked addresses and instruction sets."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from torchlingam import _C
from torchlingam.ops import cuda

_LIBRARY = torch.library.Library("torchlingam", "DEF")
_HUGE_PAGE = 1 << 21

# glibc keeps free memory of twice the largest block that it has seen freed, up to 32 MB a block
# (see mallopt). Else a small fit spends a tenth of its time faulting the same pages in again.
np.empty(31 << 20, np.uint8)

instruction_sets = _C.instruction_sets
instruction_set = _C.instruction_set


def register(
    schema: str,
    *,
    cpu: Callable[..., Any],
    elsewhere: Callable[..., Any],
    fake: Callable[..., Any],
    gpu: Callable[..., Any] | None = None,
    by_member: bool = False,
    waits: bool = True,
) -> Callable[..., Any]:
    """Define an op and return it. `torch.library.custom_op` would import dynamo on first use.

    `by_member` says that the first dimension of every tensor is a batch, which `vmap` can extend.
    `waits=False` says that the op never waits for the device, so that a CUDA graph may hold it.
    """
    name = _LIBRARY.define(schema, tags=(torch.Tag.cudagraph_unsafe,) if waits else ())
    _LIBRARY.impl(name, cpu, "CPU")
    _LIBRARY.impl(name, elsewhere, "CompositeExplicitAutograd")
    if gpu is not None:
        _LIBRARY.impl(name, cuda.or_else(gpu, elsewhere), "CUDA")
    torch.library.register_fake(f"torchlingam::{name}", fake, lib=_LIBRARY)
    op: Callable[..., Any] = getattr(torch.ops.torchlingam, name).default
    if by_member:
        torch.library.register_vmap(f"torchlingam::{name}", partial(_mapped, op), lib=_LIBRARY)
    return op


def _mapped(op: Callable[..., Any], info: Any, dims: Sequence[int | None], *arguments: Any) -> Any:
    def folded(value: Any, dim: int | None) -> Any:
        if not isinstance(value, Tensor):
            return value
        stacked = (
            value.expand(info.batch_size, *value.shape) if dim is None else value.movedim(dim, 0)
        )
        return stacked.flatten(0, 1)

    result = op(*map(folded, arguments, dims))
    if isinstance(result, Tensor):
        return result.unflatten(0, (info.batch_size, -1)), 0
    return tuple(part.unflatten(0, (info.batch_size, -1)) for part in result), (0,) * len(result)


def on_the_cpu(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """For a chain of small serial steps, which any other device would only run more slowly."""

    def borrowed(*arguments: Any) -> Any:
        result = kernel(*(a.cpu() if isinstance(a, Tensor) else a for a in arguments))
        device = arguments[0].device
        return result.to(device) if torch.is_tensor(result) else tuple(r.to(device) for r in result)

    return borrowed


def address(tensor: Tensor, dtype: torch.dtype, shape: Sequence[int]) -> int:
    """The pointer that a kernel may use. The caller keeps the tensor alive across the call."""
    if tensor.dtype != dtype or tensor.shape != shape:
        raise ValueError(
            f"Expected a {dtype} tensor of shape {tuple(shape)}; "
            f"got {tensor.dtype} of shape {tuple(tensor.shape)}."
        )
    if not tensor.is_contiguous():
        raise ValueError("Expected a contiguous tensor.")
    return tensor.data_ptr()


def launch(kernel: Callable[..., None], *arguments: float | tuple[int, ...]) -> None:
    # OpenMP's own count ignores torch.set_num_threads in a new Python thread.
    kernel(torch.get_num_threads(), *arguments)


def allocate(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """An empty tensor for whole columns. NumPy asks Linux for huge pages, which fault far less."""
    size = math.prod(shape) * dtype.itemsize
    if device.type != "cpu" or size < _HUGE_PAGE // 2:
        return torch.empty(tuple(shape), dtype=dtype, device=device)
    block = np.empty(size + 2 * _HUGE_PAGE, np.uint8)
    start = -block.ctypes.data % _HUGE_PAGE
    return torch.from_numpy(block[start : start + size]).view(dtype).view(*shape)


def uploaded(values: ArrayLike, like: Tensor) -> Tensor:
    """With no wait for the device, which indexing by a list would need."""
    return torch.from_numpy(np.ascontiguousarray(values)).to(like.device, non_blocking=True)


def taken(matrix: Tensor, numbers: NDArray[np.integer]) -> Tensor:
    return matrix.index_select(0, uploaded(numbers, matrix))


@contextmanager
def using_instruction_set(name: str) -> Iterator[None]:
    """Run every kernel in the process on one of `instruction_sets()`."""
    previous = instruction_set()
    _C.use_instruction_set(name)
    try:
        yield
    finally:
        _C.use_instruction_set(previous)
