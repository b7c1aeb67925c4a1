"""`curve_values(knots, values, columns)`: functions of each column, straight between its knots.

`knots` is (variables, knots), `values` is (variables, functions, knots), and `columns` is
(variables, rows). The result is (variables, functions, rows). Only `interpolate` has gradients.
"""

import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.ops.native import address, allocate, launch, register


def interpolate(knots: Tensor, values: Tensor, columns: Tensor) -> Tensor:
    """Each goes on straight past its ends."""
    span = torch.searchsorted(knots, columns.detach().contiguous(), right=True)
    span = (span - 1).clamp(0, knots.shape[1] - 2)
    slopes = (
        values.diff(dim=-1) / knots.diff(dim=-1).clamp(min=torch.finfo(knots.dtype).tiny)[:, None]
    )
    past, span = (
        (columns - knots.gather(1, span))[:, None],
        span[:, None].expand(-1, values.shape[1], -1),
    )
    return torch.addcmul(values.gather(2, span), slopes.gather(2, span), past)


def _cpu(knots: Tensor, values: Tensor, columns: Tensor) -> Tensor:
    knots, values, columns = knots.contiguous(), values.contiguous(), columns.contiguous()
    (variables, functions, count), rows = values.shape, columns.shape[-1]
    if count < 2:
        raise ValueError("A curve needs two knots.")
    out = allocate((variables, functions, rows), torch.float64, columns.device)
    launch(
        _C.curve_values,
        address(knots, torch.float64, (variables, count)),
        address(values, torch.float64, values.shape),
        address(columns, torch.float64, (variables, rows)),
        *(variables, functions, count, rows, out.data_ptr()),
    )
    return out


curve_values = register(
    "curve_values(Tensor knots, Tensor values, Tensor columns) -> Tensor",
    cpu=_cpu,
    elsewhere=interpolate,
    fake=lambda knots, values, columns: columns.new_empty(*values.shape[:2], columns.shape[1]),
    waits=False,
)
