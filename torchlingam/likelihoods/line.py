"""A number that is a line in its parents, plus any noise."""

import torch
from torch import Tensor

from torchlingam.likelihoods.base import Batch
from torchlingam.likelihoods.flexible import Flexible
from torchlingam.ops.contrasts import entropy
from torchlingam.ops.node_losses import NodeKind


class Line(Flexible):
    """The search adds the residual's scale, which it has from all rows."""

    kind = NodeKind.LINE

    @classmethod
    def loss(cls, batch: Batch) -> Tensor:
        residuals = batch.residuals()
        spread, mean = torch.std_mean(residuals, -1, correction=0, keepdim=True)
        return entropy(residuals.sub_(mean).div_(spread.clamp(min=1e-300)).float())
