"""The mean loss over the rows of each of many regressions, by a kernel where there is one."""

from collections.abc import Sequence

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
    fits_gpu,
    gpu_children,
    on_cpu,
    on_gpu,
)

# Up to here, two cores score a round of the search about as fast as Python can launch it.
_MOST_HOST_CELLS = 1 << 14


def where_quickest(data: RowData) -> RowData:
    """A copy on the host, unless the sample is large and a GPU's kernel takes every variable.

    In plain torch, a search among levels is a quarter of a million launches.
    """
    large = len(data.nodes) * data.features.shape[1] > _MOST_HOST_CELLS
    if large and (gpu_children(data) | (data.layout().likelihood == NodeKind.CONTEXT)).all():
        return data
    moved = {name: getattr(data, name).cpu() for name in ("features", "masks", "contrasts")}
    return data._replace(**moved)


def node_losses(data: RowData, likelihoods: Sequence[Likelihood], jobs: Jobs) -> Tensor:
    device = data.features.device
    native = np.array([likelihoods[child].has_kernel for child in jobs.children], bool)
    if device.type != "cpu":
        native &= has_gpu_kernels(device) and fits_gpu(data, jobs)
    if not native.any():
        return reference(data, likelihoods, jobs)
    losses = (on_cpu if device.type == "cpu" else on_gpu)(data, jobs.only(native))
    if native.all():
        return losses
    back = uploaded(np.argsort(~native, kind="stable").argsort(), losses)
    return torch.cat([losses, reference(data, likelihoods, jobs.only(~native))])[back]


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
