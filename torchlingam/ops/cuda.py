"""The CUDA extension: loading it on first use, and launching on torch's stream."""

import functools
import importlib
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_HOW_TO_BUILD = "Put nvcc on PATH and install torchlingam again to build them."


@functools.cache
def extension() -> Any:
    """The compiled module, or None if it was not built."""
    try:
        return importlib.import_module("torchlingam._cuda")
    except ModuleNotFoundError:
        return None


def describe() -> str:
    module = extension()
    return f"not built. {_HOW_TO_BUILD}" if module is None else f"built for {module.architectures}"


@functools.cache
def _warn_once() -> None:
    message = (
        f"torchlingam's CUDA kernels are not built, so slower torch code runs. {_HOW_TO_BUILD}"
    )
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def or_else(kernel: Callable[..., Any], reference: Callable[..., Any]) -> Callable[..., Any]:
    def run(*arguments: Any) -> Any:
        if len(devices := {a.device for a in arguments if isinstance(a, Tensor)}) > 1:
            raise ValueError(f"Expected tensors on one device; got {sorted(map(str, devices))}.")
        if extension() is not None:
            return kernel(*arguments)
        _warn_once()
        return reference(*arguments)

    return run


def launch(name: str, device: torch.device, *arguments: float) -> None:
    """Returns before the kernel ends. torch reuses memory in stream order, so that is safe."""
    with torch.cuda.device(device):
        stream = torch.cuda.current_stream(device).cuda_stream
        getattr(extension(), name)(device.index, stream, *arguments)


def segment_sums(like: Tensor, *shape: int) -> Tensor:
    """Room for sums over each segment of `like`'s rows, which torch then adds in a fixed order."""
    return like.new_zeros((extension().segments(like.shape[-1]), *shape), dtype=torch.float64)
