"""`pruned_scores(...)`: DirectLiNGAM's scores, evaluated only as far as it takes to find the least.

A candidate's score sums min(0, likelihood ratio)^2 over the `remaining` variables, its rivals. No
term is negative, so a candidate whose partial sum is past a finished candidate's total is out.
`memory`, (members, variables, variables) in float32, holds each pair's last penalty and is updated
in place. It only decides which pairs are tried first, never the result.

Returns the scores, (members, variables), and the number of pairs evaluated, (members,). Candidates
whose root score is within `margin` of the least have their full score; all others have infinity.

`in_waves` runs on any device that has `pair_contrasts`. The CPU kernel runs the same waves in one
call, because at a few thousand rows a pair costs less than a torch call does.
"""

import math

import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.ops.native import address, launch, register
from torchlingam.ops.pair_contrasts import likelihood_ratios
from torchlingam.ops.residuals import native_arguments

# With this few elements in all pairs together, one wave of them all is the fastest.
_SINGLE_WAVE_ELEMENTS = 1 << 21


class _Contest:
    """One round's bookkeeping. Candidates are numbered across the batch, as pairs are."""

    def __init__(self, state: tuple[Tensor, ...], remaining: Tensor, memory: Tensor) -> None:
        self.state = state
        self.variables = remaining.shape[1]
        self.memory = memory.flatten(0, 1)
        untried = remaining[:, :, None] & remaining[:, None, :]
        untried.diagonal(dim1=1, dim2=2).fill_(False)
        self.priority = memory.where(untried, -1).flatten(0, 1)
        self.scores = torch.zeros_like(remaining, dtype=torch.float64)
        self.rivals_left = untried.sum(-1)

    def meet(self, who: Tensor, width: int) -> None:
        """Evaluate the `width` worst untried rivals of each candidate in the mask `who`."""
        candidates = who.flatten().nonzero()
        priority, rivals = self.priority[candidates[:, 0]].topk(min(width, self.variables))
        rivals += candidates - candidates % self.variables
        # A pair that both of its variables ask for is evaluated once.
        keys = candidates.minimum(rivals) * who.numel() + candidates.maximum(rivals)
        keys = keys[priority >= 0].unique()
        pairs = torch.stack([keys // who.numel(), keys % who.numel()], 1)

        columns, rounded, factor, entropies = self.state
        ratios = likelihood_ratios(columns, rounded, factor, entropies, pairs)
        penalties = torch.stack([ratios, -ratios], 1).clamp(max=0).square()
        cells = (pairs, pairs.flip(1) % self.variables)
        self.memory[cells] = penalties.float()
        self.priority[cells] = -1
        self.scores.view(-1).index_put_((pairs,), penalties, accumulate=True)
        self.rivals_left.view(-1).index_put_((pairs,), pairs.new_tensor(-1), accumulate=True)

    def likeliest_winner(self, alive: Tensor) -> Tensor:
        expected = self.scores + self.priority.clamp(min=0).sum(-1).view_as(alive)
        leader = expected.where(alive, math.inf).argmin(-1, keepdim=True)
        return alive & torch.zeros_like(alive).scatter_(1, leader, True)

    def unbeaten(self, alive: Tensor, margin: float) -> Tensor:
        roots = self.scores.sqrt()
        best = roots.where(alive & (self.rivals_left == 0), math.inf).amin(-1, keepdim=True)
        return alive & ~(roots > best + margin)


def in_waves(
    columns: Tensor,
    rounded: Tensor,
    factor: Tensor,
    entropies: Tensor,
    remaining: Tensor,
    candidates: Tensor,
    memory: Tensor,
    margin: float,
) -> tuple[Tensor, Tensor]:
    contest = _Contest((columns, rounded, factor, entropies), remaining, memory)
    rivals = contest.rivals_left.sum(-1)
    alive = candidates & remaining
    if rivals.sum() * columns.shape[-1] <= _SINGLE_WAVE_ELEMENTS:
        contest.meet(alive, contest.variables)
    else:
        contest.meet(alive, 1)
        contest.meet(contest.likeliest_winner(alive), contest.variables)
    width = 2
    while True:
        alive = contest.unbeaten(alive, margin)
        unfinished = alive & (contest.rivals_left > 0)
        if not unfinished.any():
            evaluated = (rivals - contest.rivals_left.sum(-1)) // 2
            return contest.scores.where(alive, math.inf), evaluated
        contest.meet(unfinished, width)
        width *= 2


def _fake(columns: Tensor, *others: object) -> tuple[Tensor, Tensor]:
    shape = columns.shape[:2]
    return columns.new_empty(shape), columns.new_empty(shape[:1], dtype=torch.int64)


def _cpu(
    columns: Tensor,
    rounded: Tensor,
    factor: Tensor,
    entropies: Tensor,
    remaining: Tensor,
    candidates: Tensor,
    memory: Tensor,
    margin: float,
) -> tuple[Tensor, Tensor]:
    shape = columns.shape[:2]
    scores, evaluated = _fake(columns)
    launch(
        _C.pruned_scores,
        *native_arguments(columns, rounded, factor),
        address(entropies, torch.float64, shape),
        address(remaining, torch.bool, shape),
        address(candidates, torch.bool, shape),
        address(memory, torch.float32, (*shape, shape[1])),
        margin,
        scores.data_ptr(),
        evaluated.data_ptr(),
    )
    return scores, evaluated


pruned_scores = register(
    "pruned_scores(Tensor columns, Tensor rounded, Tensor factor, Tensor entropies, "
    "Tensor remaining, Tensor candidates, Tensor(a!) memory, float margin) -> (Tensor, Tensor)",
    cpu=_cpu,
    elsewhere=in_waves,
    fake=_fake,
)
