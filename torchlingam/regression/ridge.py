"""Ridge regression: mean((y - X b)^2) + penalty * sum(b^2), on standardised data."""

from collections.abc import Iterator

import torch
from torch import Tensor

from torchlingam.regression.design import (
    Design,
    cross_validate,
    falling_grid,
    leading_least_squares,
)
from torchlingam.regression.factor import inverse, triangulate
from torchlingam.regression.rule import Rule

_GRID = 50
# On standardised data this leaves a lone weight 1/401 of its size, which is as good as no fit.
_LARGEST_PENALTY = 400.0


def ridge(design: Design, rule: Rule) -> Tensor:
    """Information criteria count effective degrees of freedom."""
    if (penalty := rule.fixed_penalty(design.rows)) is not None:
        return _solve(design, design.factor.new_full(design.factor.shape[:1], penalty))[0]
    spread = design.factor.diagonal(dim1=1, dim2=2).abs().amin(-1)
    # The least penalty shrinks even the narrowest direction by far less than its sampling error.
    low = 0.1 * spread**3 / design.rows
    grid = falling_grid(torch.full_like(low, _LARGEST_PENALTY), low, _GRID).T

    def path(part: Design) -> Iterator[Tensor]:
        return (_solve(part, penalties)[0][:, :, None] for penalties in grid)

    if rule.cross_validates:
        chosen = cross_validate(design, path, rule.criterion == "cv_1se")
    else:
        cost = design.noise() * rule.cost_per_edge(design.rows, design.predictors)
        fits = (_solve(design, penalties) for penalties in grid)
        scores = [design.errors(b[:, :, None])[..., 0] + cost * freedom for b, freedom in fits]
        chosen = torch.stack(scores).argmin(0)
    result = design.factor.new_zeros(len(design.factor), *design.allowed.shape)
    for place in chosen.unique().tolist():
        result = _solve(design, grid[place])[0].where((chosen == place)[..., None], result)
    return result


def _solve(design: Design, penalties: Tensor) -> tuple[Tensor, Tensor]:
    """Coefficients and degrees of freedom. Ridge is least squares with rows added."""
    added = penalties[:, None] * ~design.free
    factor = triangulate(torch.cat([design.factor, added.sqrt().diag_embed()], -1))
    kept = 1 - (inverse(factor).square() * added[:, None]).sum(-1)
    freedom = kept[:, None].where(design.allowed, 0).sum(-1)
    return leading_least_squares(factor, design.allowed), freedom
