"""How a fit read its table, so that later tables and values can be read the same way."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.sparse import issparse
from torch import Tensor

from torchlingam.errors import DataError, listing
from torchlingam.table.categories import coded
from torchlingam.table.convert import (
    Levels,
    Source,
    TableLike,
    as_frame,
    is_list_of_tables,
    joined,
    read_source,
)
from torchlingam.table.grouping import Grouping, PerRow, checked_weights
from torchlingam.table.missing_codes import MissingCodes
from torchlingam.variables import Variables, label_from_json, label_to_json


@dataclass(frozen=True)
class Coding:
    variables: Variables
    labelled: bool
    may_have_gaps: bool = False
    levels: Mapping[int, Levels] = field(default_factory=dict)
    missing_codes: Mapping[int, MissingCodes] = field(default_factory=dict)
    grouping: Grouping | None = None
    set_in: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # on what it leaves out or changes
    given: Variables | None = None  # with the columns that were left out, if there are any
    idle: tuple[str, ...] = ()  # those of them that did not vary
    weighting: PerRow | None = None
    may_be_singular: bool = False

    def read(self, data: TableLike, groups: Any = None) -> Source:
        """By label where both sides have labels, and else by position."""
        if isinstance(data, Source):
            return data
        if self.grouping is not None and is_list_of_tables(data):
            if len(data) != len(labels := self.grouping.labels):
                raise DataError(
                    f"There are {len(data)} tables; the model was fitted on {len(labels)}."
                )
            return joined(list(map(self.read, data, labels)))
        data = data.toarray() if self.may_have_gaps and issparse(data) else data
        frame, names = as_frame(data), self.variables.names
        data = self.own_part(data) if frame is None else data
        labelled = any(levels.codes is not None for levels in self.levels.values())
        if frame is None and labelled and not (self.labelled and _holds_numbers(data)):
            frame = pd.DataFrame(data.cpu().numpy() if isinstance(data, Tensor) else data)
        source = read_source(data if frame is None else self.as_numbers(self.own_columns(frame)))
        self._check_width(len(source.names))
        rows = len(source.values)
        weights = None if self.weighting is None else self.weighting.find(frame, rows)
        return replace(
            source,
            values=self.without_codes(source.values),
            names=names,
            labels=self.variables.labels,
            may_have_gaps=self.may_have_gaps,
            levels=self.levels,
            groups=None if self.grouping is None else self.grouping.numbers(frame, rows, groups),
            set_in=self.set_in,
            weights=None if weights is None else checked_weights(weights),
            may_be_singular=self.may_be_singular,
        )

    def own_part(self, values: Any) -> Any:
        """Of an array or tensor that still has the columns that were left out."""
        if self.given is None or np.shape(values)[1:] != (len(self.given),):
            return values
        values = values if isinstance(values, Tensor) else np.asarray(values)
        return values[:, self.given.positions(self.variables.labels)]

    def known_rows(self, data: TableLike) -> TableLike:
        """Less those with a level or group that the rows it was learned on lacked."""
        if not isinstance(data, pd.DataFrame):
            return data
        own, known = self.own_columns(data), np.ones(len(data), bool)
        for variable, levels in self.levels.items():
            if levels.codes is not None:
                known &= own.iloc[:, variable].isin(levels.codes) | own.iloc[:, variable].isna()
        if self.grouping and (groups := self.grouping.per_row.find(data, len(data))) is not None:
            known &= groups.isin(self.grouping.labels) | groups.isna()
        return data[known]

    def _check_width(self, columns: int) -> None:
        if columns != len(self.variables):
            raise DataError(
                f"The table has {columns} columns; the model was fitted on {len(self.variables)}."
            )

    def own_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        names, present = self.variables.names, pd.Index(map(str, frame.columns))
        if not self.labelled and not set(names) <= set(present):
            if self.given is not None and len(present) == len(self.given):
                return frame.iloc[:, self.given.positions(names)]
            self._check_width(len(present))
            return frame
        if absent := [name for name in names if name not in present]:
            raise DataError(f"The table lacks {listing(absent)}, which the model was fitted on.")
        return frame if present.tolist() == names else frame.iloc[:, present.get_indexer_for(names)]

    def as_numbers(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame.copy(deep=False) if self.levels else frame
        for variable, levels in self.levels.items():
            if levels.codes is not None:
                name = self.variables.names[variable]
                frame.isetitem(variable, coded(frame.iloc[:, variable], levels, name))
        return frame

    def without_codes(self, values: NDArray[Any] | Tensor) -> NDArray[Any] | Tensor:
        if not self.missing_codes:
            return values
        values = (
            values.to(torch.float64, copy=True) if torch.is_tensor(values) else values.astype(float)
        )
        for variable, codes in self.missing_codes.items():
            column = values[:, variable]
            wrong = codes.mask(column.cpu().numpy() if isinstance(column, Tensor) else column)
            column[np.flatnonzero(wrong).tolist()] = math.nan
        return values

    def numbers(self, variable: int, values: Any) -> Any:
        """One value of a variable or many, as its column has them."""
        name, levels = self.variables.names[variable], self.levels.get(variable)
        if levels is not None and levels.codes is not None:
            labels = pd.Series(np.ravel(np.array(values, object)))
            # The command line has only the text of a label.
            by_text = {str(label): label for label in levels.codes}
            labels = labels.map(lambda label: by_text.get(label, label))
            return coded(labels, levels, name).reshape(np.shape(values))
        if isinstance(values, (int, float)) and math.isfinite(values):
            return values
        try:
            numbers = np.array(values, np.float64)
        except (TypeError, ValueError):
            numbers = np.array(math.nan)
        if not np.isfinite(numbers).all():
            raise ValueError(f"A value of {name!r} must be a finite number; got {values!r}.")
        return numbers

    def as_frame(self, values: Any, index: pd.Index) -> pd.DataFrame:
        """Numbers as the labels that they stand for."""
        frame = pd.DataFrame(values, index, pd.Index(self.variables.labels, tupleize_cols=False))
        for variable, levels in self.levels.items():
            if levels.codes is not None:
                names = dict(zip(levels.values, levels.labels(), strict=True))
                frame.isetitem(variable, frame.iloc[:, variable].map(names))
        return frame

    def restored(
        self, changed: pd.DataFrame, same: NDArray[np.bool_], frame: pd.DataFrame
    ) -> pd.DataFrame:
        """Numbers as the labels that they stand for, and the cells of `frame` where the `same`."""
        original, labelled = (
            self.own_columns(frame),
            self.as_frame(changed.to_numpy(), changed.index),
        )
        for variable in {*self.levels, *self.missing_codes}:
            new, old = labelled.iloc[:, variable], original.iloc[:, variable]
            cells = pd.Series(np.where(same[:, variable], old.astype(object), new), old.index)
            if isinstance(old.dtype, pd.CategoricalDtype):
                labels = old.cat.categories.union(cells.dropna().unique(), sort=False)
                cells = cells.astype(pd.CategoricalDtype(labels, old.cat.ordered))
            elif old.dtype.kind in "bO" and (old.dtype.kind == "O" or cells.isin([0, 1]).all()):
                cells = cells.astype(old.dtype)
            changed.isetitem(variable, cells.infer_objects() if old.dtype.kind != "O" else cells)
        return changed

    def to_json(self) -> dict[str, Any]:
        def pairs(codes: Mapping[Any, float] | None) -> Any:
            return codes and [[label_to_json(label), value] for label, value in codes.items()]

        grouping = self.grouping
        return {
            "labels": self.variables.to_json(),
            "labelled": self.labelled,
            "may_have_gaps": self.may_have_gaps,
            "levels": {v: [*lv[:2], pairs(lv.codes)] for v, lv in self.levels.items()},
            "false_values": self.missing_codes,
            "groups": grouping
            and [list(map(label_to_json, grouping.labels)), grouping.per_row.column],
            "given": self.given and self.given.to_json(),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Coding":
        levels = {
            int(v): Levels(
                tuple(values), nominal, pairs and {label_from_json(k): x for k, x in pairs}
            )
            for v, (values, nominal, pairs) in saved["levels"].items()
        }
        codes = {
            int(v): MissingCodes(tuple(f[0]), *f[1:]) for v, f in saved["false_values"].items()
        }
        groups = saved["groups"]
        grouping = groups and Grouping(tuple(map(label_from_json, groups[0])), PerRow(groups[1]))
        variables = Variables.from_json(saved["labels"])
        coding = cls(variables, saved["labelled"], saved["may_have_gaps"], levels, codes, grouping)
        return coding.among(Variables.from_json(saved["given"])) if saved.get("given") else coding

    def among(self, given: Variables) -> "Coding":
        """With no labels, a number still means the column that the user has there."""
        labels = self.variables.labels
        variables = Variables(labels, None if self.labelled else given.positions(labels))
        return replace(self, variables=variables, given=given)

    def keeping(self, kept: list[int]) -> "Coding":
        def moved(by_variable: Mapping[int, Any]) -> dict[int, Any]:
            return {place: by_variable[v] for place, v in enumerate(kept) if v in by_variable}

        parts = {name: moved(getattr(self, name)) for name in ("levels", "missing_codes", "set_in")}
        fewer = replace(self, variables=Variables(self.variables.at(kept)), **parts)  # type: ignore[arg-type]
        return fewer.among(self.given or self.variables)


def _holds_numbers(data: TableLike) -> bool:
    return isinstance(data, Tensor) or np.asarray(data).dtype.kind in "biuf"
