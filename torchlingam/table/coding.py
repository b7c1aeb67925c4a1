"""How a fit read its table, so that later tables and values can be read the same way."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from torchlingam.table.convert import Source, TableLike, matched_source
from torchlingam.variables import Variables


@dataclass(frozen=True)
class Coding:
    variables: Variables
    labelled: bool

    def read(self, data: TableLike) -> Source:
        return matched_source(data, self.variables, self.labelled)

    def numbers(self, variable: int, values: Any) -> Any:
        """One value of a variable or many, as its column has them."""
        if isinstance(values, (int, float)) and math.isfinite(values):
            return values
        try:
            numbers = np.array(values, np.float64)
        except (TypeError, ValueError):
            numbers = np.array(math.nan)
        if not np.isfinite(numbers).all():
            name = self.variables.names[variable]
            raise ValueError(f"A value of {name!r} must be a finite number; got {values!r}.")
        return numbers

    def to_json(self) -> dict[str, Any]:
        return {"labels": self.variables.to_json(), "labelled": self.labelled}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Coding":
        return cls(Variables.from_json(saved["labels"]), saved["labelled"])
