"""Each group's targets, from a column that names them."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from torchlingam.errors import DataError, listing
from torchlingam.reading.options import MOST_NAMED

_NO_TARGET = ("none", "-")


@dataclass
class Targets:
    names: Collection[str]  # the file's columns
    by_group: dict[Any, list[str]] = field(default_factory=dict)

    def add(self, groups: pd.Series, cells: pd.Series) -> None:
        pairs = pd.concat([groups, cells], axis=1).drop_duplicates().dropna(subset=groups.name)
        for line, group, cell in pairs.astype(object).itertuples():
            targets = [] if pd.isna(cell) else self._named(str(cell), cells.name, line)
            if set(known := self.by_group.setdefault(group, targets)) != set(targets):
                raise DataError(
                    f"Column {cells.name!r}, line {line} gives group {group!r} the targets "
                    f"{targets}, but an earlier line gives it {known}. Give each its own group."
                )

    def among(self, variables: Collection[str]) -> dict[Any, list[str]]:
        """A target that is not in the table can act on it only as the group does."""
        return {
            group: [name for name in targets if name in variables]
            for group, targets in self.by_group.items()
        }

    def _named(self, cell: str, column: str, line: int) -> list[str]:
        words = [cell]
        for separator in (r"\s*[,;|+]\s*", " "):
            words = [
                part
                for word in words
                for part in ([word] if word in self.names else re.split(separator, word))
                if part and (part in self.names or part.lower() not in _NO_TARGET)
            ]
        if absent := [word for word in words if word not in self.names]:
            raise DataError(
                f"Column {column!r}, line {line} names {listing(absent)} as a target, which is not "
                f"a column. The file has {listing(list(self.names), MOST_NAMED)}."
            )
        return list(dict.fromkeys(words))
