"""The weighted lasso, solved exactly by homotopy on a triangular factor of the data.

`factor`, (members, variables, rank), is lower triangular, with `factor @ factor.mT` the covariance.
Its last `targets` variables are each regressed on all that come before them, minimising

    mean((y - X b)^2) / 2 + penalty * sum(weights * |b|).

`weights` is (members, targets, variables). Zero leaves a predictor unpenalised, and infinity leaves
it out; with only those two values the result is least squares on a subset.

`lasso_select(factor, weights, edge_costs)` returns b, shaped like `weights`, at the first knot of
each path that has the least mean((y - X b)^2) + edge_cost * (number of non-zeros).
"""

import itertools
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.ops.native import address, launch, register


def _knots(x: Tensor, y: Tensor, weights: Tensor) -> Iterator[tuple[float, Tensor]]:
    """The penalty and the solution at each knot of one path. `x` is (rank, predictors)."""
    active, signs, penalty = weights == 0, torch.zeros_like(weights), math.inf
    while penalty > 0:
        basis, triangle = torch.linalg.qr(x[:, active])
        along = torch.linalg.solve(triangle.T, (signs * weights)[active])
        fit, shrink = torch.zeros_like(weights), torch.zeros_like(weights)
        fit[active] = torch.linalg.solve(triangle, basis.T @ y)
        shrink[active] = torch.linalg.solve(triangle, along)
        correlation = x.T @ (y - x @ fit)
        slack = weights - correlation.sign() * (x.T @ (basis @ along))
        enters = ~active & (slack > 0) & (active.sum() < len(y))
        events = (correlation.abs() / slack).where(enters, 0)
        events = (fit / shrink).where(signs * shrink < 0, events).clamp(0, penalty)
        moving = int(events.argmax())
        penalty = float(events[moving])
        solution = fit - penalty * shrink
        if penalty > 0:
            solution[moving] = 0
        yield penalty, solution
        signs[moving] = 0 if active[moving] else correlation[moving].sign()
        active[moving] = ~active[moving]


def select_reference(factor: Tensor, weights: Tensor, edge_costs: Tensor) -> Tensor:
    members, targets, variables = weights.shape
    coefficients = torch.zeros_like(weights)
    for member, target in itertools.product(range(members), range(targets)):
        if predictors := variables - targets + target:
            x, y = factor[member, :predictors].T, factor[member, predictors]
            path = torch.stack([b for _, b in _knots(x, y, weights[member, target, :predictors])])
            sizes = path.count_nonzero(1)
            criteria = (y - path @ x.T).square().sum(1) + edge_costs[member, target] * sizes
            coefficients[member, target, :predictors] = path[criteria.argmin()]
    return coefficients


def _problem_arguments(factor: Tensor, weights: Tensor) -> tuple[int, ...]:
    members, variables, rank = factor.shape
    targets = weights.shape[1]
    if targets > variables:
        raise ValueError(f"There are {targets} targets but only {variables} variables.")
    return (
        address(factor, torch.float64, factor.shape),
        members,
        variables,
        rank,
        targets,
        address(weights, torch.float64, (members, targets, variables)),
    )


def _select_cpu(factor: Tensor, weights: Tensor, edge_costs: Tensor) -> Tensor:
    factor, weights, edge_costs = factor.contiguous(), weights.contiguous(), edge_costs.contiguous()
    coefficients = torch.zeros_like(weights)
    launch(
        _C.lasso_select,
        *_problem_arguments(factor, weights),
        address(edge_costs, torch.float64, weights.shape[:2]),
        coefficients.data_ptr(),
    )
    return coefficients


# A path is a long chain of small steps on a factor that holds no rows, so every device borrows the
# CPU kernel rather than run the reference.
lasso_select = register(
    "lasso_select(Tensor factor, Tensor weights, Tensor edge_costs) -> Tensor",
    cpu=_select_cpu,
    elsewhere=lambda *tensors: _select_cpu(*(t.cpu() for t in tensors)).to(tensors[0].device),
    fake=lambda factor, weights, edge_costs: weights.new_empty(weights.shape),
)
