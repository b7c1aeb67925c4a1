"""The input gate: every estimator's data pass through `read_table`."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from torchlingam.errors import DataError, listing
from torchlingam.ops.shard import Shard
from torchlingam.regression.factor import standardise_, triangular_factor
from torchlingam.table.assumptions import warn_of_columns
from torchlingam.table.collinearity import check_no_copies, check_not_collinear
from torchlingam.table.convert import Source, TableLike, read_source
from torchlingam.table.device import Device, check_memory, resolve_device
from torchlingam.table.rounding import check_no_rounded_copies

MIN_ROWS = 6

# The standardised table, and an ordering's float64 and float32 working copies.
_BYTES_PER_CELL = 8 + 8 + 4
_BYTES_PER_PAIR = 8 * 8


@dataclass(frozen=True)
class Table:
    """Checked data, in float64 on the device of the fit."""

    columns: Tensor  # (variables, rows), with zero mean and unit variance
    factor: Tensor  # see torchlingam.regression.factor
    mean: Tensor
    scale: Tensor
    source: Source
    shard: Shard | None = None  # if set, `columns` has only this process's rows

    @property
    def names(self) -> list[str]:
        return self.source.names

    @property
    def labels(self) -> Sequence[Hashable]:
        return self.source.labels or self.source.names

    @property
    def rows(self) -> int:
        return self.columns.shape[1] if self.shard is None else self.shard.rows

    @property
    def wide(self) -> bool:
        """Whether the rows are too few for least squares on all the variables."""
        return self.rows < len(self.columns) + 2


def read_table(data: TableLike, device: Device = None, wide: bool = False) -> Table:
    """Check and standardise a table, which is left unchanged. `wide` allows any number of columns.

    Raises `DataError` for data that cannot be fitted, and `MemoryError` for too many. Warns with
    `AssumptionWarning` of binary columns and wild cells.
    """
    source = read_source(data)
    rows, variables = source.values.shape
    check_rows(rows, variables, wide)
    device = resolve_device(device, source)
    check_room(rows, variables, device)

    columns = source.columns(device)
    low, high = checked_extremes(columns, source)
    check_not_constant(low, high, source)
    mean, scale = standardise_(columns, low, high)
    table = Table(columns, triangular_factor(columns[None])[0], mean, scale, source)
    if table.wide:
        check_no_copies(columns, mean / scale, source.epsilon, source.names)
    else:
        check_not_collinear(table.factor, mean / scale, source.epsilon, source.names, rows)
    check_no_rounded_copies(table.factor, source)
    warn_of_columns(columns, (low - mean) / scale, (high - mean) / scale, source)
    return table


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
            "Drop those rows, or fill them in."
        )
    return low, high


def check_rows(rows: int, variables: int, wide: bool = False) -> None:
    if rows < MIN_ROWS:
        needed = MIN_ROWS if wide else max(MIN_ROWS, variables + 2)
        raise DataError(f"Too few rows: there are {rows}, and a fit needs at least {needed}.")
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
        raise DataError(
            f"Column {listing(names)} is constant, so it has no cause or effect. Drop it."
            if len(names) == 1
            else f"Columns {listing(names)} are constant, so they have no causes. Drop them."
        )
