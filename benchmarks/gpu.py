"""Fits and the entropy kernel on a GPU. They need no peer."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import torch

import torchlingam as tl
from benchmarks.measure import timed
from torchlingam import datasets, metrics
from torchlingam.ops import pair_contrasts
from torchlingam.ordering.residuals import Residuals
from torchlingam.table.gate import read_table

_SKIPPED = pd.DataFrame({"skipped": ["there is no GPU"]})


def waited(run: Callable[..., Any], *arguments: Any) -> Any:
    result = run(*arguments)
    torch.cuda.synchronize()
    return result


def gpu_fits() -> pd.DataFrame:
    """Whole fits of RG4, from a tensor that is already on the GPU."""
    if not torch.cuda.is_available():
        return _SKIPPED
    tl.DirectLiNGAM(device="cuda").fit(datasets.sample_6().data)  # start-up is not timed
    plan = [
        (tl.DirectLiNGAM, 100, 1_000_000),
        (tl.DirectLiNGAM, 1000, 10_000),
        (tl.LayeredLiNGAM, 10_000, 20_000),
    ]
    rows = []
    for estimator, *shape in plan:
        sample = datasets.random_graph(*shape)
        data = torch.tensor(sample.data.to_numpy(), device="cuda")
        seconds, model = timed(waited, estimator(progress=False).fit, data)
        f1 = metrics.f1(model.graph_, sample.graph)
        rows.append((torch.cuda.get_device_name(), estimator.__name__, *shape, seconds, f1))
    return pd.DataFrame(rows, columns=["GPU", "method", "variables", "rows", "seconds", "F1"])


def gpu_kernel() -> pd.DataFrame:
    """128 disjoint pairs of a million rows, so that every byte comes from the GPU's memory."""
    if not torch.cuda.is_available():
        return _SKIPPED
    table = read_table(datasets.random_graph(256, 1_000_000, degree=0).data, "cuda")
    state = Residuals(table.columns[None], table.factor[None])
    pairs = torch.arange(256, device="cuda").view(-1, 2)
    arguments = (state.columns, state.rounded, state.factor, pairs)
    size = state.rounded.nbytes
    seconds = {
        "kernel": timed(waited, pair_contrasts.pair_contrasts, *arguments)[0],
        "torch reference": timed(waited, pair_contrasts.reference, *arguments)[0],
        "bound: a plain sum": timed(waited, state.rounded.sum)[0],
    }
    rows = [(name, time, size / time / 1e9) for name, time in seconds.items()]
    return pd.DataFrame(rows, columns=["code", "seconds", "GB/s"])


BENCHMARKS = {run.__name__: run for run in (gpu_fits, gpu_kernel)}
