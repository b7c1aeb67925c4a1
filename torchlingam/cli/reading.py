"""A table from a file as people save it."""

import gzip
import itertools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from torchlingam.cli.layout import Layout, find_layout
from torchlingam.errors import DataError, listing

_PREVIEW_LINES = 200

# Digits dressed in a currency sign, a per cent sign, brackets or thousands separators.
_DRESSED_NUMBER = r"['\s(+\u2212$\u20ac\u00a3\u00a5-]*\d[\d\s,.'\u00a0\u202f]*[\s)%$\u20ac\u00a3-]*"
_DOTTED_DATE = r"\d{1,2}\.\d{1,2}\.(?:\d\d|\d{4})"


def read_file(
    path: Path,
    report: Callable[[str], None],
    *,
    header: bool | None = None,
    decimal: str | None = None,
    drop_missing: bool = False,
) -> pd.DataFrame:
    """The file's numeric variables, indexed by line number. `report` hears what was left out."""
    try:
        with _open(path) as file:
            layout = find_layout(list(itertools.islice(file, _PREVIEW_LINES)), header, decimal)
            file.seek(0)
            frame = _parse(file, layout)
    except UnicodeDecodeError as error:
        raise DataError("The file is not UTF-8 text. Save it as CSV in UTF-8.") from error

    frame = _variables(frame.dropna(how="all"), layout, report)
    _check_no_totals(frame)
    if (missing := frame.isna()).any(axis=None):
        lines = missing.any(axis=1)
        if not drop_missing:
            line = lines.idxmax()
            raise DataError(
                f"Column {missing.loc[line].idxmax()!r}, line {line} is missing a value. Pass "
                f"--drop-missing to leave out the {lines.sum():,} of {len(frame):,} rows with gaps."
            )
        report(f"Left out {lines.sum():,} of {len(frame):,} rows for missing values.")
        frame = frame[~lines]
    constant = (frame.min() == frame.max()).to_numpy() & (len(frame) > 1)
    if constant.any():
        report(f"Left out as constant: {listing(frame.columns[constant].tolist(), 100)}.")
    return frame.loc[:, ~constant]


def _open(path: Path) -> TextIO:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig")
    return path.open(encoding="utf-8-sig")


def _parse(file: TextIO, layout: Layout) -> pd.DataFrame:
    # Given a row longer than the header, pandas would cut it short with only a warning.
    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        try:
            frame = pd.read_csv(
                file,
                sep=layout.separator,
                decimal=layout.decimal,
                skiprows=layout.skip,
                names=range(len(layout.names)),
                index_col=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
            )
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            raise DataError(f"The rows do not match the header: {str(error).strip()}") from error
    frame.index += layout.skip + 1
    return frame


def _variables(frame: pd.DataFrame, layout: Layout, report: Callable[[str], None]) -> pd.DataFrame:
    if frame.empty:
        raise DataError("The file has no rows of data.")
    kept, text = [], []
    used = [index for index in frame if layout.names[index] or frame[index].notna().any()]
    for index in used:
        name, column = layout.names[index], frame[index].dropna().infer_objects()
        if index == used[0] and name in ("", "Unnamed: 0"):
            report("Left out the unnamed first column as row labels.")
        elif not name:
            raise DataError(f"Column {index + 1} has values but no name. Name it in the header.")
        elif column.empty:
            report(f"Left out as empty: {name!r}.")
        elif column.dtype.kind in "biuf":
            kept.append(index)
        else:
            _check_is_text(column.astype(str).str.strip(), name, layout.decimal)
            text.append(name)
    if text:
        report(f"Left out as text or dates: {listing(text, 100)}.")
    if not kept:
        raise DataError("No column holds numbers.")
    return frame[kept].astype(np.float64).set_axis([layout.names[i] for i in kept], axis=1)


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


def _check_no_totals(frame: pd.DataFrame) -> None:
    last, sums = frame.iloc[-1].to_numpy(), frame.iloc[:-1].sum().to_numpy()
    given = np.abs(last) > 0
    if len(frame) > 3 and given.sum() > 1 and np.allclose(last[given], sums[given], 1e-4, 0):
        raise DataError(f"Line {frame.index[-1]} holds the columns' totals. Delete it.")
