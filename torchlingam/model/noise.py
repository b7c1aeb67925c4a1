"""The noise of every variable, as its fitted residuals."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from torchlingam.ops.blocks import block_size
from torchlingam.ops.order_statistics import sorted_values

_MOST_BINS = 64
# A spike of equal residuals gets this width, in standard deviations, and so a finite density.
_LEAST_WIDTH = 1e-3


class EmpiricalNoise(nn.Module):
    """Fitted residuals, through a warp that starts as the identity and can be trained.

    `residuals` is (variables, rows). Variables with the same `stream` draw the same row. `shape`
    has each one's log scale, skew and log tail weight (Jones and Pewsey, 2009).
    """

    residuals: Tensor
    stream: Tensor
    spread: Tensor
    centres: Tensor
    widths: Tensor

    def __init__(self, residuals: Tensor, stream: Tensor, shape: Tensor | None = None) -> None:
        super().__init__()
        self.register_buffer("residuals", residuals)
        self.register_buffer("stream", stream)
        self.shape = nn.Parameter(residuals.new_zeros(3, len(stream)) if shape is None else shape)
        self._place_kernels()

    def _place_kernels(self) -> None:
        """One for each equal share of the residuals, so they are narrow where those crowd."""
        residuals = self.residuals.detach()
        variables, known = residuals.shape
        bins = min(max(round(math.sqrt(known)), 2), _MOST_BINS)
        used = known // bins * bins
        places = (torch.arange(used, device=residuals.device) + 0.5) * (known / used)
        ranked = sorted_values(residuals)[:, places.long()].view(variables, bins, -1)
        spreads, centres = torch.std_mean(ranked, -1, correction=0)
        gaps = centres.diff(dim=-1)
        nearest = torch.cat([gaps[:, :1], gaps[:, 1:].minimum(gaps[:, :-1]), gaps[:, -1:]], 1)
        spread = residuals.std(-1, keepdim=True)
        widths = (0.5 * nearest.maximum(spreads)).maximum(_LEAST_WIDTH * spread)
        spread = spread.where(spread > 0, 1)
        for name, value in (("spread", spread), ("centres", centres), ("widths", widths)):
            self.register_buffer(name, value, persistent=False)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        state_dict.setdefault(prefix + "shape", torch.zeros_like(self.shape))  # 0.2 saved none
        super()._load_from_state_dict(state_dict, prefix, *rest)
        self._place_kernels()

    def sample(self, rows: int, generator: torch.Generator | None) -> Tensor:
        variables, known = self.residuals.shape
        device = self.residuals.device if generator is None else generator.device
        drawn = torch.randint(known, (variables, rows), generator=generator, device=device)
        plain = self.residuals.gather(1, drawn.to(self.residuals.device)[self.stream])
        (log_scale, skew, log_tail), inner = self.shape[..., None], (plain / self.spread).asinh()
        warped = log_scale.exp() * ((inner + skew) * log_tail.exp()).sinh()
        return plain + self.spread * (warped - inner.sinh())  # exact, until it is trained

    def draws(self, variable: int, count: int, generator: torch.Generator) -> Tensor:
        """Of the residuals themselves."""
        rows = torch.randint(self.residuals.shape[1], (count,), generator=generator, device="cpu")
        return self.residuals[variable, rows.to(self.residuals.device)]

    def log_density(self, noise: Tensor, which: list[int] | None = None) -> Tensor:
        """A mixture of logistic kernels, whose tails fall no faster than exponentially."""
        own = slice(None) if which is None else which
        (log_scale, skew, log_tail), spread = self.shape[:, own, None], self.spread[own]
        outer = noise / (spread * log_scale.exp())
        inner = outer.asinh() * (-log_tail).exp() - skew
        stretch = (inner.cosh() / outer.hypot(torch.ones_like(spread))).log() - log_scale - log_tail
        centres, widths, parts = self.centres[own, None], self.widths[own, None], []
        ones, step = widths.new_ones(()), block_size(noise.device, widths.numel(), 1 << 17)
        for block in (spread * inner.sinh()).split(step, 1):
            distance = ((block[..., None] - centres) / widths).abs()
            nearest = distance.detach().amin(-1, keepdim=True)  # or far tails would underflow
            falls = (nearest - distance).exp()
            kernels = falls / torch.addcmul(ones, falls, (-nearest).exp()).square()
            parts.append((kernels @ widths.mT.reciprocal()).log()[..., 0] - nearest[..., 0])
        return torch.cat(parts, 1) + stretch - math.log(widths.shape[-1])
