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
def test_row_squares_are_those_of_the_plain_product(
    shape, layout, dtype, tolerance, instruction_set
):
    block, lower = block_of(shape, layout), block_of((shape[0],) * 2).tril()
    expected = (np.einsum("ij,jk->ik", lower, block) ** 2).sum(0)
    found = products.row_squares(block, lower.to(dtype))
    np.testing.assert_allclose(found, expected, rtol=tolerance)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [*SHAPES, (5, 40_001)])
def test_a_block_is_scaled_as_it_is_read(shape, layout, dtype, instruction_set):
    block, scaling = LAYOUTS[layout](block_of(shape).to(dtype)), block_of((2, shape[0]))
    block[-1, 1::7], block[0, 2::9] = np.nan, -np.inf
    values = (block.numpy() - scaling[0, :, None].numpy()) * scaling[1, :, None].numpy()
    gaps, values = ~np.isfinite(values), np.nan_to_num(values, posinf=0, neginf=0)
    gram, totals = (torch.ones(size, shape[0], dtype=torch.float64) for size in (shape[0], 2))
    products.add_moments_(gram, totals, block, scaling)
    np.testing.assert_allclose(gram.tril(), np.tril(1 + values @ values.T), atol=1e-10)
    np.testing.assert_allclose(totals - 1, [values.sum(1), gaps.sum(1)], atol=1e-10)

    lower = block_of((shape[0],) * 2).tril()
    plain, whitened = products.row_lengths(block, scaling, lower.to(dtype)).numpy()
    whole = ~gaps.any(0)
    np.testing.assert_allclose(plain, (values**2).sum(0))
    np.testing.assert_allclose(whitened[whole], ((lower.numpy() @ values) ** 2).sum(0)[whole], 1e-4)


def test_a_gap_spoils_only_its_own_row():
    block = block_of((9, 100))
    block[4, 17] = np.nan
    found = products.row_squares(block, torch.eye(9))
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
    scaling = block_of((2, 5))
    torch.library.opcheck(products.row_lengths, (block, scaling, torch.eye(5)))
    sums = block.new_zeros(5, 5), block.new_zeros(2, 5)
    torch.library.opcheck(products.add_moments_, (*sums, block, scaling))
