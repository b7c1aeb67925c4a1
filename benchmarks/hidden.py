"""The default where there are hidden causes or loops."""

import contextlib
import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import torchlingam as tl
from benchmarks import real
from benchmarks.measure import seeds_for, timed
from benchmarks.simulations import NOISES, standard
from torchlingam.dag import Mask, reachable
from torchlingam.datasets.dataset import signed_uniform
from torchlingam.datasets.random_graphs import random_pairs, weighted_dag
from torchlingam.edges import Array, Kind
from torchlingam.search.joined import stand_in_signs
from torchlingam.tuning import TUNING

# Factors; hidden causes of a pair with no edge, and with one; loops of two, and longer.
KINDS: dict[str, dict[str, Any]] = {
    "nothing hidden": {},
    "three factors": {"factors": 3},
    "six hidden pairs": {"pairs": 6},
    "six confounded edges": {"bows": 6},
    "five loops of two": {"returns": 5},
    "three longer loops": {"loops": 3},
    "all together": {"factors": 2, "pairs": 3, "returns": 2},
    "curves": {"curved": True},
    "curves and factors": {"curved": True, "factors": 3},
}


class Truth(NamedTuple):
    data: Array
    weights: Array
    shared: Mask

    def effect(self, cause: int, outcome: int) -> float:
        inverse = np.linalg.inv(np.eye(len(self.weights)) - self.weights)
        return float(inverse[outcome, cause] / inverse[cause, cause])


