"""A tall table as the factor of all its rows, and a sample of them.

Parents and weights need only the factor, and most arrows only a few thousand rows. So the table is
read in blocks, twice unless it has outliers or arrows in doubt, and is never held whole.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchlingam.ops.argsort import argsort
from torchlingam.ops.blocks import block_size
from torchlingam.ops.products import row_lengths
from torchlingam.regression.factor import Factored, from_gram, from_rows, triangulate
from torchlingam.rows import Rows, Slip
from torchlingam.table.categories import MOST_LEVELS
from torchlingam.table.coding import Coding
from torchlingam.table.convert import Source, TableLike
from torchlingam.table.copies import copied_rows, with_copies_merged
from torchlingam.table.device import Device
from torchlingam.table.gate import checked_table, with_distinct_columns
from torchlingam.table.outliers import cluster_limits, isolated, whitening_of
from torchlingam.table.passes import Moments, Passes, RowTest
from torchlingam.table.screen import Doubt, Ordinary, rows_differ, screened
from torchlingam.table.table import Population, Table
from torchlingam.variables import Variables

# From some rows to their coding, and the rows so read.
Reader = Callable[[TableLike], tuple[Coding, Source]]

_LEAST_ROWS, _LEAST_ROWS_PER_VARIABLE = 20_000, 10
_SAMPLE_ROWS = 10_000
# A table with levels, groups or gaps holds as many of its rows as make this many cells.
MOST_HELD_CELLS = 1 << 23
# Each small piece of a sample keeps the heap from reusing the room of the block that it came from.
_LOOSE_PIECES = 64
_MOST_ISOLATED_ROWS, _SCREENING_PASSES = 1000, 3


def is_tall(rows: int, variables: int) -> bool:
    return rows > max(_LEAST_ROWS, _LEAST_ROWS_PER_VARIABLE * variables)


class _Scan(NamedTuple):
    raw: Any  # the sample, as the user's own rows
    columns: Tensor  # and standardised
    leverages: Tensor  # the highest, falling


def tall_table(
    passes: Passes, read: Reader, doubted: Doubt | None, rows: int = _SAMPLE_ROWS
) -> Table:
    """With a sample of about so many `rows`, and less those of the slips that are `doubted`."""
    moments, slips = passes.moments(), list[Slip]()
    if not is_tall(moments.rows, passes.head.shape[1]):
        return _held(passes, moments, read, doubted)
    dtypes = getattr(passes.head, "dtypes", ())
    if any(
        isinstance(own, pd.CategoricalDtype) and own.categories.size <= MOST_LEVELS
        for own in dtypes
    ):
        return _held(passes, moments, read, doubted)  # as a sample would show
    if moments.gram is None:
        coding, source = read(_scan(passes, moments, rows / moments.rows).raw)
        return _of_other_kind(passes, moments, read, coding, doubted, rows)
    for attempt in range(_SCREENING_PASSES + 1):
        factored = _factored(passes, moments)
        usable = doubted is not None and bool(factored.factor.diagonal().abs().min() > 0)
        whitening = whitening_of(factored) if usable else None
        scan = _scan(passes, moments, rows / moments.rows, whitening)
        coding, source = read(scan.raw)
        if attempt == 0 and not (_is_plain(coding) and len(source.names) == len(moments.mean)):
            return _of_other_kind(passes, moments, read, coding, doubted, rows)
        few = moments.rows * len(source.names) <= MOST_HELD_CELLS
        if doubted and few and copied_rows(source, moments.rows) is not None:
            return _held(passes, moments, read, doubted)
        if whitening is None or attempt == _SCREENING_PASSES:
            break
        if (outlying := _outlying(scan, moments, whitening)) is None:
            break
        passes.set_aside.append(outlying)
        if (cleaned := passes.moments()).gram is None:  # they hold all of some column's variation
            passes.set_aside.pop()
            break
        moments = cleaned
    if passes.set_aside and doubted is not None:
        limit = float(scan.leverages[0]) * moments.rows if whitening is not None else 0
        ordinary = Ordinary(scan.columns.abs().amax(-1), whitening, limit)
        if (found := _keep_all_but_slips(passes, moments, ordinary, source, doubted)) is None:
            passes.set_aside = []
            return _held(passes, passes.moments(), read, doubted)
        slips = found
        moments = passes.moments()
        factored, scan = _factored(passes, moments), _scan(passes, moments, rows / moments.rows)
        coding, source = read(scan.raw)

    columns = scan.columns
    table = Table(
        columns,
        factored,
        moments.mean,
        moments.scale,
        columns.amin(-1),
        columns.amax(-1),
        source,
        passes.device,
        Rows(moments.rows, slips=slips),
        learned=coding,
        draw=partial(_draw, passes, moments),
    )
    return _held(passes, moments, read, doubted) if with_distinct_columns(table).singular else table


def _is_plain(coding: Coding) -> bool:
    return not (coding.levels or coding.missing_codes or coding.grouping or coding.weighting)


def _of_other_kind(
    passes: Passes, moments: Moments, read: Reader, coding: Coding, doubted: Doubt | None, rows: int
) -> Table:
    """With levels, gaps, groups or weights; or with columns to leave out, and then perhaps none."""
    assert passes.numbers is not None
    names, kept = passes.numbers.names, coding.variables.names
    # A column that is constant in the sample alone needs a larger one.
    varying = {
        name for name, scale in zip(names, moments.scale.tolist(), strict=False) if scale < math.inf
    }
    if (
        passes.only is not None
        or not _is_plain(coding)
        or not set(kept) < set(names)
        or varying & set(coding.idle)
    ):
        return _held(passes, moments, read, doubted)
    passes.only = Variables(names).positions(kept)
    return tall_table(passes, lambda data: (coding, coding.read(data)), doubted, rows)


def _outlying(scan: _Scan, moments: Moments, whitening: Tensor) -> RowTest | None:
    """What finds the rows that stand apart, if there are any."""
    if limits := cluster_limits(scan.columns):
        which = list(limits)
        low, high = moments.mean.new_tensor(list(limits.values())).T * moments.scale[which]
        low, high = low + moments.mean[which], high + moments.mean[which]
        return lambda values: ((values[:, which] < low) | (values[:, which] > high)).any(1)
    if not (count := isolated(scan.leverages, len(whitening), moments.rows)):
        return None
    limit = float(scan.leverages[count - 1 : count + 1].prod().sqrt()) * moments.rows
    return lambda values: row_lengths(values.T, moments.scaling(), whitening)[1] > limit


def _keep_all_but_slips(
    passes: Passes, moments: Moments, ordinary: Ordinary, sample: Source, doubted: Doubt
) -> list[Slip] | None:
    """Of the rows that are set aside so far. `moments` and `sample` are of the others.

    None if some that stay are to be winsorised, which needs the rows in memory.
    """
    parts, labels = [], []
    for block, kept in passes.blocks():
        aside = np.arange(0) if kept is None else (~kept).nonzero()[:, 0].cpu().numpy()
        parts.append(block.values[aside].double())
        labels += block.labels(aside)
    values = passes.spread.joined(torch.cat(parts).T).T
    labels = [label for some in passes.spread.collected(labels) for label in some]
    blame, others = ordinary.blame(moments.columns_of(values)), sample.columns(values.device).T

    def related(own: Tensor, variable: int) -> bool:
        both = torch.cat([values[own], others])
        marked = np.arange(len(both)) < len(both) - len(others)
        return rows_differ(replace(sample, values=both), marked, variable)

    cells = values.gather(1, blame.variable[:, None])[:, 0].tolist()
    slips = list(map(Slip, labels, blame.variable.tolist(), cells, blame.far.any(0).tolist()))
    chosen = blame.is_slip(blame.slipping(related))
    if (blame.alone & blame.far.any(0) & ~chosen).any():
        return None
    chosen &= chosen.new_tensor([doubted(slip) for slip in slips])
    # The sum of a row's cells, with unlike weights, tells it from any other outlier.
    weights = torch.arange(2, values.shape[1] + 2).to(values).log() / moments.scale
    outlying, marks = passes.set_aside, (values[chosen] * weights).sum(1)

    def is_slip(rows: Tensor) -> Tensor:
        found = torch.stack([test(rows) for test in outlying]).any(0)
        return found.masked_scatter(
            found, torch.isin((rows[found].contiguous() * weights).sum(1), marks)
        )

    passes.set_aside = [is_slip]
    return list(itertools.compress(slips, chosen.tolist()))


def whole_table(coding: Coding, source: Source, device: Device, doubted: Doubt | None) -> Table:
    """Of rows that are all held. With none `doubted`, they are taken as given."""
    source, notes = with_copies_merged(source) if doubted else (source, ())
    table = checked_table(source, device, wide=True)
    return screened(replace(table, learned=coding, notes=notes), doubted)


def _held(passes: Passes, moments: Moments, read: Reader, doubted: Doubt | None) -> Table:
    """An ordinary table, of all the rows if they are not too many."""
    most = max(MOST_HELD_CELLS // passes.head.shape[1], _LEAST_ROWS)
    whole = moments.rows <= most or not is_tall(moments.rows, passes.head.shape[1])
    blocks = (block for block, _ in passes.blocks())
    if whole:
        # As copies, since a source may fill one buffer again and again.
        raw = _joined([block.raw(np.arange(len(block.values))) for block in blocks], passes)
    else:
        raw = _scan(passes, moments._replace(gram=None), most / moments.rows, None).raw
    coding, source = read(raw)
    if whole:
        return whole_table(coding, source, passes.device, doubted)
    table = checked_table(source, passes.device, wide=True)

    def parts() -> Iterator[Source]:
        for block, _ in passes.blocks():
            yield coding.read(coding.known_rows(block.raw()))

    note = (
        f"Parents come from all {moments.rows:,} rows, and directions and weights from "
        f"{table.rows:,} of them, drawn at random."
    )
    population = Population(moments.rows, parts, passes.spread)
    return screened(replace(table, learned=coding, notes=(note,), population=population), doubted)


def _joined(parts: list[Any], passes: Passes) -> Any:
    return _concatenated([part for some in passes.spread.collected(parts) for part in some])


def _concatenated(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], Tensor):
        return torch.cat([part.to(parts[0].device) for part in parts])
    if not isinstance(parts[0], pd.DataFrame):
        return np.concatenate(parts)
    # Categories that differ between parts would come out as plain values.
    joined = pd.concat(parts)
    return joined.astype(dict.fromkeys(parts[0].select_dtypes("category"), "category"))


def _factored(passes: Passes, moments: Moments) -> Factored:
    assert moments.gram is not None
    found, sound = from_gram(moments.gram.clone())
    if sound:
        return found
    blocks = (
        moments.columns_of(block.values if kept is None else block.values[kept])
        for block, kept in passes.blocks()
    )
    local = from_rows(blocks, moments.rows)
    return Factored(triangulate(passes.spread.joined(local)).contiguous())


def _scan(passes: Passes, moments: Moments, share: float, whitening: Tensor | None = None) -> _Scan:
    raw, keyed, top = [], [], moments.mean.new_zeros(0)
    for count, (block, keys, leverage) in enumerate(passes.keyed(moments, whitening), 1):
        chosen = (keys < share).nonzero()[:, 0]
        raw.append(block.raw(chosen.cpu().numpy()))
        values = moments.columns_of(block.values[chosen]).T
        keyed.append(torch.cat([keys[chosen, None], values], 1))
        if count % _LOOSE_PIECES == 0:
            for pieces in (raw, keyed):
                pieces[-_LOOSE_PIECES:] = [_concatenated(pieces[-_LOOSE_PIECES:])]
        if whitening is not None:
            least = top[-1] if len(top) > _MOST_ISOLATED_ROWS else -1
            top = _highest(torch.cat([top, leverage[leverage > least]]))
    rows = passes.spread.joined(torch.cat(keyed).T).T
    columns = rows.new_empty(rows.shape[1] - 1, len(rows))
    size = block_size(rows.device, len(columns), 1 << 16)  # a transpose is quick only in cache
    for places, target in zip(argsort(rows[:, 0]).split(size), columns.split(size, 1), strict=True):
        target.copy_(rows.index_select(0, places)[:, 1:].T)
    return _Scan(_joined(raw, passes), columns, _highest(passes.spread.joined(top)))


def _highest(leverages: Tensor) -> Tensor:
    return leverages.topk(min(len(leverages), _MOST_ISOLATED_ROWS + 1)).values


def _draw(passes: Passes, moments: Moments, rows: int, order: list[int] | None) -> Tensor:
    """Written straight into one array, since it can be most of the table."""
    share, variables = rows / moments.rows, len(moments.mean)
    room = min(rows + 6 * math.isqrt(rows), moments.rows)
    columns, filled, keyed = moments.mean.new_empty(variables, room), 0, []
    for block, keys, _ in passes.keyed(moments):
        places = (keys < share).nonzero()[: room - filled, 0]
        chosen = moments.columns_of(block.values[places])
        columns[:, filled : filled + len(places)] = chosen if order is None else chosen[order]
        keyed.append(keys[places])
        filled += len(places)
    ranked = argsort(passes.spread.joined(torch.cat(keyed)))
    if passes.spread.spread or not columns.is_cpu:
        return passes.spread.joined(columns[:, :filled]).index_select(1, ranked)
    # Each variable's rows also move up, to close the unused room.
    packed = columns.view(-1)[: variables * filled].view(variables, filled)
    for own, target in zip(columns, packed, strict=True):
        target.copy_(own.index_select(0, ranked))
    return packed
