"""The input gate: every estimator's data pass through `checked_table`."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchlingam.errors import ConstantColumnError, DataError, RedundantColumnError, listing
from torchlingam.likelihoods.sample import Sample
from torchlingam.ops.blocks import block_size
from torchlingam.ops.order_statistics import sorted_values
from torchlingam.regression.factor import Factored, factored, standardise_, triangulate
from torchlingam.rows import Rows, Slip
from torchlingam.table.canonical import column_order, row_order
from torchlingam.table.coding import Coding
from torchlingam.table.collinearity import check_no_copies, check_not_collinear
from torchlingam.table.convert import Source, TableLike, read_source
from torchlingam.table.device import Device, check_memory, resolve_device
from torchlingam.table.imputation import Imputation
from torchlingam.table.rounding import check_no_rounded_copies
from torchlingam.table.sampling import RowKeys, least, row_squares
from torchlingam.table.sharded import Sharded, read_on_every_rank
from torchlingam.variables import Variables

MIN_ROWS = 6

_TAKES_GAPS = (
    "This estimator cannot take gaps (NaN), and dropping or filling them can change the graph. "
    "Use AutoLiNGAM."
)

# The standardised table, and an ordering's float64 and float32 working copies.
_BYTES_PER_CELL = 8 + 8 + 4
_BYTES_PER_PAIR = 8 * 8

LEAST_KEPT_SPREAD = 1e-4
_TRUSTED_REACH = 2.0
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
    bounds: Mapping[int, tuple[float, float]] = field(default_factory=dict)  # see `winsorised`
    learned: Coding | None = None
    notes: tuple[str, ...] = ()  # on what the reading left out or changed
    gaps: Imputation | None = None  # then `columns` holds several completed copies, side by side
    # For a tall table, `columns` is a sample, and this draws one of so many rows and those columns.
    draw: Callable[[int, list[int] | None], Tensor] | None = None
    population: Population | None = None  # if these rows are a sample of too many to hold
    singular: bool = False  # whether some columns combine others by chance

    @property
    def factor(self) -> Tensor:
        """See torchlingam.regression.factor."""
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
        return _row_weights(self.source, self.columns)

    @property
    def count(self) -> float:
        """The effective sample size. For weights it is Kish's."""
        count = (
            self.rows if self.weights is None else self.rows / float(self.weights.square().mean())
        )
        # Both ends of an edge must have been seen.
        return count if self.gaps is None else count * (1 - self.gaps.shares.mean()) ** 2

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
        source, groups, set_in = self.source, None, {}
        if source.groups is not None:
            present, numbers = np.unique(source.groups, return_inverse=True)
            copies = self.columns.shape[1] // len(numbers)
            groups = torch.from_numpy(np.tile(numbers, copies)).to(self.columns.device)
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
        )

    def blocks(self) -> Iterator[Sample]:
        """Every row, in standard units. Those that are not held have NaN for their gaps."""
        if self.population is None:
            whole = self.whole()
            rows = torch.arange(self.columns.shape[1], device=self.columns.device)
            yield from map(whole.part, rows.split(block_size(rows.device, len(self.names))))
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
            yield block.part((~(columns.abs() > reach).any(0)).nonzero()[:, 0])

    def sample(self, rows: int, shuffled: bool = False, order: list[int] | None = None) -> Sample:
        """About that many rows, or all, and the same in every process; with columns in `order`.

        `shuffled` ones are in a random order that the user's cannot change.
        """
        held = self.columns.shape[1]
        if self.draw is not None:
            if rows > held and held < self.rows:
                columns = self.draw(rows, order)
                if shuffled:  # by keys of their own, since they come as the user had them
                    keys = RowKeys()(row_squares(columns))
                    columns = columns[:, keys.argsort()]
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
            chosen = least(self._keys / weights, min(rows / self.rows, 1 / float(heavy)))
            sample = self.whole().taken(chosen)
            sample = replace(
                sample, count=sample.count * float(weights.square().mean()), weights=None
            )
        elif rows >= self.rows and not shuffled:
            sample = self.whole()
        else:
            sample = self.whole().taken(least(self._keys, rows / self.rows))
        return sample if order is None else sample.renumbered(order)

    def correlations(self) -> Tensor:
        return self.factor @ self.factor.T if self.factored.gram is None else self.factored.gram

    @cached_property
    def _keys(self) -> Tensor:
        squares = row_squares(self.columns)
        if discrete := sorted(self.source.levels):
            # By how rare each level is, which its number does not change.
            rest = sorted(set(range(len(self.columns))) - set(discrete))
            squares = row_squares(self.columns[rest])
            for variable in discrete:
                _, level, counts = self.columns[variable].unique(
                    return_inverse=True, return_counts=True
                )
                squares += counts.double().log()[level]
        return RowKeys()(squares)

    def kept(self, rows: int) -> Tensor:
        """A sample in the user's units, with each row's group below it."""
        sample = self.sample(rows)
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

    def without(self, rows: NDArray[np.int64], slips: list[Slip]) -> "Table":
        """Less the `rows` that hold these slips."""
        if len(rows) == 0:
            return self
        kept = np.delete(np.arange(self.rows), rows)
        # Beside a far enough cell, standardising has left the others too few digits.
        precise = self.columns.is_cpu or self.columns[:, kept].std(-1).min() > LEAST_KEPT_SPREAD
        source = (self.source_on_device() if precise else self.source).take(kept)
        table = checked_table(source, self.columns.device, wide=True)
        return replace(
            table,
            device=self.device,
            row_set=Rows(len(kept), kept, slips),
            unscreened=self,
            learned=self.learned,
            population=self.population,
            notes=self.notes,
        )

    def winsorised(self) -> "Table":
        """For a search, whose least squares would follow a few real outliers and miss the rest."""
        if not self.bounds:
            return self
        device, population = self.columns.device, self.population

        def clipped(source: Source) -> Source:
            values = source.columns(device)
            for variable, (low, high) in self.bounds.items():
                values[variable].clamp_(low, high)
            return replace(source, values=values.T)

        table = checked_table(clipped(self.source), device, wide=True)
        if population is None:
            return table
        parts = population.parts
        return replace(table, population=population._replace(parts=lambda: map(clipped, parts())))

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

    def values_of(self, data: TableLike) -> Tensor:
        """Every row of later data, however few, as `kept` has them."""
        source = self.coding.read(data)
        columns = source.columns(resolve_device(self.device, source))
        if columns.shape[1] > 0 and not source.may_have_gaps:
            checked_extremes(columns, source)
        return source.with_groups(columns)


