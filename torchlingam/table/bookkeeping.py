"""Columns that are no variables: those that do not vary, and those that only tell rows apart."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from torchlingam.edges import Array
from torchlingam.errors import listing

IDS = "ids"
_COUNTER = "a clock or row counter"

# Names decide only what values cannot: a clock with uneven steps looks like any sorted column.
_CLOCK_NAME = re.compile(r"time(stamp)?|date(time)?|counter|index|id|row|no\.?|#", re.IGNORECASE)
_ID_NAME = re.compile(r"(?:^|[\W_])(?i:id|subject|patient|participant)$|[a-z]I[dD]$")
_MOST_NAMED = 100
_LEAST_ROWS = 8
_FEW_LEVELS = 10
_LEAST_BLOCKS = 20
# A measurement with so many repeats to expect has none about once in 100,000 tables.
_EXPECTED_REPEATS = 12
# The years 2001 to 2039, in seconds since 1970.
_EPOCH = (1e9, 2.2e9)


def idle_reason(counts: NDArray[np.int64], rows: int) -> str | None:
    """From how often each value occurs in a column of so many rows."""
    if len(counts) == 0:
        return "empty"
    if len(counts) == 1 and rows > 2:
        return "constant" if counts[0] == rows else "constant but for gaps"
    if len(counts) == 2 and counts.min() == 1 and counts.sum() > 2:
        return "constant but for one row"
    return None


def value_counts(values: Array | pd.Categorical) -> dict[float, int]:
    """How often each value or code occurs, or a few of them if there are more than two."""
    if isinstance(values, pd.Categorical):
        values = np.where(values.codes < 0, np.nan, values.codes)
    start = np.unique(values[:32])
    if len(start := start[~np.isnan(start)]) > 2:
        return dict.fromkeys(start[:3].tolist(), 1)
    found, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    return dict(zip(found[:3].tolist(), counts[:3].tolist(), strict=True))


def naming_reason(name: str, values: Array | pd.Categorical) -> str | None:
    """Why a column that varies only tells rows apart, if it does."""
    if isinstance(values, pd.Categorical):
        levels, filled = len(values.categories), (values.codes >= 0).sum()
        nearly_all = levels == filled or levels > max(_FEW_LEVELS, filled / 2)
        return "ids or free text, with a value of their own in most rows" if nearly_all else None
    values = values[~np.isnan(values)]
    steps = np.diff(values)
    if (steps > 0).all() and _CLOCK_NAME.fullmatch(name):
        return _COUNTER
    if len(values) < _LEAST_ROWS:
        return None
    if (steps >= 0).all() and _is_epoch(values):
        return _COUNTER
    if not (values == values.round()).all():
        return None
    # A count that starts again does so from 0 or 1. Years or doses that come round do not.
    if (steps == -1).all() or (
        np.mean(steps == 1) > 0.97 and (values.min() in (0, 1) or pd.Index(values).is_unique)
    ):
        return _COUNTER
    if _ID_NAME.search(name) and len(np.unique(values)) > _FEW_LEVELS:
        return IDS
    if not too_distinct(values):
        return None
    # Settings lie on a wider grid. A running total never repeats either, but its steps are longer.
    is_total = ((steps >= 0).all() or (steps <= 0).all()) and np.median(np.abs(steps)) > 2
    return None if is_total or np.diff(np.unique(values)).min() > 1 else IDS


def rises_evenly(values: Array) -> bool:
    """As a clock does, or a dose that is stepped up. Sorted measurements have uneven steps."""
    steps = np.diff(values[~np.isnan(values)])
    if len(runs := np.diff(np.flatnonzero(steps))) and np.ptp(runs) == 0:
        steps = steps[steps != 0]  # equal blocks, of a subject's rows or of one dose
    if len(steps) < _LEAST_BLOCKS or not (steps > 0).all():
        return False
    low, middle, high = np.percentile(steps, [25, 50, 75])
    return bool(high - low < middle / 2)


def too_distinct(values: Array) -> bool:
    """Whether whole numbers repeat far less than draws from their range would."""
    least = len(values) - len(values) // 20
    if np.ptp(values) + 1 < least or len(found := np.unique(values)) < least:
        return False
    low, high = np.percentile(found, [25, 75])
    # The middle half alone, so that a stray code does not stretch the range.
    expected = len(values) ** 2 / (2 * (2 * (high - low) + 1))
    return bool(expected > _EXPECTED_REPEATS + 10 * (len(values) - len(found)))


def _is_epoch(values: Array) -> bool:
    """Timestamps, in seconds or their thousandths. Amounts of that size would spread further."""
    return any(
        _EPOCH[0] < values[0] / unit and values[-1] / unit < min(_EPOCH[1], 1.1 * values[0] / unit)
        for unit in (1, 1e3, 1e6, 1e9)
    )


def left_out_notes(reasons: Mapping[str, str]) -> list[str]:
    """A sentence for each reason that some column has."""
    by_reason: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        by_reason.setdefault(reason, []).append(name)
    return [
        f"Left out as {why}: {listing(names, _MOST_NAMED)}." for why, names in by_reason.items()
    ]
