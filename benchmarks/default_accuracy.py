"""How often the default is right, and how often it says so."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import torchlingam as tl
from benchmarks.groups_and_gaps import FIRST_SEED, grouped
from benchmarks.measure import seeds_for, timed
from benchmarks.peers import RIVALS, default
from benchmarks.simulations import (
    KINDS,
    NOISES,
    experiments,
    half_categorical,
    holed,
    of_kind,
    regular_graph,
)
from torchlingam import datasets, metrics
from torchlingam.edges import Array, Kind

SHAPES = ((10, 300), (10, 3000), (20, 1000))


def seeds(count: int) -> range:
    return range(FIRST_SEED, FIRST_SEED + seeds_for(count))


def mechanisms() -> pd.DataFrame:
    """Mean F1 over three shapes and five seeds; then, of the true pairs that the default joins,
    the share that it calls directed, and the share of those that point the right way."""
    rows = []
    for kind in KINDS:
        tables = [of_kind(kind, *shape, seed) for shape in SHAPES for seed in seeds(5)]
        scores = [np.mean([metrics.f1(run(X), B) for X, B in tables]) for run in RIVALS.values()]
        joined = decided = right = 0
        for X, weights in tables:
            kinds, true = tl.AutoLiNGAM().fit(X).graph_.kinds(), weights != 0
            joined += np.count_nonzero(kinds[true | true.T])
            decided += np.sum(kinds[true | true.T] == Kind.DIRECTED)
            right += np.sum(kinds[true] == Kind.DIRECTED)
        rows.append((kind, *scores, decided / joined, right / decided))
    return pd.DataFrame(rows, columns=["kind", *RIVALS, "decided", "right"])


def lone_pairs() -> pd.DataFrame:
    """y = 0.8 x + noise at 1000 rows: what the default says, as shares of 100 seeds."""
    rows = []
    for noise in ("Gaussian", "Laplace", "uniform"):
        said = []
        for rng in map(np.random.default_rng, seeds(100)):
            x, error = NOISES[noise](rng, 1000), NOISES[noise](rng, 1000)
            kinds = tl.AutoLiNGAM().fit(np.c_[x, 0.8 * x + error]).graph_.kinds()
            said.append([kinds[1, 0] == Kind.DIRECTED, kinds[0, 1] == Kind.DIRECTED])
        right, wrong = np.mean(said, 0)
        rows.append((noise, right, wrong, 1 - right - wrong))
    return pd.DataFrame(rows, columns=["noise", "right", "wrong", "undecided"])


def false_edges() -> pd.DataFrame:
    """Edges for every twenty independent columns, over five seeds. Shapes are columns by rows."""
    shapes, rows = ((100, 2000), (100, 200), (200, 50)), []
    for noise in ("Gaussian", "t3", "lognormal", "sparse counts"):
        rates = []
        for variables, count in shapes:
            tables = (
                NOISES[noise](np.random.default_rng(seed), count * variables).reshape(count, -1)
                for seed in seeds(5)
            )
            varying = (np.unique(X[:, X.std(0) > 0], axis=1) for X in tables)
            rates.append(np.mean([20 * default(X).sum() / X.shape[1] for X in varying]))
        rows.append((noise, *rates))
    return pd.DataFrame(rows, columns=["noise", *(f"{p} x {n}" for p, n in shapes)])


def hubs() -> pd.DataFrame:
    """BA4 on few rows, over five seeds: F1, and the share of the edges over 0.9 that are true."""
    rows = []
    for shape in ((100, 200), (200, 350), (300, 300), (300, 700)):
        for sample in (datasets.barabasi_albert(*shape, seed=seed) for seed in seeds(5)):
            model = tl.AutoLiNGAM(progress=False).fit(sample.data)
            true = np.asarray(sample.adjacency_matrix)[model.edge_probabilities_ > 0.9] != 0
            rows.append((*shape, metrics.f1(model.graph_, sample.graph), true.mean()))
    table = pd.DataFrame(rows, columns=["variables", "rows", "F1", "true"])
    return table.groupby(["variables", "rows"], as_index=False).mean()


def regular_graphs() -> pd.DataFrame:
    """100 variables by 2000 rows, over five seeds. Gaussian noise shows no direction in these."""
    rows = []
    shapes = ("chain", "star", "tree", "band", "cliques")
    for noise, shape, seed in itertools.product(("Laplace", "Gaussian"), shapes, seeds(5)):
        values, weights = regular_graph(shape, 100, 2000, seed, noise)
        seconds, model = timed(tl.AutoLiNGAM(progress=False).fit, values, budget=0)
        sure, true = model.edge_probabilities_ > 0.9, weights != 0
        shares = (np.sum(sure & own) / true.sum() for own in (true, ~true))
        rows.append((noise, shape, seconds, metrics.f1(model.graph_, weights), *shares))
    columns = ["noise", "shape", "seconds", "F1", "sure and true", "sure and false"]
    return (
        pd.DataFrame(rows, columns=columns).groupby(columns[:2], as_index=False, sort=False).mean()
    )


def flexible_time() -> pd.DataFrame:
    """The default and CAM on one random additive model with Gaussian noise."""
    rows = []
    for variables, count in ((100, 1000), (10, 1000), (10, 10_000), (10, 100_000)):
        sample = datasets.random_additive(variables, count, noise="gaussian", seed=FIRST_SEED)
        row: list[float] = [variables, count]
        for model in (tl.AutoLiNGAM(progress=False), tl.CAM(progress=False)):
            row += [timed(model.fit, sample.data, budget=1)[0]]
            row += [metrics.f1(model.graph_, sample.graph)]
        rows.append(row)
    return pd.DataFrame(rows, columns=["variables", "rows", "s", "F1", "CAM s", "CAM F1"])


def as_they_come(seed: int) -> Iterator[tuple[str, pd.DataFrame, Array, dict[str, Any]]]:
    values, weights = of_kind("linear", 20, 1000, seed)
    yield "30% gaps", holed(pd.DataFrame(values), 0.3, seed), weights, {}
    table, weights = half_categorical(20, 1000, seed)
    yield "half categorical", table, weights, {}
    yield "both", holed(table, 0.3, seed), weights, {}
    values, weights = of_kind("linear", 10, 800, seed)
    sites = np.arange(800) // 40
    values += np.random.default_rng(seed).normal(0, 2, (20, 10))[sites]
    yield "20 groups of 40", pd.DataFrame(values), weights, {"groups": sites}
    for name, signs_differ in (("own weights", False), ("own signs", True)):
        tables, weights = grouped(10, [500] * 4, seed, signs_differ)
        yield name, pd.DataFrame(np.vstack(tables)), weights, {"groups": np.arange(2000) // 500}
    table, weights = experiments(10, 200, 5, seed)
    targets = {group: [f"x{group - 1}"] for group in range(1, 6)}
    yield "5 experiments", table, weights, {"groups": "group", "interventions": targets}


def as_it_comes() -> pd.DataFrame:
    """Means of ten seeds, at 20 variables by 1000 rows, or 10 variables with groups."""
    rows = []
    for seed in seeds(10):
        for name, table, weights, options in as_they_come(seed):
            model = tl.AutoLiNGAM(progress=False)
            seconds = timed(partial(model.fit, table, **options), budget=0)[0]
            rows.append((name, seconds, metrics.f1(model.graph_.kinds() != 0, weights)))
    runs = pd.DataFrame(rows, columns=["table", "seconds", "F1"])
    return runs.groupby("table", sort=False, as_index=False).mean()


BENCHMARKS = {
    run.__name__: run
    for run in (
        mechanisms,
        lone_pairs,
        false_edges,
        hubs,
        regular_graphs,
        flexible_time,
        as_it_comes,
    )
}
