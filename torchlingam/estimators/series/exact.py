"""Errors for a series that follows exactly from others, and so has no noise."""

import numpy as np
import torch

from torchlingam.edges import Indices, lagged_name
from torchlingam.errors import DataError, listing
from torchlingam.estimators.series.dynamics import Dynamics
from torchlingam.ops.picked import picked
from torchlingam.regression.factor import mean_products
from torchlingam.regression.least_squares import centred_
from torchlingam.table.series import Series
from torchlingam.table.windows import Windows

# Of a series' spread. A Gram matrix has no digits for an error below this.
_LEAST_ERROR = 1e-6
# Past this, a second Gram matrix would cost as much as the fit.
_MOST_CHECKED_COLUMNS = 256


def check_no_identity(series: Series, ends: Indices, lags: int) -> None:
    """Such as a running total. Once trends and cycles are removed it no longer holds exactly."""
    names = series.variables.names
    width = len(names) * (lags + 1)
    if width > _MOST_CHECKED_COLUMNS or len(ends) < 2 * width:
        return
    rows = torch.from_numpy(ends).to(series.columns.device)
    every = torch.arange(len(names), device=rows.device)
    columns = torch.cat([picked(series.columns, every, rows - lag) for lag in range(lags, -1, -1)])
    gram = mean_products(centred_(columns, None)).cpu()
    gram /= gram.diagonal().sqrt().outer(gram.diagonal().sqrt())
    lower, failed = torch.linalg.cholesky_ex(gram)
    shares = lower.diagonal()[: int(failed) - 1 if failed else width]
    first = next(iter((shares < _LEAST_ERROR).nonzero()[:, 0].tolist()), len(shares))
    if len(names) <= first < width:
        weights = torch.linalg.solve(gram[:first, :first], gram[:first, first])
        step, variable = divmod(first, len(names))
        terms = (divmod(at, len(names)) for at in (weights.abs() > 1e-4).nonzero()[:, 0].tolist())
        raise _exact(names[variable], [lagged_name(names[v], step - block) for block, v in terms])


def _exact(name: str, causes: list[str]) -> DataError:
    return DataError(
        f"Column {name!r} follows exactly from {listing(causes)}, so it has no error of its own. "
        "Drop it."
    )


def check_errors(
    errors: torch.Tensor, windows: Windows, dynamics: Dynamics, names: list[str]
) -> None:
    shares = errors.std(-1).cpu().numpy() / windows.scale[: len(names)]
    if len(exact := np.flatnonzero(~(shares > _LEAST_ERROR))):
        edges = dynamics.edges[dynamics.edges.effect == exact[0]]
        causes = [lagged_name(names[v], k) for v, k in zip(edges.cause, edges.lag, strict=True)]
        raise _exact(names[exact[0]], causes)
