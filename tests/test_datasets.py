from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from tests.data import shared_folder
from torchlingam import datasets

LINEAR = {
    "sample_6": datasets.sample_6,
    "sample_10": datasets.sample_10,
    "large": partial(datasets.large_sample, 12),
    "random": partial(datasets.random_graph, 12),
    "hubs": partial(datasets.barabasi_albert, 12),
    "layers": partial(datasets.layered_graph, 4, variables=12),
}


@pytest.mark.parametrize("name", LINEAR)
def test_the_true_graph_leaves_independent_noise(name):
    sample = LINEAR[name](rows=5000, noise="uniform")
    noise = sample.data.to_numpy() - sample.data.to_numpy() @ sample.adjacency_matrix.T
    assert -1e-9 < noise.min() < noise.max() < 1 + 1e-9
    np.testing.assert_allclose(np.corrcoef(noise.T), np.eye(noise.shape[1]), atol=0.06)


@pytest.mark.parametrize("make", [*LINEAR.values(), datasets.hard_sample, datasets.paradox])
def test_the_seed_fixes_the_sample(make):
    assert make(rows=20, seed=1).data.equals(make(rows=20, seed=1).data)
    assert not make(rows=20, seed=1).data.equals(make(rows=20, seed=2).data)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (datasets.sample_6, "sample_6"),
        (datasets.sample_10, "sample_10_n10000"),
        (datasets.hard_sample, "hard"),
        (datasets.paradox, "paradox"),
    ],
)
def test_the_models_are_lingamrs(make, name):
    folder = shared_folder(f"reference/{name}")
    sample, theirs = make(rows=20_000), pd.read_csv(next(folder.glob("data.csv*")))
    truth = pd.read_csv(folder / "truth.csv")
    assert set(sample.graph.to_networkx().edges) == set(zip(truth["from"], truth.to, strict=True))
    np.testing.assert_allclose(sample.data.corr(), theirs.corr(), atol=0.06)
    np.testing.assert_allclose(sample.data.std(), theirs.std(), rtol=0.1)


def test_benchmark_graphs_have_their_shapes():
    assert len(datasets.random_graph(100, 1).graph.edges()) == 200
    assert len(datasets.barabasi_albert(100, 1).graph.edges()) == 4 * 96
    layers = nx.topological_generations(datasets.layered_graph(16, 1).graph.to_networkx())
    assert [len(layer) for layer in layers] == [8] * 16


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="'laplace'"):
        datasets.sample_6(noise="pink")
    with pytest.raises(ValueError, match="equal layers"):
        datasets.layered_graph(5)
