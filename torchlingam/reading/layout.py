"""Where a delimited text file's table is: its separator, header row and decimal mark."""

import csv
import itertools
import re
from collections import Counter
from dataclasses import dataclass

from torchlingam.errors import DataError

# The comma is last, because it also turns up inside numbers.
_SEPARATORS = "\t;|,"
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]  # "" for an unnamed column
    skip: int  # records before the first row of data
    decimal: str


def find_layout(lines: list[str], header: bool | None, decimal: str | None) -> Layout:
    """Read a file's first lines. `header` and `decimal` settle what they leave ambiguous."""
    separator, records, width = _split(lines)
    start = _first_table_row(records)
    first = records[start]
    if header is None:
        _check_is_header(first, start)
    if header is False:
        names = [f"x{index}" for index in range(width)]
    else:
        start += 1
        body = next((cells for cells in records[start:] if any(cells)), first)
        # R leaves out the header cell above its row names.
        row_names = len(first) == len(body) - 1 and bool(body[-1])
        names = ["", *first] if row_names else first + [""] * (width - len(first))
    cells = [cell for record in records[start:] for cell in record]
    return Layout(separator, names, start, decimal or _decimal_mark(cells, separator))


def _split(lines: list[str]) -> tuple[str, list[list[str]], int]:
    if not any(line.strip() for line in lines):
        raise DataError("The file is empty.")
    for separator in _SEPARATORS:
        records = [
            [cell.strip() for cell in cells]
            for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True)
        ]
        widths = Counter(len(cells) for cells in records if any(cells)).most_common(1)
        if widths and widths[0][0] > 1:
            return separator, records, widths[0][0]
    raise DataError("Found only one column. Separate columns by commas, semicolons, tabs or bars.")


def _first_table_row(records: list[list[str]]) -> int:
    """Skip titles: they fill few cells, or fewer than a row of names just below."""
    filled = {index: sum(map(bool, cells)) for index, cells in enumerate(records) if any(cells)}
    usual = Counter(filled.values()).most_common(1)[0][0]
    wide = [index for index, count in filled.items() if 2 * count > usual]
    for index, below in itertools.pairwise(wide):
        if filled[below] <= filled[index] or any(map(_NUMBER.fullmatch, records[below])):
            return index
    return wide[-1]


def _check_is_header(cells: list[str], index: int) -> None:
    named = [cell for cell in cells if cell]
    counted = any(named == [str(i + base) for i in range(len(named))] for base in (0, 1))
    if not counted and 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in named) >= len(named):
        raise DataError(
            f"Line {index + 1} holds numbers where column names were expected. "
            "Pass --no-header if it is data, or --header if these are the names."
        )


def _decimal_mark(cells: list[str], separator: str) -> str:
    marked = [cell for cell in cells if _NUMBER.fullmatch(cell) and ("," in cell or "." in cell)]
    clear = {"," if "," in cell else "." for cell in marked if not _THOUSANDS.fullmatch(cell)}
    if "." in clear or (not clear and separator != ";" and not any("," in c for c in marked)):
        return "."
    if marked and not clear:
        raise DataError(
            f"The mark in {marked[0]!r} could be a decimal mark or a thousands separator. "
            "Pass --decimal with the decimal mark, '.' or ','."
        )
    return "," if clear else "."
