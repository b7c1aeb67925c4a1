"""Tables that break the linear model in one way, and tables with levels, gaps and groups."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from torchlingam.datasets.dataset import causal_sequence, signed_uniform
from torchlingam.datasets.random_graphs import random_pairs, weighted_dag
from torchlingam.edges import Array

Draw = Callable[[np.random.Generator, int], Array]

NOISES: dict[str, Draw] = {
    "Gaussian": lambda rng, rows: rng.normal(size=rows),
    "Laplace": lambda rng, rows: rng.laplace(size=rows),
    "uniform": lambda rng, rows: rng.random(rows),
    "exponential": lambda rng, rows: rng.exponential(size=rows),
    "t3": lambda rng, rows: rng.standard_t(3, rows),
    "lognormal": lambda rng, rows: rng.lognormal(size=rows),
    "sparse counts": lambda rng, rows: rng.poisson(0.1, rows).astype(float),
    "90% zero": lambda rng, rows: rng.exponential(size=rows) * (rng.random(rows) < 0.1),
}
_SHARP = ["Laplace", "uniform", "exponential"]
_HALF_GAUSSIAN = _SHARP + 3 * ["Gaussian"]
KINDS = {
    "linear": _SHARP,
    "Gaussian": ["Gaussian"],
    "half Gaussian": _HALF_GAUSSIAN,
    "90% zero": ["90% zero"],
    "curves": _HALF_GAUSSIAN,
    "spreads": _HALF_GAUSSIAN,
    "warps": _HALF_GAUSSIAN,
    "products": _HALF_GAUSSIAN,
}
_CURVES: list[Callable[[Array], Array]] = [np.tanh, np.sin, lambda x: np.hypot(1, x)]
_WARPS: list[Callable[[Array], Array]] = [np.exp, np.sinh, lambda x: np.tanh(x / 2)]


def standard(values: Array) -> Array:
    return np.asarray((values - values.mean()) / (values.std() or 1))


def random_weights(rng: np.random.Generator, variables: int) -> Array:
    return weighted_dag(rng, random_pairs(rng, variables, 3), variables, (0.4, 1.0))


def regular_graph(
    shape: str, variables: int, rows: int, seed: int, noise: str
) -> tuple[Array, Array]:
    """A linear table and its weights, on a graph of a `shape` that random pairs seldom make."""
    rng, (child, parent) = np.random.default_rng(seed), np.indices((variables, variables))
    edges = {
        "chain": child - parent == 1,
        "star": parent == 0,
        "tree": parent == (rng.random(variables) * np.arange(variables)).astype(int)[:, None],
        "band": child - parent <= 3,
        "cliques": child // 10 == parent // 10,
    }[shape] & (parent < child)
    sizes = (0.5, 0.9) if edges.sum() < variables else (0.3, 0.5)
    weights = edges * signed_uniform(rng, sizes, edges.size).reshape(edges.shape)
    noises = np.array([NOISES[noise](rng, rows) for _ in range(variables)])
    values, order = np.linalg.solve(np.eye(variables) - weights, noises), rng.permutation(variables)
    return values[order].T.copy(), weights[np.ix_(order, order)]


def of_kind(kind: str, variables: int, rows: int, seed: int) -> tuple[Array, Array]:
    """A table with standardised columns, and its edges."""
    rng = np.random.default_rng(seed)
    weights, columns = random_weights(rng, variables), np.zeros((variables, rows))
    for child in causal_sequence(weights):
        parents = np.flatnonzero(weights[child])
        terms = columns[parents]
        noise = rng.uniform(0.5, 1) * standard(NOISES[rng.choice(KINDS[kind])](rng, rows))
        if kind == "spreads":
            noise *= np.exp(signed_uniform(rng, (0.3, 0.7), len(parents)) @ np.tanh(terms))
        if kind == "products" and len(parents) > 1:
            noise += 0.7 * standard(np.tanh(terms[:2]).prod(0))
        for k in range(len(parents) if kind == "curves" else 0):
            shifted = rng.uniform(1, 2) * terms[k] + rng.uniform(-1, 1)
            terms[k] = standard(_CURVES[rng.integers(3)](shifted))
        columns[child] = standard(weights[child, parents] @ terms + noise)
    for variable in range(variables if kind == "warps" else 0):
        warp = _WARPS[rng.integers(3)]
        columns[variable] = standard(warp(rng.uniform(0.6, 1.1) * columns[variable]))
    return columns.T.copy(), weights


def half_categorical(variables: int, rows: int, seed: int) -> tuple[pd.DataFrame, Array]:
    """Categories have two to four levels, and follow a multinomial logit of their parents."""
    rng = np.random.default_rng(seed)
    weights, columns, table = random_weights(rng, variables), np.zeros((variables, rows)), {}
    for child in causal_sequence(weights):
        if child % 2:
            noise = standard(NOISES[rng.choice(_SHARP)](rng, rows))
            table[child] = columns[child] = standard(weights[child] @ columns + noise)
            continue
        levels = int(rng.integers(2, 5))
        pulls = np.linspace(-1, 1, levels)[:, None] * (weights[child] @ columns)
        chosen = (pulls + rng.gumbel(size=pulls.shape)).argmax(0)
        columns[child] = standard(chosen.astype(float))
        table[child] = rng.permutation(list("abcd"))[chosen]
    return pd.DataFrame({f"x{v}": table[v] for v in range(variables)}), weights


def holed(table: pd.DataFrame, share: float, seed: int) -> pd.DataFrame:
    """The second column is whole. The others have more gaps at one of its ends."""
    rng, ranks = np.random.default_rng([seed, 1]), table.iloc[:, 1].rank(pct=True).to_numpy()
    upwards = rng.random(table.shape[1]) < 0.5
    chances = share * (0.25 + 1.5 * np.where(upwards, ranks[:, None], 1 - ranks[:, None]))
    chances[:, 1] = 0
    return table.mask(rng.random(table.shape) < chances)


def experiments(variables: int, rows: int, count: int, seed: int) -> tuple[pd.DataFrame, Array]:
    """Gaussian noise. Group k > 0 sets column k - 1 at random, whatever its causes."""
    rng = np.random.default_rng(seed)
    weights, parts = random_weights(rng, variables), []
    for group in range(count + 1):
        cut, noise = weights.copy(), rng.normal(size=(variables, rows))
        if group:
            cut[group - 1], noise[group - 1] = 0, noise[group - 1] + 2
        values = np.linalg.solve(np.eye(variables) - cut, noise).T
        parts.append(pd.DataFrame(values).add_prefix("x").assign(group=group))
    return pd.concat(parts, ignore_index=True), weights


def recorded(variables: int, rows: int, seed: int) -> tuple[Array, Array]:
    """Mild curves, with some columns as yes or no, as counts, or cut off. The model holds."""
    rng = np.random.default_rng(seed)
    weights, columns = random_weights(rng, variables), np.zeros((variables, rows))
    for child in causal_sequence(weights):
        terms = np.array([standard(column) for column in columns[weights[child] != 0]])
        terms = np.tanh(terms) * 1.5 if rng.random() < 0.5 else terms.clip(-4, 4)
        mean = weights[child][weights[child] != 0] @ terms.reshape(-1, rows)
        value = mean + standard(NOISES[rng.choice(_HALF_GAUSSIAN)](rng, rows))
        forms = (
            value,
            mean + rng.logistic(size=rows) > 0,
            rng.poisson(np.exp(1.5 + 0.4 * mean.clip(-4, 4))),
            value.clip(min=-0.5),
        )
        columns[child] = forms[rng.choice(4, p=[0.55, 0.25, 0.1, 0.1])]
    return columns.T.copy(), weights
