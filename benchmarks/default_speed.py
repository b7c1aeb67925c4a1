"""The default's whole fit, against the correlation matrix that any method must form."""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import torch
from scipy import linalg
from torch.overrides import TorchFunctionMode

import torchlingam as tl
from benchmarks import real
from benchmarks.measure import extra_bytes, seeds_for, timed
from benchmarks.peers import flop
from torchlingam import datasets, metrics
from torchlingam.datasets.dataset import simulate_linear
from torchlingam.edges import Array
from torchlingam.estimators import likelihood_fits
from torchlingam.ops import node_losses
from torchlingam.search import families

GRAPHS: dict[str, Callable[..., datasets.Dataset]] = {
    "RG4": datasets.random_graph,
    "BA4": datasets.barabasi_albert,
}


def fit(values: Any, estimator: type = tl.AutoLiNGAM) -> tl.CausalGraph:
    graph: tl.CausalGraph = estimator(progress=False).fit(values).graph_
    return graph


def array(variables: int, rows: int, graph: str = "RG4") -> tuple[Array, tl.CausalGraph]:
    sample = GRAPHS[graph](variables, rows)
    return np.ascontiguousarray(sample.data), sample.graph


def _speeds(plan: list[tuple[str, int, int]]) -> pd.DataFrame:
    fit(array(40, 500)[0]), flop(array(5, 50)[0])  # imports are not timed
    rows = []
    for graph, variables, count in plan:
        values, truth = array(variables, count, graph)
        yardstick = timed(partial(np.corrcoef, values, rowvar=False), budget=1)[0]
        methods: dict[str, Callable[[Array], Any]] = {"default": fit}
        if count >= 2 * variables and variables <= 2000:
            methods["LayeredLiNGAM"] = partial(fit, estimator=tl.LayeredLiNGAM)
        if variables <= 100 and count <= 5000:
            methods["DirectLiNGAM"] = partial(fit, estimator=tl.DirectLiNGAM)
        if variables <= 100:
            methods["FLOP"] = partial(flop, restarts=0)
        for name, method in methods.items():
            seconds, found = timed(method, values, budget=1)
            scores = seconds, seconds / yardstick, metrics.f1(found, truth)
            rows.append((graph, variables, count, name, *scores))
    columns = ["graph", "variables", "rows", "method", "seconds", "over corrcoef", "F1"]
    return pd.DataFrame(rows, columns=columns)


def default_speed() -> pd.DataFrame:
    """One seed. FLOP runs with no restart, and an undirected edge of its counts as a coin."""
    shapes = [(50, 10**6), (500, 10**5), (2000, 5000), (2000, 2400), (1000, 1000)]
    return _speeds([("RG4", 100, 5000), ("BA4", 100, 5000), *(("RG4", *s) for s in shapes)])


def gaussian_speed() -> pd.DataFrame:
    """Under Gaussian noise, which gives the search no layers to start from. Three seeds."""
    rows, _ = [], fit(array(40, 500)[0])
    dense = partial(datasets.random_graph, degree=16, weights=(0.2, 0.7))
    for name, *shape in (
        ("RG4", 100, 5000),
        ("RG4", 2000, 5000),
        ("BA4", 100, 5000),
        ("RG16", 100, 2000),
    ):
        for seed in range(seeds_for(3)):
            truth = GRAPHS.get(name, dense)(shape[0], 10, seed=seed).adjacency_matrix
            noise = np.random.default_rng(seed).normal(size=shape)
            seconds, found = timed(fit, simulate_linear(truth, noise).data, budget=0)
            rows.append((name, *shape, seconds, metrics.f1(found, truth)))
    table = pd.DataFrame(rows, columns=["graph", "variables", "rows", "seconds", "F1"])
    return table.groupby(["graph", "variables", "rows"], as_index=False, sort=False).mean()


def five_thousand() -> pd.DataFrame:
    """The same at 5000 variables by 10,000 rows."""
    return _speeds([("RG4", 5000, 10_000)])


def of_kind(kind: str, rows: int = 20_000) -> tuple[Any, dict[str, Any], tl.CausalGraph]:
    """A table of 30 variables, what `fit` must be told of it, and its graph."""
    sample, rng = datasets.random_graph(30, rows, weights=(0.3, 0.8)), np.random.default_rng(0)
    X, groups = sample.data, rng.integers(1000, size=rows)
    tables = {
        "plain": lambda: X,
        "five-point items": lambda: (1.2 * (X - X.mean()) / X.std() + 3).round().clip(1, 5),
        "a thousand groups": lambda: X + rng.normal(size=(1000, 30))[groups],
        "a tenth missing": lambda: X.mask(rng.random(X.shape) < 0.1),
    }
    return tables[kind](), {"groups": groups} if "groups" in kind else {}, sample.graph


