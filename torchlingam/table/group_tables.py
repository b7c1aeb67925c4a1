"""A list of tables with the same variables, one for each group."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from torchlingam.errors import DataError, listing
from torchlingam.table.coding import Coding
from torchlingam.table.convert import Source, as_frame, joined, read_source
from torchlingam.table.device import Device
from torchlingam.table.gate import checked_table
from torchlingam.table.grouping import Grouping, PerRow
from torchlingam.table.table import Table
from torchlingam.variables import Variables


@dataclass(frozen=True)
class StackedTable(Table):
    parts: Sequence[Table] = ()  # each group's rows, standardised on their own


def stacked_table(tables: Any, device: Device) -> StackedTable:
    """DataFrames are matched by name to the first of them."""
    many = isinstance(tables, Sequence) or getattr(tables, "ndim", 0) == 3
    if not many or any(not isinstance(t, Mapping) and np.ndim(t) != 2 for t in tables):
        raise DataError(
            "Expected a list of tables, one for each group. For one table with a column of "
            "groups, use AutoLiNGAM's groups=."
        )
    if len(tables) < 2:
        raise DataError(f"Expected the tables of two groups or more; got {len(tables)}.")
    number = next((at for at, own in enumerate(tables) if as_frame(own) is not None), 0)
    with _in_group(number):
        first = read_source(tables[number])
    variables, grouping = (
        Variables(first.labels or first.names),
        Grouping(tuple(range(len(tables))), PerRow()),
    )
    coding, sources = Coding(variables, first.labels is not None), []
    for number, table in enumerate(tables):
        with _in_group(number):
            if (frame := as_frame(table)) is not None:
                _check_same_names(list(map(str, frame.columns)), variables.names)
            sources.append(coding.read(table))
    parts = checked_groups(sources, device)
    numbers = np.repeat(range(len(parts)), [part.rows for part in parts])
    whole = checked_table(replace(joined(sources), groups=numbers), parts[0].columns.device)
    own: dict[str, Any] = {
        "device": device,
        "learned": replace(coding, grouping=grouping),
        "parts": parts,
    }
    return StackedTable(**{field.name: getattr(whole, field.name) for field in fields(whole)} | own)


def checked_groups(sources: Sequence[Source], device: Device) -> list[Table]:
    tables: list[Table] = []
    for number, source in enumerate(sources):
        with _in_group(number):
            if (rows := len(source.values)) < len(source.names) + 2:
                found = "is one sample" if rows == 1 else f"are {rows}"
                raise DataError(
                    f"Too few rows: there {found}, and weights of its own need at least "
                    f"{len(source.names) + 2}. AutoLiNGAM's groups= takes smaller groups."
                )
            tables.append(checked_table(source, tables[0].columns.device if tables else device))
    return tables


def _check_same_names(names: list[str], expected: list[str]) -> None:
    if unmatched := set(names) ^ set(expected):
        raise DataError(f"Only some of the groups have {listing(sorted(unmatched))}.")


@contextmanager
def _in_group(number: int) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise type(error)(f"In group {number}: {error}") from None
