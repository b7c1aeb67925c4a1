"""A causal graph with named variables."""

import io
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from torchlingam.dag import Mask
from torchlingam.edges import Edges, GraphData, Kind, words
from torchlingam.errors import check_option, listing
from torchlingam.graph import formats
from torchlingam.graph.files import PathLike, write_file
from torchlingam.variables import Variable, Variables, aligned, is_labelled

if TYPE_CHECKING:
    import networkx
    from matplotlib.figure import Figure


class CausalGraph:
    """Named variables and the edges between them.

    Parameters
    ----------
    adjacency_matrix : array, Tensor or DataFrame of shape (variables, variables)
        Entry [i, j] is the effect of j on i, and zero where there is no edge. NaN marks a
        confounded pair, and an entry in both directions an undirected edge.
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
        Made from the edges on first use.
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
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"An adjacency matrix is square; this one has shape {matrix.shape}.")
        variables = Variables.numbered(len(matrix)) if names is None else Variables(names)
        if len(variables) != len(matrix):
            raise ValueError(f"Expected {len(matrix)} different names; got {variables.names}.")
        self._hold(variables, Edges.of_matrix(matrix), weighted, correlated)

    @classmethod
    def of_edges(
        cls,
        variables: Variables,
        edges: Edges,
        weighted: bool = True,
        correlated: Iterable[Sequence[int]] = (),
    ) -> "CausalGraph":
        """From numbered edges, with no matrix."""
        graph = cls.__new__(cls)
        graph._hold(variables, edges, weighted, correlated)
        return graph

    def _hold(
        self,
        variables: Variables,
        edges: Edges,
        weighted: bool,
        correlated: Iterable[Sequence[int]],
    ) -> None:
        self.variables, self.names, self.labels = variables, variables.names, variables.labels
        self.edge_list, self.weighted = edges, weighted
        self.correlated = sorted({(int(min(pair)), int(max(pair))) for pair in correlated})

    @property
    def data(self) -> GraphData:
        return GraphData(self.variables, self.edge_list, self.weighted, self.correlated)

    @cached_property
    def adjacency_matrix(self) -> NDArray[np.float64]:
        return self.edge_list.matrix(len(self.names))

    def index(self, variable: Variable) -> int:
        """The column number of a variable given by its label or by that number."""
        return self.variables.index(variable)

    def kinds(self) -> NDArray[np.int8]:
        """[effect, cause] is the edge's `Kind`, or 0. A symmetric one is marked both ways."""
        return self.edge_list.kinds(len(self.names))

    def mask(self, kind: Kind) -> Mask:
        """[effect, cause] is whether there is an edge of that kind."""
        return self.edge_list[self.edge_list.kind == kind].kinds(len(self.names)) != 0

    def parents(self) -> Mask:
        """[effect, cause] is whether the cause is in the effect's equation."""
        return self.edge_list.arrows().kinds(len(self.names)) != 0

    def edges(self) -> pd.DataFrame:
        """One row for each edge: cause, effect, weight and kind.

        An undirected edge or a confounded pair has one row, with its ends in column order.
        """
        edges = self.edge_list
        return pd.DataFrame(
            {
                "cause": self.variables.at(edges.cause),
                "effect": self.variables.at(edges.effect),
                "weight": np.where(edges.kind == Kind.CONFOUNDED, np.nan, edges.weight),
                "kind": words(edges.kind),
            }
        )

    def to_networkx(self) -> "networkx.DiGraph":
        """A DiGraph from cause to effect, with "weight" and "kind" on its edges.

        An undirected edge or a confounded pair may hide an effect either way, so it has an arc each
        way. A confounded or correlated pair gets a common cause, a node with `observed="no"`.
        """
        import networkx

        graph = networkx.DiGraph()
        graph.add_nodes_from(self.labels)
        for cause, effect, weight, kind in self.edges().itertuples(index=False):
            details = {"kind": kind} | ({} if kind == "confounded" else {"weight": weight})
            graph.add_edge(cause, effect, **details)
            if kind != "directed":
                graph.add_edge(effect, cause, **details)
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

    def to_html(self, path: PathLike, truth: Any = None, *, probabilities: Any = None) -> None:
        """Write an interactive page that needs no network. The options are those of `plot`."""
        from torchlingam.pictures import page, scene

        true = None if truth is None else self.matched(truth).data
        write_file(path, page.to_html(scene.Diagram.of(self.data, true, probabilities)))

    def save(self, path: PathLike) -> None:
        """Write versioned JSON. A failure leaves any earlier file whole."""
        write_file(path, formats.to_json(self.data))

    @classmethod
    def load(cls, path: PathLike) -> "CausalGraph":
        """Read what `save` wrote, in this release or an earlier one."""
        return cls(**formats.from_json(Path(path).read_bytes(), str(path)))

    def subgraph(self, variables: Sequence[Variable]) -> "CausalGraph":
        """These variables, in this order, and the edges among them."""
        kept = [self.index(variable) for variable in variables]
        places = np.full(len(self.names), -1)
        places[kept] = range(len(kept))
        correlated = [p for pair in self.correlated if min(p := places[[*pair]].tolist()) >= 0]
        edges, labels = self.edge_list.renumbered(places), self.variables.at(kept)
        return CausalGraph.of_edges(Variables(labels), edges, self.weighted, correlated)

    def neighbourhood(self, variable: Variable, steps: int = 1) -> "CausalGraph":
        """The subgraph within `steps` edges of a variable, in either direction."""
        kinds, near = self.kinds(), np.arange(len(self.names)) == self.index(variable)
        for _ in range(steps):
            near |= kinds[near].any(0) | kinds[:, near].any(1)
        return self.subgraph([self.names[index] for index in np.flatnonzero(near)])

    def plot(
        self,
        truth: Any = None,
        *,
        probabilities: Any = None,
        around: Variable = None,
        view: str = "auto",
        ax: Any = None,
    ) -> "Figure":
        """Draw the graph with matplotlib, and return the figure. No edge is too small to be drawn.

        Parameters
        ----------
        truth : CausalGraph or adjacency matrix, optional
            Makes correct edges green, false ones red, and missed ones dashed orange.
        probabilities : BootstrapResult, optional
            Draws likelier edges wider.
        around : name or index, optional
            Draws only that variable's neighbourhood.
        view : {"auto", "layers", "matrix"}
            "auto" takes the matrix past 60 variables or 80 edges.
        ax : matplotlib Axes, optional
        """
        from torchlingam.pictures import drawing, scene

        check_option("view", view, ("auto", "layers", "matrix"))
        graph, truth = self, None if truth is None else self.matched(truth)
        if around is not None:
            centre = self.names[self.index(around)]
            near = {n for g in (self, truth or self) for n in g.neighbourhood(centre).names}
            graph = self.subgraph([name for name in self.names if name in near])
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
            if not isinstance(other, pd.DataFrame) and len(other) != len(self.names):
                raise ValueError(f"The graphs have {len(self.names)} and {len(other)} variables.")
            return CausalGraph(other, self.labels)
        if unmatched := set(other.names) ^ set(self.names):
            raise ValueError(f"Only one of the graphs has {listing(sorted(unmatched))}.")
        return other if other.names == self.names else other.subgraph(self.names)

    def _repr_png_(self) -> bytes:
        from torchlingam.pictures import charts, drawing, scene

        return charts.as_png(drawing.draw(scene.Diagram.of(self.data), "auto", None, managed=False))

    def __repr__(self) -> str:
        return f"CausalGraph({len(self.names)} variables, {len(self.edge_list)} edges)"
