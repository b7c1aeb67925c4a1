"""The default's reading of a table: categories, gaps and their codes, groups and experiments."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.sparse import issparse
from torch import Tensor

from torchlingam.errors import DataError, listing
from torchlingam.table.bookkeeping import (
    IDS,
    idle_reason,
    left_out_notes,
    naming_reason,
    value_counts,
)
from torchlingam.table.categories import (
    MOST_LEVELS,
    holds_labels,
    holds_times,
    levels_of_labels,
    levels_of_numbers,
)
from torchlingam.table.coding import Coding
from torchlingam.table.convert import Levels, Source, TableLike, as_frame, check_names, read_source
from torchlingam.table.derived import derived_columns, derived_reason
from torchlingam.table.gate import MIN_ROWS
from torchlingam.table.grouping import MOST_GROUPS, Grouping, PerRow
from torchlingam.table.missing_codes import MissingCodes, irregular_columns, missing_codes
from torchlingam.table.outliers import all_outliers
from torchlingam.variables import Variables

# A category whose rare levels hold more of the rows than this would lose too much by pooling them.
_MOST_POOLED_SHARE = 0.1
_HEAD = slice(16)


@dataclass(frozen=True)
class Reading:
    """What the user says about a table. Calling it gives its coding, and the table so read."""

    categorical: Any = None
    groups: Any = None
    interventions: Any = None
    sample_weight: Any = None
    screen: bool = True
    # Copies and totals cost as much to find as a fit, so the gate first says that there are some.
    find_derived: bool = False

    def __call__(self, data: TableLike) -> tuple[Coding, Source]:
        notes, reasons = list[str](), dict[str, str]()
        data, coding = self._of_labels(data, notes, reasons)
        source, hidden = coding.read(data), False
        if len(source.values) >= MIN_ROWS:
            # `read_table` has judged its columns, and kept any that were asked for.
            judged = "notes" in getattr(data, "attrs", ())
            low, high = source.extremes()
            coding = _with_numbers_read(coding, source, low, high, self.screen, notes)
            values = coding.without_codes(source.values)
            source = replace(source, values=values, levels=coding.levels)
            coding = replace(coding, idle=tuple(idle := _idle(source)))
            reasons |= idle | ({} if judged or not self.screen else _counters(source))
            hidden = _hides_copies(source, bool(coding.missing_codes or low.isnan().any()))
        if self.find_derived or hidden:
            reasons |= _derived(source, reasons)
            coding = replace(coding, may_be_singular=True)
        notes += left_out_notes(reasons)
        coding = _without(replace(coding, notes=tuple(notes)), reasons)
        if len(coding.variables) < len(source.names):
            return coding, coding.read(data)
        return coding, replace(source, may_be_singular=coding.may_be_singular)

    def levels_alone(self, data: TableLike) -> Coding | None:
        """For a method that takes categories, but leaves no column out. None if there are none."""
        data, coding = self._of_labels(data, [], {})
        if coding.given is not None or coding.grouping is not None:
            return None  # the gate names the column
        if len((source := coding.read(data)).values) >= MIN_ROWS:
            coding = _with_numbers_read(coding, source, *source.extremes(), False, [])
        return replace(coding, may_have_gaps=False) if coding.levels else None

    def _of_labels(
        self, data: TableLike, notes: list[str], reasons: dict[str, str]
    ) -> tuple[TableLike, Coding]:
        """The table, as a frame if it has labels, and its coding before its numbers are read."""
        data = data.toarray() if issparse(data) else data
        frame = as_frame(data)
        attributes = {} if frame is None or self.groups is None else frame.attrs
        if (interventions := self.interventions) is None:
            interventions = attributes.get("interventions")
        if interventions and self.groups is None:
            raise ValueError("interventions needs groups, to say which rows each experiment made.")
        labelled, is_text = frame is not None, getattr(data, "dtype", None) in (object, str)
        if frame is None and (self.categorical is not None or is_text):
            frame = pd.DataFrame(data.detach().cpu().numpy() if isinstance(data, Tensor) else data)
            frame.columns = pd.Index(Variables.numbered(frame.shape[1]).names)
        rows = len(read_source(data).values if frame is None else frame)
        variables = Variables(read_source(data).names) if frame is None else _variables(frame)
        coding = Coding(variables, labelled, may_have_gaps=True)
        if self.groups is not None:
            coding = replace(coding, grouping=Grouping.of(self.groups, frame, rows))
        if self.sample_weight is not None:
            weighting = PerRow.of("sample_weight", self.sample_weight, frame, rows)
            coding = replace(coding, weighting=weighting)
        if frame is not None:
            data, coding = frame, self._with_labels_read(coding, frame, notes, reasons)
        if coding.grouping is not None and interventions:
            coding = replace(coding, set_in=coding.grouping.set_in(interventions, coding.variables))
        return data, coding

    def _with_labels_read(
        self, coding: Coding, frame: pd.DataFrame, notes: list[str], reasons: dict[str, str]
    ) -> Coding:
        named = [self.categorical] if np.isscalar(self.categorical) else self.categorical
        nominal = set(map(coding.variables.index, [] if named is None else named))
        roles = (coding.weighting, coding.grouping and coding.grouping.per_row)
        beside, levels, kept = {role.column for role in roles if role}, dict[int, Levels](), []
        for place, dtype in enumerate(frame.dtypes.tolist()):
            if (name := coding.variables.names[place]) in beside:
                continue
            if place in nominal or dtype.kind not in "biuf":
                column = frame.iloc[:, place]
                if place not in nominal and holds_times(column):
                    reasons[name] = "dates or clock times"
                    continue
                if coding.grouping is None and (absorbed := _as_groups(column, name)):
                    coding = replace(coding, grouping=absorbed)
                    count = len(absorbed.labels)
                    notes += [f"Gave each of the {count:,} levels of {name!r} its own means."]
                    continue
                if place in nominal or holds_labels(column):
                    found, note = levels_of_labels(column, name)
                    notes += [note] if note else []
                    if found is None:
                        continue
                    levels[place] = found
            kept.append(place)
        if not kept:
            raise DataError(
                " ".join(["No column is left to fit.", *notes, *left_out_notes(reasons)])
            )
        if len(kept) == len(coding.variables):
            return replace(coding, levels=levels)
        given = Variables(label for label in frame.columns if str(label) not in beside)
        fewer = replace(coding, levels=levels, given=given).keeping(kept)
        return fewer if len(kept) < len(given) else replace(fewer, given=None)


def _variables(frame: pd.DataFrame) -> Variables:
    check_names(frame)
    return Variables(frame.columns)


def _as_groups(column: pd.Series, name: str) -> Grouping | None:
    """For a category with too many levels to be a variable, which may still be a confounder."""
    if column.dtype.kind == "O" and not holds_labels(column):
        return None
    sizes = column.value_counts()
    sizes = sizes[sizes > 0]
    pooled = sizes.iloc[MOST_LEVELS:].sum() > _MOST_POOLED_SHARE * len(column)
    if not pooled or len(sizes) > min(MOST_GROUPS, sizes.sum() // 2):
        return None
    labels = sorted(sizes.index.tolist(), key=str) + [None] * column.hasnans
    return Grouping(tuple(labels), PerRow(name))


def _idle(source: Source) -> dict[str, str]:
    """Any column that does not vary has been taken as discrete, or has no value at all."""
    empty = np.flatnonzero(np.isnan(source.rows(_HEAD)).all(0)).tolist()
    few = [variable for variable, levels in source.levels.items() if len(levels.values) <= 2]
    reasons = {}
    for variable in sorted({*empty, *few}):
        counts = np.array(list(value_counts(source.column(variable)).values()))
        reasons[source.names[variable]] = idle_reason(counts, len(source.values))
    return {name: reason for name, reason in reasons.items() if reason}


def _counters(source: Source) -> dict[str, str]:
    head = source.rows(_HEAD)
    possible = (head == head.round()).all(0) | (np.diff(head, axis=0) >= 0).all(0)
    reasons = {
        source.names[variable]: naming_reason(source.names[variable], source.column(variable))
        for variable in set(possible.nonzero()[0].tolist()) - set(source.levels)
    }
    # Many columns that never repeat are ranks.
    ranks = list(reasons.values()).count(IDS) > 2
    return {
        name: why for name, why in sorted(reasons.items()) if why and not (ranks and why == IDS)
    }


def _hides_copies(source: Source, has_gaps: bool) -> bool:
    """Drawn gaps and numbered labels keep them from the gate."""
    labelled = sum(levels.codes is not None for levels in source.levels.values())
    return (labelled > 0 and len(source.levels) > 1) or has_gaps


def _derived(source: Source, left_out: Collection[str]) -> dict[str, str]:
    values = source.columns(torch.device("cpu")).nan_to_num_(np.nan, np.nan, np.nan)
    frame = pd.DataFrame(values.numpy().T, columns=source.names, copy=False)
    for variable, levels in source.levels.items():
        if levels.codes is not None:
            frame[source.names[variable]] = frame[source.names[variable]].astype("category")
    frame = frame.drop(columns=list(left_out), errors="ignore")
    found = derived_columns(frame, max(source.epsilon))
    return {name: derived_reason(sources) for name, sources in found.items()}


def _without(coding: Coding, left_out: Collection[str]) -> Coding:
    kept = [place for place, name in enumerate(coding.variables.names) if name not in left_out]
    if not kept:
        raise DataError(" ".join(["No column is left to fit.", *coding.notes]))
    return coding if len(kept) == len(coding.variables) else coding.keeping(kept)


def _with_numbers_read(
    coding: Coding, source: Source, low: Tensor, high: Tensor, screen: bool, notes: list[str]
) -> Coding:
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
