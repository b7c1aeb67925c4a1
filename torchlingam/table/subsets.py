"""Some of a table's rows: those that meet a condition, or each level of a column in turn."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from torchlingam.dag import Mask
from torchlingam.errors import DataError, listing
from torchlingam.table.coding import Coding
from torchlingam.table.convert import Source, TableLike, as_frame

_MOST_NUMBERED_LEVELS, _MOST_LEVELS = 10, 200


def column_of(X: TableLike, source: Source, coding: Coding, name: Any) -> pd.Series:
    """Any of a frame's columns, or else a variable."""
    frame = as_frame(X)
    if frame is not None and str(name) in (present := [str(own) for own in frame.columns]):
        return frame.iloc[:, present.index(str(name))]
    return pd.Series(source.column(coding.variables.index(name)))


def rows_where(X: TableLike, source: Source, coding: Coding, where: Any) -> Mask:
    """`where` is a mask, or for some columns a value or a list of them."""
    chosen = np.ones(len(source.values), bool)
    if isinstance(where, Mapping):
        for name, wanted in where.items():
            column = column_of(X, source, coding, name)
            values = list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]
            if column.dtype.kind in "iuf":  # the command line has only text
                values = pd.to_numeric(values, errors="coerce")
            matches = column.isin(values) | column.astype(str).isin(values)
            if not (matches := matches & column.notna()).any():
                seen = listing([str(value) for value in column.dropna().unique()])
                raise ValueError(f"No row has {wanted!r} for {name!r}, whose values are {seen}.")
            chosen &= matches.to_numpy()
    elif where is not None:
        if isinstance(where, pd.Series) and isinstance(X, pd.DataFrame):
            where = where if where.index.equals(X.index) else where.reindex(X.index)
        mask = np.asarray(where.cpu() if torch.is_tensor(where) else where)
        if mask.dtype != bool or mask.shape != chosen.shape:
            raise ValueError(
                f"where is a dict of values, or True or False for each of the {len(chosen):,} rows."
            )
        chosen &= mask
    return chosen


def levels_of(column: pd.Series, chosen: Mask) -> Iterator[tuple[Any, Mask]]:
    """Its levels, or its quartiles."""
    column = column.reset_index(drop=True)[chosen]
    if column.dtype.kind in "iuf" and column.nunique() > _MOST_NUMBERED_LEVELS:
        column = pd.qcut(column, 4, duplicates="drop")
    if (count := column.nunique()) > _MOST_LEVELS:
        raise DataError(f"{column.name!r} has {count:,} levels; by takes up to {_MOST_LEVELS}.")
    for level, rows in column.groupby(column, observed=True):
        yield level, np.isin(np.arange(len(chosen)), rows.index)


def with_constants_varied(source: Source) -> tuple[Source, list[int]]:
    """The gate refuses a constant, so each gets a trace of noise, which must not be used."""
    values = source.columns(torch.device("cpu")).numpy()
    low, high = np.fmin.reduce(values, 1), np.fmax.reduce(values, 1)
    constant = np.flatnonzero(~(low < high)).tolist()
    level = np.nan_to_num(low[constant, None])
    noise = np.random.default_rng(0).normal(size=values[constant].shape)
    values[constant] = level + 1e-6 * (1 + np.abs(level)) * noise
    levels = {variable: own for variable, own in source.levels.items() if variable not in constant}
    epsilon = [0.0 if at in constant else own for at, own in enumerate(source.epsilon)]
    varied = replace(source, values=values.T, levels=levels, epsilon=epsilon, may_be_singular=True)
    return varied, constant
