"""Edge weights for a causal order or for sets of possible parents.

Weights are standardised, [effect, cause], and in the variables' own numbering. Only
cross-validation reads `columns`, whose rows must then be in a random order.
"""

import numpy as np
import torch
from torch import Tensor

from torchlingam.ordering.constraints import Constraints
from torchlingam.regression.design import Design
from torchlingam.regression.factor import reordered, triangulate
from torchlingam.regression.lasso import lasso
from torchlingam.regression.ridge import ridge
from torchlingam.regression.rule import Rule

LEAST_SQUARES = Rule("ols")


def regress(design: Design, rule: Rule) -> Tensor:
    if rule.regression == "ols":
        return design.least_squares()
    return ridge(design, rule) if rule.regression == "ridge" else lasso(design, rule)


def edge_weights(
    columns: Tensor, factor: Tensor, order: Tensor, rule: Rule, earlier: Tensor | None = None
) -> Tensor:
    """For a batch, with `order` (members, variables). `earlier` is how many variables may be
    parents at each place of the order: by default, all those before it."""
    places = torch.arange(order.shape[1], device=order.device)
    design = Design(
        reordered(factor, order),
        places < (places if earlier is None else earlier)[:, None],
        torch.zeros_like(order, dtype=torch.bool),
        columns.shape[-1],
        columns.take_along_dim(order[..., None], 1) if rule.cross_validates else None,
    )
    return renumbered(regress(design, rule), order)


def renumbered(weights: Tensor, order: Tensor) -> Tensor:
    """From places in the order back to the variables' own numbers."""
    place = order.argsort(-1)
    by_effect = weights.gather(-2, place[..., None].expand_as(weights))
    return by_effect.gather(-1, place[:, None].expand_as(weights))


def subset_weights(
    columns: Tensor, factor: Tensor, effects: Tensor, allowed: Tensor, required: Tensor, rule: Rule
) -> Tensor:
    """For one data set: each of `effects` on its row of the mask `allowed`, shaped like that."""
    weights = factor.new_zeros(allowed.shape)
    counts = allowed.sum(-1)
    for count in counts[counts > 0].unique().tolist():
        which = (counts == count).nonzero()
        causes = allowed[which[:, 0]].nonzero()[:, 1].view(-1, count)
        variables = torch.cat([causes, effects[which]], 1)
        design = Design(
            triangulate(factor[variables]),
            torch.arange(count + 1, device=factor.device)[None] < count,
            required[which, variables],
            columns.shape[-1],
            columns[variables] if rule.cross_validates else None,
        )
        weights[which, causes] = regress(design, rule)[:, 0, :-1]
    return weights


def parent_weights(
    columns: Tensor, factor: Tensor, parents: Tensor, rule: Rule = LEAST_SQUARES
) -> Tensor:
    """For one data set: every variable on its row of the mask `parents`."""
    effects = torch.arange(len(parents), device=parents.device)
    return subset_weights(columns, factor, effects, parents, torch.zeros_like(parents), rule)


def constrain_(
    weights: Tensor,
    columns: Tensor,
    factor: Tensor,
    order: Tensor,
    allowed: Tensor,
    constraints: Constraints,
    rule: Rule,
) -> None:
    """Fit again each variable of one data set whose `allowed` parents break a constraint.

    Which variables may reach an effect depends on the edges before it, so this goes in order.
    """
    ancestry = np.eye(len(order), dtype=bool)
    required = torch.from_numpy(constraints.required_edges).to(allowed.device)
    masks = allowed.cpu().numpy()
    for effect in order.tolist():
        barred = ancestry[:, constraints.forbidden_paths[effect]].any(1)
        barred |= constraints.forbidden_edges[effect]
        if (masks[effect] & barred).any() or constraints.required_edges[effect].any():
            own = torch.from_numpy(masks[effect] & ~barred).to(allowed.device) | required[effect]
            weights[effect] = subset_weights(
                columns, factor, order.new_tensor([effect]), own[None], required[effect, None], rule
            )[0]
        ancestry[effect] |= ancestry[(weights[effect] != 0).cpu().numpy()].any(0)
