"""Linear models with a hidden common cause, after lingam's tutorials. NaN marks its two effects."""

import numpy as np

from torchlingam.datasets.dataset import Dataset, draw_noise, simulate_linear
from torchlingam.datasets.samples import Edges, adjacency_of
from torchlingam.edges import Array

_PARCE: Edges = {
    (6, 3): 2, (6, 2): 2, (3, 0): 0.5, (0, 1): 0.5, (2, 1): 0.5, (0, 5): 0.5, (0, 4): 0.5,
    (2, 4): -0.5,
}  # fmt: skip
_RCD: Edges = {
    (5, 1): 0.6, (5, 3): 0.5, (1, 0): 1, (3, 0): 1, (0, 2): 0.8, (6, 2): -0.6, (0, 4): 1,
    (6, 4): -0.5,
}  # fmt: skip


def parce_sample(rows: int = 1000, *, noise: str = "uniform", seed: int = 0) -> Dataset:
    """Six variables whose two roots, x2 and x3, share a hidden cause."""
    return _with_last_hidden(_PARCE, draw_noise(np.random.default_rng(seed), noise, 7, rows))


def rcd_sample(rows: int = 300, *, seed: int = 0) -> Dataset:
    """Six variables with cubed Gaussian noise, whose two sinks, x2 and x4, share a hidden cause."""
    return _with_last_hidden(_RCD, np.random.default_rng(seed).normal(0, 0.5, (7, rows)) ** 3)


def _with_last_hidden(edges: Edges, noise: Array) -> Dataset:
    whole = simulate_linear(adjacency_of(edges, len(noise)), noise)
    adjacency = whole.adjacency_matrix[:-1, :-1].copy()
    effects = np.flatnonzero(whole.adjacency_matrix[:, -1])
    adjacency[effects, effects[::-1]] = np.nan
    return Dataset.from_columns(noise[:-1], adjacency)
