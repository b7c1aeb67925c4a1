"""`smoothed_fits(gram, projections, roughness, used, rows)`: penalised additive splines.

Each term's smoothness is chosen by restricted maximum likelihood. `gram` is (fits, functions,
functions), `projections` and `used` are (fits, functions), and `roughness` is (fits, terms, width),
with a line first. The targets have unit variance, and a function that is not `used` has zeros.
Returns the weights, and each fit's mean squared residual.
"""

import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.ops.native import address, launch, register

RIDGE = 1e-10
_STEPS = 5
# Past so many functions, LAPACK's blocks are quicker than the kernel's rows.
_MOST_KERNEL_FUNCTIONS = 500


def reference(
    gram: Tensor, projections: Tensor, roughness: Tensor, used: Tensor, rows: int
) -> tuple[Tensor, Tensor]:
    gram, shape, identity = gram.clone(), roughness.shape, torch.eye(gram.shape[-1]).to(gram)
    # Start at about four degrees of freedom a term.
    smoothing = 0.3 / roughness[..., 3:4]
    unpenalised = gram.diagonal(dim1=1, dim2=2) + RIDGE + ~used
    for _ in range(_STEPS):
        penalty = (smoothing * roughness).flatten(1)
        gram.diagonal(dim1=1, dim2=2).copy_(unpenalised + penalty)
        lower = torch.linalg.cholesky(gram)
        root = torch.linalg.solve_triangular(lower, identity, upper=False, left=False)
        weights = (root * (root @ projections[..., None])).sum(1)
        variance = (1 - (weights * (projections + penalty * weights)).sum(-1)).clamp(min=1e-14)
        # The update of Fellner and Schall, as in Wood and Fasiolo (2017).
        freedom = ((1 - penalty * root.square_().sum(1)) * used).view(shape)
        noise = variance / (rows - 1 - freedom.sum((1, 2))).clamp(min=1)
        bending = (roughness * weights.view(shape).square()).sum(-1, keepdim=True)
        ratio = noise[:, None, None] * freedom[..., 1:].sum(-1, keepdim=True) / bending
        # A straight term has no bending, and would send its smoothing to infinity in one step.
        smoothing = ratio.where(ratio > 0, smoothing).clamp(max=1e6 * smoothing)
    return weights.contiguous(), variance


def _cpu(
    gram: Tensor, projections: Tensor, roughness: Tensor, used: Tensor, rows: int
) -> tuple[Tensor, Tensor]:
    fits, terms, width = roughness.shape
    if width < 4:
        raise ValueError("A term needs four functions.")
    if (size := terms * width) > _MOST_KERNEL_FUNCTIONS:
        return reference(gram, projections, roughness, used, rows)
    gram, projections, roughness, used = (
        own.contiguous() for own in (gram, projections, roughness, used)
    )
    weights, variances = gram.new_empty(fits, size), gram.new_empty(fits)
    launch(
        _C.smoothed_fits,
        address(gram, torch.float64, (fits, size, size)),
        address(projections, torch.float64, (fits, size)),
        address(roughness, torch.float64, roughness.shape),
        address(used, torch.bool, (fits, size)),
        *(fits, terms, width, rows, weights.data_ptr(), variances.data_ptr()),
    )
    return weights, variances


smoothed_fits = register(
    "smoothed_fits(Tensor gram, Tensor projections, Tensor roughness, Tensor used, int rows)"
    " -> (Tensor, Tensor)",
    cpu=_cpu,
    elsewhere=reference,
    fake=lambda gram, *rest: (gram.new_empty(gram.shape[:2]), gram.new_empty(len(gram))),
)
