"""Warnings that the data lie outside the model."""

import math
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import FrameType

import numpy as np
from torch import Tensor

from torchlingam.errors import AssumptionWarning, listing
from torchlingam.ops.contrasts import GAUSSIAN_ENTROPY
from torchlingam.table.categories import levels_of_numbers
from torchlingam.table.missing_codes import irregular_columns, missing_codes
from torchlingam.table.outliers import LEAST_CLUSTER
from torchlingam.table.table import Table

_PACKAGE = str(Path(__file__).parents[1] / "_")[:-1]

_GAUSSIAN_LEVEL = 0.05

# warnings.catch_warnings would silence every other thread too.
_SILENT = ContextVar("silent", default=False)


@contextmanager
def silenced() -> Iterator[None]:
    token = _SILENT.set(True)
    try:
        yield
    finally:
        _SILENT.reset(token)


def warn(message: str, category: type[Warning] = AssumptionWarning) -> None:
    """Warn at the user's own line, however deep in the library the check ran."""
    if _SILENT.get():
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_of_columns(table: Table) -> None:
    if _SILENT.get():
        return
    if not table.source.may_have_gaps and len(table.source.values) > 0:
        _warn_of_values(table)
    if not table.source.levels:
        _warn_of_outliers(table)


def _warn_of_values(table: Table) -> None:
    source, discrete = table.source, []
    ends = (table.mean + table.scale * end for end in (table.low, table.high))
    for variable in irregular_columns(source.values, *ends):
        values = source.column(variable)
        if levels_of_numbers(values) is not None:
            discrete.append(source.names[variable])
        repeated = missing_codes(values).values
        if np.isin(values, repeated).sum() >= LEAST_CLUSTER:
            warn(
                f"Column {source.names[variable]!r} holds {repeated[0]:g} in "
                f"{(values == repeated[0]).sum():,} rows, which looks like a stand-in for a gap. "
                "It can change the graph. AutoLiNGAM treats such cells as gaps."
            )
    if discrete:
        warn(
            f"Only a few values occur in {listing(discrete)}. This model is for continuous "
            "variables, and often finds edges at a discrete one reversed. Use AutoLiNGAM."
        )


def _warn_of_outliers(table: Table) -> None:
    columns, source, tails = table.columns, table.source, table.tails
    if (
        tails is None
        or len(flagged := ((tails.outliers > 0) | tails.no_variance).nonzero()[:, 0]) == 0
    ):
        return
    worst = flagged[tails.largest[flagged, 0].argmax()]
    variable = int(tails.variables[worst])
    # With gaps, `columns` holds several completed copies.
    cell = source.cell(variable, int(columns[variable].abs().argmax()) % len(source.values))
    also = [source.names[i] for i in tails.variables[flagged].tolist() if i != variable]
    warn(
        f"The value in {cell} is {float(tails.largest[worst, 0]):.0f} standard deviations out, "
        + (
            "far from the rest of its column"
            if tails.outliers[worst]
            else "in an extremely heavy tail"
        )
        + (f"; so are values in {listing(also)}" if also else "")
        + ". One outlier can reverse edges: check it, and correct or drop it if it is wrong."
    )


def warn_of_gaussian_residuals(entropies: Tensor, rows: int, names: Sequence[str]) -> None:
    """Warn if the order has nothing to go on for two or more of these residuals.

    For a Gaussian sample, 2 * rows * negentropy is chi-squared with two degrees of freedom.
    """
    log_p = -rows * (GAUSSIAN_ENTROPY - entropies)
    gaussian = (log_p > math.log(_GAUSSIAN_LEVEL)).nonzero()[:, 0].tolist()
    if len(gaussian) >= 2:
        warn(
            f"The residuals of {listing([names[i] for i in gaussian])} look Gaussian in these "
            f"{rows:,} rows. The direction of an edge between two such variables is not identified."
        )
