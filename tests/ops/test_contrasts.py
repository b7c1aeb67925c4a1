import numpy as np
import pytest
import torch

from tests import formulas
from torchlingam.ops import contrasts, native


def sample(rows):
    return formulas.standardise(np.random.default_rng(rows).exponential(size=(2, 3, rows)))


@pytest.mark.parametrize("rows", [2, 3, 15, 16, 17, 1023, 1025, 8192, 20001])
@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-5), (torch.float64, 1e-13)])
def test_matches_the_formula(instruction_set, rows, dtype, error):
    columns = sample(rows)
    for op in (contrasts.contrasts, contrasts.reference):
        result = contrasts.entropy_from(op(torch.tensor(columns, dtype=dtype)))
        np.testing.assert_allclose(result, formulas.entropy(columns), atol=error, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_huge_value_does_not_overflow(instruction_set, dtype):
    column = np.random.default_rng(0).normal(size=1_000_000)
    column[5] = 1e6
    column = formulas.standardise(column)
    result = contrasts.entropy(torch.tensor(column, dtype=dtype))
    assert result.item() == pytest.approx(formulas.entropy(column), rel=1e-5)


def test_takes_a_transposed_tensor():
    columns = torch.tensor(sample(50)[0])
    assert torch.equal(contrasts.entropy(columns.T.contiguous().T), contrasts.entropy(columns))


def test_refuses_a_dtype_that_has_no_kernel():
    with pytest.raises(ValueError, match="float16"):
        contrasts.entropy(torch.zeros(4, dtype=torch.float16))


def test_an_unknown_instruction_set_lists_the_known():
    with pytest.raises(ValueError, match="baseline"), native.using_instruction_set("mmx"):
        pass


def test_opcheck():
    torch.library.opcheck(contrasts.contrasts, (torch.tensor(sample(40)),))
    weights = torch.ones(2, 3, 2, dtype=torch.float64)
    torch.library.opcheck(contrasts.contrasts_backward, (torch.tensor(sample(40)), weights))


@pytest.mark.parametrize("rows", [3, 17, 5000])
def test_the_backward_pass_matches_autograd(instruction_set, rows):
    columns, weights = torch.tensor(sample(rows) * 9).requires_grad_(), torch.tensor(sample(2))
    (expected,) = torch.autograd.grad(contrasts.reference(columns), columns, weights)
    for op in (contrasts.contrasts_backward, contrasts.backward_reference):
        torch.testing.assert_close(op(columns.detach(), weights), expected, atol=1e-14, rtol=1e-10)
