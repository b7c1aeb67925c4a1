"""The reading of a screen: numbers as they are, of which a sample is held."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from torchlingam.rows import Rows
from torchlingam.table.as_it_comes import Reading
from torchlingam.table.bookkeeping import left_out_notes
from torchlingam.table.coding import Coding
from torchlingam.table.convert import Source, TableLike, as_frame, is_annotated, read_source
from torchlingam.table.device import Device
from torchlingam.table.gate import checked_table
from torchlingam.table.grouping import Grouping
from torchlingam.table.table import Population, Table
from torchlingam.variables import Variables

# With so many variables set in turn, their shifts say more than the rows' likelihood does.
LEAST_TARGETS = 20
_HELD_ROWS, _BLOCK_CELLS = 5000, 1 << 20


def is_screen(source: Source) -> bool:
    most = len(source.set_in) >= max(LEAST_TARGETS, len(source.names) / 2)
    return most and not source.levels and source.weights is None


def screen_table(data: TableLike, reading: Reading, device: Device) -> Table | None:
    """None unless it is a screen, of numbers with no gap."""
    stated = reading.interventions or getattr(data, "attrs", {}).get("interventions")
    plain = reading.categorical is None and reading.sample_weight is None
    if not (plain and isinstance(stated, Mapping) and reading.groups is not None):
        return None
    if not hasattr(data, "shape") or len(data.shape) != 2 or len(stated) < LEAST_TARGETS:
        return None
    frame, labels = (data.obs[[]], data.var_names) if is_annotated(data) else (as_frame(data), None)
    grouping = Grouping.of(reading.groups, frame, rows := data.shape[0])
    groups, values = grouping.numbers(frame, rows), data.X if is_annotated(data) else data
    if labels is None and frame is not None:
        values = frame.loc[:, frame.columns.map(str) != grouping.per_row.column]
        if any(dtype.kind not in "biuf" for dtype in values.dtypes):
            return None
        labels = values.columns
    values = values.tocsr() if issparse(values) else read_source(values).values
    variables = Variables.numbered(values.shape[1]) if labels is None else Variables(labels)
    coding = Coding(variables, labels is not None, True, grouping=grouping, may_be_singular=True)
    coding = replace(coding, set_in=grouping.set_in(stated, variables))

    def part(chosen: Any) -> Source:
        numbered = replace(coding, grouping=None).read(values[chosen])
        return replace(numbered, groups=groups[chosen], row_labels=pd.RangeIndex(rows)[chosen])

    held = np.sort(np.random.default_rng(0).permutation(rows)[:_HELD_ROWS])
    low, high = (source := part(held)).extremes()
    if not (is_screen(source) and np.isfinite(float(values.sum()))):
        return None
    if idle := [variables.names[v] for v in (low == high).nonzero()[:, 0].tolist()]:
        coding = coding.keeping((low < high).nonzero()[:, 0].tolist())
        coding = replace(
            coding, notes=tuple(left_out_notes(dict.fromkeys(idle, "(nearly) constant")))
        )
        source = part(held)

    def parts() -> Iterator[Source]:
        step = _BLOCK_CELLS // len(variables) + 1
        return (part(slice(start, start + step)) for start in range(0, rows, step))

    table = checked_table(source, device, wide=True)
    return replace(table, learned=coding, population=Population(rows, parts, Rows(0)))
