"""Series and panels, beside lingam and tigramite's PCMCI+ (ParCorr, at level 0.01)."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import torchlingam as tl
from benchmarks import real
from benchmarks.measure import seeds_for, timed
from torchlingam import datasets

CASES = ("plain", "trend", "season", "unit roots", "Gaussian noise", "lost rows", "unequal units")
_PEER_SEEDS, _PEER_RESAMPLES = 3, 10


def sample(case: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    noise = (
        "gaussian" if case == "Gaussian noise" else ("laplace", "uniform", "exponential")[seed % 3]
    )
    made = datasets.random_series(noise=noise, unit_roots=3 * (case == "unit roots"), seed=seed)
    data, rng = made.data.to_numpy().copy(), np.random.default_rng([seed, 1])
    rows, variables = data.shape
    if case == "trend":
        data += np.outer(np.linspace(0, 1, rows), rng.normal(0, 8, variables))
    elif case == "season":
        phases = np.add.outer(np.arange(rows) * 2 * np.pi / 24, rng.uniform(0, 7, variables))
        data += rng.uniform(1, 4, variables) * np.cos(phases)
    elif case == "lost rows":
        data[rng.choice(rows, rows // 5, replace=False)] = np.nan
    elif case == "unequal units":
        data *= rng.permutation(np.logspace(-4, 4, variables))
    return data, made.graph.adjacency_matrices


def ours(data: np.ndarray, lags: int = 1) -> np.ndarray:
    return tl.VARLiNGAM(lags).fit(data).adjacency_matrices_


def lingam(data: np.ndarray, lags: int = 1) -> np.ndarray:
    """It takes no gaps, so they are closed up."""
    import lingam

    return lingam.VARLiNGAM(lags).fit(data[~np.isnan(data).any(1)]).adjacency_matrices_


def pcmci(data: np.ndarray, lags: int = 1, **options: Any) -> np.ndarray:
    """A link that it leaves open counts both ways."""
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    flag = 1e30 if np.isnan(data).any() else None
    search = PCMCI(DataFrame(np.nan_to_num(data, nan=1e30), missing_flag=flag), ParCorr())
    links = search.run_pcmciplus(tau_max=lags, pc_alpha=0.01, **options)["graph"]
    return np.isin(links, ["-->", "o-o", "x-x"]).T


def f1_across(found: np.ndarray, truth: np.ndarray) -> float:
    """A series' edges to itself are too easy to count."""
    others = ~np.eye(truth.shape[-1], dtype=bool)
    found, truth = (found != 0) & others, (truth != 0) & others
    return 2 * (found & truth).sum() / max(found.sum() + truth.sum(), 1)


def _scores(method: Callable[..., np.ndarray], samples: list[Any]) -> str:
    pairs = [(method(data), truth) for data, truth in samples]
    scores = [[f1_across(a[..., lag, :, :], b[..., lag, :, :]) for lag in (0, 1)] for a, b in pairs]
    return "{:.3f} / {:.3f}".format(*np.mean(scores, 0))


def _panel(seed: int) -> tuple[np.ndarray, np.ndarray]:
    waves, weights = datasets.random_panel(10, seed=seed)
    return np.array(waves), weights


def series_accuracy(make: Any = sample, make_panel: Any = _panel) -> pd.DataFrame:
    """F1 within a step / at a lag, for 10 series by 1000 rows; the panel has 4 waves of 1000. Ours
    is over 20 seeds, and the peers' over the first 3."""
    import lingam as peer

    def by_waves(estimator: type, data: np.ndarray) -> np.ndarray:
        return estimator().fit(list(data)).adjacency_matrices_[1:]

    rows, seeds = [], range(seeds_for(20))
    for case in CASES:
        samples = [make(case, seed) for seed in seeds]
        peers = (_scores(method, samples[:_PEER_SEEDS]) for method in (lingam, pcmci))
        rows.append((case, _scores(ours, samples), *peers))
    samples = [(data, truth[1:]) for data, truth in map(make_panel, seeds)]
    own = _scores(partial(by_waves, tl.LongitudinalLiNGAM), samples)
    theirs = _scores(partial(by_waves, peer.LongitudinalLiNGAM), samples[:_PEER_SEEDS])
    return pd.DataFrame(
        [*rows, ("panel", own, theirs, "")], columns=["case", "ours", "lingam", "PCMCI+"]
    )


