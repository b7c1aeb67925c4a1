"""Time, peak memory and the machine that they were measured on."""

import contextlib
import importlib
import multiprocessing
import platform
import re
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch
from threadpoolctl import threadpool_limits

from torchlingam import CausalGraph, metrics
from torchlingam.datasets import Dataset
from torchlingam.ops import native

Result = TypeVar("Result")

MOST_SEEDS = 1000


def describe_machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return (
        f"{model[1] if model else platform.machine()}, {native.instruction_set()}, "
        f"{torch.get_num_threads()} threads, torch {torch.__version__}"
    )


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """For CPU seconds, which would otherwise count the spinning of idle threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads)


def timed(run: Callable[..., Result], *arguments: Any, budget: float = 3) -> tuple[float, Result]:
    """The median seconds of as many runs as start within `budget` seconds, and the result."""
    times: list[float] = []
    while not times or sum(times) < budget:
        start = time.perf_counter()
        result = run(*arguments)
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def seeds_for(count: int) -> int:
    return min(count, MOST_SEEDS)


def fitter(estimator: type, **options: Any) -> Callable[[Dataset], CausalGraph]:
    """A method that can be sent to another process."""
    return partial(_fit, estimator, options)


def _fit(estimator: type, options: dict[str, Any], sample: Dataset) -> CausalGraph:
    return estimator(**options).set_params(progress=False).fit(sample.data).graph_


def over_seeds(
    method: Callable[[Dataset], Any], make: Callable[..., Dataset], seeds: int
) -> tuple[float, float]:
    """The mean seconds and mean F1 of a method that returns a graph."""
    runs = []
    for sample in (make(seed=seed) for seed in range(seeds)):
        seconds, graph = timed(method, sample, budget=0.3)
        runs.append((seconds, metrics.f1(graph, sample.graph)))
    return statistics.mean(run[0] for run in runs), statistics.mean(run[1] for run in runs)


def extra_bytes(prepare: Callable[[], Any], run: Callable[[Any], object]) -> int:
    """How far `run(prepare())` lifts a fresh process's resident memory above `prepare()`. Linux."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_extra_bytes, prepare, run).result()


def _extra_bytes(prepare: Callable[[], Any], run: Callable[[Any], object]) -> int:
    importlib.import_module("torchlingam.estimators.methods")  # code is not working memory
    data = prepare()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _status("VmRSS")
    run(data)
    return _status("VmHWM") - before


def _status(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])
