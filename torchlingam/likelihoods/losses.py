"""The mean loss over the rows of each of many regressions, by a kernel where there is one."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from torchlingam.edges import Indices
from torchlingam.likelihoods.base import Batch, Likelihood
from torchlingam.ops import cuda
from torchlingam.ops.blocks import block_size
from torchlingam.ops.native import uploaded
from torchlingam.ops.node_losses import (
    Jobs,
    NodeKind,
    RowData,
    fit_gpu,
    gpu_children,
    on_cpu,
    on_gpu,
)
from torchlingam.ops.transfers import HOST, moved

# Up to here, two cores score a round of the search about as fast as Python can launch it.
_MOST_HOST_CELLS = 1 << 14


def where_quickest(data: RowData) -> RowData:
    """A copy on the host, unless the sample is large and a GPU's kernel takes every variable.

    In plain torch, a search among levels is a quarter of a million launches.
    """
    large = len(data.nodes) * data.features.shape[1] > _MOST_HOST_CELLS
    if large and (gpu_children(data) | (data.layout().likelihood == NodeKind.CONTEXT)).all():
        return data
    features, masks, contrasts = (
        moved(t, HOST) for t in (data.features, data.masks, data.contrasts)
    )
    return data._replace(features=features, masks=masks, contrasts=contrasts)


def node_losses(data: RowData, likelihoods: Sequence[Likelihood]) -> Callable[[Jobs], Tensor]:
    """A search calls the result once a round, so all that the rounds share is done here."""
    able = np.array([each.has_kernel for each in likelihoods], bool)
    if data.features.is_cpu:
        kernel: Callable[[Jobs], Tensor] = partial(on_cpu, data)
    elif has_gpu_kernels(data.features.device):
        able, kernel = able & gpu_children(data), on_gpu(data)
    else:
        return partial(reference, data, likelihoods)

    def losses_of(jobs: Jobs) -> Tensor:
        native = able[jobs.children] & (data.features.is_cpu or fit_gpu(data, jobs.parents))
        if native.all():
            return kernel(jobs)
        rest = reference(data, likelihoods, jobs.only(~native))
        if not native.any():
            return rest
        back = uploaded(np.argsort(~native, kind="stable").argsort(), rest)
        return torch.cat([kernel(jobs.only(native)), rest])[back]

    return losses_of


def has_gpu_kernels(device: torch.device) -> bool:
    return device.type == "cuda" and cuda.kernels_run_on(device)


def reference(data: RowData, likelihoods: Sequence[Likelihood], jobs: Jobs) -> Tensor:
    """In plain torch, with a few large launches for each kind of job."""
    nodes, alike = data.layout(), dict[tuple[type[Likelihood], int, object], list[int]]()
    for job, (child, outputs) in enumerate(zip(jobs.children, jobs.outputs, strict=True)):
        levels = (child, outputs) if nodes.likelihood[child] == NodeKind.LEVELS else None
        alike.setdefault((type(likelihoods[child]), nodes.row_set[child], levels), []).append(job)
    losses = data.features.new_empty(len(jobs.children))
    for (likelihood, row_set, _), numbers in alike.items():
        features = data.features[:, data.masks[row_set - 1]] if row_set else data.features
        width = 1 if likelihood.kind == NodeKind.LINE else 4 * jobs.terms.shape[1]
        most = block_size(features.device, features.shape[1] * width)
        for start in range(0, len(numbers), most):
            some: Indices = np.array(numbers[start : start + most])
            batch = Batch(data, features, jobs.only(some))
            losses[uploaded(some, features)] = likelihood.loss(batch)
    return losses
