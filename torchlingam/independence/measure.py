"""Independence of a linear model's residuals, by tests or by a threshold on the F-correlation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from torchlingam.independence.dependence import (
    pair_blocks,
    pair_dependence,
    pair_f_correlation,
    standardised,
)
from torchlingam.independence.fisher import fisher
from torchlingam.independence.smooth import Polynomials
from torchlingam.independence.tails import bonferroni


@dataclass(frozen=True)
class Measure:
    """A pair's score is its log p-value, or minus its F-correlation. Higher is more independent.

    The p-value combines HSIC with the smooth test, as `diagnose` does.
    """

    independence: str
    alpha: float
    ind_corr: float
    bandwidth: str = "mdbs"

    @property
    def threshold(self) -> float:
        if self.independence == "fcorr":
            return -self.ind_corr
        return math.log(self.alpha) if self.alpha > 0 else -math.inf

    def scores(self, values: Tensor, pairs: Tensor) -> Tensor:
        """`pairs` is (count, 2) numbers of rows of `values`: a residual, then an earlier one."""
        values = standardised(values)
        if self.independence == "fcorr":
            return -pair_f_correlation(values, pairs)
        hsic = pair_dependence(values, pairs, self.bandwidth).log_p()
        polynomials, blocks = Polynomials.of(values), pair_blocks(pairs, values.shape[1])
        smooth = torch.cat([polynomials[i].paired_log_p(polynomials[j]) for i, j in blocks])
        return bonferroni(torch.stack([hsic, smooth], -1))

    def over_groups(self, scores: Sequence[Tensor], rows: Sequence[int]) -> Tensor:
        """By Fisher's rule; or the mean correlation, as a small group's is large by chance."""
        if self.independence == "fcorr":
            shares = scores[0].new_tensor(rows) / sum(rows)
            return shares @ torch.stack(list(scores))
        return fisher(scores)

    def combined(self, scores: Tensor) -> Tensor:
        """Along the last axis: the least p-value, corrected; or the largest correlation.

        Fisher's combination would need independent tests, and these share a residual.
        """
        return scores.amin(-1) if self.independence == "fcorr" else bonferroni(scores)
