"""A random sample of rows that depends on their values, not on their order or units.

Each row gets a key between 0 and 1. A sample is the rows with the least keys, so it can be drawn
from blocks or ranks one at a time, and a smaller one is the start of a larger.
"""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from torchlingam.ops.argsort import argsort
from torchlingam.ops.native import uploaded
from torchlingam.ops.order_statistics import sorted_values

_GOLDEN = (math.sqrt(5) - 1) / 2
# Large enough to lose all trace of a row's length, and small enough that rounding moves few rows.
_TURNS = 1024 + _GOLDEN
# A vectorised sum treats the last few rows differently, so equal rows can differ by this share.
_ROUNDING = 1e-14


class RowKeys:
    """Call it on each block in turn, with the squared lengths of its standardised rows."""

    def __init__(self) -> None:
        self._repeated: NDArray[np.float64] = np.empty(0)  # in the blocks so far
        self._counts: NDArray[np.float64] = np.empty(0)

    def __call__(self, squares: Tensor) -> Tensor:
        ranked, keys = sorted_values(squares), (squares * _TURNS).frac_()
        again = pad(ranked.diff() <= _ROUNDING * ranked[1:], (1, 0))
        tied = again | again.roll(-1)
        if len(self._repeated):
            known = ranked.new_tensor(self._repeated)
            tied[torch.searchsorted(ranked, known).clamp(max=len(ranked) - 1)] = True
        if len(places := tied.nonzero()[:, 0]) == 0:
            return keys
        # Equal rows would all be in or all be out, so each repeat gets a key of its own.
        values, rows, repeats = (
            own[places].cpu().numpy() for own in (ranked, argsort(squares), again)
        )
        firsts, kinds = np.flatnonzero(~repeats), (~repeats).cumsum() - 1
        rows = np.sort(kinds * len(keys) + rows) % len(keys)  # equal rows, in their own order
        before = self._count(values[firsts], np.diff(firsts, append=len(rows)))
        earlier = np.arange(len(rows)) + (before - firsts)[kinds]
        spread = values[firsts][kinds] * _TURNS + earlier * _GOLDEN
        return keys.index_copy_(0, uploaded(rows, keys), uploaded(spread, keys).frac_())

    def _count(self, distinct: NDArray[np.float64], counts: NDArray[np.int64]) -> Any:
        """Returns how often each has come before. Only those that repeat are remembered."""
        before = np.zeros(len(distinct))
        _, here, there = np.intersect1d(distinct, self._repeated, True, True)
        before[here] = self._counts[there]
        self._counts[there] += counts[here]
        new = (counts > 2) & (before == 0)
        self._repeated = np.append(self._repeated, distinct[new])
        self._counts = np.append(self._counts, counts[new])
        return before


def keys_of_copies(keys: Tensor, copies: int) -> Tensor:
    """Side by side, and spread as those of any repeated row are."""
    return torch.cat([(keys + copy * _GOLDEN).frac_() for copy in range(copies)])


def least(keys: Tensor, share: float, also: Tensor | bool = False) -> Tensor:
    """The places of the keys under `share`, and any that are `also` wanted, least first."""
    places = ((keys < share) | also).nonzero()[:, 0]
    return places[argsort(keys[places])]


def ranks_in_groups(keys: Tensor, groups: Tensor) -> Tensor:
    """From 0, for the least key of each."""
    order, sizes = argsort(keys), groups.bincount()
    order = order[groups[order].argsort(stable=True)]
    ranks = torch.arange(len(keys), device=keys.device) - (sizes.cumsum(0) - sizes)[groups[order]]
    return torch.empty_like(ranks).scatter_(0, order, ranks)
