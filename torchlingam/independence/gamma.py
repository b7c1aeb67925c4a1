"""The HSIC statistic against a gamma law with its exact mean and variance over all permutations.

The statistic is sum(Kc * Lc) / rows, for doubly centred Gram matrices. Its null law needs three
`moments` of each: the trace, the sum of squares and the sum of squares on the diagonal.
"""

from typing import NamedTuple

import torch
from torch import Tensor

_UNDERFLOW = 1e-200


class HsicStatistic(NamedTuple):
    statistic: Tensor
    null_mean: Tensor
    null_variance: Tensor

    @classmethod
    def of(
        cls, statistic: Tensor, x_moments: Tensor, y_moments: Tensor, rows: int
    ) -> "HsicStatistic":
        """The moments lead the last axis, and broadcast (Kazi-Aoual et al., 1995)."""
        n = float(rows)

        def parts(moments: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            trace, square, diagonal = moments.unbind(-1)[:3]
            spread = (n - 1) * square - trace**2
            return trace, spread, n * (n + 1) * diagonal - (n - 1) * (trace**2 + 2 * square)

        traces, spreads, peaks = map(torch.mul, parts(x_moments), parts(y_moments))
        variance = (2 * spreads / (n - 1) + peaks / (n * (n - 3))) / ((n + 1) * (n - 1) * (n - 2))
        return cls(statistic, traces / (n * (n - 1)), variance / n**2)

    def log_p(self, allowance: Tensor | float = 0.0, skew: Tensor | None = None) -> Tensor:
        """The log p-value of a dependence no stronger than `allowance`, a root statistic.

        The root statistic is a norm, so what the allowance leaves of it is bounded by the noise.
        The gamma law's far tail is too light; given the null's `skew`, it is shifted to match.
        """
        excess = (self.statistic.clamp(min=0).sqrt() - allowance).clamp(min=0).square()
        shape = self.null_mean**2 / self.null_variance if skew is None else 4 / skew**2
        value = shape + (excess - self.null_mean) * (shape / self.null_variance).sqrt()
        varies = (self.null_mean > 0) & (self.null_variance > 0)
        return log_gamma_tail(shape, value.clamp(min=0)).where(varies, 0)


def log_gamma_tail(shape: Tensor, value: Tensor) -> Tensor:
    """log P(Gamma(shape) > value), however small."""
    tail = torch.special.gammaincc(shape, value)
    # Legendre's continued fraction, which converges at once this far out.
    fraction = value + 5 - shape
    for k in (2, 1):
        fraction = value + 2 * k - 1 - shape - k * (k - shape) / fraction
    far = shape * value.log() - value - shape.lgamma() - fraction.log()
    return torch.where(tail > _UNDERFLOW, tail.log(), far)
