"""The cells of a text file, a block of lines at a time."""

import gzip
import io
import itertools
import lzma
import re
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO

import numpy as np
import pandas as pd

from torchlingam.errors import DataError
from torchlingam.reading.cells import NUMBER_GAPS, Cells, is_numeric
from torchlingam.reading.layout import find_layout
from torchlingam.reading.options import Options, Roles, option
from torchlingam.reading.separator import find_separator, records
from torchlingam.reading.spelling import decimal_mark

Opener = Callable[[], IO[bytes]]

_PREVIEW_LINES = 200
_PREVIEW_CELLS = 5_000
_MOST_LINES_IN_A_CELL = 1000
# No number has this mark, so pandas reads whole numbers and leaves the doubtful ones as text.
_NO_MARK = "\x01"


def text_cells(opener: Opener, options: Options) -> Cells:
    with _decoded(opener, options.encoding) as file:
        preview = list(itertools.islice(file, _PREVIEW_LINES))
    if not any(line.strip("\ufeff \t\n") for line in preview):
        raise DataError("The file is empty.")
    if "\0" in preview[0]:
        raise _not_text(options.encoding)
    preview[0] = preview[0].removeprefix("\ufeff")
    separator = options.delimiter or find_separator(preview)
    rows, lines = records(preview, separator)
    if separator == " ":  # NumPy writes its header as a comment
        rows = [row[1:] if row[:1] == ["#"] else row for row in rows]
    rows = [[cell.strip() for cell in row] for row in rows]
    layout = find_layout(rows, lines, options.header)
    names, body = layout.names, [row for row in rows[layout.start :] if any(row)]

    seen = body[: max(_PREVIEW_CELLS // len(names), 5)]
    labels = Roles.of(names, options).labels
    columns = {
        place: [row[place] for row in seen if place < len(row) and row[place] not in NUMBER_GAPS]
        for place, name in enumerate(names)
        if name not in labels
    }
    decimal = options.decimal or decimal_mark(columns.values())[0]
    mark = re.escape(decimal or _NO_MARK)
    plain = re.compile(rf"[-+]?(\d+{mark}?\d*|{mark}\d+)([eE][-+]?\d+)?")
    parser = _Parser(
        separator,
        decimal,
        len(names),
        {place for place, cells in columns.items() if cells and all(map(plain.fullmatch, cells))},
        NUMBER_GAPS | options.marks,
        _least_cells(body, names, separator),
    )
    blocks = partial(_blocks, opener, options.encoding, lines[layout.start], parser)
    return Cells(names, blocks, layout.notes, decimal, separator == ";")


@contextmanager
def _decoded(opener: Opener, encoding: str) -> Iterator[IO[str]]:
    try:
        with io.TextIOWrapper(opener(), encoding) as file:
            yield file
    except UnicodeError as error:
        raise _not_text(encoding) from error
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
        raise DataError(f"The compressed file is damaged or cut short: {error}") from error


def _not_text(encoding: str) -> DataError:
    return DataError(
        f"The file is not {encoding.upper()} text. Give its encoding as {option('encoding')}: "
        "cp1252 and utf-16 are usual on Windows."
    )


def _least_cells(body: list[list[str]], names: list[str], separator: str) -> int:
    """A short row may have lost a cell anywhere, unless this file never writes empty last cells."""
    named = max((place + 1 for place, name in enumerate(names) if name), default=0)
    short = sum(1 < len(row) < named for row in body)
    trimmed = separator != " " and short > 2 and all(row[-1] for row in body)
    return 0 if trimmed else named


def _blocks(
    opener: Opener, encoding: str, line: int, parser: "_Parser", rows: int
) -> Iterator[pd.DataFrame]:
    with _decoded(opener, encoding) as file:
        rest = itertools.islice(file, line - 1, None)
        while lines := list(itertools.islice(rest, rows)):
            lines[0] = lines[0].removeprefix("\ufeff")
            if sum(text.count('"') for text in lines if '"' in text) % 2:
                lines += _to_closing_quote(rest)
            yield parser.parse(lines, line)
            line += len(lines)


def _to_closing_quote(rest: Iterator[str]) -> Iterator[str]:
    for text in itertools.islice(rest, _MOST_LINES_IN_A_CELL):
        yield text
        if text.count('"') % 2:
            return


@dataclass(frozen=True)
class _Parser:
    separator: str
    decimal: str | None
    width: int
    plain: set[int]  # the columns that pandas may read as numbers
    gaps: frozenset[str]
    least_cells: int

    def parse(self, lines: list[str], first: int) -> pd.DataFrame:
        """The rows that are not blank, of `lines` that start at line `first`."""
        block = self._split(lines, first)
        starts = np.arange(len(block))
        if len(block) != len(lines):  # some cells hold line breaks
            starts = np.array(records(lines, self.separator)[1][: len(block)]) - 1
        block.index = pd.Index(starts + first)
        if (extra := block.pop(self.width).notna()).any():
            raise self._mismatch(extra.idxmax(), "more")
        blank, ends = [], np.append(starts[1:], len(lines))
        for row in np.flatnonzero(block.iloc[:, self.least_cells - 1].isna()):
            text = "".join(lines[starts[row] : ends[row]])
            if not text.strip(f'{self.separator} \t\n"'):
                blank.append(block.index[row])
            elif 1 < self._count(text) < self.least_cells:
                raise self._mismatch(block.index[row], "fewer")
        return block.drop(blank) if blank else block

    def _split(self, lines: list[str], first: int) -> pd.DataFrame:
        # The spare column catches the cells of a long row, which pandas would cut short.
        places = range(self.width + 1)
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            try:
                block = pd.read_csv(
                    io.BytesIO("".join(lines).encode()),
                    sep=r"\s+" if self.separator == " " else self.separator,
                    decimal=self.decimal or _NO_MARK,
                    header=None,
                    names=places,
                    index_col=False,
                    dtype={place: object for place in places if place not in self.plain},
                    na_values={p: self.gaps if p in self.plain else [""] for p in places},
                    keep_default_na=False,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    low_memory=False,
                )
            except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
                rows, starts = records(lines, self.separator)
                for row, start in zip(rows, starts, strict=False):
                    if len(row) > self.width + 1:
                        raise self._mismatch(first + start - 1, "more") from error
                raise DataError(
                    f"Line {first + starts[-2] - 1} opens a quotation mark that never closes."
                ) from error
        return block.astype({p: object for p in self.plain if not is_numeric(block[p])})

    def _count(self, text: str) -> int:
        if self.separator != " " and '"' not in text:
            return text.count(self.separator) + 1
        return len(records([text], self.separator)[0][0])

    def _mismatch(self, line: int, comparison: str) -> DataError:
        return DataError(
            f"The rows do not match the header: line {line} has {comparison} cells. Correct it, "
            f"or give {option('separator')} if {self.separator!r} is not the separator."
        )
