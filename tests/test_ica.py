import numpy as np
import pytest

import torchlingam as tl
from tests.data import outside_the_model
from torchlingam import datasets, metrics

pytestmark = outside_the_model


@pytest.mark.parametrize("seed", range(3))
def test_sixty_variables_with_uniform_noise(seed):
    sample = datasets.random_graph(
        60, 2000, degree=3, weights=(0.4, 0.9), noise="uniform", seed=seed
    )
    assert metrics.f1(tl.ICALiNGAM().fit(sample.data).graph_, sample.graph) > 0.93


@pytest.mark.parametrize("seed", range(10))
def test_nearly_gaussian_noise_gives_one_graph_in_any_units_and_order(seed):
    rng = np.random.default_rng(seed)
    weights = datasets.random_graph(8, 10, degree=3, seed=seed).adjacency_matrix
    X = np.linalg.solve(np.eye(8) - weights, rng.gamma(8, size=(8, 300))).T
    moved = (X * 10 ** rng.uniform(-3, 3, 8) + 5)[rng.permutation(300)]
    graphs = (tl.ICALiNGAM().fit(table).graph_ for table in (X, moved))
    assert metrics.structural_hamming_distance(*graphs) == 0
