"""The default's way through the gate, for a table of any size, in memory or not."""

from dataclasses import replace
from typing import Any

from torchlingam.table.chunked import Chunked
from torchlingam.table.coding import Coding
from torchlingam.table.convert import Source, TableLike, as_frame
from torchlingam.table.device import Device
from torchlingam.table.gate import Table, checked_table
from torchlingam.table.passes import Bar, Passes, no_bar
from torchlingam.table.screen import Doubt, screened
from torchlingam.table.sharded import Sharded, on_the_ranks_gpu, read_on_every_rank
from torchlingam.table.tall import MOST_HELD_CELLS, Reader, is_tall, tall_table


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
        rows = read_on_every_rank(data, device, lambda source: None)[1]
        with on_the_ranks_gpu(data.data, device):
            return tall_table(Passes(data.data, device, bar, rows), read, doubted, **options)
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
    coding, source = read(data)
    return screened(replace(checked_table(source, device, wide=True), learned=coding), doubted)


def read_like(fitted: Table, data: TableLike, doubted: Doubt | None) -> Table:
    """Later data, read as a fit read its own."""
    coding = fitted.coding

    def read(rows: TableLike) -> tuple[Coding, Source]:
        return coding, coding.read(rows)

    if not coding.may_have_gaps:
        return checked_table(coding.read(data), fitted.device, wide=True)
    if not coding.levels and coding.grouping is None:  # then it may be tall, and other columns go
        data = _own_columns(coding, data)
    whole = coding.grouping is not None and coding.grouping.column is None
    rows = MOST_HELD_CELLS // 4 // len(fitted.names)
    return table_of_any_size(data, read, fitted.device, doubted, whole, rows=rows)


def _own_columns(coding: Coding, data: TableLike) -> TableLike:
    if isinstance(data, Chunked):
        return Chunked(lambda: (_own_columns(coding, part) for part in data))
    frame = None if isinstance(data, Source | Sharded) else as_frame(data)
    return data if frame is None else coding.own_columns(frame)
