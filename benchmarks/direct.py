"""DirectLiNGAM against lingam and andrey-core."""

import cProfile
import itertools
import subprocess
import sys
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import torch

import torchlingam as tl
from benchmarks.measure import extra_bytes, fitter, one_thread, over_seeds, timed
from torchlingam import datasets, metrics
from torchlingam.ops import contrasts, native, pruned_scores
from torchlingam.ops.pair_contrasts import pair_contrasts
from torchlingam.search.deflation import Residuals
from torchlingam.table.gate import checked_table


def ours(sample: datasets.Dataset) -> Any:
    return tl.DirectLiNGAM(progress=False).fit(sample.data).adjacency_matrix_


def ours_in_torch_waves(sample: datasets.Dataset) -> Any:
    with mock.patch("torchlingam.search.deflation.pruned_scores", pruned_scores.reference):
        return ours(sample)


def lingam(sample: datasets.Dataset) -> Any:
    import lingam

    return lingam.DirectLiNGAM().fit(sample.data).adjacency_matrix_


def andrey(sample: datasets.Dataset) -> Any:
    import andrey

    return np.asarray(andrey.direct_lingam(sample.data).weighted_adjacency).T


def whole_fits() -> pd.DataFrame:
    """Whole fits on RG4."""
    plan = {
        (6, 1000): [ours, lingam, andrey],
        (40, 5000): [ours, lingam, andrey],
        (100, 5000): [ours, ours_in_torch_waves, lingam, andrey],
        (500, 5000): [ours, ours_in_torch_waves],
    }
    for method in (ours, lingam, andrey):
        method(datasets.sample_6())  # imports are not timed
    rows = []
    for size, methods in plan.items():
        sample = datasets.random_graph(*size)
        results = [timed(method, sample) for method in methods]
        for method, (seconds, graph) in zip(methods, results, strict=True):
            f1 = metrics.f1(graph, sample.graph)
            rows.append((*size, method.__name__, seconds, seconds / results[0][0], f1))
    return pd.DataFrame(rows, columns=["variables", "rows", "method", "seconds", "ratio", "F1"])


def pair_entropy(*arguments: Any) -> torch.Tensor:
    return contrasts.entropy_from(pair_contrasts(*arguments))


@one_thread()
def kernel() -> pd.DataFrame:
    """Pair entropies on one thread, 5000 rows, against eager float32 torch at its best batch."""
    table = checked_table(datasets.random_graph(40).data)
    state = Residuals(table.columns[None], table.factor[None])
    pairs = torch.combinations(torch.arange(40))
    correlation = (table.factor @ table.factor.T).float()

    def eager(batch: int) -> torch.Tensor:
        results = []
        for chunk in pairs.split(batch):
            both, slope = state.columns32[0, chunk], correlation[chunk, chunk.flip(1), None]
            results.append(
                contrasts.reference((both - slope * both.flip(1)) * (1 - slope**2).rsqrt())
            )
        return contrasts.entropy_from(torch.cat(results))

    exact = pair_entropy(state.columns, None, state.factor, pairs)
    tried = [timed(eager, batch, budget=1) for batch in (1, 4, 16, 64)]
    results = {"eager torch": min(tried, key=lambda result: result[0])}
    for name in native.instruction_sets():
        with native.using_instruction_set(name):
            results[name] = timed(pair_entropy, state.columns, state.columns32, state.factor, pairs)
    elements, slowest = pairs.numel() * table.rows, results["eager torch"][0]
    return pd.DataFrame(
        [
            (name, 1e9 * seconds / elements, slowest / seconds, float((out - exact).abs().max()))
            for name, (seconds, out) in results.items()
        ],
        columns=["kernel", "ns per element", "speed-up", "largest error"],
    )


