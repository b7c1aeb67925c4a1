import numpy as np
import pytest
import torch
from scipy import sparse

from tests.ops.test_picked import LAYOUTS
from torchlingam.ops.row_sums import row_sums


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("width", [1, 701])
def test_it_is_the_sparse_product(layout, width, instruction_set):
    rng = np.random.default_rng(0)
    matrix = LAYOUTS[layout](torch.tensor(rng.normal(size=(30, width))))
    dense = rng.normal(size=(90, 30)) * (rng.random((90, 30)) < 0.06)
    assert not dense.any(1).all()
    weights = sparse.csr_array(dense)
    parts = weights.indices.astype(int), weights.data, weights.indptr.astype(int)
    found = row_sums(matrix, *map(torch.tensor, parts))
    np.testing.assert_allclose(found, dense @ matrix.numpy(), atol=1e-5)


def test_its_registration_is_sound():
    matrix, terms, borders = torch.eye(3).double(), torch.tensor([2, 0]), torch.tensor([0, 0, 2])
    torch.library.opcheck(row_sums, (matrix, terms, matrix[0, :2], borders))


@pytest.mark.parametrize(("term", "end"), [(3, 1), (-1, 1), (0, 2)])
def test_a_place_outside_is_refused(term, end):
    matrix = torch.eye(3).double()
    with pytest.raises(IndexError):
        row_sums(matrix, torch.tensor([term]), matrix[0, :1], torch.tensor([0, end]))
