"""Totals, statistics and remarks below a table, and subtotals within it."""

import re
from collections.abc import Callable, Generator, Iterator

import numpy as np
import pandas as pd

from torchlingam.reading.cells import NUMBER_GAPS, is_numeric, sample
from torchlingam.reading.numbers import Numerals
from torchlingam.reading.spelling import mostly_numbers, number_like

_MOST_ROWS = 8
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_MEAN = re.compile(r"(mean|average|avg):?", re.IGNORECASE)
_STATISTIC = re.compile(
    r"(s\.?d\.?|st(d|andard)?\.? ?(dev\w*|err\w*)?\.?|sem?|var(iance)?|median|m(in|ax)(imum)?"
    r"|n|count):?",
    re.IGNORECASE,
)
_SUBTOTAL = re.compile(r"\b(?:(?:sub)?totals?|sum|mean|average)\b", re.IGNORECASE)
_LABEL_COLUMNS = 3
# A sheet adds up its cells before it rounds them for display.
_TOLERANCE = 1e-3
# The sum of fewer can equal the last cell by chance.
_LEAST_TERMS = 3


def without_footer(
    blocks: Iterator[pd.DataFrame], numerals: Numerals, report: Callable[[str], None]
) -> Generator[pd.DataFrame, None, None]:
    """The blocks, less the last rows if they are not data. A footer is always in the last block."""
    held, earlier = None, 0.0
    for block in _without_subtotals(blocks, numerals, report):
        if held is None or held.empty:
            held = block
        elif len(block) <= _MOST_ROWS:
            held = pd.concat([held, block]) if len(block) else held
        else:
            earlier = earlier + _sums(_numbers(held, numerals))
            yield held
            held = block
    if held is None or held.empty:
        return
    numbers, end, notes = _numbers(held, numerals), len(held), []
    above = earlier + _sums(numbers[:-_MOST_ROWS])
    for start in range(max(len(held) - _MOST_ROWS, 0), len(held)):
        if kind := _kind(held, start, numbers[start], above):
            end = min(end, start)
            notes.append(f"Left out line {held.index[start]} as {kind}.")
        else:  # what came before was no footer after all
            above = above + _sums(numbers[min(end, start) : start + 1])
            end, notes = len(held), []
    # Alone, "Max" or "SD" may be a name. A line that is missing above it held totals or means.
    alone = len(notes) == 1 and held.index[end] - held.index[end - 1] == 1
    if alone and notes[0].endswith("a statistic."):
        notes = []
    for note in notes:
        report(note)
    yield held[:end].infer_objects() if notes else held


def _without_subtotals(
    blocks: Iterator[pd.DataFrame], numerals: Numerals, report: Callable[[str], None]
) -> Iterator[pd.DataFrame]:
    """A subtotal is named as one, and holds the sums or means of the rows since the last."""
    run, ended = np.zeros((3, 1)), False
    for block in blocks:
        texts = block.iloc[:, :_LABEL_COLUMNS].select_dtypes(exclude=["number", "datetime"])
        if texts.empty:
            yield block
            continue
        named = np.zeros(len(block), bool)
        for _, column in texts.items():
            codes, labels = pd.factorize(column)
            named |= np.append(labels.astype(str).str.contains(_SUBTOTAL), False)[codes]
        numbers, start, subtotals = _numbers(block, numerals), 0, []
        for row in np.flatnonzero(named):
            if row > start:
                run, ended = run * (not ended) + _sums(numbers[start:row]), False
            given = np.abs(numbers[row]) > 0
            agree = np.isclose(numbers[row], run[0], _TOLERANCE, 0)
            agree |= np.isclose(numbers[row], run[0] / run[1].clip(1), _TOLERANCE, 0) & (run[1] > 1)
            is_subtotal = 2 * (given & agree).sum() > given.sum()
            subtotals += [row] * int(is_subtotal)
            start, ended = row + int(is_subtotal), ended or is_subtotal
        if start < len(block):
            run, ended = run * (not ended) + _sums(numbers[start:]), False
        for row in subtotals:
            report(f"Left out line {block.index[row]} as {_name_of(block.iloc[row])}.")
        yield block.drop(block.index[subtotals]).infer_objects() if subtotals else block


def _name_of(cells: pd.Series) -> str:
    return "means" if cells.astype(str).str.contains("(?i)mean|average").any() else "totals"


def _numbers(block: pd.DataFrame, numerals: Numerals) -> np.ndarray:
    numbers = np.full(block.shape, np.nan, order="F")
    for place, (_, column) in enumerate(block.items()):
        if is_numeric(column) or (column.dtype.kind == "O" and mostly_numbers(sample(column, 25))):
            numbers[:, place] = numerals.leniently(column)
    return numbers


def _sums(numbers: np.ndarray) -> np.ndarray:
    """Each column's sum, its count of numbers, and its count of those that are not zero."""
    known = np.isfinite(numbers)
    return np.stack([numbers.sum(0, where=known), known.sum(0), (known & (numbers != 0)).sum(0)])


def _kind(block: pd.DataFrame, row: int, numbers: np.ndarray, above: np.ndarray) -> str | None:
    total, count, terms = above
    given = (np.abs(numbers) > 0) & (terms >= _LEAST_TERMS)
    sums = (given & np.isclose(numbers, total, _TOLERANCE, 0)).sum()
    if sums > 1 and 2 * sums >= given.sum():
        return "totals"
    cells = block.iloc[row].dropna()
    for place, cell in cells.items():
        if not isinstance(cell, str) or (word := cell.strip()) in NUMBER_GAPS:
            continue
        if _TOTAL.fullmatch(word):
            kind = "totals"
        elif _MEAN.fullmatch(word) and (given & _near(numbers, total / count.clip(1))).any():
            kind = "means"
        elif _STATISTIC.fullmatch(word):
            kind = "a statistic"
        elif len(cells) == 1 and place == block.notna().any().idxmax() and not number_like(word):
            kind = "a remark"
        else:
            continue
        if (block[place] == cell).sum() == 1:  # else it is one of the column's levels
            return kind
    return None


def _near(numbers: np.ndarray, means: np.ndarray) -> np.ndarray:
    return np.isclose(numbers, means, 10 * _TOLERANCE, 0)
