"""`active_solve(factor, active, right)`: the normal equations on a subset, once for each target.

`factor` is (members, variables, rank); `active` and `right` are (members, targets, variables). Each
row of the result is zero off its active set A, and on it solves (factor @ factor.mT)[A, A] x =
right[A]. This is the linear system behind the lasso's gradient.
"""

import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.ops.native import address, launch, on_the_cpu, register


def reference(factor: Tensor, active: Tensor, right: Tensor) -> Tensor:
    gram = (factor @ factor.mT)[:, None] * (active[..., None] & active[..., None, :])
    solution: Tensor = torch.linalg.solve(gram + torch.diag_embed(~active), right * active)
    return solution


def _cpu(factor: Tensor, active: Tensor, right: Tensor) -> Tensor:
    factor, active, right = factor.contiguous(), active.contiguous(), right.contiguous()
    members, variables, _ = factor.shape
    shape = (members, active.shape[1], variables)
    out = right.new_zeros(shape)
    launch(
        _C.active_solve,
        address(factor, torch.float64, factor.shape),
        *factor.shape,
        shape[1],
        address(active, torch.bool, shape),
        address(right, torch.float64, shape),
        out.data_ptr(),
    )
    return out


active_solve = register(
    "active_solve(Tensor factor, Tensor active, Tensor right) -> Tensor",
    cpu=_cpu,
    elsewhere=on_the_cpu(_cpu),
    fake=lambda factor, active, right: right.new_empty(right.shape),
    by_member=True,
)
