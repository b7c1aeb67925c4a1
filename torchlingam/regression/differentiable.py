"""The adaptive lasso at a given penalty, with gradients by implicit differentiation.

On its active set A the solution is b = G_AA^-1 (G_Ay - penalty * sign(b) * |pilot|^-exponent), with
G the correlation matrix. The backward pass differentiates that equation and the pilot's own, so it
never sees the solver's steps.
"""

import math
from typing import Any

import torch
from torch import Tensor

from torchlingam.errors import DataError
from torchlingam.ops.active_solve import active_solve
from torchlingam.ops.differentiable import first_order
from torchlingam.ops.lasso_path import lasso_at
from torchlingam.ops.native import register
from torchlingam.regression.design import leading_least_squares
from torchlingam.regression.factor import triangular_factor

_LEAST_SPREAD = 1e-14


def _earlier(targets: int, columns: Tensor) -> Tensor:
    positions = torch.arange(columns.shape[1], device=columns.device)
    return positions < positions[-targets:, None]


def _solve(
    columns: Tensor, penalty: Tensor, exponent: Tensor, targets: int
) -> tuple[Tensor, Tensor, Tensor]:
    _, variables, rows = columns.shape
    if rows <= variables:
        raise DataError(f"Too few rows: there are {rows}, and the pilot fit needs {variables + 1}.")
    if not ((penalty >= 0) & (exponent >= 0)).all():
        raise ValueError("The penalty and the exponent must be numbers of 0 or more.")
    factor = triangular_factor(columns)
    if not factor.isfinite().all():
        raise DataError("The data hold a missing or infinite value.")
    # A constant column is all zeros. A direction of its own leaves it out of every fit.
    constant = ~factor.any(-1)
    if constant.any():
        extended = torch.cat([factor, constant.double().diag_embed()], -1)
        factor = torch.linalg.qr(extended.mT, mode="r").R.mT.contiguous()
    if (flat := factor.diagonal(dim1=1, dim2=2)[:, :-1].abs() < _LEAST_SPREAD).any():
        place = int(flat.nonzero()[0, 1])
        raise DataError(f"Predictor {place} is an exact combination of those before it. Drop it.")

    earlier = _earlier(targets, columns)
    pilot = leading_least_squares(factor, earlier)
    included = earlier & ~constant[:, None] & ~constant[:, -targets:, None]
    weights = pilot.abs().pow(-exponent[:, None, None]).where(included, math.inf)
    coefficients = lasso_at(factor, weights, penalty[:, None, None].expand(-1, targets, 1))
    return coefficients[:, :, 0].contiguous(), pilot.contiguous(), factor


def _fake(
    columns: Tensor, penalty: Tensor, exponent: Tensor, targets: int
) -> tuple[Tensor, Tensor, Tensor]:
    members, variables, _ = columns.shape
    shapes = (targets, targets, variables)
    coefficients, pilot, factor = (columns.new_empty(members, k, variables) for k in shapes)
    return coefficients, pilot, factor


# The solution, the pilot and the factor. As an op, its checks are out of torch.compile's sight.
adaptive_solve = register(
    "adaptive_solve(Tensor columns, Tensor penalty, Tensor exponent, int targets) "
    "-> (Tensor, Tensor, Tensor)",
    cpu=_solve,
    elsewhere=_solve,
    fake=_fake,
    by_member=True,
)


def _gradients(
    outer: Tensor,
    columns: Tensor,
    penalty: Tensor,
    exponent: Tensor,
    coefficients: Tensor,
    pilot: Tensor,
    factor: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    targets, variables = pilot.shape[1:]
    penalty, exponent = penalty[:, None, None], exponent[:, None, None]
    active = coefficients != 0
    adjoint = active_solve(factor, active, outer)
    safe_pilot = pilot.where(active & (pilot != 0), 1)
    by_penalty = -adjoint * coefficients.sign() * safe_pilot.abs().pow(-exponent)
    by_log_pilot = -exponent * penalty * by_penalty
    by_exponent = -penalty * by_penalty * safe_pilot.abs().log()

    lower, earlier = factor[:, :-1, :-1], _earlier(targets, columns)[:, :-1]
    by_pilot = (by_log_pilot / safe_pilot)[..., :-1]
    half = torch.linalg.solve_triangular(lower.mT, by_pilot, upper=True, left=False) * earlier
    through_pilot = torch.linalg.solve_triangular(lower, half, upper=False, left=False)
    through_pilot = torch.nn.functional.pad(through_pilot, (0, 1))

    itself = torch.eye(variables, dtype=pilot.dtype, device=pilot.device)[-targets:]
    by_gram = adjoint.mT @ (itself - coefficients) + through_pilot.mT @ (itself - pilot)
    by_columns = ((by_gram + by_gram.mT) / columns.shape[-1]) @ columns
    return by_columns, by_penalty.sum((1, 2)), by_exponent.sum((1, 2))


class AdaptiveLassoFunction(torch.autograd.Function):
    """Regresses the last `targets` of standardised (members, variables, rows), each on all before
    it. The first output is the solution; the others only serve the backward pass."""

    generate_vmap_rule = True

    @staticmethod
    def forward(columns: Tensor, penalty: Tensor, exponent: Tensor, targets: int) -> Any:
        return adaptive_solve(columns, penalty, exponent, targets)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.save_for_backward(*inputs[:3], *output)
        ctx.mark_non_differentiable(*output[1:])

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> Any:
        return *first_order(_gradients, outer[0], *ctx.saved_tensors), None
