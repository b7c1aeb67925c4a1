"""Functions of one column, as tables of values at knots with straight lines between.

Any spline, warp or set of indicators is kept in this one form. So a basis is designed on the host
from a few quantiles, and only `curve_values_` reads the rows.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import special
from torch import Tensor

from torchlingam.edges import Array
from torchlingam.ops.curve_values import curve_values_
from torchlingam.ops.native import allocate, uploaded
from torchlingam.ops.order_statistics import sorted_values

# Evenly spaced in normal scores, these are about a tenth of a standard deviation apart.
KNOTS = 64
# In standard deviations: past the data, a curve goes on as it went over so long a stretch.
_END_REACH = 0.25
_LEAST_GAP = 1e-9
_LEAST_NOVEL_SHARE = 1e-6


class Curve(NamedTuple):
    knots: Array  # rising
    values: Array  # (functions, knots)

    def first(self, count: int | None = 1) -> "Curve":
        """So many of its functions; with None, all."""
        return Curve(self.knots, self.values[:count])

    def extended(self) -> "Curve":
        """With a knot past each end. The last two can all but tie, and would give any slope."""
        ends, steps = self.knots[[0, -1]], np.array([-_END_REACH, _END_REACH])
        inner = np.array([np.interp(ends - steps, self.knots, own) for own in self.values])
        low, high = (2 * self.values[:, [0, -1]] - inner).T
        knots = np.insert(ends + steps, 1, self.knots)
        return Curve(knots, np.column_stack([low, self.values, high]))


LINE = Curve(np.array([-1.0, 1.0]), np.array([[-1.0, 1.0]]))


def padded(curves: Sequence[Curve]) -> tuple[Tensor, Tensor]:
    """Knots and values of one size. The curves have equally many functions."""
    size = max(len(curve.knots) for curve in curves)

    def longer(part: Array) -> Array:
        if part.shape[-1] == size:
            return part
        steps, last = np.arange(1, size - part.shape[-1] + 1), part[..., -1:]
        return np.concatenate([part, last + steps * (last - part[..., -2:-1])], -1)

    knots, values = (np.stack([*map(longer, parts)]) for parts in zip(*curves, strict=True))
    return torch.from_numpy(knots), torch.from_numpy(values)


def evaluate(curves: Sequence[Curve], columns: Tensor, out: Tensor | None = None) -> Tensor:
    """The functions of each column in turn, as (functions, rows)."""
    widths = np.array([len(curve.values) for curve in curves], int)
    lines = np.array([curve is LINE for curve in curves], bool)
    if out is None:
        out = allocate((int(widths.sum()), columns.shape[1]), columns.dtype, columns.device)
    if lines.all():
        return out.copy_(columns)
    if lines.any():
        places = uploaded((widths.cumsum() - 1)[lines], out)
        out.index_copy_(0, places, columns[uploaded(np.flatnonzero(lines), out)])
    for width in np.unique(widths[(widths > 0) & ~lines]):
        which = np.flatnonzero((widths == width) & ~lines)
        tables = (widths.cumsum() - widths)[which], *padded([curves[i] for i in which])
        own = columns if len(which) == len(curves) else columns[uploaded(which, out)]
        curve_values_(out, *(uploaded(part, out) for part in tables), own)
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

    def indicators(self) -> Curve:
        """Of a discrete column's levels. The first function is the line."""
        return orthonormal([self], [np.vstack([self.knots, np.eye(len(self.knots))])])[0]


def _stacked(arrays: Sequence[Array]) -> Array:
    """Made as long as the longest, by their last values."""
    places = np.arange(max(own.shape[-1] for own in arrays))
    return np.stack([own.take(places, -1, mode="clip") for own in arrays])


def _shares(marginals: Sequence[Marginal]) -> Array:
    shares, sizes = (
        _stacked([own.shares for own in marginals]),
        [len(own.shares) for own in marginals],
    )
    return np.asarray(shares * (np.arange(shares.shape[1]) < np.array(sizes)[:, None]))


def orthonormal(marginals: Sequence[Marginal], functions: Sequence[Array]) -> list[Curve]:
    """Equally many for each column: centred, and in turn; less any that the earlier ones span."""
    shares, given = _shares(marginals), _stacked(functions)
    basis = np.ones((len(given), given.shape[1] + 1, given.shape[2]))
    for count, function in enumerate(given.swapaxes(0, 1), 1):
        parts = basis[:, :count] @ (function * shares)[..., None]
        novel = function - (parts * basis[:, :count]).sum(1)
        variance = (novel**2 * shares).sum(-1)
        kept = variance > _LEAST_NOVEL_SHARE * (function**2 * shares).sum(-1)
        basis[:, count] = novel * (kept / np.sqrt(variance + ~kept))[:, None]
    return [
        Curve(marginal.knots, own[own.any(1), : len(marginal.knots)])
        for marginal, own in zip(marginals, basis[:, 1:], strict=True)
    ]


def splines(marginals: Sequence[Marginal], size: int, warps: Sequence[Array]) -> list[Curve]:
    """Natural cubic spline bases in the warped values, which are their first functions."""
    x = _stacked([own.standardised(warp) for own, warp in zip(marginals, warps, strict=True)])
    # Beyond these quantiles too few rows are left to bend a curve.
    below = _shares(marginals).cumsum(-1)
    places = (below[:, None] < np.linspace(0.025, 0.975, size + 1)[:, None]).sum(-1)
    joints = np.take_along_axis(x, places.clip(max=x.shape[1] - 1), 1)[..., None]
    excess, spans = np.maximum(x[:, None] - joints, 0), joints[:, -1:] - joints[:, :-1]
    cubes = excess * excess * excess
    bends = (cubes[:, :-1] - cubes[:, -1:]) / np.where(spans > 0, spans, 1)
    # Where joints coincide, a bend repeats another or is zero, and is dropped.
    last = np.take_along_axis(bends, ((spans > 0).sum(1, keepdims=True) - 1).clip(min=0), 1)
    return orthonormal(marginals, list(np.hstack([x[:, None], (bends - last) * (spans > 0)])))


def spline_size(rows: float) -> int:
    """Bias and variance balance near the fourth root; more than eight seldom pay their penalty."""
    return min(max(round(rows**0.25), 3), 8)


def marginals(columns: Tensor, discrete: Collection[int] = ()) -> list[Marginal]:
    """Of standardised (variables, rows). Every value of a `discrete` one is a knot."""
    rows = columns.shape[1]
    ranked = sorted_values(columns)
    reach = -special.ndtri(0.5 / rows)
    places = (special.ndtr(np.linspace(-reach, reach, KNOTS)) * rows).astype(int).clip(max=rows - 1)
    knots = ranked[:, uploaded(places, ranked)]
    for variable in discrete:
        levels = ranked[variable].unique_consecutive()
        knots[variable] = torch.cat([levels, levels[-1:].expand(KNOTS - len(levels))])
    below, through = (torch.searchsorted(ranked, knots, right=side) for side in (False, True))
    found = []
    for values, low, high in torch.stack([knots, below, through], 1).cpu().numpy():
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
