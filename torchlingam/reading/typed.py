"""The cells of files whose columns have types: Parquet and Stata."""

import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import dataset, parquet

from torchlingam.errors import DataError
from torchlingam.reading.cells import Cells, tidy

_UNNAMED_INDEX = ("__index_level_", "__null_dask_index__")


def parquet_cells(opener: Callable[[], IO[bytes]]) -> Cells:
    def batches(rows: int) -> Iterator[pa.RecordBatch]:
        with opener() as file:
            reader = parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
            yield from reader.iter_batches(rows)

    with opener() as file:
        try:
            return _arrow_cells(parquet.read_schema(file), batches)
        except pa.ArrowInvalid as error:
            raise DataError("The file is not Parquet, or is cut short.") from error


def parquet_folder_cells(folder: Path) -> Cells:
    """Folders named like `site=north` give a column, as Spark, Dask and Arrow write them."""

    def batches(rows: int) -> Iterator[pa.RecordBatch]:
        # The first block decides each column's kind, so small parts are joined.
        held: list[pa.RecordBatch] = []
        for batch in parts.to_batches(batch_size=rows, use_threads=False):
            if sum(map(len, held)) + len(batch) > rows:
                yield from pa.Table.from_batches(held).combine_chunks().to_batches()
                held = []
            held.append(batch)
        yield from pa.Table.from_batches(held, parts.schema).combine_chunks().to_batches()

    try:
        parts = dataset.dataset(folder, format="parquet", partitioning="hive")
        schemas = [part.physical_schema for part in parts.get_fragments()]
        schema = pa.unify_schemas([parts.schema, *schemas], promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise DataError(f"A folder must hold the Parquet parts of one table: {error}") from error
    if not schemas:
        raise DataError("The folder holds no Parquet parts.")
    parts = dataset.dataset(folder, schema, "parquet", partitioning="hive")
    return _arrow_cells(schema.remove_metadata(), batches)  # each part has an index of its own


def _arrow_cells(schema: pa.Schema, batches: Callable[[int], Iterator[pa.RecordBatch]]) -> Cells:
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    # pandas stores an evenly spaced index as its start and step alone.
    ranges = [entry for entry in index if isinstance(entry, dict) and entry["name"] is not None]
    stored = [name for name in schema.names if not name.startswith(_UNNAMED_INDEX)]
    unnamed = len(stored) < len(schema.names)

    def blocks(rows: int) -> Iterator[pd.DataFrame]:
        done = 0
        for batch in batches(rows):
            places = np.arange(done, done := done + len(batch))
            columns = [pd.Series(entry["start"] + entry["step"] * places) for entry in ranges]
            for name, column in zip(batch.schema.names, batch.columns, strict=True):
                if not name.startswith(_UNNAMED_INDEX):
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
