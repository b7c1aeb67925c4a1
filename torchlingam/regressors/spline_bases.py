"""Every variable's spline basis and all their cross-products, made once for a table."""

import torch
from torch import Tensor

from torchlingam.ops.blocks import block_size
from torchlingam.regressors import bsplines

_UNSEEN_SHARE = 1e-9


def basis_size(rows: int) -> int:
    """More rows show finer misfit, so they get more functions: 13 at 300 rows, 40 from 24,000."""
    return min(max(round(3.2 * rows**0.25), 5), 40)


class Bases:
    """Each basis is centred and orthonormal over the rows, and runs from smoothest to roughest
    (Demmler and Reinsch). Its first function is the straight line.

    Attributes
    ----------
    gram : (variables * width, variables * width), the mean products of the functions
    projections : (variables, variables * width), their mean products with each variable
    penalties : (variables, width), each function's roughness
    """

    def __init__(self, columns: Tensor) -> None:
        variables, rows = columns.shape
        size = basis_size(rows)
        self.width = size - 1
        self.knots = bsplines.place_knots(columns, size)
        self.blocks = []
        gram = columns.new_zeros(variables * size, variables * size)
        projections = columns.new_zeros(variables, variables * size)
        self._means = columns.new_zeros(variables * size)
        for block in columns.split(block_size(columns.device, len(gram)) + 255, 1):
            self.blocks.append(bsplines.evaluate(self.knots, block))
            dense = block.new_zeros(block.shape[1], len(gram)).scatter_(1, *self.blocks[-1])
            gram.addmm_(dense.T, dense, alpha=1 / rows)
            projections.addmm_(block, dense, alpha=1 / rows)
            self._means += dense.sum(0) / rows
        gram = gram.addr_(self._means, self._means, alpha=-1).view(variables, size, variables, size)

        blocks = gram.diagonal(dim1=0, dim2=2).permute(2, 0, 1)
        self._transform, self.penalties = _orthonormalise(blocks, bsplines.roughness(self.knots))
        gram = torch.einsum("iajb,jbl->iajl", gram, self._transform)
        self.gram = (self._transform.mT @ gram.flatten(2)).flatten(0, 1)
        projections = projections.view(variables, variables, size)
        self.projections = torch.einsum("tjb,jbl->tjl", projections, self._transform).flatten(1)

    def bspline_coefficients(self, coefficients: Tensor) -> Tensor:
        """From (fits, variables * width) to (fits, variables, size), each term with zero mean."""
        variables = len(self.knots)
        raw = torch.einsum(
            "jbl,tjl->tjb", self._transform, coefficients.view(-1, variables, self.width)
        )
        # B-splines sum to one, so a constant comes off every coefficient alike.
        return raw - (raw * self._means.view(variables, -1)).sum(-1, keepdim=True)

    def fitted_values(self, coefficients: Tensor) -> Tensor:
        raw = self.bspline_coefficients(coefficients).flatten(1)
        return torch.cat([bsplines.combine(*block, raw) for block in self.blocks], 1)


def _orthonormalise(gram: Tensor, roughness: Tensor) -> tuple[Tensor, Tensor]:
    """Diagonalise both at once. Functions that the rows cannot tell apart come out as zero."""
    size = gram.shape[-1]
    # By sorting: CUDA's median refuses to run in deterministic mode.
    typical = roughness.diagonal(dim1=1, dim2=2).sort(-1).values[:, (size - 1) // 2, None, None]
    # Both are zero on the constant function, so that gets a weight of its own.
    lower = torch.linalg.cholesky(gram + roughness / (typical * size) + 1 / size**2)
    whiten = torch.linalg.inv(lower)
    shares, vectors = torch.linalg.eigh(whiten @ gram @ whiten.mT)
    shares, vectors = shares.flip(-1)[:, :-1], vectors.flip(-1)[..., :-1]
    seen = shares > _UNSEEN_SHARE
    transform = whiten.mT @ vectors * shares.rsqrt().where(seen, 0)[:, None]
    penalties = ((1 - shares) / shares).clamp(min=1e-12).where(seen, 1)
    penalties[:, 0] = 0
    return transform, penalties
