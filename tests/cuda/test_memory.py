import sys

import pytest
import torch

from torchlingam.table import device, host_memory

GIB = 1 << 30
MACHINE = {"proc/meminfo": "MemTotal: 67108864 kB\nMemAvailable:  8388608 kB\nSwapFree: 0 kB\n"}
LIMITS = {
    "the machine": ({"proc/self/limits": "Max address space  unlimited  unlimited  bytes\n"}, 8),
    "a parent cgroup": (
        {
            "proc/self/cgroup": "0::/jobs/ours\n",
            "sys/fs/cgroup/jobs/ours/memory.max": "max\n",
            "sys/fs/cgroup/jobs/memory.max": f"{4 * GIB}\n",
            "sys/fs/cgroup/jobs/memory.current": f"{3 * GIB}\n",
            "sys/fs/cgroup/jobs/memory.stat": f"anon {GIB}\ninactive_file {2 * GIB}\n",
        },
        3,
    ),
    "a cgroup of version 1": (
        {
            "proc/self/cgroup": "5:cpu:/other\n4:memory:/\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{6 * GIB}\n",
            "sys/fs/cgroup/memory/memory.usage_in_bytes": f"{GIB}\n",
        },
        5,
    ),
    "ulimit": (
        {
            "proc/self/limits": f"Max address space  {3 * GIB}  unlimited  bytes\n",
            "proc/self/status": "VmPeak:\t 9 kB\nVmSize:\t 1048576 kB\n",
        },
        2,
    ),
}


@pytest.mark.parametrize("limit", LIMITS)
def test_the_tightest_limit_on_the_host_counts(tmp_path, monkeypatch, limit):
    files, free = LIMITS[limit]
    for name, text in (MACHINE | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(host_memory, "_ROOT", tmp_path)
    device.check_memory(free * GIB, torch.device("cpu"), "A job")
    with pytest.raises(MemoryError, match=f"{free}.0 GiB free"):
        device.check_memory(free * GIB + 1, torch.device("cpu"), "A job")


def test_a_system_that_tells_nothing_refuses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(host_memory, "_ROOT", tmp_path)
    monkeypatch.delattr("os.sysconf")
    assert host_memory.free_host_memory() == sys.maxsize


def test_cuda_has_what_is_free_and_what_torch_has_cached(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda gpu: (2 * GIB, 80 * GIB))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda gpu: 10 * GIB)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda gpu: 7 * GIB)
    assert device.device_memory(torch.device("cuda")) == 5 * GIB
