"""Rows in time: one series or several, with gaps and holes."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from torchlingam.edges import Indices
from torchlingam.errors import DataError, listing
from torchlingam.table.as_it_comes import Reading
from torchlingam.table.clock import steps_of, times_of_index
from torchlingam.table.coding import Coding
from torchlingam.table.convert import (
    Source,
    TableLike,
    as_frame,
    is_list_of_tables,
    joined,
    read_source,
)
from torchlingam.table.device import Device, resolve_device
from torchlingam.table.gate import extremes_of_seen
from torchlingam.variables import Variables


@dataclass(frozen=True)
class Series:
    """Each series' rows are together and in time order."""

    source: Source
    columns: Tensor  # (variables, rows), in the user's units, with NaN for gaps
    number: Indices  # of each row's series
    step: Indices
    complete: np.ndarray  # whether a row has no gap
    positions: Indices  # among the user's rows
    coding: Coding

    @property
    def variables(self) -> Variables:
        return Variables(self.source.labels or self.source.names)

    def ends(self, lags: int) -> Indices:
        """The rows that have so many complete steps just before them."""
        rows = np.arange(lags, len(self.step))
        gaps = np.append(0, np.cumsum(~self.complete))
        whole = (gaps[rows + 1] == gaps[rows - lags]) & (
            self.number[rows] == self.number[rows - lags]
        )
        return np.asarray(rows[whole & (self.step[rows] - self.step[rows - lags] == lags)])


def read_series(
    data: TableLike,
    device: Device,
    time: Hashable = None,
    subject: Hashable = None,
    coding: Coding | None = None,
    reading: Reading | None = None,
) -> Series:
    """From a table, or a list of them. `coding` is that of an earlier fit.

    With a `reading`, columns may be categories.
    """
    if coding is None and reading is not None:
        coding = _with_levels(data, time, subject, reading)
    sources, numbers, stamps, count = [], [], [], 0
    for part in data if is_list_of_tables(data) else [data]:
        part, times, subjects = split_off(part, time, subject)
        source = read_source(part) if coding is None else coding.read(part)
        coding = coding or Coding(
            Variables(source.labels or source.names), source.labels is not None
        )
        rows = len(source.values)
        own = np.zeros(rows, np.int64) if subjects is None else pd.factorize(subjects)[0]
        if times is None and subjects is None:
            times = times_of_index(source.row_labels)
        elif times is None and isinstance(source.row_labels, pd.DatetimeIndex | pd.PeriodIndex):
            times = source.row_labels
        sources.append(source)
        numbers.append(own + count)
        stamps.append(times)
        count += own.max(initial=0) + 1
    if not all(len(source.values) for source in sources):
        raise DataError("Too few rows: a series has none.")
    number = np.concatenate(numbers)
    positions = number.argsort(kind="stable")
    step = np.concatenate([_steps(*pair) for pair in zip(stamps, numbers, strict=True)])
    source = joined(sources)
    source = source if count == len(sources) else source.take(positions)
    columns = source.columns(resolve_device(device, source))
    extremes_of_seen(columns, source)
    complete = ~columns.isnan().any(0).cpu().numpy()
    assert coding is not None
    return Series(source, columns, number[positions], step, complete, positions, coding)


def _with_levels(
    data: TableLike, time: Hashable, subject: Hashable, reading: Reading
) -> Coding | None:
    """None if there are none."""
    parts = [
        split_off(part, time, subject)[0] for part in (data if is_list_of_tables(data) else [data])
    ]
    frames = [frame for part in parts if (frame := as_frame(part)) is not None]
    whole = (
        pd.concat(frames)
        if len(frames) == len(parts)
        else joined(list(map(read_source, parts))).values
    )
    return reading.levels_alone(whole)


def split_off(data: TableLike, time: Hashable, subject: Hashable) -> tuple[TableLike, Any, Any]:
    """The variables, and the columns or index levels of those two names."""
    if time is None and subject is None:
        return data, None, None
    if (frame := as_frame(data)) is None:
        raise DataError("time= and subject= name columns, so they need a DataFrame.")
    found: list[pd.Index | None] = []
    for name in (time, subject):
        if name is None:
            found.append(None)
        elif name in frame.columns:
            found.append(pd.Index(frame[name]))
            frame = frame.drop(columns=[name])
        elif name in frame.index.names:
            found.append(frame.index.get_level_values(name))
        else:
            raise DataError(f"The table lacks {name!r}. It has {listing(list(map(str, frame)))}.")
    if found[1] is not None and found[1].hasnans:
        raise DataError(f"Column {subject!r} has gaps, so some rows have no subject. Drop them.")
    return frame, found[0], found[1]


def _steps(times: pd.Index | None, number: Indices) -> Indices:
    order = number.argsort(kind="stable")
    if times is not None:
        return steps_of(times[order], number[order])
    return np.arange(len(number)) - np.searchsorted(number[order], number[order])
