"""A target's departure from normal, split over the variables' noises."""

import numpy as np
import torch
from torch import Tensor

from torchlingam.dag import descendants
from torchlingam.model.equations import EquationSystem
from torchlingam.ops.blocks import block_size

_ORDERS = 3  # and the reverse of each, which makes the split exact for products of two


def attributed(
    equations: EquationSystem, noise: Tensor, usual: Tensor, target: int, size: int
) -> Tensor:
    """Shapley values, as (variables, rows). Only the first `size` variables have noise to move."""
    edges = np.zeros((len(noise),) * 2, bool)
    for child, parents in enumerate(equations.parents):
        edges[parents, child] = True
    above = np.flatnonzero(descendants(edges, target)[:size])
    places, count = torch.from_numpy(above).to(noise.device), len(above)
    start = torch.cat([usual[:size, None].expand(-1, noise.shape[1]), noise[size:]])
    if not any(str(variable) in equations.mechanisms for variable in above):
        responses = torch.linalg.inv(torch.eye(len(noise)).to(noise) - equations.matrix())[target]
        parts = responses[places, None] * (noise - start)[places]
        return torch.zeros_like(noise).index_copy(0, places, parts)

    # Each order gives the variables their own noise one by one, and credits each with its step.
    rng = np.random.default_rng(0)
    ranks = np.array([rng.permutation(count) for _ in range(_ORDERS)])
    ranks = np.vstack([ranks, count - 1 - ranks])
    own = np.zeros((len(noise), len(ranks), count + 1, 1), bool)
    own[above] = (ranks.T[..., None] < np.arange(count + 1))[..., None]
    moved, taken = (torch.from_numpy(each).to(noise.device) for each in (own, ranks))
    step, blocks = block_size(noise.device, own.size), []
    for new, old in zip(noise.split(step, 1), start.split(step, 1), strict=True):
        mixed = new[:, None, None].where(moved, old[:, None, None])
        steps = equations(mixed.flatten(1), {})[target].view(mixed.shape[1:]).diff(dim=1)
        blocks.append(steps.take_along_dim(taken[..., None], 1).mean(0))
    return torch.zeros_like(noise).index_copy(0, places, torch.cat(blocks, 1))
