"""The linear estimators: weights for what a search found, and what follows from them."""

import math
from abc import ABC
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from torchlingam.analysis import effects
from torchlingam.constraints import Constraints
from torchlingam.edges import Edges, Kind, Shape
from torchlingam.estimators.base import Equations, Fit
from torchlingam.estimators.explained import EquationEstimator
from torchlingam.ops.contrasts import entropy
from torchlingam.regression.linear import LEAST_SQUARES
from torchlingam.regression.rule import Rule
from torchlingam.search.structure import Structure
from torchlingam.search.weights import standardised_residuals, structure_weights
from torchlingam.table.answers import array_like
from torchlingam.table.assumptions import warn_of_gaussian_residuals
from torchlingam.table.convert import TableLike
from torchlingam.table.row_order import period_of
from torchlingam.table.table import Table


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
        arrows = fit.equations.arrows
        intercept = arrows.intercepts(fit.table.mean.cpu().numpy())
        intercept[[*arrows.effect[arrows.shape == Shape.LEVELS], *fit.equations.log_odds]] = (
            math.nan
        )
        if (places := fit.table.variables.columns) is not None and fit.table.coding.given:
            intercept = (
                pd.Series(intercept, places)
                .reindex(range(len(fit.table.coding.given)))
                .to_numpy(copy=True)
            )
        return super()._attributes(fit, X) | {
            "intercept_": array_like(torch.from_numpy(intercept), X)
        }

    def summary(self, X: TableLike, confidence: float = 0.95) -> pd.DataFrame:
        """Least squares on X for each edge: weight, std_error, lower, upper and p_value.

        They are conditional on the graph, so they leave out the doubt in choosing it. `bootstrap`
        includes that. Where a loop or a hidden link would bias them, the graph's own weight stands,
        with no error.
        """
        table, links = self._like_fitted(X), hasattr(self, "hidden_factors_")
        period = period_of(table, X)
        return effects.edge_summary(table, self.graph_, confidence, self._hidden, links, period)
