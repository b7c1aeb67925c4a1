"""A smooth test of independence, after Neyman's, on a few orthonormal polynomials.

HSIC spreads its power over every kind of dependence. A misfitted linear model leaves a few kinds: a
later residual's mean or spread changes with an earlier one, or their spreads move together.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from torchlingam.independence.tails import bonferroni, jump_size, poisson_square
from torchlingam.ops.shapes import kurtosis

# The polynomials' degrees, of the later residual and of the earlier. Skewed noise shows in third
# moments and symmetric noise in fourth, so each pair of terms is a test of its own.
_GROUPS = (((1, 2), (2, 1)), ((1, 3), (2, 2)))
_DEGREE = 3

# Values are drawn in to this many standard deviations, so that one row cannot decide.
_REACH = 4.0


@dataclass(frozen=True)
class Polynomials:
    """Those of degree 1 to 3 in each member. The last two fields are (members, degrees)."""

    values: Tensor  # (members, degrees, rows)
    kurtosis: Tensor
    sensitivity: Tensor  # see torchlingam.independence.sensitivity

    @classmethod
    def of(cls, columns: Tensor) -> "Polynomials":
        """For standardised (members, rows)."""
        rows = columns.shape[1]
        line = (columns / _REACH).tanh_()
        rate = (1 - line.square()) / _REACH
        basis = line.new_empty(len(line), _DEGREE + 1, rows)
        basis[:, 0] = 1
        # Each polynomial as coefficients of the powers of `line`, from which its slope follows.
        coefficients = line.new_zeros(len(line), _DEGREE + 1, _DEGREE + 1)
        coefficients[:, 0, 0] = 1
        power_slopes = torch.zeros_like(coefficients[:, 0])
        for degree in range(1, _DEGREE + 1):
            raised = (basis[:, degree - 1] * line)[:, None]
            overlaps = raised @ basis[:, :degree].mT / rows
            polynomial = raised.baddbmm_(overlaps, basis[:, :degree], alpha=-1)[:, 0]
            size = polynomial.norm(dim=-1, keepdim=True) / rows**0.5
            # A column of two or three values has no higher polynomials.
            scale = size.reciprocal().where(size > 1e-9, 0)
            basis[:, degree] = polynomial.mul_(scale)
            lower = (overlaps @ coefficients[:, :degree])[:, 0]
            coefficients[:, degree] = (coefficients[:, degree - 1].roll(1, -1) - lower) * scale
            power_slopes[:, degree] = degree * rate.mean(-1)
            rate *= line
        values = basis[:, 1:]
        slopes = (coefficients[:, 1:] @ power_slopes[..., None])[..., 0]
        correlation = (values @ columns[..., None])[..., 0] / rows
        return cls(values, kurtosis(values), slopes - correlation)

    def __getitem__(self, members: Tensor | list[int] | slice) -> "Polynomials":
        return Polynomials(*(part[members] for part in vars(self).values()))

    def paired_log_p(self, earlier: "Polynomials") -> Tensor:
        """Of each member and the earlier one at the same place."""
        sums = self.values @ earlier.values.mT
        return self._log_p(earlier, lambda i, j: sums[:, i, j], (-1,))

    def crossed_log_p(self, earlier: "Polynomials") -> Tensor:
        """(members, earlier members)"""
        return self._log_p(
            earlier, lambda i, j: self.values[:, i] @ earlier.values[:, j].T, (-1, 1)
        )

    def _log_p(
        self, earlier: "Polynomials", sums: Callable[[int, int], Tensor], shape: tuple[int, ...]
    ) -> Tensor:
        rows = self.values.shape[-1]

        def square(i: int, j: int) -> Tensor:
            # The fit's error along any one function has a variance of 1 / rows at most.
            error = self.sensitivity[:, i].view(shape)
            jump = jump_size(self.kurtosis[:, i].view(shape), earlier.kurtosis[:, j], rows)
            return poisson_square(sums(i, j).square() / (rows * (1 + error.square())), jump)

        # With two degrees of freedom, the log of the chi-squared tail is minus half the statistic.
        log_p = [-(square(a - 1, b - 1) + square(c - 1, d - 1)) / 2 for (a, b), (c, d) in _GROUPS]
        return bonferroni(torch.stack(log_p, -1))
