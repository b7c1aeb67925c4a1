"""AutoLiNGAM."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from torchlingam.analysis.bootstrap_result import BootstrapResult
from torchlingam.analysis.effects import upstream
from torchlingam.constraints import Constraints, GivenGraph
from torchlingam.dag import Mask, components
from torchlingam.edges import Shape
from torchlingam.errors import check_count, check_option
from torchlingam.estimators.base import CausalEstimator, Equations, Fit
from torchlingam.estimators.default.equations import (
    default_equations,
)
from torchlingam.estimators.default.expert import (
    Expert,
    Recorded,
    close_loops_,
    edge_probabilities,
    questions_of,
    with_answers,
)
from torchlingam.estimators.default.hidden import Allowed
from torchlingam.estimators.default.knockouts import screen_structure
from torchlingam.estimators.default.networks import (
    check_for_networks,
    network_mechanisms,
    searched_by_networks,
)
from torchlingam.estimators.default.reading import default_table, told_of_slips
from torchlingam.estimators.default.search import default_structure
from torchlingam.estimators.default.selection import with_shifts
from torchlingam.estimators.default.sites import as_unsure_as, fits_of_sites
from torchlingam.estimators.fitted import full_precision
from torchlingam.estimators.linear import LinearEstimator
from torchlingam.estimators.progress import Progress, progress_bar
from torchlingam.estimators.traits import Traits
from torchlingam.regression.rule import Rule
from torchlingam.regressors.settings import Network
from torchlingam.search.beliefs import Beliefs
from torchlingam.search.structure import Structure
from torchlingam.table.answers import array_like
from torchlingam.table.as_it_comes import Reading
from torchlingam.table.coding import Coding
from torchlingam.table.convert import TableLike, is_annotated
from torchlingam.table.device import Device
from torchlingam.table.knockouts import is_screen
from torchlingam.table.row_order import dependent_rows
from torchlingam.table.screen import Doubt, any_slip, far_slip, screened, winsorised
from torchlingam.table.table import Table
from torchlingam.table.tall import whole_table

_REGRESSION_OPTIONS = ("regression", "criterion", "pilot", "refit")


class AutoLiNGAM(LinearEstimator):
    """The method to start with. It takes a table as it comes, and says what it cannot decide.

    It searches causal orders by likelihood, with linear mechanisms. Where those measurably misfit,
    it searches again with curves, spreads that follow the parents, and warped scales.

    Parameters
    ----------
    mechanisms : {"auto", "linear", "flexible", "network"} or a `regressors.Network`
        Networks fit any joint function of the parents, and assume nothing hidden and no loop.
    hidden, loops : "auto" or False
        Whether to look for hidden common causes, and for feedback within a row.
    categorical : sequence of variables, optional
        Columns of numbers that are only codes. Text, booleans and categories need no naming.
    screen : bool
        Whether to take missing-value codes and filled-in means for gaps, and to set aside rows
        with an outlier that nothing bears out. False takes every cell and row as given.
    expert : callable, optional
        `expert(first, second)` gets two labels, and gives the chance that `first` comes first, or
        None. That is added to the data's evidence; 0 and 1 are knowledge.
    max_questions : int, optional
        For the expert. By default, as many as there are variables.
    regression, criterion, pilot, refit
        As for `DirectLiNGAM`, to thin or shrink the parents of a linear fit on complete numbers.
        The criterion "auto" keeps what the search chose.
    random_state, prior_knowledge, device, progress
        As for `DirectLiNGAM`.

    Attributes
    ----------
    mechanisms_ : {"linear", "flexible", "network"}
    explanation_ : str
        What was done to the table, what was chosen, and why.
    edge_probabilities_ : ndarray or Tensor of shape (variables, variables)
        Entry [i, j] is the chance of an edge from j to i, whether or not the graph has it.
    hidden_factors_ : ndarray or Tensor of shape (variables, factors)
        How far one standard deviation of each moves each equation, in its variable's own.
    answers_ : dict
        The expert's, by (first, second).
    excluded_rows_ : list
        The rows that were set aside: index labels for a DataFrame, and otherwise positions.
    causal_order_, adjacency_matrix_, intercept_, graph_, feature_names_in_
        As for `DirectLiNGAM`. A curved edge's weight is its least-squares slope.
    """

    _beliefs: Beliefs

    # No dataclass, whose fields would pass to the subclasses that take lingam's arguments.
    def __init__(
        self,
        random_state: int | None = None,
        prior_knowledge: Any = None,
        *,
        mechanisms: str | Network = "auto",
        hidden: str | bool = "auto",
        loops: str | bool = "auto",
        categorical: Any = None,
        screen: bool = True,
        expert: Expert | None = None,
        max_questions: int | None = None,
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
        self.hidden = hidden
        self.loops = loops
        self.categorical = categorical
        self.screen = screen
        self.expert = expert
        self.max_questions = max_questions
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
        graph: Any = None,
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
        graph : CausalGraph, networkx DiGraph or list of (cause, effect) pairs, optional
            Takes the place of the search. Each of its arrows counts as known.
        sample_weight : a column's name, or a number for each row, optional
            How many of the population each row stands for. Only their ratios count.
        """
        self._check_options()
        groups = y if isinstance(y, str) and groups is None else groups
        reading = Reading(self.categorical, groups, interventions, sample_weight, self.screen)
        table = self._read_as_it_comes(X, reading)
        return self._fit_and_keep(table, X.X if is_annotated(X) else X, graph)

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

    def questions(self, count: int = 5) -> pd.DataFrame:
        """The pairs whose order it would help most to know, best first.

        `forward` is the chance that `first` is the cause. `settles` is how many edges' worth of
        doubt a sure answer would remove, counting an edge at even odds as one.
        """
        check_is_fitted(self)
        check_count("count", count, 0)
        return questions_of(self._beliefs, self.graph_.variables, count)

    def __sklearn_clone__(self) -> Self:
        if self.expert is None:
            return super().__sklearn_clone__()
        # An expert may hold a connection or a terminal, which cannot be copied.
        plain = copy(self).set_params(expert=None)
        return cast(Self, clone(plain).set_params(expert=self.expert))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _check_options(self) -> None:
        if not isinstance(self.mechanisms, Network):
            check_option("mechanisms", self.mechanisms, ("auto", "linear", "flexible", "network"))
        for name in ("hidden", "loops"):
            check_option(name, getattr(self, name), ("auto", False))
        check_option("screen", self.screen, (True, False))
        if not (self.expert is None or callable(self.expert) or isinstance(self.expert, Recorded)):
            raise ValueError(f"expert={self.expert!r} must be a function of two labels.")
        if self.max_questions is not None:
            check_count("max_questions", self.max_questions, 0)
        self._stated_rule.check("bic")

    @property
    def _traits(self) -> Traits:
        # A repeated row would be both trained on and held out.
        repeated = self._network is None
        return Traits(wide=True, spread_rows=True, any_column_order=True, repeated_rows=repeated)

    @property
    def _allowed(self) -> Allowed:
        """The regression options are for a graph with neither."""
        return (
            Allowed()
            if self._thins
            else Allowed(*map(bool, (self.hidden, self.hidden, self.loops)))
        )

    @property
    def _network(self) -> Network | None:
        stated = Network() if self.mechanisms == "network" else self.mechanisms
        return stated if isinstance(stated, Network) else None

    @property
    def _thins(self) -> bool:
        return self._stated_rule != Rule() or self.criterion != "auto"

    @property
    def _stated_rule(self) -> Rule:
        criterion = "bic" if self.criterion == "auto" else self.criterion
        return Rule(self.regression, criterion, self.pilot, self.refit)

    @property
    def _doubt(self) -> Doubt | None:
        curved = vars(self).get("mechanisms_", "linear") != "linear"
        screened = self.screen and not self._is_screen(self._table)
        return (far_slip if curved else any_slip) if screened else None

    def _read_as_it_comes(self, X: TableLike, reading: Reading, whole: bool = False) -> Table:
        bar = partial(progress_bar, self.progress, label="Reading rows")
        return default_table(X, reading, self.device, bar, self._takes_screens, whole)

    @property
    def _takes_screens(self) -> bool:
        return self.mechanisms in ("auto", "linear") and not self._thins

    def _is_screen(self, table: Table) -> bool:
        return self._takes_screens and table.gaps is None and is_screen(table.source)

    def _read_whole(self, X: TableLike, coding: Coding | None) -> Table:
        assert coding is not None
        source = coding.read(self._in_memory(X))
        return whole_table(coding, source, self.device, self._doubt and any_slip)

    def _upstream(self) -> Mask:
        """The order of two variables that no path joins is arbitrary, and says nothing."""
        return upstream(self.graph_, None)

    def _search(self, table: Table, constraints: Constraints) -> Structure:
        return self._searched(table, constraints)[1]

    def _searched(self, table: Table, constraints: Constraints) -> tuple[Table, Structure]:
        if self._network is not None:
            return self._by_networks(table, constraints, self._network)
        if self._is_screen(table):
            return table, screen_structure(table, constraints, bool(self.hidden))
        known, sites = fits_of_sites(table, constraints)
        search = partial(default_structure, winsorised(table), known, str(self.mechanisms))
        # Sites and dependent rows fake the dependence that loops and links are told by.
        plain = Allowed(self._allowed.factors)
        searched, found = search(plain if sites else self._allowed, self.progress)
        if found.confounded is not None and dependent_rows(table, None):
            searched, found = search(plain, self.progress)
        return table if table.bounds else searched, as_unsure_as(found, sites, constraints)

    def _by_networks(
        self, table: Table, known: Constraints, settings: Network
    ) -> tuple[Table, Structure]:
        check_for_networks(table)
        table, found = default_structure(table, known, "flexible", Allowed(), self.progress, False)
        if len(table.names) > 1 and not isinstance(known, GivenGraph):
            found = searched_by_networks(table, found, known, settings, self._seed, self.progress)
        return table, replace(
            found, notes=("Fitted networks, as asked.",), choices={"mechanisms_": "network"}
        )

    def _discover(self, table: Table, constraints: Constraints) -> tuple[Table, Structure]:
        unscreened, (table, found) = table.unscreened, self._searched(table, constraints)
        near = not all(slip.far for slip in table.row_set.slips)
        if near and found.choices["mechanisms_"] != "linear" and unscreened is not None:
            table = replace(screened(unscreened, far_slip), notes=table.notes)
            table, found = self._searched(table, constraints)
        if table.row_set.slips:
            found = replace(found, notes=(told_of_slips(table), *found.notes))
        return with_shifts(table, found), found

    def _oriented(self, table: Table, structure: Structure, constraints: Constraints) -> Structure:
        most = len(table.names) if self.max_questions is None else self.max_questions
        structure = with_answers(structure, constraints, table.variables, self.expert, most)
        assert structure.selection is not None
        if not (undecided := structure.selection.undecided).any():
            return structure
        note = f"The direction of {undecided.sum():,} of {len(undecided):,} edges is undecided."
        return replace(structure, notes=(*structure.notes, note))

    def _attributes(self, fit: Fit, X: TableLike) -> dict[str, Any]:
        selection, beliefs, labels = (
            fit.structure.selection,
            fit.structure.beliefs,
            fit.graph.labels,
        )
        assert selection is not None
        assert beliefs is not None
        chances = edge_probabilities(selection, fit.constraints)
        loadings = np.reshape(fit.graph.data.factors, (-1, len(chances))).T
        if fit.structure.hidden is not None:
            close_loops_(chances, selection.found.parents(), fit.graph.parents())
        if (places := fit.table.variables.columns) is not None and fit.table.coding.given:
            spread = np.eye(len(fit.table.coding.given))[:, places]
            chances, loadings = spread @ chances @ spread.T, spread @ loadings
        return super()._attributes(fit, X) | {
            "edge_probabilities_": array_like(torch.from_numpy(chances), X),
            "hidden_factors_": array_like(torch.from_numpy(loadings), X),
            "answers_": {(labels[i], labels[j]): own for (i, j), own in beliefs.answers.items()},
            "_beliefs": beliefs,
        }

    def _equations(self, table: Table, structure: Structure, constraints: Constraints) -> Equations:
        selection = structure.selection
        assert selection is not None
        if selection.features is not None:
            self._warn_if_set(_REGRESSION_OPTIONS, "curves, categories, groups or gaps")
        rule, by_factor = self._stated_rule if self._thins else None, self._is_screen(table)
        fitted = partial(default_equations, table, structure, constraints, rule, by_factor)
        shown = fitted(selection)
        if self._network is not None and structure.hidden is None:
            networks = network_mechanisms(
                table, selection.found.parents(), self._network, self._seed, self.progress
            )
            shown.arrows.shape[np.isin(shown.arrows.effect, list(networks))] = Shape.CURVE
            return replace(shown, mechanisms={**shown.mechanisms, **networks}, curved=True)
        if selection.faint is None or not selection.faint.any() or self._thins:
            return shown
        fuller = fitted(selection.with_faint())
        return replace(shown, mechanisms=fuller.mechanisms, linear=fuller.arrows)

    def _order(self, fit: Fit) -> list[Any] | None:
        if (hidden := fit.structure.hidden) is None or hidden.weights is None:
            return super()._order(fit)
        before = fit.graph.parents() | fit.constraints.implied_order()
        return [variable for members in components(before) for variable in members]

    def _for_bootstrap(self) -> Self:
        model = super()._for_bootstrap()
        if self.expert is not None and hasattr(self, "graph_"):
            model.set_params(expert=Recorded(self._beliefs.answers))
        if isinstance(known := vars(self).get("_constraints"), GivenGraph):
            model.set_params(prior_knowledge=known)
        return model

    def _resampler(self, whole: Fit) -> CausalEstimator:
        """Repeated rows would sway the choices, so these are made once, on the whole table."""
        chosen = {} if self._network else {"mechanisms": whole.structure.choices["mechanisms_"]}
        if whole.structure.hidden is None:
            chosen |= {"hidden": False, "loops": False}
        if whole.structure.beliefs is not None:
            chosen["expert"] = Recorded(whole.structure.beliefs.answers)
        return _Resampler(**self.get_params(deep=False) | chosen)


class _Resampler(AutoLiNGAM):
    def _discover(self, table: Table, constraints: Constraints) -> tuple[Table, Structure]:
        if self._network is not None or self._is_screen(table):
            return self._searched(table, constraints)
        return default_structure(
            table, constraints, str(self.mechanisms), self._allowed, False, thorough=False
        )
