"""The boundary with the extension: registration, checked addresses and instruction sets."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchlingam import _C

_LIBRARY = torch.library.Library("torchlingam", "DEF")
_HUGE_PAGE = 1 << 21

instruction_sets = _C.instruction_sets
instruction_set = _C.instruction_set


def register(
    schema: str,
    *,
    cpu: Callable[..., Any],
    elsewhere: Callable[..., Any],
    fake: Callable[..., Any],
) -> Callable[..., Any]:
    """Define an op and return it. `torch.library.custom_op` would import dynamo on first use."""
    name = _LIBRARY.define(schema)
    _LIBRARY.impl(name, cpu, "CPU")
    _LIBRARY.impl(name, elsewhere, "CompositeExplicitAutograd")
    torch.library.register_fake(f"torchlingam::{name}", fake, lib=_LIBRARY)
    op: Callable[..., Any] = getattr(torch.ops.torchlingam, name).default
    return op


def address(tensor: Tensor, dtype: torch.dtype, shape: Sequence[int]) -> int:
    """The pointer that a kernel may use. The caller keeps the tensor alive across the call."""
    if tensor.dtype != dtype or tensor.shape != shape or not tensor.is_cpu:
        raise ValueError(
            f"Expected a {dtype} CPU tensor of shape {tuple(shape)}; "
            f"got {tensor.dtype} of shape {tuple(tensor.shape)} on {tensor.device}."
        )
    if not tensor.is_contiguous():
        raise ValueError("Expected a contiguous tensor.")
    return tensor.data_ptr()


def launch(kernel: Callable[..., None], *arguments: float) -> None:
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


@contextmanager
def using_instruction_set(name: str) -> Iterator[None]:
    """Run every kernel in the process on one of `instruction_sets()`."""
    previous = instruction_set()
    _C.use_instruction_set(name)
    try:
        yield
    finally:
        _C.use_instruction_set(previous)
