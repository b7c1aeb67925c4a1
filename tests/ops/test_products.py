import numpy as np
import pytest
import torch

from torchlingam.ops import products

# Sizes that end within a strip, a panel and a run of rows, and one that spans several BLAS panels.
SHAPES = [(1, 1), (7, 5), (24, 256), (53, 3001), (290, 600)]
LAYOUTS = {
    "by variable": lambda values: values,
    "by row": lambda values: values.T.contiguous().T,
    "every other row": lambda values: values.repeat_interleave(2, 1)[:, ::2],
}


def block_of(shape, layout="by variable"):
    return LAYOUTS[layout](torch.tensor(np.random.default_rng(0).normal(size=shape)))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", SHAPES)
def test_products_are_added_to_the_lower_triangle(shape, layout, instruction_set):
    block, gram = block_of(shape, layout), torch.ones(shape[0], shape[0], dtype=torch.float64)
    products.add_products_(gram, block)
    expected = 1 + np.einsum("ik,jk->ij", block, block)
    np.testing.assert_allclose(gram.tril(), np.tril(expected), atol=1e-10)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-12)])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", SHAPES)
def test_whitened_squares_are_those_of_the_plain_product(
    shape, layout, dtype, tolerance, instruction_set
):
    block, lower = block_of(shape, layout), block_of((shape[0],) * 2).tril()
    expected = (np.einsum("ij,jk->ik", lower, block) ** 2).sum(0)
    found = products.whitened_squares(lower.to(dtype), block)
    np.testing.assert_allclose(found, expected, rtol=tolerance)


def test_a_gap_spoils_only_its_own_row():
    block = block_of((9, 100))
    block[4, 17] = np.nan
    found = products.whitened_squares(torch.eye(9), block)
    assert found.isnan().nonzero().tolist() == [[17]]


def test_the_thread_count_changes_no_digit():
    block, before, grams = block_of((100, 3000)), torch.get_num_threads(), []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        grams.append(block.new_zeros(100, 100))
        products.add_products_(grams[-1], block)
    torch.set_num_threads(before)
    np.testing.assert_allclose(*grams, rtol=0, atol=0 if products._has_kernel(block) else 1e-10)


def test_the_registrations_pass_opcheck():
    block = block_of((5, 20))
    torch.library.opcheck(products.add_products_, (block.new_zeros(5, 5), block))
    torch.library.opcheck(products.whitened_squares, (torch.eye(5), block))
