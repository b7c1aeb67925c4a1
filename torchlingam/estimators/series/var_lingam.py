"""VARLiNGAM."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import torch

from torchlingam.edges import Array
from torchlingam.errors import check_count, check_option
from torchlingam.estimators.progress import Progress
from torchlingam.estimators.series.base import SeriesEstimator
from torchlingam.estimators.series.dynamics import Dynamics
from torchlingam.table.as_it_comes import Reading
from torchlingam.table.convert import TableLike
from torchlingam.table.device import Device
from torchlingam.table.series import Series
from torchlingam.table.windows import Windows, windows_of
from torchlingam.variables import Variable


@dataclass(eq=False, repr=False)
class VARLiNGAM(SeriesEstimator):
    """Effects within a step and across steps: x(t) = B0 x(t) + B1 x(t-1) + ... + e(t).

    The model is that of Hyvärinen, Zhang, Shimizu and Hoyer (2010). One likelihood search finds the
    edges at all lags, after trends and cycles are removed.

    Parameters
    ----------
    lags : int
        The longest lag allowed.
    criterion : {"bic", "aic", "hqic", "fpe", None}
        Any name keeps the lags up to the longest that has an edge. None keeps them all.
    prune : bool
        False gives least squares on all the past and all earlier variables.
    ar_coefs : array of shape (lags, variables, variables), optional
        A known autoregression, whose residuals then give the order.
    lingam_model : an estimator, optional
        Gives the order, from the residuals. Its prior knowledge holds within a step.
    prior_knowledge : PriorKnowledge, or lingam's matrix, or one for each lag from 0, optional
        Its tiers, and what it requires, hold within a step. What it forbids is forbidden at every
        lag.
    period : float or sequence of floats, optional
        In steps, of patterns to remove beside the cycles that are found.
    mechanisms, categorical
        As for `AutoLiNGAM`. They need `prune`, and no `ar_coefs` or `lingam_model`.
    hidden : "auto" or False
        Whether a linear search of numbers allows for hidden factors, that act within a step.
    random_state, device, progress
        As for `DirectLiNGAM`.

    Attributes
    ----------
    adjacency_matrices_ : array of shape (1 + lags, variables, variables)
    causal_order_ : list of int
    residuals_ : array of shape (windows, variables)
        What the past does not foretell, before the effects within a step are taken out.
    graph_ : CausalGraph
    hidden_factors_ : array of shape (variables, factors)
    periods_ : list of float
        Of the cycles that were removed.
    explanation_ : str
    """

    lags: int = 1
    criterion: str | None = "bic"
    prune: bool = True
    ar_coefs: Any = None
    lingam_model: Any = None
    random_state: int | None = None
    _: KW_ONLY
    prior_knowledge: Any = None
    period: float | Sequence[float] | None = None
    mechanisms: str = "linear"
    hidden: str | bool = "auto"
    categorical: Any = None
    device: Device = None
    progress: Progress = "auto"

    def _check_options(self) -> None:
        check_count("lags", self.lags, 1)
        check_option("mechanisms", self.mechanisms, ("auto", "linear", "flexible"))
        check_option("hidden", self.hidden, ("auto", False))
        if self._reading is None and (self.mechanisms != "linear" or self.categorical is not None):
            raise ValueError(
                "Curves and categories need prune=True, and no ar_coefs or lingam_model."
            )
        super()._check_options()

    @property
    def _reading(self) -> Reading | None:
        searched = self.prune and self.ar_coefs is None and self.lingam_model is None
        return Reading(self.categorical) if searched else None

    def _orders(self) -> tuple[int, int]:
        return self.lags if self.ar_coefs is None else len(self.ar_coefs), 0

    def _stated_weights(self, variables: int) -> Array | None:
        if self.ar_coefs is None:
            return None
        return np.hstack(list(checked_coefficients("ar_coefs", self.ar_coefs, variables)))

    def _first_windows(self, series: Series, lags: int, frequencies: Sequence[float]) -> Windows:
        return windows_of(series, lags, frequencies)

    def _windows(self, series: Series, dynamics: Dynamics) -> Windows:
        return windows_of(series, dynamics.lags, dynamics.frequencies)

    def _matrices(self, stack: Any, lags: int) -> Any:
        return stack

    def estimate_total_effect(
        self, X: TableLike, from_index: Variable, to_index: Variable, from_lag: int = 0
    ) -> float:
        """The estimate of `effect`."""
        return self.effect(X, from_index, to_index, from_lag).estimate


def checked_coefficients(name: str, given: Any, variables: int) -> Array:
    values = np.asarray(given.detach().cpu() if torch.is_tensor(given) else given, float)
    if values.shape[1:] != (variables, variables) or not (
        values.size and np.isfinite(values).all()
    ):
        raise ValueError(
            f"{name} must be finite, with shape (lags, {variables}, {variables}); "
            f"got {values.shape}."
        )
    return values
