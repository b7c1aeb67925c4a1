"""The fits of a bootstrap, and their summaries."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from torchlingam.analysis.effects import along_paths
from torchlingam.analysis.resamples import Resample, ResamplePlan
from torchlingam.edges import Array, Edges, GraphData, Kind, Shape, is_symmetric
from torchlingam.errors import check_count, check_range
from torchlingam.graph.causal_graph import CausalGraph
from torchlingam.table.device import check_memory
from torchlingam.variables import Variable, Variables

if TYPE_CHECKING:
    from matplotlib.figure import Figure


MOST_PATHS = 100_000


class OrderStability(NamedTuple):
    ranks: pd.DataFrame  # each variable's place, from 1: mean, std, median and mode
    precedence: pd.DataFrame  # the share of resamples with the row before the column
    score: float  # 1 if all resamples agree on every pair, 0 for coin tosses


class BootstrapResult:
    """The `get_` methods are lingam's, and number the variables. The others give names.

    Shares are of the `n_sampling` resamples that could be fitted. `failures` has the message of
    each that could not.
    """

    # For series: the longest lag, and the number of matrices that stand side by side.
    _lags, _blocks = 0, 1

    def __init__(
        self,
        names: Sequence[str],
        plan: ResamplePlan,
        fits: dict[int, Resample],
        failures: list[str],
    ) -> None:
        self.names, self.failures = list(names), failures
        self.n_sampling, self.n_failed = len(fits), len(failures)
        self._plan, self._numbers, self._fits = plan, list(fits), list(fits.values())
        self._variables = Variables(plan.labels)
        self.labels = self._variables.labels
        self._weighted = self._fits[0].weighted

    def _adopt(self, plain: "BootstrapResult") -> None:
        """For a subclass that only lays the same fits out its own way."""
        fits = dict(zip(plain._numbers, plain._fits, strict=True))
        BootstrapResult.__init__(self, plain.names, plain._plan, fits, plain.failures)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.n_sampling} resamples, {self.n_failed} failed)"

    @property
    def resampled_indices_(self) -> NDArray[np.int64]:
        rows = np.stack([self._plan.draw(number) for number in self._numbers])
        return rows if self._plan.positions is None else self._plan.positions[rows]

    @cached_property
    def adjacency_matrices_(self) -> Array:
        """(resamples, variables, variables)"""
        matrices = self._room(self._blocks)
        for matrix, fit in zip(matrices, self._fits, strict=True):
            effects, causes, weights = self._entries(fit.edges)
            matrix[effects, causes] = weights
        return matrices

    def _room(self, blocks: int) -> Array:
        shape = self.n_sampling, len(self.names), blocks * len(self.names)
        check_memory(24 * math.prod(shape), torch.device("cpu"), "Every resample's matrix")
        return np.zeros(shape)

    def _entries(self, edges: Edges) -> tuple[Any, Any, Any]:
        """With the causes at lag k in the k-th block of columns."""
        return replace(edges, cause=edges.cause + edges.lag * len(self.names)).entries()

    @cached_property
    def total_effects_(self) -> Array:
        """(resamples, variables, variables), along the paths of each resample's graph."""
        if not self._weighted:
            raise ValueError("This method's edges have no weights, so there is no total effect.")
        graphs = (
            GraphData(self._variables, fit.edges, log_odds=fit.log_odds) for fit in self._fits
        )
        totals = self._room(1)
        for total, graph in zip(totals, graphs, strict=True):
            total[:] = along_paths(CausalGraph.of(graph))
        return totals

    def edges(self, confidence: float = 0.95) -> pd.DataFrame:
        """Every edge that was found, likeliest first: its kind and probability, then its weight's
        median and percentile interval over all resamples, with zero where it is absent.

        Resamples of a table lean as it does, so a pair that it leaves undecided stays so.
        """
        check_range("confidence", confidence, 0, 1)
        levels = [0.5, (1 - confidence) / 2, (1 + confidence) / 2]
        every = Edges.joined([fit.edges for fit in self._fits])
        every = every[every.lag <= self._lags]
        found = pd.DataFrame(
            {
                "lag": every.lag,
                "effect": every.effect,
                "cause": every.cause,
                "kind": np.where(every.kind == Kind.UNDECIDED, Kind.DIRECTED, every.kind),
                "weight": np.where(every.shape == Shape.LEVELS, np.nan, every.weight),
            }
        )
        rows = []
        alike = found.groupby(["lag", "effect", "cause", "kind"]).weight
        for (lag, effect, cause, kind), weights in alike:
            left_open = lag == 0 and frozenset((cause, effect)) in self._plan.undecided
            if kind == Kind.DIRECTED and left_open:
                kind = Kind.UNDECIDED
            padded = np.pad(weights.dropna().to_numpy(), (0, self.n_sampling - len(weights)))
            numbers = np.quantile(padded, levels) if weights.notna().any() else [math.nan] * 3
            edge = self.labels[cause], self.labels[effect], Kind(kind).word
            rows.append((*edge, len(weights) / self.n_sampling, *numbers, weights.median(), lag))
        columns = ["cause", "effect", "kind", "probability"]
        table = pd.DataFrame(
            rows, columns=[*columns, "median", "lower", "upper", "median_if_present", "lag"]
        )
        table = table if self._lags else table.drop(columns="lag")
        table = table.sort_values("probability", ascending=False, kind="stable", ignore_index=True)
        return table if self._weighted else table[columns]

    def consensus(self, min_probability: float = 0.5) -> CausalGraph:
        """The edges found at least that often, likeliest first, less any that would close a cycle.

        A weight is the median over the resamples that have the edge. An undecided pair counts the
        resamples that join it either way.
        """
        check_range("min_probability", min_probability, 0, 1)
        size, edges = len(self.names), self.edges()
        joined, paths = np.zeros((size, size), bool), np.eye(size, dtype=bool)
        effects, causes = (
            np.array(self._variables.positions(edges[end]), int) for end in ("effect", "cause")
        )
        undecided, either_way = (edges.kind == "undecided").to_numpy(), np.zeros((size, size))
        either_way[effects[undecided], causes[undecided]] = edges.probability[undecided]
        shares = edges.probability.to_numpy() + undecided * either_way[causes, effects]
        kinds, kept = np.array([Kind[word.upper()] for word in edges.kind], np.int8), []
        lags = edges.lag.to_numpy(np.int64) if self._lags else np.zeros(len(edges), np.int64)
        for at in np.flatnonzero(shares >= min_probability):
            i, j, is_arrow = effects[at], causes[at], not Kind(kinds[at]).symmetric
            if lags[at]:
                kept.append(at)
            elif not (joined[i, j] or (is_arrow and paths[j, i])):
                kept.append(at)
                joined[i, j] = joined[j, i] = True
                paths |= paths[:, i, None] & paths[j] & is_arrow
        weights = edges.median_if_present.to_numpy(float) if self._weighted else np.ones(len(edges))
        weights = np.where(kinds == Kind.CONFOUNDED, np.nan, np.nan_to_num(weights, nan=1))
        by_levels = self._weighted and edges.median_if_present.isna().to_numpy() & ~is_symmetric(
            kinds
        )
        chosen = replace(
            Edges.of(causes, effects, weights, Kind.DIRECTED),
            kind=kinds,
            lag=lags,
            reverse=np.where(is_symmetric(kinds), weights, 0),
            shape=(np.zeros(len(edges)) + by_levels * Shape.LEVELS).astype(np.int8),
        )[np.array(kept, int)]
        log_odds = sorted({variable for fit in self._fits for variable in fit.log_odds})
        return CausalGraph.of(
            GraphData(self._variables, chosen.tidied(), self._weighted, (), log_odds, self._lags)
        )

    def plot(self, min_probability: float = 0.5, **options: Any) -> "Figure":
        """The consensus graph, with wider lines for likelier edges. See `CausalGraph.plot`."""
        return self.consensus(min_probability).plot(probabilities=self.edges(), **options)

    def order_stability(self) -> OrderStability:
        if self._fits[0].ranks is None:
            raise ValueError("This method gives no causal order.")
        places = np.array([fit.ranks for fit in self._fits])
        table = pd.DataFrame(places, columns=self.labels)
        ranks = table.agg(["mean", "std", "median"]).T.assign(mode=table.mode().iloc[0])
        before = np.stack([(column[:, None] < places).mean(0) for column in places.T])
        margins = np.abs(before - before.T)[np.triu_indices(len(before), 1)]
        score = float(margins.mean()) if len(margins) else 1.0
        return OrderStability(ranks, pd.DataFrame(before, self.labels, self.labels), score)

    def get_probabilities(self, min_causal_effect: float | None = None) -> Array:
        """[i, j] is the share of resamples with an edge from j to i larger than that."""
        size = len(self.names)
        cells = np.concatenate([cells for cells, _ in self._present(min_causal_effect)])
        return (
            np.bincount(cells, minlength=self._blocks * size**2).reshape(size, -1) / self.n_sampling
        )

    def get_causal_direction_counts(
        self,
        n_directions: int | None = None,
        min_causal_effect: float | None = None,
        split_by_causal_effect_sign: bool = False,
    ) -> dict[str, list[int]]:
        """Lists "from", "to", "count" and perhaps "sign", commonest first."""
        graphs = self._signed(min_causal_effect, split_by_causal_effect_sign)
        common = _commonest(Counter(itertools.chain(*graphs)), "n_directions", n_directions)
        edges = self._as_lists([edge for edge, _ in common], split_by_causal_effect_sign)
        return edges | {"count": [count for _, count in common]}

    def get_directed_acyclic_graph_counts(
        self,
        n_dags: int | None = None,
        min_causal_effect: float | None = None,
        split_by_causal_effect_sign: bool = False,
    ) -> dict[str, list[Any]]:
        """Lists "dag" and "count", commonest first. A dag has "from", "to" and perhaps "sign"."""
        graphs = self._signed(min_causal_effect, split_by_causal_effect_sign)
        common = _commonest(Counter(graphs), "n_dags", n_dags)
        dags = [self._as_lists(graph, split_by_causal_effect_sign) for graph, _ in common]
        return {"dag": dags, "count": [count for _, count in common]}

    def get_total_causal_effects(
        self, min_causal_effect: float | None = None
    ) -> dict[str, list[Any]]:
        """Lists "from", "to" and "probability", likeliest first, with the median "effect" and its
        95% "lower" and "upper" over all resamples, and the median "effect_if_present"."""
        totals = self.total_effects_
        present = np.abs(totals) > _threshold(min_causal_effect)
        shares = present.mean(0)
        cells = np.argwhere(shares)[np.argsort(-shares[shares > 0], kind="stable")]
        rows = [
            (j, i, *_effect_summary(totals[:, i, j], present[:, i, j])) for i, j in cells.tolist()
        ]
        return _columns(("from", "to", *_EFFECT_FIELDS), rows)

    def get_paths(
        self, from_index: Variable, to_index: Variable, min_causal_effect: float | None = None
    ) -> dict[str, list[Any]]:
        """Lists each "path" between the two, with the figures of `get_total_causal_effects`."""
        start, end = self._variables.index(from_index), self._variables.index(to_index)
        return self._paths(start, end, min_causal_effect)

    def _paths(self, start: int, end: int, least: float | None) -> dict[str, list[Any]]:
        """A variable at lag k is numbered k * variables + its own number."""
        import networkx

        size = len(self.names)
        nodes = (max(start, end) // size + 1) * size
        products: dict[tuple[int, ...], list[float]] = defaultdict(list)
        for cells, weights in self._present(least, directed=True):
            graph = networkx.empty_graph(nodes, networkx.DiGraph)
            effects, causes = np.divmod(cells, self._blocks * size)
            graph.add_weighted_edges_from(
                (cause + shift, effect + shift, weight)
                for cause, effect, weight in zip(
                    causes.tolist(), effects.tolist(), weights, strict=True
                )
                for shift in range(0, nodes - cause, size)
                if cause // size <= self._lags
            )
            graph.remove_nodes_from(set(graph) - networkx.ancestors(graph, end) - {start, end})
            for path in networkx.all_simple_paths(graph, start, end):
                steps = (graph[a][b]["weight"] for a, b in itertools.pairwise(path))
                products[tuple(path)].append(math.prod(steps))
                if len(products) > MOST_PATHS:
                    raise ValueError(
                        f"There are over {MOST_PATHS:,} paths. Raise min_causal_effect."
                    )
        rows = []
        for path, values in sorted(products.items(), key=lambda item: (-len(item[1]), item[0])):
            padded = np.pad(values, (0, self.n_sampling - len(values)))
            rows.append((list(path), *_effect_summary(padded, padded != 0)))
        table = _columns(("path", *_EFFECT_FIELDS), rows)
        return table if self._weighted else {key: table[key] for key in ("path", "probability")}

    def _present(self, least: float | None, directed: bool = False) -> list[tuple[Any, Any]]:
        """Each fit's larger entries, and their cells, numbered along the matrix's rows."""
        least, size, present = _threshold(least), len(self.names), []
        for edges in (fit.edges.arrows() if directed else fit.edges for fit in self._fits):
            effects, causes, weights = self._entries(edges)
            cells = effects * self._blocks * size + causes
            weights = weights[cells.argsort()]
            large = np.abs(weights) > least
            present.append((np.sort(cells)[large], weights[large]))
        return present

    def _signed(self, least: float | None, by_sign: bool) -> list[tuple[tuple[int, int], ...]]:
        return [
            tuple(
                zip(cells.tolist(), np.where(by_sign & (weights < 0), -1, 1).tolist(), strict=True)
            )
            for cells, weights in self._present(least)
        ]

    def _as_lists(self, edges: Sequence[tuple[int, int]], by_sign: bool) -> dict[str, list[int]]:
        size = self._blocks * len(self.names)
        rows = [(cell % size, cell // size, sign) for cell, sign in edges]
        return _columns(("from", "to", "sign") if by_sign else ("from", "to"), rows)


_EFFECT_FIELDS = ("effect", "probability", "lower", "upper", "effect_if_present")


def _effect_summary(values: Array, present: NDArray[np.bool_]) -> list[float]:
    median, lower, upper = np.nanquantile(values, [0.5, 0.025, 0.975]).tolist()
    return [median, float(present.mean()), lower, upper, float(np.median(values[present]))]


def _threshold(least: float | None) -> float:
    check_range("min_causal_effect", 0 if least is None else least, 0, math.inf)
    return least or 0.0


def _commonest(counts: Counter[Any], name: str, most: int | None) -> list[tuple[Any, int]]:
    if most is not None:
        check_count(name, most, 1)
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:most]


def _columns(keys: Sequence[str], rows: Sequence[Sequence[Any]]) -> dict[str, list[Any]]:
    return {key: [row[place] for row in rows] for place, key in enumerate(keys)}
