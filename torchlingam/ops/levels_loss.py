"""Multinomial regression in plain torch, by Newton's method.

A child's `contrasts` have a row for each level: the log of its share of the rows, then functions of
it that are orthonormal under those shares. The logits are the first column, plus each function
times a linear predictor. So nothing depends on how the levels are numbered, and a child whose
parents bear only on the first function follows them as a line.
"""

import torch
from torch import Tensor

# On the predictors' mean square. It only keeps a level that can be told apart exactly finite.
_RIDGE = 0.01
_MOST_STEPS = 40
_LEAST_PROGRESS = 1e-6
_STEP_LENGTHS = (1, 0.5, 0.1, 0.01, 0)


def fit_levels(
    design: Tensor, intercepts: int, levels: Tensor, contrasts: Tensor, outputs: int
) -> tuple[Tensor, Tensor]:
    """Each job's mean loss, and its weights on the functions, (jobs, predictors, functions).

    `design` is (jobs, predictors, rows). Past its first `intercepts` rows, it bears only on the
    first `outputs` functions. `levels` is each row's level.
    """
    jobs, predictors, rows = design.shape
    base, functions = contrasts[:, :1], contrasts[:, 1:]
    width = functions.shape[1]
    free = design.new_ones(predictors, width)
    free[intercepts:, outputs:] = 0
    identity = torch.eye(width, dtype=design.dtype, device=design.device)
    observed = functions[levels].T

    def losses(predicted: Tensor) -> Tensor:
        logits = base + functions @ predicted
        picked = base[levels, 0] + (observed * predicted).sum(-2)
        penalty = _RIDGE / 2 / rows * predicted.square().sum(-2)
        return (logits.logsumexp(-2) - picked + penalty).mean(-1)

    weights = design.new_zeros(jobs, predictors, width)
    lengths = design.new_tensor(_STEP_LENGTHS)[:, None, None, None]
    for _ in range(_MOST_STEPS):
        predicted = weights.mT @ design
        chances = (base + functions @ predicted).softmax(-2)
        expected = functions.T @ chances
        gradient = design @ (expected - observed + _RIDGE / rows * predicted).mT / rows * free
        moments = (design[:, None] * chances[:, :, None]) @ design[:, None].mT
        hessian = torch.einsum("jkpq,ka,kb->jpaqb", moments, functions, functions)
        hessian += torch.einsum("jpq,ab->jpaqb", design @ design.mT, _RIDGE / rows * identity)
        scaled = (design[:, :, None] * expected[:, None]).flatten(1, 2)
        hessian = (hessian.flatten(3).flatten(1, 2) - scaled @ scaled.mT) / rows
        hessian *= free.flatten()[:, None] * free.flatten()
        hessian.diagonal(dim1=1, dim2=2).add_(1e-11)
        step = torch.linalg.solve_ex(hessian, gradient.flatten(1)).result.view_as(weights)
        trials = losses(predicted - lengths * (step.mT @ design))
        best, choice = trials.min(0)
        weights -= lengths[choice, 0] * step
        if (trials[-1] - best).max() * rows < _LEAST_PROGRESS:
            break
    return best, weights
