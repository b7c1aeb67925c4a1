"""Columns of numbers. A cell that does not fit is an error: dropping it would change the graph."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from torchlingam.edges import Array
from torchlingam.errors import DataError
from torchlingam.reading.cells import NUMBER_GAPS, distinct, is_numeric, sample
from torchlingam.reading.options import option
from torchlingam.reading.spelling import amount, is_currency, number_like, settled_mark


@dataclass
class Numerals:
    """How one file writes its numbers. The decimal mark is settled by the first cells with one."""

    decimal: str | None
    semicolons: bool
    marks: frozenset[str]  # the user's own for gaps

    def settle(self, columns: Iterable[pd.Series]) -> None:
        if self.decimal is None:
            texts = (column for column in columns if column.dtype.kind == "O")
            marked = (
                sample(column) + sample(column[column.astype(str).str.contains(r"[.,]\d")], 20)
                for column in texts
            )
            self.decimal = settled_mark(marked, self.semicolons)

    def is_gap(self, cell: Any) -> bool:
        return cell in NUMBER_GAPS or cell in self.marks

    def codes(self) -> list[float]:
        """The marks that are numbers, which match however a cell spells them."""
        found = [amount(mark, self.decimal or ".") or amount(mark, ".") for mark in self.marks]
        endless = [float(mark) for mark in self.marks if mark.lower().lstrip("+-") == "inf"]
        return [code.value for code in found if code and not code.unit] + endless

    def parsed(self, values: list[Any]) -> tuple[Array, NDArray[np.object_]]:
        """Each value's number, or NaN, and its unit."""
        plain = values
        if self.decimal == ",":
            swap = str.maketrans(".,", ",.")
            plain = [value.translate(swap) if isinstance(value, str) else value for value in values]
        numbers = np.array(pd.to_numeric(pd.Series(plain, dtype=object), "coerce"), np.float64)
        units = np.full(len(values), "", object)
        for place in np.flatnonzero(np.isnan(numbers)):
            if found := amount(values[place], self.decimal or "."):
                numbers[place], units[place] = found.value, found.unit
        return numbers, units

    def leniently(self, column: pd.Series) -> Array:
        if is_numeric(column):
            return np.asarray(column, np.float64)
        codes, values = distinct(column)
        return self.parsed(values)[0][codes]


@dataclass(frozen=True)
class Numbers:
    name: str
    numerals: Numerals
    unit: str = ""

    def read(self, column: pd.Series) -> Array:
        numbers = np.asarray(column, np.float64) if self._ready(column) else self._spelt(column)
        if self.numerals.marks:
            numbers = np.where(np.isin(numbers, self.numerals.codes()), np.nan, numbers)
        if (endless := np.isinf(numbers)).any():
            raise self._misfit(column, int(endless.argmax()))
        return numbers

    def _ready(self, column: pd.Series) -> bool:
        return is_numeric(column) and (not self.unit or is_currency(self.unit))

    def _spelt(self, column: pd.Series) -> Array:
        codes, values = distinct(column)
        numbers, units = self.numerals.parsed(values)
        gaps = np.array([self.numerals.is_gap(value) for value in values])
        gaps |= np.isin(numbers, self.numerals.codes())
        # A bare 800 beside 5k is on another scale, but beside $5 it is not.
        bare = (units == "") & ((numbers == 0) | is_currency(self.unit))
        fits = gaps | (~np.isnan(numbers) & ((units == self.unit) | bare))
        if not fits[codes].all():
            raise self._misfit(column, int(fits[codes].argmin()))
        return np.where(gaps, np.nan, numbers)[codes]

    def _misfit(self, column: pd.Series, row: int) -> DataError:
        cell, decimal = str(column.iloc[row]).strip(), self.numerals.decimal or "."
        start = f"Column {self.name!r}, line {column.index[row]} holds {cell!r}, which is not"
        if number_like(cell) and not amount(cell, decimal):
            return DataError(
                f"{start} a number with {decimal!r} as its decimal mark. Correct it, give the "
                f"mark as {option('decimal')}, or name the column in {option('categorical')}."
            )
        return DataError(
            f"{start} a {f'number in {self.unit!r}' if self.unit else 'plain number'} like the "
            f"others. Correct it, give it as {option('missing')} if it marks a gap, or name the "
            f"column in {option('categorical')} or {option('exclude')}."
        )
