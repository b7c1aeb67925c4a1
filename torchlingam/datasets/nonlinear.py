"""Nonlinear models. Their graphs have 1 for an edge and NaN for a confounded pair."""

from collections.abc import Callable

import numpy as np

from torchlingam.datasets.dataset import Dataset, causal_sequence, draw_noise
from torchlingam.datasets.random_graphs import random_pairs, weighted_dag
from torchlingam.datasets.samples import adjacency_of
from torchlingam.edges import Array
from torchlingam.errors import check_option


def resit_sample(rows: int = 300, *, seed: int = 0) -> Dataset:
    """The nonlinear example of the R package lingamr: four variables and four edges."""
    x = np.random.default_rng(seed).uniform(-0.5, 0.5, size=(4, rows))
    x[0] *= 2
    x[1] += 3 * x[0] ** 2
    x[2] += 2 * np.tanh(x[1]) + 0.8 * x[0] ** 3
    x[3] += 1.5 * np.sin(x[2])
    edges = adjacency_of(dict.fromkeys([(0, 1), (0, 2), (1, 2), (2, 3)], 1), 4)
    return Dataset.from_columns(x, edges, weighted=False)


def camuv_sample(rows: int = 500, *, seed: int = 0) -> Dataset:
    """lingamr's example with a hidden cause of x3 and x4, and a hidden step from x2 to x5."""
    rng = np.random.default_rng(seed)

    def noisy(signal: Array | float = 0.0) -> Array:
        values = signal + rng.uniform(-2.5, 2.5, size=rows)
        scaled: Array = values / values.std(ddof=1)
        return scaled

    x0, x2, cause = noisy(), noisy(), noisy()
    x1 = noisy((x0 + 1.2) ** 2)
    x3 = noisy((cause + 1.5) ** 2 + (x0 - 1.5) ** 2)
    x4 = noisy((cause + 1.2) ** 2 + (x2 + 1) ** 2)
    x5 = noisy((noisy((x2 - 1.2) ** 2) + 1.5) ** 2)
    edges = adjacency_of(dict.fromkeys([(0, 1), (0, 3), (2, 4)], 1), 6)
    edges[[3, 4, 2, 5], [4, 3, 5, 2]] = np.nan
    return Dataset.from_columns(np.stack([x0, x1, x2, x3, x4, x5]), edges, weighted=False)


def random_additive(
    variables: int, rows: int = 1000, *, degree: float = 2, noise: str = "uniform", seed: int = 0
) -> Dataset:
    """A random graph with columns in a random order, and a random smooth function on each edge.

    A function is a parabola, a sigmoid or a wave of its standardised cause, with a standard
    deviation of 0.7 to 1.4. Noise has a standard deviation of 0.3 to 0.7. A seed gives the same
    graph and functions at any number of rows.
    """
    rng, noise_rng = np.random.default_rng(seed).spawn(2)
    strengths = weighted_dag(rng, random_pairs(rng, variables, degree), variables, (0.7, 1.4))
    x = _standardised(draw_noise(noise_rng, noise, variables, rows))
    x *= rng.uniform(0.3, 0.7, size=(variables, 1))
    for effect in causal_sequence(strengths):
        for cause in np.flatnonzero(strengths[effect]):
            shape = _random_shape(rng, _standardised(x[cause]))
            x[effect] += strengths[effect, cause] * _standardised(shape)
    return Dataset.from_columns(x, (strengths != 0).astype(float), weighted=False)


def random_mechanisms(
    variables: int, rows: int = 1000, *, degree: float = 4, kind: str = "network", seed: int = 0
) -> Dataset:
    """A random graph in which each variable is one random function of all its parents.

    `kind` is "network" (one hidden layer) or "process" (a draw from a Gaussian process), with
    Gaussian noise added. In "noisy_network" the noise is an input, and in "spread_process" its size
    is a second draw. Columns are standardised.
    """
    check_option("kind", kind, ("network", "process", "noisy_network", "spread_process"))
    rng, noise_rng = np.random.default_rng(seed).spawn(2)
    edges = weighted_dag(rng, random_pairs(rng, variables, degree), variables, (1, 1)) != 0
    x = noise_rng.normal(size=(variables, rows))

    def layer(inputs: Array, width: int, unit: Callable[[Array], Array]) -> Array:
        sums = rng.normal(size=(width, len(inputs))) @ inputs
        return _standardised(rng.normal(size=width) @ unit(sums))

    def process(inputs: Array) -> Array:  # by random Fourier features
        return layer(inputs, 200, lambda sums: np.cos(sums + rng.uniform(0, 2 * np.pi, (200, 1))))

    for effect in causal_sequence(edges * 1.0):
        causes, noise = x[edges[effect]], x[effect]
        if len(causes) and kind == "network":
            noise = layer(causes, 10, lambda sums: np.maximum(sums, sums / 4)) + 0.4 * noise
        elif len(causes) and kind == "noisy_network":
            noise = layer(np.vstack([causes, noise / 2]), 20, np.tanh)
        elif len(causes) and kind == "process":
            noise = process(causes) + 0.4 * noise
        elif len(causes):
            spread = np.logaddexp(0, 1.5 * process(causes / 1.5))
            noise = process(causes / 1.5) + 0.4 * spread * noise
        x[effect] = _standardised(noise)
    return Dataset.from_columns(x, edges * 1.0, weighted=False)


def _random_shape(rng: np.random.Generator, values: Array) -> Array:
    kind, shift, rate = rng.integers(3), rng.uniform(-1, 1), rng.uniform(1, 2)
    if kind == 0:
        # Straight far out, or squares of squares would give a deep graph absurd tails.
        return np.hypot(values - shift, 1 / rate)
    return np.tanh(rate * (values - shift)) if kind == 1 else np.sin(rate * (values - shift))


def _standardised(values: Array) -> Array:
    result: Array = (values - values.mean(-1, keepdims=True)) / values.std(-1, keepdims=True)
    return result
