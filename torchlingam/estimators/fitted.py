"""What any fitted estimator can be asked: an effect, or its whole model."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from torchlingam.analysis import effects
from torchlingam.analysis.effect import Effect, Question, answer
from torchlingam.constraints import Constraints
from torchlingam.dag import Mask
from torchlingam.edges import Edges, Kind, is_symmetric
from torchlingam.errors import UndeterminedError, check_range, listing
from torchlingam.graph import CausalGraph
from torchlingam.model.equations import EquationSystem
from torchlingam.model.gaps import GapSampler
from torchlingam.model.mechanisms import Mechanism
from torchlingam.model.noise import EmpiricalNoise
from torchlingam.model.structural_model import StructuralModel
from torchlingam.search.coarsening import even_noise
from torchlingam.table.any_size import read_like
from torchlingam.table.convert import Redraw, TableLike
from torchlingam.table.gate import Table
from torchlingam.table.screen import Doubt
from torchlingam.variables import Variable

Method = TypeVar("Method", bound=Callable[..., Any])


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
    _mechanisms: Mapping[int, Mechanism]
    _built: dict[str, Any]  # on first use, so that a fit does not pay for it

    @property
    def structural_model_(self) -> StructuralModel:
        """The fitted equations, as a module that can be asked "what if"."""
        check_is_fitted(self)
        edges, names = self.graph_.edge_list, self.graph_.names
        if len(unsettled := edges[is_symmetric(edges.kind)]):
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
        streams = np.append(effects.districts(self.graph_), len(self.graph_.names))[: len(noise)]
        law = EmpiricalNoise(noise, torch.from_numpy(streams).to(columns.device))
        return StructuralModel(self._table.coding, equations, law)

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
        confidence: float = 0.95,
    ) -> Effect:
        """How far setting `cause` moves `outcome`, by a regression on X that the graph adjusts.

        The interval is conditional on the graph, but covers both directions of an open edge.

        Parameters
        ----------
        values : pair, optional
            The cause is moved from the first to the second. By default the effect is for one unit
            of it, averaged over the rows.
        """
        check_is_fitted(self)
        check_range("confidence", confidence, 0, 1)
        j, i = self.graph_.index(cause), self.graph_.index(outcome)
        if i == j:
            raise ValueError(f"The cause and the effect are both {self.graph_.names[i]!r}.")
        pair = tuple(values) if isinstance(values, list | np.ndarray) else values
        forbidden, upstream = self._constraints.forbidden_paths[i, j], self._upstream()[i, j]
        reversible = not self._constraints.forbidden_paths[j, i]
        question = Question(j, i, cast(Any, pair), confidence, forbidden, upstream, reversible)
        found = answer(question, table := self._like_fitted(X), self.graph_, self._is_curved)
        # Only an outcome's own effects can show that its outliers are false. One value is a code.
        outliers = {slip.value for slip in table.row_set.slips if slip.variable == i}
        if len(outliers) < 2 or self.graph_.mask(Kind.DIRECTED)[:, i].any() or X is table:
            return found
        table = read_like(self._table, X, lambda slip: slip.variable != i, self._redraw)
        return found.covering(answer(question, table, self.graph_, self._is_curved))

    @property
    def _doubt(self) -> Doubt | None:
        """Which slips the fit set aside, and later calls do."""
        return None

    @property
    def _redraw(self) -> Redraw | None:
        """Built on first use, and only for a table that has gaps."""
        return self._redrawn if vars(self).get("mechanisms_") == "flexible" else None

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
        return EquationSystem.of(self._linear, mean, self._mechanisms)
