"""HSIC and its gradient, by the exact kernel or from low-rank factors, whichever is quicker.

Arguments are (members, columns, rows) in float64, scaled by their bandwidths. On a CPU the
choice of path looks at the data, so both functions are ops, which `torch.compile` does not look
into. On any other device it looks only at shapes, so that a training loop never waits.
"""

import functools
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from torchlingam.independence.features import Features, fourier_factor
from torchlingam.independence.gamma import HsicStatistic
from torchlingam.ops.blocks import block_size
from torchlingam.ops.gram import gram_gradient, gram_sums
from torchlingam.ops.gram_factor import gram_factor, padded_gram_factor
from torchlingam.ops.native import register

METHODS = ("auto", "exact", "low_rank")
EXACT_ROWS = 10_000
MAX_RANK = 256

_ALWAYS_EXACT_ROWS = 400
_TOLERANCE = 1e-7
# Past this many columns a factor of MAX_RANK is nowhere near the tolerance.
_FACTOR_COLUMNS = 2

Factors = tuple[Tensor, Tensor]


def _factor(points: Tensor, max_rank: int) -> Tensor | None:
    if points.shape[1] > _FACTOR_COLUMNS:
        return None
    factor, remainder = gram_factor(points, max_rank, _TOLERANCE)
    return factor if remainder <= _TOLERANCE else None


def _approximate_factor(points: Tensor) -> Tensor:
    if (factor := _factor(points, MAX_RANK)) is not None:
        return factor
    canonical = points[0, points[0].abs().mean(-1).argsort()]
    return fourier_factor(canonical, MAX_RANK // 2)


@functools.cache
def _frequencies(columns: int, pinned: bool) -> Tensor:
    """Those of `fourier_factor`. From pinned memory they reach a GPU with no wait."""
    generator = torch.Generator().manual_seed(0)
    shape = (MAX_RANK // 2, columns)
    waves = torch.randn(shape, generator=generator, dtype=torch.float64, device="cpu")
    return waves.pin_memory() if pinned else waves


def _padded_factors(points: Tensor) -> Tensor:
    """Each member's `_approximate_factor`. Both kinds are made, as choosing first would wait."""
    canonical = points.take_along_dim(points.abs().mean(-1, keepdim=True).argsort(1), 1)
    waves = _frequencies(points.shape[1], points.is_cuda).to(points.device, non_blocking=True)
    phases = waves @ canonical
    fourier = torch.cat([phases.cos(), phases.sin()], 1).div_(math.sqrt(len(waves)))
    if points.shape[1] > _FACTOR_COLUMNS:
        return fourier
    factor, remainders = padded_gram_factor(points, MAX_RANK, _TOLERANCE)
    return torch.where(remainders[:, None, None] <= _TOLERANCE, factor, fourier)


def _paths(x: Tensor, y: Tensor, method: str) -> Iterator[tuple[slice, Factors | None]]:
    """Members, with their factors, or with None where the exact kernel is to run."""
    rows = x.shape[-1]
    affordable = method == "auto" and rows <= EXACT_ROWS
    wide = max(x.shape[1], y.shape[1]) > _FACTOR_COLUMNS
    quicker = wide or rows <= _ALWAYS_EXACT_ROWS or not x.is_cpu
    if method == "exact" or (affordable and quicker) or not len(x):
        yield slice(None), None
        return
    if not x.is_cpu:
        step = block_size(x.device, MAX_RANK * rows)
        for members in (slice(start, start + step) for start in range(0, len(x), step)):
            yield members, (_padded_factors(x[members]), _padded_factors(y[members]))
        return
    for member in (slice(index, index + 1) for index in range(len(x))):
        if not affordable:
            yield member, (_approximate_factor(x[member]), _approximate_factor(y[member]))
            continue
        # Past this rank the exact kernel is the quicker.
        max_rank = 2 * math.isqrt(rows)
        first = _factor(x[member], max_rank)
        second = None if first is None else _factor(y[member], max_rank)
        yield member, None if first is None or second is None else (first, second)


def _exact_statistic(x: Tensor, y: Tensor) -> HsicStatistic:
    rows = x.shape[-1]
    row_sums, products = gram_sums(x, y)
    means = row_sums / rows
    mean = means.mean(-1, keepdim=True)
    shifts = means - mean
    # Centring takes each row's shift off twice, and the grand mean once.
    taken = 2 * rows * shifts @ shifts.mT + rows**2 * mean @ mean.mT
    diagonal = 1 - mean - 2 * shifts
    squares = products[:, 1:] - taken.diagonal(dim1=1, dim2=2)
    moments = torch.stack([diagonal.sum(-1), squares, diagonal.square().sum(-1)], -1)
    statistic = (products[:, 0] - taken[:, 0, 1]) / rows
    return HsicStatistic.of(statistic, moments[:, 0], moments[:, 1], rows)


def _statistic(x: Tensor, y: Tensor, method: str) -> Tensor:
    parts = []
    for members, factors in _paths(x, y, method):
        if factors is None:
            found = _exact_statistic(x[members], y[members])
        else:
            found = Features.of(factors[0]).paired_with(Features.of(factors[1]))
        parts.append(torch.stack(found, -1))
    # A constant argument leaves only rounding error.
    varies = (x.amax(-1) > x.amin(-1)).any(-1) & (y.amax(-1) > y.amin(-1)).any(-1)
    finite = (x.sum((1, 2)) + y.sum((1, 2))).isfinite()
    return torch.cat(parts).clamp(min=0).where(varies[:, None], 0).where(finite[:, None], math.nan)


def _factored_gradient(x: Tensor, first: Tensor, second: Tensor) -> Tensor:
    second -= second.mean(-1, keepdim=True)
    # (K * Lc) @ v, for v all ones and then each column of x.
    vectors = torch.cat([torch.ones_like(x[:, :1]), x], 1).split(1, 1)
    pulls = torch.stack([((first * v) @ second.mT @ second * first).sum(1) for v in vectors], 1)
    return pulls[:, 1:] - x * pulls[:, :1]


def _gradient(x: Tensor, y: Tensor, method: str) -> Tensor:
    rows = x.shape[-1]
    gradient = x.new_empty(x.shape)
    for members, factors in _paths(x, y, method):
        if factors is None:
            means = gram_sums(y[members], y[members, :0])[0][:, 0] / rows
            offsets = means - means.mean(-1, keepdim=True) / 2
            gradient[members] = gram_gradient(x[members], y[members], offsets)
        else:
            gradient[members] = _factored_gradient(x[members], *factors)
    return gradient.mul_(2 / rows)


# (members, 3): the statistic, then its null mean and variance.
hsic_statistic = register(
    "hsic_statistic(Tensor x, Tensor y, str method) -> Tensor",
    cpu=_statistic,
    elsewhere=_statistic,
    fake=lambda x, y, method: x.new_empty(x.shape[0], 3),
    by_member=True,
    waits=False,
)
# Of the statistic, with respect to x.
hsic_gradient = register(
    "hsic_gradient(Tensor x, Tensor y, str method) -> Tensor",
    cpu=_gradient,
    elsewhere=_gradient,
    fake=lambda x, y, method: x.new_empty(x.shape),
    by_member=True,
    waits=False,
)
