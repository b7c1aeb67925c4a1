"""The bottom-up order of ParceLiNGAM (Tashiro et al., 2014)."""

from collections.abc import Callable

import torch
from torch import Tensor

from torchlingam.constraints import Constraints
from torchlingam.independence.dependence import MAX_RANK
from torchlingam.independence.measure import Measure
from torchlingam.ops.blocks import block_size
from torchlingam.regression.factor import inverse, triangular_factor
from torchlingam.regressors.interface import Regressor, Task


def parce_order(
    regressor: Regressor, measure: Measure, constraints: Constraints, on_step: Callable[[], object]
) -> tuple[list[int], list[int]]:
    """The variables that could not be ordered, and the order of those that follow them."""
    remaining = list(range(len(regressor.columns)))
    order: list[int] = []
    before = constraints.implied_order()
    while len(remaining) > 1:
        sinks = [k for k in remaining if not before[remaining, k].any()]
        residuals = regressor.residuals(
            [Task.of(k, constraints.possible_parents(k, remaining)) for k in sinks]
        )
        columns = regressor.columns[remaining]
        duals = inverse(triangular_factor(columns[None])[0]).T
        innovations = duals @ duals.T @ columns
        positions = torch.tensor([remaining.index(k) for k in sinks], device=columns.device)
        step = block_size(columns.device, MAX_RANK * columns.numel(), on_cpu=MAX_RANK << 19)
        blocks = zip(positions.split(step), residuals.split(step), strict=True)
        score, best = torch.cat(
            [_scores(measure, columns, innovations, *block) for block in blocks]
        ).max(0)
        if score < measure.threshold:
            break
        remaining.remove(sinks[best])
        order.insert(0, sinks[best])
        on_step()
    return remaining, order


def _scores(
    measure: Measure, columns: Tensor, innovations: Tensor, positions: Tensor, residuals: Tensor
) -> Tensor:
    """How independent each residual is of the other variables, and of what is new in each of them.

    A sink's residual is independent of any mix of the others. The published test takes them only as
    they are, and then a signal that they share drowns the dependence that it looks for.
    `innovations` is each variable's residual on all the rest.
    """
    count, size = len(positions), len(columns)
    others = torch.arange(size - 1, device=positions.device)
    others = others + (others >= positions[:, None])  # each sink skips itself
    sink, rest = innovations[positions, None], innovations[others]
    novel = (rest - rest @ sink.mT / (sink @ sink.mT) * sink).flatten(0, 1)
    values = torch.cat([columns, novel, residuals])
    cells = torch.arange(len(novel), device=positions.device)
    tested = size + len(novel) + cells // (size - 1)
    pairs = torch.stack([tested.repeat(2), torch.cat([others.flatten(), size + cells])], 1)
    return measure.combined(
        torch.cat(measure.scores(values, pairs).view(2, count, -1).unbind(), -1)
    )