def simulate(
    variables: int = 30,
    rows: int = 2000,
    seed: int = 0,
    *,
    factors: int = 0,
    pairs: int = 0,
    bows: int = 0,
    returns: int = 0,
    loops: int = 0,
    curved: bool = False,
    triples: int = 0,
    faint: int = 0,
    local: tuple[int, ...] = (),
    batches: int = 0,
    least: float = 0.3,
) -> Truth:
    rng = np.random.default_rng(seed)
    weights = weighted_dag(rng, random_pairs(rng, variables, 3), variables, (least, 0.7))
    edges, shared = weights != 0, np.zeros(weights.shape, bool)

    def noise() -> Array:
        return standard(NOISES[rng.choice(["Laplace", "uniform", "exponential"])](rng, rows))

    def some(cells: Mask, count: int) -> Iterator[Any]:
        """Pairs with no variable in common."""
        for _ in range(count):
            yield (pair := rng.choice(np.argwhere(cells)))
            cells = cells.copy()
            cells[pair] = cells[:, pair] = False

    shocks = np.stack([noise() for _ in range(variables)]) * rng.uniform(0.6, 1, (variables, 1))
    for _ in range(factors):
        loadings = signed_uniform(rng, (0.3, 0.9), variables) * (rng.random(variables) < 0.6)
        shocks += np.outer(loadings, noise())
    for pair in (*some(np.tril(~edges & ~edges.T, -1), pairs), *some(edges, bows)):
        shocks[pair] += np.outer(signed_uniform(rng, (0.5, 1), 2), noise())
        shared[pair, pair[::-1]] = True
    narrow = [(count, (0.5, 1)) for count in (*triples * [3], *local)]
    for count, size in narrow + faint * [(variables // 3, (0.15, 0.4))]:
        moved = rng.choice(variables, count, replace=False)
        shocks[moved] += np.outer(signed_uniform(rng, size, count), noise())
    for effect, cause in (*some(edges, returns), *some(reachable(edges) & ~edges, loops)):
        weights[cause, effect] = signed_uniform(rng, (0.3, 0.6), 1)[0]
    values = np.linalg.solve(np.eye(variables) - weights, shocks)
    bends = (rng.random(weights.shape) < 0.5) & curved
    for _ in range(variables * curved):  # as many passes as the longest path
        values = shocks + (weights * ~bends) @ values + (weights * bends) @ (2 * np.sin(values))
    if batches:
        shifts = 0.6 * values.std(1, keepdims=True) * rng.normal(size=(variables, batches))
        values += shifts[:, rng.integers(batches, size=rows)]
    return Truth(values.T, weights, shared)


def with_experiments(
    targets: list[list[int]], seed: int, rows: int = 4000
) -> tuple[pd.DataFrame, dict[str, Any], Array]:
    """Twelve variables and a factor, in a group for each list of those that are set.

    With what `fit` must be told, and the weights.
    """
    rng, size, parts = np.random.default_rng(seed), rows // len(targets), []
    weights = tl.datasets.random_graph(12, 10, weights=(0.3, 0.7), seed=seed).adjacency_matrix
    loadings = signed_uniform(rng, (0.5, 1), 12)
    for own in targets:
        cut = weights.copy()
        noise = 0.7 * (rng.laplace(size=(size, 12)) + rng.laplace(size=(size, 1)) * loadings)
        cut[own], noise[:, own] = 0, 2 + rng.normal(size=(size, len(own)))
        parts.append(noise @ np.linalg.inv(np.eye(12) - cut).T)
    table = pd.DataFrame(np.vstack(parts)).add_prefix("x")
    named = {group: [f"x{v}" for v in own] for group, own in enumerate(targets) if own}
    return table, {"groups": np.arange(len(table)) // size, "interventions": named}, weights


def _f1(found: Mask, true: Mask) -> float:
    return float(2 * (found & true).sum() / max(found.sum() + true.sum(), 1))


def _fit(data: Any, **options: Any) -> Any:
    return tl.AutoLiNGAM(progress=False, **options).fit(data)


def hidden_and_loops() -> pd.DataFrame:
    """Means over ten tables of 30 by 2000. `without` is the fit that assumes neither."""
    rows, _ = [], _fit(simulate(curved=True).data)  # imports are not timed
    for kind, options in KINDS.items():
        for truth in (simulate(seed=seed, **options) for seed in range(seeds_for(10))):
            seconds, model = timed(_fit, truth.data, budget=0.1)
            plain_seconds, plain = timed(
                partial(_fit, truth.data, hidden=False, loops=False), budget=0.1
            )
            marked = model.graph_.mask(Kind.CONFOUNDED)
            figures = {
                "F1": _f1(model.graph_.parents(), truth.weights != 0),
                "without": _f1(plain.graph_.parents(), truth.weights != 0),
                "factors": model.hidden_factors_.shape[1],
                "true pairs": (marked & truth.shared).sum() / 2,
                "false pairs": (marked & ~truth.shared).sum() / 2,
                "time ratio": seconds / plain_seconds,
            }
            rows.append({"kind": kind} | figures)
    return pd.DataFrame(rows).groupby("kind", sort=False, as_index=False).mean()


def factors_and_rows() -> pd.DataFrame:
    """Mean F1 over six tables, of 30 variables unless stated. They were in view."""
    kinds: dict[str, Any] = {
        "three factors": {"factors": 3},
        "four batches": {"batches": 4},
        "two faint": {"faint": 2},
        "one among 12": {"factors": 1, "variables": 12},
        "two among 20, with curves": {"factors": 2, "variables": 20, "curved": True},
    }
    rows = []
    for (kind, options), count in itertools.product(kinds.items(), (2000, 20_000)):
        tables = [simulate(rows=count, seed=100 + seed, **options) for seed in range(seeds_for(6))]
        scores = [_f1(_fit(own.data).graph_.parents(), own.weights != 0) for own in tables]
        rows.append((kind, count, np.mean(scores), min(scores)))
    return pd.DataFrame(rows, columns=["kind", "rows", "F1", "least"])


def wide_factors() -> pd.DataFrame:
    """Means over five tables with four factors; and `riboflavin`, which has no true graph."""
    rows = []
    for shape in ((310, 500), (1000, 1000)):
        for truth in (simulate(*shape, 200 + seed, factors=4) for seed in range(seeds_for(5))):
            seconds, model = timed(_fit, truth.data, budget=0)
            score = _f1(model.graph_.parents(), truth.weights != 0)
            rows.append((*shape, seconds, model.hidden_factors_.shape[1], score))
    for data in map(real.read, real.folders("riboflavin")):
        seconds, model = timed(_fit, data, budget=0)
        rows.append((*data.shape[::-1], seconds, model.hidden_factors_.shape[1], np.nan))
    table = pd.DataFrame(rows, columns=["variables", "rows", "seconds", "factors", "F1"])
    return table.groupby(["variables", "rows"], as_index=False).mean()


def many_factors() -> pd.DataFrame:
    """Means over three tables."""
    rows = []
    for *shape, count in ((40, 2000, 6), (100, 1000, 12), (400, 500, 16), (30, 5000, 12)):
        for truth in (simulate(*shape, 300 + seed, factors=count) for seed in range(seeds_for(3))):
            seconds, model = timed(_fit, truth.data, budget=0)
            sure, true = model.edge_probabilities_ > 0.9, truth.weights != 0
            found = model.hidden_factors_.shape[1], _f1(model.graph_.parents(), true)
            rows.append((*shape, count, seconds, *found, sure.sum(), (sure & ~true).sum()))
    keys = ["variables", "rows", "factors"]
    table = pd.DataFrame(rows, columns=[*keys, "seconds", "found", "F1", "over 0.9", "false"])
    return table.groupby(keys, sort=False, as_index=False).mean()


def local_factors() -> pd.DataFrame:
    """Factors that each move a few variables of many. Means over five tables."""
    rows = []
    for *shape, count, moved in (
        (100, 2000, 1, 4),
        (100, 2000, 1, 6),
        (200, 500, 1, 8),
        (300, 2000, 8, 6),
        (2000, 3000, 3, 10),
    ):
        for seed in range(seeds_for(5)):
            truth = simulate(*shape, 400 + seed, local=count * (moved,))
            seconds, model = timed(_fit, truth.data, budget=0)
            absent, found = truth.weights == 0, model.hidden_factors_.shape[1]
            false = [
                (own & absent).sum()
                for own in (model.graph_.parents(), model.edge_probabilities_ > 0.9)
            ]
            rows.append((*shape, count, moved, seconds, found, *false))
    keys = ["variables", "rows", "factors", "each moves"]
    table = pd.DataFrame(rows, columns=[*keys, "seconds", "found", "false edges", "over 0.9"])
    return table.groupby(keys, sort=False, as_index=False).mean()


def factors_and_experiments() -> pd.DataFrame:
    """Means over ten tables of 12 by 4000, with one factor and a control group."""
    designs = {
        "four variables set": [[v] for v in range(4)],
        "each variable set": [[v] for v in range(12)],
        "overlapping pairs set": [[0, 1], [1, 2], [2, 3]],
    }
    rows = []
    for (design, targets), seed in itertools.product(designs.items(), range(seeds_for(10))):
        table, options, weights = with_experiments([[], *targets], 1000 + seed)
        model = tl.AutoLiNGAM(progress=False).fit(table, **options)
        wrong = ((model.edge_probabilities_ > 0.9) & (weights == 0)).sum()
        rows.append((design, _f1(model.graph_.parents(), weights != 0), wrong))
    table = pd.DataFrame(rows, columns=["design", "F1", "false edges over 0.9"])
    return table.groupby("design", sort=False, as_index=False).mean()


def few_variables() -> pd.DataFrame:
    """Whether `edge_probabilities_` holds where factors are hard to find, on twenty tables."""
    kinds: dict[str, dict[str, Any]] = {
        "one factor among 8": {"variables": 8, "factors": 1},
        "two among 14": {"variables": 14, "factors": 2},
        "one among 12, with curves": {"variables": 12, "factors": 1, "curved": True},
        "two loops among 14": {"variables": 14, "loops": 2},
    }
    rows = []
    for (kind, options), seed in itertools.product(kinds.items(), range(seeds_for(20))):
        truth = simulate(seed=1000 + seed, **options)
        edges = (model := _fit(truth.data)).graph_.parents()
        chances, true = model.edge_probabilities_[edges], truth.weights[edges] != 0
        rows += [(kind, *edge) for edge in zip(chances, true, chances > 0.9, strict=True)]
    table = pd.DataFrame(rows, columns=["kind", "chance", "true", "over 0.9"])
    table["true of those"] = table.true.astype(float).where(table["over 0.9"])
    return table.groupby("kind", sort=False, as_index=False).mean()


def with_errors(truth: Truth, size: float, seed: int) -> Array:
    """Gaussian ones, of about that many standard deviations."""
    rng = np.random.default_rng([seed, 1])
    spreads = size * truth.data.std(0) * rng.uniform(0.5, 1.5, truth.data.shape[1])
    return np.asarray(truth.data + spreads * rng.normal(size=truth.data.shape))


def noisy_causes() -> pd.DataFrame:
    """Means over six tables with errors of measurement, and with those never believed."""
    rows = []
    for *shape, factors in ((10, 5000, 0), (30, 2000, 0), (30, 20_000, 0), (30, 20_000, 2)):
        for size, seed in itertools.product((0.15, 0.3), range(2000, 2000 + seeds_for(6))):
            truth = simulate(*shape, seed, factors=factors, least=0.5)
            for believed, price in ((True, TUNING.error_price), (False, 1e9)):
                with mock.patch.object(TUNING, "error_price", price):
                    seconds, model = timed(_fit, with_errors(truth, size, seed), budget=0)
                true, sure = truth.weights != 0, model.edge_probabilities_ > 0.9
                found = _f1(model.graph_.parents(), true), sure.sum(), (sure & ~true).sum()
                rows.append((*shape, factors, size, believed, *found, seconds))
    keys = ["variables", "rows", "factors", "error", "believed"]
    table = pd.DataFrame(rows, columns=[*keys, "F1", "over 0.9", "false of those", "seconds"])
    return table.groupby(keys, sort=False, as_index=False).mean()


def _edges_beside_hidden_causes(seeds: range) -> Iterator[tuple[Array, Array, Mask]]:
    """Of the fits that find some: each edge's signs, its chance, and whether it is false."""
    kinds = [own for own in KINDS.values() if {"factors", "pairs", "bows"} & {*own}]
    kinds = [own for own in kinds if "curved" not in own] + [{"triples": 3}, {"faint": 2}]
    shapes = [(20, 1000), (30, 2000), (30, 5000), (40, 2000), (20, 4000)]
    for options, least, seed in itertools.product(kinds, (0.1, 0.3), seeds):
        truth = simulate(*shapes[seed % len(shapes)], seed, least=least, **options)
        model = _fit(truth.data)
        if model.hidden_factors_.size or model.graph_.mask(Kind.CONFOUNDED).any():
            arrows, chances = model.graph_.edge_list.arrows(), model.edge_probabilities_
            arrows = arrows[~np.isnan(arrows.strength)]
            ends, joined = (
                (arrows.effect, arrows.cause),
                (truth.weights != 0) | (truth.weights.T != 0),
            )
            yield stand_in_signs(*ends, arrows.strength), (chances + chances.T)[ends], ~joined[ends]


def stand_in_weights() -> pd.DataFrame:
    """The weights for `ArrowWeights.stand_in`."""
    signs, _, false = map(np.concatenate, zip(*_edges_beside_hidden_causes(range(5)), strict=True))
    return pd.DataFrame(LogisticRegression(C=10, fit_intercept=False).fit(signs, false).coef_)


def stand_ins() -> pd.DataFrame:
    """On other seeds: the share of edges that are true, by their chance of being joined."""
    found = _edges_beside_hidden_causes(range(5, 5 + seeds_for(5)))
    _, chances, false = map(np.concatenate, zip(*found, strict=True))
    edges = pd.DataFrame({"edges": 1, "chance": chances.clip(max=1), "true": ~false})
    bins = edges.groupby(np.digitize(chances, [0.501, 0.7, 0.9, 0.97]))
    return bins.agg({"edges": "sum", "chance": "mean", "true": "mean"})


def hidden_peers() -> pd.DataFrame:
    """F1 of the arrows, and seconds, on two tables of 30 by 2000."""
    from causallearn.search.ConstraintBased.FCI import fci

    def by_fci(data: Array) -> Mask:
        with contextlib.redirect_stdout(None):
            marks = fci(data, show_progress=False)[0].graph
        return np.asarray((marks == 1) & (marks.T != 1))

    methods = {
        "default": lambda data: _fit(data).graph_.parents(),
        "Parce": lambda data: tl.BottomUpParceLiNGAM(progress=False).fit(data).graph_.parents(),
        "RCD": lambda data: tl.RCD(progress=False).fit(data).graph_.parents(),
        "FCI": by_fci,
    }
    rows = []
    for kind in ("six hidden pairs", "five loops of two"):
        for truth in (simulate(seed=seed, **KINDS[kind]) for seed in range(seeds_for(2))):
            for name, method in methods.items():
                seconds, found = timed(method, truth.data, budget=0.1)
                rows.append((kind, name, _f1(found, truth.weights != 0), seconds))
    table = pd.DataFrame(rows, columns=["kind", "method", "F1", "seconds"])
    return table.groupby(["kind", "method"], sort=False, as_index=False).mean()


def hidden_coverage() -> pd.DataFrame:
    """95% intervals of `effect`, for 15 true edges in each of ten tables."""
    rows = []
    for kind in ("three factors", "six hidden pairs", "five loops of two", "three longer loops"):
        for truth in (simulate(seed=seed, **KINDS[kind]) for seed in range(seeds_for(10))):
            model, rng = _fit(truth.data), np.random.default_rng(0)
            for outcome, cause in rng.permutation(np.argwhere(truth.weights))[:15].tolist():
                found = model.effect(truth.data, cause, outcome)
                covers = found.lower <= truth.effect(cause, outcome) <= found.upper
                rows.append((kind, known := np.isfinite(found.lower), covers if known else np.nan))
    table = pd.DataFrame(rows, columns=["kind", "identified", "coverage"]).astype(
        {"coverage": float}
    )
    return table.groupby("kind", sort=False, as_index=False).mean()


def stock_sectors() -> pd.DataFrame:
    """Every third stock of sp500."""
    rows = []
    for folder in real.folders("sp500"):
        data = real.read(folder).iloc[:, ::3]
        sector = pd.read_csv(folder / "sectors.csv", index_col=0).iloc[:, 0]
        for hidden in ("auto", False):
            seconds, model = timed(partial(_fit, data, hidden=hidden), budget=0.1)
            edges = model.graph_.edges()
            within = (edges.cause.map(sector) == edges.effect.map(sector)).mean()
            rows.append((hidden, model.hidden_factors_.shape[1], len(edges), within, seconds))
    return pd.DataFrame(rows, columns=["hidden", "factors", "edges", "within a sector", "seconds"])


BENCHMARKS = {
    run.__name__: run
    for run in (
        hidden_and_loops,
        factors_and_rows,
        wide_factors,
        many_factors,
        local_factors,
        factors_and_experiments,
        few_variables,
        noisy_causes,
        stand_in_weights,
        stand_ins,
        hidden_peers,
        hidden_coverage,
        stock_sectors,
    )
}
