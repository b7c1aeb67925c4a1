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

_MOST_STEPS = 200
# In correlations, and in the log determinant, which also sees a thin direction still moving.
_TOLERANCE = 1e-3
# As many imagined rows with no correlation, for each feature, where there are too few real ones.
_PRIOR_ROWS_PER_FEATURE = 0.25


class Gaussian(NamedTuple):
    mean: Tensor
    covariance: Tensor


class Discrete(NamedTuple):
    features: slice
    values: Tensor  # (levels, width): the features of each level
    shares: Tensor  # of the observed rows, under which the features are orthonormal


class GapModel:
    def __init__(self, table: Tensor, missing: Tensor) -> None:
        self.table, self.missing = table, missing
        rows, features = table.shape
        enough = rows * (1 - float(missing.double().mean())) ** 2 > 2 * features
        self.shrinkage = 1e-9 if enough else 1 / (1 + rows / (_PRIOR_ROWS_PER_FEATURE * features))
        self.identity = torch.eye(features, dtype=table.dtype, device=table.device)
        # Rows with about as many gaps share one batched solve. Spare places point past the end.
        counts, self.buckets = missing.sum(-1).cpu().numpy(), []
        sizes = np.ceil(1.5 ** np.ceil(np.log(counts.clip(min=1)) / math.log(1.5))).astype(int)
        for size in np.unique(sizes[counts > 0].clip(max=features)).tolist():
            alike = np.flatnonzero((sizes.clip(max=features) == size) & (counts > 0))
            for some in (
                torch.from_numpy(alike).to(table.device).split(block_size(table.device, size**2))
            ):
                is_gap, places = missing[some].byte().sort(stable=True, descending=True)
                self.buckets.append((some, places.where(is_gap > 0, features)[:, :size]))

    def _conditionals(self, model: Gaussian) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
        """Rows, their gaps' places, those cells' centred means, and their covariance's root."""
        precision = torch.nn.functional.pad(torch.linalg.inv(model.covariance), (0, 1, 0, 1))
        pulls = (self.table - model.mean).masked_fill_(self.missing, 0) @ precision[:-1]
        for rows, places in self.buckets:
            block = precision[places[..., None], places[:, None]]
            block.diagonal(dim1=1, dim2=2).add_(places == len(model.mean))
            lower, identity = (
                torch.linalg.cholesky_ex(block).L,
                self.identity[: places.shape[1], : places.shape[1]],
            )
            root = torch.linalg.solve_triangular(lower, identity, upper=False).mT
            yield (
                rows,
                places,
                -(root @ (root.mT @ pulls[rows[:, None], places, None]))[..., 0],
                root,
            )

    def _centred(self, model: Gaussian) -> Tensor:
        return torch.nn.functional.pad(self.table - model.mean, (0, 1))

    def fit(self, start: Gaussian | None = None, weights: Tensor | None = None) -> Gaussian:
        """`weights`, one for each row, sum to one."""
        rows, features = self.table.shape
        model = start or Gaussian(self.table.new_zeros(features), self.identity)
        weights = self.table.new_full((rows,), 1 / rows) if weights is None else weights
        for _ in range(_MOST_STEPS):
            filled, doubt = self._centred(model), self.table.new_zeros((features + 1) ** 2)
            for some, places, means, root in self._conditionals(model):
                filled[some[:, None], places] = means
                cells = places[..., None] * (features + 1) + places[:, None]
                doubt.index_add_(
                    0, cells.flatten(), (root @ root.mT * weights[some, None, None]).flatten()
                )
            shift = weights @ filled
            moments = (
                (filled.T * weights) @ filled + doubt.view(features + 1, -1) - shift.outer(shift)
            )
            covariance = moments[:-1, :-1].lerp(self.identity, self.shrinkage)
            volume = (covariance.logdet() - model.covariance.logdet()).abs() / math.sqrt(features)
            change = volume.maximum((covariance - model.covariance).abs().max())
            model = Gaussian(model.mean + shift[:-1], covariance)
            if change < _TOLERANCE:
                break
        return model

    def draw(
        self, model: Gaussian, discrete: Sequence[Discrete], generator: torch.Generator
    ) -> Tensor:
        """The table with its gaps drawn. A discrete variable gets the features of one level."""

        def random(like: Tensor, law: str) -> Tensor:
            values = torch.empty(like.shape, dtype=like.dtype, device=generator.device)
            return getattr(values, law)(generator=generator).to(like.device)

        filled = self._centred(model)
        for rows, places, means, root in self._conditionals(model):
            filled[rows[:, None], places] = (
                means + (root @ random(means, "normal_")[..., None])[..., 0]
            )
        filled, precision = filled[:, :-1], torch.linalg.inv(model.covariance)
        for own, values, observed_shares in discrete:
            # The posterior of discriminant analysis, which these two moments determine.
            rows = self.missing[:, own.start].nonzero()[:, 0]
            levels, spread = values - model.mean[own], model.covariance[own, own]
            pull = filled[rows] @ precision[:, own] - filled[rows, own] @ precision[own, own]
            curvature = ((levels @ (precision[own, own] - torch.linalg.inv(spread))) * levels).sum(
                -1
            )
            shares = observed_shares * (1 + values @ model.mean[own])
            logits = shares.clamp(min=1e-9).log() - pull @ levels.T - curvature / 2
            filled[rows, own] = levels[(logits - random(logits, "exponential_").log()).argmax(-1)]
        return filled + model.mean
