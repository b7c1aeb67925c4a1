"""The linear estimators: weights for what a search found, and what follows from them."""

import math
from abc import ABC
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from torchlingam.analysis import effects
from torchlingam.constraints import Constraints
from torchlingam.dag import Mask
from torchlingam.edges import Edges, Kind
from torchlingam.errors import check_option
from torchlingam.estimators.base import Equations, Fit
from torchlingam.estimators.explained import EquationEstimator
from torchlingam.ops.contrasts import entropy
from torchlingam.regression.linear import LEAST_SQUARES
from torchlingam.regression.rule import Rule
from torchlingam.search.structure import Structure
from torchlingam.search.weights import standardised_residuals, structure_weights
from torchlingam.table.answers import array_like
from torchlingam.table.assumptions import warn, warn_of_gaussian_residuals
from torchlingam.table.convert import TableLike, as_frame
from torchlingam.table.gate import Table
from torchlingam.variables import Variable


def linear_arrows(weights: Tensor, scale: Tensor) -> Edges:
    """From standardised weights to edges in the user's units."""
    cause, effect = weights.T.nonzero().T
    values = weights[effect, cause] * scale[effect] / scale[cause]
    return Edges.of(cause.cpu().numpy(), effect.cpu().numpy(), values.cpu().numpy(), Kind.DIRECTED)


class LinearEstimator(EquationEstimator, ABC):
    def _rule(self, table: Table, structure: Structure) -> Rule:
        return LEAST_SQUARES

    def _equations(self, table: Table, structure: Structure, constraints: Constraints) -> Equations:
        rule = self._rule(table, structure)
        columns = table.shuffled(self._seed) if rule.cross_validates else None
        weights = structure_weights(structure, table.factor, table.rows, rule, constraints, columns)
        entropies = structure.entropies
        if entropies is None:
            entropies = entropy(standardised_residuals(table.columns, table.factor, weights))
        warn_of_gaussian_residuals(entropies, table.rows, table.names)
        return Equations(linear_arrows(weights, table.scale), weighted=True)

    def _attributes(self, fit: Fit, X: TableLike) -> dict[str, Any]:
        intercept = fit.equations.arrows.intercepts(fit.table.mean.cpu().numpy())
        return super()._attributes(fit, X) | {
            "intercept_": array_like(torch.from_numpy(intercept), X)
        }

    def total_effects(self, X: TableLike | None = None, method: str | None = None) -> Any:
        """Entry [i, j] is the change in i when j is moved by one, through all paths.

        It is NaN where a hidden cause leaves it unknown. The result has X's type; for a DataFrame,
        or with no X, it has effects as rows and causes as columns.

        Parameters
        ----------
        method : {"regression", "paths"}, optional
            "regression", the default if X is given, regresses on the cause and its parents in X.
            "paths" sums the products of the fitted weights, and does not read X.
        """
        matrix = self._total_effects(X, method)
        if X is None or as_frame(X) is not None:
            labels = pd.Index(self.graph_.labels, tupleize_cols=False)
            return pd.DataFrame(
                matrix.cpu().numpy(), labels.rename("effect"), labels.rename("cause")
            )
        return array_like(matrix, X)

    def estimate_total_effect(
        self, X: TableLike, from_index: Variable, to_index: Variable, method: str = "regression"
    ) -> float:
        """One entry of `total_effects`. Variables are names or column indices."""
        check_is_fitted(self)
        cause, effect = self.graph_.index(from_index), self.graph_.index(to_index)
        first, second = self.graph_.names[cause], self.graph_.names[effect]
        if cause == effect:
            raise ValueError(f"The cause and the effect are both {first!r}.")
        value = float(self._total_effects(X, method)[effect, cause])
        if math.isnan(value):
            warn(f"A hidden cause leaves the effect of {first!r} on {second!r} unknown.")
        elif (self._upstream() & ~self._constraints.forbidden_paths)[effect, cause]:
            warn(f"{second!r} comes before {first!r} in the causal order, so the effect is zero.")
        return value

    def _upstream(self) -> Mask:
        return effects.upstream(self.graph_, vars(self).get("causal_order_"))

    def _total_effects(self, X: TableLike | None, method: str | None) -> Tensor:
        check_is_fitted(self)
        method = method or ("paths" if X is None else "regression")
        check_option("method", method, ("regression", "paths"))
        if method == "paths":
            return torch.from_numpy(effects.along_paths(self.graph_))
        impossible = np.logical_or(self._upstream(), self._constraints.forbidden_paths)
        return effects.by_regression(self._like_fitted(X), self.graph_, impossible)

    def summary(self, X: TableLike, confidence: float = 0.95) -> pd.DataFrame:
        """Least squares on X for each edge: weight, std_error, lower, upper and p_value.

        They are conditional on the graph, so they leave out the doubt in choosing it. `bootstrap`
        includes that.
        """
        return effects.edge_summary(self._like_fitted(X), self.graph_, confidence)
