"""The one fit, and the bootstrap that repeats it."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, clone

from torchlingam.analysis.bootstrap import Outcome, one_by_one, run_bootstrap
from torchlingam.analysis.bootstrap_result import BootstrapResult
from torchlingam.analysis.effects import correlated_noise
from torchlingam.analysis.resamples import Resample, ResamplePlan
from torchlingam.constraints import Constraints
from torchlingam.edges import Edges, GraphData, Indices, Kind
from torchlingam.errors import check_count, check_option
from torchlingam.estimators.dependent_rows import allowing_for, with_doubts
from torchlingam.estimators.fitted import FittedEstimator, full_precision
from torchlingam.estimators.orientation import described
from torchlingam.estimators.progress import Progress, progress_bar
from torchlingam.estimators.traits import Traits
from torchlingam.graph import CausalGraph
from torchlingam.graph.given import read_graph
from torchlingam.graph.knowledge import check_paths, read_knowledge
from torchlingam.likelihoods.kinds import Deferred
from torchlingam.likelihoods.mechanisms import Mechanism
from torchlingam.search.structure import Structure
from torchlingam.table.answers import matrix_like
from torchlingam.table.assumptions import warn, warn_of_columns
from torchlingam.table.canonical import column_order, seed_from
from torchlingam.table.chunked import Chunked
from torchlingam.table.coding import Coding
from torchlingam.table.convert import Source, TableLike, read_source
from torchlingam.table.device import Device
from torchlingam.table.gate import checked_table
from torchlingam.table.row_order import dependent_rows
from torchlingam.table.sharded import Sharded
from torchlingam.table.table import Table
from torchlingam.variables import Variables

# The model's noise is drawn from this many rows, whose mean is then right to 1 to 3% of its spread.
_LEAST_KEPT_ROWS, _MOST_KEPT_ROWS, _MOST_KEPT_CELLS = 1000, 10_000, 1 << 21


@dataclass(frozen=True)
class Equations:
    arrows: Edges
    weighted: bool
    mechanisms: Mapping[int, Mechanism | Deferred] = field(default_factory=dict)  # if not linear
    linear: Edges | None = None  # the other variables' weights, where the arrows do not show them
    log_odds: Sequence[int] = ()
    curved: bool = False  # whether effects can differ from row to row
    notes: Sequence[str] = ()


class Fit(NamedTuple):
    table: Table  # less any rows that were set aside
    constraints: Constraints
    structure: Structure
    equations: Equations
    graph: CausalGraph


class CausalEstimator(FittedEstimator, ABC):
    """A subclass supplies a search and its traits."""

    device: Device
    progress: Progress

    @full_precision
    def fit(self, X: TableLike, y: None = None) -> Self:
        """Find the graph of X, a DataFrame, ndarray or Tensor of shape (rows, variables)."""
        self._check_options()
        return self._fit_and_keep(self._read(X), X)

    def _fit_and_keep(self, table: Table, X: TableLike, graph: Any = None) -> Self:
        self.__dict__.update(self._attributes(self._fit(table, X=X, given=graph), X))
        return self

    def _fit(
        self, table: Table, describe: bool = True, X: TableLike = None, given: Any = None
    ) -> Fit:
        """`X` is what the table was read from, if the graph is the user's to keep."""
        constraints = self._constraints_on(table, given)
        table, structure = self._discover(table, constraints)
        for part in getattr(table, "parts", [table]):
            warn_of_columns(part)
        dependent = dependent_rows(table, X) if describe and self._traits.checks_rows else None
        if dependent is not None:
            structure = allowing_for(dependent, structure, table, constraints, drop=X is not None)
        structure = self._oriented(table, structure, constraints)
        if structure.beliefs is not None:
            constraints = structure.beliefs.constraints()
        equations = self._equations(table, structure, constraints)
        edges = _edges(structure, equations.arrows)
        if describe and structure.selection is None:
            order = None if structure.order is None else structure.order.cpu().numpy()
            traits = self._traits
            if structure.described is None:
                edges = described(table, edges, order, constraints, traits.curved, traits.guesses)
            if dependent is not None:
                edges = with_doubts(edges, dependent, table, constraints)
        correlated = correlated_noise(table, equations.arrows, constraints)
        factors = [] if structure.hidden is None else structure.hidden.loadings.T.tolist()
        rest = equations.weighted, correlated * (not factors), equations.log_odds, 0, factors
        graph = CausalGraph.of(GraphData(table.variables, edges, *rest))
        check_paths(graph, constraints, type(self).__name__)
        return Fit(table, constraints, structure, equations, graph)

    @property
    def _traits(self) -> Traits:
        return Traits()

    @abstractmethod
    def _search(self, table: Table, constraints: Constraints) -> Structure: ...

    def _discover(self, table: Table, constraints: Constraints) -> tuple[Table, Structure]:
        """The search's result in the table's numbering, and the rows that it rests on."""
        if self._traits.any_column_order:
            return table, self._search(table, constraints)
        columns = column_order(table.columns).tolist()
        found = self._search(table.renumbered(columns), constraints.renumbered(columns))
        return table, found.renumbered(columns)

    def _oriented(self, table: Table, structure: Structure, constraints: Constraints) -> Structure:
        """Once its edges are settled."""
        return structure

    def _equations(self, table: Table, structure: Structure, constraints: Constraints) -> Equations:
        effect, cause = structure.possible_parents().nonzero().T.cpu().numpy()
        return Equations(Edges.of(cause, effect, np.ones(len(cause)), Kind.DIRECTED), False)

    def _order(self, fit: Fit) -> list[Any] | None:
        return None if fit.structure.order is None else fit.structure.order.tolist()

    def _attributes(self, fit: Fit, X: TableLike) -> dict[str, Any]:
        order, names = self._order(fit), fit.table.names
        kept = min(max(_MOST_KEPT_CELLS // len(names), _LEAST_KEPT_ROWS), _MOST_KEPT_ROWS)
        rows, columns, values = fit.graph.edge_list.entries()
        # An array's columns keep their numbers, with no edge at those that were left out.
        if (places := fit.table.variables.columns) is not None and fit.table.coding.given:
            names, rows, columns = fit.table.coding.given.names, *np.take(places, [rows, columns])
            order = order and [
                *(places[v] for v in order),
                *sorted({*range(len(names))} - {*places}),
            ]
        return {
            "n_features_in_": len(names),
            "feature_names_in_": np.array(names, dtype=object),
            "adjacency_matrix_": matrix_like((rows, columns, values), len(names), X),
            "graph_": fit.graph,
            **({} if order is None else {"causal_order_": order}),
            "explanation_": " ".join(
                [*fit.table.notes, *fit.structure.notes, *fit.equations.notes]
            ),
            "excluded_rows_": [slip.row for slip in fit.table.row_set.slips],
            **fit.structure.choices,
            "_table": fit.table.emptied(),
            "_kept": fit.table.kept(kept),
            "_constraints": fit.constraints,
            "_linear": fit.equations.linear or fit.equations.arrows,
            "_deferred": fit.equations.mechanisms,
            "_is_curved": fit.equations.curved,
            "_built": {},
        }

    def _read(self, X: TableLike) -> Table:
        if isinstance(X, Sharded) and not self._traits.spread_rows:
            raise ValueError(
                "Only AutoLiNGAM, DirectLiNGAM and LayeredLiNGAM take Sharded rows, and not with "
                "refine, cross-validation or measure='kernel'."
            )
        return checked_table(X, self.device, self._traits.wide)

    def _constraints_on(self, table: Table, graph: Any = None) -> Constraints:
        """The knowledge may name columns that were left out."""
        if isinstance(settled := vars(self).get("prior_knowledge"), Constraints):
            return settled
        given = table.coding.given or table.variables
        constraints = self._read_knowledge(given)
        if graph is not None:
            grouping = table.coding.grouping
            if grouping and grouping.per_row.column not in (None, *given.names):
                given = Variables([*given.labels, grouping.per_row.column])
            constraints = read_graph(graph, given, self._read_knowledge(given))
        if given is not table.variables:
            constraints = constraints.renumbered(given.positions(table.names))
        if table.gaps is None or not (apart := table.gaps.never_together).any():
            return constraints
        apart = apart & ~constraints.required_edges
        return replace(constraints, forbidden_edges=constraints.forbidden_edges | apart)

    def _read_knowledge(self, variables: Variables) -> Constraints:
        stated = vars(self)["prior_knowledge"] if self._traits.knowledge else None
        return read_knowledge(stated, variables)

    @property
    def _seed(self) -> int:
        return seed_from(vars(self).get("random_state"))

    def _check_options(self) -> None:
        """Raise for a bad parameter, before the data are read."""

    def _warn_if_set(self, options: Sequence[str], setting: str) -> None:
        warn_if_set(self, options, setting)

    def _check_independence(self, independence: str, hsic_options: Sequence[str]) -> None:
        check_option("independence", independence, ("hsic", "fcorr"))
        unused = ["ind_corr"] if independence == "hsic" else hsic_options
        self._warn_if_set(unused, f"independence={independence!r}")

    def __sklearn_clone__(self) -> Self:
        # scikit-learn's own rule spoils a regressor that does not follow its conventions.
        parameters = self.get_params(deep=False).items()
        return type(self)(
            **{
                name: clone(value) if isinstance(value, BaseEstimator) else deepcopy(value)
                for name, value in parameters
            }
        )

    @full_precision
    def bootstrap(
        self,
        X: TableLike,
        n_sampling: int = 1000,
        *,
        random_state: int | None = None,
        n_jobs: int | None = None,
    ) -> BootstrapResult:
        """Fit `n_sampling` resamples of X. This model is left as it is, and need not be fitted.

        Repeated rows would fake dependence in a kernel test, so a method that uses one takes random
        halves of the rows instead.

        Parameters
        ----------
        random_state : int, optional
            Defaults to the model's own.
        n_jobs : int, optional
            Passed to joblib. It does not change the result. The kernels are threaded already, so it
            serves clusters, and regressors that run on one thread.
        """
        self._check_options()
        fitted = hasattr(self, "graph_")
        table = self._read_whole(X, self._table.coding if fitted else None)
        return self._bootstrap(table, n_sampling, random_state, n_jobs)

    def _read_whole(self, X: TableLike, coding: Coding | None) -> Table:
        """With every row at hand."""
        X = self._in_memory(X)
        return self._read(X if coding is None else coding.read(X))

    def _in_memory(self, X: TableLike) -> TableLike:
        if isinstance(X, Sharded):
            raise ValueError("The bootstrap takes no Sharded rows. Spread it with n_jobs.")
        return read_source(X) if isinstance(X, Chunked) else X  # which raises

    def _bootstrap(
        self, table: Table, count: int, random_state: int | None, n_jobs: int | None
    ) -> BootstrapResult:
        check_count("n_sampling", count, 1)
        model = self._for_bootstrap()
        whole = model._fit(table)
        table, model = whole.table, model._resampler(whole)
        seed = self._seed if random_state is None else seed_from(random_state)
        plan = ResamplePlan.of(table, count, seed, model._traits.repeated_rows, whole.graph)
        source, at_once = table.source_on_device(), model._resamples_at_once(table)
        fit = partial(model._fit_resamples, coding=table.learned)
        with progress_bar(self.progress, count, "Resampling") as step:
            return run_bootstrap(fit, source, [plan], at_once, n_jobs, step)[0]

    def _for_bootstrap(self) -> Self:
        return cast(Self, clone(self).set_params(progress=False))

    def _resampler(self, whole: Fit) -> "CausalEstimator":
        """What fits each resample, given the fit of the whole table."""
        return self

    def _resamples_at_once(self, table: Table) -> int:
        return 4

    def _fit_resamples(
        self, source: Source, draws: Indices, coding: Coding | None = None
    ) -> list[Outcome]:
        def fitted(rows: Indices) -> Resample:
            fit = self._fit(replace(self._read(source.take(rows)), learned=coding), describe=False)
            return Resample.of(fit.graph, self._order(fit))

        return one_by_one(fitted, draws)


def warn_if_set(model: object, options: Sequence[str], setting: str) -> None:
    """For options that have no effect under the present `setting`."""
    defaults = inspect.signature(type(model)).parameters
    for name in options:
        if (value := vars(model)[name]) != defaults[name].default:
            warn(f"{name}={value!r} has no effect with {setting}.", UserWarning)


def _edges(structure: Structure, arrows: Edges) -> Edges:
    parts = [arrows]
    for kind, marks, weight in (
        (Kind.UNDIRECTED, structure.undirected, 1.0),
        (Kind.CONFOUNDED, structure.confounded, np.nan),
    ):
        if marks is not None:
            joined = (arrows.kinds(len(marks)) != 0) & (structure.selection is None)
            first, second = np.nonzero(np.triu(marks & ~joined & ~joined.T, 1))
            parts.append(Edges.of(first, second, np.full(len(first), weight), kind))
    return Edges.joined(parts)
