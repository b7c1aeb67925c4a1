"""Whether the default's `forward` holds on public tables with tiers, and the fit of its weights."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, partial
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import torchlingam as tl
from benchmarks import real
from benchmarks.measure import seeds_for, timed
from benchmarks.simulations import KINDS, half_categorical, holed, of_kind, recorded
from torchlingam.edges import Array, Kind
from torchlingam.estimators.default import auto_lingam
from torchlingam.estimators.default import selection as selecting
from torchlingam.search.arrows import Evidence
from torchlingam.table.as_it_comes import Reading
from torchlingam.tuning import ArrowWeights

_FOLDS = 6
# scikit-learn's C, for edges that are listed both ways. The signs are shrunk, as they must hold on
# tables that are unlike these.
_SIGN_C, _SYMPTOM_C = 0.1, 30
# To trust the margins of a real table costs more than to doubt those of a simulation.
_REAL_WEIGHT = 25
_SHAPES = ((3, 2000), (4, 500), (6, 3000), (10, 300), (10, 1000), (20, 1000))


class Case(NamedTuple):
    evidence: Evidence
    right: Array  # for each edge: 1 if it points forward, -1 if back, and 0 if that is not known


def tiered() -> Iterator[tuple[pd.DataFrame, pd.Series]]:
    """With the columns shuffled and renamed."""
    for seed, folder in enumerate(real.folders("tiers_*")):
        data = real.read(folder).sample(frac=1, axis=1, random_state=seed)
        tiers = pd.read_csv(folder / "tiers.csv").set_index("variable").tier[data.columns]
        names = [f"x{number}" for number in range(len(tiers))]
        yield data.set_axis(names, axis=1), tiers.set_axis(names)


def _simulated() -> Iterator[tuple[Any, Array]]:
    for seed, shape in enumerate(2 * _SHAPES):
        for number, kind in enumerate(KINDS):
            yield of_kind(kind, *shape, 100 * seed + number)
        for kind, digits in (("linear", 1), ("half Gaussian", 2), ("curves", 1), ("spreads", 2)):
            values, weights = of_kind(kind, *shape, 100 * seed + 20 + digits)
            yield values.round(digits), weights
        values, weights = of_kind("linear", *shape, 100 * seed + 30)
        yield holed(pd.DataFrame(values).add_prefix("x"), 0.1, seed), weights
        for number in range(2):
            yield half_categorical(*shape, 100 * seed + 40 + number)
        for number in range(4):
            yield recorded(*shape, 100 * seed + 50 + number)


def _case(data: Any, steps: Array) -> Case:
    """`steps[effect, cause]` is positive where that is the true order."""
    model = tl.AutoLiNGAM()
    table = model._read_as_it_comes(data, Reading())
    with mock.patch.object(selecting, "ARROW_WEIGHTS", ArrowWeights(least_chance=0)):
        selection = model._discover(table, model._constraints_on(table))[1].selection
    columns = np.array([int(name[1:]) for name in table.names])
    ends = columns[selection.found.child], columns[selection.found.parent]
    return Case(selection.evidence, np.sign(steps[ends]))


@cache
def _cases() -> tuple[list[Case], list[Case]]:
    public = [_case(X, np.subtract.outer(*[tiers.to_numpy()] * 2)) for X, tiers in tiered()]
    return public, [_case(X, 1.0 * (B != 0) - (B != 0).T) for X, B in _simulated()]


def _slopes(cases: Sequence[Case], features: Callable[[Evidence], Array], C: float) -> Array:
    X = np.vstack([features(case.evidence)[case.right != 0] for case in cases])
    y = np.concatenate([case.right[case.right != 0] for case in cases])
    return LogisticRegression(C=C, fit_intercept=False).fit([*X, *-X], [*y, *-y]).coef_[0]


def fitted(public: Sequence[Case], simulated: Sequence[Case]) -> ArrowWeights:
    symptoms = np.array([case.evidence.symptoms for case in (*public, *simulated)])
    is_real, spreads = np.arange(len(symptoms)) < len(public), symptoms.std(0)
    regime = LogisticRegression(C=_SYMPTOM_C, max_iter=1000)
    regime.fit(symptoms / spreads, is_real, np.where(is_real, _REAL_WEIGHT, 1))
    misfits = regime.predict(symptoms / spreads)[len(public) :]
    obeying = [case for case, misfit in zip(simulated, misfits, strict=True) if not misfit]
    return ArrowWeights(
        float(_slopes(obeying, lambda own: own.margins[:, None], 1)[0]),
        tuple(_slopes(public, lambda own: own.signs, _SIGN_C).tolist()),
        tuple((regime.coef_[0] / spreads).tolist()),
        float(regime.intercept_[0]),
    )


def arrow_weights() -> pd.DataFrame:
    """The weights for `tuning.ArrowWeights`, from all the tables."""
    weights = vars(fitted(*_cases())) if real.folders("tiers_*") else {}
    return pd.DataFrame([(name, np.round(own, 2)) for name, own in weights.items()])


def _expert(tiers: pd.Series, reliability: float, seed: int) -> Callable[[str, str], float | None]:
    rng = np.random.default_rng(seed)

    def expert(first: str, second: str) -> float | None:
        if tiers[first] == tiers[second]:
            return None
        says_first = (tiers[first] < tiers[second]) == (rng.random() < reliability)
        return reliability if says_first else 1 - reliability

    return expert


def _scored(edges: pd.DataFrame) -> list[float]:
    """The calibration error is a mean over five bins of equal size."""
    ranked, directed = edges.sort_values("forward"), edges[edges.kind == "directed"]
    bins = ranked.groupby(np.arange(len(ranked)) * 5 // len(ranked))
    error = (bins.forward.mean() - bins.right.mean()).abs().mean()
    return [
        len(edges),
        edges.right.mean(),
        len(directed) / len(edges),
        directed.right.mean(),
        error,
    ]


def _summary(found: list[pd.DataFrame], by: str) -> pd.DataFrame:
    if not found:
        return pd.DataFrame({"skipped": ["there is no --data"]})
    rows = [(name, *_scored(own)) for name, own in pd.concat(found).groupby(by, sort=False)]
    names = [by, "edges", "forward", "directed", "of those, right", "calibration error"]
    return pd.DataFrame(rows, columns=names)


def real_arrows() -> pd.DataFrame:
    """Edges between tiers. Each table is fitted with weights from the other five sixths."""
    if not real.folders("tiers_*"):
        return _summary([], "questions")
    (public, simulated), found = _cases(), []
    folds = [
        fitted([case for at, case in enumerate(public) if at % _FOLDS != fold], simulated)
        for fold in range(_FOLDS)
    ]
    plans = {"none": (0, 1), "half, true": (0.5, 1), "all, true": (1, 1), "all, 85%": (1, 0.85)}
    for number, (X, tiers) in enumerate(tiered()):
        for name, (share, reliability) in plans.items():
            expert, most = _expert(tiers, reliability, number), round(share * len(tiers))
            with mock.patch.object(selecting, "ARROW_WEIGHTS", folds[number % _FOLDS]):
                edges = tl.AutoLiNGAM(expert=expert, max_questions=most).fit(X).graph_.edges()
            steps = tiers[edges.effect].to_numpy() - tiers[edges.cause].to_numpy()
            found.append(edges.assign(right=steps > 0, questions=name)[steps != 0])
    return _summary(found, "questions")


def _altered(X: pd.DataFrame, rng: np.random.Generator) -> Iterator[tuple[str, Any, Any]]:
    numbers = X.select_dtypes("number").loc[:, lambda own: own.nunique() > 10]
    yield "as they are", X, None
    yield "four random groups", X, rng.integers(4, size=len(X))
    yield "a fifth missing", X.mask(rng.random(X.shape) < 0.2), None
    yield "150 rows", X.sample(min(150, len(X)), random_state=rng), None
    noise = 0.02 * numbers.std().to_numpy() * rng.normal(size=numbers.shape)
    yield "jittered", X.assign(**(numbers + noise)), None


def altered_arrows() -> pd.DataFrame:
    """The same tables, changed in ways that hide a misfit; with the default weights."""
    found = []
    for seed, (X, tiers) in enumerate(tiered()):
        for name, table, groups in _altered(X, np.random.default_rng(100 + seed)):
            edges = (
                tl.AutoLiNGAM().fit(table, groups=groups).graph_.edges().dropna(subset="forward")
            )
            steps = tiers[edges.effect].to_numpy() - tiers[edges.cause].to_numpy()
            found.append(edges.assign(right=steps > 0, table=name)[steps != 0])
    return _summary(found, "table")


def decided_arrows() -> pd.DataFrame:
    """Of the true edges of 10 variables by 1000 rows, where the model holds; ten seeds."""
    makers = {kind: partial(of_kind, kind) for kind in ("linear", "curves", "spreads")}
    rows = []
    for name, make in (makers | {"categories": half_categorical}).items():
        counts = np.zeros(3)
        for seed in range(10_000, 10_000 + seeds_for(10)):
            data, truth = make(10, 1000, seed)
            directed, true = tl.AutoLiNGAM().fit(data).graph_.mask(Kind.DIRECTED), truth != 0
            counts += true.sum(), (directed & (true | true.T)).sum(), (directed & true).sum()
        rows.append((name, counts[1] / counts[0], counts[2] / counts[1]))
    return pd.DataFrame(rows, columns=["table", "directed", "of those, right"])


def gaps_or_dropping() -> pd.DataFrame:
    """F1 at 8 variables by 1000 rows with gaps at random, and on the complete rows; ten seeds."""
    rows = []
    for kind, share in itertools.product(("linear", "curves", "spreads", "warps"), (0.02, 0.1)):
        scores = []
        for seed in range(seeds_for(10)):
            values, truth = of_kind(kind, 8, 1000, seed)
            X = pd.DataFrame(values).mask(np.random.default_rng(seed).random(values.shape) < share)
            graphs = [tl.AutoLiNGAM().fit(own).graph_ for own in (X, X.dropna())]
            scores.append([tl.metrics.f1(graph, truth) for graph in graphs])
        rows.append((kind, share, *np.mean(scores, 0)))
    return pd.DataFrame(rows, columns=["table", "gaps", "F1", "F1 of complete rows"])


def arrow_time() -> pd.DataFrame:
    """The share of a fit that goes on `forward` and `edge_probabilities_`."""
    parts = {
        selecting: ("arrow_evidence", "joined_chances", "heed_moved_edges_", "scale_stand_ins"),
        auto_lingam: ("with_answers", "edge_probabilities"),
    }
    rows, spent = [], []

    def watched(part: Callable[..., Any], *arguments: Any) -> Any:
        seconds, result = timed(part, *arguments, budget=0)
        spent.append(seconds)
        return result

    with ExitStack() as patches:
        for module, name in [(owner, name) for owner in parts for name in parts[owner]]:
            own = partial(watched, getattr(module, name))
            patches.enter_context(mock.patch.object(module, name, own))
        for kind, *shape in (("linear", 10, 1000), ("linear", 100, 5000), ("curves", 30, 2000)):
            spent.clear()
            seconds = timed(tl.AutoLiNGAM().fit, of_kind(kind, *shape, 0)[0])[0]
            by_fit = np.reshape(spent, (-1, sum(map(len, parts.values())))).sum(1)
            rows.append((kind, *shape, np.median(by_fit) / seconds))
    return pd.DataFrame(rows, columns=["table", "variables", "rows", "share"])


BENCHMARKS = {
    run.__name__: run
    for run in (
        real_arrows,
        altered_arrows,
        arrow_weights,
        decided_arrows,
        gaps_or_dropping,
        arrow_time,
    )
}
