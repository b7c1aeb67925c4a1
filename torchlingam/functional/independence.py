"""Kernel measures of dependence between two tensors."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchlingam.errors import DataError, check_option
from torchlingam.functional.arguments import (
    as_columns,
    batch_shape,
    real_tensor,
    result_dtype,
    standardised,
)
from torchlingam.independence.bandwidth import median_bandwidth
from torchlingam.independence.gamma import HsicStatistic
from torchlingam.independence.hsic import METHODS, hsic_gradient, hsic_statistic
from torchlingam.independence.kernel_cca import KernelCCA
from torchlingam.ops.differentiable import first_order
from torchlingam.table.gate import MIN_ROWS

Bandwidth = float | Tensor | None


class HSICTest(NamedTuple):
    statistic: Tensor  # rows times `hsic`
    p_value: Tensor
    log_p_value: Tensor  # finite where the p-value underflows


class _Statistic(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, y: Tensor, method: str) -> Tensor:
        statistic: Tensor = hsic_statistic(x, y, method)[:, 0].clone()
        return statistic

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor, str], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:2])
        ctx.method = inputs[2]

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> Any:
        def gradient(first: Tensor, second: Tensor) -> Tensor:
            inner: Tensor = first_order(lambda a, b: hsic_gradient(a, b, ctx.method), first, second)
            return inner * outer[0][:, None, None]

        x, y = ctx.saved_tensors
        needed = ctx.needs_input_grad
        return gradient(x, y) if needed[0] else None, gradient(y, x) if needed[1] else None, None


def hsic(
    x: Tensor,
    y: Tensor,
    *,
    bandwidth_x: Bandwidth = None,
    bandwidth_y: Bandwidth = None,
    method: str = "auto",
) -> Tensor:
    """The Hilbert-Schmidt independence criterion, sum(Kc * Lc) / rows^2. Differentiable.

    Parameters
    ----------
    x, y : Tensor of shape (rows,) or (..., rows, columns)
        Leading dimensions broadcast.
    bandwidth_x, bandwidth_y : float or Tensor, optional
        w in exp(-|difference|^2 / (2 w^2)), in the argument's own units. By default the columns
        are standardised and w follows the median heuristic, so that units do not matter.
    method : {"auto", "exact", "low_rank"}
        "auto" is within 1e-5 of "exact" up to 10,000 rows, and past that for one column. Wider
        arguments of more rows get 256 random Fourier features, which approximate the kernel.
    """
    check_option("method", method, METHODS)
    first, second, batch = _paired(x, y, least_rows=2)
    statistic = _Statistic.apply(
        _scaled(first, bandwidth_x, batch), _scaled(second, bandwidth_y, batch), method
    )
    value: Tensor = (statistic / first.shape[-1]).reshape(batch).to(result_dtype(x, y))
    return value


def hsic_test(
    x: Tensor,
    y: Tensor,
    *,
    bandwidth_x: Bandwidth = None,
    bandwidth_y: Bandwidth = None,
    method: str = "auto",
) -> HSICTest:
    """The gamma test of independence (Gretton et al., 2008). Arguments are as for `hsic`."""
    check_option("method", method, METHODS)
    with torch.no_grad():
        first, second, batch = _paired(x, y, MIN_ROWS)
        _check_finite(x=first, y=second)
        points = _scaled(first, bandwidth_x, batch), _scaled(second, bandwidth_y, batch)
        found = HsicStatistic(*hsic_statistic(*points, method).unbind(-1))
        log_p = found.log_p()
        parts = (found.statistic, log_p.exp(), log_p)
        return HSICTest(*(part.reshape(batch).to(result_dtype(x, y)) for part in parts))


def f_correlation(x: Tensor, y: Tensor) -> Tensor:
    """The first kernel canonical correlation (Bach and Jordan, 2002), from 0 to 1.

    `x` and `y` are (rows,) or (..., rows, 1).
    """
    with torch.no_grad(), torch.autocast(real_tensor(x, "x").device.type, enabled=False):
        first, second, batch = _paired(x, y, MIN_ROWS)
        if first.shape[1] != 1 or second.shape[1] != 1:
            raise ValueError("The F-correlation is defined for 2 variables only, one in x and y.")
        _check_finite(x=first, y=second)
        one, other = (KernelCCA.of(standardised(part[:, 0])[0]) for part in (first, second))
        return one.f_correlation(other).reshape(batch).to(result_dtype(x, y))


def _paired(x: Tensor, y: Tensor, least_rows: int) -> tuple[Tensor, Tensor, torch.Size]:
    """Both as (members, columns, rows) in float64, and the shape of the batch."""
    x, y = (t[:, None] if t.ndim == 1 else t for t in (real_tensor(x, "x"), real_tensor(y, "y")))
    if min(x.ndim, y.ndim) < 2 or x.shape[-2] != y.shape[-2] or 0 in (x.shape[-1], y.shape[-1]):
        raise ValueError(
            "x and y must be (rows,) or (..., rows, columns), with the same rows; "
            f"got {tuple(x.shape)} and {tuple(y.shape)}."
        )
    if x.shape[-2] < least_rows:
        raise DataError(f"Too few rows: there are {x.shape[-2]}, and {least_rows} are needed.")
    batch = batch_shape(x.shape[:-2], y.shape[:-2])
    return as_columns(x, batch), as_columns(y, batch), batch


def _scaled(points: Tensor, bandwidth: Bandwidth, batch: torch.Size) -> Tensor:
    if bandwidth is None:
        points = standardised(points)[0]
        return points / median_bandwidth(points)[:, None, None]
    if isinstance(bandwidth, Tensor):
        bandwidth = bandwidth.to(points).expand(batch).reshape(-1, 1, 1)
    elif not 0 < bandwidth < math.inf:
        raise ValueError(f"A bandwidth must be positive and finite; got {bandwidth}.")
    return (points - points[..., :1].detach()) / bandwidth


def _check_finite(**arguments: Tensor) -> None:
    for name, points in arguments.items():
        if not (finite := points.isfinite()).all():
            _, column, row = (~finite).nonzero()[0].tolist()
            raise DataError(
                f"{name} has a missing or infinite value in column {column}, row {row}."
            )
