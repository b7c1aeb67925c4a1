"""The input gate: every estimator's data pass through `checked_table`."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from torchlingam.errors import ConstantColumnError, DataError, RedundantColumnError, listing
from torchlingam.regression.factor import Factored, factored, standardise_, triangulate
from torchlingam.rows import Rows
from torchlingam.table.collinearity import check_no_copies, check_not_collinear
from torchlingam.table.convert import Redraw, Source, TableLike, read_source
from torchlingam.table.device import Device, check_memory, resolve_device
from torchlingam.table.imputation import Imputation
from torchlingam.table.rounding import check_no_rounded_copies
from torchlingam.table.sharded import Sharded, read_on_every_rank
from torchlingam.table.table import Table, row_weights

MIN_ROWS = 6

_TAKES_GAPS = (
    "This estimator cannot take gaps (NaN), and dropping or filling them can change the graph. "
    "Use AutoLiNGAM."
)

# The standardised table, and an ordering's float64 and float32 working copies.
_BYTES_PER_CELL = 8 + 8 + 4
_BYTES_PER_PAIR = 8 * 8


def checked_table(data: TableLike, device: Device = None, wide: bool = False) -> Table:
    """Check and standardise a table, which is left unchanged. `wide` allows any number of columns.

    Raises `DataError` for data that cannot be fitted, and `MemoryError` for too many.
    """
    if isinstance(data, Sharded):
        source, spread, (columns, low, high) = read_on_every_rank(
            data, device, partial(_loaded, device=device)
        )
        check_rows(spread.count, len(columns))
        return with_distinct_columns(_standardised(source, spread, columns, low, high, device))
    source = read_source(data)
    positions = None
    if source.weights is not None and not source.weights.all():
        if not source.weights.any():
            raise DataError("Every weight is zero.")
        source = source.take(positions := np.flatnonzero(source.weights))
    check_rows(len(source.values), len(source.names), wide)
    columns, low, high = _loaded(source, device)
    rows, gaps = Rows(len(source.values), positions), None
    if source.may_have_gaps and low.isnan().any():
        check_not_constant(*extremes_of_seen(columns, source), source)
        gaps = Imputation(columns, source)
        columns = gaps.stacked()
        low, high = columns.amin(-1), columns.amax(-1)
    table = _standardised(source, rows, columns, low, high, device)
    return with_distinct_columns(replace(table, gaps=gaps))


def with_gaps_redrawn(table: Table, redraw: Redraw) -> Table:
    assert table.gaps is not None
    source, gaps = replace(table.source, redraw=redraw), table.gaps.redrawing(redraw)
    columns = gaps.stacked()
    ends = columns.amin(-1), columns.amax(-1)
    redrawn = _standardised(source, table.row_set, columns, *ends, table.device)
    kept = {name: getattr(table, name) for name in ("learned", "notes", "population")}
    return with_distinct_columns(replace(redrawn, gaps=gaps, **kept))


def _loaded(source: Source, device: Device) -> tuple[Tensor, Tensor, Tensor]:
    """The columns on their device, and their extremes."""
    place = resolve_device(device, source)
    check_room(len(source.values), len(source.names), place)
    columns = source.columns(place)
    if source.may_have_gaps:
        low, high = columns.amin(-1), columns.amax(-1)
        if not (low.isinf() | high.isinf()).any():
            return columns, low, high
        extremes_of_seen(columns, source)
    return columns, *checked_extremes(columns, source)


def extremes_of_seen(columns: Tensor, source: Source) -> tuple[Tensor, Tensor]:
    """As `checked_extremes`, of columns that may have gaps."""
    low, high = columns.amin(-1), columns.amax(-1)
    some = columns[has_gaps := low.isnan()]
    low[has_gaps] = some.masked_fill(gaps := some.isnan(), math.inf).amin(-1)
    high[has_gaps] = some.masked_fill_(gaps, -math.inf).amax(-1)
    if (low.isinf() | high.isinf()).any():
        checked_extremes(columns.masked_fill(columns.isnan(), 0), source)
        empty = [source.names[v] for v in (low > high).nonzero()[:, 0].tolist()]
        raise DataError(f"There is no value in {listing(empty)}. Drop it.")
    return low, high


def _standardised(
    source: Source, rows: Rows, columns: Tensor, low: Tensor, high: Tensor, device: Device
) -> Table:
    low, high = -rows.greatest(-low), rows.greatest(high)
    check_not_constant(low, high, source)
    mean, scale = standardise_(columns, low, high, rows.mean)
    weighted = columns
    if (weights := row_weights(source, columns)) is not None:
        shift = columns @ weights / len(weights)
        spread = (columns.sub_(shift[:, None]).square() @ weights / len(weights)).sqrt()
        weighted = columns.div_(spread[:, None]) * weights.sqrt()
        mean, scale = mean + scale * shift, scale * spread
    low, high = (low - mean) / scale, (high - mean) / scale
    return Table(columns, _factor(weighted, rows), mean, scale, low, high, source, device, rows)


def with_distinct_columns(table: Table) -> Table:
    """Raises for a column that combines others, unless its source allows that by chance."""
    source, offsets = table.source, table.mean / table.scale
    if table.wide:
        gram = table.correlations()
        check_no_copies(table.columns, gram, offsets, source.epsilon, source.names)
        table = replace(table, factored=table.factored._replace(gram=gram))
    else:
        try:
            check_not_collinear(table.factored, offsets, source.epsilon, source.names, table.rows)
        except RedundantColumnError:
            if not source.may_be_singular:
                raise
            return replace(table, singular=True)
    if table.gaps is None and not source.may_be_singular:
        check_no_rounded_copies(table.factored, source)
    return table


def _factor(columns: Tensor, rows: Rows) -> Factored:
    if columns.shape[1] <= len(columns):  # a triangle would be no smaller than these rows
        found = Factored(columns / math.sqrt(columns.shape[1]))
    else:
        found = Factored._make(own if own is None else own[0] for own in factored(columns[None]))
    if not rows.spread:
        return found
    share = math.sqrt(columns.shape[1] / rows.count)
    return Factored(triangulate(rows.joined(found.factor * share)).contiguous())


def checked_extremes(columns: Tensor, source: Source) -> tuple[Tensor, Tensor]:
    """Each column's least and greatest value, which must be finite."""
    low, high = columns.amin(-1), columns.amax(-1)
    if not (finite := low.isfinite() & high.isfinite()).all():
        variable = int((~finite).nonzero()[0])
        bad = (~columns[variable].isfinite()).nonzero()[:, 0]
        what = "A missing" if columns[variable, bad[0]].isnan() else "An infinite"
        more = f", and {len(bad) - 1:,} more in that column" if len(bad) > 1 else ""
        raise DataError(
            f"{what} value is in {source.cell(variable, int(bad[0]))}{more}. "
            + (_TAKES_GAPS if what == "A missing" else "Correct it, or make it a gap.")
        )
    return low, high


