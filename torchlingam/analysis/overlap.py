"""Weights that make two arms of a discrete cause alike, and the rows for which that can be done."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchlingam.likelihoods.sample import Sample, group_contrasts

# With fewer rows that lack it, the regression fills in for them.
_MOST_LACKING = 0.05
_STEPS = 30


class Overlap(NamedTuple):
    share: float = 1.0  # of the rows, that the estimate is for
    arm: int | None = None  # if those are one arm's
    is_weighted: bool = False


def balanced(
    sample: Sample, cause: int, ends: Any, predictors: Tensor, given: Tensor, count: float
) -> tuple[Tensor, Tensor, Overlap]:
    """Each row's weight in the regression and in the average. `given` are their own weights.

    A regression with these weights is right if either it or the arms' chances are.
    """
    arms = torch.stack([(sample.columns[cause] - end).abs() < 1e-6 for end in ends]).to(given)
    if not arms.any(1).all():
        return given, 0 * given, Overlap()
    if sample.groups is not None:
        predictors = torch.cat([predictors, group_contrasts(sample.groups)])
    design = torch.cat([torch.ones_like(given)[None], predictors])
    second = _chances(design, arms[1], given, sample.copies)
    first = 1 - second if arms.sum(0).all() else _chances(design, arms[0], given, sample.copies)
    chances, shares = torch.stack([first, second]), arms @ given / given.sum()
    # The bound of Gruber et al. (2022), unless the arm is as rare as that everywhere.
    least = (shares[:, None] / 4).clamp(max=5 / math.sqrt(count) / math.log(count))
    lacks = chances < least
    target, tilt, arm = given, torch.ones_like(given), None
    if lacks.any(0).to(given) @ given > _MOST_LACKING * given.sum():
        unmatched = (arms * lacks.flip(0)) @ given / (arms @ given)
        if unmatched.min() < _MOST_LACKING:
            arm = int(unmatched.argmin())
            target, tilt = given * arms[arm], chances[arm]
        else:
            tilt = (~lacks.any(0)).to(given)
            target = given * tilt
    weights = given * (arms * tilt / chances.maximum(least * (arm is None) + 1e-12)).sum(0)
    if arm is not None:
        weights = weights.clamp(max=given / least[1 - arm])
    target = target * (arms @ weights > 0).all()
    overlap = Overlap(float(target.sum() / given.sum()), arm, True)
    return weights / weights[weights > 0].mean(), target, overlap


def _chances(design: Tensor, events: Tensor, weights: Tensor, copies: int) -> Tensor:
    """A logistic regression, with a standard Gaussian prior that keeps a separated fit finite."""
    prior = design.new_full((len(design),), float(copies))
    prior[0], slopes = 1e-6, design.new_zeros(len(design))
    for _ in range(_STEPS):
        chances = (slopes @ design).sigmoid()
        curvature = (design * (weights * chances * (1 - chances))) @ design.T + prior.diag()
        step = torch.linalg.solve(
            curvature, design @ (weights * (events - chances)) - prior * slopes
        )
        slopes = slopes + step / (step.abs().max() / 2).clamp(min=1)
        if step.abs().max() < 1e-5:
            break
    return (slopes @ design).sigmoid()