def series_real() -> pd.DataFrame:
    """F1 of the summary graph, with 3 lags. Finance has only lagged edges, and only those count.
    PCMCI+ takes over four minutes there, unless it is told so (tau_min=1)."""
    rows = []
    for name, first in (("finance", 1), ("it_storm", 0), ("sp500", 0)):
        if not (folders := real.folders(name)):
            continue
        folder, data = folders[0], real.read(folders[0])
        values, names = data.to_numpy(), data.columns
        seconds, found = timed(ours, values, 3, budget=1)
        scores = [np.nan] * 3
        if (folder / "truth.csv").exists():
            edges = pd.read_csv(folder / "truth.csv")
            truth = pd.crosstab(edges["to"], edges["from"]).reindex(names, fill_value=0)
            truth = truth.reindex(columns=names, fill_value=0).to_numpy()
            graphs = found, lingam(values, 3), pcmci(values, 3, tau_min=first)
            scores = [f1_across((graph[first:] != 0).any(0), truth) for graph in graphs]
        rows.append((name, len(names), seconds, *scores))
    return pd.DataFrame(rows, columns=["data", "series", "our seconds", "ours", "lingam", "PCMCI+"])


def series_speed(make: Any = None) -> pd.DataFrame:
    """Seconds beside a peer, on seed 0."""
    import lingam as peer

    def own(variables: int, rows: int, lags: int, moving: bool) -> np.ndarray:
        made = datasets.random_series(variables, rows, lags, moving_average=0.5 * moving)
        return made.data.to_numpy()

    def ratio(task: str, fast: Callable[[], Any], slow: Callable[[], Any]) -> tuple[Any, ...]:
        first, second = timed(fast, budget=1)[0], timed(slow, budget=1)[0]
        return task, first, second, second / first

    make = make or own
    large, middle = make(50, 2000, 2, False), make(30, 1000, 2, False)
    moving, small = make(5, 1000, 1, True), make(10, 1000, 1, False)
    rows = [
        ratio("50 x 2000, 2 lags; lingam", lambda: ours(large, 2), lambda: lingam(large, 2)),
        ratio("30 x 1000, 2 lags; PCMCI+", lambda: ours(middle, 2), lambda: pcmci(middle, 2)),
        ratio(
            "VARMA, 5 x 1000; lingam",
            lambda: tl.VARMALiNGAM().fit(moving),
            lambda: peer.VARMALiNGAM().fit(moving),
        ),
    ]
    fast = timed(tl.VARLiNGAM(progress=False).bootstrap, small, 200, budget=1)[0] / 200
    slow = timed(peer.VARLiNGAM().bootstrap, small, _PEER_RESAMPLES, budget=1)[0] / _PEER_RESAMPLES
    rows.append(("a resample, 10 x 1000; lingam", fast, slow, slow / fast))
    return pd.DataFrame(rows, columns=["task; peer", "ours", "peer", "ratio"])


def series_seeds(make: Any = None) -> pd.DataFrame:
    """50 series by 2000 rows with two lags, beside lingam, on each of five seeds."""
    make = make or (lambda seed: datasets.random_series(50, 2000, 2, seed=seed).data.to_numpy())
    rows, _ = [], ours(make(0), 2)  # imports are not timed
    for seed, data in enumerate(map(make, range(seeds_for(5)))):
        fast, slow = (timed(method, data, 2, budget=1)[0] for method in (ours, lingam))
        rows.append((seed, fast, slow, slow / fast))
    return pd.DataFrame(rows, columns=["seed", "ours", "lingam", "ratio"])


