"""Least squares on rows, with an intercept for each group, and weights."""

import torch
from torch import Tensor

# Spline bases of different variables can overlap, where lines have passed the gate.
_RIDGE = 1e-12


def group_means(
    features: Tensor, groups: Tensor, weights: Tensor | None = None, count: int | None = None
) -> Tensor:
    """(features, groups). `weights` are of the rows or of the cells. An empty group has zero."""
    weights = torch.ones_like(features[:1]) if weights is None else torch.atleast_2d(weights)
    count = count or int(groups.max()) + 1
    sums, sizes = (
        own.new_zeros(len(own), count).index_add_(1, groups, own)
        for own in (features * weights, weights)
    )
    return sums / sizes.clamp(min=1e-300)


def centred_(features: Tensor, groups: Tensor | None, weights: Tensor | None = None) -> Tensor:
    """(features, rows), in place, within each group."""
    if groups is not None and len(features):
        return features.sub_(group_means(features, groups, weights)[:, groups])
    mean = features.mean(-1) if weights is None else features @ weights / weights.sum()
    return features.sub_(mean[:, None])


def slopes_on(predictors: Tensor, targets: Tensor) -> Tensor:
    """(..., targets, predictors), of centred rows or of a factor's. The predictors are distinct."""
    slopes: Tensor = torch.linalg.solve(predictors @ predictors.mT, predictors @ targets.mT).mT
    return slopes


class LeastSquares:
    """Of (targets, rows) on (predictors, rows). Predictors that the others span get no weight."""

    def __init__(
        self,
        design: Tensor,
        targets: Tensor,
        groups: Tensor | None = None,
        weights: Tensor | None = None,
    ) -> None:
        size, rows = design.shape
        both = centred_(torch.cat([design, targets]), groups, weights)
        self._robust = weights is not None
        self._roots = both.new_ones(rows) if weights is None else weights.sqrt()
        scaled = both[:size] * self._roots
        floor = (_RIDGE * scaled.square().sum(-1).clamp(min=rows)).sqrt().diag()
        basis, triangle = torch.linalg.qr(torch.cat([scaled.T, floor]))
        self._basis = basis[:rows]
        self._root = torch.linalg.solve_triangular(triangle, torch.eye(size).to(both), upper=True)
        self.slopes = (both[size:] * self._roots) @ self._basis @ self._root.T
        self.residuals = both[size:] - self.slopes @ both[:size]
        self._groups = groups
        intercepts = 1 if groups is None else int(groups.bincount().count_nonzero())
        self.freedom = max(rows - size - intercepts, 1)

    @property
    def inverse(self) -> Tensor:
        """Of the weighted Gram matrix."""
        return self._root @ self._root.T

    def variances(self) -> Tensor:
        """Of the slopes: the classical ones, or with weights those of `contrast`."""
        if self._robust:
            return self._left_out().square() @ (self._basis @ self._root.T).square()
        return (
            self.residuals.square().sum(-1, keepdim=True) / self.freedom * self.inverse.diagonal()
        )

    def influences(self) -> Tensor:
        """(predictors, rows): each row's part in the errors of a lone target's slopes."""
        return self._left_out() * (self._root @ self._basis.T)

    def influence(self, contrast: Tensor) -> Tensor:
        """(targets, rows): each row's part in the error of a weighted sum of the leading slopes."""
        return self._left_out() * (self._basis @ (contrast @ self._root[: len(contrast)]))

    def contrast(self, contrast: Tensor) -> tuple[Tensor, Tensor]:
        """That sum, and its HC3 variance (MacKinnon and White, 1985), for each target."""
        return self.slopes[:, : len(contrast)] @ contrast, self.influence(contrast).square().sum(-1)

    def _left_out(self) -> Tensor:
        weights, leverage = self._roots.square(), self._basis.square().sum(-1)
        scaled, least = self.residuals * self._roots, 1 / len(weights)
        if self._groups is None:
            return scaled / (1 - leverage - weights / weights.sum()).clamp(min=least)
        # A group's mean takes a degree of freedom, but no slope leans on it.
        sizes = self._groups.bincount()[self._groups].to(weights)
        return scaled / (1 - 1 / sizes).clamp(min=least).sqrt() / (1 - leverage).clamp(min=least)
