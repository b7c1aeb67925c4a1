"""The independence tests of the searches: in linear time, and proof against a slight misfit.

A residual is tested against each variable alone and against all of them together, and the least
p-value is corrected for their number. One kernel over many variables would be nearly blind to
dependence on a single one of them.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from torchlingam.independence.bandwidth import rule_of_thumb, sample_bandwidth, spread_sample
from torchlingam.independence.features import Features, fourier_factor
from torchlingam.independence.gamma import Evidence
from torchlingam.ops.gram_factor import gram_factor

MAX_RANK = 32
_TOLERANCE = 1e-3
_JOINT_FREQUENCIES = 24

# Values are drawn in smoothly to this many bandwidths from the median. That cannot make or break
# independence, and it bounds the rank whatever the tails.
_REACH = 8.0

# Noise that is mostly near zero gets so narrow a median bandwidth that the error in a fitted slope
# shows as dependence. This floor, in standard deviations, is about a Gaussian's own.
LEAST_WIDTH = 0.65

# No regression is perfect. Dependence that would take this many rows to double the statistic is
# put down to misfit.
_MISFIT_ROWS = 20_000

_ELEMENTS_AT_ONCE = 1 << 19


def bounded(columns: Tensor, rule: str = "mdbs", least_width: float = 0.0) -> Tensor:
    """(members, rows) in bandwidths from each median, as float32."""
    sample = spread_sample(columns[:, None])
    middle = sample[..., (sample.shape[-1] - 1) // 2] / 2 + sample[..., sample.shape[-1] // 2] / 2
    width = sample_bandwidth(sample) if rule == "mdbs" else rule_of_thumb(columns, sample, rule)
    width = width.clamp(min=least_width)
    scaled = (columns - middle).div_(_REACH * width[:, None])
    return scaled.float().tanh_().mul_(_REACH)


def single_features(points: Tensor) -> Features:
    """One member for each row of `bounded` points."""
    return Features.of(gram_factor(points[:, None], MAX_RANK, _TOLERANCE)[0])


def joint_features(points: Tensor) -> Features:
    """One member for all rows of `bounded` points together."""
    return Features.of(fourier_factor(points / math.sqrt(len(points)), _JOINT_FREQUENCIES))


def misfit_allowance(evidence: Evidence, rows: int) -> Tensor:
    return (evidence.null_mean * (rows / _MISFIT_ROWS)).clamp(min=0).sqrt()


def least_log_p(log_p: Tensor) -> Tensor:
    """Bonferroni's correction along the last axis. It is left above 0, so that it still ranks."""
    return log_p.amin(-1) + math.log(log_p.shape[-1])


def pair_log_p(values: Tensor, pairs: Tensor) -> Tensor:
    """For (count, 2) numbers of rows of `values`, the log p-value of each pair's independence."""
    features = single_features(bounded(values))
    parts = []
    for block in pairs.split(_ELEMENTS_AT_ONCE // (2 * features.rows) + 1):
        evidence = features[block[:, 0]].paired_with(features[block[:, 1]])
        parts.append(evidence.log_p(misfit_allowance(evidence, features.rows)))
    return torch.cat(parts)


class Witnesses:
    """Variables to test residuals against: each alone, then all together if there are several."""

    def __init__(self, points: Tensor, singles: Features | None = None) -> None:
        self.points = points
        self.singles = single_features(points) if singles is None else singles
        self._joint: Features | None = None

    def subset(self, members: Sequence[int]) -> "Witnesses":
        return Witnesses(self.points[list(members)], self.singles[list(members)])

    def evidence(self, residuals: Tensor, jointly: bool = True) -> Evidence:
        """Of (residuals, rows), as (residuals, witnesses)."""
        if jointly and self._joint is None and len(self.points) > 1:
            self._joint = joint_features(self.points)
        groups = [self.singles, self._joint] if jointly and self._joint else [self.singles]
        blocks = []
        for block in residuals.split(_ELEMENTS_AT_ONCE // residuals.shape[1] + 1):
            features = single_features(bounded(block))
            blocks.append(torch.cat([torch.stack(features.crossed_with(g)) for g in groups], -1))
        return Evidence(*torch.cat(blocks, 1))
