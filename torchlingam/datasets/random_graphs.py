"""The benchmark graphs of the LayeredLiNGAM study. Columns come in a random order."""

import numpy as np
from numpy.typing import NDArray

from torchlingam.datasets.dataset import Dataset, draw_noise, signed_uniform, simulate_linear
from torchlingam.edges import Array


def random_graph(
    variables: int,
    rows: int = 5000,
    *,
    degree: float = 4,
    weights: tuple[float, float] = (0.5, 2.0),
    noise: str = "laplace",
    seed: int = 0,
) -> Dataset:
    """RG4: `variables * degree / 2` edges placed at random, with magnitudes within `weights`."""
    rng = np.random.default_rng(seed)
    adjacency = weighted_dag(rng, random_pairs(rng, variables, degree), variables, weights)
    return simulate_linear(adjacency, draw_noise(rng, noise, variables, rows))


def barabasi_albert(
    variables: int,
    rows: int = 5000,
    *,
    links: int = 4,
    weights: tuple[float, float] = (0.5, 2.0),
    noise: str = "laplace",
    seed: int = 0,
) -> Dataset:
    """BA4: a graph with hubs, grown by `links` edges a variable, oriented by a random order."""
    import networkx

    if not 1 <= links < variables:
        raise ValueError(f"links={links} must be at least 1 and below the {variables} variables.")
    rng = np.random.default_rng(seed)
    skeleton = np.array(networkx.barabasi_albert_graph(variables, links, seed=rng).edges)
    pairs = np.sort(rng.permutation(variables)[skeleton], axis=1)
    adjacency = weighted_dag(rng, pairs, variables, weights)
    return simulate_linear(adjacency, draw_noise(rng, noise, variables, rows))


def layered_graph(
    layers: int,
    rows: int = 5000,
    *,
    variables: int = 128,
    weights: tuple[float, float] = (0.5, 2.0),
    noise: str = "laplace",
    seed: int = 0,
) -> Dataset:
    """LA128: equal layers, each variable joined to a random one in each adjacent layer."""
    if layers < 1 or variables % layers:
        raise ValueError(f"{variables} variables do not make {layers} equal layers.")
    rng = np.random.default_rng(seed)
    width = variables // layers
    upper = np.arange(variables - width)
    start = upper - upper % width
    down = np.stack([upper, start + width + rng.integers(width, size=len(upper))], axis=1)
    up = np.stack([start + rng.integers(width, size=len(upper)), upper + width], axis=1)
    adjacency = weighted_dag(rng, np.unique(np.vstack([down, up]), axis=0), variables, weights)
    return simulate_linear(adjacency, draw_noise(rng, noise, variables, rows))


def random_pairs(rng: np.random.Generator, variables: int, degree: float) -> NDArray[np.int64]:
    """Distinct (earlier, later) places in an order, as many as give the mean degree or all."""
    earlier, later = np.triu_indices(variables, 1)
    count = min(round(variables * degree / 2), len(earlier))
    picked = rng.choice(len(earlier), count, replace=False)
    return np.stack([earlier[picked], later[picked]], axis=1)


def weighted_dag(
    rng: np.random.Generator, pairs: NDArray[np.int64], variables: int, weights: tuple[float, float]
) -> Array:
    """Shuffle the places in `pairs` into columns, so that column order gives nothing away."""
    causes, effects = rng.permutation(variables)[pairs].T
    adjacency = np.zeros((variables, variables))
    adjacency[effects, causes] = signed_uniform(rng, weights, len(pairs))
    return adjacency
