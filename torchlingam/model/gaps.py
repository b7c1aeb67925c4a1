"""Draws for a table's gaps from its fitted equations, which keep their curves and scales."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from torchlingam.likelihoods.sample import even_noise
from torchlingam.model.equations import EquationSystem
from torchlingam.model.noise import EmpiricalNoise
from torchlingam.ops.blocks import block_size
from torchlingam.ops.curve_values import interpolate
from torchlingam.ops.native import uploaded
from torchlingam.ops.order_statistics import sorted_values
from torchlingam.ops.picked import picked

LogDensities = Callable[[Tensor, list[int]], Tensor]

_SWEEPS, _TRIES = 4, 12
# In each kernel's widths: where the noise's log density is tabulated. Past these it is straight.
_STEPS = (-8, -4, -2, -1, 0, 1, 2, 4, 8)


@dataclass(frozen=True)
class GapSampler:
    equations: EquationSystem
    noise: EmpiricalNoise
    reach: Tensor  # each variable's least and greatest value

    @classmethod
    @torch.no_grad()
    def of(cls, equations: EquationSystem, columns: Tensor) -> "GapSampler":
        """With the noise of these complete (variables, rows), which are in a random order."""
        quantiles = even_noise(columns.shape[1], columns)
        noise = sorted_values(equations.to(columns.device).drawn_noise(columns, quantiles))
        law = EmpiricalNoise(noise, torch.arange(len(noise), device=noise.device))
        return cls(equations, law, torch.stack(columns.aminmax(dim=1), 1).cpu())

    @torch.no_grad()
    def __call__(
        self, columns: Tensor, missing: Tensor, order: list[int], generator: torch.Generator
    ) -> Tensor:
        """Gibbs sampling from the earlier draws in (variables, rows), with any groups last.

        Each gap takes one of its own equation's draws or its present value, by how well its
        children then fit (Andrieu, Doucet and Holenstein, 2010).
        """
        equations, columns = self.equations.to(columns.device), columns.clone()
        density = _tabulated(self.noise.to(columns.device))
        gaps = {v: missing[v].nonzero()[:, 0] for v in order}
        size = block_size(columns.device, _TRIES + 1, on_cpu=1 << 15)
        with torch.inference_mode():
            for variable in order * _SWEEPS:
                for rows in gaps[variable].split(size):
                    drawn = self._drawn(equations, density, variable, columns, rows, generator)
                    columns[variable, rows] = drawn
        return columns

    def _drawn(
        self,
        equations: EquationSystem,
        density: LogDensities,
        variable: int,
        columns: Tensor,
        rows: Tensor,
        generator: torch.Generator,
    ) -> Tensor:
        children = equations.children_of(variable)
        # Only the Markov blanket is read, so only that is filled in.
        blanket = {u for v in (variable, *children) for u in (v, *equations.parents[v])}
        members = uploaded(sorted(blanket), columns)
        tried = columns.new_empty(len(columns), _TRIES + 1, len(rows))
        tried[members] = picked(columns, members, rows)[:, None]
        noise = self.noise.draws(variable, tried[0].numel(), generator)
        tried[variable, 1:] = equations.draws(variable, tried[:, 0], noise.view(-1, len(rows))[1:])
        tried = tried.flatten(1)
        # Past what was seen, a curve is a guess, and one wild draw would bend the scale.
        tried[variable].clamp_(*self.reach[variable].tolist())
        fit = torch.zeros_like(noise)
        for child in children:
            fit += equations.log_prob_of(child, tried, density)
        chance = torch.rand(len(fit), dtype=fit.dtype, generator=generator, device="cpu")
        fit -= chance.log_().neg_().log_().to(fit.device)
        best = fit.nan_to_num(-torch.inf).view(-1, len(rows)).max(0, keepdim=True).indices
        return tried[variable].view(-1, len(rows)).gather(0, best)[0]


def _tabulated(noise: EmpiricalNoise) -> LogDensities:
    """Its `log_density`, at the cost of a search among the kernels rather than a sum over them."""
    knots = noise.centres[..., None] + noise.widths[..., None] * noise.widths.new_tensor(_STEPS)
    knots = sorted_values(knots.flatten(1))
    values = noise.log_density(knots)[:, None]
    return lambda draws, which: interpolate(knots[which], values[which], draws)[:, 0]
