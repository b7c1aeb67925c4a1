"""The bottom-up order of ParceLiNGAM (Tashiro et al., 2014)."""

from collections.abc import Callable

import torch
from torch import Tensor

from torchlingam.independence.measure import Measure
from torchlingam.ordering.constraints import Constraints
from torchlingam.regression.nonlinear.base import Regressor, Task


def parce_order(
    regressor: Regressor, measure: Measure, constraints: Constraints, on_step: Callable[[], object]
) -> tuple[list[int], list[int]]:
    """The variables that could not be ordered, and the order of those that follow them."""
    columns = regressor.columns
    remaining = list(range(len(columns)))
    order: list[int] = []
    while len(remaining) > 1:
        sinks = [k for k in remaining if not constraints.required_paths[remaining, k].any()]
        tasks = [Task.of(k, constraints.possible_parents(k, remaining)) for k in sinks]
        prepared = measure.prepare(torch.cat([columns[remaining], regressor.residuals(tasks)]))
        pairs = [
            (len(remaining) + place, other)
            for place, sink in enumerate(sinks)
            for other, variable in enumerate(remaining)
            if variable != sink
        ]
        scores: Tensor = measure.scores(prepared, torch.tensor(pairs, device=columns.device))
        score, best = measure.combined(scores.view(len(sinks), -1)).max(0)
        if score < measure.threshold:
            break
        remaining.remove(sinks[best])
        order.insert(0, sinks[best])
        on_step()
    return remaining, order
