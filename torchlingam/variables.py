"""A table's variables, and the one rule by which a user may point at one."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from torchlingam.errors import listing

Variable = Hashable


class Variables:
    """`labels` are the user's own, of any hashable type. `names` are the same as text.

    `columns` are their positions in an array of which some columns were left out.
    """

    def __init__(self, labels: Iterable[Hashable], columns: Sequence[int] | None = None) -> None:
        self.columns = columns
        self.labels = [plain(label) for label in labels]
        self.names = [str(label) for label in self.labels]
        self._by_name: dict[Hashable, int] = {name: index for index, name in enumerate(self.names)}
        self._by_label = {label: index for index, label in enumerate(self.labels)}
        if len(self._by_name) < len(self.names):
            raise ValueError(f"Expected {len(self.names)} different names; got {self.names}.")

    @classmethod
    def numbered(cls, count: int) -> "Variables":
        return cls(f"x{index}" for index in range(count))

    def to_json(self) -> list[Any]:
        return [label_to_json(label) for label in self.labels]

    @classmethod
    def from_json(cls, saved: list[Any]) -> "Variables":
        return cls(map(label_from_json, saved))

    def __len__(self) -> int:
        return len(self.labels)

    def index(self, variable: Any) -> int:
        """The position of a variable given by its label, its name or its position."""
        variable = plain(variable)
        if type(variable) is int and self.columns is not None:
            variable = f"x{variable}"
        found = None
        if isinstance(variable, Hashable):
            found = self._by_label.get(variable, self._by_name.get(variable))
        if type(variable) is int and 0 <= variable < len(self):
            if found not in (None, variable):
                raise ValueError(
                    f"{variable} is the label of one column and the position of another. Write "
                    f"'{variable}' for the label, or {self.names[variable]!r} for the column at "
                    "that position."
                )
            return variable
        if found is None:
            raise ValueError(
                f"{variable!r} is not a variable. Use an index from 0 to {len(self) - 1}, "
                f"or one of {listing(self.names)}."
            )
        return found

    def positions(self, labels: Iterable[Hashable]) -> list[int]:
        """Of what are known to be labels or names."""
        return [self._by_name[str(label)] for label in labels]

    def at(self, positions: Sequence[int] | NDArray[np.integer]) -> NDArray[np.object_]:
        """The labels there, as a column for a table."""
        return np.fromiter(self.labels, object, len(self))[np.asarray(positions, int)]


def plain(label: Any) -> Any:
    """NumPy's scalars as Python's."""
    return label.item() if isinstance(label, (np.number, np.str_, np.bool_)) else label


def label_to_json(label: Any) -> Any:
    """A label that JSON cannot hold, such as a date, is saved as its text."""
    if type(label := plain(label)) is tuple:
        parts = [label_to_json(part) for part in label]
        return parts if str(label_from_json(parts)) == str(label) else str(label)
    exact = isinstance(label, str | int | None) or (isinstance(label, float) and np.isfinite(label))
    return label if exact else str(label)


def label_from_json(saved: Any) -> Hashable:
    return tuple(map(label_from_json, saved)) if isinstance(saved, list) else saved


def is_labelled(matrix: pd.DataFrame) -> bool:
    """pandas numbers the columns of a frame that was given no labels."""
    return not matrix.columns.equals(pd.RangeIndex(matrix.shape[1]))


def aligned(matrix: pd.DataFrame, variables: Variables) -> pd.DataFrame:
    """A square, labelled matrix in the variables' order. Unlabelled rows follow the columns."""
    columns, rows = ([str(label) for label in axis] for axis in (matrix.columns, matrix.index))
    if len(rows) != len(columns):
        raise ValueError(f"An adjacency matrix is square; this one has shape {matrix.shape}.")
    if set(rows) != set(columns) and not is_labelled(matrix.T):
        rows = columns
    for side, labels in (("columns", columns), ("rows", rows)):
        if unmatched := set(labels) ^ set(variables.names):
            raise ValueError(
                f"The matrix's {side} and the variables differ in {listing(sorted(unmatched))}."
            )
    return matrix.iloc[
        np.argsort(variables.positions(rows)), np.argsort(variables.positions(columns))
    ]