def kinds_speed() -> pd.DataFrame:
    """Each as times the plain linear fit of the same shape. Census has a column for each level."""
    cases = {
        k: (*of_kind(k), (30, 20_000))
        for k in ("five-point items", "a thousand groups", "a tenth missing")
    }
    curved = datasets.random_additive(100, 1000)
    cases["curves"] = curved.data, {}, curved.graph, (100, 1000)
    for folder in real.folders("census"):
        table = tl.read_table(next(folder.glob("data.*")))
        levels = sum(own.nunique() if own.dtype == "category" else 1 for _, own in table.items())
        cases["census"] = table, {}, None, (levels, len(table))
    rows = []
    for kind, (data, roles, truth, shape) in cases.items():
        plain = timed(fit, array(*shape)[0], budget=1)[0]
        seconds, model = timed(partial(tl.AutoLiNGAM(progress=False).fit, data, **roles), budget=1)
        rows.append(
            (kind, *shape, seconds, seconds / plain, truth and metrics.f1(model.graph_, truth))
        )
    return pd.DataFrame(rows, columns=["kind", "variables", "rows", "seconds", "over plain", "F1"])


def _with_cell(X: pd.DataFrame, value: float) -> pd.DataFrame:
    return X.assign(x3=X.x3.mask(X.index == 5, value))


_FORMS: dict[str, Callable[[pd.DataFrame], Any]] = {
    "float32 tensor": lambda X: torch.tensor(X.to_numpy(np.float32)),
    "two decimals": lambda X: X.round(2),
    "whole numbers": lambda X: (100 * X).round().astype(int),
    "ids": lambda X: X.assign(id=X.index),
    "a category": lambda X: X.assign(kind=np.random.default_rng(0).choice(list("abc"), len(X))),
    "one gap": partial(_with_cell, value=np.nan),
    "one slip": partial(_with_cell, value=1e4),
    "a total": lambda X: X.assign(total=X.x0 + X.x1 + X.x2),
    "sorted rows": lambda X: X.sort_values("x0"),
}


def forms_speed() -> pd.DataFrame:
    """The same lines as people hold them, as times the fit of the plain data frame."""
    columns = {}
    for variables, rows in ((100, 5000), (500, 20_000), (2000, 5000), (50, 10**6)):
        X = datasets.random_graph(variables, rows).data
        plain = timed(fit, X, budget=1)[0]
        ratios = {name: timed(fit, form(X), budget=0.5)[0] / plain for name, form in _FORMS.items()}
        columns[f"{variables} x {rows}"] = {"plain, seconds": plain} | ratios
    return pd.DataFrame(columns).reset_index(names="form")


def wide_curves() -> pd.DataFrame:
    """5000 variables by 2000 rows, of which a thousand are joined by curves."""
    parts = datasets.random_additive(1000, 2000), datasets.random_graph(4000, 2000)
    values = np.hstack([part.data for part in parts])
    truth = linalg.block_diag(*(part.adjacency_matrix for part in parts)) != 0
    rows = []
    for mechanisms in ("auto", "linear"):
        seconds, model = timed(
            tl.AutoLiNGAM(mechanisms=mechanisms, progress=False).fit, values, budget=0
        )
        found = model.graph_.parents()
        scores = (metrics.f1(found[own, own], truth[own, own]) for own in np.s_[:1000, 1000:])
        rows.append((mechanisms, seconds, *scores))
    return pd.DataFrame(rows, columns=["mechanisms", "seconds", "F1 of curves", "F1 of lines"])


def doubling_rows() -> pd.DataFrame:
    """The most that twice the rows multiply the time by, from 125 rows to 512,000 or 32,000."""
    rows = []
    for variables, steps in ((10, 13), (50, 13), (300, 9)):
        counts = 125 * 2 ** np.arange(steps)
        values = array(variables, counts[-1])[0]
        seconds = np.array([timed(fit, values[:count], budget=0.3)[0] for count in counts])
        growth = seconds[1:] / seconds[:-1]
        rows.append((variables, growth.max(), counts[growth.argmax()]))
    return pd.DataFrame(rows, columns=["variables", "most growth", "from rows"])


def _sized(kind: str, variables: int, rows: int) -> tuple[Any, dict[str, Any]]:
    if kind in ("lines", "curves"):
        make = datasets.random_additive if kind == "curves" else datasets.random_graph
        return make(variables, rows).data, {}
    return of_kind(kind, rows)[:2]


def _fit_with(table: tuple[Any, dict[str, Any]]) -> None:
    tl.AutoLiNGAM(progress=False).fit(table[0], **table[1])


