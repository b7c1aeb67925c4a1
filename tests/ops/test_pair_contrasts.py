import numpy as np
import pytest
import torch

from tests import formulas
from tests.data import normal, standardised
from torchlingam import datasets
from torchlingam.ops import pair_contrasts as ops
from torchlingam.ops.contrasts import entropy_from

PAIRS = torch.tensor([[0, 1], [3, 1], [2, 4], [5, 9], [8, 6]])


def pair_entropy(*arguments):
    return entropy_from(ops.pair_contrasts(*arguments))


def reference(*arguments):
    return entropy_from(ops.reference(*arguments))


def batch(rows):
    return standardised(*(datasets.random_graph(5, rows, seed=seed).data for seed in (0, 1)))


def expected(columns, pairs):
    x, y = columns.flatten(0, 1).numpy()[pairs.numpy().T]
    return formulas.entropy(np.stack([formulas.residual(x, y), formulas.residual(y, x)], 1))


@pytest.mark.parametrize("rows", [7, 33, 1000, 8193, 17000])
@pytest.mark.parametrize("op", [pair_entropy, reference])
def test_matches_the_formula(instruction_set, rows, op):
    columns, factor = batch(rows)
    truth = expected(columns, PAIRS)
    np.testing.assert_allclose(op(columns, None, factor, PAIRS), truth, atol=1e-10, rtol=0)
    np.testing.assert_allclose(op(columns, columns.float(), factor, PAIRS), truth, atol=5e-6)


@pytest.mark.parametrize("noise", [1e-2, 1e-6, 1e-10])
@pytest.mark.parametrize("op", [pair_entropy, reference])
def test_a_nearly_collinear_pair_keeps_its_residual(instruction_set, noise, op):
    cause, error = np.random.default_rng(0).laplace(size=(2, 3000))
    columns, factor = standardised(np.stack([cause, cause + noise * error], 1))
    truth = formulas.entropy(formulas.residual(error, formulas.standardise(cause)))
    result = op(columns, columns.float(), factor, torch.tensor([[1, 0]]))
    assert result[0, 0].item() == pytest.approx(truth, abs=1e-5)


def test_the_thread_count_changes_no_bit(set_threads):
    columns, factor = batch(50_000)
    results = []
    for threads in (1, 2, 5):
        set_threads(threads)
        results.append(pair_entropy(columns, columns.float(), factor, PAIRS))
    assert all(torch.equal(result, results[0]) for result in results)


@pytest.mark.parametrize("index", [-1, 10])
def test_refuses_a_variable_out_of_range(index):
    columns, factor = batch(20)
    with pytest.raises(IndexError, match="does not exist"):
        pair_entropy(columns, None, factor, torch.tensor([[0, index]]))


def test_refuses_tensors_that_do_not_match():
    columns, factor = batch(20)
    with pytest.raises(ValueError, match="shape"):
        pair_entropy(columns, columns.float()[..., :10], factor, PAIRS)
    with pytest.raises(ValueError, match="contiguous"):
        pair_entropy(columns, None, factor.mT, PAIRS)


def test_opcheck():
    columns, factor = batch(20)
    torch.library.opcheck(ops.pair_contrasts, (columns, columns.float(), factor, PAIRS))
    weights = normal(*factor.shape, 2)
    torch.library.opcheck(ops.pair_contrasts_backward, (columns, factor, weights))


@pytest.mark.parametrize("rows", [7, 257, 5001])
def test_the_backward_pass_matches_its_reference(instruction_set, rows):
    columns, factor = standardised(*(datasets.random_graph(4, rows, seed=s).data for s in (0, 1)))
    arguments = (columns, factor, normal(2, 4, 4, 2))
    expected = ops.backward_reference(*arguments)
    torch.testing.assert_close(ops.pair_contrasts_backward(*arguments), expected)
