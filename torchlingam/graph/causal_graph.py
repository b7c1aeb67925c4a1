"""A causal graph with named variables."""

import io
import itertools
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from torchlingam.dag import Mask
from torchlingam.edges import Edges, GraphData, Kind, Shape, words
from torchlingam.errors import check_option, check_range, listing
from torchlingam.graph import formats
from torchlingam.graph.files import PathLike, write_file
from torchlingam.variables import Variable, Variables, aligned, is_labelled, plain

if TYPE_CHECKING:
    import networkx
    from matplotlib.figure import Figure

Pairs = Iterable[Iterable[Variable]]


class CausalGraph:
    """Named variables and the edges between them.

    Parameters
    ----------
    adjacency_matrix : array, Tensor or DataFrame of shape (variables, variables)
        Entry [i, j] is the effect of j on i, and zero where there is no edge. NaN marks a
        confounded pair. Equal entries in both directions are an undirected edge, and unequal ones a
        loop. For series, a stack of them for lags 0, 1, ...
    names : sequence of labels, optional
        Defaults to a DataFrame's own, or else to x0, x1, ...
    weighted : bool
        False where an entry of 1 only says that there is an edge.
    correlated : sequence of pairs of column numbers
        Variables whose noise is correlated, though neither can cause the other.

    Attributes
    ----------
    labels : list
        The variables as they were given, which is how tables and exports show them.
    names : list of str
        The same as text.
    adjacency_matrix : ndarray
        Of the instantaneous edges. It is made on first use.
    lags : int
        The longest lag of a series' graph, and otherwise 0.
    adjacency_matrices : ndarray of shape (1 + lags, variables, variables)
    """

    def __init__(
        self,
        adjacency_matrix: Any,
        names: Sequence[Hashable] | None = None,
        *,
        weighted: bool = True,
        correlated: Iterable[Sequence[int]] = (),
    ) -> None:
        if isinstance(adjacency_matrix, pd.DataFrame) and is_labelled(adjacency_matrix):
            names = adjacency_matrix.columns.tolist() if names is None else names
            adjacency_matrix = aligned(adjacency_matrix, Variables(names))
        if isinstance(adjacency_matrix, torch.Tensor):
            adjacency_matrix = adjacency_matrix.detach().cpu().double().numpy()
        matrix: NDArray[np.float64] = np.asarray(adjacency_matrix, dtype=np.float64)
        if matrix.ndim not in (2, 3) or matrix.shape[-2] != matrix.shape[-1]:
            raise ValueError(f"An adjacency matrix is square; this one has shape {matrix.shape}.")
        matrices = matrix if matrix.ndim == 3 else matrix[None]
        matrix, edges = matrices[0], Edges.of_matrices(matrices).with_loops()
        variables = Variables.numbered(len(matrix)) if names is None else Variables(names)
        if len(variables) != len(matrix):
            raise ValueError(f"Expected {len(matrix)} different names; got {variables.names}.")
        self._hold(
            GraphData(
                variables, edges, weighted, list(map(_pair, correlated)), (), len(matrices) - 1
            )
        )

    @classmethod
    def of(cls, data: GraphData) -> "CausalGraph":
        """From numbered edges, with no matrix."""
        graph = cls.__new__(cls)
        graph._hold(data)
        return graph

    @classmethod
    def from_edges(
        cls, edges: Pairs, confounded: Pairs = (), names: Iterable[Hashable] = ()
    ) -> "CausalGraph":
        """From (cause, effect) pairs, and the pairs that share a hidden cause.

        `names` sets the variables' order, and may add some that have no edge.
        """
        edges, confounded = _pairs(edges), _pairs(confounded)
        variables = Variables(dict.fromkeys([*names, *itertools.chain(*edges, *confounded)]))
        parts = []
        for pairs, kind, weight in (
            (edges, Kind.DIRECTED, 1),
            (confounded, Kind.CONFOUNDED, np.nan),
        ):
            ends = np.array([variables.positions(pair) for pair in pairs], int).reshape(-1, 2)
            ends = np.unique(np.sort(ends) if kind.symmetric else ends, axis=0)
            parts.append(Edges.of(ends[:, 0], ends[:, 1], np.full(len(ends), weight, float), kind))
        return cls.of(GraphData(variables, Edges.joined(parts), weighted=False))

    def edit(self, add: Pairs = (), remove: Pairs = (), reverse: Pairs = ()) -> "CausalGraph":
        """A new graph, with no weights, for `fit(graph=)`. Pairs are (cause, effect).

        `remove` takes out a pair's arrow, or if it has none, its other mark. `add` also settles an
        undirected or undecided edge.
        """
        if self.lags:
            raise ValueError("A graph with lags cannot be edited.")
        edges = self.edge_list
        for action, pairs in (("remove", remove), ("reverse", reverse), ("add", add)):
            for pair in _pairs(pairs):
                cause, effect = map(self.index, pair)
                along = (edges.cause == cause) & (edges.effect == effect)
                either = along | (edges.cause == effect) & (edges.effect == cause)
                unsettled = either & np.isin(edges.kind, (Kind.UNDECIDED, Kind.UNDIRECTED))
                old = unsettled | (along & (edges.kind == Kind.DIRECTED))
                if action == "remove" and not old.any():
                    old = either & (edges.kind == Kind.CONFOUNDED)
                if action != "add" and not old.any():
                    raise ValueError(
                        f"There is no edge from {pair[0]!r} to {pair[1]!r} to {action}."
                    )
                if action == "reverse":
                    cause, effect = effect, cause
                    old |= either & (edges.kind == Kind.DIRECTED)
                new = Edges.of(np.array([cause]), np.array([effect]), np.ones(1), Kind.DIRECTED)
                edges = Edges.joined([edges[~old], *[new] * (action != "remove")])
        weight = np.where(edges.kind == Kind.CONFOUNDED, np.nan, 1)
        edges = replace(edges, weight=weight)
        return CausalGraph.of(self.data._replace(edges=edges, weighted=False, log_odds=()))

    def _hold(self, data: GraphData) -> None:
        self.data = data._replace(correlated=sorted(set(map(_pair, data.correlated))))
        self.variables, self.edge_list, self.weighted, self.correlated = self.data[:4]
        self.names, self.labels, self.lags = data.variables.names, data.variables.labels, data.lags

    @cached_property
    def adjacency_matrix(self) -> NDArray[np.float64]:
        return self.edge_list.at_lag(0).matrix(len(self.names))

    @cached_property
    def adjacency_matrices(self) -> NDArray[np.float64]:
        lags = range(self.lags + 1)
        return np.stack([self.edge_list.at_lag(lag).matrix(len(self.names)) for lag in lags])

    def index(self, variable: Variable) -> int:
        """The column number of a variable given by its label or by that number."""
        return self.variables.index(variable)

    def kinds(self) -> NDArray[np.int8]:
        """[effect, cause] is the edge's `Kind`, or 0. A symmetric one is marked both ways."""
        return self.edge_list.at_lag(0).kinds(len(self.names))

    def mask(self, kind: Kind) -> Mask:
        """[effect, cause] is whether there is an edge of that kind."""
        return self.edge_list[self.edge_list.kind == kind].at_lag(0).kinds(len(self.names)) != 0

    def parents(self) -> Mask:
        """[effect, cause] is whether the cause is in the effect's equation."""
        return self.edge_list.arrows().at_lag(0).kinds(len(self.names)) != 0

    def edges(self) -> pd.DataFrame:
        """A row for each edge: cause, effect, weight, kind, strength, shape, forward and any lag.

        An undirected edge or a confounded pair has one row, with its ends in column order.
        """
        edges = self.edge_list
        no_weight = (edges.kind == Kind.CONFOUNDED) | (edges.shape == Shape.LEVELS)
        table = {
            "cause": self.variables.at(edges.cause),
            "effect": self.variables.at(edges.effect),
            "weight": np.where(no_weight, np.nan, edges.weight),
            "kind": words(edges.kind),
            "strength": edges.strength,
            "shape": words(edges.shape, Shape),
            "forward": edges.forward,
        }
        return pd.DataFrame(table | ({"lag": edges.lag} if self.lags else {}))

    def to_networkx(self) -> "networkx.DiGraph":
        """A DiGraph from cause to effect, with what `edges` knows of each edge as its attributes.

        An undirected edge or a confounded pair may hide an effect either way, so it has an arc each
        way. A confounded or correlated pair gets a common cause, a node with `observed="no"`,
        and a factor is such a node. A graph with lags is a MultiDiGraph, whose keys are the lags.
        """
        import networkx

        graph = networkx.MultiDiGraph() if self.lags else networkx.DiGraph()
        graph.add_nodes_from(self.labels)
        joined = self.parents() | self.parents().T
        for edge in self.edges().to_dict("records"):
            ends = edge.pop("cause"), edge.pop("effect")
            details = {key: value for key, value in edge.items() if pd.notna(value) and value != ""}
            key = [edge["lag"]] if self.lags else []
            if edge["kind"] == "confounded" and joined[tuple(map(self.index, ends))]:
                continue  # its hidden node shows it
            graph.add_edge(*ends, *key, **details)
            if Kind[edge["kind"].upper()].symmetric:
                graph.add_edge(*ends[::-1], *key, **details)
        for hidden, pair in formats.hidden_causes(self.data).items():
            graph.add_node(hidden, observed="no")
            graph.add_edges_from(((hidden, self.labels[end]) for end in pair), kind="confounded")
        return graph

    def to_dot(self) -> str:
        """Graphviz source with the arcs of `to_networkx()`. Making it needs no Graphviz program."""
        return str(formats.to_graphviz(self.data).source)

    def to_graphml(self, path: PathLike) -> None:
        """Write `to_networkx()` as GraphML."""
        import networkx

        buffer = io.BytesIO()
        networkx.write_graphml_xml(self.to_networkx(), buffer)
        write_file(path, buffer.getvalue())

    def to_html(
        self,
        path: PathLike,
        truth: Any = None,
        *,
        probabilities: Any = None,
        min_strength: float = 0.0,
    ) -> None:
        """Write an interactive page that needs no network. The options are those of `plot`."""
        from torchlingam.pictures import page, scene

        true = None if truth is None else self.matched(truth).data
        diagram = scene.Diagram.of(self.stronger_than(min_strength).data, true, probabilities)
        write_file(path, page.to_html(diagram))

    def save(self, path: PathLike) -> None:
        """Write versioned JSON. A failure leaves any earlier file whole."""
        write_file(path, formats.to_json(self.data))

    @classmethod
    def load(cls, path: PathLike) -> "CausalGraph":
        """Read what `save` wrote, in this release or an earlier one."""
        return cls.of(formats.from_json(Path(path).read_bytes(), str(path)))

    def subgraph(self, variables: Sequence[Variable]) -> "CausalGraph":
        """These variables, in this order, and the edges among them."""
        kept = [self.index(variable) for variable in variables]
        places = np.full(len(self.names), -1)
        places[kept] = range(len(kept))
        correlated = [p for pair in self.correlated if min(p := places[[*pair]].tolist()) >= 0]
        return CausalGraph.of(
            self.data._replace(
                variables=Variables(self.variables.at(kept)),
                edges=self.edge_list.renumbered(places),
                correlated=correlated,
                factors=[[own[v] for v in kept] for own in self.data.factors],
                log_odds=[int(places[v]) for v in self.data.log_odds if places[v] >= 0],
            )
        )

    def stronger_than(self, min_strength: float) -> "CausalGraph":
        """Less the edges whose strength is known to be lower."""
        check_range("min_strength", min_strength, 0, 1)
        edges = self.edge_list[~(self.edge_list.strength < min_strength)]
        return CausalGraph.of(self.data._replace(edges=edges))

    def neighbourhood(self, variable: Variable, steps: int = 1) -> "CausalGraph":
        """The subgraph within `steps` edges of a variable, in either direction."""
        ends, near = np.stack([self.edge_list.cause, self.edge_list.effect]), [self.index(variable)]
        for _ in range(steps):
            near = np.union1d(near, ends[:, np.isin(ends, near).any(0)]).tolist()
        return self.subgraph([self.names[index] for index in near])

    def plot(
        self,
        truth: Any = None,
        *,
        probabilities: Any = None,
        around: Variable = None,
        min_strength: float = 0.0,
        view: str = "auto",
        ax: Any = None,
    ) -> "Figure":
        """Draw the graph with matplotlib, and return the figure.

        Stronger edges are wider, and an undecided one has no arrowhead.

        Parameters
        ----------
        truth : CausalGraph or adjacency matrix, optional
            Makes correct edges green, false ones red, and missed ones dashed orange.
        probabilities : BootstrapResult, optional
            Draws likelier edges wider instead.
        around : name or index, optional
            Draws only that variable's neighbourhood.
        min_strength : float
            Leaves out weaker edges.
        view : {"auto", "layers", "matrix"}
            "auto" takes the matrix past 60 variables or 80 edges.
        ax : matplotlib Axes, optional
        """
        from torchlingam.pictures import drawing, scene

        check_option("view", view, ("auto", "layers", "matrix"))
        graph, truth = (
            self.stronger_than(min_strength),
            None if truth is None else self.matched(truth),
        )
        if around is not None:
            centre = self.names[self.index(around)]
            near = {n for g in (graph, truth or graph) for n in g.neighbourhood(centre).names}
            graph = graph.subgraph([name for name in self.names if name in near])
            truth = truth and truth.subgraph(graph.names)
        return drawing.draw(
            scene.Diagram.of(graph.data, truth and truth.data, probabilities), view, ax
        )

    def matched(self, other: Any) -> "CausalGraph":
        """Another graph or matrix, with its variables in this one's order.

        They are matched by label if it has labels, and otherwise by position.
        """
        if not isinstance(other, CausalGraph):
            unnamed = self.names == Variables.numbered(len(self.names)).names
            if unnamed and isinstance(other, pd.DataFrame) and set(other) != set(self.names):
                other = CausalGraph(other).adjacency_matrix
            size = len(other[0] if np.ndim(other) == 3 else other)
            if not isinstance(other, pd.DataFrame) and size != len(self.names):
                raise ValueError(f"The graphs have {len(self.names)} and {size} variables.")
            return CausalGraph(other, self.labels)
        if unmatched := set(other.names) ^ set(self.names):
            raise ValueError(f"Only one of the graphs has {listing(sorted(unmatched))}.")
        return other if other.names == self.names else other.subgraph(self.names)

    def _repr_png_(self) -> bytes:
        from torchlingam.pictures import charts, drawing, scene

        return charts.as_png(drawing.draw(scene.Diagram.of(self.data), "auto", None, managed=False))

    def __repr__(self) -> str:
        return f"CausalGraph({len(self.names)} variables, {len(self.edge_list)} edges)"


def _pair(ends: Sequence[int]) -> tuple[int, int]:
    return int(min(ends)), int(max(ends))


def _pairs(pairs: Pairs) -> list[tuple[Any, ...]]:
    found = []
    for pair in pairs if isinstance(pairs, Iterable) and not isinstance(pairs, str) else [pairs]:
        ends = () if isinstance(pair, str) or not isinstance(pair, Iterable) else tuple(pair)
        if len(ends) != 2 or ends[0] == ends[1]:
            raise ValueError(f"An edge is a pair of two variables, (cause, effect); got {pair!r}.")
        found.append(tuple(map(plain, ends)))
    return found
