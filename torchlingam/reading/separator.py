"""What separates a text file's columns, by CleverCSV's measure of consistency."""

import csv
import re
import statistics

from clevercsv.consistency import ConsistencyDetector
from clevercsv.dialect import SimpleDialect

from torchlingam.errors import DataError, listing
from torchlingam.reading.options import option

_SAMPLE_CHARACTERS = 10_000
_LEAST_LINES = 5


def records(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows of cells, and the line that each starts on, with one more for the end."""
    if separator == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, starts = [], [1]
    try:
        for cells in reader:
            rows.append(cells)
            starts.append(reader.line_num + 1)
    except csv.Error as error:
        raise DataError(f"Line {starts[-1]} opens a quotation mark that never closes.") from error
    return rows, starts


def find_separator(lines: list[str]) -> str:
    """Read a file's first lines."""
    if stated := re.fullmatch(r'"?sep=(.)"?\n?', lines[0]):
        return stated[1]
    lines = [line for line in lines if line.strip()]
    count = max(_LEAST_LINES, _SAMPLE_CHARACTERS * len(lines) // sum(map(len, lines)))
    # The first lines have the header, and the later ones outvote a long preamble.
    lines = lines[:count] + lines[count:][-count:]
    widths = {mark: [len(row) for row in records(lines, mark)[0]] for mark in "\t,;| "}
    marks = [mark for mark, own in widths.items() if statistics.mode(reversed(own)) > 1]
    # Spaces also pad other separators and stand inside names.
    if "\t" in marks or any(len(set(widths[mark])) == 1 for mark in marks if mark != " "):
        marks = [mark for mark in marks if mark != " "]
    if not marks:
        raise DataError(f"Found only one column. Give the separator as {option('separator')}.")
    if len(marks) == 1:
        return marks[0]
    scores = {mark: _score(lines, mark) for mark in marks}
    best = [mark for mark in marks if scores[mark] == max(scores.values())]
    if len(best) > 1:
        raise DataError(
            f"{listing(best)} could each separate the columns. Give one as {option('separator')}."
        )
    return best[0]


def _score(lines: list[str], mark: str) -> float:
    # CleverCSV knows nothing of padding.
    padding = re.compile(r"[ \t]+" if mark == " " else f" *{re.escape(mark)} *")
    text = "\n".join(padding.sub(mark, line.strip(" \n")) for line in lines)
    dialect = SimpleDialect(mark, '"', "")
    return ConsistencyDetector().compute_consistency_scores(text, [dialect])[dialect].Q or 0.0
