"""The working copy of the data that an ordering regresses variables out of."""

import torch
from torch import Tensor

from torchlingam.ops.contrasts import entropy
from torchlingam.ops.deflate import deflate
from torchlingam.ops.native import allocate
from torchlingam.ops.pair_contrasts import likelihood_ratios


class Residuals:
    """Each unordered variable's standardised residual on the ordered ones.

    `columns` is (members, variables, rows) and `factor` is (members, variables, rank), as
    `torchlingam.ops.residuals` describes. Neither is changed.
    """

    def __init__(self, columns: Tensor, factor: Tensor) -> None:
        self.columns = allocate(columns.shape, torch.float64, columns.device).copy_(columns)
        self.rounded = allocate(columns.shape, torch.float32, columns.device).copy_(columns)
        self.factor = factor.clone(memory_format=torch.contiguous_format)
        self.entropies: Tensor = entropy(self.rounded)
        self.remaining = torch.ones_like(self.entropies, dtype=torch.bool)
        self.unordered = columns.shape[1]

    def remove(self, chosen: Tensor) -> None:
        """Order each member's `chosen` variable, and regress it out of the rest."""
        deflate(self.columns, self.rounded, self.factor, self.entropies, self.remaining, chosen)
        self.unordered -= 1

    def drop_layer(self, layer: Tensor) -> None:
        """For one member: regress the mask `layer` out of the rest, and keep only those."""
        columns, factor = self.columns[0], self.factor[0]
        causes, rest = layer.nonzero()[:, 0], (~layer).nonzero()[:, 0]
        known, factor = factor[causes], factor[rest]
        slopes = torch.linalg.solve(known @ known.T, known @ factor.T).T
        factor.addmm_(slopes, known, alpha=-1)
        rescale = torch.linalg.vector_norm(factor, dim=-1, keepdim=True).reciprocal_()
        kept = allocate((len(rest), columns.shape[1]), torch.float64, columns.device)
        torch.index_select(columns, 0, rest, out=kept).addmm_(slopes, columns[causes], alpha=-1)

        self.columns, self.factor = kept.mul_(rescale)[None], factor.mul_(rescale)[None]
        self.rounded = self.rounded[:, : len(rest)].copy_(self.columns)
        self.entropies = entropy(self.rounded)
        self.remaining = self.remaining[:, : len(rest)]
        self.unordered = len(rest)

    def precise_scores(self, member: int, candidates: Tensor) -> Tensor:
        """The scores of one member's `candidates` (indices), wholly in float64."""
        columns, factor = self.columns[member, None], self.factor[member, None]
        pairs = torch.cartesian_prod(candidates, self.remaining[member].nonzero()[:, 0])
        ratios = likelihood_ratios(columns, None, factor, entropy(columns), pairs)
        ratios = ratios.where(pairs[:, 0] != pairs[:, 1], 0).view(len(candidates), -1)
        return ratios.clamp(max=0).square().sum(-1)
