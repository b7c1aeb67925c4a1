"""AutoLiNGAM."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils import Tags

from torchlingam.analysis.bootstrap_result import BootstrapResult
from torchlingam.analysis.effects import upstream
from torchlingam.constraints import Constraints
from torchlingam.dag import Mask
from torchlingam.errors import RedundantColumnError, check_option, listing
from torchlingam.estimators.base import CausalEstimator, Equations, Fit
from torchlingam.estimators.default.equations import equations_with_features, selected_arrows
from torchlingam.estimators.default.search import default_structure
from torchlingam.estimators.fitted import full_precision
from torchlingam.estimators.likelihood_fits import feature_rows
from torchlingam.estimators.linear import LinearEstimator
from torchlingam.estimators.progress import Progress, progress_bar
from torchlingam.estimators.traits import Traits
from torchlingam.regression.linear import listed_weights
from torchlingam.regression.rule import Rule
from torchlingam.search.structure import Structure
from torchlingam.search.weights import structure_weights
from torchlingam.table.any_size import table_of_any_size
from torchlingam.table.as_it_comes import Reading
from torchlingam.table.assumptions import warn
from torchlingam.table.chunked import Chunked
from torchlingam.table.coding import Coding
from torchlingam.table.convert import TableLike
from torchlingam.table.device import Device
from torchlingam.table.gate import Table
from torchlingam.table.screen import Doubt, any_slip, far_slip, screened
from torchlingam.table.sharded import Sharded

_REGRESSION_OPTIONS = ("regression", "criterion", "pilot", "refit")


class AutoLiNGAM(LinearEstimator):
    """The method to start with. It takes a table as it comes, and says what it cannot decide.

    It searches causal orders by likelihood, with linear mechanisms. Where those measurably misfit,
    it searches again with curves, spreads that follow the parents, and warped scales.

    Parameters
    ----------
    mechanisms : {"auto", "linear", "flexible"}
    categorical : sequence of variables, optional
        Columns of numbers that are only codes. Text, booleans and categories need no naming.
    screen : bool
        Whether to take missing-value codes and filled-in means for gaps, and to set aside rows
        with an outlier that nothing bears out. False takes every cell and row as given.
    regression, criterion, pilot, refit
        As for `DirectLiNGAM`, to thin or shrink the parents of a linear fit on complete numbers.
        The criterion "auto" keeps what the search chose.
    random_state, prior_knowledge, device, progress
        As for `DirectLiNGAM`.

    Attributes
    ----------
    mechanisms_ : {"linear", "flexible"}
    explanation_ : str
        What was done to the table, what was chosen, and why.
    excluded_rows_ : list
        The rows that were set aside: index labels for a DataFrame, and otherwise positions.
    causal_order_, adjacency_matrix_, intercept_, graph_, feature_names_in_
        As for `DirectLiNGAM`. A curved edge's weight is its least-squares slope.
    """

    def __init__(
        self,
        random_state: int | None = None,
        prior_knowledge: Any = None,
        *,
        mechanisms: str = "auto",
        categorical: Any = None,
        screen: bool = True,
        regression: str = "adaptive_lasso",
        criterion: str | float = "auto",
        pilot: str = "ols",
        refit: bool = True,
        device: Device = None,
        progress: Progress = "auto",
    ) -> None:
        self.random_state = random_state
        self.prior_knowledge = prior_knowledge
        self.mechanisms = mechanisms
        self.categorical = categorical
        self.screen = screen
        self.regression = regression
        self.criterion = criterion
        self.pilot = pilot
        self.refit = refit
        self.device = device
        self.progress = progress

    @full_precision
    def fit(
        self,
        X: TableLike,
        y: Any = None,
        *,
        groups: Any = None,
        interventions: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Find the graph of X, a DataFrame, ndarray or Tensor of shape (rows, variables).

        Parameters
        ----------
        groups : a column's name, or a label for each row, optional
            Sites or conditions. They share one graph, and each has its own means, and its own
            slopes where those differ.
        interventions : dict, optional
            For a group, the variables that an experiment cut off from their causes there.
        sample_weight : a column's name, or a number for each row, optional
            How many of the population each row stands for. Only their ratios count.
        """
        self._check_options()
        groups = y if isinstance(y, str) and groups is None else groups
        reading = Reading(self.categorical, groups, interventions, sample_weight, self.screen)
        return self._fit_and_keep(self._read_as_it_comes(X, reading), X)

    @full_precision
    def bootstrap(
        self,
        X: TableLike,
        n_sampling: int = 1000,
        *,
        groups: Any = None,
        interventions: Any = None,
        sample_weight: Any = None,
        random_state: int | None = None,
        n_jobs: int | None = None,
    ) -> BootstrapResult:
        """As for any estimator. A fitted model has its own groups, interventions and weights."""
        if hasattr(self, "graph_") and groups is None and sample_weight is None:
            return super().bootstrap(X, n_sampling, random_state=random_state, n_jobs=n_jobs)
        self._check_options()
        reading = Reading(self.categorical, groups, interventions, sample_weight, self.screen)
        table = self._read_as_it_comes(self._in_memory(X), reading, whole=True)
        return self._bootstrap(table, n_sampling, random_state, n_jobs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _check_options(self) -> None:
        check_option("mechanisms", self.mechanisms, ("auto", "linear", "flexible"))
        check_option("screen", self.screen, (True, False))
        self._stated_rule.check("bic")

    @property
    def _traits(self) -> Traits:
        return Traits(wide=True, spread_rows=True, any_column_order=True)

    @property
    def _stated_rule(self) -> Rule:
        criterion = "bic" if self.criterion == "auto" else self.criterion
        return Rule(self.regression, criterion, self.pilot, self.refit)

    @property
    def _doubt(self) -> Doubt | None:
        curved = vars(self).get("mechanisms_") == "flexible"
        return (far_slip if curved else any_slip) if self.screen else None

    def _read_as_it_comes(self, X: TableLike, reading: Reading, whole: bool = False) -> Table:
        if not all(
            own is None or np.isscalar(own) for own in (reading.groups, reading.sample_weight)
        ):
            if isinstance(X, Chunked | Sharded):
                raise ValueError(
                    "With chunks or shards, give groups and weights as columns' names."
                )
            whole = True
        bar = partial(progress_bar, self.progress, label="Reading rows")
        rest = self.device, any_slip if self.screen else None, whole, bar
        try:
            table = table_of_any_size(X, reading, *rest)
        except RedundantColumnError:
            table = table_of_any_size(X, replace(reading, find_derived=True), *rest)
        for note in table.coding.notes:
            warn(note)
        return replace(table, notes=(*table.coding.notes, *table.notes, *_told_of(table)))

    def _read_whole(self, X: TableLike, coding: Coding | None) -> Table:
        table = replace(super()._read_whole(X, coding), learned=coding)
        return screened(table, any_slip if self.screen else None)

    def _upstream(self) -> Mask:
        """The order of two variables that no path joins is arbitrary, and says nothing."""
        return upstream(self.graph_, None)

    def _search(self, table: Table, constraints: Constraints) -> Structure:
        return default_structure(table.winsorised(), constraints, self.mechanisms, self.progress)

    def _discover(self, table: Table, constraints: Constraints) -> tuple[Table, Structure]:
        found = self._search(table, constraints)
        near = not all(slip.far for slip in table.row_set.slips)
        if near and found.choices["mechanisms_"] == "flexible" and table.unscreened is not None:
            table = replace(screened(table.unscreened, far_slip), notes=table.notes)
            found = self._search(table, constraints)
        if slips := table.row_set.slips:
            cells = [f"{slip.row}: {table.names[slip.variable]} = {slip.value:g}" for slip in slips]
            aside = (
                f"Set aside {len(slips):,} of {table.rows + len(slips):,} rows, for an outlier "
                f"that no other column bears out: {listing(cells)}."
            )
            warn(f"{aside} Check them; screen=False (--no-screen) keeps them.")
            found = replace(found, notes=(aside, *found.notes))
        return table, found

    def _equations(self, table: Table, structure: Structure, constraints: Constraints) -> Equations:
        selection = structure.selection
        assert selection is not None
        if selection.sample is not None:
            self._warn_if_set(_REGRESSION_OPTIONS, "curves, categories, groups or gaps")
        if not table.is_plain:
            return equations_with_features(table, selection, None)
        rule, found = self._stated_rule, selection.found
        child, parent = (
            torch.from_numpy(a).to(table.factor.device) for a in (found.child, found.parent)
        )
        if selection.flexible or (rule == Rule() and self.criterion == "auto"):
            weights = listed_weights(table.factored, found.child, found.parent)
        else:
            rows = table.sample(feature_rows(table), True).columns if rule.cross_validates else None
            count = table.rows if rows is None else rows.shape[1]
            weights = structure_weights(structure, table.factor, count, rule, constraints, rows)
            weights = weights[child, parent]
        values = (weights * table.scale[child] / table.scale[parent]).cpu().numpy()
        if selection.flexible:
            return equations_with_features(table, selection, values)
        return Equations(selected_arrows(selection, values)[values != 0].tidied(), weighted=True)

    def _resampler(self, whole: Fit) -> CausalEstimator:
        """Repeated rows would sway the choices, so these are made once, on the whole table."""
        chosen = {"mechanisms": whole.structure.choices["mechanisms_"]}
        return _Resampler(**self.get_params(deep=False) | chosen)


class _Resampler(AutoLiNGAM):
    def _discover(self, table: Table, constraints: Constraints) -> tuple[Table, Structure]:
        return table, default_structure(table, constraints, self.mechanisms, False, thorough=False)


def _told_of(table: Table) -> list[str]:
    notes = []
    if discrete := [table.names[variable] for variable in sorted(table.source.levels)]:
        notes.append(f"Took {listing(discrete)} as discrete.")
    if table.gaps is not None:
        notes.append(f"Drew values for {int(table.gaps.missing.sum()):,} gaps.")
        pairs = np.argwhere(np.triu(table.gaps.never_together))
        if named := [f"{table.names[i]} with {table.names[j]}" for i, j in pairs]:
            notes.append(f"No row has both, so no edge can show between {listing(named)}.")
    return notes
