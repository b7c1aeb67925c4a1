"""What each of the default's rules is worth: the same tables, with one rule off at a time."""

import math
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

import torchlingam as tl
from benchmarks import real, series
from benchmarks.arrows import tiered
from benchmarks.default_accuracy import as_they_come, seeds
from benchmarks.hidden import simulate
from benchmarks.simulations import KINDS, NOISES, of_kind
from torchlingam import datasets, metrics
from torchlingam.tuning import TUNING

REAL = ("sachs_obs", "sachs_full", "syntren_*", "light_tunnel")
OFF = {
    "least_dependence": -1,
    "least_misfit": -1,
    "corner": 10**6,
    "spike_share": 0,
    "floor_share": 0,
    "johnson_handicap": math.inf,
    "levelling_rows": math.inf,
    "line_restarts": 0,
    "flexible_restarts": 0,
    "patience": 1,
    "deep_share": 0,
    "most_jump": math.inf,
    "gap_floor": 0,
    "exchanges": 0,
    "persistent": 2,
}


def _tables() -> Iterator[tuple[str, Any, Any, dict[str, Any]]]:
    for seed in seeds(3):
        for kind in KINDS:
            for shape in ((10, 300), (10, 3000), (20, 1000)):
                yield "mechanisms", *of_kind(kind, *shape, seed), {}
        for _, table, weights, options in as_they_come(seed):
            yield "as it comes", table, weights, options
        yield "a factor", *simulate(12, 3000, seed, factors=1)[:2], {}
        deep = datasets.layered_graph(32, 1000, variables=64, seed=seed)
        yield "deep", deep.data, deep.adjacency_matrix, {}
        bent = datasets.random_graph(60, 1000, seed=seed)
        bent.data["bend"] = bent.data.x0**2 + np.random.default_rng(seed).laplace(size=1000)
        truth = np.pad(bent.adjacency_matrix, (0, 1))
        truth[-1, 0] = 1
        yield "one bend", bent.data, truth, {}
        rng, weights = np.random.default_rng(seed), datasets.random_graph(10, 10).adjacency_matrix
        spikes = rng.laplace(size=(2000, 10)) * (rng.random((2000, 10)) < 0.1)
        yield "spikes", spikes @ np.linalg.inv(np.eye(10) - weights).T, weights, {}
    for folder in (own for name in REAL for own in real.folders(name)):
        sample = real.with_truth(folder)
        yield "real", sample.data, sample.adjacency_matrix, {}


def _scores(tables: list[tuple[str, Any, Any, dict[str, Any]]]) -> pd.Series:
    rows = [
        (name, metrics.f1(tl.AutoLiNGAM().fit(X, **options).graph_.parents(), truth))
        for name, X, truth, options in tables
    ]
    for X, tiers in tiered():
        edges = tl.AutoLiNGAM().fit(X).graph_.edges()
        steps = tiers[edges.effect].to_numpy() - tiers[edges.cause].to_numpy()
        rows += [("forward in tiers", step > 0) for step in steps[steps != 0]]
    for seed in seeds(5):
        data, truth = series.sample("unit roots", seed)
        rows.append(("unit roots", series.f1_across(series.ours(data), truth)))
        rng = np.random.default_rng(seed)
        rare = rng.poisson(0.02, (500, 200)) * rng.lognormal(size=(500, 200))
        for X in (NOISES["lognormal"](rng, 20_000).reshape(200, -1), rare):
            rows.append(("false edges", len(tl.AutoLiNGAM().fit(X).graph_.edges())))
        X = datasets.random_graph(15, 1000, seed=seed).data
        X["gaps"] = np.where(rng.random(1000) < 0.9, np.nan, rng.laplace(size=1000))
        parents = tl.AutoLiNGAM().fit(X).graph_.parents()
        rows.append(("false at gaps", (parents | parents.T)[-1].sum()))
    return pd.DataFrame(rows).groupby(0, sort=False)[1].mean()


def ablation() -> pd.DataFrame:
    """Mean F1 by kind of table; false edges among heavy tails, and at a column of 90% gaps."""
    tables = list(_tables())
    found = {"nothing": _scores(tables)}
    for name, value in OFF.items():
        with mock.patch.object(TUNING, name, value):
            found[name] = _scores(tables)
    return pd.DataFrame(found).T.rename_axis(index="off", columns=None).reset_index()


BENCHMARKS = {"ablation": ablation}
