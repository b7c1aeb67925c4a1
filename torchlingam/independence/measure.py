"""Independence of single columns, by the HSIC test or by a threshold on the F-correlation."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from torchlingam.independence.canonical import Smoothers
from torchlingam.independence.dependence import LEAST_WIDTH, bounded, single_features
from torchlingam.independence.features import Features
from torchlingam.independence.gamma import log_gamma_tail

_ELEMENTS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Measure:
    """A pair's score is its log p-value, or minus its F-correlation. Higher is more independent."""

    independence: str
    alpha: float
    ind_corr: float
    bandwidth: str = "mdbs"

    @property
    def threshold(self) -> float:
        if self.independence == "fcorr":
            return -self.ind_corr
        return math.log(self.alpha) if self.alpha > 0 else -math.inf

    def prepare(self, values: Tensor) -> Features | Smoothers:
        values = (values - values.mean(-1, keepdim=True)) / values.std(
            -1, correction=0, keepdim=True
        )
        if self.independence == "fcorr":
            return Smoothers.of(values)
        return single_features(
            bounded(values, self.bandwidth, LEAST_WIDTH * (self.bandwidth == "mdbs"))
        )

    def scores(self, prepared: Features | Smoothers, pairs: Tensor) -> Tensor:
        rows = (prepared.features if isinstance(prepared, Smoothers) else prepared).rows
        return torch.cat(
            [_scores(prepared, block) for block in pairs.split(_ELEMENTS_AT_ONCE // rows + 1)]
        )

    def combined(self, scores: Tensor) -> Tensor:
        """Along the last axis: Fisher's combination of the p-values, or the largest correlation."""
        if self.independence == "fcorr":
            return scores.amin(-1)
        return log_gamma_tail(scores.new_tensor(scores.shape[-1]), -scores.sum(-1))


def _scores(prepared: Features | Smoothers, pairs: Tensor) -> Tensor:
    first, second = pairs.T
    if isinstance(prepared, Smoothers):
        return -prepared[first].f_correlation(prepared[second])
    return prepared[first].paired_with(prepared[second]).log_p()
