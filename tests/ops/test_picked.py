import numpy as np
import pytest
import torch

from torchlingam.ops.picked import picked

LAYOUTS = {
    "whole": lambda values: values,
    "the start of each row": lambda values: values.repeat(1, 2)[:, : values.shape[1]],
    "transposed": lambda values: values.T.contiguous().T,
    "float32": lambda values: values.float(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("count", [0, 3, 900])
def test_it_is_plain_indexing(layout, count):
    rng = np.random.default_rng(0)
    matrix = LAYOUTS[layout](torch.tensor(rng.normal(size=(40, 700))))
    rows, columns = rng.integers(40, size=55), rng.integers(700, size=count)
    found = picked(matrix, torch.tensor(rows), torch.tensor(columns))
    np.testing.assert_array_equal(found, matrix.numpy()[np.ix_(rows, columns)])


def test_its_registration_is_sound():
    torch.library.opcheck(picked, (torch.eye(3).double(), torch.tensor([2]), torch.tensor([0, 2])))


def test_a_place_outside_is_refused():
    with pytest.raises(IndexError):
        picked(torch.eye(3).double(), torch.tensor([0]), torch.tensor([3]))
