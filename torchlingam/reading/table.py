"""A table from a file as people save it."""

import gzip
import io
import itertools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import pandas as pd

from torchlingam.errors import DataError, listing
from torchlingam.reading.layout import Layout, find_layout
from torchlingam.reading.variables import chosen_columns, usable_rows, variables

_PREVIEW_LINES = 200


@dataclass(frozen=True)
class ReadOptions:
    columns: Sequence[str] | None = None
    drop_missing: bool = False
    sheet: str | None = None
    header: bool | None = None
    decimal: str | None = None


def read_file(path: Path, report: Callable[[str], None], options: ReadOptions) -> pd.DataFrame:
    """The file's numeric variables, indexed by line number. `report` hears what was left out."""
    workbook = path.suffix.lower() in (".xlsx", ".xlsm")
    if options.sheet is not None and not workbook:
        report("--sheet has no effect: the file is not a workbook.")
    if path.suffix.lower() in (".parquet", ".pq"):
        if (options.header, options.decimal) != (None, None):
            report("--header and --decimal have no effect on a Parquet file.")
        frame = pd.read_parquet(path)
        names, decimal = list(map(str, frame.columns)), "."
        frame = frame.set_axis(range(len(names)), axis=1).set_axis(range(1, len(frame) + 1))
    else:
        try:
            with _sheet(path, options.sheet) if workbook else _open(path) as file:
                preview = list(itertools.islice(file, _PREVIEW_LINES))
                layout = find_layout(preview, options.header, options.decimal)
                file.seek(0)
                frame, names, decimal = _parse(file, layout), layout.names, layout.decimal
        except UnicodeDecodeError as error:
            raise DataError("The file is not UTF-8 text. Save it as CSV in UTF-8.") from error

    frame, chosen = frame.dropna(how="all"), options.columns is not None
    if options.columns is not None:
        frame = frame[chosen_columns(names, options.columns)]
    frame = variables(frame, names, decimal, chosen, report)
    return usable_rows(frame, options.drop_missing, chosen, report)


def _open(path: Path) -> TextIO:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig")
    return path.open(encoding="utf-8-sig")


def _sheet(path: Path, name: str | None) -> TextIO:
    """A sheet as text, so that its titles, gaps and totals are treated as a text file's are."""
    try:
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, engine="openpyxl")
    except KeyError as error:
        raise DataError("The file is not a workbook. Save it as xlsx or CSV.") from error
    filled = [own for own, cells in sheets.items() if cells.notna().any(axis=None)]
    if not filled:
        raise DataError("The file is empty.")
    if name not in filled and (name is not None or len(filled) > 1):
        raise DataError(f"The sheets with data are {listing(filled, 100)}. Pass one as --sheet.")
    return io.StringIO(sheets[name or filled[0]].to_csv(sep="\t", index=False, header=False))


def _parse(file: TextIO, layout: Layout) -> pd.DataFrame:
    # Given a row longer than the header, pandas would cut it short with only a warning.
    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        try:
            frame = pd.read_csv(
                file,
                sep=layout.separator,
                decimal=layout.decimal,
                skiprows=layout.skip,
                names=range(len(layout.names)),
                index_col=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
            )
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            raise DataError(f"The rows do not match the header: {str(error).strip()}") from error
    frame.index += layout.skip + 1
    return frame
