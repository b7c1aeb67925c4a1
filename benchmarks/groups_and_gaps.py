"""Groups, mixed types and gaps, against lingam's estimators of the same names."""

import contextlib
import io
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import torchlingam as tl
from benchmarks.measure import one_thread, seeds_for
from torchlingam.datasets.dataset import causal_sequence, draw_noise, signed_uniform
from torchlingam.datasets.random_graphs import random_pairs, weighted_dag
from torchlingam.edges import Array

# The searches were designed on seeds below this.
FIRST_SEED = 1000
WEIGHTS = (0.5, 1.5)

Method = Callable[[Any, Any], list[Array]]


def grouped(
    variables: int, sizes: list[int], seed: int, signs_differ: bool = False, noise: str = "laplace"
) -> tuple[list[Array], Array]:
    """One graph with 1.5 edges a variable. Weights, means and noise scales differ by group."""
    rng = np.random.default_rng(seed)
    signs = np.sign(weighted_dag(rng, random_pairs(rng, variables, 3), variables, WEIGHTS))
    tables = []
    for rows in sizes:
        weights = signed_uniform(rng, WEIGHTS, signs.size).reshape(signs.shape)
        weights = signs * (weights if signs_differ else np.abs(weights))
        shocks = draw_noise(rng, noise, variables, rows) * rng.uniform(0.7, 1.4, (variables, 1))
        values = np.linalg.solve(np.eye(variables) - weights, shocks).T
        tables.append(values + rng.normal(0, 3, variables))
    return tables, signs


def mixed(variables: int, rows: int, seed: int) -> tuple[tuple[Array, Array], Array]:
    """As many edges as variables. Half the columns are binary, and logistic in their parents."""
    rng = np.random.default_rng(seed)
    weights = weighted_dag(rng, random_pairs(rng, variables, 2), variables, (1.0, 2.0))
    continuous = rng.permutation(variables) >= variables // 2
    values = draw_noise(rng, "laplace", variables, rows)
    for child in causal_sequence(weights):
        pull = weights[child] @ values
        binary = rng.random(rows) < expit(pull - pull.mean())
        values[child] = values[child] + pull if continuous[child] else binary
    return (values.T.copy(), continuous[None].astype(int)), weights


def with_gaps(variables: int, rows: int, share: float, seed: int) -> tuple[Array, Array]:
    """Two columns are complete. Each other one has more gaps where one of those is high."""
    sample = tl.datasets.random_graph(variables, rows, degree=3, weights=WEIGHTS, seed=seed)
    rng, values = np.random.default_rng([seed, 1]), sample.data.to_numpy().copy()
    ranks = values[:, :2].argsort(0).argsort(0) / rows
    chances = 2 * share * ranks[:, np.arange(variables - 2) % 2]
    values[:, 2:][rng.random(chances.shape) < chances] = np.nan
    return values, sample.adjacency_matrix


def fit_groups(library: Any, tables: list[Array]) -> list[Array]:
    return list(library.MultiGroupDirectLiNGAM().fit(tables).adjacency_matrices_)


def fit_mixed(library: Any, data: tuple[Array, Array]) -> list[Array]:
    np.random.seed(0)  # noqa: NPY002, as lingam starts from the global state
    model = library.LiM()
    with contextlib.redirect_stdout(io.StringIO()):
        model.fit(*data)
    return [model.adjacency_matrix_ if library is tl else model.adjacency_matrix_.T]


def fit_gaps(library: Any, values: Array) -> list[Array]:
    return [library.mLiNGAM().fit(values).adjacency_matrix_]


def resample_gaps(library: Any, values: Array) -> list[Array]:
    matrices = library.tools.bootstrap_with_imputation(values, 2, random_state=0)[1]
    return list(matrices.reshape(-1, *matrices.shape[2:]))


def edge_f1(matrix: Array, truth: Array) -> float:
    found, true = matrix != 0, truth != 0
    return float(2 * (found & true).sum() / (found.sum() + true.sum()))


def measured(method: Method, library: Any, data: Any, truth: Array) -> tuple[float, float]:
    """The median CPU seconds of the runs that start within 0.2 s, and F1; NaN if it raises."""
    times: list[float] = []
    while sum(times) < 0.2:
        start = time.process_time()
        try:
            matrices = method(library, data)
        except ValueError:
            if library is tl:
                raise
            return np.nan, np.nan
        times.append(time.process_time() - start)
    return float(np.median(times)), float(np.mean([edge_f1(own, truth) for own in matrices]))


@one_thread()
def against_lingam(
    method: Method, cases: dict[str, tuple[Callable[..., Any], int]]
) -> pd.DataFrame:
    """Each case is a generator and a number of seeds. Means are over those on which lingam ends."""
    import lingam
    import lingam.tools

    rows = []
    for name, (make, count) in cases.items():
        samples = [make(seed=FIRST_SEED + seed) for seed in range(seeds_for(count))]
        method(tl, samples[0][0])  # imports are not part of a fit
        runs = np.array(
            [[measured(method, library, *sample) for library in (lingam, tl)] for sample in samples]
        )
        ended = ~np.isnan(runs[:, 0, 0])
        (theirs, their_f1), (ours, our_f1) = (runs[ended] if ended.any() else runs).mean(0)
        rows.append(
            [name, len(runs), (~ended).sum(), theirs, ours, theirs / ours, their_f1, our_f1]
        )
    columns = ["case", "seeds", "lingam raises", "lingam s", "ours s", "ratio", "lingam F1", "F1"]
    return pd.DataFrame(rows, columns=columns)


def multi_group() -> pd.DataFrame:
    """MultiGroupDirectLiNGAM: variables, then groups by rows. F1 is the mean over the groups."""
    cases = {
        "10, 3 x 300": (partial(grouped, 10, [300] * 3), 10),
        "10, 3 x 300, signs differ": (partial(grouped, 10, [300] * 3, signs_differ=True), 10),
        "10, 1000 + 3 x 30": (partial(grouped, 10, [1000, 30, 30, 30]), 10),
        "10, 20 x 40": (partial(grouped, 10, [40] * 20), 5),
        "30, 4 x 500": (partial(grouped, 30, [500] * 4), 3),
    }
    return against_lingam(fit_groups, cases)


def mixed_types() -> pd.DataFrame:
    """LiM: variables by rows. Half the columns are binary."""
    cases = {f"{size} x 1000": (partial(mixed, size, 1000), 3) for size in (4, 5)}
    return against_lingam(fit_mixed, cases)


def gaps() -> pd.DataFrame:
    """mLiNGAM: variables by rows, and the share of gaps in all columns but two."""
    cases = {
        "10 x 1000, 10%": (partial(with_gaps, 10, 1000, 0.1), 5),
        "10 x 1000, 30%": (partial(with_gaps, 10, 1000, 0.3), 5),
        "20 x 1000, 10%": (partial(with_gaps, 20, 1000, 0.1), 3),
    }
    return against_lingam(fit_gaps, cases)


def imputed_bootstrap() -> pd.DataFrame:
    """bootstrap_with_imputation: two resamples of ten copies. F1 is the mean over those."""
    return against_lingam(resample_gaps, {"10 x 1000, 30%": (partial(with_gaps, 10, 1000, 0.3), 3)})


BENCHMARKS = {run.__name__: run for run in (multi_group, mixed_types, gaps, imputed_bootstrap)}
