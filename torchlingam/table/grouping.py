"""What comes with each row beside its cells: its site or condition, and its weight."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from torchlingam.errors import DataError, listing
from torchlingam.variables import Variables

MOST_GROUPS = 10_000


@dataclass(frozen=True)
class PerRow:
    """A column of the table, or values that were given beside it."""

    column: str | None = None
    given: pd.Series | None = field(default=None, compare=False)

    @classmethod
    def of(cls, option: str, stated: Any, frame: pd.DataFrame | None, rows: int) -> "PerRow":
        if not (np.isscalar(stated) or isinstance(stated, tuple)):
            return cls(given=_series(option, stated, frame, rows))
        if _column(frame, str(stated)) is None:
            raise DataError(
                f"{option}={stated!r} is not a column. Give a name, or a value for each row."
            )
        return cls(str(stated))

    def find(self, frame: pd.DataFrame | None, rows: int) -> pd.Series | None:
        """For the rows of any table, if it tells them."""
        if (given := self.given) is None:
            return _column(frame, self.column)
        if frame is None or frame.index.equals(given.index):
            return given if len(given) == rows else None
        known = given.index.is_unique and frame.index.isin(given.index).all()
        return given.loc[frame.index] if known else None

    def absent(self, what: str) -> DataError:
        wanted = "the rows that it was fitted on" if self.column is None else repr(self.column)
        wanted = f"{what}=" if self.column is None and self.given is None else wanted
        return DataError(f"The model was fitted with {what}, so it needs {wanted} to tell them.")


def checked_weights(weights: pd.Series) -> NDArray[np.float64]:
    numbers = pd.to_numeric(weights, errors="coerce").to_numpy(float, na_value=np.nan)
    if (bad := ~(np.isfinite(numbers) & (numbers >= 0))).any():
        raise DataError(
            f"The weight of row {weights.index[bad.argmax()]} is {weights.iloc[bad.argmax()]}. "
            "A weight is a finite number, zero or more."
        )
    return np.asarray(numbers)


@dataclass(frozen=True)
class Grouping:
    labels: tuple[Hashable, ...]  # None among them is the group of the rows that have no label
    per_row: PerRow

    @classmethod
    def of(cls, groups: Any, frame: pd.DataFrame | None, rows: int) -> "Grouping":
        per_row = PerRow.of("groups", groups, frame, rows)
        distinct = sorted(cast(Any, per_row.find(frame, rows)).dropna().unique().tolist(), key=str)
        if len(distinct) > min(MOST_GROUPS, rows // 2):
            raise DataError(
                f"There are {len(distinct):,} groups in {rows:,} rows. A fit takes up to "
                f"{MOST_GROUPS:,}, with two rows a group or more."
            )
        return cls(tuple(distinct), per_row)

    def numbers(
        self, frame: pd.DataFrame | None, rows: int, groups: Any = None
    ) -> NDArray[np.int64]:
        """Of the rows of any table: from `groups`, its column, or the labels that the fit had."""
        if groups is not None:
            labels = _series(
                "groups", [groups] * rows if np.isscalar(groups) else groups, frame, rows
            )
        elif (labels := self.per_row.find(frame, rows)) is None:
            raise self.per_row.absent("groups")
        known = pd.Index(self.labels, dtype=object, tupleize_cols=False)
        numbers = known.get_indexer(labels.astype(object))
        if None in self.labels:
            numbers[labels.isna().to_numpy()] = self.labels.index(None)
        if (numbers < 0).any():
            label = labels.iloc[row := int((numbers < 0).argmax())]
            fault = "has no group" if pd.isna(label) else f"is in the unknown group {label!r}"
            raise DataError(f"Row {labels.index[row]} {fault}.")
        return np.asarray(numbers, np.int64)

    def set_in(self, interventions: Any, variables: Variables) -> dict[int, tuple[int, ...]]:
        """For each variable that an experiment set, the groups in which it did."""
        if not isinstance(interventions, Mapping):
            raise ValueError("interventions maps each group to the variables that were set in it.")
        found: dict[int, set[int]] = {}
        for group, targets in interventions.items():
            if group not in self.labels:
                known = listing(list(map(str, self.labels)))
                raise ValueError(f"interventions names the group {group!r}; there are {known}.")
            for target in [targets] if np.isscalar(targets) else targets:
                found.setdefault(variables.index(target), set()).add(self.labels.index(group))
        if always := [
            variables.names[v] for v, own in found.items() if len(own) == len(self.labels)
        ]:
            raise DataError(
                f"interventions sets {listing(always)} in every group, so no row shows its causes. "
                "Leave it out there, and give it to PriorKnowledge(exogenous=)."
            )
        return {variable: tuple(sorted(groups)) for variable, groups in found.items()}


def _column(frame: pd.DataFrame | None, name: str | None) -> pd.Series | None:
    names = [] if frame is None else [str(label) for label in frame.columns]
    return frame.iloc[:, names.index(name)] if frame is not None and name in names else None


def _series(option: str, labels: Any, frame: pd.DataFrame | None, rows: int) -> pd.Series:
    labels = labels if hasattr(labels, "__len__") else np.asarray(labels)
    if len(labels) != rows:
        raise DataError(f"{option} has {len(labels):,} values for {rows:,} rows.")
    if frame is not None and isinstance(labels, pd.Series) and not labels.index.equals(frame.index):
        same_rows = labels.index.is_unique and frame.index.isin(labels.index).all()
        labels = labels.loc[frame.index] if same_rows else labels
    values = labels.detach().cpu().numpy() if torch.is_tensor(labels) else np.asarray(labels)
    return pd.Series(values, None if frame is None else frame.index)
