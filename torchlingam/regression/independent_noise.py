"""Weights that make residuals independent, where least squares would be biased.

In a loop, or below a hidden cause, a parent is correlated with its child's noise. So the weights
are fitted by the method of moments: three functions of each residual must be uncorrelated with
those of every other, but for the pairs that share a hidden cause.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchlingam.dag import Mask
from torchlingam.edges import Array
from torchlingam.ops.shapes import noise_features

_STEPS, _SETTLED, _RIDGE = 15, 0.01, 0.01
# A standardised weight with a larger standard error is not identified.
_MOST_ERROR = 1.0


def dependences(first: Tensor, second: Tensor) -> Array:
    """For each pair of `noise_features`, the sum of their nine squared z-scores."""
    squares = (first @ second.mT).square() / (first.square() @ second.square().mT + 1e-9)
    return np.asarray(squares.sum((1, 2)).cpu().numpy(), float)


class Fitted(NamedTuple):
    weights: Array  # (equations, variables)
    misfit: float  # half the sum of the squared z-scores
    errors: Array  # the weights' standard errors


class Equations:
    """Of the first of some variables, whose centred (variables, rows) are `lines`.

    `others` are the `noise_features` of the rest. A row is worth `share` of an independent one.
    Without `shapes`, only a residual's mean counts, as with instruments.
    """

    def __init__(self, lines: Tensor, others: Tensor, share: float, shapes: bool = True) -> None:
        self.lines, self.others, self.share = lines, others.flatten(0, 1), share
        self.count, self.functions = len(lines) - len(others), np.arange(3) < (3 if shapes else 1)

    def _moments(self, weights: Array, shared: Mask) -> tuple[Array, Array]:
        """The z-scores, and their derivatives in every weight."""
        count, size = weights.shape
        own, slopes = noise_features(
            self.lines.new_tensor(np.eye(count, size) - weights) @ self.lines
        )
        right = torch.cat([left := own.flatten(0, 1), self.others])
        sums, squares, crossed = (
            (first @ second.T).cpu().double().numpy().reshape(len(first), size, 3)
            for first, second in (
                (left, right),
                (left.square(), right.square()),
                (self.lines, right),
            )
        )
        i, a, j, b = np.nonzero(
            np.triu(~shared, 1)[:, None, :, None] & np.outer(self.functions, [1, 1, 1])[:, None] > 0
        )
        scales, each = np.sqrt(self.share / (squares[3 * i + a, j, b] + 1e-9)), np.arange(len(i))
        # Where the residuals are independent, each derivative is a product of two means.
        jacobian, both, slope = np.zeros((len(i), count, size)), j < count, slopes.cpu().numpy()
        jacobian[each, i] = -slope[i, a, None] * crossed[:, j, b].T
        jacobian[each[both], j[both]] -= slope[j[both], b[both], None] * crossed[:, i, a].T[both]
        return scales * sums[3 * i + a, j, b], scales[:, None] * jacobian.reshape(
            len(i), count * size
        )

    def fit(
        self, start: Array, edges: Mask, shared: Mask, free: Mask | None = None, price: float = 0
    ) -> Fitted:
        """By Gauss-Newton steps. The `free` edges come and go at that `price`."""
        weights: Array = (start * edges).ravel()
        active: Mask = edges.ravel().copy()
        errors = np.zeros(start.size)
        for step in range(_STEPS):
            scores, jacobian = map(
                torch.from_numpy, self._moments(weights.reshape(start.shape), shared)
            )
            curvature = (jacobian.T @ jacobian).numpy()
            # The second part is for a residual so small that the first is lost to rounding.
            curvature += np.diag(_RIDGE + 1e-12 * curvature.diagonal())
            pull = curvature @ weights - (scores @ jacobian).numpy()
            if free is not None and step >= 2:
                active = _stepwise(curvature, pull, active, free.ravel(), price)
            inverse, move = np.linalg.inv(curvature[active][:, active]), -weights
            move[active] += inverse @ pull[active]
            errors[active] = np.sqrt(inverse.diagonal())
            if step > 2 and move @ curvature @ move < _SETTLED:
                break
            weights = (weights + move / max(1, 2 * np.abs(move[active]).max(initial=0))) * active
        return Fitted(
            weights.reshape(start.shape), float(scores @ scores / 2), errors.reshape(start.shape)
        )


def refitted(
    weights: Array, members: list[int], parents: Mask, shared: Mask, lines: Tensor
) -> Array:
    """The members' rows of `weights`, against the residuals of their nearest ancestors."""
    read = list(members)
    for _ in range(3):
        read += np.setdiff1d(np.flatnonzero(parents[read].any(0)), read).tolist()
    cells, others = np.ix_(members, read), read[len(members) :]
    noise = lines[others] - lines.new_tensor(np.nan_to_num(weights[others])) @ lines
    equations = Equations(lines[read], noise_features(noise)[0], 1, len(members) > 1)
    found, rows = equations.fit(weights[cells], parents[cells], shared[cells]), weights[members]
    rows[:, read] = np.where(found.errors > _MOST_ERROR, np.nan, found.weights)
    return rows


def _stepwise(curvature: Array, pull: Array, active: Mask, free: Mask, price: float) -> Mask:
    """Drops by Wald's test and adds by Rao's, until neither pays. Each is one sweep."""
    table, active = np.vstack([curvature, pull]), active.copy()

    def sweep(at: int) -> None:
        pivot, column, row = table[at, at], table[:, at].copy(), table[at].copy()
        table[:] -= np.outer(column, row / pivot)
        table[:, at], table[at], table[at, at] = column / abs(pivot), row / abs(pivot), -1 / pivot

    for at in np.flatnonzero(active):
        sweep(at)
    for _ in range(2 * len(active)):
        left = np.where(active, -table.diagonal(), table.diagonal().clip(min=1))
        gains = (table[-1] ** 2 / left / 2 - price) * np.where(active, -1, 1) * free
        if not gains.max() > 0:
            break
        sweep(best := int(gains.argmax()))
        active[best] ^= True
    return active
