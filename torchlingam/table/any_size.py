"""The default's way through the gate, for a table of any size, in memory or not."""

from dataclasses import replace
from typing import Any

from scipy.sparse import issparse
from torch import Tensor

from torchlingam.table.chunked import Chunked
from torchlingam.table.coding import Coding
from torchlingam.table.convert import Redraw, Source, TableLike, as_frame
from torchlingam.table.device import Device, resolve_device
from torchlingam.table.gate import checked_extremes, checked_table
from torchlingam.table.passes import Bar, Passes, no_bar
from torchlingam.table.screen import Doubt
from torchlingam.table.sharded import Sharded, on_the_ranks_gpu, read_on_every_rank
from torchlingam.table.table import Table
from torchlingam.table.tall import MOST_HELD_CELLS, Reader, is_tall, tall_table, whole_table

_SPARSE_CELLS = 1 << 21


def table_of_any_size(
    data: TableLike,
    read: Reader,
    device: Device,
    doubted: Doubt | None,
    whole: bool = False,
    bar: Bar = no_bar,
    **options: Any,
) -> Table:
    """`whole` keeps every row of a table in memory, as labels that come beside it need."""
    if isinstance(data, Sharded):
        rows = read_on_every_rank(data, device, lambda source: None, any_type=True)[1]
        with on_the_ranks_gpu(data.data, device):
            return tall_table(Passes(data.data, device, bar, rows), read, doubted, **options)
    if issparse(data) and not whole:
        data = _in_parts(data.tocsr())
    if isinstance(data, Chunked):
        return tall_table(Passes(data, device, bar), read, doubted, **options)
    if not isinstance(data, Source) and (frame := as_frame(data)) is not None:
        data = frame
    shape = getattr(data, "shape", ())
    if (
        not whole
        and len(shape) == 2
        and is_tall(*shape)
        and str(getattr(data, "dtype", "")) != "object"
    ):
        return tall_table(Passes(data, device, bar), read, doubted, **options)
    return whole_table(*read(data), device, doubted)


def _in_parts(matrix: Any) -> Chunked:
    step = _SPARSE_CELLS // max(matrix.shape[1], 1) + 1
    return Chunked(lambda: (matrix[at : at + step] for at in range(0, matrix.shape[0], step)))


def read_like(
    fitted: Table, data: TableLike, doubted: Doubt | None, redraw: Redraw | None = None
) -> Table:
    """Later data, read as a fit read its own."""
    coding = fitted.coding

    def read(rows: TableLike) -> tuple[Coding, Source]:
        source = coding.read(rows)
        if coding.weighting and source.weights is None and not isinstance(rows, Source):
            raise coding.weighting.absent("weights")
        return coding, replace(source, redraw=redraw)

    if not coding.may_have_gaps:
        return checked_table(coding.read(data), fitted.device, wide=True)
    roles = [
        role for role in (coding.weighting, coding.grouping and coding.grouping.per_row) if role
    ]
    if not coding.levels and not roles:  # then it may be tall, and other columns go
        data = _own_columns(coding, data)
    whole = any(role.column is None for role in roles)
    rows = MOST_HELD_CELLS // 4 // len(fitted.names)
    table = table_of_any_size(data, read, fitted.device, doubted, whole, rows=rows)
    return replace(table, shifts=fitted.shifts)


def _own_columns(coding: Coding, data: TableLike) -> TableLike:
    if isinstance(data, Chunked):
        return Chunked(lambda: (_own_columns(coding, part) for part in data))
    frame = None if isinstance(data, Source | Sharded) else as_frame(data)
    return data if frame is None else coding.own_columns(frame)


def values_of(table: Table, data: TableLike) -> Tensor:
    """Every row of later data, however few, as `Table.kept` has them."""
    source = table.coding.read(data)
    columns = source.columns(resolve_device(table.device, source))
    if columns.shape[1] > 0 and not source.may_have_gaps:
        checked_extremes(columns, source)
    return source.with_groups(columns)
