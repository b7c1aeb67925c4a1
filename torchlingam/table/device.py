"""Where a fit runs, and whether it fits there."""

import os

import torch

from torchlingam.table.convert import Source

Device = torch.device | str | None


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
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def check_memory(need: int, device: torch.device, job: str) -> None:
    if need > (have := device_memory(device)):
        raise MemoryError(
            f"{job} needs about {need / 2**30:,.1f} GiB, and device '{device}' has "
            f"{have / 2**30:,.1f} GiB. Use fewer rows or variables, or a larger device."
        )
