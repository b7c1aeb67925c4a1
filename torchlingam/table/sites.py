"""Columns that describe a row's site or subject, as a join with a smaller table leaves them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from torchlingam.edges import Array, Indices
from torchlingam.table.convert import Source

# So many rows show ties among thousands of sites. Each key that is tried costs a pass over them.
_PILOT_ROWS, _MOST_KEYS = 256, 64
# Two sites can share a rounded value, so a key may leave this share of a column's variety.
_MOST_LEFT = 0.1
_LEAST_TURNS = 3  # with fewer, one is a formula of the other, such as a logarithm or a square


class Sites(NamedTuple):
    key: int  # a variable that has a value for each
    variables: list[int]  # those that are constant within each

    def one_row_each(self, source: Source) -> Source:
        kept, keys = self.variables, source.column(self.key)
        values = np.column_stack([_commonest(keys, source.column(v)).value for v in kept])
        names, epsilon = [source.names[v] for v in kept], [source.epsilon[v] for v in kept]
        levels = {at: source.levels[v] for at, v in enumerate(kept) if v in source.levels}
        return Source(values, names, None, range(len(values)), epsilon, True, levels)


def shared_sites(source: Source) -> list[Sites]:
    """Where one number's value fixes another's, and most values repeat. The coarsest come first."""
    if source.groups is not None:
        return []
    count, variables = source.values.shape
    pilot = source.rows(np.random.default_rng(0).choice(count, min(count, _PILOT_ROWS), False))
    numeric = ~np.isin(range(variables), list(source.levels))
    tied = numeric & (np.diff(np.sort(pilot.T), axis=1) == 0).any(1)
    found: dict[tuple[int, ...], Sites] = {}
    keys = np.flatnonzero(tied)[:_MOST_KEYS].tolist()
    for key, likely in zip(keys, _seem_fixed(np.ascontiguousarray(pilot), keys), strict=True):
        if numeric[likely].sum() > 1 and (sites := _sites_of(source, key, likely)):
            found.setdefault(tuple(sites.variables), sites)
    return sorted(found.values(), key=lambda sites: len(sites.variables))


def _seem_fixed(values: Array, keys: list[int]) -> Iterator[Indices]:
    """For each key: the columns of (rows, variables) that seldom differ where it is the same."""
    most = 3 * _MOST_LEFT * (abs(np.diff(values, axis=0)) > 0).mean(0)
    for key in keys:
        order = values[:, key].argsort()
        tied = np.flatnonzero(np.diff(values[order, key]) == 0)
        first, second = values[order[tied]], values[order[tied + 1]]
        yield np.flatnonzero(((first < second) | (first > second)).mean(0) < most)


def _sites_of(source: Source, key: int, likely: Indices) -> Sites | None:
    keys, fixed, rough = source.column(key), [], False
    if np.median(sizes := pd.Series(keys).value_counts()) < 2:
        return None
    for variable in likely.tolist():
        column = source.column(variable)
        own, counts = _commonest(keys, column), pd.Series(column).value_counts()
        is_name = variable in source.levels and len(counts) >= len(sizes)
        seen = np.isfinite(keys + column).sum()
        if seen - own.rows.sum() < _MOST_LEFT * counts.iloc[1:].sum() and not is_name:
            fixed.append(variable)
            steps = np.diff(own.value)
            turns = (steps[1:] * steps[:-1] < 0).sum()
            rough |= variable not in source.levels and turns >= _LEAST_TURNS
    return Sites(key, fixed) if rough else None


def _commonest(keys: Array, column: Array) -> pd.DataFrame:
    """For each key, rising: the commonest `value` that is no gap, and how many `rows` have it."""
    pairs = pd.DataFrame({"key": keys, "value": column}).groupby(["key", "value"]).size()
    ranked = pairs.reset_index(name="rows").sort_values("rows", kind="stable")
    return ranked.groupby("key").last().reindex(np.unique(keys[np.isfinite(keys)]))
