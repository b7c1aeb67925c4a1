"""The weights of a system of series, at every lag."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchlingam.analysis.hidden import factor_scores
from torchlingam.dag import Mask
from torchlingam.edges import Array, Edges, Kind
from torchlingam.regression.factor import mean_products
from torchlingam.regression.linear import listed_weights
from torchlingam.table.windows import Windows

ROWS_PER_WEIGHT = 5


class Dynamics(NamedTuple):
    """A fitted system. An edge whose lag is past `lags` leads from an earlier error."""

    edges: Edges
    order: list[int]
    lags: int
    moving: int
    frequencies: Sequence[float]
    factors: Sequence[Sequence[float]] = ()
    mechanisms: str = "linear"

    def stack(self) -> Array:
        """(1 + lags + moving, effect, cause)"""
        stack = np.zeros((1 + self.lags + self.moving, len(self.order), len(self.order)))
        stack[self.edges.lag, self.edges.effect, self.edges.cause] = self.edges.weight
        return stack

    def unpruned(self, windows: Windows, barred: Mask) -> "Dynamics":
        """With an edge from every earlier value that is not `barred`, if the rows bear them all."""
        size = len(self.order)
        if (
            self.moving
            or self.factors
            or len(windows.ends) < ROWS_PER_WEIGHT * len(windows.columns)
        ):
            return self
        effect, column = np.nonzero(~barred)
        lag, cause = np.divmod(column + size, size)
        past = replace(Edges.of(cause, effect, 0.0 * cause, Kind.DIRECTED), lag=lag)
        edges = Edges.joined([self.edges.at_lag(0), past])
        edges = edges[np.argsort(edges.effect, kind="stable")]
        start, columns = edges.lag * size + edges.cause, windows.columns
        weights = listed_weights(edges.effect, start, gram=mean_products(columns))
        units = windows.scale[edges.effect] / windows.scale[start]
        return self._replace(edges=replace(edges, weight=weights.cpu().numpy() * units).tidied())

    def errors(self, windows: Windows) -> Tensor:
        """(variables, windows), in the user's units."""
        size, columns = len(self.order), windows.columns
        weights = columns.new_tensor(np.hstack(list(self.stack())) * windows.scale)
        return windows.in_units(slice(size)).addmm_(weights, columns, alpha=-1)

    def refitted(self, windows: Windows) -> tuple["Dynamics", list[tuple[Any, Array]]]:
        """And for each equation, its edges and White's covariance of their weights."""
        edges, columns = self.edges, windows.columns
        weights, covariances = np.empty(len(edges)), []
        scores = factor_scores(self.errors(windows), len(self.factors)) if self.factors else None
        for effect in np.unique(edges.effect).tolist():
            own = np.flatnonzero(edges.effect == effect)
            causes = (edges.lag[own] * windows.variables + edges.cause[own]).tolist()
            design = columns[causes]
            if scores:
                design = torch.cat([design, scores([effect])])
            duals = torch.linalg.solve(design @ design.T, design)
            fitted = duals @ columns[effect]
            duals, fitted = (
                duals[: len(own)] * (columns[effect] - fitted @ design),
                fitted[: len(own)],
            )
            units = windows.scale[effect] / windows.scale[causes]
            units_and_freedom = (
                units * (columns.shape[1] / max(windows.freedom - len(own), 1)) ** 0.5
            )
            block = (duals @ duals.T).cpu().numpy() * np.outer(*[units_and_freedom] * 2)
            weights[own] = fitted.cpu().numpy() * units
            covariances.append((own, block))
        return self._replace(edges=replace(edges, weight=weights)), covariances
