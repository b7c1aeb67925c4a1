"""Which variables prior knowledge lets come next in an order that is built from the causes down."""

from typing import NamedTuple

import torch
from torch import Tensor

from torchlingam.constraints import Constraints
from torchlingam.independence.tails import significant_correlation

# Strict, and shared among the variables: a chance correlation would bar a true root.
_LEVEL = 0.01


class Eligibility(NamedTuple):
    before: Tensor  # [i, j]: j must come before i
    no_paths: Tensor  # [i, j]: none leads from j to i

    @classmethod
    def of(cls, constraints: Constraints, soft: bool, device: torch.device) -> "Eligibility | None":
        if not constraints:
            return None
        before, no_paths = constraints.implied_order(), constraints.forbidden_paths & (not soft)
        return cls(torch.from_numpy(before).to(device), torch.from_numpy(no_paths).to(device))

    def among(self, variables: Tensor) -> "Eligibility":
        return Eligibility(*(mask[variables][:, variables] for mask in self))

    def candidates(self, remaining: Tensor, factor: Tensor, rows: int) -> Tensor:
        """A (members, variables) mask, for residuals with this `factor` and `rows` of freedom.

        A root is correlated only with what it reaches. So j is no root while it is correlated with
        something that it cannot reach; with no correlation, "no path" says nothing of the order.
        """
        free = remaining & ~(self.before & remaining[:, None]).any(-1)
        least = significant_correlation(_LEVEL / remaining.shape[1], rows)
        tied = ((factor @ factor.mT).abs_() > least) & self.no_paths & remaining[..., None]
        roots = free & ~tied.any(1)
        return roots.where(roots.any(-1, keepdim=True), free)

    def rivals(self, remaining: Tensor, candidates: Tensor) -> Tensor:
        """Those that are not known to follow every candidate.

        A loss to one that is, such as a binary outcome, is no evidence against a candidate. The
        others stay, as a candidate's own parent may be among them.
        """
        return remaining & (~self.before & candidates[:, None]).any(-1)
