"""Columns of categories."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from torchlingam.reading.cells import GAPS, distinct

_BOOLEANS = {"true": True, "false": False}
# Codes such as 007 and 1.10 would lose their identity as numbers.
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d{0,17}))(?:\.0+)?")
_FRACTION = re.compile(r"-?(?:0|[1-9]\d*)\.\d*[1-9]")
# A gap's mark is an answer where it has the form of all the others: a region's code, or stars.
_LOOKALIKES = {
    "NA": re.compile("[A-Z]{2}|EMEA|APAC|APJ|LATAM|MEA|ANZ|ROW"),
    "*": re.compile(r"\*+"),
}


@dataclass
class Labels:
    """A level keeps its code from block to block, and new levels come last."""

    gaps: frozenset[str]
    as_text: bool  # else the labels are all numbers, or all booleans
    doubtful_gap: bool  # whether NA was read as one among other labels in capitals
    levels: dict[Any, int] = field(default_factory=dict)

    @classmethod
    def of(cls, column: pd.Series, marks: frozenset[str]) -> "Labels":
        values = list(map(str, distinct(column)[1]))
        others = [value for value in values if value not in GAPS and value not in marks]
        answers = {
            mark
            for mark, form in _LOOKALIKES.items()
            if others and mark in values and all(map(form.fullmatch, others))
        }
        kinds = {type(_typed(value)) for value in others}
        as_text = not (kinds <= {int, float} or kinds == {bool})
        doubtful = "NA" in set(values) - marks and as_text and all(map(str.isupper, others))
        labels = cls((GAPS - answers) | marks, as_text, doubtful)
        if isinstance(column.dtype, pd.CategoricalDtype):  # its order may mean something
            present = distinct(column.cat.remove_unused_categories().cat.categories.to_series())[1]
            for value in present:
                if (label := labels._label(value)) is not None:
                    labels.levels.setdefault(label, len(labels.levels))
        return labels

    def read(self, column: pd.Series) -> pd.Categorical:
        codes, values = distinct(column)
        labels = [self._label(value) for value in values]
        fresh = {label for label in labels if label is not None and label not in self.levels}
        for label in sorted(fresh, key=lambda label: (isinstance(label, str), label)):
            self.levels[label] = len(self.levels)
        places = np.array([self.levels.get(label, -1) for label in labels])
        return pd.Categorical.from_codes(places[codes], list(self.levels))

    def _label(self, value: Any) -> Any:
        text = str(value)
        typed = _typed(text)
        if text in self.gaps or str(typed) in self.gaps:
            return None
        if not self.as_text:
            return typed
        return value if isinstance(value, str) else str(typed)


def _typed(text: str) -> Any:
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    return float(text) if _FRACTION.fullmatch(text) else _BOOLEANS.get(text.lower(), text)
