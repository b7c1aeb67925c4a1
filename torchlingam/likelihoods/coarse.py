"""A column that is known only to within intervals: counts, floors, ceilings and heaps.

Each residual is drawn within its interval from a logistic law, at a fixed quantile. The flexible
loss of the draws, plus their mean log density, bounds the loss of the intervals (Neal and Hinton,
1998). csrc/cpu/search/coarse_loss.cpp has the same steps and constants.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from torchlingam.edges import Array
from torchlingam.likelihoods.additive import Regression
from torchlingam.likelihoods.base import Batch, Node
from torchlingam.likelihoods.flexible import Flexible, LocationScale
from torchlingam.likelihoods.mechanisms import LogDensity, seeded_uniform
from torchlingam.likelihoods.sample import even_noise
from torchlingam.ops.order_statistics import sorted_values
from torchlingam.regression.curves import Curve, evaluate

# Censoring flattens the least-squares slope, and each step restores most of what is left of that.
_STEPS, _OVERRELAXATION = 4, 1.5
# In the law's scales. Past the first, chances round to 0 or 1. The second only guards a quotient.
_REACH, _LEAST_WIDTH = 12.0, 1e-6
_SCALE_PER_DEVIATION = 1 / math.log(4)

# A value is a heap if it fills this share of the rows, or this many times more than its neighbours.
LEAST_HEAP_SHARE, _PEAK_RATIO, _LEAST_ROWS = 0.02, 4, 5
# With less in its heaps, a column is as good as continuous.
_LEAST_HEAPED_SHARE, _MANY_HEAPS = 0.05, 4
# In standard deviations: how far past a floor or a ceiling the finer value may lie.
_CENSORED_REACH = 8.0
# And the reach of an exact value, which must be the same in every regression.
_EXACT_REACH = 1e-3
_GLANCE_ROWS = 256

_OPEN = -torch.inf, torch.inf


class Coarsened(LocationScale):
    """The finer value is cut off at a floor or a ceiling, moved to a heap, or rounded.

    `heaps` has three rows: their values, and the ends of what each stands for. `step` is 1 for
    whole numbers, and otherwise 0. `noise_scale` is that of a logistic law like the noise's.
    """

    heaps: Tensor
    step: Tensor
    noise_scale: Tensor

    def __init__(
        self,
        parents: Sequence[int],
        heaps: Tensor,
        step: Tensor,
        noise_scale: Tensor,
        **rest: Tensor,
    ) -> None:
        super().__init__(parents, **rest)
        for name, value in (("heaps", heaps), ("step", step), ("noise_scale", noise_scale)):
            self.register_buffer(name, value)

    def _heap_of(self, value: Tensor) -> tuple[Tensor, Tensor]:
        """The last heap that starts below each value, and whether it reaches that far."""
        place = (torch.bucketize(value.detach(), self.heaps[1], right=True) - 1).clamp(min=0)
        heap = self.heaps[:, place]
        return heap, (heap[1] <= value) & (value <= heap[2])

    def forward(self, parents: Tensor, noise: Tensor) -> Tensor:
        """The gradient is that of the finer value, and none past a floor or a ceiling."""
        fine = super().forward(parents, noise)
        heap, inside = self._heap_of(fine)
        past = inside & torch.where(fine < heap[0], heap[1], heap[2]).isinf()
        coarse = heap[0].where(inside, fine.round().where(self.step > 0, fine))
        return coarse.detach() + (fine - fine.detach()) * ~past

    def _drawn(
        self, value: Tensor, mean: Tensor, scale: Tensor, within: Tensor | float
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The noise at a quantile of what the value leaves open, its log density there, and
        whether anything is left open."""
        heap, inside = self._heap_of(value)
        ends = heap[1:].where(inside, torch.stack([value - self.step / 2, value + self.step / 2]))
        values = torch.cat([value[None], ends.where(ends.isfinite(), value)])
        noises = self._noise(values, mean, scale)
        noise = noises[0]
        below, above = (noises[1:] - noise).abs().masked_fill(ends.isinf(), 1e30)
        moves, log_density = drawn_within(noise, below, above, within, self.noise_scale)
        return noise + moves * (ends[0] < ends[1]), log_density, inside | (self.step != 0)

    def inverse(self, parents: Tensor, value: Tensor) -> Tensor:
        return self.drawn_noise(parents, value, 0.5)

    def drawn_noise(self, parents: Tensor, value: Tensor, within: Tensor | float) -> Tensor:
        return self._drawn(value, *self._location_and_scale(parents), within)[0]

    def log_prob(self, parents: Tensor, value: Tensor, of_noise: LogDensity) -> Tensor:
        """A chance for a heap or a whole number, and a density for any other value."""
        mean, scale = self._location_and_scale(parents)
        noise, drawn, is_open = self._drawn(value, mean, scale, 0.5)
        density = of_noise(noise)
        return (
            (density - drawn).clamp(max=0).where(is_open, density + self._log_slope(value, scale))
        )

    def counterfactual(
        self, parents: Tensor, value: Tensor, new_parents: Tensor, generator: torch.Generator | None
    ) -> Tensor:
        noise = self.drawn_noise(parents, value, seeded_uniform(value, self.parents, generator))
        new = self.forward(new_parents, noise)
        new = new.where(self._heap_of(new)[1], value + (new - self.forward(parents, noise)))
        # A row that was not rounded to the heap beside it is not rounded afterwards.
        heap, inside = self._heap_of(value)
        own = LocationScale.inverse(self, parents, value)
        change = super().forward(new_parents, own) - super().forward(parents, own)
        change = change + (change.round() - change).detach() * self.step
        ends = self.heaps[1:, [0, -1]].diagonal()
        floor, ceiling = self.heaps[0, [0, -1]].where(ends.isinf(), ends.new_tensor(_OPEN))
        exact = inside & ~torch.isclose(value, heap[0], 1e-6, 0)
        return (value + change).clamp(floor, ceiling).where(exact, new)


