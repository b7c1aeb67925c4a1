"""Whether a table's rows depend on one another, in the order that the user gave them.

Sorting independent rows by a column makes other columns follow their neighbours too, but only
through that column. So any column that the rows are sorted by is taken out first.
"""

import itertools
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchlingam.errors import DataError
from torchlingam.table.chunked import Chunked
from torchlingam.table.convert import Source, TableLike, as_frame
from torchlingam.table.gate import Table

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
_MOST_KEYS, _KEY_DEGREE = 3, 3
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
    held = len(table.source.values) + len(table.row_set.excluded)
    if not isinstance(data, Chunked) and getattr(data, "shape", [0])[0] <= held:
        return None
    wanted = min(max(_STRETCH_CELLS // len(table.names), _LEAST_STRETCH_ROWS), _MOST_STRETCH_ROWS)
    if isinstance(data, Chunked) and table.draw is None and held < wanted:
        return None
    part = next(iter(data)) if isinstance(data, Chunked) else data
    frame = as_frame(part)
    try:
        return table.coding.read(part[:wanted] if frame is None else frame.iloc[:wanted])
    except DataError:  # a level that the sample lacks
        return None


def _among(source: Source, table: Table) -> DependentRows | None:
    count, variables = source.values.shape
    if count < _LEAST_ROWS:
        return None
    runs = min(max(_RUN_CELLS // (_RUN * variables), _LEAST_RUNS), _MOST_RUNS, -(-count // _RUN))
    length = min(_RUN, count // runs)
    rows = np.add.outer(np.linspace(0, count - length, runs).astype(int), np.arange(length)).ravel()
    raw = standardised_rows(source, table, rows)
    groups = None if source.groups is None else raw.new_tensor(source.groups[rows])
    values = raw.nan_to_num(0.0)
    values = values if groups is None else without_means(values, groups)
    scores = _neighbour_scores(values.view(runs, length, -1), signed=False)
    keys = _keys(raw, groups, list(source.levels)) if scores.max() > 1 else []
    if keys:
        scores = _neighbour_scores(_given_keys(values, raw, keys, source, runs), signed=True)
    heights = scores.cpu().numpy()
    strongest = np.argsort(-heights, kind="stable")
    if heights[strongest[0]] > 1 and heights[strongest[1]] > _SECOND_SCORE:
        showing = strongest[: max(2, (heights > 1).sum())]
        return DependentRows(source, [source.names[v] for v in showing], None)
    columns = [v for v in strongest[: _RECURRING_COLUMNS + 1].tolist() if v not in keys]
    # Rows that are sorted twice over recur by design.
    period = _period(source, columns[:_RECURRING_COLUMNS]) if len(keys) < 2 else None
    return None if period is None else DependentRows(source, [], period)


def _neighbour_scores(runs: Tensor, signed: bool) -> Tensor:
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
        best = best.maximum((sums / total / least).minimum(robust / _LEAST_ROBUST_SCORE))
    return best * (spread > 1e-6)


def _keys(raw: Tensor, groups: Tensor | None, discrete: list[int]) -> list[int]:
    """The columns that the rows are sorted by, each within the ties of those before."""
    changes, keys = raw.diff(dim=0).nan_to_num_(0.0), list[int]()
    free = torch.ones_like(changes[:, 0], dtype=torch.bool)
    while len(keys) < _MOST_KEYS and free.sum() >= len(free) / 3:
        rises, falls = (changes[free] > 0).sum(0), (changes[free] < 0).sum(0)
        steps = (rises + falls) * (rises.minimum(falls) == 0)
        for variable in discrete:  # levels have no order, so it is enough that none returns
            if _in_one_run_each(raw[:, variable], free):
                steps[variable] = rises[variable] + falls[variable]
        if steps.max() > 0:
            keys.append(int(steps.argmax()))
            free &= changes[:, keys[-1]] == 0
        elif groups is not None:
            free, groups = free & (groups.diff() == 0), None
        else:
            break
    return keys


def _in_one_run_each(column: Tensor, free: Tensor) -> bool:
    stretch = torch.nn.functional.pad((~free).cumsum(0), (1, 0))
    level = column.nan_to_num(np.inf).unique(return_inverse=True)[1]
    cells = (stretch * len(column) + level)[~column.isnan()]
    return int(cells.diff().count_nonzero()) < len(cells.unique())


def _given_keys(values: Tensor, raw: Tensor, keys: list[int], source: Source, runs: int) -> Tensor:
    """Within each run, less a cubic in each key. That follows any smooth effect of one."""
    known = raw[:, keys].nan_to_num(0.0)
    cells = torch.zeros_like(raw[:, 0], dtype=torch.int64)
    for key in (key for key in keys if key in source.levels):
        cells = cells * len(raw) + raw[:, key].nan_to_num(np.inf).unique(return_inverse=True)[1]
        values = without_means(values, cells)
    known = known.view(runs, -1, len(keys))
    known = known - known.mean(1, keepdim=True)
    known = known / known.abs().amax(1, keepdim=True).clamp(min=1e-9)
    terms = [known**power for power in range(1, _KEY_DEGREE + 1)]
    terms += [known[..., [i]] * t[..., [j]] for i, j in _pairs(len(keys)) for t in terms]
    design = torch.cat([torch.ones_like(known[..., :1]), *terms], -1)
    values, gram = values.view(runs, len(known[0]), -1), design.mT @ design
    gram.diagonal(dim1=1, dim2=2).add_(1e-9)
    left = values - design @ torch.linalg.solve(gram, design.mT @ values)
    # In the tails a key moves too far within a run for a cubic, and those runs must not dominate.
    size = left.square().mean(1, keepdim=True).sqrt()
    return left / size.clamp(min=1e-6) * (size > 1e-6) * _is_inner(left)


def _is_inner(runs: Tensor) -> Tensor:
    inner = runs.new_ones(len(runs), 1, 1)
    if len(runs) >= _LEAST_RUNS:
        inner[0], inner[-1] = 0, 0
    return inner


def _pairs(count: int) -> list[tuple[int, int]]:
    return list(itertools.combinations(range(count), 2))


def _period(source: Source, columns: list[int]) -> int | None:
    """A distance at which the rows' ups and downs recur, as when subjects return in waves."""
    values = source.values[:_RECURRING_ROWS, columns]
    values = (
        values.double() if isinstance(values, Tensor) else torch.from_numpy(values.astype(float))
    )
    signs = values.T.diff().nan_to_num_(0.0).sign_().float()
    signs -= signs.mean(-1, keepdim=True)
    rows, gram = signs.shape[1], signs @ signs.T
    size = 1 << rows.bit_length()
    power = torch.view_as_real(torch.fft.rfft(signs, size)).square_().sum(0)
    sums = torch.fft.irfft(power[:, 0] + power[:, 1], size)[
        len(_LAGS) + 1 : min(size // 2, rows // 2 + 1) + 1
    ]
    # Where few rows change, the sums are counts of coincidences, with a longer tail.
    error = (gram.square().sum() / rows).sqrt() + len(columns)
    best, lag = sums.max(0)
    if best > _LEAST_RECURRING_SCORE * error and best > gram.trace() * _LEAST_CORRELATION / 2:
        return int(lag) + len(_LAGS) + 1
    return None