def checked_table(data: TableLike, device: Device = None, wide: bool = False) -> Table:
    """Check and standardise a table, which is left unchanged. `wide` allows any number of columns.

    Raises `DataError` for data that cannot be fitted, and `MemoryError` for too many.
    """
    if isinstance(data, Sharded):
        source, spread, (columns, low, high) = read_on_every_rank(
            data, device, partial(_loaded, device=device)
        )
        check_rows(spread.count, len(columns))
        return _standardised(source, spread, columns, low, high, device)
    source = read_source(data)
    if source.weights is not None and not source.weights.all():
        if not source.weights.any():
            raise DataError("Every weight is zero.")
        source = source.take(np.flatnonzero(source.weights))
    check_rows(len(source.values), len(source.names), wide)
    columns, low, high = _loaded(source, device)
    rows, gaps = Rows(len(source.values)), None
    if source.may_have_gaps and low.isnan().any():
        check_not_constant(*_extremes_of_seen(columns, source), source)
        gaps = Imputation(columns, source)
        columns = gaps.stacked()
        low, high = columns.amin(-1), columns.amax(-1)
    table = replace(_standardised(source, rows, columns, low, high, device), gaps=gaps)
    if gaps is None and not source.may_be_singular:
        check_no_rounded_copies(table.factor, source)
    return table


def _loaded(source: Source, device: Device) -> tuple[Tensor, Tensor, Tensor]:
    """The columns on their device, and their extremes."""
    place = resolve_device(device, source)
    check_room(len(source.values), len(source.names), place)
    columns = source.columns(place)
    if source.may_have_gaps:
        low, high = columns.amin(-1), columns.amax(-1)
        if not (low.isinf() | high.isinf()).any():
            return columns, low, high
        _extremes_of_seen(columns, source)
    return columns, *checked_extremes(columns, source)


