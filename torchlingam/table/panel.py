"""The same subjects at a few waves, as one table with a row for each subject."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchlingam.errors import DataError, listing
from torchlingam.table.assumptions import warn
from torchlingam.table.coding import Coding
from torchlingam.table.convert import Source, TableLike, as_frame, is_list_of_tables, read_source
from torchlingam.table.series import split_off
from torchlingam.variables import Variables


class Panel(NamedTuple):
    source: Source  # (subjects, waves * variables)
    coding: Coding  # of one wave
    waves: list[Hashable]


def wave_name(name: str, wave: Hashable) -> str:
    return f"{name} (wave {wave})"


def read_panel(
    data: TableLike, time: Hashable, subject: Hashable, earlier: Panel | None = None
) -> Panel:
    """From a list of waves, or a long table. Subjects with a gap are left out."""
    if is_list_of_tables(data):
        waves: list[Hashable] = list(range(len(data)))
        parts = [_by_subject(part, subject) for part in data]
    elif time is None or subject is None:
        raise DataError("A panel is a list of waves, or one table with both time= and subject=.")
    else:
        waves, parts = _long_form(data, time, subject)
    if earlier is not None and len(waves) != len(earlier.waves):
        raise DataError(f"There are {len(waves)} waves; the fit had {len(earlier.waves)}.")
    first, parts = read_source(parts[0]), _aligned(parts, waves)
    coding = Coding(Variables(first.labels or first.names), first.labels is not None)
    coding, waves = (coding, waves) if earlier is None else (earlier.coding, earlier.waves)
    sources = [coding.read(part) for part in parts]
    arrays: list[Any] = [source.values for source in sources]
    if isinstance(arrays[0], Tensor):
        values: Any = torch.cat([torch.as_tensor(a, device=arrays[0].device) for a in arrays], 1)
        gaps = values.isnan().any(1).cpu().numpy()
    else:
        values = np.hstack(arrays)
        gaps = np.isnan(values).any(1)
    names = [wave_name(name, wave) for wave in waves for name in coding.variables.names]
    epsilon = [error for source in sources for error in source.epsilon]
    source = Source(values, names, list(names), sources[0].row_labels, epsilon)
    if gaps.any():
        warn(f"Left out {gaps.sum():,} of {len(gaps):,} subjects, who have gaps.")
        source = source.take(np.flatnonzero(~gaps))
    return Panel(source, coding, waves)


def _by_subject(part: TableLike, subject: Hashable) -> TableLike:
    part, _, subjects = split_off(part, None, subject)
    return part if subjects is None else part.set_axis(subjects)


def _long_form(data: TableLike, time: Hashable, subject: Hashable) -> tuple[list[Any], list[Any]]:
    frame, times, subjects = split_off(data, time, subject)
    if times.hasnans:
        raise DataError(f"The time is missing in {int(times.isna().sum()):,} rows. Drop them.")
    # Text sorts "10" before "2", so it keeps the order in which it comes.
    is_text = pd.api.types.infer_dtype(times) == "string"
    codes, waves = pd.factorize(times, sort=not is_text)
    frame = frame.set_axis(subjects)
    shown = waves.map("{:g}".format) if waves.dtype.kind == "f" else waves.astype(str)
    labels = list(shown if shown.is_unique else waves.astype(str))
    return labels, [frame[codes == number] for number in range(len(waves))]


def _aligned(parts: Sequence[TableLike], waves: Sequence[Hashable]) -> list[TableLike]:
    """Frames are matched by their index, and arrays by position."""
    frames = [as_frame(part) for part in parts]
    if any(frame is None for frame in frames):
        if len(counts := {len(part) for part in parts}) > 1:
            raise DataError(
                f"The waves differ in their subjects: they have from {min(counts):,} to "
                f"{max(counts):,} rows. Keep the subjects who are in every wave."
            )
        return list(parts)
    tables: list[Any] = frames
    first = tables[0].index
    for wave, frame in zip(waves, tables, strict=True):
        if frame.index.has_duplicates:
            twice = frame.index[frame.index.duplicated()][0]
            raise DataError(f"Subject {twice} is repeated in wave {wave}. Keep one row of each.")
        if unmatched := sorted(map(str, set(first) ^ set(frame.index))):
            raise DataError(
                f"The waves differ in their subjects: only one of waves {waves[0]} and {wave} has "
                f"{listing(unmatched, 4)}. Keep the subjects who are in every wave, or pool the "
                "waves with VARLiNGAM (--method var)."
            )
    return [frame.iloc[frame.index.get_indexer(first)] for frame in tables]
