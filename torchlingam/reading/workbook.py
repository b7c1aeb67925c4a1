"""The cells of the sheet that holds a workbook's table."""

import zipfile
from typing import IO, Any

import pandas as pd

from torchlingam.errors import DataError, listing
from torchlingam.reading.cells import Cells, sample
from torchlingam.reading.layout import find_layout
from torchlingam.reading.options import MOST_NAMED, Options, option
from torchlingam.reading.spelling import mostly_numbers

_PREVIEW_ROWS = 200
_LEAST_TABLE_ROWS = 4


def workbook_cells(file: IO[bytes], options: Options) -> Cells:
    try:
        sheets = pd.read_excel(
            file, None, header=None, dtype=object, keep_default_na=False, engine="openpyxl"
        )
    except (KeyError, zipfile.BadZipFile) as error:
        raise DataError("The file is not a workbook. Save it as xlsx or CSV.") from error
    sheets = {name: cells.astype(object).where(cells != "") for name, cells in sheets.items()}
    sheets = {name: cells for name, cells in sheets.items() if cells.notna().any(axis=None)}
    name = _chosen(sheets, options.sheet)
    sheet = sheets[name].map(_plain, na_action="ignore").astype(object)
    sheet.index += 1
    rows = [
        ["" if pd.isna(cell) else str(cell).strip() for cell in row]
        for row in sheet[:_PREVIEW_ROWS].to_numpy()
    ]
    layout = find_layout(rows, list(sheet.index), options.header)
    body = sheet[layout.start :].dropna(how="all").infer_objects()
    notes = layout.notes
    if options.sheet is None and len(sheets) > 1:
        notes = [f"Read the sheet {name!r}: the others hold no table of numbers.", *notes]
    return Cells(layout.names, lambda rows: iter([body]), notes)


def _chosen(sheets: dict[str, pd.DataFrame], name: str | None) -> str:
    if not sheets:
        raise DataError("The file is empty.")
    if name in sheets:
        return name
    names = list(sheets)
    if name is None:
        names = [own for own in names if _holds_table(sheets[own])] or names
        if len(names) == 1:
            return names[0]
    raise DataError(
        f"The sheets with data are {listing(names, MOST_NAMED)}. Give one as {option('sheet')}."
    )


def _holds_table(sheet: pd.DataFrame) -> bool:
    columns = [sample(sheet[place].map(_plain, na_action="ignore"), 50) for place in sheet]
    long = [cells for cells in columns if len(cells) >= _LEAST_TABLE_ROWS]
    return len(long) > 1 and any(map(mostly_numbers, long))


def _plain(cell: Any) -> Any:
    """Dates and booleans become text, to be recognised as a text file's are."""
    return cell if isinstance(cell, str | int | float) and not isinstance(cell, bool) else str(cell)
