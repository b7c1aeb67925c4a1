"""Gradients for ops, in the one form that torch.func, forward mode and torch.compile all respect.

With `torch.library.register_autograd` alone, `torch.func.jvp` would return zeros in silence.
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


def first_order(compute: Callable[..., Tensor], *sources: Tensor) -> Tensor:
    """`compute(*sources)` inside a backward pass, where a second derivative must not be zero."""
    gradient = compute(*(source.detach() for source in sources))
    final: Tensor = _Final.apply(gradient, *sources) if torch.is_grad_enabled() else gradient
    return final
