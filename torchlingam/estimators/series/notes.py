"""What a fit of series tells the user that it did."""

from collections.abc import Sequence

import numpy as np
import torch

from torchlingam.edges import Kind
from torchlingam.errors import listing
from torchlingam.estimators.default.hidden import told_of_factors
from torchlingam.estimators.series.dynamics import Dynamics
from torchlingam.search.cycles import harmonics, trend_and_season
from torchlingam.table.series import Series
from torchlingam.table.windows import LEAST_WINDOWS, Windows, own_trends

_NOTABLE_TREND = 0.1


def told_of_series(
    series: Series, windows: Windows, dynamics: Dynamics, asked: Sequence[float], most_lags: int
) -> list[str]:
    """`asked` are the periods that the user gave."""
    count, edges = int(series.number[-1]) + 1, dynamics.edges
    whose = "each series'" if own_trends(series) else f"the {count:,} short series' common"
    trending = _trending(series)
    held = f", which held over a tenth of the variance of {listing(trending)}" if trending else ""
    notes = [f"Removed {whose} mean and a straight line{held}."]
    stated = len(harmonics(asked))
    if stated:
        notes.append(f"Removed a pattern that repeats every {_steps(asked)}, as asked.")
    if periods := [1 / frequency for frequency in dynamics.frequencies[stated:]]:
        notes.append(f"Found and removed a cycle of {_steps(periods)}.")
    if len(windows.ends) < len(series.step) - count * dynamics.lags and not dynamics.moving:
        notes.append(
            f"Used the {len(windows.ends):,} of {len(series.step):,} rows that have "
            "no gap or hole within their lags."
        )
    notes += told_of_factors(dynamics.factors, series.variables.names)
    longest = edges.lag[edges.lag <= dynamics.lags].max(initial=0)
    notes.append(f"The longest lag with an edge is {longest}, of {most_lags} allowed.")
    if undecided := int((edges.kind == Kind.UNDECIDED).sum()):
        notes.append(f"The data do not decide the direction of {undecided:,} edges at lag 0.")
    return notes


def _trending(series: Series) -> list[str]:
    """In the longest series."""
    rows = np.flatnonzero(series.complete & (series.number == np.bincount(series.number).argmax()))
    if len(rows) < LEAST_WINDOWS:
        return []
    columns = series.columns[:, torch.from_numpy(rows).to(series.columns.device)]
    columns -= columns.mean(-1, keepdim=True)
    line = (
        (columns @ columns.new_tensor(trend_and_season(series.step[rows], ())).T).square().sum(-1)
    )
    notable = line > _NOTABLE_TREND * columns.square_().sum(-1)
    return [series.source.names[variable] for variable in notable.nonzero()[:, 0].tolist()]


def _steps(periods: Sequence[float]) -> str:
    return listing([f"{period:.4g}" for period in periods]).replace("'", "") + " steps"
