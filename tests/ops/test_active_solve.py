import torch

from tests.data import normal
from torchlingam.ops.active_solve import active_solve, reference

ARGUMENTS = (normal(2, 7, 9), normal(2, 5, 7, seed=1) > 0, normal(2, 5, 7, seed=2))


def test_matches_a_dense_solve(instruction_set):
    torch.testing.assert_close(active_solve(*ARGUMENTS), reference(*ARGUMENTS))


def test_opcheck():
    torch.library.opcheck(active_solve, ARGUMENTS)
