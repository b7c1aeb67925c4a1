"""VARMALiNGAM."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchlingam.analysis.series_bootstrap import VARMABootstrapResult
from torchlingam.edges import Array
from torchlingam.errors import DataError, check_count
from torchlingam.estimators.progress import Progress
from torchlingam.estimators.series.base import SeriesEstimator
from torchlingam.estimators.series.dynamics import Dynamics
from torchlingam.estimators.series.var_lingam import checked_coefficients
from torchlingam.search.lagged import LaggedProblem, with_past
from torchlingam.table.assumptions import warn
from torchlingam.table.convert import TableLike
from torchlingam.table.device import Device
from torchlingam.table.series import Series
from torchlingam.table.windows import Windows, windows_of
from torchlingam.variables import Variable

# The long autoregression that stands in for the moving average needs this many rows to a weight.
_ROWS_PER_WEIGHT = 3
_LINGAMS_MAX_ITER = 100


@dataclass(eq=False, repr=False)
class VARMALiNGAM(SeriesEstimator):
    """As `VARLiNGAM`, where earlier errors also act: ... + e(t) + W1 e(t-1) + ...

    The model is that of Kawahara, Shimizu and Washio (2011). The errors come from a long
    autoregression, and are then searched as further causes.

    Parameters
    ----------
    order : pair of int
        The longest lags allowed, of values and of errors.
    max_iter : int
        lingam's. No step here iterates.
    ar_coefs, ma_coefs : arrays of shape (lags, variables, variables), optional
        A known process, from which the errors then come. Give both or neither.
    criterion, prune, lingam_model, random_state, prior_knowledge, period, device, progress
        As for `VARLiNGAM`.

    Attributes
    ----------
    adjacency_matrices_ : pair of arrays
        The weights on values, from lag 0, and on errors, from lag 1.
    graph_ : CausalGraph
        The edges between values.
    causal_order_, residuals_, periods_, explanation_
        As for `VARLiNGAM`.
    """

    _RESAMPLES = VARMABootstrapResult

    order: tuple[int, int] = (1, 1)
    criterion: str | None = "bic"
    prune: bool = True
    max_iter: int = _LINGAMS_MAX_ITER
    ar_coefs: Any = None
    ma_coefs: Any = None
    lingam_model: Any = None
    random_state: int | None = None
    _: KW_ONLY
    prior_knowledge: Any = None
    period: float | Sequence[float] | None = None
    device: Device = None
    progress: Progress = "auto"

    def _check_options(self) -> None:
        if np.shape(self.order) != (2,):
            raise ValueError(f"order={self.order!r} must be a pair: lags of values and of errors.")
        check_count("order[0]", self.order[0], 0)
        check_count("order[1]", self.order[1], int(self.order[0] == 0))
        if (self.ar_coefs is None) != (self.ma_coefs is None):
            raise ValueError("Give both ar_coefs and ma_coefs, or neither.")
        if self.max_iter != _LINGAMS_MAX_ITER:
            warn(f"max_iter={self.max_iter!r} has no effect with this fit.", UserWarning)
        super()._check_options()

    def _orders(self) -> tuple[int, int]:
        if self.ar_coefs is None:
            return self.order[0], self.order[1]
        return len(self.ar_coefs), len(self.ma_coefs)

    def _first_windows(self, series: Series, lags: int, frequencies: Sequence[float]) -> Windows:
        return self._with_errors(series, lags, frequencies, None)

    def _windows(self, series: Series, dynamics: Dynamics) -> Windows:
        return self._with_errors(series, dynamics.lags, dynamics.frequencies, dynamics.stack()[0])

    def _with_errors(
        self, series: Series, lags: int, frequencies: Sequence[float], instant: Array | None
    ) -> Windows:
        size, moving = len(series.columns), self._orders()[1]
        if moving == 0:
            return windows_of(series, lags, frequencies)
        stated = self.ar_coefs is not None
        long = windows_of(series, lags if stated else _long_order(series, lags), frequencies)
        nothing = np.zeros((size, len(long.columns) - size), bool)
        known = with_past(self._knowledge(series.variables, 0)[0], nothing, nothing)
        problem = LaggedProblem(long.columns, size, long.freedom, known)
        scale = long.columns.new_tensor(long.scale[:size, None])
        innovations = (
            self._stated_innovations(series, long) if stated else problem.innovations().mul_(scale)
        )
        if instant is None:
            spread = innovations.std(-1, correction=0, keepdim=True)
            present = problem.present(innovations / spread, long.freedom)
            edges = present.edges(present.best(False)).in_units(spread[:, 0].cpu().numpy())
            instant = np.zeros((size, size))
            instant[edges.effect, edges.cause] = edges.weight
        errors = torch.full_like(series.columns, math.nan)
        ends = torch.from_numpy(long.ends).to(errors.device)
        errors[:, ends] = innovations - innovations.new_tensor(instant) @ innovations
        return windows_of(series, lags, frequencies, (errors, moving))

    def _stated_innovations(self, series: Series, windows: Windows) -> Tensor:
        """The errors before each unbroken stretch are taken as zero."""
        size, values = windows.variables, windows.in_units()
        own, moving = (
            values.new_tensor(np.hstack(list(checked_coefficients(name, given, size))))
            for name, given in (("ar_coefs", self.ar_coefs), ("ma_coefs", self.ma_coefs))
        )
        innovations = (values[:size] - own @ values[size:]).T.contiguous()
        state = innovations.new_zeros(moving.shape[1])
        for row, fresh in enumerate(np.diff(windows.ends, prepend=0) != 1):
            state = state * (not fresh)
            innovations[row] -= moving @ state
            state = torch.cat([innovations[row], state[:-size]])
        if not innovations.square().sum().isfinite():
            raise ValueError("With these ma_coefs the errors grow without bound.")
        return innovations.T - innovations.mean(0)[:, None]

    def _matrices(self, stack: Any, lags: int) -> Any:
        return stack[: 1 + lags], stack[1 + lags :]

    def estimate_total_effect(
        self, X: TableLike, E: Any, from_index: Variable, to_index: Variable, from_lag: int = 0
    ) -> float:
        """The estimate of `effect`. `E` is lingam's, and is not read: the errors come from X."""
        return self.effect(X, from_index, to_index, from_lag).estimate


def _long_order(series: Series, lags: int) -> int:
    """Hannan and Rissanen's grows as the log of the rows. Gaps and many series shorten it."""
    size, rows = len(series.columns), len(series.ends(lags + 1))
    for order in range(max(int(math.log(len(series.step))) + 1, lags + 1), lags, -1):
        if len(series.ends(order)) >= max(_ROWS_PER_WEIGHT * size * order, rows / 2):
            return order
    raise DataError(
        f"Too few rows for a moving average: there are {rows:,} stretches of {lags + 2} steps, and "
        f"{size:,} series need {_ROWS_PER_WEIGHT * size * (lags + 1):,}. Use VARLiNGAM."
    )
