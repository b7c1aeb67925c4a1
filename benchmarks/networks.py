"""Network mechanisms, and screens."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import stats
from scipy.sparse import csr_array

import torchlingam as tl
from benchmarks.measure import fitter, over_seeds, seeds_for, timed
from torchlingam import datasets, metrics
from torchlingam.datasets.screens import Screen

KINDS = ("network", "noisy_network", "process", "spread_process")


def _dagma(sample: datasets.Dataset) -> Any:
    from dagma.nonlinear import DagmaMLP, DagmaNonlinear

    before = torch.get_default_dtype()  # which it changes
    torch.manual_seed(0)
    model = DagmaNonlinear(DagmaMLP([sample.data.shape[1], 10, 1]))
    found = model.fit(sample.data.to_numpy(), lambda1=0.02, lambda2=0.005).T != 0
    torch.set_default_dtype(before)
    return found


def network_accuracy() -> pd.DataFrame:
    """Mean F1 and seconds on five tables of 10 variables, from `random_mechanisms`."""
    methods = {
        "networks": fitter(tl.AutoLiNGAM, mechanisms="network"),
        "default": fitter(tl.AutoLiNGAM),
        "CAM": fitter(tl.CAM),
        "RESIT": fitter(tl.RESIT, regressor="gam"),
    }
    rows = []
    for count in (2000, 20_000):
        for kind in KINDS:
            make = partial(datasets.random_mechanisms, 10, count, kind=kind)
            rows += [
                (count, kind, name, *over_seeds(run, make, seeds_for(5)))
                for name, run in methods.items()
            ]
    return pd.DataFrame(rows, columns=["rows", "kind", "method", "seconds", "F1"])


def network_scaling() -> pd.DataFrame:
    """One table of 20,000 rows with "process" mechanisms."""
    method = fitter(tl.AutoLiNGAM, mechanisms="network")
    makers = {
        size: partial(datasets.random_mechanisms, size, 20_000, kind="process")
        for size in (10, 30, 100)
    }
    rows = [(size, *over_seeds(method, make, 1)) for size, make in makers.items()]
    return pd.DataFrame(rows, columns=["variables", "seconds", "F1"])


def versus_dagma() -> pd.DataFrame:
    """One table of 10 by 2000 with "network" mechanisms. DAGMA has its authors' settings."""
    methods = {"networks": fitter(tl.AutoLiNGAM, mechanisms="network"), "DAGMA": _dagma}
    make = partial(datasets.random_mechanisms, 10, 2000)
    rows = [(name, *over_seeds(method, make, 1)) for name, method in methods.items()]
    return pd.DataFrame(rows, columns=["method", "seconds", "F1"])


def t_test(screen: Screen) -> Any:
    """Each knock-out against the controls, on log shares of a cell, with Bonferroni's bar."""
    logs = np.log1p(
        screen.data.div(screen.data.sum(axis=1), axis=0) * screen.data.sum(axis=1).mean()
    )
    groups = {name: rows.to_numpy() for name, rows in logs.groupby(screen.groups)}
    found = np.stack([stats.ttest_ind(groups[gene], groups["control"]).pvalue for gene in logs], 1)
    return (found < 0.05 / len(found)) & ~np.eye(len(found), dtype=bool)


def screens() -> pd.DataFrame:
    """Means over `random_screen`s, fitted from sparse raw counts."""
    rows = []
    for genes, seeds in ((40, 5), (200, 3), (1000, 1)):
        for screen in (
            datasets.random_screen(genes, 39, seed=seed) for seed in range(seeds_for(seeds))
        ):
            counts, true = screen.data.to_numpy(), screen.graph.parents()
            fit = partial(
                tl.AutoLiNGAM().fit, groups=screen.groups, interventions=screen.interventions
            )
            seconds, model = timed(fit, csr_array(counts), budget=1)
            found = model.graph_.parents()
            rows.append(
                {
                    "genes": genes,
                    "F1": metrics.f1(model.graph_, screen.graph),
                    "t test's F1": metrics.f1(t_test(screen), screen.graph),
                    "reversed": (found & true.T).sum() / found.sum(),
                    "seconds": seconds,
                    "times corrcoef": seconds / timed(np.corrcoef, counts.T, budget=1)[0],
                }
            )
    return pd.DataFrame(rows).groupby("genes", as_index=False).mean()


def log_prob_cost() -> pd.DataFrame:
    """Of a linear model of 100 variables, in forward passes on the same rows."""
    X = torch.tensor(datasets.random_graph(100, 10_000, weights=(0.3, 0.7)).data.to_numpy())
    scm = tl.AutoLiNGAM().fit(X).structural_model_
    rows = [
        (n, timed(scm.log_prob, X[:n], budget=1)[0] / timed(scm, X[:n], budget=1)[0])
        for n in (1, 32, 128, 512)
    ]
    return pd.DataFrame(rows, columns=["rows", "forward passes"])


BENCHMARKS = {
    run.__name__: run
    for run in (network_accuracy, network_scaling, versus_dagma, screens, log_prob_cost)
}
