"""A causal graph with named variables."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from torchlingam.errors import listing

if TYPE_CHECKING:
    import networkx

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
        self.names = [f"x{i}" for i in range(len(matrix))] if names is None else list(names)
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

    def __repr__(self) -> str:
        return f"CausalGraph({len(self.names)} variables, {len(self.edges())} edges)"
