"""`checked_order(order)`: a copy of (members, variables), once each row is known to be an order."""

import torch
from torch import Tensor

from torchlingam.ops.native import register


def _checked_order(order: Tensor) -> Tensor:
    if (order.sort(-1).values != torch.arange(order.shape[-1], device=order.device)).any():
        raise ValueError(f"The order must list each of the {order.shape[-1]} variables once.")
    return order.clone(memory_format=torch.contiguous_format)


# As an op, the check also runs under torch.compile.
checked_order = register(
    "checked_order(Tensor order) -> Tensor",
    cpu=_checked_order,
    elsewhere=_checked_order,
    fake=lambda order: order.new_empty(order.shape),
    by_member=True,
)
