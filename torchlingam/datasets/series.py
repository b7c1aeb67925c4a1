"""Series and panels from random linear systems."""

import numpy as np
import pandas as pd
from scipy import sparse

from torchlingam.datasets.dataset import Dataset, draw_noise, signed_uniform
from torchlingam.edges import Array
from torchlingam.errors import check_count, check_range
from torchlingam.graph import CausalGraph

_WARM_UP = 200
# Each series' weights sum to no more than this in size, which keeps any system stable.
_MOST_GAIN = 0.95


def random_series(
    variables: int = 10,
    rows: int = 1000,
    lags: int = 1,
    *,
    noise: str = "laplace",
    unit_roots: int = 0,
    moving_average: float = 0.0,
    seed: int = 0,
) -> Dataset:
    """Each series follows its own last value, and most have a cause in the step and an earlier one.

    The first `unit_roots` in the causal order are random walks. `moving_average` is the weight of
    each series' last error.
    """
    check_count("variables", variables, 2)
    check_count("lags", lags, 1)
    check_range("unit_roots", unit_roots, 0, variables)
    rng = np.random.default_rng(seed)
    order, weights = rng.permutation(variables), np.zeros((1 + lags, variables, variables))
    for place, effect in enumerate(order):
        if place < unit_roots:
            weights[1, effect, effect] = 1
            continue
        weights[1, effect, effect] = rng.uniform(0.25, 0.45)
        other = (effect + rng.integers(1, variables)) % variables
        weights[1 + place % lags, effect, other] = signed_uniform(rng, (0.2, 0.3), 1)[0]
        if place:
            weights[0, effect, rng.choice(order[:place])] = signed_uniform(rng, (0.3, 0.5), 1)[0]
        weights[:, effect] *= min(1, _MOST_GAIN / np.abs(weights[:, effect]).sum())

    errors = _noise(rng, noise, variables, rows + _WARM_UP).T
    errors[1:] += moving_average * errors[:-1]
    at_once = sparse.csr_array(np.linalg.inv(np.eye(variables) - weights[0]).round(14))
    values, carried = (
        errors @ at_once.T,
        at_once @ sparse.csr_array(np.hstack(list(weights[:0:-1]))),
    )
    for step in range(lags, len(values)):
        values[step] += carried @ values[step - lags : step].ravel()
    graph = CausalGraph(weights)
    return Dataset(pd.DataFrame(values[_WARM_UP:], columns=graph.names), graph)


def random_panel(
    variables: int = 5, subjects: int = 1000, waves: int = 4, lags: int = 1, *, seed: int = 0
) -> tuple[list[pd.DataFrame], Array]:
    """A table for each wave, and the weights, (waves, 1 + lags, effect, cause).

    Each wave has a graph of its own.
    """
    check_count("variables", variables, 2)
    rng = np.random.default_rng(seed)
    weights = np.zeros((waves, 1 + lags, variables, variables))
    values = _noise(rng, "laplace", waves * variables, subjects).reshape(waves, variables, -1)
    for wave in range(waves):
        order = rng.permutation(variables)
        for place, effect in enumerate(order):
            causes = [(0, rng.choice(order[:place]))] if place else []
            causes += [(lag, rng.integers(variables)) for lag in range(1, min(wave, lags) + 1)]
            for lag, cause in causes:
                weights[wave, lag, effect, cause] = weight = signed_uniform(rng, (0.3, 0.7), 1)[0]
                values[wave, effect] += weight * values[wave - lag, cause]
    names = [f"x{number}" for number in range(variables)]
    return [pd.DataFrame(wave.T, columns=names) for wave in values], weights


def _noise(rng: np.random.Generator, noise: str, variables: int, rows: int) -> Array:
    """Of mean zero, and with spreads that say nothing of the order."""
    errors = draw_noise(rng, noise, variables, rows)
    errors -= errors.mean()
    return np.asarray(errors / errors.std() * rng.uniform(0.7, 1.3, (variables, 1)))
