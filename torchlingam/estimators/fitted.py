"""What any fitted estimator can be asked: an effect, or its whole model."""

import contextlib
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from torchlingam.analysis import effects
from torchlingam.analysis.answers import Effect
from torchlingam.analysis.effect import Question, answer
from torchlingam.analysis.hidden import factor_scores
from torchlingam.analysis.identification import causal_path, shown
from torchlingam.analysis.root_causes import Comparison, ranking
from torchlingam.constraints import Constraints
from torchlingam.dag import Mask
from torchlingam.edges import Edges, Kind, is_symmetric
from torchlingam.errors import (
    ConstantColumnError,
    DataError,
    RedundantColumnError,
    UndeterminedError,
    check_range,
    listing,
)
from torchlingam.graph import CausalGraph
from torchlingam.likelihoods.kinds import Deferred, all_fitted
from torchlingam.likelihoods.mechanisms import Mechanism
from torchlingam.likelihoods.sample import even_noise
from torchlingam.model.equations import EquationSystem
from torchlingam.model.gaps import GapSampler
from torchlingam.model.noise import EmpiricalNoise
from torchlingam.model.structural_model import StructuralModel
from torchlingam.table.any_size import read_like, values_of
from torchlingam.table.convert import Redraw, Source, TableLike, as_rows
from torchlingam.table.gate import check_rows
from torchlingam.table.row_order import period_of
from torchlingam.table.screen import Doubt
from torchlingam.table.subsets import column_of, levels_of, rows_where, with_constants_varied
from torchlingam.table.table import Table
from torchlingam.variables import Variable

Method = TypeVar("Method", bound=Callable[..., Any])

_MOST_NORMAL_ROWS = 100_000


def full_precision(method: Method) -> Method:
    """Keep the caller's autocast away from the float32 products inside."""

    @functools.wraps(method)
    def wrapped(*arguments: Any, **options: Any) -> Any:
        with contextlib.ExitStack() as stack:
            for kind in ("cpu", "cuda"):
                if torch.is_autocast_enabled(kind):
                    stack.enter_context(torch.autocast(kind, enabled=False))
            return method(*arguments, **options)

    return cast(Method, wrapped)


