"""A causal graph with named variables."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

if TYPE_CHECKING:
    import networkx


class CausalGraph:
    """Named variables and the edges between them.

    Parameters
    ----------
    adjacency_matrix : array or Tensor of shape (variables, variables)
        Entry [i, j] is the effect of j on i, and zero where there is no edge.
    names : sequence of str, optional
        Defaults to x0, x1, ...
    """

    def __init__(self, adjacency_matrix: Any, names: Sequence[str] | None = None) -> None:
        if isinstance(adjacency_matrix, torch.Tensor):
            adjacency_matrix = adjacency_matrix.detach().cpu().double().numpy()
        matrix: NDArray[np.float64] = np.asarray(adjacency_matrix, dtype=np.float64).copy()
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"An adjacency matrix is square; this one has shape {matrix.shape}.")
        self.adjacency_matrix = matrix
        self.names = [f"x{i}" for i in range(len(matrix))] if names is None else list(names)
        if not len(set(self.names)) == len(self.names) == len(matrix):
            raise ValueError(f"Expected {len(matrix)} different names; got {self.names}.")

    def edges(self) -> pd.DataFrame:
        """One row for each edge: cause, effect, weight and kind."""
        causes, effects = np.nonzero(self.adjacency_matrix.T)
        names = np.array(self.names, dtype=object)
        return pd.DataFrame(
            {
                "cause": names[causes],
                "effect": names[effects],
                "weight": self.adjacency_matrix[effects, causes],
                "kind": "directed",
            }
        )

    def to_networkx(self) -> "networkx.DiGraph":
        """A DiGraph from cause to effect, with every variable as a node and "weight" on edges."""
        import networkx

        graph = networkx.DiGraph()
        graph.add_nodes_from(self.names)
        for cause, effect, weight, _ in self.edges().itertuples(index=False):
            graph.add_edge(cause, effect, weight=weight)
        return graph

    def __repr__(self) -> str:
        return f"CausalGraph({len(self.names)} variables, {len(self.edges())} edges)"
