"""LongitudinalRESIT."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from torchlingam.analysis.series_bootstrap import LongitudinalRESITBootstrapResult
from torchlingam.constraints import Constraints
from torchlingam.errors import PriorKnowledgeError, check_count, check_option, check_range
from torchlingam.estimators.base import Fit
from torchlingam.estimators.progress import Progress, progress_bar
from torchlingam.estimators.published.additive import AdditiveEstimator
from torchlingam.estimators.series.panel import PanelEstimator
from torchlingam.graph.knowledge import read_lagged_knowledge
from torchlingam.regressors.choice import regressor_factory
from torchlingam.regressors.interface import Regressor
from torchlingam.search.lagged import with_past
from torchlingam.search.published.resit import resit
from torchlingam.search.structure import Structure
from torchlingam.table.convert import TableLike
from torchlingam.table.device import Device


@dataclass(eq=False, repr=False)
class LongitudinalRESIT(PanelEstimator, AdditiveEstimator):
    """`RESIT` on a panel. The waves share one order, and each has its own functions.

    It takes a panel, and names its variables, as `LongitudinalLiNGAM` does.

    Parameters
    ----------
    n_lags : int
        How many earlier waves can act on a wave. The first so many are not explained.
    prior_knowledge : optional
        As for `VARLiNGAM`. A matrix speaks only of edges within a wave.
    prior_knowledge_lag : array of shape (n_lags, variables, variables), optional
        0 forbids an edge, 1 requires it, and -1 leaves it open.
    is_common_graph : bool
        Whether the waves also share their edges.
    regressor, alpha, random_state, device, progress
        As for `RESIT`.

    Attributes
    ----------
    causal_order_ : list of int
        Within a wave.
    B_list_, A_list_ : lists of arrays
        The edges within a wave, and from each lag: for each wave, or once if they are common.
    adjacency_matrices_ : array of shape (waves, variables, (1 + n_lags) * variables)
        Both, side by side.
    """

    regressor: Any = "gam"
    n_lags: int = 1
    prior_knowledge: Any = None
    prior_knowledge_lag: Any = None
    alpha: float = 0.01
    is_common_graph: bool = True
    _: KW_ONLY
    random_state: int | None = None
    device: Device = None
    progress: Progress = "auto"

    _RESAMPLES = LongitudinalRESITBootstrapResult

    def _check_options(self) -> None:
        super()._check_options()
        check_count("n_lags", self.n_lags, 1)
        check_range("alpha", self.alpha, 0, 1)
        check_option("is_common_graph", self.is_common_graph, (True, False))

    @property
    def _traits(self) -> Any:
        return replace(super()._traits, any_column_order=True)

    def _knowledge_of(self, wave: int) -> Constraints:
        variables, stated = self._panel.coding.variables, self.prior_knowledge
        present, barred, required = read_lagged_knowledge(stated, variables, self.n_lags)
        barred = barred & (np.ndim(stated) != 2)
        if (past := self.prior_knowledge_lag) is not None:
            if np.shape(past) != (shape := (self.n_lags, len(variables), len(variables))):
                raise PriorKnowledgeError(f"prior_knowledge_lag must have the shape {shape}.")
            barred, required = barred | (np.hstack(past) == 0), required | (np.hstack(past) == 1)
        return with_past(present, barred, required, always=True)

    def _search_with(
        self, regressor: Regressor, constraints: Constraints, names: list[str]
    ) -> Structure:
        size, known = len(self._panel.coding.variables), self._knowledge_of(0)
        waves = [self._columns_of(wave) for wave in range(self.n_lags, len(self._panel.waves))]
        make = regressor_factory(self.regressor, self._seed)
        regressors = [make(regressor.columns[columns.tolist()]) for columns in waves]
        parents = np.zeros((len(names), len(names)), bool)
        with progress_bar(self.progress, None, "Ordering and pruning") as step:
            order, edges, _ = resit(regressors, self.alpha, known, step)
            place = np.argsort(order)
            ordered = replace(known, required_paths=place < place[:, None])
            for columns, own in zip(waves, regressors, strict=True):
                edges = (
                    edges if self.is_common_graph else resit([own], self.alpha, ordered, step)[1]
                )
                parents[np.ix_(columns[:size], columns)] = edges[:size]
        starts = range(0, len(names), size)
        return Structure.of_masks(parents, [s + v for s in starts for v in order if v < size])

    def _attributes(self, fit: Fit, X: TableLike) -> dict[str, Any]:
        size, lags, parents = len(self._panel.coding.variables), self.n_lags, fit.graph.parents()
        matrices = np.full((len(self._panel.waves), size, (1 + lags) * size), math.nan)
        for wave in range(lags, len(matrices)):
            matrices[wave] = parents[np.ix_(self._columns_of(wave)[:size], self._columns_of(wave))]
        if self.is_common_graph:
            matrices[:lags] = matrices[-1]
        stacks = [np.hsplit(own, 1 + lags) for own in matrices[: self.is_common_graph or None]]
        return super()._attributes(fit, X) | {
            "causal_order_": (self._order(fit) or [])[:size],
            "adjacency_matrices_": matrices,
            "B_list_": [own[0] for own in stacks],
            "A_list_": [np.array(own[1:]) for own in stacks],
        }
