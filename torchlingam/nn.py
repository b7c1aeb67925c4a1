"""Modules over `torchlingam.functional`."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from torchlingam import functional
from torchlingam.errors import check_count, check_option
from torchlingam.functional.arguments import real_tensor, row_mask
from torchlingam.functional.running import running_order
from torchlingam.table.gate import MIN_ROWS

__all__ = ["AdaptiveLasso", "HSICLoss", "RunningOrder"]


class AdaptiveLasso(nn.Module):
    """`functional.adaptive_lasso` with a learnable penalty, which stays positive as a logarithm.

    `forward(x, y)` returns the coefficients, and `adjacency(x, order)` those of a whole graph.
    """

    def __init__(
        self, penalty: float = 1e-3, exponent: float = 1.0, *, learn_exponent: bool = False
    ) -> None:
        super().__init__()
        if not (0 < penalty < math.inf and 0 <= exponent < math.inf):
            raise ValueError(
                f"Expected a penalty above 0 and an exponent of 0 or more: {penalty}, {exponent}."
            )
        self.log_penalty = nn.Parameter(torch.tensor(math.log(penalty)))
        self.exponent = nn.Parameter(torch.tensor(float(exponent)), requires_grad=learn_exponent)

    @property
    def penalty(self) -> Tensor:
        return self.log_penalty.double().exp()

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return functional.adaptive_lasso(x, y, self.penalty, self.exponent.clamp(min=0))

    def adjacency(self, x: Tensor, order: Tensor | Sequence[int]) -> Tensor:
        return functional.adjacency(x, order, self.penalty, self.exponent.clamp(min=0))


class HSICLoss(nn.Module):
    """A penalty on dependence between two tensors, (rows,) or (..., rows, columns).

    With the default bandwidths it is free of units, so a network cannot lower it by shrinking its
    output. `reduction`, "mean", "sum" or "none", applies to the leading dimensions. The other
    parameters are those of `functional.hsic`.
    """

    def __init__(
        self,
        bandwidth_x: float | None = None,
        bandwidth_y: float | None = None,
        *,
        method: str = "auto",
        reduction: str = "mean",
    ) -> None:
        super().__init__()
        check_option("reduction", reduction, ("mean", "sum", "none"))
        self.bandwidth_x, self.bandwidth_y = bandwidth_x, bandwidth_y
        self.method, self.reduction = method, reduction

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        values = functional.hsic(
            x, y, bandwidth_x=self.bandwidth_x, bandwidth_y=self.bandwidth_y, method=self.method
        )
        if self.reduction == "none":
            return values
        return values.mean() if self.reduction == "mean" else values.sum()


class RunningOrder(nn.Module):
    """A causal order that is steady over minibatches.

    In training mode, `forward(x, mask=None)` adds the rows of x, (..., variables), to a window of
    recent rows, and returns an order of shape (variables,). Once the window is full, that changes
    only for an order that is clearly likelier. In evaluation mode it returns the order as it is.

    Rows that are masked out or not finite are skipped. Constant and collinear columns go where
    `functional.causal_order` puts them.

    Parameters
    ----------
    variables : int
    window : int
        The rows kept. More see weaker edges; fewer follow a change sooner, and cost less.

    Attributes
    ----------
    order, recent, rows_seen : Tensor
        The buffers: the order, the window with its newest row last, and the count of rows taken.
    """

    order: Tensor
    recent: Tensor
    rows_seen: Tensor

    def __init__(
        self,
        variables: int,
        window: int = 4096,
        *,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        check_count("variables", variables, 1)
        check_count("window", window, max(MIN_ROWS, variables + 2))
        self.variables, self.window = variables, window
        self.register_buffer("order", torch.arange(variables, device=device))
        self.register_buffer("recent", torch.zeros(window, variables, device=device, dtype=dtype))
        self.register_buffer("rows_seen", torch.zeros((), dtype=torch.int64, device=device))

    def reset_running_stats(self) -> None:
        self.order.copy_(torch.arange(self.variables, device=self.order.device))
        self.recent.zero_()
        self.rows_seen.zero_()

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        if real_tensor(x, "x").ndim < 2 or x.shape[-1] != self.variables:
            raise ValueError(f"x must be (..., rows, {self.variables}); got {tuple(x.shape)}.")
        if self.training:
            if x.device != self.recent.device:
                raise ValueError(f"x is on {x.device}, but the module is on {self.recent.device}.")
            mask = None if mask is None else row_mask(mask, x).flatten()
            buffers = self.recent, self.rows_seen, self.order
            updated = running_order(*buffers, x.detach().flatten(0, -2), mask)
            for buffer, value in zip(buffers, updated, strict=True):
                buffer.copy_(value)
        return self.order.clone()

    def extra_repr(self) -> str:
        return f"{self.variables}, window={self.window}"
