"""Times of any kind as whole steps, so that a hole shows as a jump."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from torchlingam.edges import Indices
from torchlingam.errors import DataError

# In steps. This allows for a logger's jitter, and for days of 23 and 25 hours.
_JITTER = 0.25
_MOST_UNEVEN_SHARE = 0.1
_SHORTEST_MONTH = pd.Timedelta(days=27)


def times_of_index(index: Any) -> pd.Index | None:
    """Rising whole numbers count too, as `dropna` leaves them. Other labels say nothing of time."""
    index = _as_dates(index) if isinstance(index, pd.Index) else index
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        return index
    if isinstance(index, pd.Index) and index.dtype.kind in "iu" and len(index) > 1:
        jumps = np.diff(index.to_numpy(np.int64))
        if jumps.min() > 0 and (jumps == 1).mean() > 0.5:
            return index
    return None


def steps_of(times: pd.Index, series: Indices) -> Indices:
    """`series` numbers each row's series, whose rows are together. The earliest time is step 0."""
    if times.hasnans:
        raise DataError(f"The time is missing in {int(times.isna().sum()):,} rows. Drop them.")
    times, within = _as_dates(times), np.diff(series) == 0
    numbers = _as_numbers(times, within)
    jumps = np.diff(numbers)
    if len(wrong := np.flatnonzero(within & (jumps <= 0))):
        before, after = times[wrong[0]], times[wrong[0] + 1]
        if before == after:
            raise DataError(
                f"The time {after} is repeated. If the rows are from several subjects, name "
                "their column with subject= (--subject)."
            )
        raise DataError(f"The times are not in order: {after} follows {before}. Sort the rows.")
    if not within.any():
        return np.zeros(len(times), np.int64)
    short = np.quantile(jumps[within], 0.25, method="lower")
    step = np.median(jumps[within & (jumps < 1.5 * short)])
    counts = np.rint(jumps / step)
    uneven = within & (np.abs(jumps / step - counts.clip(min=1)) > _JITTER)
    if uneven.sum() > _MOST_UNEVEN_SHARE * within.sum():
        at = int(uneven.argmax())
        raise DataError(
            f"The times are unevenly spaced, as from {times[at]} to {times[at + 1]}, so a lag has "
            "no one length. Resample the rows to a fixed step."
        )
    # No window may span an uneven step, so it counts as a hole.
    steps = np.append(0, np.where(uneven, counts.clip(min=2), counts * within).cumsum())
    first = np.flatnonzero(np.append(True, ~within))
    offsets = np.rint((numbers[first] - numbers.min()) / step) - steps[first]
    return np.asarray(steps + np.repeat(offsets, np.diff([*first, len(steps)])), np.int64)


def _as_dates(times: pd.Index) -> pd.Index:
    dated = pd.api.types.infer_dtype(times) in ("date", "datetime", "datetime64")
    if isinstance(times, pd.DatetimeIndex) or not dated:
        return times
    return pd.DatetimeIndex(times.tolist())


def _as_numbers(times: pd.Index, within: NDArray[np.bool_]) -> NDArray[np.float64]:
    if isinstance(times, pd.PeriodIndex):
        times = times.to_timestamp()
    if isinstance(times, pd.TimedeltaIndex):
        return np.asarray(times.total_seconds(), float)
    if not isinstance(times, pd.DatetimeIndex):
        if times.dtype.kind not in "iuf":
            raise DataError(f"Times must be numbers or dates; the first is {times[0]!r}.")
        return np.asarray(times - times.min(), float)
    jumps = abs(times[1:] - times[:-1])[within]
    if len(jumps) and jumps.min() >= _SHORTEST_MONTH and _monthly(times):
        return np.asarray(12 * times.year + times.month, float)
    if (times == times.normalize()).all() and (times.day_of_week < 5).all():
        days = times.tz_localize(None).to_numpy().astype("datetime64[D]")
        return np.asarray(np.busday_count(days.min(), days), float)  # a weekend is no hole
    return np.asarray((times - times.min()).total_seconds(), float)


def _monthly(times: pd.DatetimeIndex) -> bool:
    """Near one day of the month, as its first or last working days are."""
    return bool(np.ptp(times.day) <= 6)
