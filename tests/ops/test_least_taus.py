import math

import pytest
import torch

from tests.data import normal
from torchlingam.ops.least_taus import from_rows, higher_moments, least_taus

COLUMNS = (normal(7, 7) @ normal(7, 50, seed=1).exp()).contiguous()
SECOND = COLUMNS @ COLUMNS.T / 50


def state(ordered):
    remaining = torch.ones(7, dtype=torch.bool).index_fill(0, torch.tensor(ordered).long(), False)
    possible = (normal(7, 7, seed=2) > -0.7) & ~remaining
    possible[:, ordered[-1:]] = True
    return possible, remaining, ordered[-1] if ordered else -1


@pytest.mark.parametrize("ordered", [[], [3], [5, 0, 6, 2]])
@pytest.mark.parametrize(("in_degree", "power"), [(1, 3), (3, 4), (2, 5), (9, 4)])
def test_cached_moments_give_what_the_rows_give(instruction_set, ordered, in_degree, power):
    arguments = (*state(ordered), in_degree, power, torch.full_like(SECOND, math.inf))
    expected = from_rows(SECOND, COLUMNS, *arguments)
    assert expected.isfinite().any()
    found = least_taus(SECOND, higher_moments(COLUMNS, power), *arguments)
    torch.testing.assert_close(found, expected, atol=1e-6, rtol=1e-6)


def test_opcheck():
    arguments = (SECOND, higher_moments(COLUMNS, 4), *state([3, 1]), 3, 4, SECOND.abs())
    torch.library.opcheck(least_taus, arguments)