def tenfold_rows() -> pd.DataFrame:
    """What ten times the rows multiply the time and the extra memory by."""
    sizes = [("lines", 100, 5000), ("lines", 1000, 1000), ("lines", 2000, 5000)]
    sizes += [("lines", 50, 10**6), ("lines", 500, 10**5), ("curves", 100, 1000)]
    sizes += [(k, 30, 20_000) for k in ("five-point items", "a thousand groups", "a tenth missing")]
    rows, _ = [], fit(array(40, 500)[0])
    for kind, variables, count in sizes:
        figures = []
        for make in (partial(_sized, kind, variables, own) for own in (count, 10 * count)):
            if variables * count >= 5 * 10**7:  # ten times that would not fit in memory twice
                make = partial(_tall_lines, variables, make.args[2])
            seconds = timed(_fit_with, make(), budget=0.5)[0]
            figures.append((seconds, extra_bytes(make, _fit_with) / 1e6))
        rows.append((kind, variables, count, *figures[1], *np.divide(figures[1], figures[0])))
        print(*rows[-1], file=sys.stderr)
    columns = ["kind", "variables", "rows", "tenfold s", "tenfold MB", "time", "memory"]
    return pd.DataFrame(rows, columns=columns)


def _tall_lines(variables: int, rows: int) -> tuple[Array, dict[str, Any]]:
    """Lines in float32, drawn a block at a time."""
    weights = datasets.random_graph(variables, 10).adjacency_matrix
    mixing, rng = np.linalg.inv(np.eye(variables) - weights).T, np.random.default_rng(0)
    values = np.empty((rows, variables), np.float32)
    for block in np.array_split(values, 100):
        block[:] = rng.random(block.shape) @ mixing
    return values, {}


class _TorchClock(TorchFunctionMode):
    seconds = 0.0

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        start = time.perf_counter()
        result = function(*args, **kwargs or {})
        self.seconds += time.perf_counter() - start
        return result


def host_share() -> pd.DataFrame:
    """The share of a CPU fit outside torch's calls and the node losses, which a GPU would take."""

    def by_the_kernel(data: Any) -> Callable[..., Any]:
        native = node_losses.native_rows(data)

        def scored(*jobs: Any) -> Any:
            with mock.patch.object(node_losses, "native_rows", return_value=native):
                start, before = time.perf_counter(), clock.seconds
                losses = node_losses.on_cpu(data, node_losses.Jobs(*jobs)).numpy()
                clock.seconds = before + time.perf_counter() - start
            return losses

        return scored

    rows, _ = [], fit(datasets.random_additive(5, 500).data)
    for kind, *shape in (("lines", 100, 2 * 10**6), ("curves", 200, 3300)):
        values = np.ascontiguousarray(_sized(kind, *shape)[0])
        with mock.patch.object(families, "native_rows", by_the_kernel), _TorchClock() as clock:
            seconds = timed(fit, values, budget=0)[0]
        rows.append((kind, *shape, seconds, 1 - clock.seconds / seconds))
    return pd.DataFrame(rows, columns=["kind", "variables", "rows", "seconds", "host's share"])


def sampled_rows() -> pd.DataFrame:
    """F1 on 20 variables by 200,000 rows, five seeds, beside a search that reads every row."""
    rows, count = [], 200_000
    for name, weights, shape in (("gamma(50) noise", (0.5, 1.0), 50), ("faint", (0.02, 0.1), 2)):
        scores = []
        for seed in range(seeds_for(5)):
            truth = datasets.random_graph(20, 10, weights=weights, seed=seed).adjacency_matrix
            noise = np.random.default_rng(seed).gamma(shape, size=(20, count))
            data = simulate_linear(truth, noise).data
            with mock.patch.multiple(likelihood_fits, _FIRST_ROWS=count, _LEAST_FIRST_ROWS=count):
                whole = metrics.f1(fit(data), truth)
            scores.append((metrics.f1(fit(data), truth), whole))
        rows.append((name, *np.mean(scores, 0)))
    return pd.DataFrame(rows, columns=["data", "default", "every row"])


def _chunks(weights: Array, millions: int) -> Iterator[Array]:
    mixing = np.linalg.inv(np.eye(len(weights)) - weights).T
    for seed in range(5 * millions):
        yield np.random.default_rng(seed).random((200_000, len(weights))) @ mixing


def _fit_chunks(millions: int, weights: Array) -> None:
    found = fit(tl.Chunked(partial(_chunks, weights, millions)))
    print(f"F1 from {millions} million rows in chunks: {metrics.f1(found, weights):.3f}")


def _twenty_variables() -> Array:
    return datasets.random_graph(20, 10).adjacency_matrix


def _tall() -> Array:
    return array(50, 10**6)[0]


def tall_memory() -> pd.DataFrame:
    """How far a fit lifts the peak of resident memory."""
    rows = [
        ("50 x 1 million, in memory", 400, extra_bytes(_tall, fit) / 1e6),
        (
            "20 x 100 million, in chunks",
            16_000,
            extra_bytes(_twenty_variables, partial(_fit_chunks, 100)) / 1e6,
        ),
    ]
    return pd.DataFrame(rows, columns=["table", "its MB", "extra MB"])


BENCHMARKS = {
    run.__name__: run
    for run in (
        default_speed,
        gaussian_speed,
        five_thousand,
        kinds_speed,
        forms_speed,
        wide_curves,
        doubling_rows,
        tenfold_rows,
        host_share,
        sampled_rows,
        tall_memory,
    )
}
