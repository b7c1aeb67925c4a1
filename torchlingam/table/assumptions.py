"""Warnings that the data lie outside the model."""

import math
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from types import FrameType

import torch
from torch import Tensor

from torchlingam.errors import AssumptionWarning, listing
from torchlingam.ops.entropy import GAUSSIAN_ENTROPY
from torchlingam.table.convert import Source

_PACKAGE = str(Path(__file__).parents[1] / "_")[:-1]

_WILD_DEVIATIONS = 6.0
_TAIL_LENGTH = 50
_PEAK_BLOCK = 64
_WILD_LEVEL = 1e-3
_GAUSSIAN_LEVEL = 0.05


def warn(message: str) -> None:
    """Warn at the user's own line, however deep in the library the check ran."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, AssumptionWarning, stacklevel=level)


def warn_of_binary_columns(columns: Tensor, low: Tensor, high: Tensor, source: Source) -> None:
    # Standardised extremes multiply to -1 only if nothing lies between them (Bhatia and Davis).
    suspects = (low * high > -1.01).nonzero()[:, 0].tolist()
    if names := [source.names[i] for i in suspects if len(columns[i].unique()) == 2]:
        warn(
            f"Only two values occur in {listing(names)}. The model is for continuous variables: "
            "an edge into a binary variable is often found reversed."
        )


def warn_of_wild_cells(columns: Tensor, reach: Tensor, source: Source) -> None:
    """Warn of cells that stand apart from their own column's tail, heavy as that may be.

    In a power-law tail the gaps k log(x_k / x_k+1) between the ranked values are independent
    exponentials whose mean is the reciprocal of the tail index (Renyi). A wild cell shows as one
    gap far larger than the others. `reach` is each column's largest standardised magnitude.
    """
    variables, rows = columns.shape
    length = min(_TAIL_LENGTH, rows // 3)
    limit = min(_WILD_DEVIATIONS, 0.8 * math.sqrt(rows))
    suspects = (reach > limit).nonzero()[:, 0]
    if length < 5 or len(suspects) == 0:
        return
    groups = suspects.split((1 << 16) // rows + 1)
    tail = torch.cat([_largest(columns[group].abs_(), length + 1) for group in groups])
    ratios = tail[:, :-1] / tail[:, 1:]
    gaps = ratios.log() * torch.arange(1, length + 1, device=columns.device)

    few = length // 5
    gap = gaps[:, :few].where((ratios[:, :few] > 2) & (tail[:, :few] > limit), 0).amax(-1)
    others = gaps.sum(-1) - gap
    log_p = -(length - 1) * torch.log1p(gap / others)
    wild = log_p < math.log(_WILD_LEVEL / variables)
    # Sparse columns end in ties, whose gaps are all zero; a tail with no variance has none.
    no_variance = (others / (length - 1) > 0.5 + 1.5 / math.sqrt(length)) & (rows >= 10 * length)

    flagged = (wild | no_variance).nonzero()[:, 0]
    if len(flagged) > 0:
        worst = flagged[tail[flagged, 0].argmax()]
        variable = int(suspects[worst])
        cell = source.cell(variable, int(columns[variable].abs().argmax()))
        also = [source.names[i] for i in suspects[flagged].tolist() if i != variable]
        warn(
            f"The value in {cell} is {float(tail[worst, 0]):.0f} standard deviations out, "
            + ("far from the rest of its column" if wild[worst] else "in an extremely heavy tail")
            + (f"; so are values in {listing(also)}" if also else "")
            + ". One wild value can reverse edges: check it, and correct or drop it if it is wrong."
        )


def _largest(values: Tensor, count: int) -> Tensor:
    """`topk` along rows, but quicker: they all lie in the `count` blocks with the highest peaks."""
    whole = values.shape[1] // _PEAK_BLOCK * _PEAK_BLOCK
    if whole > 4 * count * _PEAK_BLOCK:
        blocks = values[:, :whole].unflatten(1, (-1, _PEAK_BLOCK))
        highest = blocks.take_along_dim(blocks.amax(-1).topk(count).indices[..., None], 1)
        values = torch.cat([highest.flatten(1), values[:, whole:]], 1)
    return values.topk(count).values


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
