"""Which of a file's columns and rows are data. Whatever is left out is named."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from torchlingam.errors import DataError, listing

Report = Callable[[str], None]

# Digits dressed in a currency sign, a per cent sign, brackets or thousands separators.
_DRESSED_NUMBER = r"['\s(+\u2212$\u20ac\u00a3\u00a5-]*\d[\d\s,.'\u00a0\u202f]*[\s)%$\u20ac\u00a3-]*"
_DOTTED_DATE = r"\d{1,2}\.\d{1,2}\.(?:\d\d|\d{4})"
_BOOKKEEPING = re.compile(r"time(stamp)?|date(time)?|counter|index|id|row|no\.?|#", re.IGNORECASE)
_MOST_NAMED = 100


def chosen_columns(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """A word that is not itself a name may list several, with commas."""
    words = [part for word in wanted for part in ([word] if word in names else word.split(","))]
    words = list(dict.fromkeys(word if word in names else word.strip() for word in words if word))
    if absent := [word for word in words if word not in names]:
        raise DataError(f"The file lacks {listing(absent)}. It has {listing(names, _MOST_NAMED)}.")
    return [index for word in words for index, name in enumerate(names) if name == word]


def variables(
    frame: pd.DataFrame, names: Sequence[str], decimal: str, chosen: bool, report: Report
) -> pd.DataFrame:
    """The columns of numbers, named. Those that the user has `chosen` are never left out."""
    if frame.empty:
        raise DataError("The file has no rows of data.")
    kept: list[int] = []
    left_out: dict[str, list[str]] = {}
    used = [index for index in frame if names[index] or frame[index].notna().any()]
    for index in used:
        name, column = names[index], frame[index].dropna().infer_objects()
        if index == used[0] and name in ("", "Unnamed: 0") and not chosen:
            report("Left out the unnamed first column as row labels.")
        elif not name:
            raise DataError(f"Column {index + 1} has values but no name. Name it in the header.")
        elif reason := _reason_to_leave_out(column, name, decimal, chosen):
            left_out.setdefault(reason, []).append(name)
        else:
            kept.append(index)
    _leave_out(left_out, chosen, report)
    if not kept:
        raise DataError("No column holds numbers.")
    return frame[kept].astype(np.float64).set_axis([names[index] for index in kept], axis=1)


def _reason_to_leave_out(column: pd.Series, name: str, decimal: str, chosen: bool) -> str | None:
    if column.empty:
        return "empty"
    if column.dtype.kind in "biuf" or pd.api.types.infer_dtype(column) == "decimal":
        counts_rows = not chosen and column.is_monotonic_increasing and column.is_unique
        return "a clock or row counter" if counts_rows and _BOOKKEEPING.fullmatch(name) else None
    _check_is_text(column.astype(str).astype(object).str.strip(), name, decimal)
    return "text or dates"


def _check_is_text(column: pd.Series, name: str, decimal: str) -> None:
    """Refuse a variable that is spoilt by its spelling: leaving it out would change the graph."""
    plain = pd.to_numeric(column.str.translate({ord("."): decimal, ord(decimal): "."}), "coerce")
    dressed = column.str.fullmatch(_DRESSED_NUMBER) & ~column.str.fullmatch(_DOTTED_DATE)
    if (plain.notna() | dressed).mean() >= 0.5:
        line = plain.isna().idxmax()
        raise DataError(
            f"Column {name!r}, line {line} holds {column[line]!r}, which is not a plain number "
            f"with {decimal!r} as its decimal mark. Correct it, or empty the cell."
        )


def usable_rows(
    frame: pd.DataFrame, drop_missing: bool, chosen: bool, report: Report
) -> pd.DataFrame:
    """The complete rows, less the columns that do not vary in them."""
    _check_no_totals(frame)
    frame = _varying(frame, chosen, report)
    if not (missing := frame.isna()).any(axis=None):
        return frame
    lines = missing.any(axis=1)
    if not drop_missing:
        line = lines.idxmax()
        raise DataError(
            f"Column {missing.loc[line].idxmax()!r}, line {line} is missing a value. Pass "
            f"--drop-missing to leave out the {lines.sum():,} of {len(frame):,} rows with gaps."
        )
    report(f"Left out {lines.sum():,} of {len(frame):,} rows for missing values.")
    return _varying(frame[~lines], chosen, report)


def _varying(frame: pd.DataFrame, chosen: bool, report: Report) -> pd.DataFrame:
    if len(frame) < 3:
        return frame
    odd = np.minimum(
        *((frame.ne(end) & frame.notna()).sum().to_numpy() for end in (frame.min(), frame.max()))
    )
    groups = {"constant": odd == 0, "constant but for one row": (odd == 1) & (not chosen)}
    _leave_out({k: frame.columns[v].tolist() for k, v in groups.items() if v.any()}, chosen, report)
    return frame.loc[:, ~np.logical_or(*groups.values())]


def _leave_out(groups: dict[str, list[str]], chosen: bool, report: Report) -> None:
    for reason, names in groups.items():
        if chosen:
            raise DataError(f"--columns names {listing(names)}, which cannot be used: {reason}.")
        report(f"Left out as {reason}: {listing(names, _MOST_NAMED)}.")


def _check_no_totals(frame: pd.DataFrame) -> None:
    last, sums = frame.iloc[-1].to_numpy(), frame.iloc[:-1].sum().to_numpy()
    given = np.abs(last) > 0
    if len(frame) > 3 and given.sum() > 1 and np.allclose(last[given], sums[given], 1e-4, 0):
        raise DataError(f"Line {frame.index[-1]} holds the columns' totals. Delete it.")
