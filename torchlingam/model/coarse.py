"""The mechanism of a column that records a finer value only coarsely."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchlingam.model.curved import LocationScale
from torchlingam.model.mechanisms import seeded_uniform
from torchlingam.ops.coarse_loss import drawn_within

_OPEN = -torch.inf, torch.inf


class Coarsened(LocationScale):
    """The finer value is cut off at a floor or a ceiling, moved to a heap, or rounded.

    `heaps` has three rows: their values, and the ends of what each stands for. `step` is 1 for
    whole numbers, and otherwise 0. `noise_scale` is that of a logistic law like the noise's.
    """

    heaps: Tensor
    step: Tensor
    noise_scale: Tensor

    def __init__(
        self,
        parents: Sequence[int],
        heaps: Tensor,
        step: Tensor,
        noise_scale: Tensor,
        **rest: Tensor,
    ) -> None:
        super().__init__(parents, **rest)
        for name, value in (("heaps", heaps), ("step", step), ("noise_scale", noise_scale)):
            self.register_buffer(name, value)

    def _heap_of(self, value: Tensor) -> tuple[Tensor, Tensor]:
        """The last heap that starts below each value, and whether it reaches that far."""
        place = (torch.bucketize(value.detach(), self.heaps[1], right=True) - 1).clamp(min=0)
        heap = self.heaps[:, place]
        return heap, (heap[1] <= value) & (value <= heap[2])

    def forward(self, parents: Tensor, noise: Tensor) -> Tensor:
        """The gradient is that of the finer value, and none past a floor or a ceiling."""
        fine = super().forward(parents, noise)
        heap, inside = self._heap_of(fine)
        past = inside & torch.where(fine < heap[0], heap[1], heap[2]).isinf()
        coarse = heap[0].where(inside, fine.round().where(self.step > 0, fine))
        return coarse.detach() + (fine - fine.detach()) * ~past

    def _drawn(
        self, parents: Tensor, value: Tensor, within: Tensor | float
    ) -> tuple[Tensor, Tensor]:
        """The noise at a quantile of what the value leaves open, and its log density there."""
        heap, inside = self._heap_of(value)
        ends = heap[1:].where(inside, torch.stack([value - self.step / 2, value + self.step / 2]))
        noise = LocationScale.inverse(self, parents, value)
        below, above = (
            (LocationScale.inverse(self, parents, end.where(end.isfinite(), value)) - noise)
            .abs()
            .masked_fill(end.isinf(), 1e30)
            for end in ends
        )
        moves, log_density = drawn_within(noise, below, above, within, self.noise_scale)
        return noise + moves * (ends[0] < ends[1]), log_density

    def inverse(self, parents: Tensor, value: Tensor) -> Tensor:
        return self._drawn(parents, value, 0.5)[0]

    def drawn_noise(self, parents: Tensor, value: Tensor, within: Tensor) -> Tensor:
        return self._drawn(parents, value, within)[0]

    def log_prob(self, parents: Tensor, value: Tensor, of_noise: Tensor) -> Tensor:
        """A chance for a heap or a whole number, and a density for any other value."""
        chance = of_noise - self._drawn(parents, value, 0.5)[1]
        is_exact = ~self._heap_of(value)[1] & (self.step == 0)
        return super().log_prob(parents, value, of_noise).where(is_exact, chance.clamp(max=0))

    def counterfactual(
        self, parents: Tensor, value: Tensor, new_parents: Tensor, generator: torch.Generator | None
    ) -> Tensor:
        noise = self.drawn_noise(parents, value, seeded_uniform(value, self.parents, generator))
        new = self.forward(new_parents, noise)
        new = new.where(self._heap_of(new)[1], value + (new - self.forward(parents, noise)))
        # A row that was not rounded to the heap beside it is not rounded afterwards.
        heap, inside = self._heap_of(value)
        own = LocationScale.inverse(self, parents, value)
        change = super().forward(new_parents, own) - super().forward(parents, own)
        change = change + (change.round() - change).detach() * self.step
        ends = self.heaps[1:, [0, -1]].diagonal()
        floor, ceiling = self.heaps[0, [0, -1]].where(ends.isinf(), ends.new_tensor(_OPEN))
        exact = inside & ~torch.isclose(value, heap[0], 1e-6, 0)
        return (value + change).clamp(floor, ceiling).where(exact, new)
