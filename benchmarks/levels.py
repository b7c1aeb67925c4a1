"""How often the residual tests find fault where there is none, and where there is."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import torch

import torchlingam as tl
from benchmarks.measure import seeds_for
from torchlingam import datasets, metrics
from torchlingam.analysis.diagnostics import Diagnostics, diagnose
from torchlingam.datasets import Dataset
from torchlingam.datasets.dataset import causal_sequence
from torchlingam.datasets.random_graphs import random_pairs, weighted_dag
from torchlingam.edges import Array
from torchlingam.table.assumptions import silenced
from torchlingam.table.gate import checked_table

NOISES: dict[str, Callable[[np.random.Generator, tuple[int, int]], Array]] = {
    "uniform": lambda rng, shape: rng.uniform(size=shape),
    "t3": lambda rng, shape: rng.standard_t(3, shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "Poisson": lambda rng, shape: rng.poisson(2, shape).astype(float),
    "90% zero": lambda rng, shape: rng.exponential(size=shape) * (rng.random(shape) < 0.1),
}

# The tests were designed on seeds below this.
FIRST_SEED = 10_000


def linear_sample(
    variables: int, rows: int, noise: str, seed: int, fault: str | None = None
) -> Dataset:
    """A random graph with as many edges as variables, whose weights are 0.5 to 1.5 in size.

    A `fault` falls on one edge. A "hidden cause" of both its ends is as strong as their noise. A
    "curved edge" adds the cause's distance from its mean, as strong as the effect's noise.
    """
    rng = np.random.default_rng(seed)
    adjacency = weighted_dag(rng, random_pairs(rng, variables, 2), variables, (0.5, 1.5))
    draws = NOISES[noise](rng, (variables + 1, rows))
    x, hidden = draws[:-1], draws[-1]
    effect, cause = rng.choice(np.argwhere(adjacency))
    if fault == "hidden cause":
        x[[cause, effect]] += hidden
    for k in causal_sequence(adjacency):
        if fault == "curved edge" and k == effect:
            bend = np.abs(x[cause] - x[cause].mean() - x[cause].std() / 2)
            x[k] += bend * x[k].std() / bend.std()
        x[k] += adjacency[k] @ x
    return Dataset.from_columns(x, adjacency)


def diagnose_true_graph(sample: Dataset) -> Diagnostics:
    """The true edges with least-squares weights, so that a search's slips do not count."""
    x = (sample.data - sample.data.mean()).to_numpy().T
    weights = np.zeros_like(sample.adjacency_matrix)
    for effect, parents in enumerate(sample.adjacency_matrix != 0):
        weights[effect, parents] = np.linalg.lstsq(x[parents].T, x[effect], rcond=None)[0]
    with silenced():
        table = checked_table(sample.data, None)
    return diagnose(torch.from_numpy(x - weights @ x), tl.CausalGraph(weights), table, 0.05)


def fitted(estimator: type, sample: Dataset) -> Any:
    with silenced():
        return estimator(progress=False).fit(sample.data)


def false_alarm(variables: int, rows: int, noise: str, seed: int) -> bool:
    return not diagnose_true_graph(linear_sample(variables, rows, noise, seed)).passed


def fault_found(fault: str, variables: int, rows: int, noise: str, seed: int) -> bool:
    sample = linear_sample(variables, rows, noise, seed, fault)
    return bool(diagnose_true_graph(sample).independence.dependent.any())


def false_pair(estimator: type, variables: int, rows: int, noise: str, seed: int) -> bool:
    model = fitted(estimator, linear_sample(variables, rows, noise, seed))
    return bool(np.isnan(model.adjacency_matrix_).any())


def false_edges(estimator: type, variables: int, rows: int, noise: str, seed: int) -> int:
    columns = NOISES[noise](np.random.default_rng(seed), (variables, rows))
    sample = Dataset.from_columns(columns, np.zeros((variables, variables)))
    return len(fitted(estimator, sample).graph_.edges())


