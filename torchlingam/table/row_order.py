"""Whether a table's rows depend on one another, in the order that the user gave them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.sparse import issparse
from torch import Tensor

from torchlingam.errors import DataError
from torchlingam.table.arrangement import find_keys, without_curves, without_levels
from torchlingam.table.chunked import Chunked
from torchlingam.table.convert import Source, TableLike, as_frame
from torchlingam.table.table import Table

# Neighbours are compared in so many runs of rows, spread over the table.
_RUN, _MOST_RUNS, _LEAST_RUNS, _RUN_CELLS = 64, 16, 4, 1 << 16
_LEAST_ROWS = 24
# A wave of any period is far from uncorrelated with itself at one of the first two lags.
_LAGS = (1, 2)
# In standard errors: chance passes the first once in a million columns. The second is of a
# statistic that a few large values cannot lift.
_LEAST_SCORE, _LEAST_ROBUST_SCORE = 4.75, 3.0
# Below this, two series' rows are worth over nine tenths of independent ones.
_LEAST_CORRELATION = 0.2
# A false edge needs a second such column, but once there is one, that needs less proof.
_SECOND_SCORE = 0.7
_MOST_ARRANGED_CELLS = 1 << 22
# Rows that recur far apart are sought in a few columns. The best of many lags must score more.
_RECURRING_COLUMNS, _RECURRING_ROWS, _LEAST_RECURRING_SCORE = 4, 8192, 6.5
_STRETCH_CELLS, _LEAST_STRETCH_ROWS, _MOST_STRETCH_ROWS = 1 << 20, 2000, 20_000


class DependentRows(NamedTuple):
    source: Source  # rows that show it
    names: list[str]  # of the columns that do
    period: int | None  # if rows recur so far apart


def dependent_rows(table: Table, data: TableLike) -> DependentRows | None:
    """`data` is what the table was read from."""
    if table.row_set.spread or len(table.names) < 2:
        return None
    found = _among(table.source, table)
    # A sample keeps its rows' order, and so their slow drift, but not their neighbours.
    if found is None and (stretch := _stretch(table, data)) is not None:
        return _among(stretch, table)
    return found


def period_of(table: Table, data: TableLike) -> int | None:
    """At which dependent rows recur, or 1 if they follow their neighbours."""
    return (found.period or 1) if (found := dependent_rows(table, data)) else None


def standardised_rows(source: Source, table: Table, rows: np.ndarray | slice) -> Tensor:
    """(rows, variables), where the user's are, with NaN for gaps."""
    values = source.values[rows]
    values = (
        values.double() if isinstance(values, Tensor) else torch.from_numpy(np.array(values, float))
    )
    return (values - table.mean.to(values.device)).div_(table.scale.to(values.device))


def without_means(values: Tensor, groups: Tensor) -> Tensor:
    """(rows, variables), with no gaps."""
    groups, counts = groups.unique(return_inverse=True, return_counts=True)[1:]
    sums = values.new_zeros(len(counts), values.shape[1]).index_add_(0, groups, values)
    return values - (sums / counts[:, None])[groups]


