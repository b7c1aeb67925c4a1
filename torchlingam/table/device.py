"""Where a fit runs, and whether it fits there."""

import torch

from torchlingam.table.convert import Source
from torchlingam.table.host_memory import free_host_memory

Device = torch.device | str | None

# Asking what is free takes longer than a job this small, which any device has room for.
_UNCHECKED_BYTES = 1 << 24


def resolve_device(device: Device, source: Source) -> torch.device:
    """The device asked for, or else the one that holds the data."""
    if device is None:
        device = source.values.device if isinstance(source.values, torch.Tensor) else "cpu"
    try:
        return torch.empty(0, dtype=torch.float64, device=device).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(
            f"Device {str(device)!r} is not available for float64 work ({reason}). "
            "Pass device='cpu'."
        ) from error


def device_memory(device: torch.device) -> int:
    """The bytes that are free, with those that torch holds for reuse."""
    if device.type != "cuda":
        return free_host_memory()
    free, _ = torch.cuda.mem_get_info(device)
    return free + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def check_memory(need: int, device: torch.device, job: str) -> None:
    if need > _UNCHECKED_BYTES and need > (have := device_memory(device)):
        raise MemoryError(
            f"{job} needs about {need / 2**30:,.1f} GiB, and device '{device}' has "
            f"{have / 2**30:,.1f} GiB free. Use fewer rows or variables, or a larger device."
        )
