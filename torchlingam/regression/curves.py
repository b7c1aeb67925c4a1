"""Functions of one column, as tables of values at knots with straight lines between.

Any spline, warp or set of indicators is kept in this one form. So a basis is designed on the host
from a few quantiles, and only `interpolate` reads the rows.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special
from torch import Tensor

from torchlingam.ops.order_statistics import sorted_values

Array = NDArray[np.float64]

# Evenly spaced in normal scores, these are about a tenth of a standard deviation apart.
KNOTS = 64
_LEAST_GAP = 1e-9
_LEAST_NOVEL_SHARE = 1e-6


class Curve(NamedTuple):
    knots: Array  # rising
    values: Array  # (functions, knots)


LINE = Curve(np.array([-1.0, 1.0]), np.array([[-1.0, 1.0]]))


def interpolate(knots: Tensor, values: Tensor, columns: Tensor) -> Tensor:
    """(variables, functions, rows), for padded curves. Each goes on straight past its ends."""
    span = torch.searchsorted(knots, columns.detach().contiguous(), right=True)
    span = (span - 1).clamp(0, knots.shape[1] - 2)
    slopes = (
        values.diff(dim=-1) / knots.diff(dim=-1).clamp(min=torch.finfo(knots.dtype).tiny)[:, None]
    )
    past, span = (
        (columns - knots.gather(1, span))[:, None],
        span[:, None].expand(-1, values.shape[1], -1),
    )
    return torch.addcmul(values.gather(2, span), slopes.gather(2, span), past)


def padded(curves: Sequence[Curve]) -> tuple[Tensor, Tensor]:
    """Knots and values of one size. The curves have equally many functions."""
    size = max(len(curve.knots) for curve in curves)
    knots: list[Array] = []
    values: list[Array] = []
    for curve in curves:
        steps = np.arange(1, size - len(curve.knots) + 1)
        for whole, part in ((knots, curve.knots), (values, curve.values)):
            last, before = part[..., -1:], part[..., -2:-1]
            whole.append(np.concatenate([part, last + steps * (last - before)], -1))
    return torch.from_numpy(np.stack(knots)), torch.from_numpy(np.stack(values))


def evaluate(curves: Sequence[Curve], columns: Tensor) -> Tensor:
    """The functions of each column in turn, as (functions, rows)."""
    widths = np.array([len(curve.values) for curve in curves], int)
    out = columns.new_empty(int(widths.sum()), columns.shape[1])
    lines = np.array([curve is LINE for curve in curves], bool)
    out[(widths.cumsum() - 1)[lines].tolist()] = columns[np.flatnonzero(lines).tolist()]
    for width in np.unique(widths[(widths > 0) & ~lines]):
        which = np.flatnonzero((widths == width) & ~lines)
        knots, values = (part.to(columns.device) for part in padded([curves[i] for i in which]))
        places = (widths.cumsum() - widths)[which, None] + np.arange(width)
        found = interpolate(knots, values, columns[which.tolist()])
        out[places.ravel().tolist()] = found.flatten(0, 1)
    return out


class Marginal(NamedTuple):
    """A column's distribution."""

    knots: Array
    shares: Array  # of the rows, at and around each knot
    scores: Array  # the normal scores of the knots' mid-ranks

    def standardised(self, values: Array) -> Array:
        centred = values - (values @ self.shares)[..., None]
        spread: Array = np.sqrt(centred**2 @ self.shares)[..., None]
        return centred / spread

    def orthonormal(self, functions: Array) -> Curve:
        """Centred, and in turn; less any that the earlier ones span."""
        basis = np.ones((1, len(self.knots)))
        for function in functions:
            novel = function - (basis @ (function * self.shares)) @ basis
            variance = novel**2 @ self.shares
            if variance > _LEAST_NOVEL_SHARE * (function**2 @ self.shares):
                basis = np.vstack([basis, novel / np.sqrt(variance)])
        return Curve(self.knots, basis[1:])

    def indicators(self) -> Curve:
        """Of a discrete column's levels. The first function is the line."""
        return self.orthonormal(np.vstack([self.knots, np.eye(len(self.knots))]))

    def spline(self, size: int, warp: Array | None = None) -> Curve:
        """A natural cubic spline basis in the warped values, which are its first function."""
        x = self.standardised(self.knots if warp is None else warp)
        # Beyond these quantiles too few rows are left to bend a curve.
        places = np.searchsorted(self.shares.cumsum(), np.linspace(0.025, 0.975, size + 1))
        joints = np.unique(x[places.clip(max=len(x) - 1)])
        cubes = np.maximum(x - joints[:, None], 0) ** 3
        bends = (cubes[:-1] - cubes[-1]) / (joints[-1] - joints[:-1, None])
        return self.orthonormal(np.vstack([x, bends[:-1] - bends[-1:]]))


def spline_size(rows: float) -> int:
    """Bias and variance balance near the fourth root; more than eight seldom pay their penalty."""
    return min(max(round(rows**0.25), 3), 8)


def marginals(columns: Tensor, discrete: Collection[int] = ()) -> list[Marginal]:
    """Of standardised (variables, rows). Every value of a `discrete` one is a knot."""
    rows = columns.shape[1]
    ranked = sorted_values(columns)
    reach = -special.ndtri(0.5 / rows)
    places = (special.ndtr(np.linspace(-reach, reach, KNOTS)) * rows).astype(int).clip(max=rows - 1)
    knots = ranked[:, places.tolist()]
    for variable in discrete:
        levels = ranked[variable].unique_consecutive()
        knots[variable] = torch.cat([levels, levels[-1:].expand(KNOTS - len(levels))])
    below, through = (torch.searchsorted(ranked, knots, right=side) for side in (False, True))
    found = []
    for values, low, high in zip(
        *(part.cpu().numpy() for part in (knots, below, through)), strict=True
    ):
        distinct = np.diff(values, prepend=-np.inf) > _LEAST_GAP
        values, low, high = values[distinct], low[distinct], high[distinct]
        if len(values) == 1:  # constant in these rows
            found.append(Marginal(values + np.arange(2), np.full(2, 0.5), np.array([-1.0, 1.0])))
            continue
        borders = np.concatenate([[0], (high[:-1] + low[1:]) / 2, [rows]])
        found.append(
            Marginal(values, np.diff(borders) / rows, special.ndtri((low + high) / 2 / rows))
        )
    return found
