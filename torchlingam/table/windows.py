"""Series as a table of windows, each a row with the rows before it, less trends and cycles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from torchlingam.edges import Indices
from torchlingam.errors import DataError, listing
from torchlingam.search.cycles import find_cycles, without_trend_and_season_
from torchlingam.table.device import check_memory
from torchlingam.table.series import Series

LEAST_WINDOWS = 12
# A series' own mean and line bias the weight of its last value by about 3 / rows. So shorter series
# share theirs.
_LEAST_OWN_ROWS = 30
_SEARCHED_SERIES = 3
_LEAST_THINNED = 1000
# Of a column's spread. Less than this is what rounding leaves of an exact trend or cycle.
_LEAST_LEFT = 1e-7


@dataclass(frozen=True)
class Windows:
    columns: Tensor  # (blocks * variables, windows), standardised; block k is k steps earlier
    scale: np.ndarray  # of each, in the user's units
    mean: np.ndarray
    ends: Indices  # the series' row at which each window ends
    variables: int
    freedom: int  # the windows, less what the trends and cycles took

    def take(self, windows: Indices) -> "Windows":
        columns = self.columns[:, torch.from_numpy(windows).to(self.columns.device)]
        columns -= (shift := columns.mean(-1, keepdim=True))
        spread = _spread(columns)
        if not spread.min() > _LEAST_LEFT:
            raise DataError("A series is constant in this resample.")
        return replace(
            self,
            columns=columns.div_(spread[:, None]),
            scale=self.scale * spread.cpu().numpy(),
            mean=self.mean + self.scale * shift[:, 0].cpu().numpy(),
            ends=self.ends[windows],
            freedom=self.freedom * len(windows) // len(self.ends),
        )

    def thinned(self, cells: int) -> "Windows":
        """About so many cells, from all along the series, and in the same units."""
        step = -(-len(self.ends) // max(cells // len(self.columns), _LEAST_THINNED))
        return replace(self, columns=self.columns[:, ::step].contiguous(), ends=self.ends[::step])

    def in_units(self, rows: slice = slice(None)) -> Tensor:
        return self.columns[rows] * self.columns.new_tensor(self.scale[rows])[:, None]


def checked_ends(series: Series, lags: int, least: int = LEAST_WINDOWS) -> Indices:
    if len(ends := series.ends(lags)) < least:
        rows = len(series.step)
        lost = ", with their gaps, holes and ends," * (len(ends) < rows - lags)
        raise DataError(
            f"Too few rows for {lags} lag{'s' * (lags != 1)}: {rows:,} rows{lost} give "
            f"{len(ends):,} stretches of {lags + 1} steps, and a fit needs {least:,}."
        )
    return ends


def own_trends(series: Series) -> bool:
    """Whether each series has a mean, a line and phases of its own."""
    lengths = np.bincount(series.number)
    return len(lengths) == 1 or bool(np.median(lengths) >= _LEAST_OWN_ROWS)


def cycles_of(series: Series, stated: Sequence[float]) -> list[float]:
    """Frequencies, in turns a step."""
    ends, found = series.ends(1), list(stated)
    counts = np.bincount(series.number[ends])
    for number in np.argsort(-counts, kind="stable")[: min(_SEARCHED_SERIES, (counts > 0).sum())]:
        own = ends[series.number[ends] == number]
        now, last = _shifted(series.columns, own, range(2)).chunk(2)
        found = find_cycles(now, last, series.step[own], found)
    return found


def windows_of(
    series: Series,
    lags: int,
    frequencies: Sequence[float],
    errors: tuple[Tensor, int] | None = None,
) -> Windows:
    """`errors` are a further (variables, rows), and how many of its earlier steps follow."""
    ends, variables = checked_ends(series, lags), len(series.columns)
    size = variables * (1 + lags + (0 if errors is None else errors[1]))
    need = 8 * size * (3 * len(ends) + 2 * size)
    check_memory(need, series.columns.device, f"{variables:,} series with {lags} lags")
    if errors is not None:
        known = replace(series, complete=~errors[0][0].isnan().cpu().numpy())
        ends = np.intersect1d(ends, checked_ends(known, errors[1]))
    columns = _shifted(series.columns, ends, range(lags + 1))
    if errors is not None and errors[1]:
        columns = torch.cat([columns, _shifted(errors[0], ends, range(1, errors[1] + 1))])
    columns -= (mean := columns.mean(-1, keepdim=True))
    before = _spread(columns)
    # A level with a trend taken off would be no level.
    discrete = [lag * variables + v for lag in range(lags + 1) for v in series.source.levels]
    levels = columns[discrete]
    cuts = np.flatnonzero(np.diff(series.number[ends]) * own_trends(series)) + 1
    for start, end in zip([0, *cuts], [*cuts, len(ends)], strict=True):
        without_trend_and_season_(columns[:, start:end], series.step[ends[start:end]], frequencies)
    columns[discrete] = levels
    spread = _spread(columns)
    if len(flat := (spread <= _LEAST_LEFT * before).nonzero()[:, 0].cpu().numpy()):
        names = [series.source.names[v] for v in np.unique(flat % variables)]
        raise DataError(
            f"Nothing is left of {listing(names)} but a level, a trend or a cycle. Drop it, or "
            "name it with time= (--time) or subject= (--subject) if it is one of those."
        )
    freedom = len(ends) - (len(cuts) + 1) * (2 + 2 * len(frequencies))
    if freedom < LEAST_WINDOWS // 2:
        raise DataError(f"Too few rows: trends and cycles take nearly all {len(ends):,}.")
    units = spread.cpu().numpy(), mean[:, 0].cpu().numpy()
    return Windows(columns.div_(spread[:, None]), *units, ends, variables, freedom)


def _shifted(columns: Tensor, ends: Indices, lags: range) -> Tensor:
    if ends[-1] - ends[0] == len(ends) - 1:
        return torch.cat([columns[:, ends[0] - lag : ends[-1] + 1 - lag] for lag in lags])
    places = torch.from_numpy(ends).to(columns.device)
    return torch.cat([columns[:, places - lag] for lag in lags])


def _spread(columns: Tensor) -> Tensor:
    spread: Tensor = torch.linalg.vector_norm(columns, dim=-1) / columns.shape[1] ** 0.5
    return spread
