"""How much more memory this process can take on the host."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

_ROOT = Path("/")

# For cgroup versions 2 and 1: the controller, its folder, the limit, the use, and the line of
# memory.stat that counts cached files.
_CGROUPS = (
    ("", "", "memory.max", "memory.current", "(?:in)?active_file"),
    (
        "memory",
        "memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_(?:in)?active_file",
    ),
)


def free_host_memory() -> int:
    """In bytes: the least that the machine, a cgroup or `ulimit -v` is known to leave."""
    return max(0, min([*_machine_room(), *_cgroup_room(), *_address_room()], default=sys.maxsize))


def _read(path: Path) -> str:
    try:
        return (_ROOT / path).read_text()
    except OSError:
        return ""


def _numbers(path: Path, label: str = "") -> list[int]:
    return [int(number) for number in re.findall(rf"^{label}:?\s*(\d+)", _read(path), re.MULTILINE)]


def _machine_room() -> Iterator[int]:
    if kibibytes := _numbers(Path("proc/meminfo"), "(?:MemAvailable|SwapFree)"):
        yield 1024 * sum(kibibytes)
    elif hasattr(os, "sysconf"):
        yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _cgroup_room() -> Iterator[int]:
    groups = _read(Path("proc/self/cgroup"))
    for controller, mount, limit_file, use_file, cached in _CGROUPS:
        for group in map(Path, re.findall(rf"^\d+:{controller}:/(.*)$", groups, re.MULTILINE)):
            for folder in (Path("sys/fs/cgroup", mount, part) for part in (group, *group.parents)):
                for limit in _numbers(folder / limit_file):
                    # The kernel drops cached files before it refuses memory.
                    droppable = sum(_numbers(folder / "memory.stat", cached))
                    yield limit - sum(_numbers(folder / use_file)) + droppable


def _address_room() -> Iterator[int]:
    for limit in _numbers(Path("proc/self/limits"), "Max address space"):
        yield limit - 1024 * sum(_numbers(Path("proc/self/status"), "VmSize"))