class Heaps(NamedTuple):
    """Rising. One at either end of its column is a floor or a ceiling, and is unbounded there."""

    values: Array
    low: Array
    high: Array


def find_heaps(column: Array, copies: int = 1) -> Heaps | None:
    """With gaps, the column is there in several `copies`."""
    distinct, counts = np.unique(column, return_counts=True)
    beside = np.maximum(np.append(0, counts[:-1]), np.append(counts[1:], 0)).clip(min=copies)
    common = counts >= np.minimum(LEAST_HEAP_SHARE * len(column), _PEAK_RATIO * beside)
    places = np.flatnonzero(common & (counts >= _LEAST_ROWS * copies))
    if len(distinct) < 2 or counts[places].sum() < _LEAST_HEAPED_SHARE * len(column):
        return None
    values, sizes, gaps = distinct[places], counts[places], np.diff(distinct)
    reach = np.stack([np.append(np.inf, gaps), np.append(gaps, np.inf)])[:, places] / 2
    # Many peaks, or two heaps that outweigh the exact values between them, show rounding. The
    # commonest of plain whole numbers are neither, and stand only for themselves.
    between = counts.cumsum()[places[1:] - 1] - counts.cumsum()[places[:-1]]
    outweigh = sizes[:-1] + sizes[1:] > _PEAK_RATIO * between / 2
    peaks = sizes >= _PEAK_RATIO / 2 * beside[places]
    both = peaks[:-1] & peaks[1:]
    halves = np.diff(values) / 2 * (outweigh | (both & (both.sum() + 1 >= _MANY_HEAPS)))
    rounded = np.stack([np.append(0, halves), np.append(halves, 0)])
    rounded = np.where(rounded > 0, rounded, rounded[::-1]) * np.isfinite(reach).all(0)
    borders = np.minimum(
        rounded, np.stack([np.diff(values, prepend=-np.inf), np.diff(values, append=np.inf)]) / 2
    )
    below, above = np.maximum(reach, borders)
    return Heaps(values, values - below, values + above)


