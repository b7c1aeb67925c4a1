"""The working copy of the data that an ordering regresses variables out of."""

from functools import partial

import torch
from torch import Tensor

from torchlingam.ops.contrasts import contrasts, entropy_from
from torchlingam.ops.deflate import deflate
from torchlingam.ops.native import allocate
from torchlingam.ops.pair_contrasts import pair_contrasts, ratios_from
from torchlingam.ops.pruned_scores import in_waves, pruned_scores
from torchlingam.regression.least_squares import slopes_on
from torchlingam.rows import Rows


class Residuals:
    """Each unordered variable's standardised residual on the ordered ones.

    `columns` is (members, variables, rows) and `factor` is (members, variables, rank), as
    `torchlingam.ops.residuals` describes. Neither is changed. If the rows are spread, `columns`
    holds only this process's; the searches read rows through this class, and need not know.
    """

    def __init__(self, columns: Tensor, factor: Tensor, row_set: Rows | None = None) -> None:
        self.row_set = row_set or Rows(columns.shape[-1])
        self.rows = self.row_set.count
        self.columns = allocate(columns.shape, torch.float64, columns.device).copy_(columns)
        self.columns32 = allocate(columns.shape, torch.float32, columns.device).copy_(columns)
        self.factor = factor.clone(memory_format=torch.contiguous_format)
        self.entropies = self._entropies(self.columns32)
        self.remaining = torch.ones_like(self.entropies, dtype=torch.bool)
        self.unordered = columns.shape[1]

    def _entropies(self, columns: Tensor) -> Tensor:
        return entropy_from(self.row_set.mean(contrasts(columns)))

    def _ratios(self, state: tuple[Tensor | None, ...], entropies: Tensor, pairs: Tensor) -> Tensor:
        self.row_set.check_same(pairs)
        means = self.row_set.mean(pair_contrasts(*state, pairs))
        return ratios_from(means, entropies, pairs)

    def ratios(self, pairs: Tensor) -> Tensor:
        """For each pair (i, j), the log likelihood ratio per row of i -> j against j -> i."""
        return self._ratios((self.columns, self.columns32, self.factor), self.entropies, pairs)

    def scores(
        self, candidates: Tensor, rivals: Tensor, last_penalties: Tensor, margin: float
    ) -> Tensor:
        """See `torchlingam.ops.pruned_scores`. The mask `rivals` includes the candidates."""
        search = partial(pruned_scores, self.columns, self.columns32, self.factor, self.entropies)
        if self.row_set.spread:
            search = partial(in_waves, self.ratios, self.rows)
        scores: Tensor = search(rivals, candidates, last_penalties, margin)[0]
        return scores

    def precise_scores(self, member: int, candidates: Tensor, rivals: Tensor) -> Tensor:
        """The scores of one member's `candidates` (indices), wholly in float64.

        `rivals`, (candidates, variables), marks those to which each of them may lose.
        """
        remaining = self.remaining[member].nonzero()[:, 0]
        doubtful = rivals[:, remaining] & (candidates[:, None] != remaining)
        who, whom = doubtful.nonzero().T
        penalties = self.columns.new_zeros(doubtful.shape)
        read, pairs = torch.stack([candidates[who], remaining[whom]], 1).unique(return_inverse=True)
        columns, factor = self.columns[member, None, read], self.factor[member, None, read]
        ratios = self._ratios((columns, None, factor), self._entropies(columns), pairs)
        penalties[who, whom] = ratios.clamp(max=0).square()
        return penalties.sum(-1)

    def remove(self, chosen: Tensor) -> None:
        """Order each member's `chosen` variable, and regress it out of the rest."""
        deflate(self.columns, self.columns32, self.factor, self.entropies, self.remaining, chosen)
        self.unordered -= 1
        if self.row_set.spread:
            self.row_set.check_same(chosen)
            self.entropies = self._entropies(self.columns32)

    def drop_layer(self, layer: Tensor) -> None:
        """For one member: regress the mask `layer` out of the rest, and keep only those."""
        columns, factor = self.columns[0], self.factor[0]
        causes, rest = layer.nonzero()[:, 0], (~layer).nonzero()[:, 0]
        self.row_set.check_same(causes)
        known, factor = factor[causes], factor[rest]
        slopes = slopes_on(known, factor)
        factor.addmm_(slopes, known, alpha=-1)
        rescale = torch.linalg.vector_norm(factor, dim=-1, keepdim=True).reciprocal_()
        kept = allocate((len(rest), columns.shape[1]), torch.float64, columns.device)
        torch.index_select(columns, 0, rest, out=kept).addmm_(slopes, columns[causes], alpha=-1)

        self.columns, self.factor = kept.mul_(rescale)[None], factor.mul_(rescale)[None]
        self.columns32 = self.columns32[:, : len(rest)].copy_(self.columns)
        self.entropies = self._entropies(self.columns32)
        self.remaining = self.remaining[:, : len(rest)]
        self.unordered = len(rest)
