import numpy as np
import pytest
import torch

from tests import formulas
from tests.data import normal
from torchlingam.ops import gram_factor

OPS = (gram_factor.gram_factor, gram_factor.reference)


@pytest.mark.parametrize("rows", [1, 5, 17, 1025])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float64, 1e-9)])
def test_reproduces_the_gram_matrix(instruction_set, rows, dtype, tolerance):
    points = normal(3, 1, rows) * torch.tensor([0.0, 1.0, 3.0])[:, None, None]
    for op in OPS:
        factors, remainders = op(points.to(dtype), 100, tolerance)
        assert (remainders <= tolerance).all()
        for factor, member in zip(factors, points, strict=True):
            expected = formulas.gram(member.T)
            np.testing.assert_allclose(factor.T @ factor, expected, atol=1.1 * tolerance)


def test_reports_what_a_short_factor_leaves():
    for op in OPS:
        factor, remainder = op(normal(1, 4, 200), 10, 1e-9)
        assert factor.shape == (1, 10, 200)
        assert remainder.item() == pytest.approx((1 - factor.square().sum(1)).max().item())


def test_the_thread_count_changes_no_bit(set_threads):
    results = []
    for threads in (1, 3):
        set_threads(threads)
        results.append(gram_factor.gram_factor(normal(1, 1, 40_000), 50, 1e-6)[0])
    assert torch.equal(*results)


def test_opcheck():
    torch.library.opcheck(gram_factor.gram_factor, (normal(2, 1, 30), 20, 1e-4))
