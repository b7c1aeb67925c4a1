"""Low-rank stand-ins for Gram matrices: made once for a variable, and used in every test of it."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from torchlingam.independence.gamma import HsicStatistic


@dataclass(frozen=True)
class Features:
    factor: Tensor  # (members, rank, rows), centred, so that factor.mT @ factor is doubly centred
    covariance: Tensor  # factor @ factor.mT, in float64
    # (members, 5): the moments of torchlingam.independence.gamma, the spectrum's skewness, and the
    # kurtosis of the rows.
    summary: Tensor

    @classmethod
    def of(cls, factor: Tensor) -> "Features":
        """Centres `factor` in place."""
        factor -= factor.mean(-1, keepdim=True)
        covariance = (factor @ factor.mT).double()
        diagonal = factor.new_zeros(factor.shape[::2])
        for feature in factor.unbind(1):
            diagonal.addcmul_(feature, feature)
        trace, square = covariance.diagonal(dim1=1, dim2=2).sum(-1), covariance.square().sum((1, 2))
        peaks = diagonal.square_().sum(-1).double()
        skewness = (covariance @ covariance * covariance).sum((1, 2)) / square**1.5
        kurtosis = (factor.shape[-1] * peaks / trace.square()).nan_to_num(0)
        return cls(factor, covariance, torch.stack([trace, square, peaks, skewness, kurtosis], -1))

    def __getitem__(self, members: Tensor | list[int] | slice) -> "Features":
        return Features(self.factor[members], self.covariance[members], self.summary[members])

    @property
    def rows(self) -> int:
        return self.factor.shape[-1]

    def paired_with(self, other: "Features") -> HsicStatistic:
        """The HSIC of each member and the other's member at the same place."""
        statistic = paired_statistics(self.factor, other.factor)
        return HsicStatistic.of(statistic, self.summary, other.summary, self.rows)

    def crossed_with(self, other: "Features") -> Tensor:
        """The HSIC of every member with every one of the other's: (members, other members)."""
        flat = self.factor.flatten(0, 1) @ other.factor.flatten(0, 1).T
        squares = flat.square_().view(*self.factor.shape[:2], *other.factor.shape[:2])
        return squares.sum((1, 3)).double() / self.rows


def paired_statistics(first: Tensor, second: Tensor) -> Tensor:
    return (first @ second.mT).double().square().sum((1, 2)) / first.shape[-1]


def fourier_factor(points: Tensor, frequencies: int) -> Tensor:
    """Random Fourier features of scaled (columns, rows), as a factor (1, 2 * frequencies, rows).

    They define a kernel of their own, so a test on them keeps its level. The frequencies are fixed.
    """
    generator = torch.Generator().manual_seed(0)
    waves = torch.randn(
        frequencies, len(points), generator=generator, dtype=torch.float64, device="cpu"
    )
    factor = points.new_empty(2 * frequencies, points.shape[1])
    torch.mm(waves.to(points), points, out=factor[frequencies:])
    torch.cos(factor[frequencies:], out=factor[:frequencies])
    factor[frequencies:].sin_()
    return factor.div_(math.sqrt(frequencies))[None]
