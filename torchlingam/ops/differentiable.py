"""Gradients for ops, in the one form that torch.func, forward mode and torch.compile all respect.

With `torch.library.register_autograd` alone, `torch.func.jvp` would return zeros in silence. So
each differentiable op is wrapped in an `autograd.Function`, whose backward pass goes through here.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


class _Final(torch.autograd.Function):
    """Passes a gradient on, and refuses to be differentiated with respect to its sources."""

    generate_vmap_rule = True

    @staticmethod
    def forward(gradient: Tensor, *sources: Tensor) -> Tensor:
        return gradient.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        raise NotImplementedError("torchlingam's native ops have first derivatives only.")


def first_order(compute: Callable[..., Any], *sources: Tensor) -> Any:
    """`compute(*sources)`, a gradient or a tuple of them, whose own derivative is an error rather
    than a silent zero."""
    if not torch.is_grad_enabled():
        return compute(*sources)
    gradients = compute(*(source.detach() for source in sources))
    if isinstance(gradients, Tensor):
        return _Final.apply(gradients, *sources)
    return tuple(_Final.apply(gradient, *sources) for gradient in gradients)
