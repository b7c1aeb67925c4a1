"""The CUDA extension: loading it on first use, and launching on torch's stream."""

import functools
import importlib
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_HOW_TO_BUILD = "Put nvcc on PATH and install torchlingam again to build them."
_HOW_TO_REBUILD = (
    "Install it again with an nvcc that is no newer than the driver, and with this GPU in "
    "TORCHLINGAM_CUDA_ARCHITECTURES."
)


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
def kernels_run_on(device: torch.device) -> bool:
    """Warns, once for each device, if they do not."""
    if extension() is None:
        problem, remedy = "are not built", _HOW_TO_BUILD
    else:
        try:
            launch("probe", device)
        except RuntimeError as error:
            problem = f"are {describe()} and cannot run on {device} ({error})"
            remedy = _HOW_TO_REBUILD
        else:
            return True
    message = f"torchlingam's CUDA kernels {problem}, so slower torch code runs. {remedy}"
    warnings.warn(message, RuntimeWarning, stacklevel=2)
    return False


def or_else(kernel: Callable[..., Any], reference: Callable[..., Any]) -> Callable[..., Any]:
    def run(*arguments: Any) -> Any:
        if len(devices := {a.device for a in arguments if isinstance(a, Tensor)}) > 1:
            raise ValueError(f"Expected tensors on one device; got {sorted(map(str, devices))}.")
        return (kernel if kernels_run_on(devices.pop()) else reference)(*arguments)

    return run


def launch(name: str, device: torch.device, *arguments: float) -> None:
    """Returns before the kernel ends. torch reuses memory in stream order, so that is safe."""
    with torch.cuda.device(index := device.index):
        getattr(extension(), name)(index, torch.cuda.current_stream(index).cuda_stream, *arguments)


def segment_sums(like: Tensor, *shape: int) -> Tensor:
    """Room for sums over each segment of `like`'s rows, which torch then adds in a fixed order."""
    return like.new_empty((extension().segments(like.shape[-1]), *shape), dtype=torch.float64)
