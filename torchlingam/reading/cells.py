"""A file's cells before they are understood, and the ones that stand for gaps."""

import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_SPREADSHEET_ERRORS = "#N/A #NA #DIV/0! #VALUE! #REF! #NAME? #NUM! #NULL! #SPILL! #CALC! #ERROR!"
_GAPS = "? * . NA N/A n/a N.A. n.a. NaN nan -nan NAN NaT <NA> NULL null \\N"
GAPS = frozenset(["", *_GAPS.split(), *_SPREADSHEET_ERRORS.split()])
# Among words these can be answers, as in "+" and "-", or "None" and "Mild".
NUMBER_GAPS = GAPS | {"-", "--", "\u2013", "\u2014", "..", "...", "None", "na", "missing"}

_CELLS_PER_BLOCK = 2_000_000


@dataclass(frozen=True)
class Cells:
    """An opened file. Its blocks are indexed by line, and their columns by position."""

    names: list[str]  # "" for an unnamed column
    blocks: Callable[[int], Iterator[pd.DataFrame]]  # given the rows in a block
    notes: list[str] = field(default_factory=list)
    decimal: str | None = None  # if the first lines show it
    semicolons: bool = False  # the sign of a country where 1.234 may be a whole number

    @property
    def block_rows(self) -> int:
        return max(1000, _CELLS_PER_BLOCK // max(len(self.names), 1))


def tidy(text: str) -> str:
    """Without the differences that a reader of the file cannot see."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", "").split())


def is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def distinct(column: pd.Series) -> tuple[NDArray[np.intp], list[Any]]:
    """Each cell's place among the tidied values. An empty cell has -1, and the last value is ""."""
    codes, values = pd.factorize(column)
    return codes, [*(tidy(v) if isinstance(v, str) else v for v in values.tolist()), ""]


def sample(column: pd.Series, most: int = 500) -> list[Any]:
    """Filled cells from all along a column."""
    cells = column.dropna()
    if not is_numeric(cells):
        cells = cells[~cells.isin(GAPS)]
    picked = cells.iloc[:: len(cells) // most + 1].tolist()
    return [tidy(cell) if isinstance(cell, str) else cell for cell in picked]
