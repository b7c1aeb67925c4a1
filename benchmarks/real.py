"""Public tables with known graphs, read from the folder that `--data` names."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import torchlingam as tl
from benchmarks.measure import seeds_for
from benchmarks.peers import RIVALS
from torchlingam import metrics
from torchlingam.datasets import Dataset

# In the environment, so that the processes that measure memory see it too.
FOLDER_VARIABLE = "TORCHLINGAM_BENCHMARK_DATA"
# The peers take only complete numbers.
_NUMERIC_TIERS = ("abalone", "airfoil", "autompg", "pima", "wine")


def folders(pattern: str) -> list[Path]:
    folder = os.environ.get(FOLDER_VARIABLE)
    return sorted(Path(folder).glob(pattern)) if folder else []


def read(folder: Path) -> pd.DataFrame:
    return pd.read_csv(next(folder.glob("data.csv*")))


def with_truth(folder: Path) -> Dataset:
    data, truth = read(folder).drop(columns="target", errors="ignore"), folder / "truth.csv"
    names, pairs = data.columns.drop("group", errors="ignore"), pd.read_csv(truth)
    edges = pd.crosstab(pairs["to"], pairs["from"]).reindex(
        index=names, columns=names, fill_value=0
    )
    return Dataset(data, tl.CausalGraph(edges, names, weighted=False))


def sample(name: str) -> Dataset | None:
    return next(map(with_truth, folders(name)), None)


def _forward_edges(name: str) -> Iterator[bool]:
    for folder in (own for table in _NUMERIC_TIERS for own in folders(f"tiers_{table}")):
        data = read(folder)
        tiers = pd.read_csv(folder / "tiers.csv").set_index("variable").tier[data.columns]
        effect, cause = np.nonzero(RIVALS[name](data))
        steps = tiers.to_numpy()[effect] - tiers.to_numpy()[cause]
        yield from steps[steps != 0] > 0


def real_graphs() -> pd.DataFrame:
    """Mean F1. For tiers, the edges between tiers that point forward, of all such edges."""
    rows = []
    for pattern in ("light_tunnel", "sachs_full", "sachs_obs", "syntren_*", "netsim_*"):
        if samples := [with_truth(folder) for folder in folders(pattern)]:
            scores = [
                np.mean([metrics.f1(method(s.data), s.adjacency_matrix) for s in samples])
                for method in RIVALS.values()
            ]
            rows.append([pattern, *(f"{score:.3f}" for score in scores)])
    for table, name in ((with_truth(f), f.name) for f in folders("*_conditions")):
        models = (tl.AutoLiNGAM(mechanisms=kind) for kind in ("auto", "linear"))
        graphs = [model.fit(table.data, groups="group").graph_ for model in models]
        rows.append([name, *(f"{metrics.f1(g, table.graph):.3f}" for g in graphs), "", "", ""])
    if folders("tiers_*"):
        forward = [list(_forward_edges(name)) for name in RIVALS]
        rows.append(["tiers", *(f"{sum(edges)} of {len(edges)}" for edges in forward)])
    return pd.DataFrame(rows, columns=["data", *RIVALS])


def real_stability() -> pd.DataFrame:
    """The default's F1 on twenty draws of nine tenths of the rows, kept in their order."""
    rows = []
    for pattern in ("light_tunnel", "sachs_full", "sachs_obs", "syntren_*"):
        if samples := [with_truth(folder) for folder in folders(pattern)]:
            scores = [
                np.mean([_f1_of_draw(s, seed) for s in samples]) for seed in range(seeds_for(20))
            ]
            rows.append([pattern, np.mean(scores), min(scores), max(scores)])
    return pd.DataFrame(rows, columns=["data", "F1", "least", "most"])


def _f1_of_draw(sample: Dataset, seed: int) -> float:
    rows = sample.data.sample(frac=0.9, random_state=seed).sort_index()
    return metrics.f1(tl.AutoLiNGAM(progress=False).fit(rows).graph_, sample.graph)


BENCHMARKS = {run.__name__: run for run in (real_graphs, real_stability)}
