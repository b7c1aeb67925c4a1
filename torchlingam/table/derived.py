"""Columns that copy or combine others, exactly or but for rounding."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from torchlingam.edges import Array
from torchlingam.errors import DataError, listing
from torchlingam.regression.factor import Factored
from torchlingam.table.convert import as_tensor, read_source
from torchlingam.table.rounding import MOST_RESIDUAL, check_no_rounded_copies, rounded_totals
from torchlingam.table.usable import Usable

# The values cannot say which of a, b and a + b came last, so the name does, or else the position.
_DERIVED_NAME = re.compile(r"(?<![a-z])(total|sum|mean|average|avg|diff|change)", re.IGNORECASE)
_SPARE_ROWS = 5
_MOST_NAMED = 8
_CLOSE = 0.99
_COLUMNS_AT_ONCE = 512


def derived_columns(frame: pd.DataFrame, epsilon: float) -> dict[str, list[str]]:
    """Each derived column's sources. `epsilon` is the numbers' rounding error as stored."""
    frame = frame[sorted(frame, key=lambda name: bool(_DERIVED_NAME.search(name)))]
    found = _recoded(frame)
    numbers = frame.drop(columns=list(found)).select_dtypes("number")
    if numbers.shape[1] < 2 or len(numbers) <= _SPARE_ROWS:
        return found
    complete = numbers.dropna()
    if len(complete) >= numbers.shape[1] + _SPARE_ROWS:
        usable = _usable(complete, epsilon)
        for name, sources in _combinations(complete, usable, epsilon):
            # Figures that are joined on from a short table, one for each quarter say, have so few
            # different rows that some combine the others by chance.
            if (
                len(sources) > _SPARE_ROWS
                and len(complete[sources].drop_duplicates()) < len(sources) + _SPARE_ROWS
            ):
                continue
            # The rows with gaps elsewhere may break a relation that the complete ones show.
            if len(complete) == len(numbers) or follows(numbers[[*sources, name]], epsilon):
                found[name] = sources
        if not usable.idle and not _has_rounded_copy(complete, usable):
            return found
    numbers = numbers[[name for name in numbers if name not in found]]
    for pair in _close_pairs(numbers):
        if not found.keys() & set(pair) and follows(numbers[pair], epsilon):
            source, name = sorted(pair, key=lambda name: -numbers[name].nunique())
            found[name] = [source]
    return found


def derived_reason(sources: list[str]) -> str:
    named = listing(sources) if len(sources) <= _MOST_NAMED else "many other columns"
    return f"{'a copy' if len(sources) == 1 else 'an exact combination'} of {named}"


def follows(frame: pd.DataFrame, epsilon: float) -> bool:
    """Whether one of a few columns is derived from the rest, in the rows that have them all."""
    if frame.select_dtypes("number").shape != frame.shape:
        return bool(_recoded(frame))
    frame = frame.dropna()
    if len(frame) < frame.shape[1] + _SPARE_ROWS:
        return False
    usable = _usable(frame, epsilon)
    combined = any(_combinations(frame, usable, epsilon))
    return combined or (frame.shape[1] == 2 and _has_rounded_copy(frame, usable))


def _recoded(frame: pd.DataFrame) -> dict[str, list[str]]:
    """Columns that split the rows as a category does, under other labels."""
    categories = set(frame.select_dtypes("category"))
    most = max((len(frame[name].cat.categories) for name in categories), default=0)
    found: dict[str, list[str]] = {}
    first: dict[bytes, str] = {}
    for name, column in frame.items() if categories else ():
        if column.iloc[: 2 * most].nunique() <= most:
            source = first.setdefault(pd.factorize(column)[0].tobytes(), name)
            if source != name and categories & {source, name}:
                found[name] = [source]
    return found


def _usable(frame: pd.DataFrame, epsilon: float) -> Usable:
    return Usable.of(as_tensor(frame.to_numpy()).T, epsilon, range(frame.shape[1]))


def _combinations(
    frame: pd.DataFrame, usable: Usable, epsilon: float
) -> Iterator[tuple[str, list[str]]]:
    for place in usable.combined:
        earlier = [kept for kept in usable.kept if kept < place]
        weights = np.abs(_slopes(frame.iloc[:, place].to_numpy(), usable, len(earlier)))
        parts = np.flatnonzero(weights > 1e-6 * weights.max())
        yield frame.columns[place], [frame.columns[earlier[part]] for part in parts]
    if len(usable.kept) < 3 or usable.factor[0].diagonal().abs().min() > MOST_RESIDUAL:
        return
    frame = _kept(frame, usable)
    source = replace(read_source(frame), epsilon=[epsilon] * frame.shape[1])
    totals = rounded_totals(Factored(usable.factor[0]), usable.scale.numpy(), source)
    yield from ((frame.columns[v], frame.columns[parts].tolist()) for v, parts in totals.items())
    if totals:  # a subtotal blurs the weights of the total that it is part of
        frame = frame.drop(columns=frame.columns[list(totals)])
        yield from _combinations(frame, _usable(frame, epsilon), epsilon)


def _slopes(values: Array, usable: Usable, count: int) -> Array:
    """On the first kept columns. A second round wins back the digits that normal equations lose."""
    columns, lower = usable.columns[0, :count], usable.factor[0, :count, :count]
    target, slopes = torch.tensor(values - values.mean())[:, None], lower.new_zeros(count, 1)
    for _ in range(2):
        slopes += torch.cholesky_solve(columns @ (target - columns.T @ slopes), lower) / len(values)
    return np.asarray(slopes[:, 0].numpy())


def _kept(frame: pd.DataFrame, usable: Usable) -> pd.DataFrame:
    return frame if len(usable.kept) == frame.shape[1] else frame.iloc[:, usable.kept]


def _has_rounded_copy(frame: pd.DataFrame, usable: Usable) -> bool:
    if len(usable.kept) < 2:
        return False
    try:
        check_no_rounded_copies(Factored(usable.factor[0]), read_source(_kept(frame, usable)))
    except DataError:
        return True
    return False


def _close_pairs(frame: pd.DataFrame) -> Iterator[list[str]]:
    """Pairs that are highly correlated in the rows that have both."""
    values = frame.to_numpy()
    known = ~np.isnan(values)
    values = np.where(known, (values - np.nanmean(values, 0)) / np.nanstd(values, 0), 0)
    weights = known.astype(np.float64)
    for start in range(0, values.shape[1], _COLUMNS_AT_ONCE):
        part = slice(start, start + _COLUMNS_AT_ONCE)
        own, has = values[:, part].T, weights[:, part].T
        if known.all():
            close = np.abs(own @ values) > _CLOSE * len(values)
        else:
            rows, left, right = has @ weights, own @ weights, has @ values
            spreads = (rows * (own**2 @ weights) - left**2) * (rows * (has @ values**2) - right**2)
            close = (rows * (own @ values) - left * right) ** 2 > _CLOSE**2 * spreads
        for later, earlier in np.argwhere(np.tril(close, start - 1)):
            yield [frame.columns[earlier], frame.columns[start + later]]
