"""The batches of regressions that a search scores, and the kernels that score them.

A job explains one variable, its child, by some features. Each likelihood's `loss` is the reference.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchlingam import _C
from torchlingam.edges import Indices
from torchlingam.ops import cuda
from torchlingam.ops.blocks import block_size
from torchlingam.ops.native import address, taken, uploaded

_THREADS_AT_ONCE = 1 << 18  # about what a large GPU holds


class NodeKind(IntEnum):
    LINE = 0
    FLEXIBLE = 1
    LEVELS = 2
    CONTEXT = 3  # regressed on, but never explained


class Nodes(NamedTuple):
    """An entry for each variable. The fields are those of `Node` in node_losses.h."""

    likelihood: Indices
    first: Indices  # its block of features, of which the first is its line
    width: Indices
    nominal: Indices  # whether the block is only ever used whole
    target: Indices  # the feature that is explained; for levels, their numbers
    spread_first: Indices  # its features for a child's spread
    spread_width: Indices
    row_set: Indices  # 0 for all rows, or one more than a row of the masks
    first_level: Indices  # its first row of the contrasts
    own: Indices  # the first of its likelihood's own features, or 0


class RowData(NamedTuple):
    features: Tensor  # (features, rows), float64
    nodes: Tensor  # (variables, fields), on the CPU
    masks: Tensor  # (row sets, rows)
    contrasts: Tensor  # (levels of all variables, most levels)
    first_group: int = 0  # the features that tell the groups apart; the next has their numbers
    groups: int = 0
    bandwidth: float = 0.0
    parameter_penalty: float = 0.0  # for each row

    def layout(self) -> Nodes:
        return Nodes(*self.nodes.numpy().T)

    def unset(self, variables: Indices, rows: int) -> Tensor:
        """(variables, rows): of the first rows, those in which no experiment set each."""
        masks = torch.nn.functional.pad(self.masks[:, :rows], (0, 0, 1, 0), value=True)
        return taken(masks, self.layout().row_set[variables])


class Jobs(NamedTuple):
    """On the host. Terms and parents are padded with -1."""

    children: Indices
    outputs: Indices  # for levels, how many of the child's functions the terms bear on
    terms: Indices  # (jobs, most): features
    weights: NDArray[np.float64]
    parents: Indices

    def only(self, some: NDArray[Any]) -> "Jobs":
        return Jobs._make(part[some] for part in self)


def native_rows(data: RowData, children: Indices | slice = slice(None)) -> dict[str, Any]:
    """For the CPU kernel, which keeps what it derives from them. So they must not change."""
    (features, rows), nodes = data.features.shape, data.layout()
    discrete = nodes.likelihood == NodeKind.LEVELS
    ends = [nodes.first + nodes.width, nodes.target + 1, nodes.spread_first + nodes.spread_width]
    intervals = (nodes.own[children] + 3) * (nodes.own[children] > 0)
    if (
        data.nodes.min() < 0
        or max(np.max(ends), intervals.max(), data.first_group + data.groups + (data.groups > 0))
        > features
        or nodes.row_set.max() > len(data.masks)
        or ((nodes.first_level + nodes.width)[discrete] >= len(data.contrasts)).any()
        or (nodes.width[discrete] >= data.contrasts.shape[1]).any()
    ):
        raise ValueError("A node points outside the features, masks or contrasts.")
    return data._asdict() | {
        "held": data,
        "features": address(data.features, torch.float64, data.features.shape),
        "derived": _C.DerivedFeatures(features),
        "rows": rows,
        "nodes": address(data.nodes, torch.int64, (len(data.nodes), len(Nodes._fields))),
        "masks": address(data.masks, torch.bool, (len(data.masks), rows)),
        "contrasts": address(data.contrasts, torch.float64, data.contrasts.shape),
        "most_levels": data.contrasts.shape[1],
    }


def on_cpu(data: RowData, jobs: Jobs) -> Tensor:
    children, outputs, terms, weights, parents = (
        torch.from_numpy(np.ascontiguousarray(part)) for part in jobs
    )
    count, variables = len(children), len(data.nodes)
    for values, low, end in (
        (children, 0, variables),
        (parents, -1, variables),
        (terms, -1, len(data.features)),
        (outputs - data.nodes[children.clamp(0, variables - 1), 2], -len(data.features), 1),
    ):
        if ((values < low) | (values >= end)).any():
            raise ValueError("A job points outside the variables or the features.")
    batch = {
        "count": count,
        "most_terms": terms.shape[1],
        "most_parents": parents.shape[1],
        "children": address(children, torch.int64, (count,)),
        "outputs": address(outputs, torch.int64, (count,)),
        "terms": address(terms, torch.int64, (count, terms.shape[1])),
        "weights": address(weights, torch.float64, terms.shape),
        "parents": address(parents, torch.int64, (count, parents.shape[1])),
    }
    losses = data.features.new_empty(count)
    _C.node_losses(
        torch.get_num_threads(), native_rows(data, jobs.children), batch, losses.data_ptr()
    )
    return losses


def gpu_children(data: RowData) -> NDArray[np.bool_]:
    """Those that its kernel takes: lines and curves, with no groups, intervals or experiments."""
    nodes = data.layout()
    flexible = (nodes.likelihood == NodeKind.FLEXIBLE) & (nodes.own == 0) & (not data.groups)
    return np.asarray(((nodes.likelihood == NodeKind.LINE) | flexible) & (nodes.row_set == 0))


def fit_gpu(data: RowData, parents: Indices) -> NDArray[np.bool_] | bool:
    """Whether its kernel has room for the spreads of each job's parents."""
    widths, most = data.layout().spread_width, cuda.extension().most_spread_features
    if widths.max() * parents.shape[1] <= most:
        return True
    return np.asarray((widths[parents] * (parents >= 0)).sum(1) <= most)


def _threads(jobs: int, rows: int) -> int:
    """Of each block: a few rows a thread, and the more threads, the fewer jobs there are."""
    wanted = min(rows // 4, _THREADS_AT_ONCE // jobs)
    return next((count for count in (1024, 512) if wanted >= count), 256)


def on_gpu(data: RowData) -> Callable[[Jobs], Tensor]:
    """A function that scores jobs that fit the kernel, with one upload and one launch."""
    features, rows, device = (
        data.features.contiguous(),
        data.features.shape[1],
        data.features.device,
    )
    floats = features.float() if data.bandwidth else features[:0].float()
    nodes = uploaded(data.nodes.numpy(), features)

    def losses_of(jobs: Jobs) -> Tensor:
        count, weights = len(jobs.children), jobs.weights.view(np.int64)
        parts = jobs.children[:, None], jobs.terms, jobs.parents, weights
        listed = uploaded(np.concatenate(parts, 1, dtype=np.int64), features)
        blocks = min(count, block_size(device, rows))
        room, losses = floats.new_empty(blocks, 3, rows), features.new_empty(count)
        cuda.launch(
            "node_losses",
            device,
            *(address(features, torch.float64, features.shape), floats.data_ptr(), rows),
            *(nodes.data_ptr(), listed.data_ptr(), count, weights.shape[1], jobs.parents.shape[1]),
            *(data.bandwidth, data.parameter_penalty, blocks, _threads(count, rows)),
            *(room.data_ptr(), losses.data_ptr()),
        )
        return losses

    return losses_of
