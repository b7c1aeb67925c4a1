"""A whole table from a file."""

import warnings

import pandas as pd

from torchlingam.errors import DataError
from torchlingam.reading.files import File
from torchlingam.reading.gaps import complete_rows
from torchlingam.reading.options import Marks, Names, Options
from torchlingam.reading.reader import Reader


def read_table(
    path_or_file: File,
    *,
    columns: Names = None,
    exclude: Names = None,
    categorical: Names = None,
    missing: Marks = None,
    groups: str | None = None,
    interventions: str | None = None,
    time: str | None = None,
    subject: str | None = None,
    weights: str | None = None,
    drop_missing: bool = False,
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    day_first: bool | None = None,
) -> pd.DataFrame:
    """Read delimited text, a workbook, Parquet or a Stata file, as the command line does.

    Columns that are no variables, such as ids, dates and copies, are left out with one warning.
    Where the file is ambiguous, a `DataError` names the cause and the option that settles it.

    Parameters
    ----------
    path_or_file
        A path, an open file, or "-" for standard input.
    columns, exclude
        The only columns to use, none of which is then left out; or columns to leave out.
    categorical
        Columns whose values are labels, though they may look like numbers.
    missing
        Marks for a gap, beside the usual ones.
    groups, subject, time, weights
        Columns that are always kept: the first two as categories, and the others as they are.
    interventions
        A column that names the variables set in each of the `groups`. It is moved to
        `attrs["interventions"]`, as {group: [targets]}.
    drop_missing
        Leave out the rows with gaps, and warn if they differ from the rest.
    encoding
        The encoding of a text file.
    separator, decimal, header, sheet, day_first
        The mark between columns, the decimal mark, whether the first row holds names, a workbook's
        sheet, and whether 01/02/2024 is in February. Each is found from the file by default.

    Returns
    -------
    DataFrame
        Indexed by line number, with float64 for numbers, `category` for text and booleans, and NaN
        for gaps. `attrs["notes"]` lists, in sentences, what was left out and why.
    """
    arguments = dict(locals())
    frame = read_whole(arguments.pop("path_or_file"), Options(**arguments))
    warn_of(frame.attrs["notes"])
    return frame


def read_whole(file: File, options: Options) -> pd.DataFrame:
    """`read_table`, for a caller that shows the notes itself."""
    reader = Reader(file, options)
    blocks = list(reader.blocks(reader.cells.block_rows))
    if not any(map(len, blocks)):
        raise DataError("The file has no rows of data.")
    frame = reader.decide(_joined(blocks))
    del blocks
    reader.note_targets(frame)
    reader.leave_out_derived(frame)
    if options.drop_missing and (frame := frame[reader.kept()]).isna().any(axis=None):
        rows, frame = len(frame), complete_rows(frame)
        reader.remark(f"Left out {rows - len(frame):,} of {rows:,} rows for missing values.")
        for name in frame.select_dtypes("category"):
            frame = frame.assign(**{name: frame[name].cat.remove_unused_categories()})
        reader.leave_out_idle(frame)
        reader.leave_out_derived(frame)
    return reader.finished(frame)


def warn_of(notes: list[str]) -> None:
    if notes:
        warnings.warn(" ".join(notes), stacklevel=3)


def _joined(blocks: list[pd.DataFrame]) -> pd.DataFrame:
    # Categories that differ between blocks would come out as plain values.
    categories = blocks[0].select_dtypes("category")
    return pd.concat(blocks).astype(dict.fromkeys(categories, "category"))
