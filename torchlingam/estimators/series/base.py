"""The fit and the bootstrap that VARLiNGAM and VARMALiNGAM share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone
from sklearn.utils import Tags

from torchlingam.analysis.bootstrap import Outcome, one_by_one, run_bootstrap
from torchlingam.analysis.effects import ranks
from torchlingam.analysis.resamples import Resample, ResamplePlan
from torchlingam.analysis.series_bootstrap import VARBootstrapResult
from torchlingam.constraints import Constraints
from torchlingam.edges import Array, Edges, GraphData, Indices, Kind
from torchlingam.errors import DataError, check_count, check_option, check_range
from torchlingam.estimators.base import CausalEstimator
from torchlingam.estimators.default.inner import InnerDefault
from torchlingam.estimators.fitted import full_precision
from torchlingam.estimators.progress import Progress, progress_bar
from torchlingam.estimators.series.dynamics import Dynamics
from torchlingam.estimators.series.exact import check_errors, check_no_identity
from torchlingam.estimators.series.fitted import FittedSeries
from torchlingam.estimators.series.notes import told_of_series
from torchlingam.estimators.series.unrolled import (
    past_is_given,
    rolled,
    unrolled_coding,
    unrolled_table,
)
from torchlingam.graph import CausalGraph
from torchlingam.graph.knowledge import check_paths, read_knowledge, read_lagged_knowledge
from torchlingam.regression.linear import parent_weights
from torchlingam.search.cycles import harmonics
from torchlingam.search.lagged import LaggedProblem, with_past
from torchlingam.table.answers import array_like
from torchlingam.table.as_it_comes import Reading
from torchlingam.table.assumptions import warn_of_columns
from torchlingam.table.canonical import column_order, seed_from
from torchlingam.table.coding import Coding
from torchlingam.table.convert import TableLike, is_list_of_tables
from torchlingam.table.gate import checked_table
from torchlingam.table.series import Series, read_series
from torchlingam.table.windows import LEAST_WINDOWS, Windows, checked_ends, cycles_of
from torchlingam.variables import Variables

# Where gaps make a lag cost more than this share of the windows, it can hide the shorter ones.
_COSTLY_LAG = 0.05
_MOST_KEPT_CELLS = 1 << 21
# Each resample keeps every weight of so many.
_MOST_BANDED_SERIES = 100


class Setting(NamedTuple):
    """What a fit and its resamples have in common."""

    variables: Variables
    lags: int
    moving: int
    frequencies: Sequence[float]
    constraints: Constraints  # on the windows' columns
    coding: Coding
    mechanisms: str
    hidden: bool

    def dynamics(self, edges: Edges, order: list[int], factors: Any = ()) -> Dynamics:
        return Dynamics(edges, order, self.lags, self.moving, self.frequencies, factors)


class SeriesEstimator(FittedSeries, ABC):
    """A subclass supplies the windows."""

    criterion: str | None
    prune: bool
    lingam_model: Any
    random_state: int | None
    prior_knowledge: Any
    period: float | Sequence[float] | None
    progress: Progress
    _RESAMPLES = VARBootstrapResult

    @abstractmethod
    def _first_windows(
        self, series: Series, lags: int, frequencies: Sequence[float]
    ) -> Windows: ...

    @abstractmethod
    def _matrices(self, stack: Any, lags: int) -> Any:
        """As lingam lays them out."""

    def _stated_weights(self, variables: int) -> Array | None:
        """(variables, lags * variables), if the user gave the autoregression."""
        return None

    @full_precision
    def fit(
        self, X: TableLike, y: None = None, *, time: Hashable = None, subject: Hashable = None
    ) -> Self:
        """Find the graph of X, a table with a row for each step, or a list of such tables.

        Parameters
        ----------
        time : a column's name, optional
            Numbers or dates. By default, an index of dates or of rising whole numbers.
        subject : a column's name, optional
            Tells several series of one system apart.
        """
        self._check_options()
        series = read_series(X, self.device, time, subject, reading=self._reading)
        dynamics, windows, _ = self._fit(series)
        shown = dynamics.edges[dynamics.edges.lag <= dynamics.lags]
        graph = CausalGraph.of(
            GraphData(series.variables, shown, lags=dynamics.lags, factors=dynamics.factors)
        )
        check_paths(graph, self._knowledge(series.variables, 0)[0], type(self).__name__)
        errors, stack = dynamics.errors(windows), dynamics.stack()
        check_errors(errors, windows, dynamics, graph.names)
        order = dynamics.order
        lower = errors.new_tensor(-stack[0][np.ix_(order, order)])
        errors[order] = torch.linalg.solve_triangular(
            lower, errors[order], upper=False, unitriangular=True
        )
        like = X[0] if is_list_of_tables(X) else X
        self.__dict__.update(
            n_features_in_=len(order),
            feature_names_in_=np.array(graph.names, dtype=object),
            adjacency_matrices_=self._matrices(
                array_like(torch.from_numpy(stack), like), dynamics.lags
            ),
            causal_order_=order,
            residuals_=array_like(errors.T, like),
            graph_=graph,
            hidden_factors_=array_like(
                torch.tensor(dynamics.factors, dtype=torch.float64, device="cpu")
                .view(-1, len(order))
                .T,
                like,
            ),
            periods_=[1 / frequency for frequency in dynamics.frequencies],
            explanation_=" ".join(
                told_of_series(series, windows, dynamics, self._periods, self._orders()[0])
            ),
            _dynamics=dynamics,
            _coding=series.coding,
            _roles=(time, subject),
            _spread=windows.scale[: len(order)],
            _kept=windows.thinned(_MOST_KEPT_CELLS),
            _built={},
            mechanisms_=dynamics.mechanisms,
        )
        return self

    @property
    def _reading(self) -> Reading | None:
        """None for a fit that takes only lines of numbers."""
        return None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _check_options(self) -> None:
        check_option("criterion", self.criterion, ("aic", "fpe", "hqic", "bic", None))
        check_option("prune", self.prune, (True, False))
        for period in self._periods:
            check_range("period", period, 2, math.inf)
        if self.lingam_model is not None and not isinstance(self.lingam_model, CausalEstimator):
            raise ValueError("lingam_model must be one of this library's, such as DirectLiNGAM().")

    @property
    def _periods(self) -> list[float]:
        return [] if self.period is None else np.atleast_1d(self.period).tolist()

    def _knowledge(self, variables: Variables, lags: int) -> tuple[Constraints, Any, Any]:
        present, *past = read_lagged_knowledge(self.prior_knowledge, variables, lags)
        if (own := getattr(self.lingam_model, "prior_knowledge", None)) is not None:
            if self.prior_knowledge is not None:
                raise ValueError("Give prior knowledge here or to lingam_model, but not to both.")
            present = read_knowledge(own, variables)
        return present, past[0], past[1]

    def _fit(self, series: Series) -> tuple[Dynamics, Windows, Setting]:
        """The longest lag that has an edge is then fitted as if no more had been allowed."""
        (lags, moving), size = self._orders(), len(series.columns)
        checked_ends(series, max(lags, 1))
        complete = np.flatnonzero(series.complete)
        rows = series.source if series.complete.all() else series.source.take(complete)
        table = checked_table(rows, self.device, wide=True)
        warn_of_columns(replace(table, source=replace(rows, may_have_gaps=bool(rows.levels))))
        del table
        frequencies = cycles_of(series, harmonics(self._periods))
        fixed = self.criterion is None or self._stated_weights(size) is not None
        mechanisms = vars(self).get("mechanisms", "linear")
        hidden = bool(vars(self).get("hidden"))
        while True:
            windows = self._first_windows(series, lags, frequencies)
            check_no_identity(series, windows.ends, lags)
            present, *past = self._knowledge(series.variables, lags)
            past = [np.pad(mask, ((0, 0), (0, moving * size))) for mask in past]
            if moving and lags:  # an error stands in for its series
                past[0][:, lags * size :] = np.tile(past[0][:, :size], moving)
            setting = Setting(
                series.variables,
                lags,
                moving,
                frequencies,
                with_past(present, *past),
                series.coding,
                mechanisms,
                hidden,
            )
            dynamics, longest = self._searched(windows, setting, thorough=True)
            if fixed or longest >= lags or lags == 1:
                chosen = setting._replace(
                    mechanisms=dynamics.mechanisms, hidden=bool(dynamics.factors)
                )
                return dynamics, windows, chosen
            costly = len(series.ends(lags)) < (1 - _COSTLY_LAG) * len(series.ends(lags - 1))
            lags = lags - 1 if costly else max(longest, 1)

    def _searched(
        self, windows: Windows, setting: Setting, thorough: bool = False
    ) -> tuple[Dynamics, int]:
        """With the longest lag that the search kept."""
        size = windows.variables
        if setting.mechanisms != "linear" or setting.coding.levels:
            return _by_the_default(windows, setting)
        # So that the columns' order cannot break a tie.
        first = column_order(windows.columns[:size]).cpu().numpy()
        columns = (np.arange(0, len(windows.columns), size)[:, None] + first).ravel()
        problem = LaggedProblem(
            windows.columns[torch.from_numpy(columns).to(windows.columns.device)],
            size,
            windows.freedom,
            setting.constraints.renumbered(columns.tolist()),
        )
        scale, stated = windows.scale[columns], self._stated_weights(size)
        if not problem.has_spare_rows and (not self.prune or self.lingam_model is not None):
            raise DataError(
                f"Too few rows for {setting.lags} lags without pruning, or with a lingam_model: "
                f"{len(windows.ends):,} windows for {len(columns):,} weights in an equation."
            )
        if stated is not None:
            stated = (
                stated[np.ix_(first, columns[size:] - size)] * scale[size:] / scale[:size, None]
            )
        if self.lingam_model is not None:
            order = self._order_by_model(problem.innovations(stated), first, setting.variables)
            found = problem.at(order)
        elif stated is not None:
            found = problem.at(problem.of_innovations(stated).best(thorough).order)
        else:
            # A few longer lags can mimic an earlier error, and then keep it out.
            longer = range(2 * size, (1 + setting.lags) * size * (setting.moving > 0))
            found = problem.best(thorough, longer)
            if self.prune and setting.hidden:
                problem, found = problem.with_factors(found)
        edges = problem.edges(found) if self.prune else problem.unpruned(found, stated)
        lags = found.parent // size
        longest = int(lags[lags <= setting.lags].max(initial=0))
        factors = problem.factors.loadings()[first.argsort()].T.tolist() if problem.factors else []
        edges = rolled(edges.in_units(scale).renumbered(columns), size)
        present = first[problem.order_of(found)].tolist()
        return setting.dynamics(edges, present, factors), longest

    def _order_by_model(
        self, innovations: torch.Tensor, first: Indices, variables: Variables
    ) -> Indices:
        back = first.argsort()
        innovations = innovations[back.tolist()].T
        model = clone(self.lingam_model)
        if getattr(model, "prior_knowledge", None) is not None:  # which may name the variables
            model.fit(pd.DataFrame(innovations.cpu().numpy(), columns=pd.Index(variables.labels)))
        else:
            model.fit(innovations)
        if not hasattr(model, "causal_order_"):
            raise ValueError(f"lingam_model must give a causal order; {model} does not.")
        return np.asarray(back[np.hstack(model.causal_order_)])

    @full_precision
    def bootstrap(
        self,
        X: TableLike,
        n_sampling: int = 1000,
        *,
        time: Hashable = None,
        subject: Hashable = None,
        random_state: int | None = None,
        n_jobs: int | None = None,
    ) -> VARBootstrapResult:
        """Fit `n_sampling` random halves of X's windows. This model is left as it is.

        The lags, trends and cycles are those of the whole. A fitted model has its own `time` and
        `subject`. The other options are as for any estimator.
        """
        self._check_options()
        check_count("n_sampling", n_sampling, 1)
        if hasattr(self, "graph_") and time is None and subject is None:
            series = self._later(X)
        else:
            series = read_series(X, self.device, time, subject, reading=self._reading)
        model = clone(self)
        dynamics, windows, setting = model._fit(series)
        if (size := len(windows.ends) // 2) < LEAST_WINDOWS:
            raise DataError(f"Too few rows to resample: there are {len(windows.ends)} windows.")
        open_edges = dynamics.edges[dynamics.edges.kind == Kind.UNDECIDED]
        pairs = zip(open_edges.cause.tolist(), open_edges.effect.tolist(), strict=True)
        # Repeated windows would make chance edges look stable, and halves vary as much.
        plan = ResamplePlan(
            np.arange(len(windows.ends)),
            size,
            n_sampling,
            seed_from(self.random_state if random_state is None else random_state),
            series.variables.labels,
            series.positions[windows.ends],
            frozenset(map(frozenset, pairs)),
        )
        with progress_bar(self.progress, n_sampling, "Resampling") as step:
            fit = partial(model._fit_resamples, setting)
            plain = run_bootstrap(fit, windows, [plan], 16, n_jobs, step)[0]
        return self._RESAMPLES(plain, dynamics.lags, dynamics.moving)

    def _fit_resamples(self, setting: Setting, windows: Windows, draws: Indices) -> list[Outcome]:
        def fitted(rows: Indices) -> Resample:
            dynamics, full = self._searched(some := windows.take(rows), setting)[0], None
            if windows.variables <= _MOST_BANDED_SERIES and not setting.moving:
                barred = self._knowledge(setting.variables, setting.lags)[1]
                full = dynamics.unpruned(some, barred).stack()
            places = ranks(dynamics.order, windows.variables)
            return Resample(dynamics.edges, places, True, (), full)

        return one_by_one(fitted, draws)


def _by_the_default(windows: Windows, setting: Setting) -> tuple[Dynamics, int]:
    """Each weight is a least-squares slope, as the responses and residuals take it."""
    size = windows.variables
    table = unrolled_table(windows, unrolled_coding(setting.coding, setting.lags))
    model = InnerDefault.of(table, past_is_given(setting.constraints, size), setting.mechanisms)
    edges = model.graph_.edge_list
    slopes = parent_weights(model.graph_.parents(), table.factor).cpu().numpy()
    edges = replace(edges, weight=slopes[edges.effect, edges.cause])
    edges = rolled(edges.in_units(table.scale.cpu().numpy()), size)
    order = [variable for variable in vars(model)["causal_order_"] if variable < size]
    dynamics = setting.dynamics(edges, order)._replace(mechanisms=vars(model)["mechanisms_"])
    return dynamics, int(edges.lag.max(initial=0))