def _stretch(table: Table, data: TableLike) -> Source | None:
    """The first rows of a table of which only a sample is held."""
    held = len(table.source.values) + len(table.row_set.slips)
    if not isinstance(data, Chunked) and getattr(data, "shape", [0])[0] <= held:
        return None
    wanted = min(max(_STRETCH_CELLS // len(table.names), _LEAST_STRETCH_ROWS), _MOST_STRETCH_ROWS)
    if isinstance(data, Chunked) and table.draw is None and held < wanted:
        return None
    part = next(iter(data)) if isinstance(data, Chunked) else data
    frame, part = as_frame(part), part.tocsr() if issparse(part) else part
    try:
        return table.coding.read(part[:wanted] if frame is None else frame.iloc[:wanted])
    except DataError:  # a level that the sample lacks
        return None


def _among(source: Source, table: Table) -> DependentRows | None:
    count, variables = source.values.shape
    if count < _LEAST_ROWS:
        return None
    runs = _runs(count, variables)
    values = standardised_rows(source, table, runs.ravel()).nan_to_num_(0.0)
    if source.groups is not None:
        values = without_means(values, values.new_tensor(source.groups[runs.ravel()]))
    scores = _neighbour_scores(values.view(*runs.shape, -1), signed=False)
    found = _verdict(source, scores, source.values, list(range(variables)))
    return found and _given_arrangement(source, table, found)


def _runs(count: int, variables: int) -> np.ndarray:
    """The numbers of the rows that are compared, as (runs, rows)."""
    runs = min(max(_RUN_CELLS // (_RUN * variables), _LEAST_RUNS), _MOST_RUNS, -(-count // _RUN))
    length = min(_RUN, count // runs)
    return np.add.outer(np.linspace(0, count - length, runs).astype(int), np.arange(length))


def _verdict(
    source: Source, scores: Tensor, values: np.ndarray | Tensor, variables: list[int]
) -> DependentRows | None:
    heights = scores.cpu().numpy()
    strongest = [variables[at] for at in np.argsort(-heights[variables], kind="stable")]
    if len(strongest) < 2:
        return None
    if heights[strongest[0]] > 1 and heights[strongest[1]] > _SECOND_SCORE:
        showing = strongest[: max(2, (heights[variables] > 1).sum())]
        return DependentRows(source, [source.names[v] for v in showing], None)
    period = _period(values[:_RECURRING_ROWS, strongest[:_RECURRING_COLUMNS]])
    return None if period is None else DependentRows(source, [], period)


def _given_arrangement(source: Source, table: Table, found: DependentRows) -> DependentRows | None:
    """What is left of a dependence, given the columns that the rows were arranged by."""
    head = slice(max(_MOST_ARRANGED_CELLS // len(source.names), _LEAST_STRETCH_ROWS))
    raw = standardised_rows(source, table, head).cpu().numpy()
    groups = None if source.groups is None else source.groups[head]
    keys = find_keys(raw, source.levels, groups)
    if not (keys.levels or keys.smooth):
        return found
    factors = [*raw[:, keys.levels].T, *np.isnan(raw[:, keys.smooth]).T, groups]
    # By ranks, a key's far tail is no steeper than its middle.
    ranks = pd.DataFrame(raw).rank(pct=True).to_numpy() - 0.5
    values = np.nan_to_num(without_levels(ranks, [own for own in factors if own is not None]))
    runs = _runs(*raw.shape)
    left = without_curves(values[runs], np.nan_to_num(ranks[:, keys.smooth][runs]))
    scores = _neighbour_scores(torch.from_numpy(left), signed=True, by_runs=True)
    others = [v for v in range(raw.shape[1]) if v not in keys.levels + keys.smooth]
    # Rows that are sorted twice over recur by design.
    recurring = values if len(keys.smooth) + bool(keys.levels) < 2 else values[:0]
    return _verdict(source, scores, recurring, others)


def _neighbour_scores(runs: Tensor, signed: bool, by_runs: bool = False) -> Tensor:
    """For (runs, rows, variables); over 1 where a column follows its neighbours.

    Taking out a curve leaves neighbours a little opposed, so `signed` heeds only likeness.
    """
    runs = runs.float()
    runs = runs - runs.mean((0, 1))
    rows, spread = runs.shape[0] * runs.shape[1], runs.square().mean((0, 1)).sqrt_()
    runs = runs.div_(spread.clamp(min=1e-6)).clamp_(-3, 3)
    runs -= runs.mean((0, 1))
    total, best = runs.square().sum((0, 1)).clamp_(min=1e-6), torch.zeros_like(spread)
    least = max(_LEAST_CORRELATION, _LEAST_SCORE / rows**0.5)
    for lag in _LAGS:
        products = runs[:, lag:] * runs[:, :-lag]
        sums = products.sum((0, 1))
        sums = sums if signed else sums.abs_()
        robust = sums / products.square_().sum((0, 1)).sqrt_().clamp_(min=1e-6)
        if by_runs and len(runs) >= _LEAST_RUNS:
            # A sharp step in a key's effect shows in one run, so the likest is left out.
            sums = sums - (runs[:, lag:] * runs[:, :-lag]).sum(1).amax(0).clamp(min=0)
        best = best.maximum((sums / total / least).minimum(robust / _LEAST_ROBUST_SCORE))
    return best * (spread > 1e-6)


def _period(values: np.ndarray | Tensor) -> int | None:
    """A distance at which the rows' ups and downs recur, as when subjects return in waves."""
    if len(values) < _LEAST_ROWS:
        return None
    values = values.double() if isinstance(values, Tensor) else torch.tensor(values.astype(float))
    signs = values.T.diff().nan_to_num_(0.0).sign_().float()
    signs -= signs.mean(-1, keepdim=True)
    rows, gram = signs.shape[1], signs @ signs.T
    size = 1 << rows.bit_length()
    power = torch.view_as_real(torch.fft.rfft(signs, size)).square_().sum(0)
    sums = torch.fft.irfft(power[:, 0] + power[:, 1], size)[
        len(_LAGS) + 1 : min(size // 2, rows // 2 + 1) + 1
    ]
    # Where few rows change, the sums are counts of coincidences, with a longer tail.
    error = (gram.square().sum() / rows).sqrt() + len(signs)
    best, lag = sums.max(0)
    if best > _LEAST_RECURRING_SCORE * error and best > gram.trace() * _LEAST_CORRELATION / 2:
        return int(lag) + len(_LAGS) + 1
    return None
