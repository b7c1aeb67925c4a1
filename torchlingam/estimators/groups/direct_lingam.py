"""MultiGroupDirectLiNGAM."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from torchlingam.constraints import Constraints
from torchlingam.estimators.groups.linear import LinearMultiGroupEstimator, group_rows, linear_fit
from torchlingam.estimators.progress import Progress, progress_bar
from torchlingam.estimators.published.direct_lingam import DirectLiNGAM
from torchlingam.search.eligibility import Eligibility
from torchlingam.search.published.group_order import group_order
from torchlingam.search.published.group_search import group_search
from torchlingam.search.structure import Structure
from torchlingam.table.device import Device
from torchlingam.table.table import Table

# Only while a direction is in doubt. The published order is seldom far out.
_RESTARTS = 3


@dataclass(eq=False, repr=False)
class MultiGroupDirectLiNGAM(LinearMultiGroupEstimator):
    """One linear graph for several tables, each with its own weights and means (Shimizu, 2012).

    Orders by the groups' summed likelihood ratios, then turns edges while that makes the graph
    likelier. Where the groups have the same weights, `AutoLiNGAM` with `groups=` needs fewer rows.

    Parameters
    ----------
    random_state, prior_knowledge, apply_prior_knowledge_softly, device, progress
        As for `DirectLiNGAM`.

    Attributes
    ----------
    causal_order_ : list of int
    adjacency_matrices_ : list of ndarray or Tensor of shape (variables, variables)
        For each group, entry [i, j] is the direct effect of j on i.
    graph_ : CausalGraph
        The shared edges, with no weights.
    graphs_ : list of CausalGraph
        The same, with each group's weights.
    """

    _SINGLE = DirectLiNGAM

    random_state: int | None = None
    prior_knowledge: Any = None
    apply_prior_knowledge_softly: bool = False
    _: KW_ONLY
    device: Device = None
    progress: Progress = "auto"

    def _search_groups(
        self, tables: Sequence[Table], constraints: Constraints, describe: bool
    ) -> Structure:
        data, soft = group_rows(tables), bool(self.apply_prior_knowledge_softly)
        eligibility = Eligibility.of(constraints, soft, data.factor.device)
        with progress_bar(self.progress, data.variables, "Ordering") as step:
            start = group_order(data, eligibility, step)
        search = group_search(data, constraints)
        found = search.best(start, _RESTARTS)
        undecided = found.only(search.unclear(found)).parents()
        return linear_fit(tables, search, found.parents(), undecided, found.order.tolist())
