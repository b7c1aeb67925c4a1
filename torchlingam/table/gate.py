"""The input gate: every estimator's data pass through `read_table`."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from torchlingam.errors import DataError, listing
from torchlingam.regression.factor import inverse, standardise_, triangular_factor
from torchlingam.table.assumptions import warn_of_binary_columns, warn_of_wild_cells
from torchlingam.table.convert import Source, TableLike, read_source
from torchlingam.table.device import Device, check_memory, resolve_device

MIN_ROWS = 6

# Covers our own arithmetic, and numbers that a spreadsheet has saved to 15 digits.
_LEAST_EPSILON = 32 * torch.finfo(torch.float64).eps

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

    @property
    def names(self) -> list[str]:
        return self.source.names

    @property
    def rows(self) -> int:
        return self.columns.shape[1]


def read_table(data: TableLike, device: Device = None) -> Table:
    """Check and standardise a table, which is left unchanged.

    Raises `DataError` for data that cannot be fitted, and `MemoryError` for too many. Warns with
    `AssumptionWarning` of binary columns and wild cells.
    """
    source = read_source(data)
    rows, variables = source.values.shape
    _check_rows(rows, variables)
    device = resolve_device(device, source)
    need = _BYTES_PER_CELL * rows * variables + _BYTES_PER_PAIR * variables**2
    check_memory(need, device, f"A fit on {rows:,} rows by {variables:,} variables")

    columns = source.columns(device)
    low, high = checked_extremes(columns, source)
    _check_not_constant(low, high, source)
    mean, scale = standardise_(columns, low, high)
    table = Table(columns, triangular_factor(columns[None])[0], mean, scale, source)
    _check_not_collinear(table)

    low, high = (low - mean) / scale, (high - mean) / scale
    warn_of_binary_columns(columns, low, high, source)
    warn_of_wild_cells(columns, high.maximum(-low), source)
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


def _check_rows(rows: int, variables: int) -> None:
    if rows < MIN_ROWS:
        needed = max(MIN_ROWS, variables + 2)
        raise DataError(f"Too few rows: there are {rows}, and a fit needs at least {needed}.")
    if rows < variables + 2:
        raise DataError(
            f"Too few rows: there are {rows}, and {variables} variables need at least "
            f"{variables + 2}. Use fewer variables, or HighDimDirectLiNGAM. "
            "If each row is a variable, transpose the table."
        )


def _check_not_constant(low: Tensor, high: Tensor, source: Source) -> None:
    constant = (high / 2 <= low / 2).nonzero()[:, 0].tolist()
    if names := [source.names[variable] for variable in constant]:
        raise DataError(
            f"Column {listing(names)} is constant, so it has no cause or effect. Drop it."
            if len(names) == 1
            else f"Columns {listing(names)} are constant, so they have no causes. Drop them."
        )


def _check_not_collinear(table: Table) -> None:
    """Refuse a column whose residual on the earlier ones is no more than their rounding error.

    A fixed limit on the condition number would refuse deep graphs, whose real noise can be 1e-12
    of a variable.
    """
    epsilon = table.mean.new_tensor(table.source.epsilon).clamp(min=_LEAST_EPSILON)
    rounding = epsilon * torch.hypot(table.mean / table.scale, table.mean.new_ones(()))
    factor = table.factor.clone()
    factor.diagonal().masked_fill_(factor.diagonal() == 0, _LEAST_EPSILON**2)
    errors = (inverse(factor) * rounding).tril().abs()
    if (distinct := torch.linalg.vector_norm(errors, dim=-1) < 1).all():
        return
    last = int((~distinct).nonzero()[0])
    # A column takes part if its weight is well clear of what sampling noise would give it.
    shares = errors[last, :last] / rounding[:last] * factor[last, last].abs()
    floor = max(1e-6, 30 * float(factor[last, last].abs()) / math.sqrt(table.rows))
    others = [table.names[index] for index in (shares > floor).nonzero()[:, 0].tolist()]
    name = table.names[last]
    if rounding[last] >= 1 or not others:
        raise DataError(f"Column {name!r} is constant but for rounding error. Drop it.")
    if len(others) == 1:
        raise DataError(
            f"Column {name!r} copies {others[0]!r}, up to units and rounding. Drop one of them."
        )
    raise DataError(
        f"Column {name!r} is an exact combination of {listing(others)}, up to rounding. "
        "Drop one of them."
    )
