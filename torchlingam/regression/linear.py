"""Edge weights for a causal order or for sets of possible parents.

Weights are standardised, [effect, cause], and in the variables' own numbering. Only
cross-validation needs the `shuffled` columns, whose rows are in a random order.
"""

import numpy as np
import torch
from torch import Tensor

from torchlingam.dag import Mask
from torchlingam.edges import Indices
from torchlingam.ops.gram_slopes import MOST_TERMS, gram_slopes
from torchlingam.ops.native import uploaded
from torchlingam.regression.design import Design
from torchlingam.regression.factor import reordered, triangulate
from torchlingam.regression.lasso import lasso
from torchlingam.regression.ridge import ridge
from torchlingam.regression.rule import Rule

LEAST_SQUARES = Rule("ols")
# With a smaller share of a child's variance left, a Gram matrix has too few digits for its weights.
_LEAST_GRAM_RESIDUAL = 1e-4


def regress(design: Design, rule: Rule) -> Tensor:
    if rule.regression == "ols":
        return design.least_squares()
    return ridge(design, rule) if rule.regression == "ridge" else lasso(design, rule)


def edge_weights(
    factor: Tensor,
    rows: int,
    order: Tensor,
    rule: Rule,
    earlier: Tensor | None = None,
    shuffled: Tensor | None = None,
) -> Tensor:
    """For a batch, with `order` (members, variables). `earlier` is how many variables may be
    parents at each place of the order: by default, all those before it."""
    positions = torch.arange(order.shape[1], device=order.device)
    design = Design(
        reordered(factor, order),
        positions < (positions if earlier is None else earlier)[:, None],
        torch.zeros_like(order, dtype=torch.bool),
        rows,
        None if shuffled is None else shuffled.take_along_dim(order[..., None], 1),
    )
    return renumbered(regress(design, rule), order)


def renumbered(weights: Tensor, order: Tensor) -> Tensor:
    """From places in the order back to the variables' own numbers."""
    place = order.argsort(-1)
    by_effect = weights.gather(-2, place[..., None].expand_as(weights))
    return by_effect.gather(-1, place[:, None].expand_as(weights))


def subset_weights(
    factor: Tensor,
    rows: int,
    effects: Tensor,
    allowed: Tensor,
    rule: Rule = LEAST_SQUARES,
    required: Tensor | None = None,
    shuffled: Tensor | None = None,
) -> Tensor:
    """For one data set: each of `effects` on its row of the mask `allowed`, shaped like that."""
    weights = factor.new_zeros(allowed.shape)
    counts = allowed.sum(-1)
    required = torch.zeros_like(allowed) if required is None else required
    for count in counts[counts > 0].unique().tolist():
        which = (counts == count).nonzero()
        causes = allowed[which[:, 0]].nonzero()[:, 1].view(-1, count)
        variables = torch.cat([causes, effects[which]], 1)
        design = Design(
            triangulate(factor[variables]),
            torch.arange(count + 1, device=factor.device)[None] < count,
            required[which, variables],
            rows,
            None if shuffled is None else shuffled[variables],
        )
        weights[which, causes] = regress(design, rule)[:, 0, :-1]
    return weights


def listed_weights(
    child: Indices,
    parent: Indices,
    factor: Tensor | None = None,
    gram: Tensor | None = None,
    ridge: float = 0.0,
    runs: Indices | None = None,
) -> Tensor:
    """Least squares for edges that are sorted by child, with an entry for each.

    It reads the `gram` matrix, or the `factor`, which loses no digits. Given both, it reads the
    factor unless the kernel for the other will do. Either may have leading dimensions. Where a
    child has several regressions, `runs` numbers them.
    """
    counts = np.bincount(runs := child if runs is None else runs)
    if gram is not None and gram.is_cpu and gram.ndim == 2 and counts.max(initial=0) <= MOST_TERMS:
        weights = gram_slopes(gram, child, parent, counts, ridge)
        if factor is None:
            return weights
        explained = np.bincount(runs, weights.numpy() * gram.numpy()[child, parent])
        if explained.max(initial=0) < 1 - _LEAST_GRAM_RESIDUAL:
            return weights
    source = gram if factor is None else factor
    assert source is not None
    weights = source.new_empty(*source.shape[:-2], len(child))
    for count in np.unique(counts[counts > 0]):
        edges = (counts.cumsum() - counts)[counts == count, None] + np.arange(count)
        both = uploaded(np.column_stack([parent[edges], child[edges[:, 0]]]), source)
        if factor is not None:
            lower = triangulate(source[..., both, :])
        else:
            blocks = source[..., both[..., None], both[:, None]]
            blocks.diagonal(0, -2, -1).add_(ridge)
            lower = torch.linalg.cholesky_ex(blocks).L
        solved = torch.linalg.solve_triangular(
            lower[..., :-1, :-1], lower[..., -1:, :-1], upper=False, left=False
        )
        weights[..., uploaded(edges, source)] = solved[..., 0, :]
    return weights


def parent_weights(
    parents: Mask, factor: Tensor | None = None, gram: Tensor | None = None
) -> Tensor:
    """The same, as (..., effects, causes)."""
    child, parent = np.nonzero(parents)
    listed = listed_weights(child, parent, factor, gram)
    weights = listed.new_zeros(*listed.shape[:-1], *parents.shape)
    effects, causes = uploaded(np.stack([child, parent]), listed)
    weights[..., effects, causes] = listed
    return weights


def residual_factor(parents: Mask, factor: Tensor) -> Tensor:
    """Rows whose products are the covariances of the residuals on those parents."""
    return factor - parent_weights(parents, factor) @ factor
