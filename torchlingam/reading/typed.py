"""The cells of files whose columns have types: Parquet and Stata."""

import struct
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from torchlingam.errors import DataError
from torchlingam.reading.cells import Cells, tidy


def parquet_cells(opener: Callable[[], IO[bytes]]) -> Cells:
    with opener() as file:
        try:
            schema = parquet.read_schema(file)
        except pa.ArrowInvalid as error:
            raise DataError("The file is not Parquet, or is cut short.") from error
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    # pandas stores an evenly spaced index as its start and step alone.
    ranges = [entry for entry in index if isinstance(entry, dict) and entry["name"] is not None]
    stored = [name for name in schema.names if not name.startswith("__index_level_")]
    unnamed = len(stored) < len(schema.names)

    def blocks(rows: int) -> Iterator[pd.DataFrame]:
        done = 0
        with opener() as file:
            reader = parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
            for batch in reader.iter_batches(rows):
                places = np.arange(done, done := done + len(batch))
                columns = [pd.Series(entry["start"] + entry["step"] * places) for entry in ranges]
                for name, column in zip(batch.schema.names, batch.columns, strict=True):
                    if not name.startswith("__index_level_"):
                        columns.append(_series(column))
                yield pd.concat(columns, axis=1, ignore_index=True).set_axis(places + 1)

    names = [tidy(str(name)) for name in [entry["name"] for entry in ranges] + stored]
    return Cells(names, blocks, ["Left out the unnamed index as row labels."] * unnamed)


def _series(column: pa.Array) -> pd.Series:
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.float64())
    series = column.to_pandas(date_as_object=False)
    as_text = pa.types.is_nested(column.type) or series.dtype in (object, bool)
    return series.astype(object).map(str, na_action="ignore") if as_text else series


def stata_cells(file: IO[bytes]) -> Cells:
    try:
        frame = pd.read_stata(file)
    except (ValueError, struct.error) as error:
        raise DataError(f"The file cannot be read as Stata's: {str(error).strip()}") from error
    # A measurement can have labels for a few codes alone, such as 99 for "refused".
    partly = [
        name
        for name, column in frame.select_dtypes("category").items()
        if not all(isinstance(level, str) for level in column.cat.categories)
    ]
    body = frame.astype(dict.fromkeys(partly, object)).set_axis(range(frame.shape[1]), axis=1)
    body.index = pd.RangeIndex(1, len(body) + 1)
    return Cells(list(frame.columns), lambda rows: iter([body]))
