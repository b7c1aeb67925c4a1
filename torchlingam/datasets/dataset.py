"""A sample with its true graph, and the linear simulation behind most generators."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from torchlingam.edges import Array
from torchlingam.errors import check_option
from torchlingam.graph import CausalGraph

_NOISES: dict[str, Callable[[np.random.Generator, tuple[int, int]], Array]] = {
    "uniform": lambda rng, shape: rng.uniform(size=shape),
    "laplace": lambda rng, shape: rng.laplace(scale=0.5**0.5, size=shape),
    "exponential": lambda rng, shape: rng.exponential(size=shape) - 1,
    "lognormal": lambda rng, shape: rng.lognormal(size=shape) - np.exp(0.5),
    "t3": lambda rng, shape: rng.standard_t(3, size=shape),
    "gaussian": lambda rng, shape: rng.normal(size=shape),
}
NOISES = tuple(_NOISES)


@dataclass(frozen=True)
class Dataset:
    """Observations, (rows, variables), and the graph that made them."""

    data: pd.DataFrame
    graph: CausalGraph

    @classmethod
    def from_columns(cls, columns: Array, adjacency: Array, weighted: bool = True) -> "Dataset":
        graph = CausalGraph(adjacency, weighted=weighted)
        return cls(pd.DataFrame(columns.T, columns=graph.names, copy=False), graph)

    @property
    def adjacency_matrix(self) -> Array:
        """Entry [i, j] is the true effect of j on i."""
        return self.graph.adjacency_matrix


def draw_noise(rng: np.random.Generator, noise: str, variables: int, rows: int) -> Array:
    check_option("noise", noise, NOISES)
    return _NOISES[noise](rng, (variables, rows))


def signed_uniform(rng: np.random.Generator, limits: tuple[float, float], count: int) -> Array:
    return rng.uniform(*limits, size=count) * rng.choice([-1.0, 1.0], size=count)


def causal_sequence(adjacency: Array) -> list[int]:
    import networkx

    return list(networkx.topological_sort(networkx.DiGraph(adjacency.T != 0)))


def simulate_linear(adjacency: Array, noise: Array) -> Dataset:
    """Solve x = B x + e, overwriting `noise`, (variables, rows)."""
    for effect in causal_sequence(adjacency):
        for cause in np.flatnonzero(adjacency[effect]):
            noise[effect] += adjacency[effect, cause] * noise[cause]
    return Dataset.from_columns(noise, adjacency)
