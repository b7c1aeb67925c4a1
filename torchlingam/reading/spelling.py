"""Numbers as people write them. Babel reads the digits, and price-parser knows the currencies."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from babel import Locale
from babel.numbers import NumberFormatError, parse_decimal
from price_parser import Price

from torchlingam.errors import DataError
from torchlingam.reading.cells import NUMBER_GAPS
from torchlingam.reading.options import option

# India groups digits in twos above the thousands.
_LOCALES = {".": (Locale("en"), Locale("en", "IN")), ",": (Locale("de"),)}
_TO_ASCII = {
    **{wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)},
    **str.maketrans("\u2212\u2013\u2019\u00a0\u202f\u2009", "--'   "),
}
_PARTS = re.compile(
    r"(?P<before>\D*?)(?P<digits>(?:(?<![^\W\d])[.,])?\d(?:[\d.,' ]*\d)?\.?)"
    r"(?P<power>[eE][-+]?\d+)?(?P<after>\D*[23]?)"
)
_UNIT = re.compile(r"|[^\s\d+\-/:.,()_][^\s]{0,11}")
_SHAPE = str.maketrans("23456789", "11111111")


class Amount(NamedTuple):
    value: float
    before: str = ""  # what is written around it, less any sign
    after: str = ""

    @property
    def unit(self) -> str:
        return f"{self.before} {self.after}".strip()


def amount(cell: Any, decimal: str) -> Amount | None:
    """The number in a cell, if it holds one with that decimal mark."""
    if not isinstance(cell, str):
        return None if isinstance(cell, bool) else Amount(float(cell))
    if not (parts := _PARTS.fullmatch(cell.translate(_TO_ASCII))):
        return None
    if not (dress := _dress(parts["before"], parts["after"])):
        return None
    digits = re.sub("[' ]", "," if decimal == "." else ".", parts["digits"])
    if not _well_formed(digits.translate(_SHAPE), decimal):
        return None
    value = float(f"{parse_decimal(digits, _LOCALES[decimal][0]):f}{parts['power'] or ''}")
    return Amount(dress.value * value, dress.before, dress.after)


def number_like(cell: Any) -> Amount | None:
    """The number under either mark. After a word it is a label, as in "Site 3" or "PM2.5"."""
    found = amount(cell, ".") or amount(cell, ",")
    if not found or not found.before or is_currency(found.before):
        return found
    # One capital before a fraction is a currency after all, as in R12.50.
    word = found.before.isalpha() and not re.fullmatch("[A-Z]", found.before)
    return None if word or found.value.is_integer() else found


@lru_cache(1024)
def is_currency(text: str) -> bool:
    """A lone letter is more often a code's start, as in "R2", than a currency."""
    if any(unicodedata.category(character) == "Sc" for character in text):
        return True
    known = Price.fromstring(f"{text} 1").currency in (text, text.rstrip("."))
    return known and not re.fullmatch("[A-Za-z]", text)


def decimal_mark(columns: Iterable[list[Any]]) -> tuple[str | None, str | None]:
    """The mark that samples of columns show, and a cell that could be read with either."""
    votes: Counter[str] = Counter()
    doubtful = []
    for column in columns:
        cells = [cell for cell in column if cell not in NUMBER_GAPS]
        marked = [cell for cell in cells if isinstance(cell, str) and re.search(r"[.,]\d", cell)]
        if not marked or not mostly_numbers(cells):
            continue
        for cell in marked[:: len(marked) // 100 + 1]:
            point, comma = amount(cell, "."), amount(cell, ",")
            if point and comma:
                doubtful.append(cell)
            elif point or comma:
                votes["." if point else ","] += 1
    mark = max(votes, key=votes.__getitem__, default=None)
    return mark, max(doubtful, key=lambda cell: "," in cell, default=None)


def settled_mark(columns: Iterable[list[Any]], semicolons: bool) -> str | None:
    """The decimal mark, or None if no cell needs one."""
    mark, doubtful = decimal_mark(columns)
    if mark or not doubtful:
        return mark
    if semicolons or "," in doubtful:
        raise DataError(
            f"The mark in {doubtful!r} could be a decimal mark or a thousands separator. "
            f"Give the decimal mark, '.' or ',', as {option('decimal')}."
        )
    return "."


def mostly_numbers(cells: list[Any]) -> bool:
    cells = cells[:: len(cells) // 25 + 1]
    return 2 * sum(number_like(cell) is not None for cell in cells) >= max(len(cells), 1)


@lru_cache(4096)
def _dress(before: str, after: str) -> Amount | None:
    """The sign and the unit that stand around some digits."""
    bracketed = "(" in before and ")" in after
    if bracketed:
        before, after = before.replace("(", "", 1), after.replace(")", "", 1)
    minuses = before.count("-") + after.endswith("-") + bracketed
    before, after = re.sub("[-+']", "", before).strip(), after.removesuffix("-").strip()
    if minuses > 1 or not _UNIT.fullmatch(before) or not _UNIT.fullmatch(after):
        return None
    return Amount(-1 if minuses else 1, before, after)


@lru_cache(65536)
def _well_formed(shape: str, decimal: str) -> bool:
    """Babel's strict check is slow, and its verdict is the same for all digits but zero."""
    for locale in _LOCALES[decimal]:
        try:
            parse_decimal(shape, locale, strict=True)
        except (NumberFormatError, ArithmeticError):
            continue
        return True
    return False
