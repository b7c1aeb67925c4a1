"""Fixed cycles in series: lines that stand far above the spectrum around them."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchlingam.ops.order_statistics import median

# The spectrum's level is the median of this many neighbouring frequencies.
_BAND = 41
# Against that level a frequency's power is about exponential, so the highest of N is near log(N).
# The factor allows for the error in the level.
_LEAST_HEIGHT = 2.5
# With fewer turns than this, a cycle cannot be told from drift.
_LEAST_TURNS = 3
_MOST_CYCLES, _LEAST_ROWS_PER_CYCLE = 24, 40
_MOST_HARMONICS = 12
_MOST_STEPS_PER_ROW = 20


def harmonics(periods: Sequence[float]) -> list[float]:
    """The frequencies that make up a pattern of any shape with those periods."""
    return [k / p for p in periods for k in range(1, min(int(p / 2), _MOST_HARMONICS) + 1)]


def trend_and_season(steps: NDArray[np.int64], frequencies: Sequence[float]) -> NDArray[np.float64]:
    """Orthonormal (features, rows): a constant, a line, and a wave of any phase at each one."""
    time = steps - steps.mean()
    angles = 2 * np.pi * np.multiply.outer(frequencies, time)
    features = np.vstack([np.ones(len(time)), time / max(np.abs(time).max(), 1)])
    features = np.vstack([features, np.cos(angles), np.sin(angles)])
    sizes, mixes = np.linalg.eigh(features @ features.T)
    kept = sizes > 1e-9 * sizes[-1]  # a wave of period two has only one phase
    return np.asarray((mixes[:, kept] / np.sqrt(sizes[kept])).T @ features)


def without_trend_and_season_(
    columns: Tensor, steps: NDArray[np.int64], frequencies: Sequence[float]
) -> Tensor:
    basis = columns.new_tensor(trend_and_season(steps, frequencies))
    return columns.addmm_(columns @ basis.T, basis, alpha=-1)


def find_cycles(
    now: Tensor, last: Tensor, steps: NDArray[np.int64], known: Sequence[float]
) -> list[float]:
    """`known` and any further frequencies, in turns a step, from values and those a step before."""
    steps, found = steps - steps[0], list(known)
    span, rows = int(steps[-1]) + 1, len(steps)
    if not 2 * _BAND <= span <= _MOST_STEPS_PER_ROW * rows:
        return found
    places = torch.from_numpy(steps).to(now.device)
    least = _LEAST_HEIGHT * math.log(span * len(now))
    for _ in range(min(_MOST_CYCLES, rows // _LEAST_ROWS_PER_CYCLE)):
        innovations, past = without_trend_and_season_(torch.cat([now, last]), steps, found).chunk(2)
        slope = (innovations * past).sum(-1) / past.square().sum(-1).clamp(min=1e-300)
        innovations = innovations.addcmul_(past, slope[:, None], value=-1)
        spaced = innovations.new_zeros(len(innovations), span).index_copy_(1, places, innovations)
        height, level = _heights(spaced)
        tallest, peak = height.amax(0).max(0)
        if not tallest > least:
            break
        showing = height[:, peak] > least / 2
        scaled = innovations[showing] / level[showing, peak, None].sqrt()
        found.append(_sharpened(scaled, steps, int(peak) / span, 1 / span))
    return found


def _heights(spaced: Tensor) -> tuple[Tensor, Tensor]:
    power = torch.view_as_real(torch.fft.rfft(spaced)).square_()
    power = power[..., 0] + power[..., 1]
    count = power.shape[1]
    medians = median(power.unfold(1, _BAND, _BAND // 2)) / math.log(2)
    band = (torch.arange(count, device=power.device) - _BAND // 4) // (_BAND // 2)
    level = medians[:, band.clamp(0, medians.shape[1] - 1)].clamp(min=1e-300)
    height = power / level
    # The slope of a drifting series' spectrum is no line, so only a summit counts.
    height[:, 1:] *= power[:, 1:] > power[:, :-1]
    height[:, :_LEAST_TURNS] = 0
    return height, level


def _sharpened(
    innovations: Tensor, steps: NDArray[np.int64], frequency: float, reach: float
) -> float:
    for _ in range(5):
        tried = frequency + reach * np.linspace(-1, 1, 9)
        angles = innovations.new_tensor(2 * np.pi * np.multiply.outer(steps, tried))
        power = (innovations @ angles.cos()).square().sum(0) + (
            innovations @ angles.sin()
        ).square().sum(0)
        frequency, reach = float(tried[int(power.argmax())]), reach / 4
    return min(frequency, 1 - frequency)
