"""From a path, a stream or standard input to the cells of its format."""

import bz2
import gzip
import io
import lzma
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from torchlingam.errors import DataError
from torchlingam.reading.cells import Cells
from torchlingam.reading.delimited import Opener, text_cells
from torchlingam.reading.options import Options, option
from torchlingam.reading.typed import parquet_cells, parquet_folder_cells, stata_cells
from torchlingam.reading.workbook import workbook_cells

File = str | os.PathLike[str] | IO[bytes] | IO[str]

_COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# A stream has no name to go by, and a part of a larger table often has no suffix.
_SIGNATURES = {b"\x1f\x8b": ".gz", b"PAR1": ".parquet", b"PK\3\4": ".xlsx", b"<stata_dta>": ".dta"}
_UNREAD = (".xls", ".xlsb", ".ods", ".sav", ".sas7bdat", ".rds", ".feather", ".json", ".zip")


def open_cells(file: File, options: Options) -> Cells:
    if isinstance(file, str | os.PathLike) and str(file) != "-":
        path = Path(file).expanduser()
        if path.is_dir():
            return _by_suffix(path, ".parquet", options)
        if path.is_file():
            with path.open("rb") as opened:
                named = path.suffix.lower()
                signed = named not in (*_UNREAD, ".csv", ".tsv", ".txt") and _by_signature(
                    opened.read(16)
                )
            return _by_suffix(path, signed or named, options)
        content: bytes | str = path.read_bytes()  # a pipe can be read only once
    elif isinstance(file, str | os.PathLike):
        content = getattr(sys.stdin, "buffer", sys.stdin).read()
    elif hasattr(file, "read"):
        content = file.read()
    else:
        raise TypeError(f"Expected a path or an open file; got {type(file).__name__}.")
    if isinstance(content, str):
        content, options = content.encode(), replace(options, encoding="utf-8")
    return _by_suffix(content, _by_signature(content), options)


def _by_signature(content: bytes) -> str:
    return next((suffix for start, suffix in _SIGNATURES.items() if content.startswith(start)), "")


def _by_suffix(source: Path | bytes, suffix: str, options: Options) -> Cells:
    if suffix in _UNREAD:
        raise DataError(f"A {suffix} file cannot be read. Save it as CSV, xlsx or Parquet.")
    opener = _opener(source, suffix)
    idle = ["sheet", "separator", "header"]
    if isinstance(source, Path) and source.is_dir():
        cells = parquet_folder_cells(source)
    elif suffix in (".parquet", ".pq"):
        cells = parquet_cells(opener)
    elif suffix == ".dta":
        with opener() as file:
            cells = stata_cells(file)
    elif suffix in (".xlsx", ".xlsm"):
        with opener() as file:
            cells, idle = workbook_cells(file, options), ["separator"]
    else:
        cells, idle = text_cells(opener, options), ["sheet"]
    notes = [
        f"{option(name)} has no effect on this kind of file."
        for name in idle
        if getattr(options, name) is not None
    ]
    return replace(cells, notes=notes + cells.notes)


def _opener(source: Path | bytes, suffix: str) -> Opener:
    if isinstance(source, Path):
        path = source.absolute()
        return lambda: _COMPRESSED.get(suffix, open)(path, "rb")
    unpack = _COMPRESSED.get(suffix, lambda file: file)
    return lambda: unpack(io.BytesIO(source))
