"""Which site or condition each row is from, and what an experiment set there."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from torchlingam.errors import DataError, listing
from torchlingam.variables import Variables

# Each group is a column of every regression.
MOST_GROUPS = 1000


@dataclass(frozen=True)
class Grouping:
    labels: tuple[Hashable, ...]
    column: str | None = None  # its name, if the groups came as a column
    given: pd.Series | None = field(default=None, compare=False)  # otherwise, each row's label

    @classmethod
    def of(cls, groups: Any, frame: pd.DataFrame | None, rows: int) -> "Grouping":
        column = str(groups) if np.isscalar(groups) or isinstance(groups, tuple) else None
        labels = _column(frame, column) if column is not None else _series(groups, frame, rows)
        if labels is None:
            raise DataError(
                f"groups={groups!r} is not a column. Give a column's name, or a label for each row."
            )
        distinct = sorted(labels.dropna().unique().tolist(), key=str)
        if len(distinct) > min(MOST_GROUPS, rows // 2):
            raise DataError(
                f"There are {len(distinct):,} groups in {rows:,} rows. A fit takes up to "
                f"{MOST_GROUPS:,}, with two rows a group or more."
            )
        return cls(tuple(distinct), column, labels if column is None else None)

    def numbers(
        self, frame: pd.DataFrame | None, rows: int, groups: Any = None
    ) -> NDArray[np.int64]:
        """Of the rows of any table: from `groups`, its column, or the labels that the fit had."""
        if groups is not None:
            labels = _series([groups] * rows if np.isscalar(groups) else groups, frame, rows)
        elif self.column is not None:
            labels = _column(frame, self.column)
        else:
            labels = self._given_for(frame, rows)
        if labels is None:
            wanted = "the rows that it was fitted on" if self.column is None else repr(self.column)
            raise DataError(f"The model was fitted with groups, so it needs {wanted} to tell them.")
        numbers = pd.Index(self.labels, tupleize_cols=False).get_indexer(labels.astype(object))
        if (numbers < 0).any():
            label = labels.iloc[row := int((numbers < 0).argmax())]
            fault = "has no group" if pd.isna(label) else f"is in the unknown group {label!r}"
            raise DataError(f"Row {labels.index[row]} {fault}.")
        return np.asarray(numbers, np.int64)

    def _given_for(self, frame: pd.DataFrame | None, rows: int) -> pd.Series | None:
        given = self.given
        if given is None or frame is None or frame.index.equals(given.index):
            return given if given is not None and len(given) == rows else None
        known = given.index.is_unique and frame.index.isin(given.index).all()
        return given.loc[frame.index] if known else None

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
        return {variable: tuple(sorted(groups)) for variable, groups in found.items()}


def _column(frame: pd.DataFrame | None, name: str) -> pd.Series | None:
    names = [] if frame is None else [str(label) for label in frame.columns]
    return frame.iloc[:, names.index(name)] if frame is not None and name in names else None


def _series(labels: Any, frame: pd.DataFrame | None, rows: int) -> pd.Series:
    if len(labels) != rows:
        raise DataError(f"There are {len(labels):,} group labels for {rows:,} rows.")
    if frame is not None and isinstance(labels, pd.Series) and not labels.index.equals(frame.index):
        same_rows = labels.index.is_unique and frame.index.isin(labels.index).all()
        labels = labels.loc[frame.index] if same_rows else labels
    values = labels.cpu().numpy() if torch.is_tensor(labels) else np.asarray(labels)
    return pd.Series(values, None if frame is None else frame.index)
