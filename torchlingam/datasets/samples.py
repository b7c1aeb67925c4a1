"""The linear teaching examples of the R package lingamr: its models, on NumPy's random stream."""

import numpy as np

from torchlingam.datasets.dataset import Dataset, draw_noise, signed_uniform, simulate_linear
from torchlingam.edges import Array

Edges = dict[tuple[int, int], float]  # (cause, effect) to weight

_SIX: Edges = {(3, 0): 3, (3, 2): 6, (0, 1): 3, (2, 1): 2, (0, 5): 4, (0, 4): 8, (2, 4): -1}
_TEN: Edges = _SIX | {
    (1, 6): 2, (0, 7): 3, (4, 7): 1.5, (2, 8): 0.5, (5, 8): 2, (3, 9): 7, (6, 9): 1,
}  # fmt: skip
_HARD: Edges = {
    (0, 5): 1.5, (1, 5): 1.5, (2, 5): 1.5, (1, 6): 1, (2, 6): 1, (3, 6): 1, (4, 6): 1,
    (0, 7): 2, (3, 7): 2, (5, 8): 1, (6, 8): 1,
}  # fmt: skip


def adjacency_of(edges: Edges, variables: int) -> Array:
    adjacency = np.zeros((variables, variables))
    for (cause, effect), weight in edges.items():
        adjacency[effect, cause] = weight
    return adjacency


def sample_6(rows: int = 1000, *, noise: str = "uniform", seed: int = 0) -> Dataset:
    """Six variables and seven edges, with x3 as the root."""
    errors = draw_noise(np.random.default_rng(seed), noise, 6, rows)
    return simulate_linear(adjacency_of(_SIX, 6), errors)


def sample_10(rows: int = 1000, *, noise: str = "uniform", seed: int = 0) -> Dataset:
    """`sample_6` with four more descendants."""
    errors = draw_noise(np.random.default_rng(seed), noise, 10, rows)
    return simulate_linear(adjacency_of(_TEN, 10), errors)


def hard_sample(rows: int = 200, *, collinearity: float = 0.95, seed: int = 0) -> Dataset:
    """Five roots that share a hidden factor, which breaks the model, and four effects."""
    if not 0 <= collinearity < 1:
        raise ValueError(f"collinearity={collinearity!r} must be at least 0 and below 1.")
    errors = draw_noise(np.random.default_rng(seed), "uniform", 10, rows)
    errors[:5] = collinearity * errors[9] + np.sqrt(1 - collinearity**2) * errors[:5]
    return simulate_linear(adjacency_of(_HARD, 9), errors[:9])


def large_sample(
    variables: int = 20, rows: int = 1000, *, noise: str = "uniform", seed: int = 0
) -> Dataset:
    """Each variable has one to three parents among the columns before it."""
    rng = np.random.default_rng(seed)
    adjacency = np.zeros((variables, variables))
    for effect in range(1, variables):
        count = int(rng.integers(1, min(3, effect), endpoint=True))
        causes = rng.choice(effect, count, replace=False)
        adjacency[effect, causes] = signed_uniform(rng, (0.5, 1.5), count)
    return simulate_linear(adjacency, draw_noise(rng, noise, variables, rows))


def paradox(rows: int = 2000, *, seed: int = 0) -> Dataset:
    """A chain whose root is measured with error, so that LiNGAM reverses the first edge.

    The columns are standardised. The graph has the weights of the chain before that.
    """
    rng = np.random.default_rng(seed)
    errors = rng.uniform(-0.5, 0.5, size=(4, rows))
    errors[0] *= 2
    chain = simulate_linear(adjacency_of({(0, 1): 0.8, (1, 2): 0.8, (2, 3): 0.8}, 4), errors)
    data = chain.data.assign(x0=chain.data["x0"] + rng.uniform(-1.2, 1.2, size=rows))
    return Dataset((data - data.mean()) / data.std(), chain.graph)
