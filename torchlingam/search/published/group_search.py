"""The order search where each group has weights and a noise scale of its own."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from torchlingam.constraints import Constraints
from torchlingam.edges import Indices
from torchlingam.likelihoods.sample import Sample
from torchlingam.ops.blocks import block_size
from torchlingam.ops.contrasts import entropy_from
from torchlingam.ops.node_losses import Jobs
from torchlingam.regression.linear import listed_weights
from torchlingam.search.families import line_family
from torchlingam.search.likelihood import Search
from torchlingam.search.published.group_rows import GroupRows


def group_search(data: GroupRows, constraints: Constraints) -> Search:
    grams, rows = (data.factor @ data.factor.mT).cpu(), float(data.rows.sum())
    family = replace(
        line_family(Sample(data.factor[0, :, :0], rows), grams[0], None, rows),
        grams=grams,
        shares=(data.rows / rows).tolist(),
        in_groups=True,
    )
    losses = partial(_losses, data, grams, family.parameter_penalty)
    return Search(replace(family, losses=losses), constraints)


def _losses(data: GroupRows, grams: Tensor, penalty: float, jobs: Jobs) -> Tensor:
    """The groups share the shape of a noise, unless their own are worth the `penalty`."""
    cells = len(data.rows) * max(int(data.rows.max()), data.variables)
    most, shares = block_size(data.factor.device, cells, 1 << 20), grams.new_tensor(data.rows)
    blocks = np.split(np.arange(len(jobs.children)), range(most, len(jobs.children), most))
    means = torch.cat(
        [_contrasts(data, grams, jobs.children[b], jobs.parents[b]) for b in blocks], 1
    )
    shares /= data.rows.sum()
    # Two contrasts describe a noise's shape.
    extra = 2 * penalty * (1 - 1 / len(shares)) / data.rows.sum()
    pooled = entropy_from(torch.tensordot(shares, means, 1))
    return pooled.minimum(shares @ entropy_from(means) + extra)


def _contrasts(data: GroupRows, grams: Tensor, children: Indices, parents: Indices) -> Tensor:
    """Of the standardised residuals, by group and job."""
    job, place = np.nonzero(parents >= 0)
    mixtures = grams.new_zeros(len(grams), len(children), data.variables)
    mixtures[:, job, parents[job, place]] = -listed_weights(
        children[job], parents[job, place], gram=grams, runs=job
    )
    mixtures[:, range(len(children)), children] = 1
    mixtures = mixtures.to(data.factor.device)
    mixtures /= torch.linalg.vector_norm(mixtures @ data.factor, dim=-1, keepdim=True)
    means = mixtures.new_empty(*mixtures.shape[:2], 2)
    for batch in data.batches:
        means[batch.groups] = batch.contrasts((mixtures[batch.groups] @ batch.columns).float())
    return means.cpu()
