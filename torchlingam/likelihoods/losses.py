"""`node_losses`: the mean loss over the rows of each of many regressions, in one batch.

A job explains one variable, its child, by some features. Its loss follows the child's likelihood:

- line: the approximate entropy of the standardised residual;
- flexible: the lesser of `flexible_loss.flexible_losses`, after its `group_slopes` and its
  `best_interaction`, and for a coarse child on residuals that `coarse_loss` has completed;
- levels: that of `levels_loss.fit_levels`, which fits its own weights.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchlingam.likelihoods.coarse import completed
from torchlingam.likelihoods.levels import fit_levels
from torchlingam.ops import cuda
from torchlingam.ops.blocks import block_size
from torchlingam.ops.contrasts import entropy
from torchlingam.ops.flexible_loss import best_interaction, flexible_losses
from torchlingam.ops.group_slopes import group_slopes
from torchlingam.ops.native import address, register
from torchlingam.ops.node_losses import Indices, Jobs, Likelihood, RowData, _cpu, _up


def reference(data: RowData, jobs: Jobs) -> Tensor:
    """In a few large launches for each kind of job."""
    nodes, device = data.layout(), data.features.device
    by_levels = nodes.likelihood[jobs.children] == Likelihood.LEVELS
    kinds = np.stack([nodes.likelihood, nodes.row_set], 1)[jobs.children]
    kinds = np.column_stack([kinds, np.where(by_levels, [jobs.children, jobs.outputs], -1).T])
    losses = data.features.new_empty(len(jobs.children))
    for kind in np.unique(kinds, axis=0):
        features = data.features[:, data.masks[kind[1] - 1]] if kind[1] else data.features
        size = features.shape[1] * (4 * jobs.terms.shape[1] if kind[0] else 1)
        alike, most = np.flatnonzero((kinds == kind).all(1)), block_size(device, size)
        for some in np.split(alike, range(most, len(alike), most)):
            batch = Jobs._make(part[some] for part in jobs)
            losses[_up(some, features)] = _LOSSES[kind[0]](data, features, batch)
    return losses


def _residuals(data: RowData, features: Tensor, jobs: Jobs) -> Tensor:
    terms = np.column_stack([data.layout().target[jobs.children], jobs.terms.clip(min=0)])
    weights = np.column_stack([np.ones(len(terms)), -jobs.weights * (jobs.terms >= 0)])
    return torch.nn.functional.embedding_bag(
        _up(terms, features), features, mode="sum", per_sample_weights=_up(weights, features)
    )


def _line(data: RowData, features: Tensor, jobs: Jobs) -> Tensor:
    residuals = _residuals(data, features, jobs)
    spread, mean = torch.std_mean(residuals, -1, correction=0, keepdim=True)
    return entropy(residuals.sub_(mean).div_(spread.clamp(min=1e-300)).float())


def spread_terms(data: RowData, parents: Indices) -> tuple[Indices, Indices]:
    """The features that may bear on each job's spread, and their blocks, padded with -1."""
    nodes = data.layout()
    firsts = np.column_stack([np.full(len(parents), data.first_group), nodes.spread_first[parents]])
    widths = nodes.spread_width[parents] * (parents >= 0)
    widths = np.column_stack([np.full(len(parents), data.groups), widths])
    ends, places = widths.cumsum(1), np.arange(max(widths.sum(1).max(), 1))
    blocks = (places[:, None] >= ends[:, None]).sum(-1)
    offsets = np.take_along_axis(firsts - ends + widths, blocks.clip(max=ends.shape[1] - 1), 1)
    used = blocks < ends.shape[1]
    return np.where(used, offsets + places, -1), np.where(used, blocks, -1)


def _flexible(data: RowData, features: Tensor, jobs: Jobs) -> Tensor:
    terms, blocks = (_up(part, features) for part in spread_terms(data, jobs.parents))
    penalty = data.parameter_penalty * data.features.shape[1] / features.shape[1]
    residuals, nodes = _residuals(data, features, jobs), data.layout()
    paid = residuals.new_zeros(len(residuals))
    if data.groups:
        has_line = (nodes.spread_width > 0) & ((nodes.nominal == 0) | (nodes.width == 1))
        lines = features[_up(nodes.first[jobs.parents], features)]
        lines *= _up(has_line[jobs.parents] & (jobs.parents >= 0), features)[..., None]
        group = features[data.first_group + data.groups].long()
        own = group_slopes(residuals, lines, group, data.groups + 1, penalty)
        residuals, paid = (
            residuals - own.fitted,
            paid + penalty * data.groups * own.varied.double().sum(-1),
        )
    widths = (
        nodes.spread_width[jobs.parents] * (jobs.parents >= 0) * (1 - nodes.nominal[jobs.parents])
    )
    used = np.arange(2) < widths[..., None]
    leading = features[
        _up((nodes.spread_first[jobs.parents][..., None] + np.arange(2)) * used, features)
    ]
    # It pays twice, as the best of several pairs.
    product = best_interaction(residuals, leading * _up(used, features)[..., None], 2 * penalty)
    residuals -= product.fitted
    if len(coarse := np.flatnonzero(nodes.intervals[jobs.children])):
        children, which = jobs.children[coarse], _up(coarse, features)
        rows = np.vstack(
            [nodes.target[children], nodes.intervals[children] + np.arange(3)[:, None]]
        )
        own_rows = features[_up(rows, features)]
        drawn = completed(residuals[which], own_rows[0], own_rows[1:])
        residuals[which] = drawn.residuals
        paid[which] += drawn.log_density.mean(-1)
    losses = flexible_losses(residuals, features[terms], blocks, data.bandwidth, penalty)
    return losses.amin(0) + paid + 2 * penalty * (product.slope != 0).double()


