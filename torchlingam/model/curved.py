"""The mechanisms of the default: sums of curves of the parents, for a number or for a level."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from torchlingam.model.mechanisms import Mechanism
from torchlingam.ops.curve_values import interpolate


class CurveSum(Mechanism):
    """`values` is (parents, outputs, knots), and `intercept` is (outputs,)."""

    knots: Tensor

    def __init__(
        self, parents: Sequence[int], knots: Tensor, values: Tensor, intercept: Tensor
    ) -> None:
        super().__init__(parents)
        self.register_buffer("knots", knots)
        self.values, self.intercept = nn.Parameter(values), nn.Parameter(intercept)

    def outputs(self, parents: Tensor) -> Tensor:
        return interpolate(self.knots, self.values, parents).sum(0) + self.intercept[:, None]


class LocationScale(CurveSum):
    """warp(value) = mean + products + exp(log_scale) * noise

    The outputs are the mean, the log scale, and the two factors of each product. `warp` is the
    knots and values of a rising curve. The log scale keeps within `limits`.
    """

    warp: Tensor
    limits: Tensor

    def __init__(
        self, parents: Sequence[int], warp: Tensor, limits: Tensor, **curves: Tensor
    ) -> None:
        super().__init__(parents, **curves)
        self.register_buffer("warp", warp)
        self.register_buffer("limits", limits)

    def _location_and_scale(self, parents: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.outputs(parents)
        location = outputs[0] + (outputs[2::2] * outputs[3::2]).sum(0)
        return location, outputs[1].clamp(self.limits[0], self.limits[1]).exp()

    def forward(self, parents: Tensor, noise: Tensor) -> Tensor:
        mean, scale = self._location_and_scale(parents)
        return interpolate(self.warp[1:], self.warp[:1, None], (mean + scale * noise)[None])[0, 0]

    def inverse(self, parents: Tensor, value: Tensor) -> Tensor:
        mean, scale = self._location_and_scale(parents)
        return (interpolate(self.warp[:1], self.warp[1:, None], value[None])[0, 0] - mean) / scale

    def log_prob(self, parents: Tensor, value: Tensor, of_noise: Tensor) -> Tensor:
        slopes = self.warp[1].diff() / self.warp[0].diff()
        slope = slopes[torch.bucketize(value.detach(), self.warp[0, 1:-1], right=True)]
        return of_noise + (slope / self._location_and_scale(parents)[1]).log()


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
