"""Effects and counterfactuals, against a simulator's own and against dowhy.gcm."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

import torchlingam as tl
from benchmarks.default_accuracy import seeds
from benchmarks.measure import timed
from benchmarks.simulations import holed
from torchlingam import datasets
from torchlingam.edges import Array


def clinic(noise: Array, dose: float | None = None) -> pd.DataFrame:
    X = pd.DataFrame({"age": 2 * noise[0]})
    X["dose"] = 2 + np.sin(X.age) + 1.5 * noise[1] if dose is None else dose
    X["relief"] = 4 * np.tanh(X.dose - 2) + noise[2]
    X["pain"] = 0.5 * X.age**2 - X.relief + 0.25 * X.dose**2 + noise[3]
    return X


def _noise(seed: int, rows: int) -> Array:
    return np.random.default_rng(seed).uniform(-1, 1, (4, rows))


def _linear_coverage(name: str, weights: tuple[float, float], gaps: float) -> list[Any]:
    zero, other = [], []
    for seed in seeds(200):
        sample = datasets.random_graph(6, 1000, degree=2, weights=weights, seed=seed)
        X = holed(sample.data, gaps, seed)
        model, totals = tl.AutoLiNGAM().fit(X), np.linalg.inv(np.eye(6) - sample.adjacency_matrix)
        effect, cause = np.argwhere(sample.adjacency_matrix)[seed % 6]
        pairs = [(effect, cause), np.random.default_rng(seed).permutation(6)[:2]]
        for i, j in pairs:
            found, true = model.effect(X, f"x{j}", f"x{i}"), totals[i, j].round(12)
            (other if true else zero).append(found.lower <= true <= found.upper)
    return [name, np.mean(zero + other), np.mean(zero), np.mean(other)]


def effect_coverage() -> pd.DataFrame:
    """95% intervals on the default's own graph, in 200 tables of 1000 rows. A linear table is
    asked about one edge's ends and one random pair."""
    rows = [
        _linear_coverage("linear", (0.3, 1.0), 0),
        _linear_coverage("faint, 0.02 to 0.2", (0.02, 0.2), 0),
        _linear_coverage("30% gaps", (0.3, 1.0), 0.3),
    ]
    true, covered = (clinic(_noise(0, 1), 3).pain - clinic(_noise(0, 1), 1).pain).item(), []
    for seed in seeds(200):
        X = clinic(_noise(seed, 1000))
        found = tl.AutoLiNGAM().fit(X).effect(X, "dose", "pain", (1, 3))
        covered.append(found.lower <= true <= found.upper)
    rows.append(["curved", np.mean(covered), np.nan, np.mean(covered)])
    return pd.DataFrame(rows, columns=["table", "all", "zero effects", "others"])


def counterfactuals() -> pd.DataFrame:
    """The rms error of each row's pain at a dose of 3, in its standard deviations. 5000 rows."""
    rows = []
    for estimator in (tl.AutoLiNGAM, tl.RESIT, tl.CAM):
        errors = []
        for noise in (_noise(seed, 5000) for seed in seeds(10)):
            X = clinic(noise)
            found = estimator().fit(X).structural_model_.counterfactual(X, {"dose": 3.0})
            errors.append(np.sqrt(((found - clinic(noise, 3.0)).pain ** 2).mean()) / X.pain.std())
        rows.append((estimator.__name__, np.mean(errors), np.max(errors)))
    return pd.DataFrame(rows, columns=["estimator", "mean", "worst of ten"])


def weight_coverage() -> pd.DataFrame:
    """95% intervals of `summary`, for the true edges found in 200 tables of 6 by 1000."""
    rows = []
    for gaps in (0, 0.3):
        covered = []
        for seed in seeds(200):
            sample = datasets.random_graph(6, 1000, degree=2, weights=(0.3, 1.0), seed=seed)
            X, truth = holed(sample.data, gaps, seed), sample.graph.edges()
            found = truth.merge(tl.AutoLiNGAM().fit(X).summary(X), on=["cause", "effect"])
            covered += found.weight_x.between(found.lower, found.upper).tolist()
        rows.append((gaps, len(covered), np.mean(covered)))
    return pd.DataFrame(rows, columns=["gaps", "edges", "covered"])


def _ours(sample: datasets.Dataset, cause: str) -> Any:
    scm = tl.AutoLiNGAM(progress=False).fit(sample.data, graph=sample.graph).structural_model_
    return scm.counterfactual(sample.data, {cause: 1.0})


def _gcm(sample: datasets.Dataset, cause: str, curved: bool) -> Any:
    from dowhy import gcm

    gcm.config.disable_progress_bars()
    model = gcm.InvertibleStructuralCausalModel(graph := sample.graph.to_networkx())
    for node in graph:
        regressor = LinearRegression()
        if curved:
            regressor = make_pipeline(SplineTransformer(extrapolation="linear"), regressor)
        mechanism = gcm.AdditiveNoiseModel(gcm.ml.SklearnRegressionModel(regressor))
        model.set_causal_mechanism(
            node, mechanism if graph.pred[node] else gcm.EmpiricalDistribution()
        )
    gcm.fit(model, sample.data)
    return gcm.counterfactual_samples(model, {cause: lambda _: 1.0}, sample.data)


def versus_gcm() -> pd.DataFrame:
    """A fit of the true graph, and every row's counterfactual."""
    rows = []
    for make in (datasets.random_graph, datasets.random_additive):
        for variables, count in ((20, 5000), (100, 5000), (20, 100_000)):
            sample, curved = make(variables, count), make is datasets.random_additive
            cause = sample.graph.names[int((sample.adjacency_matrix != 0).sum(0).argmax())]
            ours, found = timed(_ours, sample, cause)
            _gcm(sample, cause, curved)  # its first call pays for imports
            theirs, peer = timed(_gcm, sample, cause, curved)
            apart = ((found - peer) / sample.data.std()).pow(2).mean().max() ** 0.5
            rows.append((curved, variables, count, ours, theirs, theirs / ours, apart))
    columns = ["curved", "variables", "rows", "s", "gcm s", "ratio", "most apart, rms"]
    return pd.DataFrame(rows, columns=columns)


def model_cost() -> pd.DataFrame:
    """The first use of `structural_model_`, after a fit of 2000 variables by 5000 rows."""
    fit, model = timed(tl.AutoLiNGAM(progress=False).fit, datasets.random_graph(2000).data)
    build = timed(partial(getattr, model, "structural_model_"), budget=0)[0]
    return pd.DataFrame([(fit, build, build / fit)], columns=["fit s", "model s", "share"])


BENCHMARKS = {
    run.__name__: run
    for run in (effect_coverage, weight_coverage, counterfactuals, versus_gcm, model_cost)
}
