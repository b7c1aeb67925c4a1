"""LayeredLiNGAM, HighDimDirectLiNGAM and AutoLiNGAM."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

import torchlingam as tl
from benchmarks import real
from benchmarks.direct import lingam
from benchmarks.measure import extra_bytes, fitter, over_seeds, seeds_for, timed
from torchlingam import datasets, metrics
from torchlingam.search.deflation import Residuals
from torchlingam.search.direct import direct_order
from torchlingam.search.layered import layered_order
from torchlingam.table.gate import checked_table
from torchlingam.table.table import Table

direct, layered, auto = map(fitter, (tl.DirectLiNGAM, tl.LayeredLiNGAM, tl.AutoLiNGAM))
high_dim = fitter(tl.HighDimDirectLiNGAM)
moments = fitter(tl.HighDimDirectLiNGAM, search="moments")


def lingam_high_dim(sample: datasets.Dataset) -> Any:
    import lingam

    return lingam.HighDimDirectLiNGAM().fit(sample.data).adjacency_matrix_


def all_pairs_order(table: Table) -> list[int]:
    """DirectLiNGAM's order on the same kernel with no pruning, each pair evaluated once."""
    state, order = Residuals(table.columns[None], table.factor[None]), []
    while state.unordered > 1:
        pairs = torch.combinations(state.remaining[0].nonzero()[:, 0])
        ratios = state.ratios(pairs)
        losers = pairs[:, 0].where(ratios < 0, pairs[:, 1])
        scores = torch.zeros_like(state.entropies[0]).index_add_(0, losers, ratios.square())
        order.append(int(scores.where(state.remaining[0], torch.inf).argmin()))
        state.remove(torch.tensor(order[-1:]))
    return order + state.remaining[0].nonzero()[:, 0].tolist()


def layered_study() -> pd.DataFrame:
    """The LayeredLiNGAM study at 5000 rows: whole fits. The size of LA128 is its layers."""
    sizes = (10, 25, 50, 100, 250, 500)
    plan = [
        *(("RG4", size, datasets.random_graph) for size in sizes),
        *(("BA4", size, datasets.barabasi_albert) for size in sizes),
        *(("LA128", 2**power, datasets.layered_graph) for power in range(1, 8)),
    ]
    rows = []
    for name, size, make in plan:
        seeds = seeds_for(3 if size == 500 else 10)
        results = (over_seeds(method, partial(make, size), seeds) for method in (direct, layered))
        rows.append((name, size, seeds, *(figure for result in results for figure in result)))
    columns = ["graph", "size", "seeds", "direct s", "direct F1", "layered s", "layered F1"]
    return pd.DataFrame(rows, columns=columns)


def orderings() -> pd.DataFrame:
    """The ordering alone on RG4 with 500 variables and 5000 rows. All pairs runs on the first
    seed alone, so edges are counted on that."""
    methods: dict[str, Callable[[Table], Any]] = {
        "layered": lambda t: torch.cat(layered_order(t.columns, t.factor, 0.01).layers),
        "pruned": lambda t: direct_order(t.columns[None], t.factor[None]).order[0],
        "all pairs": all_pairs_order,
    }
    rows = []
    for name, method in methods.items():
        runs = []
        for seed in range(1 if name == "all pairs" else 3):
            sample = datasets.random_graph(500, seed=seed)
            seconds, order = timed(method, checked_table(sample.data), budget=1)
            runs.append((seconds, metrics.edges_against_order(order, sample.graph)))
        rows.append([name, np.mean(runs, 0)[0], runs[0][1]])
    table = pd.DataFrame(rows, columns=["ordering", "seconds", "edges against the order"])
    return table.assign(ratio=table.seconds / table.seconds[0])


def many_variables() -> pd.DataFrame:
    """Layered fits of RG4 at 5000 rows, beside lingam at 40 variables."""
    make = partial(datasets.random_graph, 2000)
    rows = [
        ("layered", 2000, *over_seeds(layered, make, 3), extra_bytes(make, layered) / 1e6),
        ("lingam", 40, *over_seeds(lingam, partial(datasets.random_graph, 40), 1)),
    ]
    return pd.DataFrame(rows, columns=["method", "variables", "seconds", "F1", "extra MB"])


