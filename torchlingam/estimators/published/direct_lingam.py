"""DirectLiNGAM."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from torchlingam.analysis.bootstrap import Outcome
from torchlingam.analysis.resamples import Resample
from torchlingam.constraints import Constraints
from torchlingam.edges import Edges, GraphData
from torchlingam.errors import check_option
from torchlingam.estimators.progress import Progress
from torchlingam.estimators.published.ordered import OrderEstimator
from torchlingam.estimators.published.orders import direct_structure, refined
from torchlingam.estimators.traits import Traits
from torchlingam.graph import CausalGraph
from torchlingam.regression.linear import edge_weights
from torchlingam.search.direct import MEASURES, direct_order
from torchlingam.search.eligibility import Eligibility
from torchlingam.search.structure import Structure
from torchlingam.search.weights import constrain_
from torchlingam.table.batch import Batch, members_at_once
from torchlingam.table.coding import Coding
from torchlingam.table.convert import Source
from torchlingam.table.device import Device, resolve_device
from torchlingam.table.table import Table
from torchlingam.variables import Variables


@dataclass(eq=False, repr=False)
class DirectLiNGAM(OrderEstimator):
    """A linear acyclic model with independent non-Gaussian noise (Shimizu et al., 2011).

    Repeatedly takes the variable that is most independent of the others' residuals on it, then
    regresses each variable on those taken before it.

    Parameters
    ----------
    random_state : int, optional
        Seeds cross-validation and the bootstrap. None is a fixed seed too.
    prior_knowledge : PriorKnowledge or array of shape (variables, variables), optional
        The array is that of `make_prior_knowledge`.
    apply_prior_knowledge_softly : bool
        If True, a forbidden path removes edges but leaves the order to the data, beyond the order
        that the knowledge implies outright.
    measure : {"pwling", "pwling_fast", "kernel"}
        The likelihood ratio of Hyvarinen and Smith (2013), or the slower kernel mutual information
        of Bach and Jordan (2002). "pwling_fast", lingam's name for its GPU path, is "pwling".
    regression : {"adaptive_lasso", "lasso", "ridge", "ols"}
        Only the lassos set weights to zero.
    criterion : {"bic", "ebic", "aic", "cv_min", "cv_1se", "oracle"} or float
        How the penalty is chosen, or the penalty itself on standardised data.
    pilot : {"ols", "ridge"}
        The first fit, from which the adaptive lasso takes its weights.
    refit : bool
        Whether the edges that a lasso keeps get their least-squares weights.
    refine : bool
        Whether to improve the order by the likelihood search, which also narrows the parents. It
        helps with few rows, and can hurt on data that break the model.
    device : str or torch.device, optional
        Where to compute. Defaults to where the data are.
    progress : "auto" or bool
        "auto" shows a bar in a terminal or notebook once a fit has taken a second.

    Attributes
    ----------
    causal_order_ : list of int
        Column indices, causes first.
    adjacency_matrix_ : ndarray or Tensor of shape (variables, variables)
        Entry [i, j] is the direct effect of j on i, in the data's units.
    intercept_ : ndarray or Tensor of shape (variables,)
    graph_ : CausalGraph
    feature_names_in_ : ndarray of str
        The DataFrame's column names, or x0, x1, ...
    """

    random_state: int | None = None
    prior_knowledge: Any = None
    apply_prior_knowledge_softly: bool = False
    measure: str = "pwling"
    _: KW_ONLY
    regression: str = "adaptive_lasso"
    criterion: str | float = "bic"
    pilot: str = "ols"
    refit: bool = True
    refine: bool = False
    device: Device = None
    progress: Progress = "auto"

    def _check_options(self) -> None:
        super()._check_options()
        check_option("measure", self.measure, MEASURES)

    @property
    def _traits(self) -> Traits:
        by_sums = self.measure != "kernel" and not self.refine
        return Traits(
            spread_rows=by_sums and not self._stated_rule.cross_validates,
            repeated_rows=self.measure != "kernel",
            any_column_order=True,
        )

    @property
    def _soft(self) -> bool:
        return bool(self.apply_prior_knowledge_softly)

    def _search(self, table: Table, constraints: Constraints) -> Structure:
        found = direct_structure(table, constraints, self.progress, self.measure, self._soft)
        return refined(table, found.order, constraints) if self.refine else found

    def _resamples_at_once(self, table: Table) -> int:
        return members_at_once(table.rows, len(table.names), table.columns.device)

    def _fit_resamples(
        self, source: Source, draws: NDArray[np.int64], coding: Coding | None = None
    ) -> list[Outcome]:
        """As one batch. Those that the gate would refuse go through it alone, for the reason."""
        variables = Variables(source.labels or source.names)
        constraints = self._read_knowledge(variables)
        may_turn = constraints.forbidden_one_way(self._soft).any()
        if self.refine or self._stated_rule.cross_validates or may_turn:
            return super()._fit_resamples(source, draws)
        columns = source.columns(resolve_device(self.device, source))
        picked = columns[:, torch.tensor(draws, device=columns.device)].transpose(0, 1)
        batch = Batch.of(picked, source.epsilon)
        sound = batch.sound.cpu().numpy()
        refused = iter(super()._fit_resamples(source, draws[~sound]))
        if not sound.all():
            batch = Batch(*(part[batch.sound] for part in batch))
        fitted = iter(self._fit_batch(batch, variables, constraints) if sound.any() else ())
        return [next(fitted if is_sound else refused) for is_sound in sound]

    def _fit_batch(
        self, batch: Batch, variables: Variables, constraints: Constraints
    ) -> list[Outcome]:
        rule, rows = self._stated_rule, batch.columns.shape[-1]
        eligibility = Eligibility.of(constraints, self._soft, batch.columns.device)
        orders = direct_order(
            batch.columns, batch.factor, measure=self.measure, eligibility=eligibility
        ).order
        weights = edge_weights(batch.factor, rows, orders, rule)
        if constraints:
            for member, factor, order in zip(weights, batch.factor, orders, strict=True):
                constrain_(member, Structure(order), factor, rows, rule, constraints)
        matrices = (weights * batch.scale[..., None] / batch.scale[:, None]).cpu().numpy()
        return [
            Resample.of(CausalGraph.of(GraphData(variables, Edges.of_matrix(matrix))), order)
            for matrix, order in zip(matrices, orders.tolist(), strict=True)
        ]
