"""Completed copies of a table with gaps."""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchlingam.edges import Indices
from torchlingam.errors import DataError
from torchlingam.likelihoods.sample import group_contrasts
from torchlingam.ops.native import allocate
from torchlingam.ops.order_statistics import sorted_values
from torchlingam.ops.picked import picked
from torchlingam.regression.curves import KNOTS, Marginal
from torchlingam.regression.gaps import LEAST_ROWS_TOGETHER, Discrete, GapModel, Gaussian
from torchlingam.regression.least_squares import group_means
from torchlingam.table.convert import Redraw, Source
from torchlingam.table.sampling import RowKeys

# More copies than five gain next to nothing; with few gaps, so does more than one.
_MOST_COPIES, _SHARE_PER_COPY = 5, 0.05
# The sum over rows of the cube of their gaps: about a minute's work for a CPU.
_MOST_WORK = 3e10
# EM takes its first, long steps on so many rows.
_START_ROWS = 20_000


class Imputation:
    """`columns` is (variables, rows) in the user's units, with NaN in its gaps."""

    keys: Tensor | None = None  # for sampling the rows, from what was seen of them

    def __init__(self, columns: Tensor, source: Source) -> None:
        self.columns, self.missing = columns, columns.isnan()
        self._source = source
        self.never_together = _never_together(self.missing, source).cpu().numpy()
        counts = self.missing.count_nonzero(-1).to(columns.dtype)[:, None]
        self.shares = counts[:, 0].cpu().numpy() / columns.shape[1]
        self.copies = min(math.ceil(self.shares.max() / _SHARE_PER_COPY), _MOST_COPIES)
        self._mean = columns.nansum(-1, keepdim=True) / (seen := columns.shape[1] - counts)
        standard = allocate(columns.shape, columns.dtype, columns.device)
        torch.sub(columns, self._mean, out=standard).nan_to_num_(0)
        self._scale = torch.linalg.vector_norm(standard, dim=-1, keepdim=True) / seen.sqrt()
        standard /= self._scale

        # The draws follow position, so rows, columns and levels are put in an order of their own.
        blocks, self._levels = list(standard[:, None]), dict[int, tuple[Tensor, Tensor, Tensor]]()
        for variable in source.levels:
            values = columns[variable, ~self.missing[variable]].unique(return_counts=True)
            if len(values[0]) <= KNOTS:
                blocks[variable] = self._indicators(variable, *values)
        squares = torch.stack([block.square().sum(0) for block in blocks])
        self._order = (squares @ (1 + squares.mean(0)).sqrt()).argsort(stable=True).tolist()
        self.keys = RowKeys()(squares.sum(0))
        self._rows = self.keys.argsort()
        widths = np.array([len(blocks[variable]) for variable in self._order])
        self._first = dict(zip(self._order, (widths.cumsum() - widths).tolist(), strict=True))
        features = torch.cat([blocks[variable] for variable in self._order])
        missing = self.missing[np.repeat(self._order, widths).tolist()]
        self._offsets: Tensor | None = None
        if source.groups is not None:
            groups = torch.from_numpy(np.unique(source.groups, return_inverse=True)[1])
            groups = groups.to(columns.device)
            if len(contrasts := group_contrasts(groups)):
                features = torch.cat([features, contrasts])
                missing = torch.cat([missing, torch.zeros_like(contrasts, dtype=torch.bool)])
            else:
                self._offsets = group_means(features, groups, (~missing).double())[:, groups]
                features = (features - self._offsets) * ~missing
        table = picked(features, torch.arange(len(features), device=columns.device), self._rows).T
        gaps = missing.T.contiguous().index_select(0, self._rows)
        self._gaps, some = GapModel(table, gaps), max(_START_ROWS, 20 * len(features))
        start = GapModel(table[:some], gaps[:some]).fit() if len(table) > 4 * some else None
        self._model = self._gaps.fit(start)

    def _indicators(self, variable: int, values: Tensor, counts: Tensor) -> Tensor:
        commonest = counts.argsort(stable=True, descending=True)
        values, shares = values[commonest], (counts / counts.sum(dtype=torch.float64))[commonest]
        numbers = np.arange(len(values), dtype=float)
        basis = values.new_tensor(
            Marginal(numbers, shares.cpu().numpy(), numbers).indicators().values
        )
        self._levels[variable] = values, basis.T, shares
        return basis @ (self.columns[variable] == values[:, None]).double()

    def complete_rows(self) -> Indices:
        """In a random order that the user's cannot change."""
        return np.asarray(self._rows[~self.missing.any(0)[self._rows]].cpu().numpy())

    def redrawing(self, redraw: Redraw) -> "Imputation":
        """With the same linear model for its first draws."""
        other = copy(self)
        other._source = replace(self._source, redraw=redraw)
        return other

    def stacked(self) -> Tensor:
        """`copies` of them side by side, all drawn from the likeliest model."""
        return self.draws(self.copies).transpose(0, 1).flatten(1)

    def draws(self, count: int, seed: int = 0) -> Tensor:
        """(count, variables, rows), from the likeliest model."""
        return self._copies(self._model, torch.Generator().manual_seed(seed), count)

    def proper(self, count: int) -> Iterator[Tensor]:
        """Each from a model of reweighted rows, so that they differ by all that the gaps hide."""
        generator = torch.Generator().manual_seed(1)
        for _ in range(count):
            weights = torch.empty(len(self._rows), dtype=torch.float64, device="cpu")
            weights = weights.exponential_(generator=generator).to(self.columns.device)
            model = self._gaps.fit(self._model, weights / weights.sum())
            yield self._copies(model, generator, 1)[0]

    def _copies(self, model: Gaussian, generator: torch.Generator, count: int) -> Tensor:
        blocks = {
            v: Discrete(slice(self._first[v], self._first[v] + basis.shape[1]), basis, shares)
            for v in self._order
            if v in self._levels and self.shares[v] > 0
            for _, basis, shares in [self._levels[v]]
        }
        features = self._gaps.draw(model, list(blocks.values()), generator, count)
        rows, source = self._rows[self._gaps.rows], self._source
        if self._offsets is not None:
            features += self._offsets[:, rows].T
        copies, missing = (
            self.columns[:, None].repeat(1, count, 1).transpose(0, 1),
            self.missing[:, rows],
        )
        first = rows.new_tensor([self._first[variable] for variable in range(len(self.columns))])
        column, at = missing.nonzero().T
        drawn = features[:, at, first[column]] * self._scale[column, 0] + self._mean[column, 0]
        copies[:, column, rows[at]] = drawn
        for variable, (own, basis, _) in blocks.items():
            at = missing[variable].nonzero()[:, 0]
            nearest = (basis.square().sum(-1) - 2 * features[:, at, own] @ basis.T).argmin(-1)
            copies[:, variable, rows[at]] = self._levels[variable][0][nearest]
        if source.redraw is not None:
            some = torch.cat([source.with_groups(each)[:, rows] for each in copies], 1)
            order = [variable for variable in self._order if self.shares[variable] > 0]
            some = source.redraw(some, missing.repeat(1, count), order, generator)
            for variable in order:
                some[variable] = self._as_seen(variable, some[variable])
            copies[..., rows] = some[: len(self.columns)].unflatten(1, (count, -1)).transpose(0, 1)
        return copies

    def nearest_seen(self, columns: Tensor, missing: Tensor, order: list[int], _: Any) -> Tensor:
        """A `Redraw` that needs no equations, and keeps floors, heaps and whole numbers."""
        for variable in order:
            columns[variable] = self._as_seen(variable, columns[variable], math.inf)
        return columns

    def _as_seen(self, variable: int, values: Tensor, reach: float = 1e-9) -> Tensor:
        """A draw at a floor or a heap must tie with the rows there, whatever its rounding."""
        seen = sorted_values(self.columns[variable, ~self.missing[variable]])
        nearest = seen[torch.bucketize(values, (seen[1:] + seen[:-1]) / 2)]
        return nearest.where((values - nearest).abs() < reach * self._scale[variable], values)


class GivenCopies(Imputation):
    """For a search of copies that were completed elsewhere. It cannot draw more."""

    def __init__(self, missing: Tensor, copies: int) -> None:
        self.missing, self.copies = missing, copies
        self.never_together = np.zeros((len(missing),) * 2, bool)
        self.shares = missing.double().mean(-1).cpu().numpy()


def _never_together(missing: Tensor, source: Source) -> Tensor:
    """Raises for gaps that cannot be drawn."""
    some = missing[:, missing.any(0)]
    seen = (~some).float()
    together = seen @ seen.T + (missing.shape[1] - some.shape[1])
    if (fewest := together.diagonal().min(0)).values < LEAST_ROWS_TOGETHER:
        raise DataError(f"Column {source.names[fewest.indices]!r} is all gaps, or nearly. Drop it.")
    if float(some.sum(0).double().pow(3).sum()) > _MOST_WORK:
        raise DataError(
            f"With up to {int(some.sum(0).max()):,} gaps in a row, drawing them would take too "
            "long. Drop the columns with the most gaps."
        )
    return together < LEAST_ROWS_TOGETHER
