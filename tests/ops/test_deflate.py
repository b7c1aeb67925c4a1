import numpy as np
import pytest
import torch

from tests import formulas
from tests.data import standardised
from torchlingam import datasets
from torchlingam.ops.deflate import deflate, reference
from torchlingam.search.deflation import Residuals


def tensors(rows):
    tables = [datasets.random_graph(4, rows, seed=seed).data for seed in (0, 1)]
    state = Residuals(*standardised(*tables))
    return state.columns, state.columns32, state.factor, state.entropies, state.remaining


@pytest.mark.parametrize("rows", [9, 1030, 9001])
@pytest.mark.parametrize("op", [deflate, reference])
def test_leaves_the_standardised_residuals(instruction_set, rows, op):
    columns, columns32, factor, entropies, remaining = state = tensors(rows)
    before, chosen = columns.numpy().copy(), [2, 0]
    op(*state, torch.tensor(chosen))
    for member, cause in enumerate(chosen):
        left = remaining[member]
        assert left.tolist() == [index != cause for index in range(4)]
        truth = formulas.residual(before[member][left], before[member, cause])
        np.testing.assert_allclose(columns[member, left], truth, atol=1e-9)
        np.testing.assert_allclose(entropies[member, left], formulas.entropy(truth), atol=5e-6)
        correlation = factor[member, left] @ factor[member, left].T
        np.testing.assert_allclose(correlation, np.corrcoef(truth), atol=1e-9)
    assert torch.equal(columns32, columns.float())


def test_refuses_a_variable_out_of_range():
    with pytest.raises(IndexError, match="does not exist"):
        deflate(*tensors(20), torch.tensor([0, 4]))


def test_opcheck():
    torch.library.opcheck(deflate, (*tensors(20), torch.tensor([1, 2])))
