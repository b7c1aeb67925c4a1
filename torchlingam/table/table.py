"""The checked table that every search and question reads."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchlingam.likelihoods.sample import Sample
from torchlingam.ops.argsort import argsort
from torchlingam.ops.blocks import block_size
from torchlingam.ops.order_statistics import sorted_values
from torchlingam.ops.products import row_squares
from torchlingam.regression.factor import Factored, mean_products, triangulate
from torchlingam.rows import Rows
from torchlingam.table.canonical import column_order, row_order
from torchlingam.table.coding import Coding
from torchlingam.table.convert import Source
from torchlingam.table.device import Device
from torchlingam.table.imputation import Imputation
from torchlingam.table.outliers import Tails, column_tails
from torchlingam.table.sampling import RowKeys, keys_of_copies, least, ranks_in_groups
from torchlingam.variables import Variables

_TRUSTED_REACH = 2.0
# Of each group, in any sample that has room for them.
_LEAST_GROUP_ROWS = 8
_UNCAPPED_SHARE = 0.9
_COMPLETIONS = 10


class Population(NamedTuple):
    rows: int
    parts: Callable[[], Iterator[Source]]
    spread: Rows  # which sums over the processes that hold them


@dataclass(frozen=True)
class Table:
    """Checked data, in float64 on the device of the fit."""

    columns: Tensor  # (variables, rows), with zero mean and unit variance
    factored: Factored
    mean: Tensor
    scale: Tensor
    low: Tensor  # the standardised columns' extremes
    high: Tensor
    source: Source
    device: Device  # as the user asked for it
    row_set: Rows  # if they are spread, `columns` has only this process's
    unscreened: "Table | None" = None  # if rows that are held were set aside
    bounds: Mapping[int, tuple[float, float]] = field(
        default_factory=dict
    )  # see `screen.winsorised`
    learned: Coding | None = None
    notes: tuple[str, ...] = ()  # on what the reading left out or changed
    gaps: Imputation | None = None  # then `columns` holds several completed copies, side by side
    # For a tall table, `columns` is a sample, and this draws one of so many rows and those columns.
    draw: Callable[[int, list[int] | None], Tensor] | None = None
    population: Population | None = None  # if these rows are a sample of too many to hold
    singular: bool = False  # whether some columns combine others by chance
    shifts: np.ndarray | None = None  # a fit's `Sample.shifts`, in the user's units

    @property
    def factor(self) -> Tensor:
        """See torchlingam.regression.factor. A `wide` table's need not be triangular."""
        return self.factored.factor

    @property
    def names(self) -> list[str]:
        return self.source.names

    @cached_property
    def variables(self) -> Variables:
        if self.learned is not None and self.learned.variables.names == self.names:
            return self.learned.variables
        return Variables(self.source.labels or self.source.names)

    @cached_property
    def memo(self) -> dict[str, Any]:
        """For what several questions on these rows would each work out."""
        return {}

    @property
    def rows(self) -> int:
        return self.row_set.count

    @cached_property
    def weights(self) -> Tensor | None:
        """Of the rows in `columns`, with a mean of one."""
        return row_weights(self.source, self.columns)

    @cached_property
    def tails(self) -> Tails | None:
        return column_tails(self.columns, self.high.maximum(-self.low))

    @property
    def count(self) -> float:
        """The effective sample size. For weights it is Kish's."""
        count = (
            self.rows if self.weights is None else self.rows / float(self.weights.square().mean())
        )
        return count * self.pairs_seen

    @property
    def pairs_seen(self) -> float:
        """About the share of rows in which both ends of an edge were seen."""
        return 1 if self.gaps is None else float(1 - self.gaps.shares.mean()) ** 2

    @property
    def wide(self) -> bool:
        """Whether the rows are too few for least squares on all the variables."""
        return self.rows < len(self.columns) + 2 or self.singular

    def in_units(self) -> Tensor:
        return torch.addcmul(self.mean[:, None], self.columns, self.scale[:, None])

    def shuffled(self, seed: int) -> Tensor:
        """The columns, with their rows in a random order that does not depend on the user's."""
        return self.columns[:, row_order(self.columns[column_order(self.columns)], seed)]

    @property
    def is_plain(self) -> bool:
        """Whether its factor says all that a linear model needs."""
        mixed = self.source.levels or self.source.groups is not None
        return not mixed and self.gaps is None and self.population is None

    def whole(self) -> Sample:
        """All of `columns`."""
        return self._whole

    @cached_property
    def _whole(self) -> Sample:
        source, groups, set_in, shifts = self.source, None, {}, None
        if source.groups is not None:
            present, numbers = np.unique(source.groups, return_inverse=True)
            copies = self.columns.shape[1] // len(numbers)
            groups = torch.from_numpy(np.tile(numbers, copies)).to(self.columns.device)
            if self.shifts is not None:
                shifts = self.scale.new_tensor(self.shifts[:, present]) / self.scale[:, None]
            for variable, where in source.set_in.items():
                if found := np.flatnonzero(np.isin(present, where)).tolist():
                    set_in[variable] = tuple(found)
        count = self.count if self.draw is None else self.columns.shape[1]
        seen = None if self.gaps is None else ~self.gaps.missing.repeat(1, self.gaps.copies)
        nominal = {variable: levels.nominal for variable, levels in source.levels.items()}
        return Sample(
            self.columns,
            count,
            nominal,
            groups,
            set_in,
            (),
            seen,
            self.weights,
            self.gaps.copies if self.gaps else 1,
            shifts=shifts,
        )

    def blocks(self) -> Iterator[Sample]:
        """Every row, in standard units. Those that are not held have NaN for their gaps."""
        if self.population is None:
            whole = self.whole()
            rows = torch.arange(self.columns.shape[1], device=self.columns.device)
            width = len(self.names) + sum(len(own.values) for own in self.source.levels.values())
            size = max(block_size(rows.device, width), 4 * width)  # to outweigh its Gram matrix
            yield from map(whole.part, rows.split(size))
            return
        # The screen has seen only the sample, so a row far outside that is not trusted.
        reach = _TRUSTED_REACH * self.high.maximum(-self.low)[:, None]
        for source in self.population.parts():
            columns = source.columns(self.columns.device)
            columns.sub_(self.mean[:, None]).div_(self.scale[:, None])
            groups, weights = (
                None if own is None else torch.tensor(own, device=columns.device)
                for own in (source.groups, source.weights)
            )
            block = Sample(columns, columns.shape[1], {}, groups, source.set_in, weights=weights)
            doubtful = ~(columns.amax(-1).maximum(-columns.amin(-1)) <= reach[:, 0])
            far = (columns[doubtful].abs() > reach[doubtful]).any(0)
            yield block.part((~far).nonzero()[:, 0]) if far.any() else block

    def sample(self, rows: int, order: list[int] | None = None, shuffled: bool = True) -> Sample:
        """About that many rows, or all, and the same in every process; with columns in `order`.

        They are in a random order that the user's cannot change, so the first few are a sample too.
        A caller that only sums over them need not have them `shuffled`.
        """
        held = self.columns.shape[1]
        if self.draw is not None:
            if rows > held and held < self.rows:
                columns = self.draw(rows, order)
                return Sample(columns, columns.shape[1])
            sample = Sample(self.columns[:, :rows], min(rows, held))
        elif self.row_set.spread:
            chosen = least(keys := self._keys, rows / self.rows)
            keyed = self.row_set.joined(torch.cat([keys[None, chosen], self.columns[:, chosen]]))
            sample = Sample(keyed[1:, keyed[0].argsort()], keyed.shape[1])
        elif (weights := self.weights) is not None:
            # A row's chance follows its weight, and is one for a tenth of the whole weight.
            ranked = sorted_values(weights)
            heavy = ranked[ranked.cumsum(0) >= _UNCAPPED_SHARE * len(ranked)][0]
            share = min(rows / self.rows, 1 / float(heavy))
            chosen = least(self._keys / weights, share, self._of_each_group(rows))
            sample = self.whole().taken(chosen)
            sample = replace(
                sample, count=sample.count * float(weights.square().mean()), weights=None
            )
        elif rows >= self.rows and shuffled:
            return self.whole().taken(argsort(self._keys), order)
        elif rows >= self.rows:
            sample = self.whole()
        else:
            chosen = least(self._keys, rows / self.rows, self._of_each_group(rows))
            return self.whole().taken(chosen, order)
        return sample if order is None else sample.renumbered(order)

    def _of_each_group(self, rows: int) -> Tensor | bool:
        """A few rows, so that a rare group keeps its number and gets an intercept."""
        if (groups := self.source.groups) is None:
            return False
        each = min(max(rows // (int(groups.max()) + 1), 1), _LEAST_GROUP_ROWS)
        return self._ranks < each * (self.columns.shape[1] // len(groups))

    @cached_property
    def _ranks(self) -> Tensor:
        groups = self.whole().groups
        assert groups is not None
        return ranks_in_groups(self._keys, groups)

    def correlations(self) -> Tensor:
        gram = self.factored.gram
        return mean_products(self.factor, 1) if gram is None else gram

    @cached_property
    def _keys(self) -> Tensor:
        if self.gaps is not None and self.gaps.keys is not None:
            # Rounding can flip a draw, and keys that read the draws would then all change.
            return keys_of_copies(self.gaps.keys, self.gaps.copies)
        squares = row_squares(self.columns)
        if discrete := sorted(self.source.levels):
            # By how rare each level is, which its number does not change.
            rest = sorted(set(range(len(self.columns))) - set(discrete))
            squares = row_squares(self.columns[rest])
            for variable in discrete:
                values = self.mean.new_tensor(self.source.levels[variable].values)
                values = (values - self.mean[variable]) / self.scale[variable]
                level = torch.bucketize(self.columns[variable], (values[1:] + values[:-1]) / 2)
                squares += level.bincount().double().log().index_select(0, level)
        return RowKeys()(squares)

    def kept(self, rows: int, shuffled: bool = False) -> Tensor:
        """A sample in the user's units, with each row's group below it."""
        sample = self.sample(rows, shuffled=shuffled)
        values = torch.addcmul(self.mean[:, None], sample.columns, self.scale[:, None])
        if sample.groups is None or self.source.groups is None:
            return values
        return torch.cat(
            [values, values.new_tensor(np.unique(self.source.groups))[None, sample.groups]]
        )

    @cached_property
    def completions(self) -> list["Table"]:
        """Of a table with gaps: enough that their spread shows what the gaps hide."""
        assert self.gaps is not None
        mean, scale = self.mean[:, None], self.scale[:, None]
        copies = self.gaps.proper(_COMPLETIONS)
        return [replace(self, columns=(copy - mean) / scale, gaps=None) for copy in copies]

    def renumbered(self, columns: list[int]) -> "Table":
        """For a search alone: the source has no values."""
        tensors = ("columns", "mean", "scale", "low", "high")
        moved = {name: getattr(self, name)[columns] for name in tensors}
        moved["factored"] = Factored(triangulate(self.factor[columns]))
        names = [self.names[column] for column in columns]
        return replace(
            self, source=replace(self.source.emptied(), names=names, labels=None), **moved
        )

    def source_on_device(self) -> Source:
        """So that the rows cross the bus once, however often some are taken."""
        if self.columns.is_cpu or not self.is_plain:
            return self.source
        return replace(self.source, values=self.in_units().T)

    def emptied(self) -> "Table":
        """With no rows, for a fitted estimator to keep."""
        small = {name: getattr(self, name).cpu() for name in ("mean", "scale", "low", "high")}
        nothing = small["mean"].new_empty(len(self.names), 0)
        return replace(
            self,
            columns=nothing,
            factored=Factored(nothing),
            source=self.source.emptied(),
            row_set=Rows(0),
            unscreened=None,
            gaps=None,
            draw=None,
            population=None,
            **small,
        )

    @property
    def coding(self) -> Coding:
        return self.learned or Coding(self.variables, self.source.labels is not None)


def row_weights(source: Source, columns: Tensor) -> Tensor | None:
    if source.weights is None:
        return None
    weights = columns.new_tensor(source.weights / source.weights.mean())
    return weights.repeat(columns.shape[1] // len(weights))
