"""The HSIC test of residuals, in linear time.

It differs from the test of two plain samples in three ways. Its features are insensitive to the
error of the fit, its tail allows for rare values, and it can overlook a slight misfit.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from torchlingam.independence.bandwidth import (
    rule_of_thumb,
    sample_bandwidth,
    spread_ranks,
    spread_sample,
)
from torchlingam.independence.features import Features, fourier_factor, paired_statistics
from torchlingam.independence.gamma import HsicStatistic
from torchlingam.independence.kernel_cca import KernelCCA
from torchlingam.independence.sensitivity import desensitise_, mean_slopes
from torchlingam.independence.tails import bonferroni, jump_size, poisson_square
from torchlingam.ops import residual_features as fused
from torchlingam.ops.blocks import block_size
from torchlingam.ops.gram_factor import gram_factor
from torchlingam.ops.order_statistics import sorted_values

MAX_RANK = 32
_TOLERANCE = 1e-3
_JOINT_FREQUENCIES = 24

# Values are drawn in smoothly to this many bandwidths from the median. That cannot make or break
# independence, and it bounds the rank whatever the tails.
_REACH = 8.0

# Noise that is mostly near zero gets so narrow a median bandwidth that a fit's error is no longer
# small beside it. The floor is this share of E r^2 / E |r|, the size of the values that are not
# near zero. At 0.2, noise that is 90% zero raises false alarms; at 0.5, hidden causes are missed.
_LEAST_WIDTH = 0.3

# No regression is perfect. Dependence that would take this many rows to double the statistic is
# put down to misfit.
_MISFIT_ROWS = 20_000


class Dependence(NamedTuple):
    """HSIC statistics, with the shapes of their null laws."""

    statistic: Tensor
    null_mean: Tensor
    null_variance: Tensor
    null_skewness: Tensor
    jump: Tensor  # see torchlingam.independence.tails

    @classmethod
    def crossed(cls, first: Features, *others: Features) -> "Dependence":
        """Of every member with every one of the others': (members, others' members)."""
        statistic = torch.cat([first.crossed_with(own) for own in others], 1)
        summary = torch.cat([own.summary for own in others])
        return cls.of(statistic, first.summary[:, None], summary, first.rows)

    @classmethod
    def of(cls, statistic: Tensor, first: Tensor, second: Tensor, rows: int) -> "Dependence":
        """Each side's `Features.summary` broadcasts against the statistic."""
        found = HsicStatistic.of(statistic, first, second, rows)
        # The null law is a weighted sum of chi-squares, whose weights are the spectra's products.
        skewness = math.sqrt(8) * first[..., 3] * second[..., 3]
        return cls(*found, skewness, jump_size(first[..., 4], second[..., 4], rows))

    def gamma_log_p(self, allowance: Tensor | float) -> Tensor:
        return HsicStatistic(*self[:3]).log_p(allowance, self.null_skewness)

    def log_p(self, allowance: Tensor | float = 0.0) -> Tensor:
        """As `HsicStatistic.log_p`, with a tail that allows for rare values."""
        return -poisson_square(-2 * self.gamma_log_p(allowance).clamp(max=0), self.jump) / 2


def standardised(values: Tensor) -> Tensor:
    """Along the last axis, at any scale. A constant becomes zero."""
    values = values / values.abs().amax(-1, keepdim=True).clamp(min=1e-300)
    spread, mean = torch.std_mean(values, -1, correction=0, keepdim=True)
    return values.sub_(mean).div_(spread.clamp(min=1e-300))


def kernel_points(columns: Tensor, least_width: float = 0.0) -> Tensor:
    """(members, rows) in bandwidths from each median, as float32."""
    median, width = _median_and_bandwidth(columns, "mdbs")
    return _soft_clipped(columns - median, width.clamp(min=least_width))


def single_features(points: Tensor) -> Features:
    """One member for each row of `kernel_points`."""
    return Features.of(gram_factor(points[:, None], MAX_RANK, _TOLERANCE)[0])


def joint_features(points: Tensor) -> Features:
    """One member for all rows of `kernel_points` together."""
    return Features.of(fourier_factor(points / math.sqrt(len(points)), _JOINT_FREQUENCIES))


def residual_features(residuals: Tensor, rule: str = "mdbs") -> Features:
    """One member for each row of standardised residuals."""
    if rule == "mdbs" and residuals.is_cpu and residuals.shape[1] <= fused.MOST_ROWS:
        quantiles = sorted_values(residuals)[:, spread_ranks(residuals)]
        return Features(*fused.on_cpu(residuals, quantiles, MAX_RANK, _TOLERANCE))
    return residual_features_in_torch(residuals, rule)