class FittedEstimator(BaseEstimator):
    graph_: CausalGraph
    _table: Table  # with no rows
    _kept: Tensor  # a sample of its rows, as the equations take them
    _is_curved: bool
    _constraints: Constraints
    _linear: Edges  # the weights of the variables that have no mechanism
    _deferred: Mapping[int, Mechanism | Deferred]
    _built: dict[str, Any]  # on first use, so that a fit does not pay for it

    @property
    def _mechanisms(self) -> Mapping[int, Mechanism]:
        if "mechanisms" not in self._built:
            self._built["mechanisms"] = self._fitted_mechanisms()
        return cast(Mapping[int, Mechanism], self._built["mechanisms"])

    def _fitted_mechanisms(self) -> Mapping[int, Mechanism]:
        return all_fitted(self._deferred)

    @property
    def structural_model_(self) -> StructuralModel:
        """The fitted equations, as a module that can be asked "what if"."""
        check_is_fitted(self)
        edges, names = self.graph_.edge_list, self.graph_.names
        # Only the default tells a hidden cause from an edge that it may hide.
        settled = (edges.kind == Kind.CONFOUNDED) & hasattr(self, "hidden_factors_")
        if len(unknown := self._linear[np.isnan(self._linear.weight)]):
            listed = listing(
                [
                    f"{names[j]} -> {names[i]}"
                    for j, i in zip(unknown.cause, unknown.effect, strict=True)
                ]
            )
            raise UndeterminedError(f"A hidden cause or a loop leaves {listed} with no weight.")
        if len(unsettled := edges[is_symmetric(edges.kind) & ~settled]):
            pairs = zip(unsettled.cause, unsettled.effect, unsettled.kind, strict=True)
            listed = listing([f"{names[i]} with {names[j]} ({Kind(k).word})" for i, j, k in pairs])
            raise UndeterminedError(f"The graph does not determine a model: it has {listed}.")
        if "model" not in self._built:
            with torch.inference_mode(False), torch.no_grad():
                self._built["model"] = self._structural_model()
        return cast(StructuralModel, self._built["model"])

    def _structural_model(self) -> StructuralModel:
        columns = self._kept.clone()
        equations = self._system().to(columns.device).requires_grad_()
        noise = self._own_noise(equations.drawn_noise(columns), columns)
        for variable, mechanism in self._mechanisms.items():
            if mechanism.is_discrete and mechanism.parents:
                noise[variable] = even_noise(noise.shape[1], noise)
        streams = np.append(effects.districts(self.graph_, hidden=True), len(self.graph_.names))[
            : len(noise)
        ]
        law = EmpiricalNoise(noise, torch.from_numpy(streams).to(columns.device))
        table = self._table
        reach = torch.stack([table.low, table.high], 1) * table.scale[:, None] + table.mean[:, None]
        return StructuralModel(table.coding, equations, law, reach.tolist())

    def _own_noise(self, noise: Tensor, columns: Tensor) -> Tensor:
        """Where an experiment set a variable, it borrows the noise of its other rows."""
        for variable, groups in self._table.source.set_in.items():
            was_set = torch.isin(columns[-1], columns.new_tensor(groups))
            if len(others := noise[variable, ~was_set]):
                places = even_noise(int(was_set.sum()), noise) * len(others)
                noise[variable, was_set] = others[places.long()]
        return noise

    @full_precision
    def effect(
        self,
        X: TableLike,
        cause: Variable,
        outcome: Variable,
        values: Sequence[Any] | None = None,
        *,
        where: Any = None,
        by: Variable = None,
        adjust: Any = None,
        through: Any = None,
        instrument: Any = None,
        confidence: float = 0.95,
    ) -> Any:
        """How far setting `cause` moves `outcome`, by a regression on X that the graph adjusts.

        The result is an `Effect`. Its interval covers both directions of any open edge.

        Parameters
        ----------
        values : pair, optional
            The cause is moved from the first to the second. By default the effect is for one unit
            of it, averaged over the rows.
        where : dict or row mask, optional
            The rows to answer for, such as `{"sex": "female"}`.
        by : a column's name, optional
            Gives a DataFrame, with a row for each of its levels or quartiles.
        adjust : variables, optional
            To adjust for, in place of the graph's choice.
        through : variables, optional
            Mediators. The result then has `direct` and `indirect`.
        instrument : variables, optional
            They move the cause, and the outcome only through it.
        """
        check_is_fitted(self)
        check_range("confidence", confidence, 0, 1)
        graph = self.graph_
        j, i = graph.index(cause), graph.index(outcome)
        if i == j:
            raise ValueError(f"The cause and the effect are both {graph.names[i]!r}.")
        stated = {"adjust": adjust, "through": through, "instrument": instrument}
        roles = {role: _positions(graph, role, own, (i, j)) for role, own in stated.items()}
        if roles["through"] and roles["instrument"]:
            raise ValueError("An instrument gives only the total effect. Leave out through.")
        question = Question(
            j,
            i,
            cast(Any, tuple(values) if isinstance(values, list | np.ndarray) else values),
            confidence,
            self._constraints,
            self._is_curved,
            bool(self._upstream()[i, j]) and not hasattr(self, "edge_probabilities_"),
            None if adjust is None else roles["adjust"],
            roles["through"],
            roles["instrument"],
            hidden=self._hidden,
        )
        if where is None and by is None:
            return self._answer(question, X)
        for name in [*(where if isinstance(where, Mapping) else ()), by]:
            if str(name) in graph.names:
                path = causal_path(graph.mask(Kind.DIRECTED), j, graph.names.index(str(name)))
                if path:
                    raise ValueError(
                        f"Rows that are chosen by {name!r} are not comparable, since the cause "
                        f"affects it: {shown(path, graph.names)}."
                    )
        coding, source = self._table.coding, self._as_source(X)
        chosen = rows_where(X, source, coding, where)
        if by is None:
            return self._answer(question, source.take(np.flatnonzero(chosen)))
        rows = []
        for level, own in levels_of(column_of(X, source, coding, by), chosen):
            try:
                found = self._answer(question, source.take(np.flatnonzero(own)))
                figures = [found.estimate, found.lower, found.upper, found.reason]
            except DataError as error:
                figures = [np.nan, np.nan, np.nan, str(error)]
            rows.append([level, int(own.sum()), *figures])
        return pd.DataFrame(rows, columns=[by, "rows", "estimate", "lower", "upper", "reason"])

    @full_precision
    def root_causes(self, X: TableLike, later: TableLike, target: Variable) -> pd.DataFrame:
        """Whose equation changed between the normal rows X and `later`, one row or many.

        It has a row for each variable that may reach `target`, likeliest first, and none if nothing
        changed beyond chance. `score` is -log10 of a p-value that allows for their number. `change`
        is "mean", "spread", "slope" or empty. `share` is its part in the change of the target's
        mean.
        """
        check_is_fitted(self)
        normal, after = (values_of(self._table, rows) for rows in (X, as_rows(later)))
        found, index = (
            self._compared(normal, after, len(self.graph_.names)),
            self.graph_.index(target),
        )
        return ranking(found, index, self.graph_.parents(), found.shares(index))

    def _compared(self, normal: Tensor, later: Tensor, size: int) -> Comparison:
        if self.graph_.mask(Kind.UNDIRECTED).any():
            raise UndeterminedError(
                "The graph has undirected edges. Settle them with edit, and fit it as graph=."
            )
        check_rows(normal.shape[1], 0)
        if not later.shape[1] or later.isinf().any():
            raise DataError(
                "The later table has " + ("an infinite value." if later.shape[1] else "no rows.")
            )
        normal = normal[:, :: normal.shape[1] // _MOST_NORMAL_ROWS + 1]
        values = torch.cat([normal, later.to(normal.device)], 1)
        return Comparison(
            self._system().to(values.device), self.graph_, values, normal.shape[1], size
        )

    @property
    def _hidden(self) -> Any:
        return self._factor_scores if self.graph_.data.factors else None

    @torch.no_grad()
    def _factor_scores(self, apart: Collection[int], table: Table) -> Tensor:
        if table.memo.get("graph") is not self.graph_:
            sample, columns = table.whole(), table.in_units()
            if sample.groups is not None:
                columns = torch.cat([columns, sample.groups[None].to(columns)])
            noise = self._system().to(columns.device).drawn_noise(columns)[: len(table.names)]
            scores = factor_scores(noise, len(self.graph_.data.factors))
            table.memo.update(graph=self.graph_, scores=scores)
        return cast(Tensor, table.memo["scores"](apart))

    def _as_source(self, X: TableLike) -> Source:
        return self._table.coding.read(X)

    def _answer(self, question: Question, X: TableLike) -> Effect:
        try:
            table = self._like_fitted(X)
        except (ConstantColumnError, RedundantColumnError):  # as in the rows of one subgroup
            X, constant = with_constants_varied(self._as_source(X))
            if {question.cause, question.outcome, *question.instruments} & set(constant):
                raise
            table, question = self._like_fitted(X), replace(question, constant=constant)
        question = replace(question, period=period_of(table, X))
        found, i = answer(question, table, self.graph_), question.outcome
        # Only an outcome's own effects can show that its outliers are false. One value is a code.
        outliers = {slip.value for slip in table.row_set.slips if slip.variable == i}
        if len(outliers) < 2 or self.graph_.mask(Kind.DIRECTED)[:, i].any() or X is table:
            return found
        table = read_like(self._table, X, lambda slip: slip.variable != i, self._redraw)
        return found.covering(answer(question, table, self.graph_))

    @property
    def _doubt(self) -> Doubt | None:
        """Which slips the fit set aside, and later calls do."""
        return None

    @property
    def _redraw(self) -> Redraw | None:
        """Built on first use, and only for a table that has gaps."""
        return self._redrawn if vars(self).get("mechanisms_") in ("flexible", "network") else None

    def _redrawn(self, *arguments: Any) -> Tensor:
        if "sampler" not in self._built:
            self._built["sampler"] = GapSampler.of(self._system(), self._kept)
        return cast(Tensor, self._built["sampler"](*arguments))

    def _upstream(self) -> Mask:
        return effects.upstream(self.graph_, vars(self).get("causal_order_"))

    def _like_fitted(self, X: TableLike) -> Table:
        check_is_fitted(self)
        return X if isinstance(X, Table) else read_like(self._table, X, self._doubt, self._redraw)

    def _system(self) -> EquationSystem:
        """A copy of the fitted equations."""
        mean = torch.nn.functional.pad(
            self._table.mean, (0, len(self._kept) - len(self._table.mean))
        )
        known = replace(self._linear, weight=np.nan_to_num(self._linear.weight))
        return EquationSystem.of(known, mean, self._mechanisms)


def _positions(graph: CausalGraph, role: str, stated: Any, ends: tuple[int, int]) -> list[int]:
    several = isinstance(stated, list | set | np.ndarray | pd.Index) or (
        isinstance(stated, tuple) and stated not in graph.labels
    )
    found = [] if stated is None else sorted({*map(graph.index, stated if several else [stated])})
    if clash := [graph.names[end] for end in ends if end in found]:
        raise ValueError(f"{role} names {listing(clash)}, which is the cause or the outcome.")
    return found
