"""DirectLiNGAM."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from torchlingam.analysis.resamples import Resample
from torchlingam.errors import check_option
from torchlingam.estimators.linear import LinearEstimator, Structure
from torchlingam.estimators.progress import Progress, progress_bar
from torchlingam.graph import CausalGraph
from torchlingam.ordering.constraints import Constraints
from torchlingam.ordering.direct import MEASURES, direct_order
from torchlingam.ordering.eligibility import Eligibility
from torchlingam.regression.linear import constrain_, edge_weights
from torchlingam.regression.rule import Rule
from torchlingam.table.batch import Batch, members_at_once
from torchlingam.table.convert import Source
from torchlingam.table.device import Device, resolve_device
from torchlingam.table.gate import Table


class DirectLiNGAM(LinearEstimator):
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
    measure : {"pwling", "kernel"}
        The likelihood ratio of Hyvarinen and Smith (2013), or the slower kernel mutual information
        of Bach and Jordan (2002).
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

    def __init__(
        self,
        random_state: int | None = None,
        prior_knowledge: Any = None,
        apply_prior_knowledge_softly: bool = False,
        measure: str = "pwling",
        *,
        regression: str = "adaptive_lasso",
        criterion: str | float = "bic",
        pilot: str = "ols",
        refit: bool = True,
        refine: bool = False,
        device: Device = None,
        progress: Progress = "auto",
    ) -> None:
        self.random_state = random_state
        self.prior_knowledge = prior_knowledge
        self.apply_prior_knowledge_softly = apply_prior_knowledge_softly
        self.measure = measure
        self.regression = regression
        self.criterion = criterion
        self.pilot = pilot
        self.refit = refit
        self.refine = refine
        self.device = device
        self.progress = progress

    def _check_options(self) -> None:
        super()._check_options()
        check_option("measure", self.measure, MEASURES)

    def _search(self, table: Table, constraints: Constraints) -> Structure:
        return direct_structure(table, constraints, self.progress, self.measure, self._soft())

    def _soft(self) -> bool:
        return bool(self.apply_prior_knowledge_softly)

    def _takes_shards(self) -> bool:
        return self._needs_only_sums() and self.measure == "pwling"

    def _subsamples(self, table: Table) -> bool:
        return self.measure == "kernel"

    def _at_once(self, table: Table) -> int:
        return members_at_once(table.rows, len(table.names), table.columns.device)

    def _fit_resamples(self, source: Source, rows: NDArray[np.int64]) -> list[Resample | str]:
        """As one batch. Those that the gate would refuse go through it alone, for the reason."""
        rule = self._stated_rule()
        one_way = self._constraints(source.labels or source.names).forbidden_one_way(self._soft())
        if self.refine or rule.cross_validates or one_way.any():
            return super()._fit_resamples(source, rows)
        columns = source.columns(resolve_device(self.device, source))
        picked = columns[:, torch.tensor(rows, device=columns.device)].transpose(0, 1)
        batch = Batch.of(picked, source.epsilon)
        sound = batch.sound.cpu().numpy()
        refused = iter(super()._fit_resamples(source, rows[~sound]))
        if not sound.all():
            batch = Batch(*(part[batch.sound] for part in batch))
        fitted = iter(
            self._fit_batch(batch, source.labels or source.names, rule) if sound.any() else ()
        )
        return [next(fitted if own else refused) for own in sound]

    def _fit_batch(
        self, batch: Batch, names: Sequence[Hashable], rule: Rule
    ) -> list[Resample | str]:
        constraints = self._constraints(names)
        eligibility = Eligibility.of(constraints, self._soft(), batch.columns.device)
        orders = direct_order(
            batch.columns, batch.factor, measure=self.measure, eligibility=eligibility
        ).order
        weights = edge_weights(batch.columns, batch.factor, orders, rule)
        if constraints:
            for *member, order in zip(weights, batch.columns, batch.factor, orders, strict=True):
                own, columns, factor = member
                constrain_(
                    own, columns, factor, order, Structure(order).allowed(), constraints, rule
                )
        matrices = (weights * batch.scale[..., None] / batch.scale[:, None]).cpu().numpy()
        return [
            Resample.of(CausalGraph(matrix, names), order)
            for matrix, order in zip(matrices, orders.tolist(), strict=True)
        ]


def direct_structure(
    table: Table,
    constraints: Constraints,
    progress: Progress,
    measure: str = "pwling",
    soft: bool = False,
) -> Structure:
    eligibility = Eligibility.of(constraints, soft, table.columns.device)
    with progress_bar(progress, len(table.names), "Ordering") as step:
        found = direct_order(
            table.columns[None], table.factor[None], step, measure, eligibility, table.shard
        )
    return Structure(found.order[0], found.entropies[0])
