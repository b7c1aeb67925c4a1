"""A large file, a block of rows at a time."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd

from torchlingam.errors import DataError, check_count
from torchlingam.reading.files import File
from torchlingam.reading.gaps import complete_rows
from torchlingam.reading.options import Options
from torchlingam.reading.reader import Reader
from torchlingam.reading.table import warn_of
from torchlingam.table.bookkeeping import idle_reason, value_counts
from torchlingam.table.derived import follows

_HEAD_ROWS = 10_000


def read_chunks(
    path: File, *, rows: int | None = None, **options: Any
) -> Callable[[], Iterator[pd.DataFrame]]:
    """Read a large text or Parquet file in bounded memory, by the rules of `read_table`.

    The rules are found on the head of the file. A later cell that breaks them is an error, and a
    column that is constant or derived only in the head is kept.

    Parameters
    ----------
    path
        As for `read_table`. Streams, workbooks and Stata files are held in memory whole.
    rows
        The most rows in a chunk. By default, a chunk has about two million cells.
    **options
        Those of `read_table`.

    Returns
    -------
    callable
        Each call gives a fresh iterator of DataFrames with the same columns and `attrs`. A level
        keeps its code in all of them, and one first seen in a later chunk is added at the end.
    """
    if rows is not None:
        check_count("rows", rows, 1)
    reader = Reader(path, Options(**options))
    rows = rows or reader.cells.block_rows
    block_rows = max(rows, min(_HEAD_ROWS, reader.cells.block_rows))
    with closing(reader.blocks(block_rows)) as blocks:
        if (first := next(blocks, None)) is None or first.empty:
            raise DataError("The file has no rows of data.")
        head = reader.decide(first)
        reader.note_targets(head)
        reader.leave_out_derived(head)
        _survey(reader, first, blocks)
    if reader.options.drop_missing:
        reader.remark("Left out any rows with missing values.")
        if len((head := reader.read(first, reader.kept())).dropna()):
            complete_rows(head)
    told = reader.finished(reader.read(first[:0], reader.kept())).attrs["notes"]
    warn_of(told)

    def chunks() -> Iterator[pd.DataFrame]:
        for block in reader.blocks(block_rows):
            frame = reader.finished(reader.read(block, reader.kept()))
            frame = frame.dropna() if reader.options.drop_missing else frame
            for start in range(0, len(frame), rows):
                yield frame.iloc[start : start + rows]
        # A footer shows only at the end.
        fresh = [note for note in reader.notes() if note not in told]
        told.extend(fresh)
        warn_of(fresh)

    return chunks


def _survey(reader: Reader, first: pd.DataFrame, blocks: Iterator[pd.DataFrame]) -> None:
    """Read on while a verdict from the head could prove wrong, as it can in a sorted file."""
    options, seen = reader.options, len(first)
    context = [options.groups, options.interventions] if options.interventions else []
    counts = {name: Counter(_counts(reader, first, name)) for name in reader.idle}
    while (reader.idle or reader.derived or context) and (block := next(blocks, None)) is not None:
        seen += len(block)
        reader.note_targets(reader.read(block, filter(None, context)))
        for name in list(reader.idle):
            if not counts[name]:  # so far it had no cells to show its kind
                reader.decide_column(name, block)
            if name not in reader.unfit:
                counts[name].update(_counts(reader, block, name))
            reason = idle_reason(np.array(list(counts[name].values())), seen)
            if reason and name not in reader.unfit:
                reader.idle[name] = reason
            else:
                del reader.idle[name]
        both = pd.concat([first, block]) if reader.derived else block
        for name, sources in list(reader.derived.items()):
            if not follows(reader.read(both, [*sources, name]), reader.epsilon):
                del reader.derived[name]


def _counts(reader: Reader, block: pd.DataFrame, name: str) -> dict[float, int]:
    return value_counts(reader.kinds[name].read(block[reader.places[name]]))
