"""A family's rows, split by which variables an experiment set in them.

A set variable's residual is no noise of its own there, and says nothing of a hidden factor.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from torchlingam.dag import Mask
from torchlingam.ops.native import uploaded
from torchlingam.ops.node_losses import RowData
from torchlingam.regression.factor import mean_products

# So that they cost a few times the Gram matrices. A rarer one joins the nearest.
_MOST_PER_ROW_SET = 4


class Regimes(NamedTuple):
    member: Tensor  # (row sets, regimes), 0 or 1
    sums: Tensor  # (regimes, features, features), which add up to the Gram matrix of all rows
    shares: Tensor  # (regimes,), of the rows
    free: Mask  # (regimes, variables): whether each follows its own equation

    @classmethod
    def of(cls, data: RowData, grams: Tensor, set_shares: Tensor) -> "Regimes":
        """From the rows of `data`, and then moved the least that agrees with every Gram matrix."""
        member, sums, shares = grams.new_ones(1, 1), grams, grams.new_ones(1)
        if len(data.masks):
            patterns, counts = data.masks.cpu().unique(dim=1, return_counts=True)
            commonest = counts.argsort(descending=True, stable=True)
            patterns = patterns[:, commonest[: _MOST_PER_ROW_SET * len(grams)]].to(grams)
            member = torch.nn.functional.pad(patterns, (0, 0, 1, 0), value=1)
            regime, features = _nearest(member, data.masks), data.features[: grams.shape[1]]
            parts = [features[:, regime == number] for number in range(member.shape[1])]
            sums = torch.stack([mean_products(part, len(regime)) for part in parts]).to(grams)
            shares = grams.new_tensor([part.shape[1] / len(regime) for part in parts])
            inverse = torch.linalg.pinv(member)
            lacking = set_shares[:, None, None] * grams - torch.tensordot(member, sums, 1)
            sums += torch.tensordot(inverse, lacking, 1)
            shares += inverse @ (set_shares - member @ shares)
        return cls(member, sums, shares, member.numpy()[data.layout().row_set].T > 0)

    def of_rows(self, masks: Tensor) -> Tensor:
        """Each row's number. `masks` has the rows of each row set but the first."""
        return _nearest(self.member, masks)

    def in_each_set(self, sums: Tensor) -> Tensor:
        """From each regime's part in a mean over all rows, to each row set's mean."""
        if len(self.member) == 1:
            return sums
        return torch.tensordot(self.member / (self.member @ self.shares)[:, None], sums, 1)


def _nearest(member: Tensor, masks: Tensor) -> Tensor:
    signs = uploaded(member[1:].numpy() - 0.5, masks).float()
    return ((masks.T.float() - 0.5) @ signs).argmax(1)
