"""Draws for a table's gaps from its fitted equations, which keep their curves and scales."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchlingam.model.equations import EquationSystem
from torchlingam.model.noise import EmpiricalNoise

_SWEEPS, _TRIES = 4, 12


@dataclass(frozen=True)
class GapSampler:
    equations: EquationSystem
    noise: EmpiricalNoise

    @torch.no_grad()
    def __call__(self, columns: Tensor, missing: Tensor, generator: torch.Generator) -> Tensor:
        """Gibbs sampling from the earlier draws in (variables, rows), with any groups last.

        Each gap takes one of its own equation's draws or its present value, by how well its
        children then fit (Andrieu, Doucet and Holenstein, 2010).
        """
        equations, columns = self.equations.to(columns.device), columns.clone()
        self.noise.to(columns.device)
        order = [v for v in equations.order() if v < len(missing) and missing[v].any()]
        for _ in range(_SWEEPS):
            for variable in order:
                rows = missing[variable].nonzero()[:, 0]
                tried = columns[:, rows].repeat(1, _TRIES + 1)
                noise = self.noise.draws(variable, tried.shape[1], generator)
                tried[variable, len(rows) :] = equations.value(variable, tried, noise)[len(rows) :]
                fit = torch.zeros_like(noise)
                for child in equations.children_of(variable):
                    fit += equations.log_prob_of(child, tried, self.noise.log_density)
                chance = torch.empty(len(fit), dtype=fit.dtype, device="cpu")
                fit -= chance.exponential_(generator=generator).log().to(fit.device)
                best = fit.nan_to_num(-torch.inf).view(-1, len(rows)).argmax(0, keepdim=True)
                columns[variable, rows] = tried[variable].view(-1, len(rows)).gather(0, best)[0]
        return columns
