"""Values and rows that stand apart from their own tail, heavy as that may be.

In a power-law tail the gaps k log(x_k / x_k+1) between the ranked values are independent
exponentials whose mean is the reciprocal of the tail index (Renyi). An outlier shows as one gap
far larger than the others.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchlingam.ops.blocks import block_size
from torchlingam.ops.products import row_squares
from torchlingam.regression.factor import Factored, inverse
from torchlingam.table.categories import MOST_NUMERIC_LEVELS

_OUTLIER_DEVIATIONS = 6.0
_TAIL_LENGTH = 50
_PEAK_BLOCK = 64
_CELL_LEVEL = 1e-3

# Looking into a sound row costs next to nothing, and missing a slip can reverse edges.
_ROW_LEVEL = 0.02
_ROW_RATIO = 1.5
_LEAST_EXCESS_LEVERAGE = 0.05
# Past the tenth, no tail leaves a gap like this by chance.
_CLUSTER_RATIO = 3.0

# Up to a tenth of a column's cells are a cluster, if they lie three times the rest's range away.
LEAST_CLUSTER, _MOST_CLUSTER_SHARE, _CLUSTER_GAP_IN_RANGES = 11, 0.1, 3.0
# The rare events of a sparse variable come in all sizes, down to nothing. A cluster keeps away.
_LEAST_NEAREST = 0.3
# In standard deviations. A Laplace column's mean deviation is 0.71, and a cluster lowers it.
_CLUSTER_DEVIATION = 0.68


class Tails(NamedTuple):
    variables: Tensor  # those that reach far enough to be looked at
    largest: Tensor  # their largest magnitudes, falling
    outliers: Tensor  # how many of those stand apart
    no_variance: Tensor


def column_tails(
    columns: Tensor, reach: Tensor | None = None, among: int | None = None
) -> Tails | None:
    """`reach` is each standardised column's largest magnitude, `among` so many variables."""
    reach = columns.amax(-1).maximum(-columns.amin(-1)) if reach is None else reach
    variables, rows = among or len(columns), columns.shape[1]
    length = min(_TAIL_LENGTH, rows // 3)
    limit = min(_OUTLIER_DEVIATIONS, 0.8 * math.sqrt(rows))
    suspects = (reach > limit).nonzero()[:, 0]
    if length < 5 or len(suspects) == 0:
        return None
    groups = suspects.split(block_size(columns.device, rows, on_cpu=1 << 16))
    tail = torch.cat([_largest(columns[group].abs_(), length + 1) for group in groups])
    outliers, usual_gap = _apart(tail, limit, 2, _CELL_LEVEL / variables)
    # Sparse columns end in ties, whose gaps are all zero; a tail with no variance has none.
    no_variance = (usual_gap > 0.5 + 1.5 / math.sqrt(length)) & (rows >= 10 * length)
    return Tails(suspects, tail, outliers, no_variance)


def outlying_cells(columns: Tensor, tails: Tails | None) -> Tensor:
    """A mask of the rows that hold a value far apart from the rest of its standardised column."""
    found = torch.zeros(columns.shape[1], dtype=torch.bool, device=columns.device)
    for variable, (least, most) in cluster_limits(columns).items():
        found |= (columns[variable] < least) | (columns[variable] > most)
    if tails is not None:
        for variable, count in zip(tails.variables.tolist(), tails.outliers.tolist(), strict=True):
            if count > 0:
                found.index_fill_(0, columns[variable].abs().topk(count).indices, True)
    return found


def cluster_limits(columns: Tensor) -> dict[int, tuple[float, float]]:
    """What cuts off a cluster of outliers, too many for a tail, in each column that has one."""
    limits = {}
    deviations = torch.linalg.vector_norm(columns, 1, -1) / columns.shape[1]
    for variable in (deviations < _CLUSTER_DEVIATION).nonzero()[:, 0].tolist():
        ranked = np.sort(columns[variable].cpu().numpy())
        outer = int(_MOST_CLUSTER_SHARE * len(ranked))
        bulk, grown = None, (ranked[outer], ranked[-1 - outer])
        while grown != bulk:  # until a wide gap stops it
            bulk, reach = grown, _CLUSTER_GAP_IN_RANGES * (grown[1] - grown[0])
            within = ranked[(ranked >= bulk[0] - reach) & (ranked <= bulk[1] + reach)]
            grown = within[0], within[-1]
        distances = np.maximum(grown[0] - ranked, ranked - grown[1])
        distances = distances[distances > 0]
        many = len(distances) >= LEAST_CLUSTER and len(np.unique(within)) > MOST_NUMERIC_LEVELS
        if many and distances.min() > _LEAST_NEAREST * np.median(distances):
            limits[variable] = float(grown[0] - reach), float(grown[1] + reach)
    return limits


def all_outliers(column: NDArray[np.float64], marked: NDArray[np.bool_], variables: int) -> bool:
    """Whether the `marked` cells stand apart from one column of a table, and are no cluster."""
    standard = torch.from_numpy((column - column.mean()) / column.std())[None]
    tails = column_tails(standard, among=variables)
    if tails is None or not (count := int(tails.outliers[0])):
        return False
    return bool(standard[0, torch.from_numpy(marked)].abs().min() >= tails.largest[0, count - 1])


def outlying_leverages(columns: Tensor, factored: Factored) -> Tensor:
    """A mask of the rows whose leverage is isolated, and high enough to move a fit.

    A wrong cell breaks its variable's equation, so whitening sets it much further out.
    """
    variables, rows = columns.shape
    found = torch.zeros(rows, dtype=torch.bool, device=columns.device)
    if rows >= max(2 * variables, 15):
        whitening = whitening_of(factored)
        blocks = columns.split(block_size(columns.device, variables, on_cpu=1 << 21), 1)
        leverage = torch.cat([row_squares(block, whitening) for block in blocks])
        complete = int((~leverage.isnan()).sum())
        top, places = (leverage.nan_to_num_(0) / complete).topk(
            min(_TAIL_LENGTH, complete // 3) + 1
        )
        found[places[: isolated(top, variables, complete) if len(top) > 5 else 0]] = True
    return found


def whitening_of(factored: Factored) -> Tensor:
    return (inverse(factored.factor) if factored.inverse is None else factored.inverse).contiguous()


def isolated(top: Tensor, variables: int, rows: int) -> int:
    """How many of the highest leverages, which fall, stand apart from the rest."""
    distances = (top / (1 - top).clamp(min=1e-6)).sqrt()
    # A row can fake a partial correlation as large as its leverage, which many rows would notice.
    least = variables / rows + min(_LEAST_EXCESS_LEVERAGE, 3 / math.sqrt(rows))
    tail = distances[None, : _TAIL_LENGTH + 1]
    few = int(_apart(tail, math.sqrt(least / (1 - least)), _ROW_RATIO, _ROW_LEVEL)[0])
    gaps = (distances[:-1] > _CLUSTER_RATIO * distances[1:])[_TAIL_LENGTH // 5 :].nonzero()[:, 0]
    return int(gaps[-1]) + _TAIL_LENGTH // 5 + 1 if len(gaps) else few


def _apart(tail: Tensor, limit: float, ratio: float, level: float) -> tuple[Tensor, Tensor]:
    """How many leading values, all past `limit`, a significant gap cuts off; and the mean gap."""
    length = tail.shape[1] - 1
    ratios = tail[:, :-1] / tail[:, 1:]
    gaps = ratios.log() * torch.arange(1, length + 1, device=tail.device)
    few = length // 5
    gap, place = gaps[:, :few].where((ratios[:, :few] > ratio) & (tail[:, :few] > limit), 0).max(-1)
    others = gaps.sum(-1) - gap
    log_p = -(length - 1) * torch.log1p(gap / others)
    # The level is shared out over the ranks, most of it to the first.
    return (place + 1) * (log_p < (level / (place + 1.0) ** 2).log()), others / (length - 1)


def _largest(values: Tensor, count: int) -> Tensor:
    """`topk` along rows, but quicker: they all lie in the `count` blocks with the highest peaks."""
    whole = values.shape[1] // _PEAK_BLOCK * _PEAK_BLOCK
    if whole > 4 * count * _PEAK_BLOCK:
        blocks = values[:, :whole].unflatten(1, (-1, _PEAK_BLOCK))
        highest = blocks.take_along_dim(blocks.amax(-1).topk(count).indices[..., None], 1)
        values = torch.cat([highest.flatten(1), values[:, whole:]], 1)
    return values.topk(count).values
