"""The default's reading of a table: categories, gaps, false values, groups and experiments."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchlingam.errors import DataError, listing
from torchlingam.table.categories import holds_labels, levels_of_labels, levels_of_numbers
from torchlingam.table.coding import Coding
from torchlingam.table.convert import Levels, Source, TableLike, as_frame, check_names, read_source
from torchlingam.table.grouping import Grouping
from torchlingam.table.missing_codes import LEAST_WILD_CELLS, FalseValues, false_values, suspects
from torchlingam.table.outliers import wild_cell_limits
from torchlingam.variables import Variables

# Wild cells that another column follows this closely are a real, rare event.
_EXPLAINED_CORRELATION = 0.5


def learn_coding(
    data: TableLike, categorical: Any = None, groups: Any = None, interventions: Any = None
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
    coding = _with_numbers_read(replace(coding, labelled=labelled), source, notes)
    values = coding.without_false_values(source.values)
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


def _with_numbers_read(coding: Coding, source: Source, notes: list[str]) -> Coding:
    if len(source.values) == 0:
        return coding
    low, high = source.extremes()
    levels, false = dict(coding.levels), dict[int, FalseValues]()
    for variable in set(suspects(source.values, low, high)) - set(levels):
        column = source.column(variable)
        if len(values := column[np.isfinite(column)]) == 0:
            continue
        found = false_values(values)
        if found.high < np.inf and _explained(
            found._replace(repeated=()).mask(column), source, variable
        ):
            found = FalseValues(found.repeated)
        if (wrong := found.mask(values)).any():
            false[variable] = found
        if (discrete := levels_of_numbers(values[~wrong])) is not None:
            levels[variable] = discrete
    many = any(not _few_and_wild(source.column(v), found, len(low)) for v, found in false.items())
    if not (levels or many or source.groups is not None or low.isnan().any()):
        false = {}  # their rows are set aside instead
    else:
        # With these, the rows have no one line to be off, so a wild cell becomes a gap.
        for variable in set(range(len(low))) - set(levels):
            column, found = source.column(variable), false.get(variable, FalseValues())
            limits = wild_cell_limits(column[np.isfinite(column) & ~found.mask(column)], len(low))
            if limits is not None:
                false[variable] = FalseValues(found.repeated, *limits)
    notes += [told(source, variable, found) for variable, found in sorted(false.items())]
    return replace(coding, levels=levels, false_values=false)


def _few_and_wild(column: NDArray[np.float64], false: FalseValues, variables: int) -> bool:
    wrong, limits = false.mask(column), wild_cell_limits(column, variables)
    if limits is None or wrong.sum() >= LEAST_WILD_CELLS:
        return False
    return bool(FalseValues((), *limits).mask(column)[wrong].all())


def _explained(wild: NDArray[np.bool_], source: Source, variable: int) -> bool:
    others = source.columns(torch.device("cpu")).numpy()
    others = np.nan_to_num(others - np.nanmean(others, 1, keepdims=True))
    centred = wild - wild.mean()
    with np.errstate(all="ignore"):
        correlations = others @ centred / np.linalg.norm(others, axis=1) / np.linalg.norm(centred)
    return bool((np.abs(np.delete(correlations, variable)) > _EXPLAINED_CORRELATION).any())


def told(source: Source, variable: int, false: FalseValues) -> str:
    column = source.column(variable)
    wrong = column[false.mask(column)]
    values = listing([f"{value:g}" for value in np.unique(wrong)], 3).replace("'", "")
    cells = f"{len(wrong):,} cell{'s' * (len(wrong) > 1)}"
    return f"In {source.names[variable]!r}, took {values} ({cells}) for gaps."
