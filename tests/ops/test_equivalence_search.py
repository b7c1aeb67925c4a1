import numpy as np
import pytest
import torch

from torchlingam import datasets
from torchlingam.ops.equivalence_search import equivalence_search
from torchlingam.search.published.pattern import completed

SIZE = 12
NOTHING = torch.zeros(SIZE, SIZE, dtype=torch.bool)


def exact_factor(weights):
    return torch.linalg.inv(torch.eye(len(weights), dtype=torch.float64) - torch.tensor(weights))


def random_weights(seed):
    return datasets.random_graph(SIZE, 20, degree=3, weights=(0.4, 1), seed=seed).adjacency_matrix


@pytest.mark.parametrize("seed", range(5))
def test_finds_the_class_of_exact_covariances(instruction_set, seed):
    weights = random_weights(seed)
    found = equivalence_search(exact_factor(weights), NOTHING, NOTHING, 10**10, 12.0)
    np.testing.assert_array_equal(found, completed(weights != 0))


def test_sees_a_residual_that_is_a_sliver_of_its_variable():
    chain = np.diag([1e7, 1, 1], -1)
    found = equivalence_search(exact_factor(chain), NOTHING[:4, :4], NOTHING[:4, :4], 10**6, 7.0)
    np.testing.assert_array_equal(found, (chain + chain.T) != 0)


def test_refuses_masks_of_another_size():
    with pytest.raises(ValueError, match="shape"):
        equivalence_search(exact_factor(random_weights(0)), NOTHING[1:], NOTHING, 100, 2.0)


def test_opcheck():
    arguments = exact_factor(random_weights(0)), NOTHING, NOTHING, 1000, 3.0
    torch.library.opcheck(equivalence_search, arguments)