def series_many() -> pd.DataFrame:
    """2500 series with one lag, beside numpy.corrcoef on their windows. Seed 0."""
    rows = []
    for count in (1000, 5000):
        made = datasets.random_series(2500, count)
        data = made.data.to_numpy()
        seconds, found = timed(ours, data, budget=1)
        floor = timed(np.corrcoef, np.hstack([data[1:], data[:-1]]).T, budget=1)[0]
        rows.append(
            (
                count,
                seconds,
                floor,
                seconds / floor,
                f1_across(found, made.graph.adjacency_matrices),
            )
        )
    return pd.DataFrame(rows, columns=["rows", "ours", "corrcoef", "ratio", "F1"])


def series_bands() -> pd.DataFrame:
    """How often 95% intervals hold the true response, over 0 to 5 steps, where that is not zero.
    For 5 series by 1000 rows, over 40 seeds; the bands are from 200 resamples."""
    rows = []
    for noise in ("laplace", "exponential"):
        bands, intervals = [], []
        for seed in range(seeds_for(40)):
            made = datasets.random_series(5, noise=noise, seed=seed)
            now, past = made.graph.adjacency_matrices
            at_once = np.linalg.inv(np.eye(5) - now)
            truth = np.array(
                [np.linalg.matrix_power(at_once @ past, h) @ at_once for h in range(6)]
            )
            counted = np.abs(truth) > 1e-12
            np.fill_diagonal(counted[0], False)
            model = tl.VARLiNGAM(progress=False).fit(made.data)
            lower, upper = model.bootstrap(made.data, 200).impulse_response(5)
            bands.append(((lower <= truth) & (truth <= upper))[counted].mean())
            for lag, outcome, cause in np.argwhere(counted)[::5].tolist():
                found = model.effect(made.data, cause, outcome, lag)
                intervals.append(found.lower <= truth[lag, outcome, cause] <= found.upper)
        rows.append((noise, np.mean(bands), np.mean(intervals)))
    return pd.DataFrame(rows, columns=["noise", "bootstrap bands", "effect"])


def dependent_rows() -> pd.DataFrame:
    """Five unrelated columns of 600 dependent rows, over 20 seeds: how many tables get the warning,
    and the default's false edges in all. The last table has independent rows and true edges."""

    def noise(rng: np.random.Generator, rows: int = 600) -> np.ndarray:
        return rng.laplace(size=(rows, 5))

    def ordered(rng: np.random.Generator) -> np.ndarray:
        table = datasets.random_graph(5, 600, seed=int(rng.integers(1000))).data
        return table.sort_values("x0").to_numpy()

    step = np.arange(600)[:, None]
    tables: dict[str, Callable[[np.random.Generator], np.ndarray]] = {
        "drift of 0.9": lambda rng: lfilter([1], [1, -0.9], noise(rng), axis=0),
        "random walks": lambda rng: noise(rng).cumsum(0),
        "trends": lambda rng: noise(rng) + step * rng.normal(0, 0.01, 5),
        "cycles": lambda rng: noise(rng) + 2 * np.sin(step / 2 + rng.uniform(0, 7, 5)),
        "subjects in runs": lambda rng: noise(rng) + 2 * noise(rng, 60).repeat(10, 0),
        "subjects in waves": lambda rng: noise(rng) + 2 * np.tile(noise(rng, 60), (10, 1)),
        "independent, sorted": ordered,
    }
    rows = []
    for name, make in tables.items():
        fits = [tl.AutoLiNGAM().fit(make(np.random.default_rng(s))) for s in range(seeds_for(20))]
        kinds = pd.concat([fit.graph_.edges().kind for fit in fits])
        false = [
            (kinds == kind).sum() if make != ordered else np.nan
            for kind in ("directed", "undecided")
        ]
        rows.append((name, sum("not independent" in fit.explanation_ for fit in fits), *false))
    return pd.DataFrame(rows, columns=["rows", "warned", "directed", "undecided"])


BENCHMARKS = {
    run.__name__: run
    for run in (
        series_accuracy,
        series_real,
        series_speed,
        series_seeds,
        series_many,
        series_bands,
        dependent_rows,
    )
}
