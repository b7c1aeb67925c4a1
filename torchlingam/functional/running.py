"""One step of `nn.RunningOrder`: recent rows, and an order that changes only for a better one."""

import math

import torch
from torch import Tensor

from torchlingam.functional.ordering import enough_rows, usable_order
from torchlingam.ops.contrasts import entropy
from torchlingam.ops.native import register
from torchlingam.regression.factor import inverse, reordered
from torchlingam.table.convert import storage_epsilon
from torchlingam.table.usable import Usable


def _least_gain(variables: int) -> float:
    """Two orders that are both right differ in log likelihood by chance, and seldom by more than
    this, in simulations of 5 to 40 variables. A wrong order falls further behind with every row."""
    return 4 + 0.5 * math.sqrt(variables**3)


def _log_likelihood(usable: Usable, kept_order: Tensor) -> Tensor:
    """But for a constant, since the residuals' variances have the same product in every order."""
    residuals = inverse(reordered(usable.factor, kept_order[None])) @ usable.columns[:, kept_order]
    return -entropy(residuals).sum() * residuals.shape[-1]


def _step(
    recent: Tensor, seen: Tensor, order: Tensor, x: Tensor, mask: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    window, variables = recent.shape
    new = x.to(recent.dtype)
    finite = new.isfinite().all(1)
    new = new[finite if mask is None else finite & mask]
    before = int(seen)
    recent = torch.cat([recent, new[-window:]])[-window:].clone()
    rows = min(before + len(new), window)
    if len(new) == 0 or not enough_rows(rows, variables):
        return recent, seen + len(new), order.clone()

    warm = before >= window
    epsilon = max(storage_epsilon(x.dtype), storage_epsilon(recent.dtype))
    with torch.autocast(x.device.type, enabled=False):
        # With the present order as the preference, both orders explain the same columns.
        usable = Usable.of(recent[-rows:].T, epsilon, order.tolist() if warm else None)
        kept_order = usable_order(usable)
        if warm and len(kept_order) > 1:
            present = torch.arange(len(kept_order), device=kept_order.device)
            gain = _log_likelihood(usable, kept_order) - _log_likelihood(usable, present)
            kept_order = kept_order.where(gain > _least_gain(len(kept_order)), present)
    return recent, seen + len(new), usable.around(kept_order)


running_order = register(
    "running_order(Tensor recent, Tensor seen, Tensor order, Tensor x, Tensor? mask) "
    "-> (Tensor, Tensor, Tensor)",
    cpu=_step,
    elsewhere=_step,
    fake=lambda *arguments: tuple(tensor.new_empty(tensor.shape) for tensor in arguments[:3]),
)
