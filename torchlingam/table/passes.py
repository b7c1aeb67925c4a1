"""Passes over a tall table's numbers, a block at a time, with no copy of the whole."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.sparse import issparse
from torch import Tensor

from torchlingam.errors import DataError, listing
from torchlingam.ops.blocks import block_size
from torchlingam.ops.products import add_moments_, row_lengths
from torchlingam.ops.transfers import moved
from torchlingam.rows import Rows
from torchlingam.table.chunked import Chunked
from torchlingam.table.convert import Source, TableLike, as_frame, as_tensor, read_source
from torchlingam.table.device import Device, device_memory, resolve_device
from torchlingam.table.sampling import RowKeys

# Opens a progress bar for a pass over so many rows, and gives the function that moves it.
Bar = Callable[[int | None], AbstractContextManager[Callable[[int], object]]]
# From (rows, columns) to a mask of some rows.
RowTest = Callable[[Tensor], Tensor]

# The kernels keep their own pieces in cache, so a block need only outweigh the calls around it.
_CPU_BLOCK_CELLS, _LEAST_BLOCK_ROWS = 1 << 22, 2048
# A pass holds a few float64 copies of a block, which then take under half of what is free.
_BYTES_PER_BLOCK_CELL = 80


def no_bar(rows: int | None) -> AbstractContextManager[Callable[[int], object]]:
    return nullcontext(lambda count: None)


class _TextFound(DataError):
    """A column that held numbers so far does not, so the pass must start again."""


class Block(NamedTuple):
    values: Tensor  # (rows, numeric columns) in float32 or float64, which must not be changed
    start: int  # its first row's position in the whole table
    part: Any  # the frame, array or tensor that it is from
    offset: int  # and its first row's position there

    def raw(self, rows: NDArray[np.int64] | None = None) -> Any:
        """A copy of some of its rows, or a view of them all."""
        part, first = self.part, self.offset
        places = slice(first, first + len(self.values)) if rows is None else rows + first
        return part.iloc[places] if isinstance(part, pd.DataFrame) else part[places]

    def labels(self, rows: NDArray[np.int64]) -> list[Any]:
        labelled = isinstance(self.part, pd.DataFrame)
        return list(
            (self.part.index[rows + self.offset] if labelled else rows + self.start).tolist()
        )


class Moments(NamedTuple):
    rows: int
    mean: Tensor
    scale: Tensor
    gram: Tensor | None  # the correlations' lower triangle; None if a value is missing or constant

    def scaling(self) -> Tensor:
        return torch.stack([self.mean, 1 / self.scale])

    def columns_of(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.scale).T


@dataclass
class Passes:
    """`set_aside` marks the rows of a block that no pass is to see."""

    data: TableLike
    device: Device
    bar: Bar = no_bar
    spread: Rows = field(default_factory=lambda: Rows(0))
    set_aside: list[RowTest] = field(default_factory=list)
    head: Any = None  # the first part, with no rows
    numbers: Source | None = None  # its numeric columns
    only: list[int] | None = None  # those of them that are read, if not all
    total: int | None = None
    _held: list[tuple[Any, Any]] | None = None

    def _parts(self) -> Iterator[tuple[Any, Any]]:
        if self._held is not None:
            yield from self._held
            return
        parts = self.data if isinstance(self.data, Chunked) else [self.data]
        for number, given in enumerate(parts, 1):
            given = given.toarray() if issparse(given) else given
            frame = as_frame(given)
            part = read_source(given).values if frame is None else self._aligned(frame, number)
            self.head = part[:0] if self.head is None else self.head
            if part.shape[1] != self.head.shape[1] or (frame is None) == isinstance(
                self.head, pd.DataFrame
            ):
                raise DataError(
                    f"The chunks disagree in their columns: chunk {number} is a "
                    f"{type(given).__name__} with {part.shape[1]}, and the first has "
                    f"{self.head.shape[1]}."
                )
            if frame is not None and (texts := self._new_texts(part)):
                self.head, self.numbers = self.head.astype(dict.fromkeys(texts, object)), None
                raise _TextFound(f"Chunk {number} has text in {listing(list(map(str, texts)))}.")
            source = read_source(self._numeric(part))
            self.numbers = self.numbers or source.emptied()
            values = source.values
            if not isinstance(self.data, Chunked):
                place = resolve_device(self.device, source)
                # The rows cross the bus once, unless they are on disk and may not fit there.
                stays = place.type == "cpu" or isinstance(given, np.memmap)
                self._held = [(part, values if stays else moved(as_tensor(values), place))]
                yield from self._held
            else:
                yield part, values

    def _aligned(self, frame: pd.DataFrame, number: int) -> pd.DataFrame:
        if not isinstance(self.head, pd.DataFrame) or frame.columns.equals(self.head.columns):
            return frame
        if unmatched := set(frame.columns) ^ set(self.head.columns):
            raise DataError(
                f"The chunks disagree in their columns: only one of chunk {number} and the first "
                f"has {listing(sorted(map(str, unmatched)))}."
            )
        return frame[self.head.columns]

    def _new_texts(self, part: pd.DataFrame) -> list[Any]:
        """pandas gives a text column as floats in a part where it is empty."""
        kinds = zip(part.columns, self.head.dtypes, part.dtypes, strict=True)
        return [name for name, first, own in kinds if first.kind in "biuf" and own.kind == "O"]

    def _numeric(self, part: Any) -> Any:
        if not isinstance(part, pd.DataFrame):
            return part
        numeric = [dtype.kind in "biuf" for dtype in self.head.dtypes]
        if not any(numeric):
            return np.zeros((len(part), 1))
        return part if all(numeric) else part.loc[:, numeric]

    def blocks(self) -> Iterator[tuple[Block, Tensor | None]]:
        """With a mask of the rows to keep, if any of its own are set aside."""
        start = 0
        with self.bar(self.total) as step:
            for part, values in self._parts():
                place = resolve_device(self.device, read_source(values))
                size = _block_rows(values, place)
                for offset in range(0, len(values), size):
                    block = moved(as_tensor(values[offset : offset + size]), place)
                    block = block if block.dtype == torch.float32 else block.double()
                    block = block if self.only is None else _columns(block, self.only)
                    aside = [rows for test in self.set_aside if (rows := test(block)).any()]
                    kept = ~torch.stack(aside).any(0) if aside else None
                    yield Block(block, start, part, offset), kept
                    start += len(block)
                    step(len(block))
        if self.total not in (None, start):
            raise changed(f"it had {self.total:,} rows, and then {start:,}")
        self.total = start

    def moments(self) -> Moments:
        while True:
            with suppress(_TextFound):
                return self._moments()

    def _moments(self) -> Moments:
        sums: list[Tensor] = []
        rows = 0
        for block, kept in self.blocks():
            values = block.values if kept is None else block.values[kept]
            if not sums:
                # Taking off a typical row keeps offsets out of the sums, and a constant at zero.
                some = values[:101].double().nan_to_num(0, 0, 0).sort(0).values
                shift = self.spread.greatest(some[len(some) // 2])
                unit = self.spread.greatest((some - shift).abs().sort(0).values[3 * len(some) // 4])
                unit = unit.where((unit > 0) & ((unit < 1e-100) | (unit > 1e100)), 1).clamp(1e-300)
                scaling = torch.stack([shift, 1 / unit])
                sums = [shift.new_zeros(size, len(shift)) for size in (len(shift), 2)]
            add_moments_(*sums, values.T, scaling)
            rows += len(values)
        if not sums:
            raise DataError("The table has no rows.")
        products, (total, missing) = (self.spread.total(part) for part in sums)
        count = round(float(self.spread.total(total.new_tensor([rows]))))
        seen = (count - missing).clamp(min=1)
        mean = total / seen
        spread = (products.diagonal() / seen - mean.square()).clamp(min=0).sqrt()
        gram = None
        if ((missing == 0) & (spread > 0) & spread.isfinite()).all():
            gram = (products / count).addr_(mean, mean, alpha=-1) / spread.outer(spread)
        return Moments(
            count, shift + mean * unit, (spread * unit).where(spread > 0, math.inf), gram
        )

    def keyed(
        self, moments: Moments, whitening: Tensor | None = None
    ) -> Iterator[tuple[Block, Tensor, Tensor]]:
        """Each block, its rows' keys, which are infinite where set aside, and their leverages."""
        keys, scaling = RowKeys(), moments.scaling()
        checks = moments.mean.new_zeros(())
        for block, kept in self.blocks():
            lengths = row_lengths(block.values.T, scaling, whitening)
            squares, whitened = lengths if kept is None else lengths.masked_fill_(~kept, 0)
            checks += squares.sum()
            found = keys(squares)
            found = found if kept is None else found.masked_fill_(~kept, math.inf)
            yield block, found, whitened / moments.rows
        # The squares of standardised columns have a known sum.
        ratio = float(self.spread.total(checks)) / (moments.rows * len(moments.mean))
        if (
            isinstance(self.data, Chunked)
            and moments.gram is not None
            and not abs(ratio - 1) < 1e-9
        ):
            raise changed("its values differ")


def _columns(block: Tensor, only: list[int]) -> Tensor:
    """With no copy of a run of them, which a column of ids at either end leaves."""
    if only == list(range(only[0], only[-1] + 1)):
        return block[:, only[0] : only[-1] + 1]
    return block[:, only]


def _block_rows(values: Any, device: torch.device) -> int:
    rows = block_size(device, values.shape[1], _CPU_BLOCK_CELLS)
    if isinstance(values, Tensor) and not values.is_cpu:  # no pinned buffer bounds its blocks
        rows = max(rows, device_memory(device) // (_BYTES_PER_BLOCK_CELL * values.shape[1]))
    return max(rows, _LEAST_BLOCK_ROWS)


def changed(how: str) -> DataError:
    return DataError(
        f"The source changed between passes: {how}. It must give the same rows each time."
    )
