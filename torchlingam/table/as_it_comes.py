"""The default's reading of a table: categories, gaps and their codes, groups and experiments."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from torchlingam.errors import DataError, listing
from torchlingam.table.categories import holds_labels, levels_of_labels, levels_of_numbers
from torchlingam.table.coding import Coding
from torchlingam.table.convert import Levels, Source, TableLike, as_frame, check_names, read_source
from torchlingam.table.grouping import Grouping
from torchlingam.table.missing_codes import MissingCodes, irregular_columns, missing_codes
from torchlingam.table.outliers import all_outliers
from torchlingam.variables import Variables


def learn_coding(
    data: TableLike,
    categorical: Any = None,
    groups: Any = None,
    interventions: Any = None,
    screen: bool = True,
) -> tuple[Coding, Source]:
    """How to read the table, and the table so read."""
    frame, notes = as_frame(data), list[str]()
    if frame is not None and groups is not None and interventions is None:
        interventions = frame.attrs.get("interventions")
    if interventions and groups is None:
        raise ValueError("interventions needs groups, to say which rows each experiment made.")
    labelled, named = frame is not None, [categorical] if np.isscalar(categorical) else categorical
    if frame is None and (named is not None or getattr(data, "dtype", None) in (object, str)):
        frame = pd.DataFrame(data.detach().cpu().numpy() if isinstance(data, Tensor) else data)
        frame.columns = pd.Index(Variables.numbered(frame.shape[1]).names)
    rows = len(read_source(data).values if frame is None else frame)
    grouping = None if groups is None else Grouping.of(groups, frame, rows)
    if frame is None:
        coding = Coding(Variables(read_source(data).names), False, True, grouping=grouping)
    else:
        coding = _coding_of_labels(frame, [] if named is None else list(named), grouping, notes)
    if grouping is not None and interventions:
        coding = replace(coding, set_in=grouping.set_in(interventions, coding.variables))
    source = coding.read(data if frame is None else frame)
    coding = _with_numbers_read(replace(coding, labelled=labelled), source, screen, notes)
    values = coding.without_codes(source.values)
    return replace(coding, notes=tuple(notes)), replace(source, values=values, levels=coding.levels)


def _coding_of_labels(
    frame: pd.DataFrame, named: Sequence[Any], grouping: Grouping | None, notes: list[str]
) -> Coding:
    check_names(frame)
    everything = Variables(frame.columns)
    nominal, dtypes = {everything.index(variable) for variable in named}, frame.dtypes.tolist()
    labels, levels = list[Any](), dict[int, Levels]()
    for place, name in enumerate(everything.names):
        if grouping is not None and name == grouping.column:
            continue
        numeric = dtypes[place].kind in "biuf"
        if place in nominal or (not numeric and holds_labels(frame.iloc[:, place])):
            found, note = levels_of_labels(frame.iloc[:, place], name)
            notes += [note] if note else []
            if found is None:
                continue
            levels[len(labels)] = found
        labels.append(everything.labels[place])
    if not labels:
        raise DataError(" ".join(["No column is left to fit.", *notes]))
    return Coding(Variables(labels), True, True, levels, grouping=grouping)


def _with_numbers_read(coding: Coding, source: Source, screen: bool, notes: list[str]) -> Coding:
    if len(source.values) == 0:
        return coding
    low, high = source.extremes()
    levels, codes = dict(coding.levels), dict[int, MissingCodes]()
    for variable in set(irregular_columns(source.values, low, high)) - set(levels):
        column = source.column(variable)
        if len(values := column[np.isfinite(column)]) == 0:
            continue
        if screen and (found := missing_codes(values)).values:
            codes[variable], values = found, values[~found.mask(values)]
        if (discrete := levels_of_numbers(values)) is not None:
            levels[variable] = discrete
    if not (low.isnan().any() or codes.keys() & levels.keys()) and _are_outliers(codes, source):
        codes = {}  # their few rows are set aside, and the table stays complete
    notes += [_told(source, variable, found) for variable, found in sorted(codes.items())]
    return replace(coding, levels=levels, missing_codes=codes)


def _are_outliers(codes: dict[int, MissingCodes], source: Source) -> bool:
    """Whether the screen for slips will find them: they fill one column's farthest cells."""
    if len(codes) != 1:
        return False
    ((variable, found),) = codes.items()
    column = source.column(variable)
    return all_outliers(column, found.mask(column), len(source.names))


def _told(source: Source, variable: int, codes: MissingCodes) -> str:
    values = listing([f"{value:g}" for value in sorted(codes.values)], 3).replace("'", "")
    cells = codes.mask(source.column(variable)).sum()
    return f"In {source.names[variable]!r}, took {values} ({cells:,} cells) for gaps."
