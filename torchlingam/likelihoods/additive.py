"""The parts of a number's equation: a sum of curves, products, groups' slopes and a spread."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchlingam.edges import Array, Indices
from torchlingam.likelihoods.base import Node, combined
from torchlingam.ops.flexible_loss import flexible_losses, spread_slopes
from torchlingam.ops.group_slopes import group_slopes
from torchlingam.regression.curves import Curve, evaluate
from torchlingam.regression.least_squares import LeastSquares, group_means
from torchlingam.tuning import TUNING

_MOST_PRODUCTS = 300


class Regression(NamedTuple):
    """Each group has an intercept of its own."""

    design: Tensor
    target: Tensor
    groups: Tensor | None

    @classmethod
    def of(cls, node: Node, parents: Tensor) -> "Regression":
        skip, sample = len(node.group), node.features.sample
        design = evaluate(node.curves[skip:], parents[skip:])
        if sample.hidden is not None:  # their part stays in the noise
            design = torch.cat([design, sample.hidden[:, sample.rows_of(node.variable)]])
        target = evaluate([node.basis.first()], node.rows([node.variable]))[0]
        return cls(design, target, parents[0].long() if skip else None)

    def solved(self) -> LeastSquares:
        return LeastSquares(self.design, self.target[None], self.groups)


class Mean(NamedTuple):
    intercept: float
    terms: list[Array]  # at each parent's knots
    factors: list[list[Array]]  # the same, for the two factors of each product
    residuals: Tensor


def with_products(node: Node, regression: Regression, parents: Tensor) -> Mean:
    skip, width, fit = len(node.group), len(regression.design), regression.solved()
    # A product would pass for the groups' own slopes, where a parent differs between groups.
    left = own_slopes(node, fit.residuals[0], parents).residuals[None]
    if len(pairs := _products(node, regression, left, parents)):
        leading = _leading(node)
        features, owners = evaluate(leading, parents[skip:]), _owners(leading)
        used = features.new_tensor(np.isin(owners, owners[pairs]))[:, None]
        more = features * used, features[pairs[:, 0]] * features[pairs[:, 1]]
        regression = regression._replace(design=torch.cat([regression.design, *more]))
        fit = regression.solved()
    levels = regression.target - fit.slopes[0] @ regression.design
    weights, intercept = fit.slopes[0].cpu().numpy(), float(levels.mean())
    terms, factors = combined(node.curves[skip:], weights[:width]), []
    if len(pairs):
        added, units = combined(leading, weights[width:]), np.eye(len(owners))
        terms = [own + other for own, other in zip(terms, added, strict=True)]
        for (first, second), slope in zip(pairs, weights[-len(pairs) :], strict=True):
            for factor in (slope * units[first], units[second]):
                factors.append([0 * own.knots for own in node.group] + combined(leading, factor))
    if (groups := regression.groups) is not None:
        offsets = group_means((levels - intercept)[None], groups, count=len(node.group[0].knots))
        terms.insert(0, offsets[0].cpu().numpy())
    return Mean(intercept, terms, factors, fit.residuals[0])


def _owners(curves: list[Curve]) -> Indices:
    return np.repeat(np.arange(len(curves)), [len(curve.values) for curve in curves])


def _leading(node: Node) -> list[Curve]:
    """The functions of each parent that may enter a product: a discrete one's all, or else one."""
    features, curves = node.features, []
    for parent in node.parents[len(node.group) :]:
        basis, spread = features.bases[parent], features.spreads[parent]
        own = spread if len(spread.values) else basis  # which has no heavy tail
        curves.append(basis if parent in features.sample.nominal else own.first())
    return curves


def has_product(node: Node) -> bool:
    regression = Regression.of(node, parents := node.rows(node.parents))
    return len(_products(node, regression, regression.solved().residuals, parents)) > 0


def _products(node: Node, regression: Regression, residuals: Tensor, parents: Tensor) -> Indices:
    """Pairs of `_leading` functions, added one at a time while they pay for themselves."""
    curves, sample, rows = _leading(node), node.features.sample, parents.shape[1]
    pairs = np.argwhere(_owners(curves)[:, None] < _owners(curves))
    if not 0 < len(pairs) <= min(_MOST_PRODUCTS, rows // 10):
        return pairs[:0]
    leading = evaluate(curves, parents[len(node.group) :])
    tried = torch.cat([leading[pairs[:, 0]] * leading[pairs[:, 1]], residuals])
    left = LeastSquares(torch.cat([regression.design, leading]), tried, regression.groups).residuals
    least, chosen = sample.penalty + math.log(len(pairs) + 1) / sample.count, list[int]()
    while True:
        # Scored by its own rows' errors, or a spread that follows a parent would pass for it.
        sums, sizes = left[:-1] @ left[-1], left[:-1].square().sum(-1)
        usual = (left[:-1] * left[-1]).square().sum(-1).maximum(sizes * left[-1].square().mean())
        gains = sums.square() / (usual + 1e-9) / (2 * rows) * (sizes > 1e-6)
        if gains.max() <= least:
            return np.asarray(pairs[chosen])
        chosen.append(best := int(gains.argmax()))
        left = left - (left @ left[best] / sizes[best]).outer(left[best])


class OwnSlopes(NamedTuple):
    residuals: Tensor  # what they leave
    parents: list[int]  # that have them
    means: list[Array]  # what each term adds to the mean
    factors: list[list[Array]]  # and to each factor of their products


def own_slopes(node: Node, residuals: Tensor, parents: Tensor) -> OwnSlopes:
    curves, sample = node.curves, node.features.sample

    def nothing() -> list[Array]:
        return [np.zeros(len(curve.knots)) for curve in curves]

    places = [
        at
        for at, parent in enumerate(node.parents[1:], 1)
        if not sample.nominal.get(parent) or len(curves[at].values) == 1
    ]
    if not (node.group and len(node.group[0].values) and node.features.warped and places):
        return OwnSlopes(residuals, [], nothing(), [])
    lines = evaluate([curves[at].first() for at in places], parents[places])
    centres = group_means(lines, group := parents[0].long(), count=len(curves[0].knots))
    centred = lines - centres[:, group]
    found = group_slopes(residuals[None], centred[None], group, centres.shape[1], sample.penalty)
    changes = found.changes[0].T.cpu().numpy()
    own = OwnSlopes(residuals - found.fitted[0], [], nothing(), [])
    own.means[0] -= (changes * centres.cpu().numpy()).sum(0)
    for at, slopes, varied in zip(places, changes, found.varied[0].tolist(), strict=True):
        if varied:
            own.parents.append(node.parents[at])
            own.factors.extend([nothing(), nothing()])
            own.factors[-2][0], own.factors[-1][at] = slopes, curves[at].values[0]
        else:
            own.means[at] += slopes[0] * curves[at].values[0]
    return own


def spread_weights(residuals: Tensor, shapes: Tensor, curves: list[Curve], price: float) -> Tensor:
    """On the `shapes` that the curves give; zero unless a changing spread is the likelier."""
    if len(shapes) == 0:
        return shapes.new_zeros(0)
    batch = residuals[None], shapes[None], torch.from_numpy(_owners(curves)).to(shapes.device)[None]
    slopes, used = spread_slopes(*batch, price)
    if not used.any():
        return slopes[0]
    steady, changing = flexible_losses(*batch, TUNING.bandwidth, price)
    return slopes[0] * (changing < steady)