def check_rows(rows: int, variables: int, wide: bool = False) -> None:
    if rows < MIN_ROWS:
        needed = MIN_ROWS if wide else max(MIN_ROWS, variables + 2)
        found = "is one sample" if rows == 1 else f"are {rows}"
        raise DataError(f"Too few rows: there {found}, and a fit needs at least {needed}.")
    if rows < variables + 2 and not wide:
        raise DataError(
            f"Too few rows: there are {rows}, and {variables} variables need at least "
            f"{variables + 2}. Use fewer variables, or HighDimDirectLiNGAM. "
            "If each row is a variable, transpose the table."
        )


def check_room(rows: int, variables: int, device: torch.device) -> None:
    need = _BYTES_PER_CELL * rows * variables + _BYTES_PER_PAIR * variables**2
    check_memory(need, device, f"A fit on {rows:,} rows by {variables:,} variables")


def check_not_constant(low: Tensor, high: Tensor, source: Source) -> None:
    constant = (high / 2 <= low / 2).nonzero()[:, 0].tolist()
    if names := [source.names[variable] for variable in constant]:
        raise ConstantColumnError(
            f"Column {listing(names)} is constant, so it has no cause or effect. Drop it."
            if len(names) == 1
            else f"Columns {listing(names)} are constant, so they have no causes. Drop them."
        )
