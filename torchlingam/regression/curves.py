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
    """A column's distribution; or if they are `stacked`, those of several."""

    knots: Array
    shares: Array  # of the rows, at and around each knot
    scores: Array  # the normal scores of the knots' mid-ranks

    @classmethod
    def stacked(cls, marginals: Sequence["Marginal"]) -> "Marginal":
        """Each is filled up to `KNOTS` with its last knot, which then has no share."""
        knots, shares, scores = map(filled_up, zip(*marginals, strict=True))
        sizes = np.array([[len(own.knots)] for own in marginals])
        return cls(knots, shares * (np.arange(KNOTS) < sizes), scores)

    def mean(self, values: Array) -> Array:
        return np.asarray(np.einsum("...k,...k->...", values, self.shares))

    def standardised(self, values: Array) -> Array:
        centred = values - self.mean(values)[..., None]
        return np.asarray(centred / np.sqrt(self.mean(centred**2))[..., None])

    def indicators(self) -> Curve:
        """Of a discrete column's levels. The first function is the line."""
        functions = np.vstack([self.knots, np.eye(len(self.knots))])
        return orthonormal(Marginal(*(part[None] for part in self)), functions[:, None])[0]


def filled_up(arrays: Sequence[Array]) -> Array:
    """To `KNOTS`, by their last values."""
    sizes = np.array([len(own) for own in arrays])[:, None]
    return np.concatenate(arrays)[sizes.cumsum(0) - (sizes - np.arange(KNOTS)).clip(min=1)]


def orthonormal(stacked: Marginal, functions: Array) -> list[Curve]:
    """(functions, columns, knots): centred, and in turn; less any that the earlier ones span."""
    basis = np.ones((len(functions) + 1, *stacked.knots.shape))
    for count, function in enumerate(functions, 1):
        parts = np.einsum("fck,ck->fc", basis[:count], function * stacked.shares)
        novel = function - np.einsum("fck,fc->ck", basis[:count], parts)
        variance = stacked.mean(novel**2)
        kept = variance > _LEAST_NOVEL_SHARE * stacked.mean(function**2)
        basis[count] = novel * (kept / np.sqrt(variance + ~kept))[:, None]
    sizes, used = np.count_nonzero(stacked.shares, 1).tolist(), np.abs(basis[1:]).max(-1).T > 0
    return [
        Curve(stacked.knots[column, :size], basis[1:, column, :size][used[column]])
        for column, size in enumerate(sizes)
    ]


def splines(stacked: Marginal, size: int, warps: Array) -> list[Curve]:
    """Natural cubic spline bases in the warped values, which are their first functions."""
    x = stacked.standardised(warps)
    # Beyond these quantiles too few rows are left to bend a curve.
    quantiles = np.linspace(0.025, 0.975, size + 1)[:, None, None]
    places = (stacked.shares.cumsum(-1) < quantiles).sum(-1)
    joints = np.take_along_axis(x[None], places.clip(max=KNOTS - 1)[..., None], -1)
    excess, spans = np.maximum(x - joints, 0), joints[-1] - joints[:-1]
    cubes = excess * excess * excess
    bends = (cubes[:-1] - cubes[-1]) / np.where(spans > 0, spans, 1)
    # Where joints coincide, a bend repeats another or is zero, and is dropped.
    last = np.take_along_axis(bends, ((spans > 0).sum(0, keepdims=True) - 1).clip(min=0), 0)
    return orthonormal(stacked, np.vstack([x[None], (bends - last) * (spans > 0)]))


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
    values, low, high = torch.stack([knots, below, through]).cpu().numpy()
    scores, found = special.ndtri((low + high) / 2 / rows), []
    for at, own in enumerate(np.diff(values, prepend=-np.inf) > _LEAST_GAP):
        if len(kept := own.nonzero()[0]) == 1:  # constant in these rows
            ends = values[at, 0] + np.arange(2)
            found.append(Marginal(ends, np.full(2, 0.5), np.array([-1.0, 1.0])))
            continue
        borders = np.concatenate([[0], (high[at, kept[:-1]] + low[at, kept[1:]]) / 2, [rows]])
        shares = (borders[1:] - borders[:-1]) / rows
        found.append(Marginal(values[at, kept], shares, scores[at, kept]))
    return found
