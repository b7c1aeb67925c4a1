"""Naming the variable whose equation changed."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import networkx
import numpy as np
import pandas as pd

import torchlingam as tl
from benchmarks import real
from benchmarks.arrows import tiered
from benchmarks.measure import seeds_for, timed
from benchmarks.simulations import random_weights
from torchlingam.dag import reachable
from torchlingam.datasets.dataset import causal_sequence

_INCIDENTS = 10


class System(NamedTuple):
    weights: Any
    curved: bool

    def rows(
        self, count: int, rng: np.random.Generator, culprit: int | None = None
    ) -> pd.DataFrame:
        """The culprit's noise is shifted by four of its standard deviations."""
        values = rng.laplace(scale=0.5**0.5, size=(len(self.weights), count))
        for child in causal_sequence(self.weights):
            terms = np.hypot(1, values) + np.sin(values) - 1.5 if self.curved else values
            values[child] += self.weights[child] @ terms + 4 * (child == culprit)
        return pd.DataFrame(values.T).add_prefix("x")

    def deepest(self) -> tuple[str, list[int]]:
        """The variable with the most ancestors, and those."""
        paths = reachable(self.weights != 0)
        return f"x{(target := paths.sum(1).argmax())}", np.flatnonzero(paths[target]).tolist()


def by_model(model: Any, normal: pd.DataFrame, later: pd.DataFrame, target: str) -> list[str]:
    return list(model.root_causes(normal, later, target).variable)


def by_z_scores(normal: pd.DataFrame, later: pd.DataFrame, target: str) -> list[str]:
    return list(
        ((later.mean() - normal.mean()) / normal.std()).abs().sort_values(ascending=False).index
    )


def simulated_incidents() -> pd.DataFrame:
    """Ten rows of each of ten incidents, in ten systems of 30 variables learned from 2000 rows."""
    rows = []
    for curved in (False, True):
        for rng in map(np.random.default_rng, range(seeds_for(10))):
            system = System(random_weights(rng, 30), curved)
            normal, (target, ancestors) = system.rows(2000, rng), system.deepest()
            ours = partial(by_model, tl.AutoLiNGAM().fit(normal), normal)
            for culprit in rng.choice(ancestors, _INCIDENTS).tolist():
                later, quiet = system.rows(10, rng, culprit), system.rows(10, rng)
                named = (rank(later, target)[:1] for rank in (ours, partial(by_z_scores, normal)))
                rows.append(
                    (curved, *(own == [f"x{culprit}"] for own in named), bool(ours(quiet, target)))
                )
    table = pd.DataFrame(rows, columns=["curves", "first", "by z-scores", "false alarms"])
    return table.groupby("curves", as_index=False).mean()


def real_halves() -> pd.DataFrame:
    """False alarms between random parts of the public tables, for three targets in each."""
    alarms = []
    for X, _ in tiered():
        X, cut = X.sample(frac=1, random_state=2), len(X) * 2 // 3
        model = tl.AutoLiNGAM().fit(normal := X[:cut])
        for name in X.select_dtypes(exclude="number"):  # a new level is an error
            X = X[X[name].isin(normal[name])]
        for target in model.graph_.edges().effect.unique()[-3:]:
            for rows, later in ("one", X[cut : cut + 1]), ("30", X[cut:][:30]), ("all", X[cut:]):
                alarms.append((rows, bool(by_model(model, normal, later, target))))
    table = pd.DataFrame(alarms, columns=["later rows", "false alarms"])
    return table.groupby("later rows", as_index=False, sort=False).mean()


def petshop() -> pd.DataFrame:
    """Of 14 latency incidents, those whose culprit is first, and among the first three."""
    rows = []
    for folder in real.folders("petshop_low"):
        normal, incidents = real.read(folder), pd.read_csv(folder / "incidents.csv.gz")
        calls = pd.read_csv(folder / "truth.csv")
        methods: dict[str, Callable[..., list[str]]] = {
            "call graph": partial(by_model, tl.AutoLiNGAM().fit(normal, graph=calls)),
            "learned graph": partial(by_model, tl.AutoLiNGAM().fit(normal)),
            "z-scores": by_z_scores,
        }
        for name, rank in methods.items():
            places = []
            for case in pd.read_csv(folder / "culprits.csv").itertuples():
                later = incidents[
                    (incidents.incident == case.incident) & (incidents.seconds_after >= 0)
                ]
                places.append(
                    [
                        *rank(normal, later[normal.columns], case.target),
                        *[""] * 9,
                        case.culprit,
                    ].index(case.culprit)
                )
            rows.append((name, places.count(0), sum(place < 3 for place in places)))
    return pd.DataFrame(rows, columns=["method", "first", "in the first three"])


def root_causes_versus_gcm() -> pd.DataFrame:
    """One linear incident of ten rows by ten variables, on the true graph. Fits are not timed."""
    from dowhy import gcm

    gcm.config.disable_progress_bars()
    system = System(random_weights(rng := np.random.default_rng(0), 10), False)
    normal, (target, ancestors) = system.rows(2000, rng), system.deepest()
    later, graph = system.rows(10, rng, ancestors[0]), tl.CausalGraph(system.weights)
    peer = gcm.InvertibleStructuralCausalModel(networkx.DiGraph(graph.to_networkx()))
    for node, parents in peer.graph.pred.items():
        line = gcm.AdditiveNoiseModel(gcm.ml.create_linear_regressor())
        peer.set_causal_mechanism(node, line if parents else gcm.EmpiricalDistribution())
    gcm.fit(peer, normal)

    def largest(parts: dict[str, Any]) -> list[str]:
        return [max(parts, key=lambda name: np.abs(np.mean(parts[name])))]

    methods = {
        "root_causes": partial(
            by_model, tl.AutoLiNGAM().fit(normal, graph=graph), normal, later, target
        ),
        "attribute_anomalies": lambda: largest(gcm.attribute_anomalies(peer, target, later)),
        "distribution_change": lambda: largest(
            gcm.distribution_change(peer, normal, later, target)
        ),
    }
    runs = {name: timed(method, budget=0.5) for name, method in methods.items()}
    rows = [
        (name, seconds, named[0] == f"x{ancestors[0]}") for name, (seconds, named) in runs.items()
    ]
    return pd.DataFrame(rows, columns=["method", "seconds", "right"])


BENCHMARKS = {
    run.__name__: run for run in (simulated_incidents, real_halves, petshop, root_causes_versus_gcm)
}
