"""The rows of several groups, in a few batches that the kernels can take."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchlingam.ops.contrasts import contrasts


class Padded(NamedTuple):
    """Groups of about one size. Both contrasts are zero at zero, so padding only dilutes them."""

    groups: list[int]
    columns: Tensor  # (groups, variables, most rows)
    rows: Tensor  # (groups,)

    def undiluted(self, means: Tensor) -> Tensor:
        """From (groups, ...) means over the padded rows to means over each group's own."""
        return means * (self.columns.shape[-1] / self.rows).view(-1, *[1] * (means.ndim - 1))

    def contrasts(self, values: Tensor) -> Tensor:
        return self.undiluted(contrasts(values))


class GroupRows:
    """From each group's standardised (variables, rows), and its square factor."""

    def __init__(self, columns: Sequence[Tensor], factors: Sequence[Tensor]) -> None:
        self.factor = torch.stack(list(factors))
        self.rows = np.array([own.shape[1] for own in columns], float)
        sizes = np.log2(self.rows.max() / self.rows).astype(int)
        self.batches = []
        for size in np.unique(sizes):
            groups = np.flatnonzero(sizes == size).tolist()
            padded = self.factor.new_zeros(
                len(groups), len(columns[0]), int(self.rows[groups].max())
            )
            for place, group in zip(padded, groups, strict=True):
                place[:, : columns[group].shape[1]] = columns[group]
            self.batches.append(Padded(groups, padded, padded.new_tensor(self.rows[groups])))

    @property
    def variables(self) -> int:
        return self.factor.shape[1]
