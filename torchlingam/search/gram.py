"""A family's Gram matrices over all of a table's rows, read a block at a time."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from torchlingam.likelihoods.sample import Sample
from torchlingam.regression.curves import evaluate
from torchlingam.regression.gaps import GapModel, Gaussian, Sums
from torchlingam.rows import Rows
from torchlingam.search.families import Family

Blocks = Callable[[], Iterable[Sample]]
Features = tuple[Sample, Tensor, Tensor | None]

# EM starts from the sample's covariances, and stops once they move by this many standard errors.
_TOLERANCE, _MOST_PASSES = 0.5, 10


def gram_of_blocks(
    blocks: Blocks, family: Family, spread: Rows, grouped: bool
) -> tuple[Tensor, list[float]]:
    """For each set of rows, and their shares. Gaps enter as expected products."""
    row_set, like = family.data.layout().row_set, family.data.features
    members = np.unique(row_set, return_index=True)[1][-len(family.grams) + 1 :].tolist()
    members = members[: len(family.grams) - 1]
    covariance = family.grams[0].to(like.device)
    ridge = 1e-9 * torch.eye(len(covariance)).to(like)
    model = Gaussian(covariance.new_zeros(len(covariance)), covariance + ridge)
    centres = _group_means(_features(blocks, family), spread, like) if grouped else None
    for _ in range(_MOST_PASSES):
        sums = like.new_zeros(len(family.grams), len(covariance) + 1, len(covariance))
        totals = like.new_zeros(len(family.grams) + 2)
        for block, features, missing in _features(blocks, family):
            if centres is not None:
                features -= centres[:, block.groups]
                features = features if missing is None else features.masked_fill_(missing, 0)
            weights = torch.ones_like(features[0]) if block.weights is None else block.weights
            gaps = None if missing is None else GapModel(features.T, missing.T)
            for number, rows in enumerate([slice(None), *map(block.rows_of, members)]):
                own = torch.zeros_like(weights)
                own[rows] = weights[rows]
                if gaps is None:
                    plain = block.weights is None and isinstance(rows, slice)
                    mean, products = Sums.of(features, None if plain else own).about(model.mean)
                else:
                    mean, products = gaps.expected_moments(model, own)
                sums[number] += torch.cat([mean[None], products])
                totals[number] += own.sum()
            totals[-2:] += totals.new_tensor([len(weights), gaps is not None])
        *sizes, rows, has_gaps = spread.total(totals).tolist()
        moments = spread.total(sums) / like.new_tensor(sizes).clamp(min=1e-300)[:, None, None]
        grams = moments[:, 1:] - moments[:, 0, :, None] * moments[:, :1]
        change = (grams[0] - model.covariance).abs().max()
        model = Gaussian(model.mean + moments[0, 0], grams[0] + ridge)
        if not has_gaps or change < _TOLERANCE / rows**0.5:
            break
    return grams.cpu(), [size / sizes[0] for size in sizes]


def _features(blocks: Blocks, family: Family) -> Iterator[Features]:
    """With zeros in their gaps, and a mask of those if there are any."""
    widths = family.data.layout().width
    for block in blocks():
        if not block.columns.sum().isnan():
            yield block, evaluate(family.bases, block.columns), None
            continue
        features = evaluate(family.bases, block.columns.nan_to_num(0))
        missing = block.columns.isnan()[np.repeat(range(len(widths)), widths).tolist()]
        yield block, features.masked_fill_(missing, 0), missing


def _group_means(parts: Iterator[Features], spread: Rows, like: Tensor) -> Tensor:
    sums = like.new_zeros(1, 0)
    for block, features, missing in parts:
        assert block.groups is not None
        seen = torch.ones_like(features) if missing is None else (~missing).to(like)
        seen *= 1 if block.weights is None else block.weights
        own = torch.cat([features * seen, seen])
        sums = _widened(sums.expand(len(own), -1), int(block.groups.max()) + 1)
        sums.index_add_(1, block.groups, own)
    count = int(spread.greatest(like.new_tensor(sums.shape[1])))
    totals, sizes = spread.total(_widened(sums, count)).chunk(2)
    return totals / sizes.clamp(min=1e-300)


def _widened(sums: Tensor, groups: int) -> Tensor:
    return torch.nn.functional.pad(sums, (0, max(groups - sums.shape[1], 0))).contiguous()
