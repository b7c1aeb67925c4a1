"""The batches of regressions that a search scores, and their CPU kernel."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchlingam import _C
from torchlingam.ops.native import address

Indices = NDArray[np.int64]


class Likelihood(IntEnum):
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
    intervals: Indices  # if it is coarse, the first of three features for `coarse_loss`; or 0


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


class Jobs(NamedTuple):
    """On the host. Terms and parents are padded with -1."""

    children: Indices
    outputs: Indices  # for levels, how many of the child's functions the terms bear on
    terms: Indices  # (jobs, most): features
    weights: NDArray[np.float64]
    parents: Indices


def _up(values: NDArray[Any], like: Tensor) -> Tensor:
    return torch.from_numpy(values).to(like.device, non_blocking=True)


def native_rows(data: RowData) -> dict[str, Any]:
    """For the CPU kernel, which may read them for as long as `data` lives."""
    (features, rows), nodes = data.features.shape, data.layout()
    discrete = nodes.likelihood == Likelihood.LEVELS
    ends = [nodes.first + nodes.width, nodes.target + 1, nodes.spread_first + nodes.spread_width]
    ends.append((nodes.intervals + 3) * (nodes.intervals > 0))
    if (
        data.nodes.min() < 0
        or max(np.max(ends), data.first_group + data.groups + (data.groups > 0)) > features
        or nodes.row_set.max() > len(data.masks)
        or ((nodes.first_level + nodes.width)[discrete] >= len(data.contrasts)).any()
        or (nodes.width[discrete] >= data.contrasts.shape[1]).any()
    ):
        raise ValueError("A node points outside the features, masks or contrasts.")
    return data._asdict() | {
        "features": address(data.features, torch.float64, data.features.shape),
        "rows": rows,
        "nodes": address(data.nodes, torch.int64, (len(data.nodes), len(Nodes._fields))),
        "masks": address(data.masks, torch.bool, (len(data.masks), rows)),
        "contrasts": address(data.contrasts, torch.float64, data.contrasts.shape),
        "most_levels": data.contrasts.shape[1],
    }


def _cpu(*arguments: Any) -> Tensor:
    data = RowData._make(a.contiguous() if torch.is_tensor(a) else a for a in arguments[:8])
    children, outputs, terms, weights, parents = (part.contiguous() for part in arguments[8:])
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
    _C.node_losses(torch.get_num_threads(), native_rows(data), batch, losses.data_ptr())
    return losses