def many_rows() -> pd.DataFrame:
    """RG4 with 50 variables; means over three seeds, memory on the first."""
    rows = []
    for count in (100_000, 1_000_000):
        runs = []
        for seed in range(3):
            sample = datasets.random_graph(50, count, seed=seed)
            seconds, graph = timed(ours, sample, budget=5)
            runs.append((seconds, metrics.f1(graph, sample.graph)))
        extra = extra_bytes(partial(datasets.random_graph, 50, count), ours)
        rows.append((count, *np.mean(runs, 0), extra / (8 * 50 * count)))
    return pd.DataFrame(rows, columns=["rows", "seconds", "F1", "extra memory / input"])


def deep_graphs() -> pd.DataFrame:
    """LA128 at 5000 rows, over twenty seeds."""
    rows = []
    for layers, refine in itertools.product((64, 128), (False, True)):
        samples = [datasets.layered_graph(layers, seed=seed) for seed in range(20)]
        fits = [(tl.DirectLiNGAM(refine=refine).fit(s.data), s.graph) for s in samples]
        against = np.array([metrics.edges_against_order(m.causal_order_, g) for m, g in fits])
        f1 = np.array([metrics.f1(model.graph_, graph) for model, graph in fits])
        rows.append((layers, refine, (against == 0).sum(), (f1 >= 0.95).sum(), f1.mean(), f1.min()))
    return pd.DataFrame(
        rows, columns=["layers", "refine", "valid orders", "F1 >= 0.95", "mean F1", "least"]
    )


def native_share() -> pd.DataFrame:
    """The share of a fit of RG4 (5000 rows) that is spent inside the native kernels."""
    rows = []
    for variables in (100, 500):
        sample, profile = datasets.random_graph(variables), cProfile.Profile()
        ours(datasets.sample_6())
        profile.runcall(ours, sample)
        own = {str(entry.code): entry.inlinetime for entry in profile.getstats()}
        inside = sum(seconds for name, seconds in own.items() if "torchlingam._C" in name)
        rows.append((variables, inside / sum(own.values())))
    return pd.DataFrame(rows, columns=["variables", "share"])


def imports() -> pd.DataFrame:
    """Seconds on top of importing torch, in a fresh process: the median of five."""
    rows = []
    for statement in ("import torchlingam", "from torchlingam import DirectLiNGAM"):
        code = f"import time, torch; t = time.time(); {statement}; print(time.time() - t)"
        times = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5)]
        rows.append((statement, np.median(times)))
    return pd.DataFrame(rows, columns=["statement", "seconds"])


def scaling() -> pd.DataFrame:
    """Whole fits on RG4: against variables at 5000 rows, and against rows at 10 variables."""
    layered = fitter(tl.LayeredLiNGAM)
    plan = [
        ("variables", "DirectLiNGAM", ours, (5, 10, 20, 50, 100, 200)),
        ("variables", "LayeredLiNGAM", layered, (5, 10, 20, 50, 100, 200, 500, 1000)),
        ("variables", "lingam", lingam, (5, 10, 20)),
        ("rows", "DirectLiNGAM", ours, (100, 1000, 10_000, 100_000, 1_000_000)),
        ("rows", "LayeredLiNGAM", layered, (100, 1000, 10_000, 100_000, 1_000_000)),
        ("rows", "lingam", lingam, (100, 1000, 10_000, 100_000)),
    ]
    lingam(datasets.sample_6())  # imports are not timed
    rows = []
    for varied, name, method, sizes in plan:
        for shape in ((size, 5000) if varied == "variables" else (10, size) for size in sizes):
            rows.append(
                (
                    varied,
                    name,
                    *shape,
                    *over_seeds(method, partial(datasets.random_graph, *shape), 1),
                )
            )
    return pd.DataFrame(rows, columns=["varied", "method", "variables", "rows", "seconds", "F1"])


BENCHMARKS = {
    run.__name__: run
    for run in (whole_fits, kernel, many_rows, deep_graphs, native_share, imports, scaling)
}
