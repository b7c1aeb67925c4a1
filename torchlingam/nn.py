"""Modules over `torchlingam.functional`."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from torchlingam import functional
from torchlingam.errors import check_option

__all__ = ["AdaptiveLasso", "HSICLoss"]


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
