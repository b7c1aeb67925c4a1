"""LongitudinalLiNGAM."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted

from torchlingam.analysis.diagnostics import residual_log_p
from torchlingam.constraints import Constraints
from torchlingam.edges import Edges
from torchlingam.errors import DataError, PriorKnowledgeError, check_count, check_option
from torchlingam.estimators.base import Equations, Fit
from torchlingam.estimators.linear import LinearEstimator
from torchlingam.estimators.progress import Progress
from torchlingam.estimators.published.direct_lingam import DirectLiNGAM
from torchlingam.estimators.series.panel import PanelEstimator
from torchlingam.estimators.traits import Traits
from torchlingam.graph.knowledge import PriorKnowledge, read_lagged_knowledge
from torchlingam.search.lagged import LaggedProblem, with_past
from torchlingam.search.structure import Structure
from torchlingam.table.answers import array_like
from torchlingam.table.assumptions import silenced
from torchlingam.table.canonical import column_order
from torchlingam.table.convert import TableLike
from torchlingam.table.device import Device
from torchlingam.table.table import Table


@dataclass(eq=False, repr=False)
class LongitudinalLiNGAM(PanelEstimator, LinearEstimator):
    """A panel: many subjects at a few waves, each wave with a graph of its own.

    The model is that of Kadowaki, Shimizu and Washio (2013). `graph_` has a variable for each
    column in each wave, named as "pulse (wave 2)". By those names it answers all that a static
    estimator does, such as `effect`, `diagnose` and `structural_model_`.

    Parameters
    ----------
    n_lags : int
        How many earlier waves can act on a wave. The first so many are not explained.
    prior_knowledge : optional
        As for `VARLiNGAM`, or lingam's array of shape (waves, 1 + n_lags, variables, variables).
    measure : {"pwling", "kernel"}
        "kernel" takes each wave's order from `DirectLiNGAM` with that measure.
    random_state, device, progress
        As for `DirectLiNGAM`.

    Attributes
    ----------
    adjacency_matrices_ : array of shape (waves, 1 + n_lags, variables, variables)
        NaN for the first `n_lags` waves.
    causal_orders_ : list of lists of int
    residuals_ : array of shape (waves, subjects, variables)
        What the earlier waves do not foretell. NaN for the first `n_lags` waves.
    graph_, adjacency_matrix_, feature_names_in_
        Over all waves.
    """

    n_lags: int = 1
    prior_knowledge: Any = None
    measure: str = "pwling"
    random_state: int | None = None
    _: KW_ONLY
    device: Device = None
    progress: Progress = "auto"

    def _check_options(self) -> None:
        check_count("n_lags", self.n_lags, 1)
        check_option("measure", self.measure, ("pwling", "kernel"))

    @property
    def _traits(self) -> Traits:
        return Traits(wide=True, repeated_rows=False, any_column_order=True)

    def _knowledge_of(self, wave: int) -> Constraints:
        stated, waves = self.prior_knowledge, len(self._panel.waves)
        if stated is not None and not isinstance(stated, PriorKnowledge) and np.ndim(stated) == 4:
            if len(stated) != waves:
                raise PriorKnowledgeError(
                    f"The prior knowledge has {len(stated)} of {waves} waves."
                )
            stated = stated[wave]
        return with_past(*read_lagged_knowledge(stated, self._panel.coding.variables, self.n_lags))

    def _search(self, table: Table, constraints: Constraints) -> Structure:
        size, total = len(self._panel.coding.variables), len(table.names)
        orders, parts = [np.arange(self.n_lags * size)], []
        for wave in range(self.n_lags, len(self._panel.waves)):
            columns = self._columns_of(wave)
            first = column_order(table.columns[columns[:size].tolist()]).cpu().numpy()
            places = np.add.outer(np.arange(0, len(columns), size), first).ravel()
            columns, known = columns[places], self._knowledge_of(wave).renumbered(places.tolist())
            problem = LaggedProblem(table.columns[columns.tolist()], size, table.rows - 1, known)
            found = problem.best() if self.measure == "pwling" else problem.at(_by_kernel(problem))
            orders.append(columns[problem.order_of(found)])
            parts.append(problem.edges(found).renumbered(columns))
        edges = Edges.joined(parts).in_units(table.scale.cpu().numpy())
        note = f"Fitted {len(parts)} of {len(self._panel.waves)} waves, on {table.rows:,} subjects."
        order = np.concatenate(orders).tolist()
        return Structure.of_masks(edges.kinds(total) != 0, order, described=edges, notes=(note,))

    def _equations(self, table: Table, structure: Structure, constraints: Constraints) -> Equations:
        assert structure.described is not None
        return Equations(structure.described, weighted=True)

    def _attributes(self, fit: Fit, X: TableLike) -> dict[str, Any]:
        size, waves, lags = len(self._panel.coding.variables), len(self._panel.waves), self.n_lags
        matrix, table = fit.graph.adjacency_matrix, fit.table
        matrices = np.full((waves, 1 + lags, size, size), math.nan)
        residuals = table.columns.new_full((waves, table.rows, size), math.nan)
        for wave in range(lags, waves):
            columns = self._columns_of(wave).tolist()
            own = matrix[np.ix_(columns[:size], columns)]
            matrices[wave] = np.hsplit(own, 1 + lags)
            past = table.columns.new_tensor(
                np.linalg.solve(np.eye(size) - own[:, :size], own[:, size:])
            )
            values = table.columns[columns] * table.scale[columns, None]
            residuals[wave] = (values[:size] - past @ values[size:]).T
        orders = (np.reshape(self._order(fit) or [], (waves, size)) % size).tolist()
        return super()._attributes(fit, X) | {
            "adjacency_matrices_": array_like(torch.from_numpy(matrices), X),
            "causal_orders_": [[math.nan] * size] * lags + orders[lags:],
            "residuals_": array_like(residuals, X),
        }

    def get_error_independence_p_values(self) -> Any:  # type: ignore[override]
        """For each wave, lingam's matrix of HSIC p-values. NaN for the first `n_lags`."""
        check_is_fitted(self)
        innovations, stack = (
            torch.as_tensor(a).double()
            for a in (vars(self)["residuals_"], self.adjacency_matrices_)
        )
        found = np.full(stack[:, 0].shape, math.nan)
        for wave in range(self.n_lags, len(found)):
            log_p = residual_log_p(
                innovations[wave].T - stack[wave, 0] @ innovations[wave].T, False
            )
            found[wave] = log_p.exp().fill_diagonal_(0).cpu().numpy()
        return found


def _by_kernel(problem: LaggedProblem) -> np.ndarray:
    if not problem.has_spare_rows:
        raise DataError(
            f"Too few subjects for measure='kernel': {len(problem.columns) + 3} are needed."
        )
    innovations = problem.of_innovations()
    known = np.where(innovations.constraints.implied_order().T, 0, -1)
    with silenced():
        model = DirectLiNGAM(prior_knowledge=known, measure="kernel").fit(innovations.columns.T)
    return np.array(model.causal_order_)
