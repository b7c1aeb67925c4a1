"""What the search and the fit ask of a likelihood, and what they give it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from torchlingam.edges import Array, Indices
from torchlingam.likelihoods.mechanisms import Mechanism
from torchlingam.likelihoods.sample import Sample
from torchlingam.ops.native import uploaded
from torchlingam.ops.node_losses import Jobs, NodeKind, RowData
from torchlingam.regression.curves import Curve, padded


class Batch(NamedTuple):
    """Regressions to score, whose children have one likelihood and one set of rows."""

    data: RowData
    features: Tensor  # on those rows
    jobs: Jobs

    def take(self, features: Indices) -> Tensor:
        """With a last dimension for the rows."""
        return self.features[uploaded(features, self.features)]

    def own(self, count: int) -> Tensor:
        """(count, jobs, rows): what `Likelihood.features` gave for each child."""
        return self.take(self.data.layout().own[self.jobs.children] + np.arange(count)[:, None])

    def design(self) -> Tensor:
        """(jobs, predictors, rows): a constant, the groups' contrasts, and the terms or zeros."""
        groups = self.features[self.data.first_group :][: self.data.groups]
        shared = torch.cat([torch.ones_like(self.features[:1]), groups])
        terms = uploaded(self.jobs.terms, self.features)
        own = self.features[terms] * (terms >= 0)[..., None]
        return torch.cat([shared.expand(len(own), -1, -1), own], 1)

    def residuals(self) -> Tensor:
        """(jobs, rows): what least squares leaves."""
        jobs, features = self.jobs, self.features
        terms = np.column_stack([self.data.layout().target[jobs.children], jobs.terms.clip(min=0)])
        weights = np.column_stack([np.ones(len(terms)), -jobs.weights * (jobs.terms >= 0)])
        return torch.nn.functional.embedding_bag(
            uploaded(terms, features),
            features,
            mode="sum",
            per_sample_weights=uploaded(weights, features),
        )


class Features(NamedTuple):
    """What a search chose among. Each curve is a function of one standardised variable."""

    sample: Sample
    bases: Sequence[Curve]  # for a child's mean; the first function is the variable's line
    spreads: Sequence[Curve]
    warped: bool
    mean: Array
    scale: Array
    group_numbers: Indices  # in the table, which lacks any group whose rows were all left out


@dataclass(frozen=True)
class Node:
    """A variable and the terms that were chosen for it. Any group is one more variable."""

    features: Features
    variable: int
    parents: list[int]  # with the group first
    curves: list[Curve]  # the functions of each parent that enter
    outputs: int  # how many of its own functions they bear on
    levels: Sequence[float] = ()  # in the user's units, if it is discrete

    @property
    def basis(self) -> Curve:
        return self.features.bases[self.variable]

    @property
    def group(self) -> list[Curve]:
        """The curve of the group, if it is a parent."""
        return self.curves[: self.parents[:1] == [len(self.features.bases)]]

    def rows(self, variables: Sequence[int]) -> Tensor:
        """Their values, where this one follows its equation."""
        sample = self.features.sample
        groups = sample.columns[:0] if sample.groups is None else sample.groups
        columns = [sample.unshifted[v] if v < len(sample.columns) else groups for v in variables]
        stacked = torch.stack(columns) if columns else sample.columns[:0]
        return stacked[:, sample.rows_of(self.variable)].to(sample.columns.dtype)

    def in_units(self, values: Array, variable: int) -> Array:
        if variable == len(self.features.bases):
            return np.asarray(self.features.group_numbers[values.astype(int)], float)
        return np.asarray(values * self.features.scale[variable] + self.features.mean[variable])

    def tables(self, outputs: Sequence[Sequence[Array]]) -> dict[str, Tensor]:
        """For a `CurveSum`, from each output's values at each parent's knots."""
        if not self.parents:
            knots, values = np.empty((0, 2)), np.empty((0, len(outputs), 2))
            return {"knots": torch.from_numpy(knots), "values": torch.from_numpy(values)}
        tables = []
        for parent, curve, *parts in zip(self.parents, self.curves, *outputs, strict=True):
            own = Curve(curve.knots, np.stack(parts))
            own = own.extended() if parent < len(self.features.bases) else own
            tables.append(Curve(self.in_units(own.knots, parent), own.values))
        tensors = dict(zip(("knots", "values"), padded(tables), strict=True))
        if (shifts := self.features.sample.shifts) is not None:
            own = shifts.cpu().numpy() * self.features.scale[:, None]
            tensors["shifts"] = torch.from_numpy(np.pad(own, ((0, 1), (0, 0)))[self.parents])
        return tensors


class Fitted(NamedTuple):
    mechanism: Mechanism
    spread_parents: Sequence[int] = ()
    varied_parents: Sequence[int] = ()  # whose slopes differ between groups


class Likelihood(ABC):
    """An instance serves one variable."""

    kind: ClassVar[NodeKind] = NodeKind.FLEXIBLE  # how the search proposes parents for it
    has_kernel: ClassVar[bool] = False  # if not, `loss` scores its batches on the CPU too
    mechanism: ClassVar[type[Mechanism]]
    saved_as: ClassVar[str]
    told: ClassVar[str] = ""  # how `explanation_` says that a column was taken

    @classmethod
    def recognised(cls, columns: Tensor, taken: Collection[int], copies: int) -> Mapping[int, Self]:
        """Those of (variables, rows) that are of its kind, but for any already `taken`."""
        return {}

    def features(self, column: Tensor, basis: Curve, target: Tensor, seed: int) -> Tensor:
        """(features, rows) for `Batch.own`. `target` is the column on the scale of `basis`."""
        return column[None][:0]

    @classmethod
    @abstractmethod
    def loss(cls, batch: Batch) -> Tensor:
        """Each job's negative log likelihood, as a mean over the rows."""

    @abstractmethod
    def fit(self, node: Node) -> Fitted: ...


def combined(curves: Sequence[Curve], weights: Array) -> list[Array]:
    """Each curve's functions, summed by its run of the weights."""
    ends = np.cumsum([len(curve.values) for curve in curves])
    return [
        weights[end - len(c.values) : end] @ c.values for c, end in zip(curves, ends, strict=True)
    ]
