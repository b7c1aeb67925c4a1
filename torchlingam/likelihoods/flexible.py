"""A number with a curved mean, a changing spread and any noise."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchlingam.likelihoods.mechanisms import CurveSum
from torchlingam.ops.curve_values import interpolate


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
