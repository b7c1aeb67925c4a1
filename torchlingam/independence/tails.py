"""Far tails: of a sum that a few rows can dominate, and of the least of many p-values."""

import math

import torch
from scipy.special import ndtri
from torch import Tensor

# The customary chance of any false finding, as in `diagnose`.
_FAMILY_LEVEL = 0.05


def poisson_square(square: Tensor, jump: Tensor) -> Tensor:
    """A squared z-score, made into the one that is as rare for a Gaussian.

    With sparse or skewed variables, a sum of products is large when a few rare values happen to
    share rows. Such coincidences follow Poisson's law, whose tail is far heavier than the Gaussian.
    This is its deviance (Bennett, 1962), where a coincidence adds `jump` standard deviations.
    """
    jump = jump.clamp(min=1e-4)  # below this there is nothing to correct, and digits are lost
    excess = jump * square.sqrt()
    return 2 * ((1 + excess) * torch.log1p(excess) - excess).clamp(min=0) / jump.square()


def jump_size(first_kurtosis: Tensor, second_kurtosis: Tensor, rows: int) -> Tensor:
    """The `jump` of a sum of products. It is exact for two variables of two values each.

    Kurtosis less one bounds the squared skewness, and also covers heavy tails that are symmetric.
    """
    return ((first_kurtosis - 1).clamp(min=0) * (second_kurtosis - 1).clamp(min=0) / rows).sqrt()


def bonferroni(log_p: Tensor) -> Tensor:
    """The least along the last axis, corrected. It is left above 0, so that it still ranks."""
    return log_p.amin(-1) + math.log(log_p.shape[-1])


def family_log_level(level: float, count: int) -> float:
    """The log level for each of `count` tests: `level`, or less if so many would often err."""
    level = min(level, _FAMILY_LEVEL / max(count, 1))
    return math.log(level) if level > 0 else -math.inf


def significant_correlation(level: float, rows: int) -> float:
    """The least correlation that Fisher's two-sided test finds at `level`."""
    return math.tanh(-ndtri(level / 2) / math.sqrt(max(rows - 3, 1)))