def pairs_found(estimator: type, make: Callable[..., Dataset], rows: int, seed: int) -> bool:
    sample = make(rows, seed=seed)
    marked = np.isnan(fitted(estimator, sample).adjacency_matrix_)
    return bool(marked[np.isnan(sample.adjacency_matrix)].all())


def paradox_found(rows: int, seed: int) -> bool:
    sample = datasets.paradox(rows, seed=seed)
    checks = fitted(tl.DirectLiNGAM, sample).diagnose(sample.data)
    return bool(checks.independence.dependent.any())


def additive_f1(estimator: type, rows: int, noise: str, seed: int) -> float:
    sample = datasets.random_additive(10, rows, noise=noise, seed=seed)
    return metrics.f1(fitted(estimator, sample).graph_, sample.graph)


def mean_over(seeds: int, trial: Callable[..., float], *arguments: Any) -> float:
    numbers = range(FIRST_SEED, FIRST_SEED + seeds_for(seeds))
    return float(np.mean([trial(*arguments, seed) for seed in numbers]))


def by_noise(
    seeds: int, trial: Callable[..., float], noises: Iterable[str] = NOISES, **settings: list[Any]
) -> pd.DataFrame:
    """A row for each combination of the settings, and a column for each noise."""
    rows = [
        [getattr(value, "__name__", value) for value in values]
        + [mean_over(seeds, trial, *values, noise) for noise in noises]
        for values in product(*settings.values())
    ]
    return pd.DataFrame(rows, columns=[*settings, *noises])


def false_alarms() -> pd.DataFrame:
    """The share of 100 right graphs that `diagnose` does not pass."""
    return by_noise(100, false_alarm, variables=[8, 25], rows=[300, 1000, 5000])


def faults_found() -> pd.DataFrame:
    """The share of 50 tables with one fault in which `diagnose` finds dependent residuals."""
    faults = ["hidden cause", "curved edge"]
    return by_noise(50, fault_found, fault=faults, variables=[8, 25], rows=[1000, 5000])


def false_pairs() -> pd.DataFrame:
    """The share of 40 tables with no hidden cause in which some pair is marked as confounded."""
    methods = [tl.BottomUpParceLiNGAM, tl.RCD, tl.CAMUV]
    return by_noise(40, false_pair, method=methods, variables=[8], rows=[300, 1000, 3000])


def hidden_causes_found() -> pd.DataFrame:
    """The share of 100 seeds in which all hidden causes of a sample are found."""
    trials = {
        "Parce, parce_sample": partial(pairs_found, tl.BottomUpParceLiNGAM, datasets.parce_sample),
        "RCD, rcd_sample": partial(pairs_found, tl.RCD, datasets.rcd_sample),
        "CAMUV, camuv_sample": partial(pairs_found, tl.CAMUV, datasets.camuv_sample),
        "diagnose, paradox": paradox_found,
    }
    counts = (300, 500, 1000, 2000)
    rows = [[name, *(mean_over(100, run, n) for n in counts)] for name, run in trials.items()]
    return pd.DataFrame(rows, columns=["method and sample", *(f"{n} rows" for n in counts)])


def independent_columns() -> pd.DataFrame:
    """The mean number of edges among the 45 pairs of 10 independent columns, over 20 seeds."""
    return by_noise(20, false_edges, method=[tl.RESIT, tl.CAM], variables=[10], rows=[300, 2000])


def additive_graphs() -> pd.DataFrame:
    """Mean F1 over 20 seeds of `random_additive` with 10 variables."""
    noises = ["uniform", "gaussian", "t3", "lognormal"]
    return by_noise(20, additive_f1, noises, method=[tl.RESIT, tl.CAM], rows=[300, 1000])


BENCHMARKS = {
    run.__name__: run
    for run in (
        false_alarms,
        faults_found,
        false_pairs,
        hidden_causes_found,
        independent_columns,
        additive_graphs,
    )
}
