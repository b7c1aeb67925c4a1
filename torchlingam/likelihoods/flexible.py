"""A number with a curved mean, a changing spread and any noise."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from torchlingam.edges import Indices
from torchlingam.likelihoods.additive import Regression, own_slopes, spread_weights, with_products
from torchlingam.likelihoods.base import Batch, Fitted, Likelihood, Node, combined
from torchlingam.likelihoods.mechanisms import CurveSum, LogDensity, Mechanism
from torchlingam.ops.curve_values import interpolate
from torchlingam.ops.flexible_loss import best_interaction, flexible_losses
from torchlingam.ops.group_slopes import group_slopes
from torchlingam.ops.native import uploaded
from torchlingam.ops.node_losses import RowData
from torchlingam.regression.curves import evaluate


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
        return self._noise(value, *self._location_and_scale(parents))

    def _noise(self, value: Tensor, mean: Tensor, scale: Tensor) -> Tensor:
        """`value` may have several for each row, along a first dimension."""
        warped = interpolate(self.warp[:1], self.warp[1:, None], value.flatten()[None])
        return (warped.view_as(value) - mean) / scale

    def _log_slope(self, value: Tensor, scale: Tensor) -> Tensor:
        slopes = self.warp[1].diff() / self.warp[0].diff()
        slope = slopes[torch.bucketize(value.detach(), self.warp[0, 1:-1], right=True)]
        return (slope / scale).log()

    def log_prob(self, parents: Tensor, value: Tensor, of_noise: LogDensity) -> Tensor:
        mean, scale = self._location_and_scale(parents)
        return of_noise(self._noise(value, mean, scale)) + self._log_slope(value, scale)


class Flexible(Likelihood):
    """The noise's entropy is a kernel's. Groups' own slopes and one product enter if they pay."""

    has_kernel = True
    mechanism: ClassVar[type[Mechanism]] = LocationScale
    saved_as = "location and scale"

    @classmethod
    def loss(cls, batch: Batch) -> Tensor:
        (data, features, jobs), nodes = batch, batch.data.layout()
        penalty = data.parameter_penalty * data.features.shape[1] / features.shape[1]
        residuals, present = batch.residuals(), jobs.parents >= 0
        paid = residuals.new_zeros(len(residuals))
        if data.groups:
            has_line = (nodes.spread_width > 0) & ((nodes.nominal == 0) | (nodes.width == 1))
            lines = batch.take(nodes.first[jobs.parents])
            lines *= uploaded(has_line[jobs.parents] & present, features)[..., None]
            group = features[data.first_group + data.groups].long()
            slopes = group_slopes(residuals, lines, group, data.groups + 1, penalty)
            residuals -= slopes.fitted
            paid += penalty * data.groups * slopes.varied.double().sum(-1)
        widths = nodes.spread_width[jobs.parents] * present * (1 - nodes.nominal[jobs.parents])
        used = np.arange(2) < widths[..., None]
        leading = batch.take((nodes.spread_first[jobs.parents][..., None] + np.arange(2)) * used)
        leading *= uploaded(used, features)[..., None]
        # It pays twice, as the best of several pairs.
        product = best_interaction(residuals, leading, 2 * penalty)
        paid += 2 * penalty * (product.slope != 0).double()
        residuals, log_density = cls._exact_residuals(batch, residuals - product.fitted)
        terms, blocks = _spread_terms(data, jobs.parents)
        spreads = batch.take(terms), uploaded(blocks, features)
        losses = flexible_losses(residuals, *spreads, data.bandwidth, penalty)
        return losses.amin(0) + paid + log_density

    @classmethod
    def _exact_residuals(cls, batch: Batch, residuals: Tensor) -> tuple[Tensor, Tensor | float]:
        """With the mean log density of any draws that made them so."""
        return residuals, 0.0

    def fit(self, node: Node) -> Fitted:
        rows, features = node.rows(node.parents), node.features
        regression = self._exact_regression(node, Regression.of(node, rows))
        intercept, means, factors, residuals = with_products(node, regression, rows)
        slopes = own_slopes(node, residuals, rows)
        means = [shared + own for shared, own in zip(means, slopes.means, strict=True)]
        factors += slopes.factors
        if (shifts := features.sample.shifts) is not None:  # then its own scale is straight
            knots, line = node.basis.knots, node.basis.values[0]
            means[0] += shifts[node.variable].cpu().numpy() * np.ptp(line) / np.ptp(knots)

        spreads = node.group + [
            features.spreads[parent] if features.warped else own.first(0)
            for parent, own in [*zip(node.parents, node.curves, strict=True)][len(node.group) :]
        ]
        shapes = evaluate(spreads, rows)
        weights = spread_weights(slopes.residuals, shapes, spreads, features.sample.penalty)
        log_scale, by_parent = weights @ shapes, combined(spreads, weights.cpu().numpy())
        warp = node.in_units(node.basis.knots, node.variable), node.basis.values[0]
        tensors = node.tables([means, by_parent, *factors]) | {
            "warp": torch.from_numpy(np.stack(warp)),
            "limits": torch.stack(log_scale.aminmax()).cpu(),
            "intercept": torch.from_numpy(np.pad([intercept], (0, 1 + len(factors)))),
        }
        tensors |= self._own_tensors(node, slopes.residuals * (-log_scale).exp())
        spread = [p for p, part in zip(node.parents, by_parent, strict=True) if part.any()]
        return Fitted(self.mechanism(node.parents, **tensors), spread, slopes.parents)

    def _exact_regression(self, node: Node, regression: Regression) -> Regression:
        return regression

    def _own_tensors(self, node: Node, noise: Tensor) -> dict[str, Tensor]:
        return {}


def _spread_terms(data: RowData, parents: Indices) -> tuple[Indices, Indices]:
    """The features that may bear on each job's spread, and their blocks, padded with -1."""
    nodes = data.layout()
    firsts = np.column_stack([np.full(len(parents), data.first_group), nodes.spread_first[parents]])
    widths = nodes.spread_width[parents] * (parents >= 0)
    widths = np.column_stack([np.full(len(parents), data.groups), widths])
    ends, places = widths.cumsum(1), np.arange(max(widths.sum(1).max(), 1))
    blocks = (places[:, None] >= ends[:, None]).sum(-1)
    offsets = np.take_along_axis(firsts - ends + widths, blocks.clip(max=ends.shape[1] - 1), 1)
    used = blocks < ends.shape[1]
    return np.where(used, offsets + places, -1), np.where(used, blocks, -1)