@dataclass(frozen=True)
class Coarse(Flexible):
    heaps: Heaps

    mechanism, saved_as = Coarsened, "coarsened"
    told = "as counts, or as heaped or cut off"

    @classmethod
    def recognised(cls, columns: Tensor, taken: Collection[int], copies: int) -> dict[int, Self]:
        first = sorted_values(columns[:, :_GLANCE_ROWS])
        tied = (first[:, 2:] == first[:, :-2]).any(-1).nonzero()[:, 0].tolist()
        found = {v: find_heaps(columns[v].cpu().numpy(), copies) for v in tied if v not in taken}
        return {variable: cls(heaps) for variable, heaps in found.items() if heaps}

    def features(self, column: Tensor, basis: Curve, target: Tensor, seed: int) -> Tensor:
        """How far each row's interval reaches below and above, and the quantile of its draw."""
        values = column.new_tensor(self.heaps.values)
        place = torch.bucketize(column, values).clamp(max=len(values) - 1)
        ends = column.new_tensor(np.stack([self.heaps.low, self.heaps.high]))
        warped = evaluate([basis.first()] * 2, ends.nan_to_num(0, 0, 0))
        reach = (warped[:, place] - target) * column.new_tensor([[-1], [1]])
        reach = reach.masked_fill(ends.isinf()[:, place], _CENSORED_REACH)
        reach = (reach * (values[place] == column)).clamp(min=_EXACT_REACH)
        return torch.cat([reach, even_noise(len(column), column, seed)[None]])

    @classmethod
    def _exact_residuals(cls, batch: Batch, residuals: Tensor) -> tuple[Tensor, Tensor]:
        targets = batch.take(batch.data.layout().target[batch.jobs.children])
        drawn = completed(residuals, targets, batch.own(3))
        return drawn.residuals, drawn.log_density.mean(-1)

    def _exact_regression(self, node: Node, regression: Regression) -> Regression:
        column, observed = node.rows([node.variable])[0], regression.target
        intervals = self.features(column, node.basis, observed, 1)[:, None]
        for _ in range(2 * node.features.warped):  # the second frees each slope from one stretch
            fitted = regression.target - regression.solved().residuals[0]
            drawn = completed((observed - fitted)[None], observed[None], intervals)
            target = fitted + drawn.stretch * (fitted - fitted.mean()) + drawn.residuals
            regression = regression._replace(target=target[0])
        return regression

    def _own_tensors(self, node: Node, noise: Tensor) -> dict[str, Tensor]:
        sample, child = node.features.sample, node.variable
        seen = sample.rows_of(child) if sample.seen is None else sample.seen[child]
        values = node.in_units(sample.columns[child, seen].cpu().numpy(), child)
        table = node.in_units(np.stack(self.heaps), child)
        # Standardising has cost the values their last digits.
        table[0] = table[0].round(11 - int(np.log10(np.abs(values).max())))
        table[1:] += 1e-9 * np.ptp(values)  # a value midway between two heaps is the lower's
        whole = np.allclose(values, values.round(), 0, 1e-9 * np.abs(values).max())
        return {
            "heaps": torch.from_numpy(table),
            "step": torch.from_numpy(np.array(float(whole))),
            "noise_scale": logistic_scale(noise)[0].cpu(),
        }


class Completed(NamedTuple):
    residuals: Tensor  # (jobs, rows)
    log_density: Tensor  # of each draw
    stretch: Tensor  # (jobs, 1): the share by which the fitted values have grown


def logistic_scale(residuals: Tensor) -> Tensor:
    deviations = (residuals - residuals.mean(-1, keepdim=True)).abs()
    return _SCALE_PER_DEVIATION * deviations.mean(-1, keepdim=True) + 1e-12


def drawn_within(
    residuals: Tensor, below: Tensor, above: Tensor, quantiles: Tensor | float, scale: Tensor
) -> tuple[Tensor, Tensor]:
    """How far each centred residual moves, and the log density of where it lands."""
    middle = (residuals / scale).clamp(-_REACH, _REACH)
    low = (middle - (below / scale).clamp(_LEAST_WIDTH, 2 * _REACH)).sigmoid()
    mass = (middle + (above / scale).clamp(_LEAST_WIDTH, 2 * _REACH)).sigmoid() - low
    chance = low + quantiles * mass
    return scale * (chance.logit() - middle), (chance * (1 - chance) / (mass * scale)).log()


def completed(residuals: Tensor, targets: Tensor, intervals: Tensor) -> Completed:
    """`intervals` is (3, jobs, rows): how far each reaches below and above, and its quantile."""
    (below, above, quantiles), fitted = intervals, targets - residuals
    fitted = fitted - fitted.mean(-1, keepdim=True)
    size = fitted.square().sum(-1, keepdim=True) + 1e-12
    drawn, stretch = residuals, torch.zeros_like(size)
    for step in range(_STEPS):
        change = _OVERRELAXATION * (step > 0) * (drawn * fitted).sum(-1, keepdim=True) / size
        stretch, drawn = stretch + change, drawn - change * fitted
        centred = residuals - stretch * fitted - drawn.mean(-1, keepdim=True)
        moves, log_density = drawn_within(centred, below, above, quantiles, logistic_scale(drawn))
        drawn = residuals - stretch * fitted + moves
    return Completed(drawn, log_density, stretch)