def _levels(data: RowData, features: Tensor, jobs: Jobs) -> Tensor:
    nodes, child = data.layout(), jobs.children[0]
    groups = features[data.first_group : data.first_group + data.groups]
    intercepts = torch.cat([torch.ones_like(features[:1]), groups]).expand(len(jobs.terms), -1, -1)
    terms = _up(jobs.terms, features)
    design = torch.cat([intercepts, features[terms] * (terms >= 0)[..., None]], 1)
    first, levels = int(nodes.first_level[child]), int(nodes.width[child]) + 1
    contrasts, observed = (
        data.contrasts[first : first + levels, :levels],
        features[nodes.target[child]],
    )
    return fit_levels(design, 1 + data.groups, observed.long(), contrasts, int(jobs.outputs[0]))[0]


_LOSSES = {Likelihood.LINE: _line, Likelihood.FLEXIBLE: _flexible, Likelihood.LEVELS: _levels}


def on_gpu(data: RowData, jobs: Jobs) -> Tensor:
    """One launch for lines and curves. Levels, groups, intervals and experiments take torch's."""
    nodes, features, rows = data.layout(), data.features.contiguous(), data.features.shape[1]
    spreads = (nodes.spread_width[jobs.parents] * (jobs.parents >= 0)).sum(1)
    flexible = (
        (nodes.likelihood == Likelihood.FLEXIBLE) & (nodes.intervals == 0) & (not data.groups)
    )
    plain = ((nodes.likelihood == Likelihood.LINE) | flexible) & (nodes.row_set == 0)
    fused = plain[jobs.children] & (spreads <= cuda.extension().most_spread_features)
    own, count = Jobs._make(part[fused] for part in jobs), int(fused.sum())
    listed = np.column_stack([own.children, own.terms, own.parents]).astype(np.int64)
    numbers = _up(np.append(data.nodes.numpy(), listed), features)
    weights, blocks = (
        _up(np.ascontiguousarray(own.weights), features),
        min(count, block_size(features.device, 3 * rows)),
    )
    room, losses = features.new_empty(blocks, 3, rows), features.new_empty(count)
    cuda.launch(
        "node_losses",
        features.device,
        *(address(features, torch.float64, features.shape), rows, numbers.data_ptr()),
        *(
            numbers[data.nodes.numel() :].data_ptr(),
            address(weights, torch.float64, own.terms.shape),
        ),
        *(count, own.terms.shape[1], own.parents.shape[1], data.bandwidth, data.parameter_penalty),
        *(blocks, room.data_ptr(), losses.data_ptr()),
    )
    if fused.all():
        return losses
    others = reference(data, Jobs._make(part[~fused] for part in jobs))
    return torch.cat([losses, others])[_up(np.argsort(~fused, kind="stable").argsort(), features)]


def on_device(data: RowData, jobs: Jobs) -> Tensor:
    """For features that are not on the CPU."""
    device = data.features.device
    return (on_gpu if device.type == "cuda" and cuda.kernels_run_on(device) else reference)(
        data, jobs
    )


def _elsewhere(*arguments: Any) -> Tensor:
    data = RowData(*arguments[:8])
    jobs = Jobs(*(part.cpu().numpy() for part in arguments[8:]))
    return on_device(data._replace(nodes=data.nodes.cpu()), jobs)


node_losses = register(
    "node_losses(Tensor features, Tensor nodes, Tensor masks, Tensor contrasts, int first_group, "
    "int groups, float bandwidth, float parameter_penalty, Tensor children, Tensor outputs, "
    "Tensor terms, Tensor weights, Tensor parents) -> Tensor",
    cpu=_cpu,
    elsewhere=_elsewhere,
    fake=lambda features, *rest: features.new_empty(rest[7].shape),
)
