"""Modules over `torchlingam.functional`."""

from torch import Tensor, nn

from torchlingam import functional
from torchlingam.errors import check_option

__all__ = ["HSICLoss"]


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
