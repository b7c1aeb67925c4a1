"""The standardised linear weights of what a search found, as [effect, cause]."""

import numpy as np
import torch
from torch import Tensor

from torchlingam.constraints import Constraints
from torchlingam.regression.linear import edge_weights, subset_weights
from torchlingam.regression.rule import Rule
from torchlingam.search.structure import Structure


def structure_weights(
    structure: Structure,
    factor: Tensor,
    rows: int,
    rule: Rule,
    constraints: Constraints,
    shuffled: Tensor | None = None,
) -> Tensor:
    """Only cross-validation needs the `shuffled` columns."""
    if structure.parents is None:
        assert structure.order is not None
        batch = None if shuffled is None else shuffled[None]
        order = structure.order[None]
        weights = edge_weights(factor[None], rows, order, rule, structure.earlier, batch)[0]
    else:
        effects = torch.arange(len(factor), device=structure.parents.device)
        weights = subset_weights(factor, rows, effects, structure.parents, rule, shuffled=shuffled)
    constrain_(weights, structure, factor, rows, rule, constraints, shuffled)
    return weights


def constrain_(
    weights: Tensor,
    structure: Structure,
    factor: Tensor,
    rows: int,
    rule: Rule,
    constraints: Constraints,
    shuffled: Tensor | None = None,
) -> None:
    """Fit again each variable whose possible parents break a constraint.

    Which variables may reach an effect depends on the edges before it, so this goes in order.
    """
    if not constraints:
        return
    assert structure.order is not None
    ancestry = np.eye(len(weights), dtype=bool)
    required = torch.from_numpy(constraints.required_edges).to(weights.device)
    possible = structure.possible_parents().cpu().numpy()
    for effect in structure.order.tolist():
        barred = ancestry[:, constraints.forbidden_paths[effect]].any(1)
        barred |= constraints.forbidden_edges[effect]
        if (possible[effect] & barred).any() or constraints.required_edges[effect].any():
            allowed = torch.from_numpy(possible[effect] & ~barred).to(weights.device)
            free, effects = required[effect, None], structure.order.new_tensor([effect])
            weights[effect] = subset_weights(
                factor, rows, effects, allowed | free, rule, free, shuffled
            )[0]
        ancestry[effect] |= ancestry[(weights[effect] != 0).cpu().numpy()].any(0)


def standardised_residuals(columns: Tensor, factor: Tensor, weights: Tensor) -> Tensor:
    spread = torch.linalg.vector_norm(factor - weights @ factor, dim=-1, keepdim=True)
    return columns.addmm(weights, columns, alpha=-1).div_(spread)
