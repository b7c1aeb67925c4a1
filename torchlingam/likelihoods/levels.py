"""A variable with a few levels."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchlingam.likelihoods.mechanisms import CurveSum

# On the predictors' mean square. It only keeps a level that can be told apart exactly finite.
_RIDGE = 0.01
_MOST_STEPS = 40
_LEAST_PROGRESS = 1e-6
_STEP_LENGTHS = (1, 0.5, 0.1, 0.01, 0)


class LevelChoice(CurveSum):
    """The outputs are the logits of `levels`. The noise is uniform, and picks one by its chances.

    A level's gradient is that of its expected value.
    """

    is_discrete = True
    levels: Tensor

    def __init__(self, parents: Sequence[int], levels: Tensor, **curves: Tensor) -> None:
        super().__init__(parents, **curves)
        self.register_buffer("levels", levels)

    def _places(self, value: Tensor) -> Tensor:
        return torch.bucketize(value.detach(), (self.levels[1:] + self.levels[:-1]) / 2)[None]

    def _level(self, places: Tensor, chances: Tensor) -> Tensor:
        expected = self.levels @ chances
        return self.levels[places] + (expected - expected.detach())

    def mean(self, parents: Tensor) -> Tensor:
        return self.levels @ self.outputs(parents).softmax(0)

    def forward(self, parents: Tensor, noise: Tensor) -> Tensor:
        chances = self.outputs(parents).softmax(0)
        return self._level((_running_sums(chances)[:-1] < noise).sum(0), chances) + 0 * noise

    def inverse(self, parents: Tensor, value: Tensor) -> Tensor:
        """The middle of the noise that gives this level."""
        return self.drawn_noise(parents, value, 0.5)

    def drawn_noise(self, parents: Tensor, value: Tensor, within: Tensor | float) -> Tensor:
        chances, places = self.outputs(parents).softmax(0), self._places(value)
        through, own = _running_sums(chances).gather(0, places)[0], chances.gather(0, places)[0]
        return through - (1 - within) * own + 0 * value

    def log_prob(self, parents: Tensor, value: Tensor, of_noise: Tensor) -> Tensor:
        return self.outputs(parents).log_softmax(0).gather(0, self._places(value))[0] + 0 * value

    def counterfactual(
        self, parents: Tensor, value: Tensor, new_parents: Tensor, generator: torch.Generator | None
    ) -> Tensor:
        """A level does not reveal its noise, so that is drawn given the level.

        Each level has an exponential clock that runs at its chance, and the first to ring is seen
        (Oberst and Sontag, 2019). That does not depend on how the levels are numbered.
        """
        before, after = (self.outputs(given).log_softmax(0) for given in (parents, new_parents))
        generator = generator or torch.Generator().manual_seed(
            len(self.parents) + 31 * sum(self.parents)
        )
        waits = torch.empty(before.shape, dtype=before.dtype, device=generator.device)
        waits, seen = waits.exponential_(generator=generator).to(before.device), self._places(value)
        times = waits.gather(0, seen) + (waits * (-before.detach()).exp()).scatter(0, seen, 0)
        places = (times.log() + (before - after).detach()).argmin(0)
        level = self._level(places, after.exp())
        return level + (value - self.levels[seen[0]]) * (places == seen[0]) + 0 * before[0]


def _running_sums(chances: Tensor) -> Tensor:
    """As a product, since CUDA refuses a cumsum of floats in deterministic mode."""
    return chances.new_ones(len(chances), len(chances)).tril() @ chances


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
