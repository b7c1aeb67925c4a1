"""Which outliers are slips: cells that break their equation, and that nothing else bears out.

A real extreme shows in other columns too, as a storm does in the damage. Or it befalls some rows
more often than others, as a hospital bill does the untreated. Such rows stay.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchlingam.edges import Indices
from torchlingam.errors import DataError
from torchlingam.independence.two_samples import difference_p
from torchlingam.ops.native import allocate, taken
from torchlingam.ops.picked import picked
from torchlingam.ops.products import row_squares
from torchlingam.regression.factor import Factored, factored
from torchlingam.rows import Rows, Slip
from torchlingam.table.convert import Source
from torchlingam.table.gate import checked_table
from torchlingam.table.outliers import (
    column_tails,
    outlying_cells,
    outlying_leverages,
    whitening_of,
)
from torchlingam.table.table import Table

# Whether a slip is to be set aside.
Doubt = Callable[[Slip], bool]

# One outlier can hide another, so each kind is sought up to three times.
_PASSES = 6
# A cell is far out if it lies this many times further from the mean than any ordinary one.
_FAR = 1.5
# The chance that slips in random rows are taken for real, and kept.
_LEVEL = 0.01
_LEAST_KEPT_SPREAD = 1e-4


def any_slip(slip: Slip) -> bool:
    return True


def far_slip(slip: Slip) -> bool:
    """A row can only be off a line that the other rows follow, so with curves these alone go."""
    return slip.far


class Blame(NamedTuple):
    """For each row."""

    variable: Tensor  # whose cell is most out of keeping with the others
    alone: Tensor  # whether the row is ordinary without that cell
    far: Tensor  # (variables, rows)

    def is_slip(self, slipping: Tensor) -> Tensor:
        """A far cell of a column that has slips bears nothing out."""
        only_slips = (self.far.sum(0) > 1) & ~(self.far & ~slipping[:, None]).any(0)
        return slipping[self.variable] & (self.alone | only_slips)

    def slipping(self, related: Callable[[Tensor, int], bool]) -> Tensor:
        """A mask of the variables whose outliers are slips, for rows that all hold an outlier.

        `related(rows, variable)` tells whether those rows differ from the rest in other columns.
        """
        mask = self.alone.new_zeros(len(self.far))
        for variable in self.variable.unique().tolist():
            own = self.variable == variable
            mostly_alone = 2 * self.alone[own].sum() > own.sum()
            mask[variable] = bool(mostly_alone) and not related(own, variable)
        return mask


class Ordinary(NamedTuple):
    """The rows that hold no outlier, in standard units."""

    reach: Tensor  # each variable's largest magnitude
    whitening: Tensor | None  # None if they are too few to show how the variables go together
    limit: float  # their greatest squared Mahalanobis distance

    def blame(self, columns: Tensor) -> Blame:
        """For (variables, rows) in the same units, with NaN for gaps."""
        complete, columns = ~columns.isnan().any(0), columns.nan_to_num(0)
        ratios = columns.abs() / self.reach[:, None]
        variable, far = ratios.argmax(0), ratios > _FAR
        alone = far.sum(0) == 1
        if self.whitening is None:
            return Blame(variable, alone, far)
        whitening = self.whitening.double()
        precision = whitening.square().sum(0)[:, None]
        pulls = whitening.T @ (whitening @ columns)
        blamed = (pulls.square() / precision).argmax(0)[None]
        mended = columns.scatter_add(0, blamed, -(pulls / precision).gather(0, blamed))
        lone = ((whitening @ mended).square().sum(0) <= self.limit) & (far.sum(0) <= 1)
        return Blame(blamed[0].where(complete, variable), lone.where(complete, alone), far)


def rows_differ(source: Source, marked: np.ndarray, variable: int) -> bool:
    """Whether the `marked` rows differ from the rest in their group, or in another column."""
    others = [
        (source.column(other), other in source.levels)
        for other in range(len(source.names))
        if other != variable
    ] + ([] if source.groups is None else [(source.groups.astype(float), True)])
    return any(
        difference_p(column, discrete, marked) < _LEVEL / len(others) for column, discrete in others
    )


def screened(table: Table, doubted: Doubt | None) -> Table:
    """A table that is held whole, less the rows of the slips that are `doubted`."""
    if doubted is None or (found := _outliers(table)) is None:
        return table
    chosen = np.array([doubted(slip) for slip in found.slips], bool)
    try:
        kept = _without(table, found.rows[chosen], list(itertools.compress(found.slips, chosen)))
    except DataError:  # those rows alone tell two columns apart
        kept = table
    return replace(kept, bounds=found.bounds)


class _Outliers(NamedTuple):
    rows: np.ndarray
    slips: list[Slip]
    bounds: dict[int, tuple[float, float]]  # the ordinary range of the columns that have real ones


def _outliers(table: Table) -> _Outliers | None:
    source, columns = table.source, (as_held := table.columns[:, : table.rows])
    numeric = [v for v in range(len(columns)) if v not in source.levels]
    if not numeric:
        return None
    if table.gaps is not None:
        columns = columns.masked_fill(table.gaps.missing, torch.nan)
    factor: Factored | None = table.factored
    ordinary = columns.new_ones(table.rows, dtype=torch.bool)
    if table.gaps is not None or source.levels:
        columns, factor = _standardised(taken(columns, np.array(numeric)), ordinary)
    rest, far = columns, ~ordinary
    for _ in range(_PASSES):
        filled = rest if table.gaps is None else rest.nan_to_num(0)
        found = outlying_cells(filled, table.tails if filled is as_held else column_tails(filled))
        if found.any():
            far[ordinary] |= found
        elif factor is not None:
            found = outlying_leverages(rest, factor)
        if not 0 < found.sum() < len(found) - table.rows / 2:
            break
        ordinary[ordinary.clone()] = ~found
        if _rows(columns, ordinary).nan_to_num(0).std(-1).min() < _LEAST_KEPT_SPREAD:
            columns = source.columns(columns.device)[numeric]
        columns, factor = _standardised(columns, ordinary)
        rest = _rows(columns, ordinary)
    if rest is columns:
        return None

    whitening = None if factor is None else whitening_of(factor)
    limit = 0.0 if whitening is None else row_squares(rest, whitening).nan_to_num(0).max()
    reach = rest.nan_to_num(0).abs().amax(-1)
    blame = Ordinary(reach, whitening, float(limit)).blame(columns[:, ~ordinary])
    suspects = (~ordinary).nonzero()[:, 0].cpu().numpy()

    def related(own: Tensor, variable: int) -> bool:
        marked = np.isin(np.arange(table.rows), suspects[own.cpu().numpy()])
        # Outliers that are all of a column's variation are its data.
        return not reach[variable] > 0 or rows_differ(source, marked, numeric[variable])

    slips = blame.is_slip(blame.slipping(related))
    rows, variables = (
        suspects[slips.cpu().numpy()],
        np.array(numeric)[blame.variable[slips].tolist()],
    )
    labels, far = pd.Index(source.row_labels)[rows], far[~ordinary]
    values = np.ravel(source.values[rows, variables].tolist())
    bounds: dict[int, tuple[float, float]] = {}
    for variable in blame.variable[
        blame.alone & far & ~slips & (reach > 0)[blame.variable]
    ].tolist():
        if numeric[variable] not in bounds:
            usual = np.delete(source.column(numeric[variable]), suspects)
            bounds[numeric[variable]] = float(np.nanmin(usual)), float(np.nanmax(usual))
    cells = map(Slip, labels, variables.tolist(), values.tolist(), far[slips].tolist())
    return _Outliers(rows, list(cells), bounds)


def _rows(columns: Tensor, mask: Tensor) -> Tensor:
    """A copy."""
    return picked(columns, torch.arange(len(columns), device=mask.device), mask.nonzero()[:, 0])


def _standardised(columns: Tensor, ordinary: Tensor) -> tuple[Tensor, Factored | None]:
    """By the `ordinary` rows; and the factor of the complete ones, if they are enough."""
    rest, complete = _rows(columns, ordinary), ordinary & ~columns.sum(0).isnan()
    counts = rest.shape[1] - rest[:, ~complete[ordinary]].isnan().sum(-1, keepdim=True)
    mean = rest.nansum(-1, keepdim=True) / counts
    norm = torch.linalg.vector_norm(rest.sub_(mean).nan_to_num_(0), dim=-1, keepdim=True)
    out = allocate(columns.shape, columns.dtype, columns.device)
    columns = torch.sub(columns, mean, out=out).div_((norm / counts.to(norm).sqrt()).clamp(1e-150))
    if complete.sum() < max(2 * len(columns), rest.shape[1] / 4):
        return columns, None
    found = factored(_rows(columns, complete)[None])
    found = Factored._make(part if part is None else part[0] for part in found)
    return columns, found if found.factor.diagonal().abs().min() > 0 else None


def _without(table: Table, rows: Indices, slips: list[Slip]) -> Table:
    """Less the `rows` that hold these slips."""
    if len(rows) == 0:
        return table
    kept = np.delete(np.arange(table.rows), rows)
    # Beside a far enough cell, standardising has left the others too few digits.
    precise = table.columns.is_cpu or table.columns[:, kept].std(-1).min() > _LEAST_KEPT_SPREAD
    source = (table.source_on_device() if precise else table.source).take(kept)
    positions = kept if table.row_set.positions is None else table.row_set.positions[kept]
    return replace(
        checked_table(source, table.columns.device, wide=True),
        device=table.device,
        row_set=Rows(len(kept), positions, slips),
        unscreened=table,
        learned=table.learned,
        population=table.population,
        notes=table.notes,
    )


def winsorised(table: Table) -> Table:
    """For a search, whose least squares would follow a few real outliers and miss the rest."""
    if not table.bounds:
        return table
    device, population = table.columns.device, table.population

    def clipped(source: Source) -> Source:
        values = source.columns(device)
        for variable, (low, high) in table.bounds.items():
            values[variable].clamp_(low, high)
        return replace(source, values=values.T)

    held = checked_table(clipped(table.source), device, wide=True)
    if population is None:
        return held
    parts = population.parts
    return replace(held, population=population._replace(parts=lambda: map(clipped, parts())))
