import numpy as np
import pytest
import torch

from torchlingam.ops.gram_slopes import gram_slopes
from torchlingam.regression.linear import listed_weights

ROWS = np.random.default_rng(0).normal(size=(200, 40))
GRAM = torch.tensor(ROWS.T @ ROWS)


@pytest.mark.parametrize("ridge", [0, 3.0])
def test_each_run_is_a_ridge_regression(ridge):
    fits = {7: [3], 0: [], 2: [5, 1, 9], 39: list(range(30))}
    counts = np.array([len(terms) for terms in fits.values()])
    terms = np.concatenate([*fits.values()]).astype(int)
    expected = [
        np.linalg.solve(
            ROWS[:, own].T @ ROWS[:, own] + ridge * np.eye(len(own)),
            ROWS[:, own].T @ ROWS[:, target],
        )
        for target, own in fits.items()
    ]
    found = gram_slopes(GRAM, np.repeat(list(fits), counts), terms, counts, ridge)
    np.testing.assert_allclose(found, np.concatenate(expected), atol=1e-12)


@pytest.mark.parametrize(("term", "count"), [(40, 1), (-1, 1), (3, 2)])
def test_it_reads_nothing_outside_its_arguments(term, count):
    with pytest.raises(ValueError, match=r"outside|add up"):
        gram_slopes(GRAM, np.array([0]), np.array([term]), np.array([count]), 0)


def test_a_child_that_is_almost_a_sum_is_solved_from_the_factor():
    rng = np.random.default_rng(0)
    first, apart, noise = rng.normal(size=(3, 50))
    rows = np.stack([first, first + 1e-7 * apart, 2 * first + 1e-7 * apart + 1e-12 * noise])
    factor = torch.from_numpy(rows / np.linalg.norm(rows, axis=1, keepdims=True))
    found = listed_weights(np.array([2, 2]), np.array([0, 1]), factor, factor @ factor.T)
    np.testing.assert_allclose(found, [0.5, 0.5], rtol=1e-4)
