"""A causal graph with named variables."""

import io
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from torchlingam.errors import check_option, listing
from torchlingam.graph import formats
from torchlingam.graph.files import PathLike, write_file
from torchlingam.variables import Variable, Variables, aligned, is_labelled

if TYPE_CHECKING:
    import networkx
    from matplotlib.figure import Figure

KINDS = ("directed", "undirected", "confounded")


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
        matrix: NDArray[np.float64] = np.asarray(adjacency_matrix, dtype=np.float64).copy()
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"An adjacency matrix is square; this one has shape {matrix.shape}.")
        self.adjacency_matrix = matrix
        self.variables = Variables.numbered(len(matrix)) if names is None else Variables(names)
        self.names, self.labels = self.variables.names, self.variables.labels
        self.weighted = weighted
        self.correlated = sorted({(int(min(pair)), int(max(pair))) for pair in correlated})
        if len(self.names) != len(matrix):
            raise ValueError(f"Expected {len(matrix)} different names; got {self.names}.")

    def index(self, variable: Variable) -> int:
        """The column number of a variable given by its label or by that number."""
        return self.variables.index(variable)

    def kinds(self) -> NDArray[np.int8]:
        """[effect, cause] is 0 for no edge, or else 1 more than its kind's place in `KINDS`.

        An undirected edge or a confounded pair is marked both ways.
        """
        present, unknown = self.adjacency_matrix != 0, np.isnan(self.adjacency_matrix)
        kinds = present.astype(np.int8)
        kinds[present & present.T] = 2
        kinds[unknown | unknown.T] = 3
        return kinds

    def edges(self) -> pd.DataFrame:
        """One row for each edge: cause, effect, weight and kind.

        An undirected edge or a confounded pair has one row, with its ends in column order.
        """
        kinds = self.kinds()
        causes, effects = np.nonzero(kinds.T)
        listed = (kinds[effects, causes] == 1) | (causes < effects)
        causes, effects = causes[listed], effects[listed]
        kind = kinds[effects, causes]
        return pd.DataFrame(
            {
                "cause": self.variables.at(causes),
                "effect": self.variables.at(effects),
                "weight": np.where(kind == 3, np.nan, self.adjacency_matrix[effects, causes]),
                "kind": np.array(KINDS, dtype=object)[kind - 1],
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
        for hidden, pair in formats.hidden_causes(self).items():
            graph.add_node(hidden, observed="no")
            graph.add_edges_from(((hidden, self.labels[end]) for end in pair), kind="confounded")
        return graph

    def to_dot(self) -> str:
        """Graphviz source with the arcs of `to_networkx()`. Making it needs no Graphviz program."""
        return str(formats.to_graphviz(self).source)

    def to_graphml(self, path: PathLike) -> None:
        """Write `to_networkx()` as GraphML."""
        import networkx

        buffer = io.BytesIO()
        networkx.write_graphml_xml(self.to_networkx(), buffer)
        write_file(path, buffer.getvalue())

    def to_html(self, path: PathLike, truth: Any = None, *, probabilities: Any = None) -> None:
        """Write an interactive page that needs no network. The options are those of `plot`."""
        from torchlingam.graph import page, scene

        write_file(
            path,
            page.to_html(
                self,
                scene.strokes(self, None if truth is None else self.matched(truth), probabilities),
            ),
        )

    def save(self, path: PathLike) -> None:
        """Write versioned JSON. A failure leaves any earlier file whole."""
        write_file(path, formats.to_json(self))

    @classmethod
    def load(cls, path: PathLike) -> "CausalGraph":
        """Read what `save` wrote, in this release or an earlier one."""
        return cls(**formats.from_json(Path(path).read_bytes(), str(path)))

    def subgraph(self, variables: Sequence[Variable]) -> "CausalGraph":
        """These variables, in this order, and the edges among them."""
        kept = [self.index(variable) for variable in variables]
        matrix = self.adjacency_matrix[np.ix_(kept, kept)]
        place = {index: place for place, index in enumerate(kept)}
        correlated = [(place[i], place[j]) for i, j in self.correlated if {i, j} <= place.keys()]
        labels = [self.labels[index] for index in kept]
        return CausalGraph(matrix, labels, weighted=self.weighted, correlated=correlated)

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
        from torchlingam.graph import drawing, scene

        check_option("view", view, ("auto", "layers", "matrix"))
        graph, truth = self, None if truth is None else self.matched(truth)
        if around is not None:
            centre = self.names[self.index(around)]
            near = {n for g in (self, truth or self) for n in g.neighbourhood(centre).names}
            graph = self.subgraph([name for name in self.names if name in near])
            truth = truth and truth.subgraph(graph.names)
        return drawing.draw(graph, scene.strokes(graph, truth, probabilities), view, ax)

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
        from torchlingam.graph import charts, drawing, scene

        lines = scene.strokes(self, None, None)
        return charts.as_png(drawing.draw(self, lines, "auto", None, managed=False))

    def __repr__(self) -> str:
        return f"CausalGraph({len(self.names)} variables, {len(self.edges())} edges)"
