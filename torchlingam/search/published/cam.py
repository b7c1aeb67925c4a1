"""Causal additive models (Buhlmann, Peters and Ernest, 2014)."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchlingam.constraints import Constraints
from torchlingam.independence.gamma import log_gamma_tail
from torchlingam.independence.tails import bonferroni, jump_size, poisson_square
from torchlingam.ops.shapes import kurtosis
from torchlingam.regressors.gam import Splines
from torchlingam.regressors.interface import Regressor, Task
from torchlingam.search.published.noise_floor import NOISE_FLOOR

# An edge that gains less log likelihood than this would not outlast the pruning.
_LEAST_GAIN = 2.0

# A term that explains under 1 / _MISFIT_ROWS of the noise may only be mending another's misfit.
# It is on the scale of a likelihood ratio, and so is not the constant that HSIC's allowance has.
_MISFIT_ROWS = 5000


def cam(
    regressor: Regressor,
    neighbours: int | None,
    alpha: float,
    constraints: Constraints,
    on_step: Callable[[], object],
) -> NDArray[np.bool_]:
    """Edges as [effect, cause]. Splines preselect and prune; `regressor` scores the edges."""
    splines = regressor if isinstance(regressor, Splines) else Splines(regressor.columns)
    candidates = constraints.addable(constraints.required_edges)
    if neighbours is not None and len(candidates) > neighbours + 1:
        tasks = [Task.of(i, np.flatnonzero(row).tolist()) for i, row in enumerate(candidates)]
        candidates[:] = False
        for task in splines.screened(tasks, min(neighbours, 4), neighbours):
            candidates[task.target, list(task.predictors)] = True
        # A cause can look weak beside its effect's other neighbours, and the other way round.
        candidates |= candidates.T
    edges = _add_greedily(regressor, candidates, constraints, on_step)
    for child, row in enumerate(edges):
        _prune(splines, child, row, constraints.required_edges[child], alpha)
    return edges


def _add_greedily(
    regressor: Regressor,
    candidates: NDArray[np.bool_],
    constraints: Constraints,
    on_step: Callable[[], object],
) -> NDArray[np.bool_]:
    """Add the edge that most raises the Gaussian likelihood; only its child is then refitted."""
    edges = constraints.required_edges.copy()
    gains = np.full(edges.shape, -np.inf)
    rows = regressor.columns.shape[1]
    changed = list(range(len(edges)))
    while True:
        open_ = candidates & constraints.addable(edges)
        for child in changed:
            if causes := np.flatnonzero(open_[child]).tolist():
                parents = np.flatnonzero(edges[child]).tolist()
                tasks = [Task.of(child, parents), *(Task.of(child, [*parents, j]) for j in causes)]
                costs = (regressor.variances(tasks) + NOISE_FLOOR**4).log().cpu().numpy()
                gains[child, causes] = rows / 2 * (costs[0] - costs[1:])
        gains[~open_] = -np.inf
        child, cause = divmod(int(gains.argmax()), len(edges))
        if gains[child, cause] < _LEAST_GAIN:
            return edges
        edges[child, cause] = True
        changed = [child]
        on_step()


def _prune(
    splines: Splines, child: int, parents: NDArray[np.bool_], kept: NDArray[np.bool_], alpha: float
) -> None:
    """Drop the least significant term until all are significant.

    A term is tested on its 1, 3, 7, ... smoothest functions, so a simple shape loses no power.
    """
    while (parents & ~kept).any():
        causes = np.flatnonzero(parents)
        gains, variance, freedom = splines.term_gains(Task.of(child, causes.tolist()))
        sizes = sorted({min(2**k - 1, gains.shape[1]) for k in range(1, 6)})
        # Not `cumsum`, which CUDA refuses in deterministic mode.
        running = gains.new_ones(gains.shape[1], gains.shape[1]).triu_()
        last = [size - 1 for size in sizes]
        explained = (gains @ running[:, last]).cpu()
        ratios = freedom * torch.log1p(explained / (variance + NOISE_FLOOR**2))
        ratios = (ratios.sqrt() - math.sqrt(splines.rows / _MISFIT_ROWS)).clamp(min=0).square()
        log_p = log_gamma_tail(ratios.new_tensor(sizes) / 2, ratios / 2)
        weakest = _weakest(log_p, kept[causes], alpha)
        if weakest is None:  # the heavier tail takes more fits, and can only weaken a term
            jump = _jumps(splines, child, causes.tolist())[:, last].cpu()
            log_p = -poisson_square(-2 * log_p.clamp(max=0), jump) / 2
            weakest = _weakest(log_p, kept[causes], alpha)
        if weakest is None:
            return
        parents[causes[weakest]] = False


def _weakest(log_p: Tensor, kept: NDArray[np.bool_], alpha: float) -> int | None:
    """The least significant of (terms, sizes), or None if all are significant."""
    corrected = np.where(kept, -np.inf, bonferroni(log_p).numpy())
    return None if min(1, math.exp(corrected.max())) <= alpha else int(corrected.argmax())


def _jumps(splines: Splines, child: int, causes: list[int]) -> Tensor:
    """(terms, width): how much one wild residual on a row of high leverage adds to a term's test.

    The test is exact for Gaussian noise at any leverage, so only kurtosis beyond that counts.
    """
    without = splines.residuals([Task.of(child, set(causes) - {j}) for j in causes])
    leverage = torch.stack([splines.leverage_kurtosis(j) for j in causes])
    # A row can have one of a term's functions to itself, so the unit is one function's spread.
    functions = torch.arange(1, leverage.shape[1] + 1, device=leverage.device)
    return jump_size(kurtosis(without)[:, None] - 2, leverage, splines.rows) * functions.sqrt()
