"""Whether the intervals of `effect` hold, in the cases that applied work brings."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import torchlingam as tl
from benchmarks import real
from benchmarks.default_accuracy import seeds

Case = Callable[[np.random.Generator], tuple[Any, float]]


def _tiered(X: pd.DataFrame, *later: str) -> tl.AutoLiNGAM:
    tiers = [[name for name in X if name not in later], *([name] for name in later)]
    return tl.AutoLiNGAM(prior_knowledge=tl.PriorKnowledge(tiers=tiers)).fit(X)


def _coins(rng: np.random.Generator, log_odds: Any) -> Any:
    return 1.0 * (rng.random(len(log_odds)) < expit(log_odds))


def faint_confounders(rng: np.random.Generator) -> tuple[Any, float]:
    X = pd.DataFrame(rng.normal(size=(500, 10))).add_prefix("z")
    total = X.sum(axis=1)
    X["t"] = _coins(rng, 0.2 * total)
    X["y"] = X.t + 0.5 * total + rng.laplace(size=500)
    return _tiered(X, "t", "y").effect(X, "t", "y"), 1


def curved_confounders(rng: np.random.Generator) -> tuple[Any, float]:
    X = pd.DataFrame(rng.normal(size=(1000, 2)), columns=["a", "b"])
    X["t"] = np.sin(2 * X.a) + np.abs(X.b) + rng.normal(size=1000)
    X["y"] = X.t + 2 * np.sin(2 * X.a) + X.b**2 + rng.normal(size=1000)
    return _tiered(X, "t", "y").effect(X, "t", "y"), 1


def differs_by_category(rng: np.random.Generator) -> tuple[Any, float]:
    level = rng.integers(3, size=1000)
    X = pd.DataFrame({"kind": np.array(list("abc"))[level], "t": _coins(rng, 2.0 * (level - 1))})
    X["y"] = 3 * X.t * (level == 1) + level + rng.normal(size=1000)
    return _tiered(X, "t", "y").effect(X, "t", "y"), 1


def clustered_rows(rng: np.random.Generator) -> tuple[Any, float]:
    own, noise = rng.normal(size=(2, 40)).repeat(25, 1), rng.normal(size=(2, 1000))
    X = pd.DataFrame({"t": own[0] + noise[0]})
    X["y"] = X.t + own[1] + noise[1]
    return _tiered(X, "y").effect(X, "t", "y"), 1


def groups_with_own_slopes(rng: np.random.Generator) -> tuple[Any, float]:
    X = pd.DataFrame({"site": rng.integers(100, size=1500), "t": rng.normal(size=1500)})
    X["y"] = rng.normal(1, 0.7, 100)[X.site] * X.t + rng.normal(size=1500)
    return tl.AutoLiNGAM().fit(X, groups="site", graph=[("t", "y")]).effect(X, "t", "y"), 1


def count_outcome(rng: np.random.Generator) -> tuple[Any, float]:
    X = pd.DataFrame({"z": rng.normal(size=1000)})
    X["t"] = _coins(rng, X.z)
    X["y"] = rng.poisson(rng.gamma(2, np.exp(1 + 0.5 * X.z + 0.5 * X.t) / 2))
    return _tiered(X, "t", "y").effect(X, "t", "y"), np.exp(1.125) * np.expm1(0.5)


def mediator(rng: np.random.Generator) -> tuple[Any, float]:
    z, *noise = rng.laplace(size=(4, 1000))
    X = pd.DataFrame({"z": z, "t": 0.5 * z + noise[0]})
    X["m"] = 0.6 * X.t + 0.5 * z + noise[1]
    X["y"] = 0.3 * X.t + 0.5 * X.m + z + noise[2]
    return _tiered(X, "t", "m", "y").effect(X, "t", "y", through="m").indirect, 0.3


def instrument(rng: np.random.Generator) -> tuple[Any, float]:
    z, hidden, *noise = rng.normal(size=(4, 1000))
    X = pd.DataFrame({"z": z, "t": 0.5 * z + hidden + noise[0]})
    X["y"] = X.t + hidden + noise[1]
    graph = tl.CausalGraph.from_edges([("z", "t"), ("t", "y")], confounded=[("t", "y")])
    return tl.AutoLiNGAM().fit(X, graph=graph).effect(X, "t", "y"), 1


def faint_lag(rng: np.random.Generator) -> tuple[Any, float]:
    rows, step = rng.laplace(size=(550, 2)), np.array([[0.7, 0.0], [0.06, 0.7]])
    for now in range(1, len(rows)):
        rows[now] += step @ rows[now - 1]
    found = tl.VARLiNGAM(lags=2).fit(rows[50:]).effect(rows[50:], 0, 1, lag=3)
    return found, np.linalg.matrix_power(step, 3)[1, 0]


CASES: list[Case] = [
    faint_confounders,
    curved_confounders,
    differs_by_category,
    clustered_rows,
    groups_with_own_slopes,
    count_outcome,
    mediator,
    instrument,
    faint_lag,
]


def applied_coverage() -> pd.DataFrame:
    """The share of 95% intervals that hold the truth, in 200 tables each."""
    rows = []
    for case in CASES:
        runs = [case(np.random.default_rng(seed)) for seed in seeds(200)]
        covered = np.mean([found.lower <= true <= found.upper for found, true in runs])
        bias = np.mean([found.estimate / true - 1 for found, true in runs])
        rows.append((case.__name__.replace("_", " "), covered, bias))
    return pd.DataFrame(rows, columns=["case", "covered", "relative bias"])


def trials() -> pd.DataFrame:
    """Randomised contrasts in the public tables. A clear one is over three standard errors."""
    rows = []
    for path in real.folders("tiers_*/trial.json"):
        X, tiers = real.read(path.parent), pd.read_csv(path.parent / "tiers.csv")
        known = tl.PriorKnowledge(tiers=tiers.groupby("tier").variable.agg(list).tolist())
        for prior in (None, known):
            model = tl.AutoLiNGAM(prior_knowledge=prior).fit(X)
            for trial in json.loads(path.read_text()):
                found = model.effect(X, trial["cause"], trial["outcome"], trial["values"])
                plain, error = trial["contrast"], trial["error"]
                near, clear = abs(found.estimate - plain) < 2 * error, abs(plain) > 3 * error
                excludes = found.lower * plain > 0 and found.upper * plain > 0
                point = found.lower == found.upper
                rows.append((bool(prior), 1, point, clear, clear and near, clear and excludes))
    names = ["tiers", "contrasts", "points", "clear", "within two errors", "exclude zero"]
    return pd.DataFrame(rows, columns=names).groupby("tiers", as_index=False).sum()


def textbook_effects() -> pd.DataFrame:
    """NHEFS (Hernan and Robins) and NSW with CPS controls (Dehejia and Wahba), from causaldata."""
    import statsmodels.formula.api as statsmodels
    from causaldata import cps_mixtape, nhefs_complete, nsw_mixtape
    from dowhy import CausalModel

    habits = ["sex", "race", "age", "education", "smokeintensity", "smokeyrs", "exercise", "active"]
    smokers = nhefs_complete.load_pandas().data[[*habits, "wt71", "qsmk", "wt82_71"]].astype(float)
    trained = nsw_mixtape.load_pandas().data.query("treat == 1")
    workers = pd.concat([trained, cps_mixtape.load_pandas().data], ignore_index=True)
    workers, rows = workers.drop(columns="data_id").astype(float), []
    for X, cause, outcome in ((smokers, "qsmk", "wt82_71"), (workers, "treat", "re78")):
        found = _tiered(X, cause, outcome).effect(X, cause, outcome)
        rows.append((outcome, "with tiers", found.estimate, found.lower, found.upper))
        others = [name for name in X if name not in (cause, outcome)]
        edges = [(name, end) for name in others for end in (cause, outcome)] + [(cause, outcome)]
        model = tl.AutoLiNGAM().fit(X, graph=edges)
        found = model.effect(X, cause, outcome)
        rows.append((outcome, "given graph", found.estimate, found.lower, found.upper))
        peer = statsmodels.ols(f"{outcome} ~ {' + '.join([cause, *others])}", X).fit()
        rows.append((outcome, "statsmodels", peer.params[cause], *peer.conf_int().loc[cause]))
        asked = CausalModel(X.astype({cause: bool}), cause, outcome, common_causes=others)
        units = "ate" if found.overlap == 1 else "att"
        weighted = asked.estimate_effect(
            asked.identify_effect(), "backdoor.propensity_score_weighting", target_units=units
        )
        rows.append((outcome, "DoWhy, weighting", weighted.value, np.nan, np.nan))
    return pd.DataFrame(rows, columns=["outcome", "method", "estimate", "lower", "upper"])


BENCHMARKS = {run.__name__: run for run in (applied_coverage, trials, textbook_effects)}
