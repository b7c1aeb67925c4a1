"""Forward selection of spline terms, for many targets at once, with no pass over the rows."""

import math

import torch
from torch import Tensor

from torchlingam.ops.blocks import block_size
from torchlingam.regressors.spline_bases import Bases

_WIDTH = 6
_RIDGE = 1e-6


def screen(
    bases: Bases, rows: int, targets: Tensor, allowed: Tensor, least: int, most: int
) -> Tensor:
    """Narrow `allowed`, a (targets, variables) mask, to between `least` and `most` a target."""
    variables = allowed.shape[1]
    width = max(1, min(_WIDTH, bases.width, rows // (4 * least)))
    most = min(most, variables, max(least, rows // (2 * width)))
    gram = bases.gram.view(variables, bases.width, variables, bases.width)[:, :width, :, :width]
    projections = bases.projections.view(variables, variables, -1)[..., :width]
    step = block_size(gram.device, most * variables * width**2, on_cpu=1 << 22)
    return torch.cat(
        [
            _select(gram, projections[some], mask, rows, least, most)
            for some, mask in zip(targets.split(step), allowed.split(step), strict=True)
        ]
    )


def _select(
    gram: Tensor, unexplained: Tensor, allowed: Tensor, rows: int, least: int, most: int
) -> Tensor:
    """Block Gram-Schmidt. `unexplained` is each residual's product with every function."""
    targets, variables, width = unexplained.shape
    each = torch.arange(targets, device=gram.device)
    ridge = _RIDGE * torch.eye(width, dtype=gram.dtype, device=gram.device)
    novel = (gram.diagonal(dim1=0, dim2=2).permute(2, 0, 1) + ridge).repeat(targets, 1, 1, 1)
    taken = gram.new_empty(targets, most * width, variables, width)
    variance = gram.new_ones(targets)
    waiting, chosen = allowed.clone(), torch.zeros_like(allowed)
    # About the largest chi-squared among so many: a term left out here is not looked at again.
    by_chance = width + 2.5 * math.sqrt(width * math.log(variables))
    for count in range(most):
        lower = torch.linalg.cholesky_ex(novel).L
        scores = torch.linalg.solve_triangular(lower, unexplained[..., None], upper=False)[..., 0]
        gain, best = scores.square().sum(-1).where(waiting, -1).max(-1)
        worthwhile = gain * (rows - (count + 1) * width) > by_chance * (variance - gain)
        goes_on = (gain >= 0) & (worthwhile | (count < least))
        if not goes_on.any():
            break
        chosen[each, best] |= goes_on
        waiting &= ~chosen & goes_on[:, None]

        before = taken[:, : count * width]
        products = gram[best].flatten(2) - before[each, :, best].mT @ before.flatten(2)
        added = torch.linalg.solve_triangular(lower[each, best], products, upper=False)
        added = added.unflatten(2, (variables, width)).where(goes_on[:, None, None, None], 0)
        taken[:, count * width : (count + 1) * width] = added
        unexplained = unexplained - torch.einsum("tk,tkja->tja", scores[each, best], added)
        novel -= added.permute(0, 2, 3, 1) @ added.transpose(1, 2)
        variance = variance - gain
    return chosen