def residual_features_in_torch(residuals: Tensor, rule: str) -> Features:
    median, width = _median_and_bandwidth(residuals, rule)
    deviations = residuals - median
    if rule == "mdbs":
        mean_size = deviations.abs().mean(-1, keepdim=True).clamp(min=1e-300)
        width = width.maximum(_LEAST_WIDTH * (1 + median.square()) / mean_size)
    points = _soft_clipped(deviations, width)
    factor = gram_factor(points[:, None], MAX_RANK, _TOLERANCE)[0]
    slopes = mean_slopes(factor, points, (1 - (points / _REACH).square()) / width.float())
    factor -= factor.mean(-1, keepdim=True)
    return Features.of(desensitise_(factor, slopes, residuals.float()))


def _median_and_bandwidth(columns: Tensor, rule: str) -> tuple[Tensor, Tensor]:
    sample = spread_sample(columns[:, None])
    median = sample[..., (sample.shape[-1] - 1) // 2] / 2 + sample[..., sample.shape[-1] // 2] / 2
    width = sample_bandwidth(sample) if rule == "mdbs" else rule_of_thumb(columns, sample, rule)
    return median, width[:, None]


def _soft_clipped(deviations: Tensor, width: Tensor) -> Tensor:
    """Overwrites `deviations`."""
    return deviations.div_(_REACH * width).float().tanh_().mul_(_REACH)


def misfit_allowance(found: Dependence, rows: int) -> Tensor:
    return (found.null_mean * (rows / _MISFIT_ROWS)).clamp(min=0).sqrt()


def pair_blocks(pairs: Tensor, rows: int) -> list[Tensor]:
    """(count, 2) indices in blocks of (2, some), whose features can be gathered at once."""
    size = block_size(pairs.device, MAX_RANK * rows, on_cpu=MAX_RANK << 18)
    return [block.T for block in pairs.split(size)]


def pair_dependence(residuals: Tensor, pairs: Tensor, rule: str = "mdbs") -> Dependence:
    """For (count, 2) indices of standardised `residuals`."""
    features = residual_features(residuals, rule)
    blocks, factor = pair_blocks(pairs, features.rows), features.factor
    statistic = torch.cat([paired_statistics(factor[i], factor[j]) for i, j in blocks])
    first, second = features.summary[pairs.T]
    return Dependence.of(statistic, first, second, features.rows)


@torch.inference_mode()
def pair_log_p(values: Tensor, pairs: Tensor) -> Tensor:
    """That each pair of rows of `values` is independent, but for a slight misfit."""
    found = pair_dependence(standardised(values), pairs)
    return found.log_p(misfit_allowance(found, values.shape[1]))


def pair_f_correlation(residuals: Tensor, pairs: Tensor) -> Tensor:
    """For (count, 2) indices of standardised `residuals`."""
    kernels, blocks = KernelCCA.of(residuals), pair_blocks(pairs, residuals.shape[1])
    return torch.cat([kernels[i].f_correlation(kernels[j]) for i, j in blocks])


class Covariates:
    """Variables to test residuals against: each alone, then all together if there are several.

    One kernel over many variables would be nearly blind to dependence on a single one of them.
    """

    def __init__(self, points: Tensor, singles: Features | None = None) -> None:
        self.points = points
        self.singles = single_features(points) if singles is None else singles
        self._joint: Features | None = None

    def subset(self, members: Sequence[int]) -> "Covariates":
        return Covariates(self.points[list(members)], self.singles[list(members)])

    @torch.inference_mode()  # most of the calls are tiny, and it makes them cheaper
    def dependence(self, residuals: Tensor, jointly: bool = True) -> Dependence:
        """Of (residuals, rows), as (residuals, covariates)."""
        if jointly and self._joint is None and len(self.points) > 1:
            self._joint = joint_features(self.points)
        groups = [self.singles, self._joint] if jointly and self._joint else [self.singles]
        size = block_size(residuals.device, MAX_RANK * residuals.shape[1], on_cpu=MAX_RANK << 19)
        blocks = [
            torch.stack(Dependence.crossed(residual_features(standardised(block)), *groups))
            for block in residuals.split(size)
        ]
        return Dependence(*torch.cat(blocks, 1))

    def fit_log_p(self, residual: Tensor) -> float:
        """That (1, rows) is independent of them all, but for a slight misfit."""
        found = self.dependence(residual)
        return float(bonferroni(found.log_p(misfit_allowance(found, residual.shape[1]))))
