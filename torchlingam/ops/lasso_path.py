"""The weighted lasso, solved exactly by homotopy on a triangular factor of the data.

`factor`, (members, variables, rank), is lower triangular, with `factor @ factor.mT` the covariance.
Its last `targets` variables are each regressed on all that come before them, minimising

    mean((y - X b)^2) / 2 + penalty * sum(weights * |b|).

`weights` is (members, targets, variables). Zero leaves a predictor unpenalised, and infinity leaves
it out; with only those two values the result is least squares on a subset.

`lasso_select(factor, weights, edge_costs)` returns b, shaped like `weights`, at the first knot of
each path that has the least mean((y - X b)^2) + edge_cost * (number of non-zeros). Past 256
predictors, a path is given up once it is 16 edge costs above its best.

`lasso_at(factor, weights, penalties)` returns b at each of (members, targets, count) falling
penalties, as (members, targets, count, variables).
"""

import itertools
import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.ops import cuda
from torchlingam.ops.native import address, launch, on_the_cpu, register

# With many paths on one well-conditioned factor, a Gram matrix makes each knot far cheaper.
_GRAM_TARGETS = 64
_GRAM_SPREAD = 1e-4

_FIRST_CAPACITY = 48
_MOST_BLOCKS = 2048
_MOST_WORKSPACE = 1 << 27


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


def at_reference(factor: Tensor, weights: Tensor, penalties: Tensor) -> Tensor:
    members, targets, variables = weights.shape
    coefficients = _at_fake(factor, weights, penalties).zero_()
    for member, target in itertools.product(range(members), range(targets)):
        if predictors := variables - targets + target:
            x, y = factor[member, :predictors].T, factor[member, predictors]
            knots = list(_knots(x, y, weights[member, target, :predictors]))
            for index, penalty in enumerate(penalties[member, target].tolist()):
                below = next(k for k, (knot, _) in enumerate(knots) if knot <= penalty)
                (high, start), (low, end) = knots[max(below - 1, 0)], knots[below]
                share = (high - penalty) / (high - low) if below else 1.0
                coefficients[member, target, index, :predictors] = start.lerp(end, share)
    return coefficients


def _gram(factor: Tensor, weights: Tensor) -> Tensor | None:
    _, variables, rank = factor.shape
    if variables != rank or weights.shape[1] < _GRAM_TARGETS or not (weights > 0).all():
        return None
    spread = factor.diagonal(dim1=1, dim2=2).abs().min()
    return factor @ factor.mT if spread > _GRAM_SPREAD else None


def _sizes_and_weights(factor: Tensor, weights: Tensor) -> tuple[int, ...]:
    members, variables, _ = factor.shape
    if (targets := weights.shape[1]) > variables:
        raise ValueError(f"There are {targets} targets but only {variables} variables.")
    return *factor.shape, targets, address(weights, torch.float64, (members, targets, variables))


def _run(kernel: Callable[..., None], factor: Tensor, weights: Tensor, *others: int) -> None:
    factor, weights = factor.contiguous(), weights.contiguous()
    gram = _gram(factor, weights)
    launch(
        kernel,
        address(factor, torch.float64, factor.shape),
        0 if gram is None else gram.data_ptr(),
        *_sizes_and_weights(factor, weights),
        *others,
    )


def _select_cpu(factor: Tensor, weights: Tensor, edge_costs: Tensor) -> Tensor:
    edge_costs, coefficients = edge_costs.contiguous(), weights.new_zeros(weights.shape)
    costs = address(edge_costs, torch.float64, weights.shape[:2])
    _run(_C.lasso_select, factor, weights, costs, coefficients.data_ptr())
    return coefficients


def _at_fake(factor: Tensor, weights: Tensor, penalties: Tensor) -> Tensor:
    return weights.new_empty((*weights.shape[:2], penalties.shape[2], weights.shape[2]))


def _at_cpu(factor: Tensor, weights: Tensor, penalties: Tensor) -> Tensor:
    penalties, coefficients = penalties.contiguous(), _at_fake(factor, weights, penalties).zero_()
    grid = address(penalties, torch.float64, coefficients.shape[:3])
    _run(_C.lasso_at, factor, weights, grid, penalties.shape[2], coefficients.data_ptr())
    return coefficients


def _solve_on_gpu(
    factor: Tensor, weights: Tensor, settings: Tensor, count: int, coefficients: Tensor
) -> Tensor:
    """Most models stay small, so paths get little room at first, and more only if they need it."""
    factor, weights, settings = factor.contiguous(), weights.contiguous(), settings.contiguous()
    _, variables, rank = factor.shape
    gram = _gram(factor, weights)
    crossed = factor.mT.contiguous() if gram is None else gram
    pending = torch.ones(weights.shape[:2], dtype=torch.bool, device=factor.device)
    capacity = min(_FIRST_CAPACITY, rank)
    while pending.any():
        room = cuda.extension().lasso_workspace(variables, rank, capacity, gram is not None)
        blocks = min(pending.numel(), _MOST_BLOCKS, _MOST_WORKSPACE // room + 1)
        workspace = factor.new_empty(blocks, room)
        cuda.launch(
            "lasso",
            factor.device,
            address(factor, torch.float64, factor.shape),
            crossed.data_ptr(),
            gram is not None,
            *_sizes_and_weights(factor, weights),
            capacity,
            workspace.data_ptr(),
            blocks,
            address(settings, torch.float64, coefficients.shape[:-1]),
            count,
            pending.data_ptr(),
            coefficients.data_ptr(),
        )
        capacity = min(4 * capacity, rank)
    return coefficients


def select_on_gpu(factor: Tensor, weights: Tensor, edge_costs: Tensor) -> Tensor:
    return _solve_on_gpu(factor, weights, edge_costs, 0, weights.new_zeros(weights.shape))


def at_on_gpu(factor: Tensor, weights: Tensor, penalties: Tensor) -> Tensor:
    coefficients = _at_fake(factor, weights, penalties).zero_()
    count = penalties.shape[2]
    return _solve_on_gpu(factor, weights, penalties, count, coefficients) if count else coefficients


lasso_select = register(
    "lasso_select(Tensor factor, Tensor weights, Tensor edge_costs) -> Tensor",
    cpu=_select_cpu,
    gpu=select_on_gpu,
    elsewhere=on_the_cpu(_select_cpu),
    fake=lambda factor, weights, edge_costs: weights.new_empty(weights.shape),
)
lasso_at = register(
    "lasso_at(Tensor factor, Tensor weights, Tensor penalties) -> Tensor",
    cpu=_at_cpu,
    gpu=at_on_gpu,
    elsewhere=on_the_cpu(_at_cpu),
    fake=_at_fake,
)
