"""The decisions about one file: how each column is read, and which are left out."""

from collections.abc import Generator, Iterable
from typing import Any

import numpy as np
import pandas as pd

from torchlingam.errors import DataError
from torchlingam.reading.dates import Dates
from torchlingam.reading.files import File, open_cells
from torchlingam.reading.footer import without_footer
from torchlingam.reading.interventions import Targets
from torchlingam.reading.kinds import Kind, kind_of
from torchlingam.reading.labels import Labels
from torchlingam.reading.numbers import Numbers, Numerals
from torchlingam.reading.options import Options, Roles, option
from torchlingam.table.bookkeeping import (
    idle_reason,
    left_out_notes,
    naming_reason,
    rises_evenly,
    value_counts,
)
from torchlingam.table.categories import case_notes
from torchlingam.table.derived import derived_columns, derived_reason


class Reader:
    def __init__(self, file: File, options: Options) -> None:
        self.options = options
        self.cells = open_cells(file, options)
        self.roles = Roles.of(self.cells.names, options)
        self.places = {name: place for place, name in enumerate(self.cells.names)}
        decimal = options.decimal or self.cells.decimal
        self.numerals = Numerals(decimal, self.cells.semicolons, options.marks)
        self.targets = Targets([name for name in self.cells.names if name])
        self.remarks = dict.fromkeys(self.cells.notes)
        self.kinds: dict[str, Kind] = {}
        self.idle: dict[str, str] = {}  # each with its reason
        self.unfit: dict[str, str] = {}
        self.derived: dict[str, list[str]] = {}  # each with its sources
        self.epsilon = 0.0

    def blocks(self, rows: int) -> Generator[pd.DataFrame, None, None]:
        """The cells of the rows of data."""
        settled = map(self._settled, self.cells.blocks(rows))
        return without_footer(settled, self.numerals, self.remark)

    def remark(self, sentence: str) -> None:
        self.remarks[sentence] = None

    def decide(self, block: pd.DataFrame) -> pd.DataFrame:
        """Find each column's kind from these cells. Returns all those that could be variables."""
        self._check_unnamed(block)
        stored = [dtype for dtype in block.dtypes if dtype.kind == "f"]
        self.epsilon = max((float(np.finfo(dtype).eps) for dtype in stored), default=0.0)
        columns = {}
        for name in self.roles.read:
            if (values := self.decide_column(name, block)) is not None:
                columns[name] = values
        return pd.DataFrame(columns, block.index)

    def decide_column(self, name: str, block: pd.DataFrame) -> Any:
        """The column's values, unless it is left out."""
        column = block[self.places[name]]
        kind = kind_of(name, column, self.numerals, self.roles, self.options)
        if isinstance(kind, str):
            self.unfit[name] = kind
            return None
        self.kinds[name] = kind
        values = kind.read(column)
        if name in self.roles.chosen:
            return values
        if self._is_idle(name, values):
            return None
        if name not in self.roles.labels and (reason := naming_reason(name, values)):
            self.unfit[name] = reason
            return None
        if isinstance(kind, Numbers) and rises_evenly(values):
            self.remark(
                f"Kept {name!r}, which rises in even steps. If it is a clock or an id, name it in "
                f"{option('time')} or {option('exclude')}."
            )
        return values

    def leave_out_idle(self, frame: pd.DataFrame) -> None:
        """Again, once rows have been dropped."""
        for name in self.kept():
            values = frame[name].array if frame[name].dtype == "category" else frame[name].values
            if name not in self.roles.chosen and self._is_idle(name, values):
                self.idle[name] += " in the complete rows"

    def leave_out_derived(self, frame: pd.DataFrame) -> None:
        if self.options.columns is None:
            variables = [name for name in self.kept() if name not in self.roles.context]
            self.derived |= derived_columns(frame[variables], self.epsilon)

    def kept(self) -> list[str]:
        out = {*self.idle, *self.unfit, *self.derived, self.options.interventions}
        return [name for name in self.roles.read if name not in out]

    def read(self, block: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
        """Further cells, by the rules already found."""
        self._check_unnamed(block)
        columns = {name: self.kinds[name].read(block[self.places[name]]) for name in names}
        return pd.DataFrame(columns, block.index)

    def note_targets(self, frame: pd.DataFrame) -> None:
        if self.options.interventions is not None:
            self.targets.add(frame[self.options.groups], frame[self.options.interventions])

    def finished(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The kept columns, with what there is to say about them."""
        kept, notes = self.kept(), self.notes()
        if not set(kept) - self.roles.context:
            raise DataError(" ".join(["No column is left to use.", *notes]))
        frame = frame[kept].rename_axis("line")
        frame.attrs["notes"] = notes
        if self.options.interventions is not None:
            frame.attrs["interventions"] = self.targets.among(kept)
        return frame

    def notes(self) -> list[str]:
        derived = {name: derived_reason(sources) for name, sources in self.derived.items()}
        notes = left_out_notes(self.unfit | self.idle | derived)
        remarks = (_remark(name, self.kinds[name]) for name in self.kept())
        return [*self.remarks, *notes, *filter(None, remarks)]

    def _settled(self, block: pd.DataFrame) -> pd.DataFrame:
        for place in block.select_dtypes("timedelta"):
            block[place] = block[place].dt.total_seconds()
        names = (name for name in self.roles.read if name not in self.roles.labels)
        self.numerals.settle(block[self.places[name]] for name in names)
        return block

    def _is_idle(self, name: str, values: Any) -> bool:
        counts = np.array(list(value_counts(values).values()))
        if reason := idle_reason(counts, len(values)):
            self.idle[name] = reason
        return reason is not None

    def _check_unnamed(self, block: pd.DataFrame) -> None:
        if self.options.columns is not None:
            return
        names = self.cells.names
        for place in (place for place, name in enumerate(names) if not name):
            if block[place].isna().all():
                continue
            if any(names[:place]) or block.iloc[:, :place].notna().any(axis=None):
                raise DataError(
                    f"Column {place + 1} has values but no name. Name it in the header, "
                    f"or choose the others with {option('columns')}."
                )
            self.remark("Left out the unnamed first column as row labels.")


def _remark(name: str, kind: Kind) -> str | None:
    if isinstance(kind, Numbers) and kind.unit:
        return f"Read {name!r} as numbers in {kind.unit!r}."
    if isinstance(kind, Dates) and kind.as_days:
        return f"Read {name!r} as numbers: days since 1970 for dates, or seconds for clock times."
    if not isinstance(kind, Labels):
        return None
    notes = case_notes(kind.levels, name)
    if "NA" in kind.levels:
        remedy = f"If it is a gap, give it as {option('missing')}."
        notes += [f"Read 'NA' in {name!r} as a level. {remedy}"]
    elif kind.doubtful_gap:
        notes += [f"Read 'NA' in {name!r} as a gap. If it is a level, give it another name."]
    return " ".join(notes)
