"""HSIC, RESIT, CAM-UV and CAM against lingam."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import RandomForestRegressor

import torchlingam as tl
from benchmarks import real
from benchmarks.measure import extra_bytes, over_seeds, seeds_for, timed
from torchlingam import datasets

COLUMNS = ["data", "variables", "rows", "method", "seeds", "seconds", "F1"]


class FreshGam:
    """lingam refits one regressor on different numbers of columns, which LinearGAM refuses."""

    def fit(self, X: Any, y: Any) -> Self:
        import pygam

        self.model = pygam.LinearGAM().fit(X, y)
        return self

    def predict(self, X: Any) -> Any:
        return self.model.predict(X)


def resit(sample: datasets.Dataset) -> Any:
    return tl.RESIT(progress=False).fit(sample.data).adjacency_matrix_


def camuv(sample: datasets.Dataset) -> Any:
    return tl.CAMUV(progress=False).fit(sample.data).adjacency_matrix_


def cam(sample: datasets.Dataset) -> Any:
    return tl.CAM(progress=False).fit(sample.data).adjacency_matrix_


def lingam_resit(sample: datasets.Dataset) -> Any:
    import lingam

    return lingam.RESIT(FreshGam()).fit(sample.data).adjacency_matrix_


def lingam_camuv(sample: datasets.Dataset) -> Any:
    import lingam

    return lingam.CAMUV().fit(sample.data).adjacency_matrix_


def forest() -> RandomForestRegressor:
    return RandomForestRegressor(n_estimators=30, max_depth=4, random_state=0)


def forest_resit(sample: datasets.Dataset) -> Any:
    return tl.RESIT(forest(), progress=False).fit(sample.data).adjacency_matrix_


def lingam_forest_resit(sample: datasets.Dataset) -> Any:
    import lingam

    return lingam.RESIT(forest()).fit(sample.data).adjacency_matrix_


def additive_row(method: Callable[..., Any], variables: int, rows: int, seeds: int) -> list[Any]:
    noise = "gaussian" if method is cam else "uniform"
    make = partial(datasets.random_additive, variables, rows, noise=noise)
    seeds = seeds_for(seeds)
    method(datasets.resit_sample(50))  # imports are not timed
    return [noise, variables, rows, method.__name__, seeds, *over_seeds(method, make, seeds)]


def hsic() -> pd.DataFrame:
    """One test of two columns at 4000 rows."""
    from lingam.hsic import hsic_test_gamma

    x, y = np.random.default_rng(0).normal(size=(2, 4000))
    test = partial(tl.functional.hsic_test, torch.tensor(x), torch.tensor(y))
    results = {
        "ours": timed(lambda: float(test().p_value)),
        "ours, exact": timed(lambda: float(test(method="exact").p_value)),
        "lingam": timed(lambda: hsic_test_gamma(x, y)[1], budget=8),
    }
    rows = [(name, s, s / results["ours"][0], p) for name, (s, p) in results.items()]
    return pd.DataFrame(rows, columns=["method", "seconds", "ratio", "p"])


def hsic_level() -> pd.DataFrame:
    """The share of 1000 independent samples of 500 rows rejected at level 0.05."""
    rng = np.random.default_rng(0)
    draws = {
        "normal": rng.standard_normal,
        "Student 2": partial(rng.standard_t, 2),
        "Poisson 0.5": partial(rng.poisson, 0.5),
    }
    rows = []
    for name, draw in draws.items():
        for columns in (1, 8):
            x, y = (torch.tensor(draw((1000, 500, width))).double() for width in (1, columns))
            tests = [tl.functional.hsic_test(x, y, method=m) for m in ("exact", "low_rank")]
            rows.append(
                [name, columns, *(float((t.p_value < 0.05).double().mean()) for t in tests)]
            )
    return pd.DataFrame(rows, columns=["law", "columns", "exact", "low rank"])


def nonlinear_fits() -> pd.DataFrame:
    """Random additive models of 5 variables and 2000 rows."""
    methods = (resit, lingam_resit, camuv, lingam_camuv)
    return pd.DataFrame([additive_row(method, 5, 2000, 10) for method in methods], columns=COLUMNS)


def forest_fits() -> pd.DataFrame:
    """RESIT with a scikit-learn forest of 30 trees of depth 4, on random additive models."""
    methods = (forest_resit, lingam_forest_resit)
    rows = [additive_row(method, *size, 10) for size in ((5, 300), (5, 1000)) for method in methods]
    return pd.DataFrame(rows, columns=COLUMNS)


def nonlinear_rows() -> pd.DataFrame:
    """Random additive models of 6 variables. Memory is on the first seed."""
    rows = []
    for ours, peer in ((resit, lingam_resit), (camuv, lingam_camuv)):
        extra = extra_bytes(partial(datasets.random_additive, 6, 100_000), ours)
        rows.append(additive_row(ours, 6, 2000, 10))
        rows.append([*additive_row(ours, 6, 100_000, 10), extra / 1e6])
        rows.append(additive_row(peer, 6, 4000, 1))
    return pd.DataFrame(rows, columns=[*COLUMNS, "extra MB"])


def nonlinear_variables() -> pd.DataFrame:
    """Random additive models of many variables."""
    plan = [(resit, 50, 1000), (cam, 200, 1000), (resit, 10, 500), (lingam_resit, 10, 500)]
    return pd.DataFrame([additive_row(*case, 10) for case in plan], columns=COLUMNS)


def tuebingen() -> pd.DataFrame:
    """Weighted accuracy of the order on the Tuebingen cause-effect pairs."""
    if not (folders := real.folders("tuebingen")):
        return pd.DataFrame({"skipped": ["the pairs are not in the folder that --data names"]})
    pairs, truth = real.read(folders[0]).groupby("pair"), pd.read_csv(folders[0] / "truth.csv")
    rows = []
    for estimator in (tl.AutoLiNGAM, tl.RESIT, tl.CAM, tl.DirectLiNGAM):
        orders = [estimator().fit(pairs.get_group(p)[["x", "y"]]).causal_order_ for p in truth.pair]
        right = np.array(["xy"[order[0]] for order in orders]) == truth["from"]
        rows.append((estimator.__name__, len(truth), np.average(right, weights=truth.weight)))
    return pd.DataFrame(rows, columns=["method", "pairs", "weighted accuracy"])


BENCHMARKS = {
    run.__name__: run
    for run in (
        hsic,
        hsic_level,
        nonlinear_fits,
        forest_fits,
        nonlinear_rows,
        nonlinear_variables,
        tuebingen,
    )
}
