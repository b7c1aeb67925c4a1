"""Fits, the HSIC loss and the entropy kernel on a GPU: python -m benchmarks.gpu. No peer is run."""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
import torch
from torch import Tensor

import torchlingam as tl
from benchmarks.default_speed import of_kind
from benchmarks.measure import describe_machine, timed
from torchlingam import datasets, metrics
from torchlingam.ops import pair_contrasts
from torchlingam.search.deflation import Residuals
from torchlingam.table.gate import checked_table

_SKIPPED = pd.DataFrame({"skipped": ["there is no GPU"]})

DEFAULT_FITS = [
    *(("lines", *shape) for shape in ((100, 5000), (2000, 5000), (100, 2 * 10**6), (2000, 10**5))),
    ("lines on the host", 100, 2 * 10**6),
    *(("curves", *shape) for shape in ((12, 1000), (200, 3300), (30, 10**5))),
    *((kind, 30, 20_000) for kind in ("five-point items", "a thousand groups", "a tenth missing")),
]
FITS = [
    (tl.AutoLiNGAM, 100, 10_000_000),
    (tl.AutoLiNGAM, 10_000, 20_000),
    (tl.DirectLiNGAM, 100, 1_000_000),
    (tl.DirectLiNGAM, 250, 10_000),
    (tl.DirectLiNGAM, 1000, 10_000),
    (tl.LayeredLiNGAM, 100, 10_000_000),
]


def seconds_of(run: Callable[..., Any], *arguments: Any, budget: float = 0.2) -> tuple[float, Any]:
    """The median time until the GPU is done, after one run that loads the code; and the result."""

    def waited() -> Any:
        result = run(*arguments)
        torch.cuda.synchronize()
        return result

    waited()
    return timed(waited, budget=budget)


def simulated(variables: int, rows: int) -> tuple[Tensor, tl.CausalGraph]:
    """RG4, drawn on the GPU, where a billion cells take no time."""
    graph = datasets.random_graph(variables, 1).graph
    generator = torch.Generator("cuda").manual_seed(0)
    noise = torch.empty(2, variables, rows, dtype=torch.float64, device="cuda")
    laplace = torch.sub(*noise.exponential_(2**0.5, generator=generator))
    del noise
    weights = torch.tensor(graph.adjacency_matrix, device="cuda")
    return laplace.T @ (torch.eye(variables, device="cuda") - weights).inverse().T, graph


def gpu_default() -> pd.DataFrame:
    """The default on the GPU and on this machine's CPU. Lines start as a tensor on each."""
    if not torch.cuda.is_available():
        return _SKIPPED
    results = []
    for kind, *shape in DEFAULT_FITS:
        data, roles, graph = _table(kind, *shape)
        row = [kind, *shape]
        for device in ("cuda", "cpu"):
            data = data.to(device) if torch.is_tensor(data) else data
            fit = partial(tl.AutoLiNGAM(device=device, progress=False).fit, data, **roles)
            seconds, model = seconds_of(fit, budget=0.5)
            row += [seconds, metrics.f1(model.graph_, graph)]
        results.append(row)
        print(*row, file=sys.stderr)
    columns = ["kind", "variables", "rows", "GPU s", "GPU F1", "CPU s", "CPU F1"]
    return pd.DataFrame(results, columns=columns)


def _table(kind: str, variables: int, rows: int) -> tuple[Any, dict[str, Any], tl.CausalGraph]:
    if kind.startswith("lines"):
        data, graph = simulated(variables, rows)
        return data if kind == "lines" else data.cpu().numpy(), {}, graph
    if kind == "curves":
        sample = datasets.random_additive(variables, rows)
        return sample.data, {}, sample.graph
    return of_kind(kind, rows)


def gpu_fits() -> pd.DataFrame:
    """Whole fits of RG4, from a float64 tensor that is already on the GPU."""
    if not torch.cuda.is_available():
        return _SKIPPED
    results = []
    for estimator, *shape in FITS:
        try:
            results.append((estimator.__name__, *shape, *_fit(estimator, *shape)))
        except (MemoryError, torch.OutOfMemoryError):
            results.append((estimator.__name__, *shape, None, None, None))
        print(*results[-1], file=sys.stderr)  # so that a time limit loses only the last
    return pd.DataFrame(results, columns=["method", "variables", "rows", "seconds", "F1", "GB"])


def _fit(estimator: type, variables: int, rows: int) -> tuple[float, float, float]:
    data, graph = simulated(variables, rows)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    seconds, found = seconds_of(lambda: estimator(progress=False).fit(data).graph_, budget=2)
    return seconds, metrics.f1(found, graph), (torch.cuda.max_memory_allocated() - before) / 1e9


def gpu_hsic() -> pd.DataFrame:
    """HSICLoss of two columns, forward and backward to both."""
    if not torch.cuda.is_available():
        return _SKIPPED

    def step(pair: Tensor) -> None:
        torch.autograd.grad(tl.nn.HSICLoss()(pair[..., :1], pair[..., 1:]), pair)

    results = []
    generator = torch.Generator("cuda").manual_seed(0)
    for shape in [(1, 1000), (64, 1000), (1, 10_000), (1, 100_000)]:
        pair = torch.randn(*shape, 2, generator=generator, device="cuda", requires_grad=True)
        results.append((*shape, 1000 * seconds_of(step, pair)[0]))
    return pd.DataFrame(results, columns=["batch", "rows", "milliseconds"])


def gpu_kernel() -> pd.DataFrame:
    """128 disjoint pairs of a million rows, so that every byte comes from the GPU's memory."""
    if not torch.cuda.is_available():
        return _SKIPPED
    generator = torch.Generator("cuda").manual_seed(0)
    table = checked_table(torch.rand(1_000_000, 256, generator=generator, device="cuda"))
    state = Residuals(table.columns[None], table.factor[None])
    pairs = torch.arange(256, device="cuda").view(-1, 2)
    arguments = (state.columns, state.columns32, state.factor, pairs)
    size = state.columns32.nbytes
    seconds = {
        "kernel": seconds_of(pair_contrasts.pair_contrasts, *arguments)[0],
        "torch reference": seconds_of(pair_contrasts.reference, *arguments)[0],
        "bound: a plain sum": seconds_of(state.columns32.sum)[0],
    }
    rows = [(name, 1000 * time, size / time / 1e9) for name, time in seconds.items()]
    return pd.DataFrame(rows, columns=["code", "milliseconds", "GB/s"])


BENCHMARKS = {run.__name__: run for run in (gpu_kernel, gpu_hsic, gpu_default, gpu_fits)}

# The other benchmarks import packages that a GPU machine may lack.
if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(f"{torch.cuda.get_device_name()}; {describe_machine()}")
    for name, run in BENCHMARKS.items():
        print(f"\n{name}: {run.__doc__}")
        print(run().to_string(index=False, float_format="{:.4g}".format), flush=True)
