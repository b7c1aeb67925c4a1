"""What series would have done, had some of their values been set.

Errors, trends and cycles are the same in both worlds, so only the difference needs replaying.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from torchlingam.edges import Indices
from torchlingam.model.equations import EquationSystem
from torchlingam.table.series import Series

# After a longer hole, a difference is carried on for only this many steps.
_LONGEST_HOLE = 10_000


def replayed(series: Series, matrices: np.ndarray, wanted: Tensor) -> Tensor:
    """`wanted` and the result are (variables, rows); it is NaN wherever a value is left free."""
    columns, size = series.columns, len(series.columns)
    pushes = (wanted - columns).T
    is_set = ~pushes.isnan().cpu().numpy()
    pushes, past = pushes.nan_to_num(0.0), np.hstack([matrices[0, :, :0], *matrices[1:]])
    solutions: dict[bytes, tuple[Tensor, Tensor]] = {}

    def step(state: Tensor, fixed: np.ndarray, push: Tensor) -> Tensor:
        if (key := fixed.tobytes()) not in solutions:
            free = ~fixed[:, None]
            mixing = np.linalg.inv(np.eye(size) - matrices[0] * free)
            solutions[key] = columns.new_tensor(mixing), columns.new_tensor(mixing @ (past * free))
        at_once, carried = solutions[key]
        return torch.cat([at_once @ push + carried @ state[: past.shape[1]], state[:-size]])

    differences, nothing = torch.zeros_like(pushes), np.zeros(size, bool)
    for number in np.unique(series.number[is_set.any(1)]):
        rows = np.flatnonzero(series.number == number)
        rows = rows[is_set[rows].any(1).argmax() :]
        holes = np.diff(series.step[rows], prepend=series.step[rows[0]]) - 1
        state = columns.new_zeros(max(past.shape[1], size))
        for row, hole in zip(rows.tolist(), holes.tolist(), strict=True):
            for _ in range(min(hole, _LONGEST_HOLE)):
                state = step(state, nothing, torch.zeros_like(state[:size]))
            state = step(state, is_set[row], pushes[row])
            differences[row] = state[:size]
    return torch.where(wanted.isnan(), columns + differences.T, wanted)


@torch.no_grad()
def replayed_by_step(
    series: Series, ends: Indices, windows: Tensor, equations: EquationSystem, wanted: Tensor
) -> Tensor:
    """For any equations of one window. `windows` is (columns, windows), and they end at `ends`.

    A difference does not cross a gap or a hole.
    """
    size, lags = len(wanted), len(windows) // len(wanted) - 1
    changes, generator = (wanted - series.columns).nan_to_num(0.0), torch.Generator().manual_seed(0)
    is_set = ~wanted.isnan().cpu().numpy()
    for window, row in zip(windows.T[..., None], ends.tolist(), strict=True):
        shifts = changes[:, row - lags : row + 1].flip(1).T.flatten()
        if is_set[:, row].any() or shifts.any():
            fixed = [*np.flatnonzero(is_set[:, row]).tolist(), *range(size, len(window))]
            moved = window + shifts[:, None]
            do = {variable: partial(_constant, moved[variable]) for variable in fixed}
            changes[:, row] = (equations.counterfactual(window, do, generator) - window)[:size, 0]
    return torch.where(wanted.isnan(), series.columns + changes, wanted)


def _constant(value: Tensor, natural: Tensor) -> Tensor:
    return value
