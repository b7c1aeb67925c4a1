"""`pruned_scores(...)`: DirectLiNGAM's scores, evaluated only as far as it takes to find the least.

A candidate's score sums min(0, likelihood ratio)^2 over the `remaining` variables, its rivals. No
term is negative, so a candidate whose partial sum is past a finished candidate's total is out.
`last_penalties`, (members, variables, variables) in float32, are updated in place as pairs are
evaluated. They only decide which pairs are tried first, never the result.

Returns the scores, (members, variables), and the number of pairs evaluated, (members,). Candidates
whose root score is within `margin` of the least have their full score; all others have infinity.

`in_waves` serves any device, and rows spread over processes. It waits for the device once a wave.
The CPU kernel runs the waves in one call, because there a pair costs less than a torch call does.
The CUDA kernels run a fixed number of waves, and never wait.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.ops import cuda
from torchlingam.ops.native import address, launch, register
from torchlingam.ops.pair_contrasts import likelihood_ratios
from torchlingam.ops.residuals import native_arguments

# With this few elements in all pairs together, one wave of them all is the fastest.
_SINGLE_WAVE_ELEMENTS = 1 << 21

# On a GPU a wave costs what some millions of elements do. Finer waves try fewer pairs, so they pay
# once one pair for each variable is past that.
_GPU_SINGLE_WAVE_ELEMENTS = 1 << 24
_GPU_FINE_WAVE_ELEMENTS = 1 << 23
_FINE_GROWTH, _COARSE_GROWTH = 2, 16
_MOST_BLOCKS = 4096


class _Contest:
    """One round's bookkeeping, in (members, variables, variables) tensors."""

    def __init__(
        self, ratios: Callable[[Tensor], Tensor], remaining: Tensor, last_penalties: Tensor
    ) -> None:
        self.ratios, self.last_penalties = ratios, last_penalties
        self.untried = remaining[:, :, None] & remaining[:, None, :]
        self.untried.diagonal(dim1=1, dim2=2).fill_(False)
        self.penalties = torch.zeros_like(last_penalties, dtype=torch.float64)

    def meet(self, who: Tensor, width: int) -> bool:
        """Evaluate the `width` worst untried rivals of each masked candidate, if any remain."""
        size = who.shape[1]
        asked = self.untried & who[..., None]
        if width < size:
            worst = self.last_penalties.where(asked, -1).topk(width, sorted=False).indices
            asked &= torch.zeros_like(asked).scatter_(2, worst, True)
        # One evaluation serves both variables.
        asked = asked | asked.mT
        cells = asked.triu(1).nonzero()
        if len(cells) == 0:
            return False
        ratios = self.ratios(cells[:, :1] * size + cells[:, 1:])
        member, first, second = cells.T
        self.penalties[member, first, second] = ratios.clamp(max=0).square()
        self.penalties[member, second, first] = ratios.clamp(min=0).square()
        self.last_penalties.copy_(self.penalties.where(asked, self.last_penalties))
        self.untried &= ~asked
        return True

    def likeliest_winner(self, alive: Tensor) -> Tensor:
        expected = self.last_penalties.where(self.untried, self.penalties).sum(-1)
        leader = expected.where(alive, math.inf).argmin(-1, keepdim=True)
        return alive & torch.zeros_like(alive).scatter_(1, leader, True)

    def unbeaten(self, alive: Tensor, margin: float) -> Tensor:
        roots = self.penalties.sum(-1).sqrt()
        best = roots.where(alive & ~self.untried.any(-1), math.inf).amin(-1, keepdim=True)
        return alive & ~(roots > best + margin)


def in_waves(
    ratios: Callable[[Tensor], Tensor],
    rows: int,
    remaining: Tensor,
    candidates: Tensor,
    last_penalties: Tensor,
    margin: float,
) -> tuple[Tensor, Tensor]:
    """`ratios` maps pairs, numbered across the batch, to their likelihood ratios."""
    contest = _Contest(ratios, remaining, last_penalties)
    everything = contest.untried.sum((1, 2))
    alive, width = candidates & remaining, remaining.shape[1]
    if last_penalties.numel() * rows > _SINGLE_WAVE_ELEMENTS:
        contest.meet(alive, 1)
        contest.meet(contest.likeliest_winner(alive), width)
        width = 3
    while contest.meet(alive := contest.unbeaten(alive, margin), width):
        width *= 4
    evaluated = (everything - contest.untried.sum((1, 2))) // 2
    return contest.penalties.sum(-1).where(alive, math.inf), evaluated


def reference(
    columns: Tensor,
    columns32: Tensor,
    factor: Tensor,
    entropies: Tensor,
    remaining: Tensor,
    candidates: Tensor,
    last_penalties: Tensor,
    margin: float,
) -> tuple[Tensor, Tensor]:
    ratios = partial(likelihood_ratios, columns, columns32, factor, entropies)
    return in_waves(ratios, columns.shape[-1], remaining, candidates, last_penalties, margin)


def _fake(columns: Tensor, *others: object) -> tuple[Tensor, Tensor]:
    shape = columns.shape[:2]
    return columns.new_empty(shape), columns.new_empty(shape[:1], dtype=torch.int64)


def _cpu(
    columns: Tensor,
    columns32: Tensor,
    factor: Tensor,
    entropies: Tensor,
    remaining: Tensor,
    candidates: Tensor,
    last_penalties: Tensor,
    margin: float,
) -> tuple[Tensor, Tensor]:
    shape = columns.shape[:2]
    scores, evaluated = _fake(columns)
    launch(
        _C.pruned_scores,
        *native_arguments(columns, columns32, factor),
        address(entropies, torch.float64, shape),
        address(remaining, torch.bool, shape),
        address(candidates, torch.bool, shape),
        address(last_penalties, torch.float32, (*shape, shape[1])),
        margin,
        scores.data_ptr(),
        evaluated.data_ptr(),
    )
    return scores, evaluated


def _growth(columns: Tensor) -> int:
    """How many times wider each wave is than the last, or 0 for a single wave."""
    if columns.numel() * columns.shape[1] <= _GPU_SINGLE_WAVE_ELEMENTS:
        return 0
    return _FINE_GROWTH if columns.numel() > _GPU_FINE_WAVE_ELEMENTS else _COARSE_GROWTH


def on_gpu(
    columns: Tensor,
    columns32: Tensor,
    factor: Tensor,
    entropies: Tensor,
    remaining: Tensor,
    candidates: Tensor,
    last_penalties: Tensor,
    margin: float,
) -> tuple[Tensor, Tensor]:
    shape = columns.shape[:2]
    scores, evaluated = _fake(columns)
    workspace = columns.new_empty(cuda.extension().contest_workspace(*shape), dtype=torch.uint8)
    cuda.launch(
        "pruned_scores",
        columns.device,
        *native_arguments(columns, columns32, factor),
        address(entropies, torch.float64, shape),
        address(remaining, torch.bool, shape),
        address(candidates, torch.bool, shape),
        address(last_penalties, torch.float32, (*shape, shape[1])),
        margin,
        _growth(columns),
        _MOST_BLOCKS,
        *(tensor.data_ptr() for tensor in (workspace, scores, evaluated)),
    )
    return scores, evaluated


pruned_scores = register(
    "pruned_scores(Tensor columns, Tensor columns32, Tensor factor, Tensor entropies, "
    "Tensor remaining, Tensor candidates, Tensor(a!) last_penalties, float margin) "
    "-> (Tensor, Tensor)",
    cpu=_cpu,
    gpu=on_gpu,
    elsewhere=reference,
    fake=_fake,
)