def ten_thousand() -> pd.DataFrame:
    """One layered fit of RG4 with 10,000 variables and 20,000 rows."""
    result = over_seeds(layered, partial(datasets.random_graph, 10_000, 20_000), 1)
    return pd.DataFrame([result], columns=["seconds", "F1"])


def in_other_units(make: Callable[..., datasets.Dataset], seed: int) -> datasets.Dataset:
    sample = make(seed=seed)
    scales = 10 ** np.random.default_rng(seed).uniform(-3, 3, sample.data.shape[1])
    return datasets.Dataset(sample.data * scales, sample.graph)


def few_rows() -> pd.DataFrame:
    """Few rows to a variable. lingam is slow, so it is compared on the first seed alone."""
    wide = partial(datasets.random_graph, 100, 80, weights=(0.5, 1.0))
    hubs = partial(datasets.barabasi_albert, 50, 200)
    forty = partial(datasets.random_graph, 40, 1000)
    plan = [
        ("RG4 100 x 80", wide, "likelihood", high_dim),
        ("RG4 100 x 80, mixed units", partial(in_other_units, wide), "likelihood", high_dim),
        ("RG4 100 x 80", wide, "moments", moments),
        ("RG4 40 x 1000", forty, "moments", moments),
        ("RG4 40 x 1000", forty, "lingam moments", lingam_high_dim),
        ("BA4 50 x 200", hubs, "auto", auto),
        ("BA4 50 x 200", hubs, "direct", direct),
        ("BA4 50 x 200", hubs, "lingam direct", lingam),
    ]
    rows = []
    for data, make, name, method in plan:
        seeds = 1 if "lingam" in name else seeds_for(10)
        seconds, f1 = over_seeds(method, make, seeds)
        first = f1 if seeds == 1 else over_seeds(method, make, 1)[1]
        rows.append((data, name, seconds, first, f1 if seeds > 1 else np.nan))
    for data in map(real.read, real.folders("riboflavin")):
        rows.append(("riboflavin", "likelihood", timed(tl.HighDimDirectLiNGAM().fit, data)[0]))
    return pd.DataFrame(rows, columns=["data", "method", "seconds", "first F1", "mean F1"])


def with_outlier(noise: str, seed: int) -> datasets.Dataset:
    sample = datasets.random_graph(8, 1000, noise=noise, seed=seed)
    row, column = np.random.default_rng(seed).integers((1000, 8))
    data = sample.data.copy()
    data.iloc[row, column] += 10 * data.iloc[:, column].std()
    return datasets.Dataset(data, sample.graph)


def robustness() -> pd.DataFrame:
    """AutoLiNGAM and DirectLiNGAM on RG4 8 x 1000 over twenty seeds."""
    plan = {
        f"outlier, {noise}": [with_outlier(noise, seed) for seed in range(20)]
        for noise in ("laplace", "uniform", "t3")
    }
    plan["t3"] = [datasets.random_graph(8, 1000, noise="t3", seed=seed) for seed in range(20)]
    rows = []
    for name, samples in plan.items():
        for estimator in (tl.DirectLiNGAM, tl.AutoLiNGAM):
            fits = [(estimator().fit(sample.data), sample.graph) for sample in samples]
            valid = sum(metrics.edges_against_order(m.causal_order_, g) == 0 for m, g in fits)
            f1 = np.mean([metrics.f1(model.graph_, graph) for model, graph in fits])
            rows.append((name, estimator.__name__, f"{valid} of {len(fits)}", f1))
    return pd.DataFrame(rows, columns=["data", "method", "valid orders", "F1"])


BENCHMARKS = {
    run.__name__: run
    for run in (layered_study, orderings, many_variables, ten_thousand, few_rows, robustness)
}
