"""Random draws for the gaps of a table, from a Gaussian model that is fitted by EM.

Filling a gap with its expected value would invent edges. A draw keeps the covariances as they are.
Tables here are (rows, features), standardised, with zeros in their gaps.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchlingam.ops.blocks import block_size
from torchlingam.ops.native import allocate, uploaded
from torchlingam.ops.picked import picked
from torchlingam.ops.products import add_products_
from torchlingam.regression.factor import mean_products, mirror_

LEAST_ROWS_TOGETHER = 2
_MOST_STEPS = 200
# In correlations, and in the log determinant, which also sees a thin direction still moving.
_TOLERANCE = 1e-3
# As many imagined rows with no correlation, for each feature, where there are too few real ones.
_PRIOR_ROWS_PER_FEATURE = 0.25
# Below this, a batch costs more to launch than its padding does to solve.
_LEAST_BUCKET_CELLS = 1 << 15
# The limits of an extrapolation: its length in steps, and the share of any variance that it leaves.
_LONGEST_STEP, _LEAST_KEPT = 8.0, 0.25


class Gaussian(NamedTuple):
    mean: Tensor
    covariance: Tensor


class Sums(NamedTuple):
    """Over weighted rows of features whose means are near zero."""

    total: Tensor | int
    first: Tensor
    products: Tensor

    @classmethod
    def of(cls, features: Tensor, weights: Tensor | None) -> "Sums":
        """`features` is (features, rows)."""
        if weights is None:
            return cls(features.shape[1], features.sum(-1), mean_products(features, 1))
        scaled = allocate(features.shape, features.dtype, features.device)
        torch.mul(features, weights.sqrt(), out=scaled)
        return cls(weights.sum(), features @ weights, mean_products(scaled, 1))

    def about(self, centre: Tensor) -> tuple[Tensor, Tensor]:
        moved = self.first - self.total * centre
        return moved, self.products - self.first.outer(centre) - centre.outer(moved)


class Discrete(NamedTuple):
    features: slice
    values: Tensor  # (levels, width): the features of each level
    shares: Tensor  # of the observed rows, under which the features are orthonormal


class _Bucket(NamedTuple):
    """Rows with about as many gaps, which share one batched solve for each pattern of gaps.

    Spare places point at one more feature, which is always zero.
    """

    rows: Tensor
    table: Tensor  # of those rows, small enough to stay in cache
    patterns: Tensor  # each row's
    places: Tensor  # (rows, size): of its gaps, in the flattened table
    cells: Tensor  # (patterns, size, size): in a flattened matrix of features by features
    spare: Tensor  # like `cells`: 1 on the diagonal of a spare place

    @classmethod
    def of(
        cls, table: Tensor, rows: np.ndarray, missing: np.ndarray, patterns: np.ndarray
    ) -> "_Bucket":
        _, first, numbers = np.unique(patterns[rows], return_index=True, return_inverse=True)
        marks, features = missing[rows[first]], missing.shape[1]
        gaps = np.argsort(~marks, 1, kind="stable")[:, : marks.sum(1).max()]
        gaps[~np.take_along_axis(marks, gaps, 1)] = features
        places = np.arange(len(rows))[:, None] * (features + 1) + gaps[numbers]
        cells = gaps[..., None] * (features + 1) + gaps[:, None]
        spare = (gaps == features)[..., None] & np.eye(gaps.shape[1], dtype=bool)
        own, *rest = (uploaded(part, table) for part in (rows, numbers, places, cells, spare))
        return cls(own, torch.nn.functional.pad(table.index_select(0, own), (0, 1)), *rest)

    def centred(self, mean: Tensor, precision: Tensor) -> tuple[Tensor, Tensor]:
        """Its table, with zeros in the gaps; and the other cells' pull on each gap."""
        centred = self.table - mean
        centred.view(-1).index_fill_(0, self.places.flatten(), 0)
        return centred, (centred @ precision).take(self.places).neg_()

    def block(self, precision: Tensor) -> Tensor:
        return precision.take(self.cells).add_(self.spare)

    def applied(self, matrices: Tensor, vectors: Tensor) -> Tensor:
        """Each row's pattern's matrix, times (rows, size)."""
        return (matrices.index_select(0, self.patterns) * vectors[:, None]).sum(-1)


