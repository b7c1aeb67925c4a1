"""ICA-LiNGAM, RCD, ParceLiNGAM, PC and GES against lingam, causal-learn and andrey-core."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import torchlingam as tl
from benchmarks.measure import fitter, over_seeds, seeds_for
from torchlingam import datasets
from torchlingam.search.published.pattern import completed

COLUMNS = ["method", "by", "seeds", "seconds", "F1"]


def from_lingam(name: str, sample: datasets.Dataset, **options: Any) -> Any:
    import lingam

    return getattr(lingam, name)(**options).fit(sample.data).adjacency_matrix_


def from_causal_learn(name: str, sample: datasets.Dataset) -> Any:
    from causallearn.search.ConstraintBased.PC import pc
    from causallearn.search.ScoreBased.GES import ges

    data = sample.data.to_numpy()
    marks = pc(data, show_progress=False).G.graph if name == "pc" else ges(data)["G"].graph
    # -1 at [i, j] is a tail at i.
    return ((marks.T == -1) | ((marks == 1) & (marks.T == 1))).astype(float)


def from_andrey(name: str, sample: datasets.Dataset) -> Any:
    import andrey

    marks = getattr(andrey, name)(sample.data).structure.to_numpy()
    # [i, j] is the mark at i: 1 for a tail, 2 for a head, 3 for a circle.
    return np.where((marks > 1) & (marks.T > 1), np.nan, marks.T == 1)


def hidden_causes() -> pd.DataFrame:
    """Each method on its own sample of 6 variables and 2000 rows."""
    plan = [
        ("RCD", "rcd", datasets.rcd_sample),
        ("BottomUpParceLiNGAM", "bottom_up_parce_lingam", datasets.parce_sample),
    ]
    rows, seeds = [], seeds_for(3)
    for name, short, make in plan:
        methods = {
            "ours": fitter(getattr(tl, name)),
            "lingam": partial(from_lingam, name),
            "andrey": partial(from_andrey, short),
        }
        for by, method in methods.items():
            method(make(50))  # imports are not timed
            rows.append((name, by, seeds, *over_seeds(method, partial(make, 2000), seeds)))
    return pd.DataFrame(rows, columns=COLUMNS)


def ica() -> pd.DataFrame:
    """Random graphs of mean degree 3, the same ten for both libraries."""
    methods = {
        "ours": fitter(tl.ICALiNGAM),
        "lingam": partial(from_lingam, "ICALiNGAM", random_state=0),
    }
    rows = []
    for variables, count in ((10, 500), (30, 1000), (60, 2000)):
        for noise, weights in (("uniform", (0.4, 0.9)), ("laplace", (0.5, 2.0))):
            make = partial(
                datasets.random_graph, variables, count, degree=3, noise=noise, weights=weights
            )
            results = [over_seeds(method, make, seeds_for(10)) for method in methods.values()]
            rows.append((variables, count, noise, *results[0], *results[1]))
    columns = ["variables", "rows", "noise", "ours s", "ours F1", "lingam s", "lingam F1"]
    return pd.DataFrame(rows, columns=columns)


def equivalence_class(variables: int, seed: int) -> datasets.Dataset:
    sample = datasets.random_graph(variables, 2000, weights=(0.3, 0.9), noise="gaussian", seed=seed)
    truth = completed(sample.adjacency_matrix != 0).astype(np.float64)
    return datasets.Dataset(sample.data, tl.CausalGraph(truth, weighted=False))


def equivalence_classes() -> pd.DataFrame:
    """Gaussian RG4 with 50 variables, 2000 rows and weights 0.3 to 0.9, against the true class."""
    rows = []
    for name, seeds in (("pc", seeds_for(3)), ("ges", 1)):
        methods = {
            "ours": fitter(getattr(tl, name.upper())),
            "causal-learn": partial(from_causal_learn, name),
            "andrey": partial(from_andrey, name),
        }
        for by, method in methods.items():
            method(equivalence_class(4, 0))  # imports are not timed
            rows.append(
                (
                    name.upper(),
                    by,
                    seeds,
                    *over_seeds(method, partial(equivalence_class, 50), seeds),
                )
            )
    return pd.DataFrame(rows, columns=COLUMNS)


def ges_variables() -> pd.DataFrame:
    """The same tables with 20 to 200 variables, the same ten seeds for both libraries."""
    methods = [fitter(tl.GES), partial(from_andrey, "ges")]
    for method in methods:
        method(equivalence_class(4, 0))  # imports are not timed
    rows = []
    for variables in (20, 50, 100, 200):
        make = partial(equivalence_class, variables)
        ours, andrey = (over_seeds(method, make, seeds_for(10)) for method in methods)
        rows.append((variables, *ours, *andrey))
    return pd.DataFrame(rows, columns=["variables", "ours s", "ours F1", "andrey s", "andrey F1"])


def marked_pairs() -> pd.DataFrame:
    """The share of twenty seeds in which the pair with a hidden cause is marked."""
    plan = [
        (tl.RCD, "cubed Gaussian", datasets.rcd_sample),
        (tl.BottomUpParceLiNGAM, "uniform", datasets.parce_sample),
        (
            tl.BottomUpParceLiNGAM,
            "exponential",
            partial(datasets.parce_sample, noise="exponential"),
        ),
    ]
    rows = []
    for estimator, noise, make in plan:
        shares = []
        for count in (500, 20_000):
            samples = [make(count, seed=seed) for seed in range(20)]
            pair = np.isnan(samples[0].adjacency_matrix)
            shares.append(
                np.mean(
                    [
                        np.isnan(estimator().fit(s.data).adjacency_matrix_[pair]).all()
                        for s in samples
                    ]
                )
            )
        rows.append((estimator.__name__, noise, *shares))
    return pd.DataFrame(rows, columns=["method", "noise", "500 rows", "20,000 rows"])


BENCHMARKS = {
    run.__name__: run
    for run in (ica, hidden_causes, marked_pairs, equivalence_classes, ges_variables)
}
