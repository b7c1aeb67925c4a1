"""A knock-down screen of genes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from torchlingam.datasets.dataset import Dataset, causal_sequence
from torchlingam.datasets.random_graphs import random_pairs, weighted_dag


@dataclass(frozen=True)
class Screen(Dataset):
    """`groups` and `interventions` are as `AutoLiNGAM.fit` takes them."""

    groups: pd.Series
    interventions: dict[str, list[str]]


def random_screen(
    genes: int = 40, cells: int = 40, *, controls: int = 1000, degree: float = 3, seed: int = 0
) -> Screen:
    """Poisson counts, whose log rates follow a random linear graph, in cells of unequal size.

    Each gene is knocked down in so many `cells`. The graph's weights are those of the log rates.
    """
    rng = np.random.default_rng(seed)
    weights = weighted_dag(rng, random_pairs(rng, genes, degree), genes, (0.4, 0.8))
    target = rng.permutation(np.repeat(range(genes + 1), [cells] * genes + [controls]))
    logs = rng.normal(0, 0.5, (genes, len(target)))
    for gene in causal_sequence(weights):
        causes = np.flatnonzero(weights[gene])
        logs[gene] += np.where(target == gene, -2, weights[gene, causes] @ logs[causes])
    logs += rng.normal(0, 0.7, (genes, 1)) + rng.normal(0, 0.4, len(target))
    found = Dataset.from_columns(rng.poisson(np.exp(logs)).astype(float), weights)
    names = found.graph.names
    groups = pd.Series(np.array([*names, "control"])[target], name="guide")
    return Screen(found.data, found.graph, groups, {name: [name] for name in names})