def _buckets(table: Tensor, missing: np.ndarray) -> Iterator[_Bucket]:
    packed = np.ascontiguousarray(np.packbits(missing, 1))
    patterns = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_inverse=True)[1]
    counts = missing.sum(1)
    rows = np.lexsort((patterns, -counts))[: np.count_nonzero(counts)]
    while len(rows):
        size = counts[rows[0]]
        alike = max(np.count_nonzero(1.5 * counts[rows] > size), _LEAST_BUCKET_CELLS // size**2)
        most = block_size(table.device, max(size**2, 2 * missing.shape[1]))
        some, rows = np.split(rows, [min(alike, most)])
        yield _Bucket.of(table, some, missing, patterns)


def _padded(model: Gaussian) -> tuple[Tensor, Tensor]:
    """The mean and the precision matrix, with zeros for the spare feature."""
    pad = torch.nn.functional.pad
    return pad(model.mean, (0, 1)), pad(torch.linalg.inv(model.covariance), (0, 1, 0, 1))


class GapModel:
    """`rows` are those with a gap, as the buckets have them. The others enter as sums."""

    def __init__(self, table: Tensor, missing: Tensor) -> None:
        (rows, features), self.others = table.shape, (~missing.any(1)).nonzero()[:, 0]
        self.buckets = list(_buckets(table, missing.cpu().numpy()))
        self.rows = torch.cat([self.others[:0], *(bucket.rows for bucket in self.buckets)])
        self.complete = picked(table.T, torch.arange(features, device=table.device), self.others)
        self.missing = missing.index_select(0, self.rows)
        share = int(self.missing.count_nonzero()) / missing.numel()
        enough = rows * (1 - share) ** 2 > 2 * features
        self.shrinkage = 1e-9 if enough else 1 / (1 + rows / (_PRIOR_ROWS_PER_FEATURE * features))
        self.identity = torch.eye(features, dtype=table.dtype, device=table.device)
        seen = (~self.missing).float()
        together = seen.T @ seen + len(self.others)
        self.unrelated = together < LEAST_ROWS_TOGETHER
        self._summed: tuple[Tensor, Sums] | None = None

    def _of_complete(self, mean: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        if self._summed is None or self._summed[0] is not weights:
            self._summed = weights, Sums.of(self.complete, weights[self.others])
        return self._summed[1].about(mean)

    def fit(self, start: Gaussian | None = None, weights: Tensor | None = None) -> Gaussian:
        """`weights`, one for each row, sum to one."""
        rows, features = len(self.rows) + len(self.others), len(self.identity)
        model = start or Gaussian(self.identity.new_zeros(features), self.identity)
        weights = self.identity.new_full((rows,), 1 / rows) if weights is None else weights
        completing = bool(self.unrelated.any())
        recent = [model]
        for _ in range(_MOST_STEPS):
            mean, moments = self.expected_moments(last := recent[-1], weights)
            covariance = (moments - mean.outer(mean)).lerp(self.identity, self.shrinkage)
            model = Gaussian(
                last.mean + mean, self._completed(covariance) if completing else covariance
            )
            volume = (model.covariance.logdet() - last.covariance.logdet()).abs()
            change = (model.covariance - last.covariance).abs().max()
            if change.maximum(volume / math.sqrt(features)) < _TOLERANCE:
                break
            recent.append(model)
            if len(recent) == 3:
                recent = [_extrapolated(*recent)]
        return model

    def expected_moments(self, model: Gaussian, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The weighted sums of the rows and of their products, about the model's mean."""
        sums, products = self._of_complete(model.mean, weights)
        mean, precision = _padded(model)
        doubt, lower = torch.zeros_like(precision).flatten(), torch.zeros_like(precision)
        for bucket in self.buckets:
            (filled, pulls), own = bucket.centred(mean, precision), weights[bucket.rows]
            covariances = torch.linalg.inv_ex(bucket.block(precision)).inverse
            filled.view(-1)[bucket.places] = bucket.applied(covariances, pulls)
            share = own.new_zeros(len(covariances)).index_add_(0, bucket.patterns, own)
            doubt.index_add_(
                0, bucket.cells.flatten(), (covariances * share[:, None, None]).flatten()
            )
            sums = sums + (own @ filled)[:-1]
            add_products_(lower, filled.mul_(own.sqrt()[:, None]).T)
        moments = (doubt.view_as(lower) + mirror_(lower))[:-1, :-1] + products
        return sums, (moments + moments.T) / 2

    def _completed(self, covariance: Tensor) -> Tensor:
        """A step towards no partial correlation between features that share no row."""
        precision = torch.linalg.inv(covariance)
        minors = precision.diagonal().outer(precision.diagonal()) - precision.square()
        steps = (precision / minors).where(self.unrelated, 0)
        return covariance + steps / self.unrelated.sum(-1).max()

    def draw(
        self, model: Gaussian, discrete: Sequence[Discrete], generator: torch.Generator, count: int
    ) -> Tensor:
        """(count, `rows`, features). A discrete variable gets the features of one level."""
        mean, precision = _padded(model)
        filled = allocate((count, len(self.rows), len(mean)), mean.dtype, mean.device)
        parts = filled.split([len(bucket.rows) for bucket in self.buckets], 1)
        for bucket, part in zip(self.buckets, parts, strict=True):
            part[:], pulls = bucket.centred(mean, precision)
            lower = torch.linalg.cholesky_ex(bucket.block(precision)).L
            identity = self.identity[: lower.shape[1], : lower.shape[1]]
            roots = torch.linalg.solve_triangular(lower, identity, upper=False)
            shocks = _random(filled.new_empty(count, *bucket.places.shape), "normal_", generator)
            shocks += bucket.applied(roots, pulls)
            drawn = shocks.transpose(0, 1) @ roots.index_select(0, bucket.patterns)
            part.view(count, -1)[:, bucket.places] = drawn.transpose(0, 1)
        filled, precision = filled[..., :-1], precision[:-1, :-1]
        for own, values, observed_shares in discrete:
            # The posterior of discriminant analysis, which these two moments determine.
            rows = self.missing[:, own.start].nonzero()[:, 0]
            levels, spread = values - model.mean[own], model.covariance[own, own]
            pull = filled[:, rows] @ precision[:, own] - filled[:, rows, own] @ precision[own, own]
            curvature = (levels @ (precision[own, own] - torch.linalg.inv(spread))) * levels
            shares = observed_shares * (1 + values @ model.mean[own])
            logits = shares.clamp(min=1e-9).log() - pull @ levels.T - curvature.sum(-1) / 2
            chosen = (logits - _random(logits, "exponential_", generator).log()).argmax(-1)
            filled[:, rows, own] = levels[chosen]
        return filled.add_(model.mean)


def _extrapolated(start: Gaussian, once: Gaussian, twice: Gaussian) -> Gaussian:
    """Where two steps of EM are heading (Varadhan and Roland, 2008)."""
    step = once.covariance - start.covariance
    ratio = step.norm() / (twice.covariance - once.covariance - step).norm()
    length = min(float(ratio.nan_to_num(1)), _LONGEST_STEP)
    while length > 1.1:
        far = Gaussian._make(
            a + 2 * length * (b - a) + length**2 * (c - 2 * b + a)
            for a, b, c in zip(start, once, twice, strict=True)
        )
        # EM is slow to widen a direction that has been made too thin.
        if torch.linalg.cholesky_ex(far.covariance - _LEAST_KEPT * twice.covariance).info == 0:
            return far
        length = (length + 1) / 2
    return twice


def _random(like: Tensor, law: str, generator: torch.Generator) -> Tensor:
    """Float32 draws are several times quicker."""
    values = torch.empty(like.shape, dtype=torch.float32, device=generator.device)
    drawn: Tensor = getattr(values, law)(generator=generator).to(like)
    return drawn
