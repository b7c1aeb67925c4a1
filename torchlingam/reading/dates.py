"""Columns of dates and clock times."""

import re
import warnings
from dataclasses import dataclass
from typing import Any

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from torchlingam.errors import DataError
from torchlingam.reading.cells import NUMBER_GAPS, distinct
from torchlingam.reading.options import option

_CLOCK = r"(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d+)?)?(?: ?[ap]m)?"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Parsers also take "10-19" and "1.2.3" for dates, so a cell must first look like one.
_DATE = re.compile(
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d{{4}}|\d\d)|\d{{8}}(?=T)"
    rf"|(?:19|20)\d\d(?:[-/](?:0[1-9]|1[0-2])|[- ]?Q[1-4])|(?:0?[1-9]|1[0-2])/(?:19|20)\d\d"
    rf"|(?:[a-z]+,? )?(?:\d\d?\.?[- ]?{_MONTH}|{_MONTH}(?:\.? \d\d?,?)?)\.?[- ]?(?:\d{{4}}|\d\d))"
    r"(?:(?:T|,? )\d.*)?",
    re.IGNORECASE,
)
_SHORT_YEAR = re.compile(r"\d\d?([-/.])\d\d?\1\d\d(?!\d)")


def is_clock(cell: Any) -> bool:
    return isinstance(cell, str) and bool(re.fullmatch(_CLOCK, cell, re.IGNORECASE))


def is_date(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_DATE.fullmatch(cell))


@dataclass
class Dates:
    """Dates, in UTC if they have a zone, or else as days since 1970. Clock times are seconds."""

    name: str
    marks: frozenset[str]
    day_first: bool | None
    as_days: bool

    def read(self, column: pd.Series) -> Any:
        if column.dtype.kind == "M":
            dates, clock = pd.DatetimeIndex(pd.to_datetime(column, utc=True)), False
        else:
            codes, values = distinct(column)
            texts = pd.Series([str(value) for value in values], dtype=object)
            texts = texts.mask(texts.isin(NUMBER_GAPS | self.marks))
            parsed = self._parsed(texts)
            if (bad := (parsed.isna() & texts.notna()).to_numpy()[codes]).any():
                raise DataError(
                    f"Column {self.name!r}, line {column.index[bad.argmax()]} holds "
                    f"{column.iloc[bad.argmax()]!r}, which is not a time like the others. Correct "
                    f"it, or give it as {option('missing')} if it marks a gap."
                )
            dates, clock = pd.DatetimeIndex(parsed)[codes], is_clock(values[0])
        dates = dates.tz_localize(None)
        if clock:
            return (dates - dates.normalize()).total_seconds().to_numpy()
        if self.as_days:
            return ((dates - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
        return dates.as_unit("us").to_numpy()

    def _parsed(self, texts: pd.Series) -> pd.Series:
        first = next(iter(texts.dropna()), "")
        if not re.match(r"\d\d?[-/.]\d\d?[-/.]", first):
            iso = re.match(r"\d{4}-\d\d", first)
            return _to_dates(texts, "ISO8601" if iso else "mixed")
        readings = {order: _to_dates(texts, _format(first, order)) for order in (True, False)}
        if self.day_first is None:
            failures = {order: dates.isna().sum() for order, dates in readings.items()}
            if readings[True].equals(readings[False]):
                return readings[True]
            # Nobody puts the month first in a date with points.
            if failures[True] == failures[False] and not re.match(r"\d+\.", first):
                raise DataError(
                    f"Column {self.name!r} has dates such as {first!r}, where the day or the month "
                    "could be first. Pass day_first=True (--day-first) or False (--no-day-first)."
                )
            self.day_first = bool(failures[True] <= failures[False])
        return readings[self.day_first]


def _format(example: str, day_first: bool) -> str:
    """The example's own format, with its day and month in the given order."""
    mark = re.findall(r"\D", example)[0]
    rest = re.sub(r"^\d+\D\d+\D\d+", "", example)
    with warnings.catch_warnings(action="ignore"):
        clock = (guess_datetime_format(f"2000-01-13{rest}") or "").removeprefix("%Y-%m-%d")
    year = "%y" if _SHORT_YEAR.match(example) else "%Y"
    return mark.join(["%d", "%m", year] if day_first else ["%m", "%d", year]) + clock


def _to_dates(texts: pd.Series, form: str) -> pd.Series:
    return pd.to_datetime(texts, format=form, errors="coerce", utc=True)
