"""A causal graph with named variables."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from torchlingam.errors import check_option, listing
from torchlingam.graph import formats
from torchlingam.graph.files import PathLike, write_file

if TYPE_CHECKING:
    import networkx
    from matplotlib.figure import Figure

KINDS = ("directed", "undirected", "confounded")


def variable_index(variable: Any, number: Mapping[str, int]) -> int:
    if isinstance(variable, str) and variable in number:
        return number[variable]
    if isinstance(variable, int | np.integer) and 0 <= variable < len(number):
        return int(variable)
    shown = variable.item() if isinstance(variable, np.generic) else variable
    raise ValueError(
        f"{shown!r} is not a variable. Use an index from 0 to {len(number) - 1}, "
        f"or one of {listing(list(number))}."
    )


class CausalGraph:
    """Named variables and the edges between them.

    Parameters
    ----------
    adjacency_matrix : array or Tensor of shape (variables, variables)
        Entry [i, j] is the effect of j on i, and zero where there is no edge. NaN marks a
        confounded pair, and an entry in both directions an undirected edge.
    names : sequence of str, optional
        Defaults to x0, x1, ...
    weighted : bool
        False where an entry of 1 only says that there is an edge.
    """

    def __init__(
        self, adjacency_matrix: Any, names: Sequence[str] | None = None, *, weighted: bool = True
    ) -> None:
        if isinstance(adjacency_matrix, torch.Tensor):
            adjacency_matrix = adjacency_matrix.detach().cpu().double().numpy()
        matrix: NDArray[np.float64] = np.asarray(adjacency_matrix, dtype=np.float64).copy()
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"An adjacency matrix is square; this one has shape {matrix.shape}.")
        self.adjacency_matrix = matrix
        self.names = (
            [f"x{i}" for i in range(len(matrix))] if names is None else list(map(str, names))
        )
        self.weighted = weighted
        if not len(set(self.names)) == len(self.names) == len(matrix):
            raise ValueError(f"Expected {len(matrix)} different names; got {self.names}.")

    def index(self, variable: str | int) -> int:
        """The column number of a variable given by name or by number."""
        return variable_index(variable, {name: i for i, name in enumerate(self.names)})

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
        names = np.array(self.names, dtype=object)
        return pd.DataFrame(
            {
                "cause": names[causes],
                "effect": names[effects],
                "weight": np.where(kind == 3, np.nan, self.adjacency_matrix[effects, causes]),
                "kind": np.array(KINDS, dtype=object)[kind - 1],
            }
        )

    def to_networkx(self) -> "networkx.DiGraph":
        """A DiGraph from cause to effect, with "weight" and "kind" on its edges.

        An undirected edge runs both ways. A confounded pair gets a common cause, a node with
        `observed="no"`, which is how DoWhy reads one.
        """
        import networkx

        graph = networkx.DiGraph()
        graph.add_nodes_from(self.names)
        for cause, effect, weight, kind in self.edges().itertuples(index=False):
            if kind == "confounded":
                hidden = f"hidden({cause}, {effect})"
                graph.add_node(hidden, observed="no")
                graph.add_edges_from([(hidden, cause), (hidden, effect)], kind=kind)
                continue
            graph.add_edge(cause, effect, weight=weight, kind=kind)
            if kind == "undirected":
                graph.add_edge(effect, cause, weight=weight, kind=kind)
        return graph

    def to_dot(self) -> str:
        """Graphviz source. Making it needs no Graphviz program."""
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

        write_file(path, page.to_html(self, scene.strokes(self, self._like(truth), probabilities)))

    def save(self, path: PathLike) -> None:
        """Write versioned JSON. A failure leaves any earlier file whole."""
        write_file(path, formats.to_json(self))

    @classmethod
    def load(cls, path: PathLike) -> "CausalGraph":
        """Read what `save` wrote, in this release or an earlier one."""
        return cls(**formats.from_json(Path(path).read_bytes(), str(path)))

    def subgraph(self, variables: Sequence[str | int]) -> "CausalGraph":
        """These variables, in this order, and the edges among them."""
        number = {name: index for index, name in enumerate(self.names)}
        kept = [variable_index(variable, number) for variable in variables]
        matrix = self.adjacency_matrix[np.ix_(kept, kept)]
        return CausalGraph(matrix, [self.names[index] for index in kept], weighted=self.weighted)

    def neighbourhood(self, variable: str | int, steps: int = 1) -> "CausalGraph":
        """The subgraph within `steps` edges of a variable, in either direction."""
        kinds, near = self.kinds(), np.arange(len(self.names)) == self.index(variable)
        for _ in range(steps):
            near |= kinds[near].any(0) | kinds[:, near].any(1)
        return self.subgraph(np.flatnonzero(near).tolist())

    def plot(
        self,
        truth: Any = None,
        *,
        probabilities: Any = None,
        around: str | int | None = None,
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
        graph, truth = self, self._like(truth)
        if around is not None:
            centre = self.names[self.index(around)]
            near = {n for g in (self, truth or self) for n in g.neighbourhood(centre).names}
            graph = self.subgraph([name for name in self.names if name in near])
            truth = truth and truth.subgraph(graph.names)
        return drawing.draw(graph, scene.strokes(graph, truth, probabilities), view, ax)

    def _like(self, other: Any) -> "CausalGraph | None":
        if other is None or not isinstance(other, CausalGraph):
            return None if other is None else CausalGraph(other, self.names)
        if unmatched := set(other.names) ^ set(self.names):
            raise ValueError(f"Only one of the graphs has {listing(sorted(unmatched))}.")
        return other

    def _repr_png_(self) -> bytes:
        from torchlingam.graph import charts, drawing, scene

        lines = scene.strokes(self, None, None)
        return charts.as_png(drawing.draw(self, lines, "auto", None, managed=False))

    def __repr__(self) -> str:
        return f"CausalGraph({len(self.names)} variables, {len(self.edges())} edges)"
