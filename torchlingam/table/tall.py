"""A tall table as the factor of all its rows, and a sample of them.

Parents and weights need only the factor, and most arrows only a few thousand rows. So the table is
read in blocks, twice unless it has wild rows or arrows in doubt, and is never held whole.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchlingam.regression.factor import Factored, from_gram, from_rows, triangulate
from torchlingam.rows import Rows
from torchlingam.table.coding import Coding
from torchlingam.table.collinearity import check_not_collinear
from torchlingam.table.convert import Source, TableLike
from torchlingam.table.gate import Table, checked_table
from torchlingam.table.outliers import isolated, whitened_squares, whitening_of
from torchlingam.table.passes import Moments, Passes
from torchlingam.table.rounding import check_no_rounded_copies

# From some rows to their coding, and the rows so read.
Reader = Callable[[TableLike], tuple[Coding, Source]]

_LEAST_ROWS, _LEAST_ROWS_PER_VARIABLE = 20_000, 10
_SAMPLE_ROWS = 10_000
# A table with levels, groups or gaps is fitted on as many of its rows as make this many cells.
MOST_HELD_CELLS = 1 << 23
# Each small piece of a sample keeps the heap from reusing the room of the block that it came from.
_LOOSE_PIECES = 64
_MOST_WILD_ROWS, _SCREENING_PASSES = 1000, 3


def is_tall(rows: int, variables: int) -> bool:
    return rows > max(_LEAST_ROWS, _LEAST_ROWS_PER_VARIABLE * variables)


class _Scan(NamedTuple):
    raw: Any  # the sample, as the user's own rows
    columns: Tensor  # and standardised
    leverages: Tensor  # the highest, falling
    labels: list[Any]  # of their rows


def tall_table(passes: Passes, read: Reader, rows: int = _SAMPLE_ROWS) -> Table:
    """With a sample of about so many `rows`. Wild ones are set aside."""
    moments, excluded = passes.moments(), list[Any]()
    variables = passes.head.shape[1]
    if (
        not is_tall(moments.rows, variables)
        or moments.gram is None
        or variables != len(moments.mean)
    ):
        return _held(passes, moments, read)
    for attempt in range(_SCREENING_PASSES + 1):
        factored = _factored(passes, moments)
        usable = bool(factored.factor.diagonal().abs().min() > 0)
        whitening = whitening_of(factored) if usable and attempt < _SCREENING_PASSES else None
        scan = _scan(passes, moments, rows / moments.rows, whitening)
        coding, source = read(scan.raw)
        if attempt == 0 and (coding.levels or coding.false_values or coding.grouping):
            return _held(passes, moments, read)
        if whitening is None or not (wild := isolated(scan.leverages, variables, moments.rows)):
            break
        limit = float(scan.leverages[wild - 1 : wild + 1].prod().sqrt()) * moments.rows
        passes.set_aside.append(partial(_beyond, moments, whitening, limit))
        if (cleaned := passes.moments()).gram is None:  # they hold all of some column's variation
            passes.set_aside.pop()
            break
        moments, excluded = cleaned, excluded + scan.labels[:wild]

    offsets = moments.mean / moments.scale
    check_not_collinear(
        factored.factor, offsets, source.epsilon, source.names, moments.rows, factored.inverse
    )
    check_no_rounded_copies(factored.factor, source)
    columns = scan.columns
    return Table(
        columns,
        factored,
        moments.mean,
        moments.scale,
        columns.amin(-1),
        columns.amax(-1),
        source,
        passes.device,
        Rows(moments.rows, excluded=excluded),
        learned=coding,
        draw=partial(_draw, passes, moments),
    )


def _held(passes: Passes, moments: Moments, read: Reader) -> Table:
    """An ordinary table, of all the rows if they are not too many."""
    most = max(MOST_HELD_CELLS // passes.head.shape[1], _LEAST_ROWS)
    whole = moments.rows <= most or not is_tall(moments.rows, passes.head.shape[1])
    blocks = (block for block, _ in passes.blocks())
    if whole:
        raw = _joined([block.part for block in blocks if block.offset == 0], passes)
    else:
        raw = _scan(passes, moments._replace(gram=None), most / moments.rows, None).raw
    coding, source = read(raw)
    table = checked_table(source, passes.device, wide=True)
    note = f"Read {table.rows:,} of the {moments.rows:,} rows, drawn at random."
    return replace(table, learned=coding, notes=() if whole else (note,))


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
    local = from_rows((values.T for _, values, _ in passes.standardised(moments)), moments.rows)
    return Factored(triangulate(passes.spread.joined(local)).contiguous())


def _beyond(moments: Moments, whitening: Tensor, limit: float, values: Tensor) -> Tensor:
    return whitened_squares(whitening, ((values - moments.mean) / moments.scale).T) > limit


def _scan(passes: Passes, moments: Moments, share: float, whitening: Tensor | None) -> _Scan:
    raw, keyed, labels = [], [], dict[int, Any]()
    top = moments.mean.new_zeros(2, 0)
    for count, (block, values, keys) in enumerate(passes.standardised(moments), 1):
        chosen = (keys < share).nonzero()[:, 0]
        raw.append(block.raw(chosen.cpu().numpy()))
        keyed.append(torch.cat([keys[chosen, None], values[chosen]], 1))
        if count % _LOOSE_PIECES == 0:
            for pieces in (raw, keyed):
                pieces[-_LOOSE_PIECES:] = [_concatenated(pieces[-_LOOSE_PIECES:])]
        if whitening is not None:
            leverage = whitened_squares(whitening, values.T) / moments.rows
            least = top[0, -1] if top.shape[1] > _MOST_WILD_ROWS else -1
            high = (leverage > least).nonzero()[:, 0]
            top = torch.cat([top, torch.stack([leverage[high], (high + block.start).double()])], 1)
            top = top[:, top[0].topk(min(top.shape[1], _MOST_WILD_ROWS + 1)).indices]
            if isinstance(block.part, pd.DataFrame):
                places = top[1].long().cpu().numpy() - block.start
                places = places[places >= 0]
                labels.update(
                    zip(places + block.start, block.part.index[places + block.offset], strict=True)
                )
    rows = passes.spread.joined(torch.cat(keyed).T)
    named = [labels.get(position, position) for position in top[1].long().tolist()]
    named = [label for some in passes.spread.collected(named) for label in some]
    top = passes.spread.joined(top)
    falling = top[0].argsort(descending=True, stable=True)[: _MOST_WILD_ROWS + 1]
    columns = rows[1:, rows[0].argsort()].contiguous()
    return _Scan(
        _joined(raw, passes), columns, top[0, falling], [named[at] for at in falling.tolist()]
    )


def _draw(passes: Passes, moments: Moments, rows: int, order: list[int] | None) -> Tensor:
    """Written straight into one array, since it can be most of the table."""
    share, variables = rows / moments.rows, len(moments.mean)
    room = min(rows + 6 * math.isqrt(rows), moments.rows)
    columns, filled = moments.mean.new_empty(variables, room), 0
    for _, values, keys in passes.standardised(moments):
        chosen = values[keys < share][: room - filled]
        columns[:, filled : filled + len(chosen)] = (
            chosen if order is None else chosen[:, order]
        ).T
        filled += len(chosen)
    if passes.spread.spread:
        return passes.spread.joined(columns[:, :filled])
    # Each variable's rows move up, to close the unused room.
    flat = columns.view(-1)
    for variable in range(1, variables if filled < room else 0):
        flat[variable * filled : (variable + 1) * filled] = columns[variable, :filled].clone()
    return flat[: variables * filled].view(variables, filled)
