"""Kernel canonical correlations (Bach and Jordan, 2002) of standardised columns."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchlingam.independence.features import Features
from torchlingam.ops.gram_factor import gram_factor

MAX_RANK = 128
# What the factor leaves out is then under a tenth of the least ridge, which would damp it anyway.
_TOLERANCE = 1e-4


@dataclass(frozen=True)
class KernelCCA:
    """Each column's regularised projection Kc (Kc + cI)^-1, through its Gram factor."""

    features: Features
    whitening: Tensor  # (members, rank, rank)

    @classmethod
    def of(cls, columns: Tensor) -> "KernelCCA":
        rows = columns.shape[-1]
        # Bach and Jordan's settings, as in lingam: more rows can bear a finer kernel.
        ridge, bandwidth = (0.02, 1.0) if rows <= 1000 else (0.002, 0.5)
        factor, _ = gram_factor((columns / bandwidth).float()[:, None], MAX_RANK, _TOLERANCE)
        features = Features.of(factor)
        values, vectors = torch.linalg.eigh(features.covariance)
        values = values.clamp(min=0)
        return cls(features, vectors * (values.sqrt() / (values + rows * ridge / 2))[:, None])

    def __getitem__(self, members: Tensor | list[int] | slice) -> "KernelCCA":
        return KernelCCA(self.features[members], self.whitening[members])

    def _coupling(self, other: "KernelCCA") -> Tensor:
        products = (self.features.factor @ other.features.factor.mT).double()
        return self.whitening.mT @ products @ other.whitening

    def f_correlation(self, other: "KernelCCA") -> Tensor:
        """The largest canonical correlation of members at the same place."""
        largest: Tensor = torch.linalg.matrix_norm(self._coupling(other), 2)
        return largest

    def mutual_information(self, other: "KernelCCA") -> Tensor:
        """The kernel generalised variance: -sum(log(1 - correlation^2)) / 2."""
        coupling = self._coupling(other)
        identity = torch.eye(coupling.shape[1], dtype=coupling.dtype, device=coupling.device)
        return -(identity - coupling @ coupling.mT).logdet() / 2