def _extremes_of_seen(columns: Tensor, source: Source) -> tuple[Tensor, Tensor]:
    gaps = columns.isnan()
    checked_extremes(columns.masked_fill(gaps, 0), source)
    if empty := [source.names[v] for v in gaps.all(-1).nonzero()[:, 0].tolist()]:
        raise DataError(f"There is no value in {listing(empty)}. Drop it.")
    return columns.masked_fill(gaps, math.inf).amin(-1), columns.masked_fill(gaps, -math.inf).amax(
        -1
    )


def _standardised(
    source: Source, rows: Rows, columns: Tensor, low: Tensor, high: Tensor, device: Device
) -> Table:
    low, high = -rows.greatest(-low), rows.greatest(high)
    check_not_constant(low, high, source)
    mean, scale = standardise_(columns, low, high, rows.mean)
    weighted = columns
    if (weights := _row_weights(source, columns)) is not None:
        shift = columns @ weights / len(weights)
        spread = (columns.sub_(shift[:, None]).square() @ weights / len(weights)).sqrt()
        weighted = columns.div_(spread[:, None]) * weights.sqrt()
        mean, scale = mean + scale * shift, scale * spread
    low, high = (low - mean) / scale, (high - mean) / scale
    table = Table(columns, _factor(weighted, rows), mean, scale, low, high, source, device, rows)
    if table.wide:
        gram = table.correlations()
        check_no_copies(columns, gram, mean / scale, source.epsilon, source.names)
        return replace(table, factored=table.factored._replace(gram=gram))
    try:
        check_not_collinear(table.factored, mean / scale, source.epsilon, source.names, rows.count)
    except RedundantColumnError:
        if not source.may_be_singular:
            raise
        return replace(table, singular=True)
    return table


def _row_weights(source: Source, columns: Tensor) -> Tensor | None:
    if source.weights is None:
        return None
    weights = columns.new_tensor(source.weights / source.weights.mean())
    return weights.repeat(columns.shape[1] // len(weights))


def _factor(columns: Tensor, rows: Rows) -> Factored:
    found = Factored._make(part if part is None else part[0] for part in factored(columns[None]))
    if not rows.spread:
        return found
    share = math.sqrt(columns.shape[1] / rows.count)
    return Factored(triangulate(rows.joined(found.factor * share)).contiguous())


def checked_extremes(columns: Tensor, source: Source) -> tuple[Tensor, Tensor]:
    """Each column's least and greatest value, which must be finite."""
    low, high = columns.amin(-1), columns.amax(-1)
    if not (finite := low.isfinite() & high.isfinite()).all():
        variable = int((~finite).nonzero()[0])
        bad = (~columns[variable].isfinite()).nonzero()[:, 0]
        what = "A missing" if columns[variable, bad[0]].isnan() else "An infinite"
        more = f", and {len(bad) - 1:,} more in that column" if len(bad) > 1 else ""
        raise DataError(
            f"{what} value is in {source.cell(variable, int(bad[0]))}{more}. "
            + (_TAKES_GAPS if what == "A missing" else "Correct it, or make it a gap.")
        )
    return low, high


def check_rows(rows: int, variables: int, wide: bool = False) -> None:
    if rows < MIN_ROWS:
        needed = MIN_ROWS if wide else max(MIN_ROWS, variables + 2)
        found = "is one sample" if rows == 1 else f"are {rows}"
        raise DataError(f"Too few rows: there {found}, and a fit needs at least {needed}.")
    if rows < variables + 2 and not wide:
        raise DataError(
            f"Too few rows: there are {rows}, and {variables} variables need at least "
            f"{variables + 2}. Use fewer variables, or HighDimDirectLiNGAM. "
            "If each row is a variable, transpose the table."
        )


def check_room(rows: int, variables: int, device: torch.device) -> None:
    need = _BYTES_PER_CELL * rows * variables + _BYTES_PER_PAIR * variables**2
    check_memory(need, device, f"A fit on {rows:,} rows by {variables:,} variables")


def check_not_constant(low: Tensor, high: Tensor, source: Source) -> None:
    constant = (high / 2 <= low / 2).nonzero()[:, 0].tolist()
    if names := [source.names[variable] for variable in constant]:
        raise ConstantColumnError(
            f"Column {listing(names)} is constant, so it has no cause or effect. Drop it."
            if len(names) == 1
            else f"Columns {listing(names)} are constant, so they have no causes. Drop them."
        )
