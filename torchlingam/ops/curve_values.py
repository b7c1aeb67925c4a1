"""Functions of each column, straight between its knots.

`knots` is (variables, knots), `values` is (variables, functions, knots), and `columns` is
(variables, rows). `interpolate` gives (variables, functions, rows), with gradients.
`curve_values_(out, firsts, ...)` writes each variable's functions from row `firsts[i]` of `out`.
"""

from typing import cast

import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.ops.native import address, launch, register


def interpolate(knots: Tensor, values: Tensor, columns: Tensor) -> Tensor:
    """Each goes on straight past its ends. Under inference mode, the kernel takes it."""
    inferring = not torch.compiler.is_compiling() and torch.is_inference_mode_enabled()
    function = _curve_values if inferring else _in_torch
    return cast(Tensor, function(knots, values, columns))


def _in_torch(knots: Tensor, values: Tensor, columns: Tensor) -> Tensor:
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


def _interpolated_(
    out: Tensor, firsts: Tensor, knots: Tensor, values: Tensor, columns: Tensor
) -> None:
    places = firsts[:, None] + torch.arange(values.shape[1], device=out.device)
    out.index_copy_(0, places.flatten(), _in_torch(knots, values, columns).flatten(0, 1))


def _cpu(out: Tensor, firsts: Tensor, knots: Tensor, values: Tensor, columns: Tensor) -> None:
    knots, values, columns = knots.contiguous(), values.contiguous(), columns.contiguous()
    (variables, functions, count), rows = values.shape, columns.shape[-1]
    if count < 2:
        raise ValueError("A curve needs two knots.")
    if not all(0 <= first <= len(out) - functions for first in firsts.tolist()):
        raise IndexError("A curve would be written out of range.")
    launch(
        _C.curve_values,
        address(knots, torch.float64, (variables, count)),
        address(values, torch.float64, values.shape),
        address(columns, torch.float64, (variables, rows)),
        address(firsts, torch.int64, (variables,)),
        *(variables, functions, count, rows, address(out, torch.float64, (len(out), rows))),
    )


def _fresh(knots: Tensor, values: Tensor, columns: Tensor) -> Tensor:
    if {knots.dtype, values.dtype, columns.dtype} != {torch.float64}:
        return _in_torch(knots, values, columns)
    out = columns.new_empty(*values.shape[:2], columns.shape[1])
    firsts = torch.arange(len(values), device="cpu") * values.shape[1]
    _cpu(out.flatten(0, 1), firsts, knots, values, columns)
    return out


_curve_values = register(
    "curve_values(Tensor knots, Tensor values, Tensor columns) -> Tensor",
    cpu=_fresh,
    elsewhere=_in_torch,
    fake=lambda knots, values, columns: columns.new_empty(*values.shape[:2], columns.shape[1]),
    by_member=True,
    waits=False,
)
curve_values_ = register(
    "curve_values_(Tensor(a!) out, Tensor firsts, Tensor knots, Tensor values, Tensor columns)"
    " -> ()",
    cpu=_cpu,
    elsewhere=_interpolated_,
    fake=lambda *arguments: None,
    waits=False,
)
