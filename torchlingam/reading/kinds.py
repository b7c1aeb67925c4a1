"""Whether a column holds numbers, categories or dates."""

import re
import statistics
from typing import Any

import numpy as np
import pandas as pd

from torchlingam.errors import DataError
from torchlingam.reading.cells import is_numeric, sample
from torchlingam.reading.dates import Dates, is_clock, is_date
from torchlingam.reading.labels import Labels
from torchlingam.reading.numbers import Numbers, Numerals
from torchlingam.reading.options import Options, Roles
from torchlingam.reading.spelling import Amount, number_like
from torchlingam.table.bookkeeping import IDS, too_distinct

Kind = Numbers | Labels | Dates

_FEW_LEVELS = 10
_LETTERED = re.compile(r"(\d+)[-_]?[A-Za-z]?")


def kind_of(
    name: str, column: pd.Series, numerals: Numerals, roles: Roles, options: Options
) -> Kind | str:
    """How to read a column, or the reason why it is not read."""
    is_time, chosen = name == options.time, name in roles.chosen
    if name in roles.labels or (isinstance(column.dtype, pd.CategoricalDtype) and not is_time):
        return Labels.of(column, options.marks)
    if is_numeric(column):
        return Numbers(name, numerals)
    cells = [cell for cell in sample(column) if not numerals.is_gap(cell)]
    if column.dtype.kind == "M" or 2 * sum(is_date(c) or is_clock(c) for c in cells) > len(cells):
        dates = Dates(name, options.marks, options.day_first, as_days=not is_time)
        return dates if chosen else "dates or clock times"
    amounts = {cell: found for cell in dict.fromkeys(cells) if (found := number_like(cell))}
    if not _are_numbers(cells, amounts):
        if is_time:
            raise DataError(f"Column {name!r} cannot be the time: it has no numbers or dates.")
        return Labels.of(column, options.marks)
    if not is_time and _are_lettered_ids(column):
        return Labels.of(column, options.marks) if chosen else IDS
    units = (amounts[cell].unit for cell in cells if cell in amounts and amounts[cell].value)
    unit = statistics.mode([*units] or [""])
    misfits = [cell for cell in cells if cell not in amounts or _differs(amounts[cell], unit)]
    if not is_time and _are_bands(cells, misfits):
        return Labels.of(column, options.marks)
    return Numbers(name, numerals, unit)


def _are_numbers(cells: list[Any], amounts: dict[Any, Amount]) -> bool:
    """By most cells, or by most distinct values, as where one word fills the gaps."""
    by_cells = 2 * sum(cell in amounts for cell in cells) >= max(len(cells), 1)
    return by_cells or len(amounts) > max(_FEW_LEVELS, len(set(cells)) / 2)


def _are_bands(cells: list[Any], misfits: list[Any]) -> bool:
    """Few answers, of which some are more than a number: "1", "2" and "3+", or "1st" and "2nd"."""
    odd = list(map(str, misfits))
    few = len(set(cells)) <= min(_FEW_LEVELS, len(cells) / 2)
    return few and len(odd) > 1 and all(re.search(r"\d", cell) for cell in odd)


def _are_lettered_ids(column: pd.Series) -> bool:
    """Numbered rows, of which some have a letter, as in 135, 136A and 136B."""
    cells = column.dropna().astype(str).str.strip()
    if not cells.is_unique or not cells.str.fullmatch(_LETTERED.pattern).all():
        return False
    numbers = cells.str.extract(_LETTERED.pattern)[0].astype(np.float64).to_numpy()
    return not cells.str.isdigit().all() and too_distinct(np.unique(numbers))


def _differs(found: Amount, unit: str) -> bool:
    return found.unit != unit and found != Amount(0)
