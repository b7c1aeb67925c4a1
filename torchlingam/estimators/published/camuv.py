"""CAM-UV."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from torchlingam.constraints import Constraints
from torchlingam.errors import check_count, check_range, check_subsets
from torchlingam.estimators.progress import Progress, progress_bar
from torchlingam.estimators.published.additive import AdditiveEstimator
from torchlingam.graph.knowledge import PriorKnowledge, read_knowledge
from torchlingam.regressors.interface import Regressor
from torchlingam.search.published.camuv import camuv
from torchlingam.search.published.residual_tests import CorrelationTests, GroupTests, HsicTests
from torchlingam.search.structure import Structure
from torchlingam.table.device import Device
from torchlingam.variables import Variable, Variables


@dataclass(eq=False, repr=False)
class CAMUV(AdditiveEstimator):
    """Additive effects, with some variables unobserved (Maeda and Shimizu, 2021).

    A pair that is joined through an unobserved cause or mediator is marked, not oriented.

    Parameters
    ----------
    alpha : float
        The level of the HSIC tests.
    num_explanatory_vals : int
        The largest set of variables, child included, that is tried at once.
    independence : {"hsic", "fcorr"}
        "fcorr" calls a pair independent if its F-correlation is below `ind_corr`.
    ind_corr : float
    prior_knowledge : sequence of pairs, or PriorKnowledge, optional
        A pair (a, b), of names or indices, says that a is not a direct cause of b.
    regressor, random_state, device, progress
        As for `RESIT`.

    Attributes
    ----------
    adjacency_matrix_ : ndarray or Tensor of shape (variables, variables)
        Entry [i, j] is 1 if j is a parent of i, and NaN both ways for a confounded pair.
    parents_ : dict of str to list of str
    confounded_pairs_ : list of (str, str)
    graph_ : CausalGraph
    """

    alpha: float = 0.01
    num_explanatory_vals: int = 2
    independence: str = "hsic"
    ind_corr: float = 0.5
    prior_knowledge: Any = None
    _: KW_ONLY
    regressor: Any = "gam"
    random_state: int | None = None
    device: Device = None
    progress: Progress = "auto"

    @property
    def parents_(self) -> dict[Variable, list[Variable]]:
        names = self.graph_.variables.at(range(self.n_features_in_))
        rows = self.graph_.adjacency_matrix == 1
        return {name: names[row].tolist() for name, row in zip(names, rows, strict=True)}

    @property
    def confounded_pairs_(self) -> list[tuple[Variable, Variable]]:
        edges = self.graph_.edges().query("kind == 'confounded'")
        return list(zip(edges["cause"], edges["effect"], strict=True))

    def _check_options(self) -> None:
        super()._check_options()
        check_range("alpha", self.alpha, 0, 1)
        check_range("ind_corr", self.ind_corr, 0, 1)
        check_count("num_explanatory_vals", self.num_explanatory_vals, 1)
        self._check_independence(self.independence, ["alpha"])
        if self.independence == "fcorr" and self.num_explanatory_vals > 2:
            raise ValueError(
                "independence='fcorr' is defined for 2 variables only. "
                "Use num_explanatory_vals=2, or independence='hsic'."
            )

    def _read_knowledge(self, variables: Variables) -> Constraints:
        knowledge = self.prior_knowledge
        if knowledge is not None and not isinstance(knowledge, PriorKnowledge):
            knowledge = PriorKnowledge(forbidden_edges=knowledge)
        return read_knowledge(knowledge, variables)

    def _search_with(
        self, regressor: Regressor, constraints: Constraints, names: list[str]
    ) -> Structure:
        return self._search_groups([regressor], constraints, names)

    def _search_groups(
        self, regressors: list[Regressor], constraints: Constraints, names: list[str]
    ) -> Structure:
        size = self.num_explanatory_vals
        check_subsets("num_explanatory_vals", size, len(names), size)
        groups = [
            HsicTests(regressor, self.alpha)
            if self.independence == "hsic"
            else CorrelationTests(regressor, self.ind_corr)
            for regressor in regressors
        ]
        tests = groups[0] if len(groups) == 1 else GroupTests(groups)
        with progress_bar(self.progress, None, "Finding parents") as step:
            edges, confounded = camuv(tests, size, constraints, step)
        return Structure.of_masks(edges & ~confounded, confounded=confounded)
