"""Where the table is among a file's first rows: below any titles, its header and its units."""

import itertools
import re
import statistics
from dataclasses import dataclass

from torchlingam.errors import DataError
from torchlingam.reading.cells import NUMBER_GAPS, tidy
from torchlingam.reading.spelling import mostly_numbers, number_like

Row = list[str]

# Names, perhaps with their groups above or their descriptions and units below.
_MOST_HEADER_ROWS = 3
_MOST_COLUMNS_SEEN = 200
_DASHES = re.compile("[-\u2013\u2014]+")


@dataclass(frozen=True)
class Layout:
    names: list[str]  # "" for an unnamed column
    start: int  # the first row of data
    notes: list[str]


def find_layout(rows: list[Row], lines: list[int], header: bool | None) -> Layout:
    """`lines` has the rows' line numbers, and `header` settles what the rows leave ambiguous."""
    filled = {index: sum(map(bool, row)) for index, row in enumerate(rows) if any(row)}
    if not filled:
        raise DataError("The file is empty.")
    body = [rows[index] for index in filled][len(filled) // 2 :]
    width = statistics.mode(len(row) for row in body)
    usual = statistics.mode(sum(map(bool, row)) for row in body)
    wide = [index for index, count in filled.items() if 2 * count > usual]
    columns = list(itertools.zip_longest(*(row[:_MOST_COLUMNS_SEEN] for row in body), fillvalue=""))
    numeric = [
        place
        for place, cells in enumerate(columns)
        if mostly_numbers([cell for cell in cells if cell not in NUMBER_GAPS])
    ]
    top = _below_titles(rows, wide, filled)
    if header is False:
        return Layout([f"x{index}" for index in range(width)], top, [])

    above = itertools.takewhile(lambda i: filled[i] < usual or _words(rows[i], numeric) > 0, wide)
    headers = [i for i in above if _words(rows[i], numeric) > 0 and filled[i] <= width]
    if headers := _last_run(headers):
        top = max(headers, key=lambda i: (len(set(rows[i]) - {""}), filled[i]))
    elif header is None:
        _check_is_header(rows[top], numeric, lines[top])
    start, notes = top + 1, []
    for row in rows[start : top + _MOST_HEADER_ROWS]:
        if not _is_units(row, numeric, columns):
            break
        notes.append(f"Left out line {lines[start]} as units or descriptions.")
        start += 1
    names = [tidy(cell) for cell in rows[top]]
    if names[0] == "Unnamed: 0":  # an index that pandas has read and saved again
        names[0] = ""
    first = next((row for row in rows[start:] if any(row)), names)
    # R leaves out the header cell above its row names.
    if len(names) == len(first) - 1 == width - 1 and first[-1]:
        return Layout(["", *names], start, notes)
    return Layout(names + [""] * (width - len(names)), start, notes)


def _below_titles(rows: list[Row], wide: list[int], filled: dict[int, int]) -> int:
    """A title fills few cells, or fewer than a row of names just below."""
    for index, below in itertools.pairwise(wide):
        if filled[below] <= filled[index] or any(map(_is_number, rows[below])):
            return index
    return wide[-1]


def _last_run(indices: list[int]) -> list[int]:
    """Details of an export stand apart from the header, or further up."""
    run = indices[-_MOST_HEADER_ROWS:]
    while run and run[-1] - run[0] >= len(run):
        run = run[1:]
    return run


def _is_number(cell: str) -> bool:
    found = number_like(cell)
    return found is not None and not found.unit[:1].isalpha()


def _words(row: Row, numeric: list[int]) -> int:
    """By how many words outnumber numbers, in the columns that hold numbers further down."""
    cells = [row[place] for place in numeric if place < len(row)]
    return sum(-1 if number_like(cell) else 1 for cell in cells if cell not in NUMBER_GAPS)


def _is_units(row: Row, numeric: list[int], columns: list[tuple[str, ...]]) -> bool:
    cells = list(zip(row, columns, strict=False))
    if numeric and any(row) and all(_DASHES.fullmatch(cell) for cell in row if cell):
        # A dash stands for no unit, unless it is a gap or a level further down too.
        return not any(cell in column for cell, column in cells if cell)
    recurs = any(cell in column for cell, column in cells if cell not in (*NUMBER_GAPS, "1"))
    # The unit of a ratio is sometimes written as 1, and "<5" is a reading.
    numbers = any(number_like(cell.lstrip("<>=")) for cell in row if cell != "1")
    return _words(row, numeric) > 0 and not recurs and not numbers


def _check_is_header(row: Row, numeric: list[int], line: int) -> None:
    named = [cell for cell in row if cell]
    counted = any(named == [str(i + base) for i in range(len(named))] for base in (0, 1))
    numbers = sum(place < len(row) and _is_number(row[place]) for place in numeric)
    if not counted and numbers and 2 * numbers >= len(numeric):
        raise DataError(
            f"Line {line} holds numbers where column names were expected. Pass header=False "
            "(--no-header) if it is data, or header=True (--header) if these are the names."
        )
