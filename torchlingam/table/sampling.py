"""A random sample of rows that depends on their values, not on their order or units.

Each row gets a key between 0 and 1. A sample is the rows with the least keys, so it can be drawn
from blocks or ranks one at a time, and a smaller one is the start of a larger.
"""

import math

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchlingam.ops.argsort import argsort
from torchlingam.ops.blocks import block_size
from torchlingam.ops.order_statistics import sorted_values

_GOLDEN = (math.sqrt(5) - 1) / 2
# Large enough to lose all trace of a row's length, and small enough that rounding moves few rows.
_TURNS = 1024 + _GOLDEN
# A vectorised sum treats the last few rows differently, so equal rows can differ by this share.
_ROUNDING = 1e-14


class RowKeys:
    """Call it on each block in turn, with the squared lengths of its standardised rows."""

    def __init__(self) -> None:
        self._repeats = pd.Series(dtype=np.int64)

    def __call__(self, squares: Tensor) -> Tensor:
        ranked = sorted_values(squares)
        repeated = ranked.diff() <= _ROUNDING * ranked[1:]
        if self._repeats.empty and not repeated.any():
            return (squares * _TURNS).frac_()
        # Equal rows would all be in or all be out, so each repeat gets a key of its own.
        distinct = torch.cat([ranked[:1], ranked[1:][~repeated]]).cpu().numpy()
        equal = distinct[distinct.searchsorted(squares.cpu().numpy(), "right") - 1]
        keys = equal * _TURNS + self._earlier(equal) * _GOLDEN
        return torch.from_numpy(keys).to(squares.device).frac_()

    def _earlier(self, squares: NDArray[np.float64]) -> NDArray[np.float64]:
        values = pd.Series(squares)
        before = self._repeats.reindex(squares, fill_value=0).to_numpy()
        counts = values.value_counts()
        repeated = counts[(counts > 2) | counts.index.isin(self._repeats.index)]
        self._repeats = self._repeats.add(repeated, fill_value=0)
        return np.asarray(before + values.groupby(squares).cumcount().to_numpy(), np.float64)


def least(keys: Tensor, share: float) -> Tensor:
    """The places of the keys under `share`, least first."""
    places = (keys < share).nonzero()[:, 0]
    return places[argsort(keys[places])]


def row_squares(columns: Tensor) -> Tensor:
    """Of (variables, rows), a few variables at a time so that the squares stay in cache."""
    squares = columns.new_zeros(columns.shape[1])
    for some in columns.split(block_size(columns.device, columns.shape[1], on_cpu=1 << 16)):
        squares += some.square().sum(0)
    return squares
