"""The noise of every variable, as its fitted residuals."""

import math

import torch
from torch import Tensor, nn

from torchlingam.ops.blocks import block_size
from torchlingam.ops.order_statistics import sorted_values

_MOST_BINS = 64
# A spike of equal residuals gets this width, in standard deviations, and so a finite density.
_LEAST_WIDTH = 1e-3


class EmpiricalNoise(nn.Module):
    """`residuals` is (variables, rows). Variables with the same `stream` draw the same row."""

    residuals: Tensor
    stream: Tensor

    def __init__(self, residuals: Tensor, stream: Tensor) -> None:
        super().__init__()
        self.register_buffer("residuals", residuals)
        self.register_buffer("stream", stream)

    def sample(self, rows: int, generator: torch.Generator | None) -> Tensor:
        variables, known = self.residuals.shape
        device = self.residuals.device if generator is None else generator.device
        drawn = torch.randint(known, (variables, rows), generator=generator, device=device)
        return self.residuals.gather(1, drawn.to(self.residuals.device)[self.stream])

    def draws(self, variable: int, count: int, generator: torch.Generator) -> Tensor:
        rows = torch.randint(self.residuals.shape[1], (count,), generator=generator, device="cpu")
        return self.residuals[variable, rows.to(self.residuals.device)]

    def log_density(self, noise: Tensor, which: list[int] | None = None) -> Tensor:
        """A mixture of logistic kernels, one for each equal share of the residuals.

        So it is narrow where they crowd, and its tails fall no faster than exponentially.
        """
        residuals = self.residuals if which is None else self.residuals[which]
        variables, known = residuals.shape
        bins = min(max(round(math.sqrt(known)), 2), _MOST_BINS)
        places = (torch.arange(known // bins * bins, device=noise.device) + 0.5) * (
            known / (known // bins * bins)
        )
        ranked = sorted_values(residuals.detach())[:, places.long()].view(variables, bins, -1)
        spreads, centres = torch.std_mean(ranked, -1, correction=0)
        gaps = centres.diff(dim=-1)
        nearest = torch.cat([gaps[:, :1], gaps[:, 1:].minimum(gaps[:, :-1]), gaps[:, -1:]], 1)
        least = _LEAST_WIDTH * residuals.std(-1, keepdim=True)
        widths = (0.5 * nearest.maximum(spreads)).maximum(least)[:, None]
        parts = []
        for block in noise.split(block_size(noise.device, variables * bins), 1):
            distance = ((block[..., None] - centres[:, None]) / widths).abs()
            log_kernels = -distance - 2 * nn.functional.softplus(-distance) - widths.log()
            parts.append(log_kernels.logsumexp(-1))
        return torch.cat(parts, 1) - math.log(bins)
