import numpy as np
import pytest
import torch

from tests import formulas
from tests.data import normal
from torchlingam.ops import gram


@pytest.mark.parametrize("rows", [1, 2, 7, 33, 513, 700])
def test_sums_and_gradient_match_the_dense_matrices(instruction_set, rows):
    x, y, offsets = normal(2, 3, rows), normal(2, 1, rows, seed=1), normal(2, rows, seed=2)
    first, second = formulas.gram(x[1].T), formulas.gram(y[1].T)
    for op in (gram.gram_sums, gram.sums_reference):
        row_sums, products = op(x, y)
        np.testing.assert_allclose(row_sums[1], [first.sum(1), second.sum(1)], rtol=1e-12)
        expected = [(first * second).sum(), (first**2).sum(), (second**2).sum()]
        np.testing.assert_allclose(products[1], expected, rtol=1e-12)

    weights = first * (second - (offsets[1, :, None] + offsets[1]).numpy())
    expected = (weights * (x[1, :, None] - x[1, :, :, None]).numpy()).sum(-1)
    for op in (gram.gram_gradient, gram.gradient_reference):
        np.testing.assert_allclose(op(x, y, offsets)[1], expected, atol=1e-11)


def test_the_thread_count_changes_no_bit(set_threads):
    x, y = normal(1, 2, 1500), normal(1, 2, 1500, seed=1)
    results = []
    for threads in (1, 3):
        set_threads(threads)
        results.append(gram.gram_sums(x, y))
    assert all(map(torch.equal, *results))


def test_opcheck():
    x, y = normal(2, 2, 20), normal(2, 1, 20, seed=1)
    torch.library.opcheck(gram.gram_sums, (x, y))
    torch.library.opcheck(gram.gram_gradient, (x, y, normal(2, 20)))
