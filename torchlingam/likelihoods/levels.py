"""A variable with a few levels, which follows a multinomial regression.

Its contrasts have a row for each level: the log of its share of the rows, then functions of it that
are orthonormal under those shares. The logits are the first column, plus each function times a
linear predictor. So nothing depends on how the levels are numbered, and a child whose parents bear
only on the first function follows them as a line.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from torchlingam.edges import Array, Indices
from torchlingam.likelihoods.base import Batch, Fitted, Likelihood, Node, combined
from torchlingam.likelihoods.mechanisms import CurveSum, LogDensity
from torchlingam.ops.node_losses import NodeKind
from torchlingam.regression.curves import Curve, evaluate
from torchlingam.regression.factor import mean_products

# On the predictors' mean square. It only keeps a level that can be told apart exactly finite.
_RIDGE = 0.01
_MOST_STEPS = 100
# In log likelihood. Only a level that can be told apart exactly would gain more from going on.
_LEAST_PROGRESS = 1e-2
# The step lengths that are tried, as powers of one that is sure to gain.
_STEP_POWERS = (0, 0.5, 1)


class LevelChoice(CurveSum):
    """The outputs are the logits of `levels`. The noise is uniform, and picks one by its chances.

    A level's gradient is that of its expected value.
    """

    is_discrete = True
    levels: Tensor

    def __init__(self, parents: Sequence[int], levels: Tensor, **curves: Tensor) -> None:
        super().__init__(parents, **curves)
        self.register_buffer("levels", levels)

    def _places(self, value: Tensor) -> Tensor:
        return torch.bucketize(value.detach(), (self.levels[1:] + self.levels[:-1]) / 2)[None]

    def _level(self, places: Tensor, chances: Tensor) -> Tensor:
        expected = self.levels @ chances
        return self.levels[places] + (expected - expected.detach())

    def mean(self, parents: Tensor) -> Tensor:
        return self.levels @ self.outputs(parents).softmax(0)

    def forward(self, parents: Tensor, noise: Tensor) -> Tensor:
        chances = self.outputs(parents).softmax(0)
        return self._level((_running_sums(chances)[:-1] < noise).sum(0), chances) + 0 * noise

    def draws(self, parents: Tensor, noise: Tensor) -> Tensor:
        through = _running_sums(self.outputs(parents).softmax(0))[:-1].T.contiguous()
        return self.levels[torch.searchsorted(through, noise.T.contiguous()).T]

    def inverse(self, parents: Tensor, value: Tensor) -> Tensor:
        """The middle of the noise that gives this level."""
        return self.drawn_noise(parents, value, 0.5)

    def drawn_noise(self, parents: Tensor, value: Tensor, within: Tensor | float) -> Tensor:
        chances, places = self.outputs(parents).softmax(0), self._places(value)
        through, own = _running_sums(chances).gather(0, places)[0], chances.gather(0, places)[0]
        return through - (1 - within) * own + 0 * value

    def log_prob(self, parents: Tensor, value: Tensor, of_noise: LogDensity) -> Tensor:
        return self.outputs(parents).log_softmax(0).gather(0, self._places(value))[0] + 0 * value

    def counterfactual(
        self, parents: Tensor, value: Tensor, new_parents: Tensor, generator: torch.Generator | None
    ) -> Tensor:
        """A level does not reveal its noise, so that is drawn given the level.

        Each level has an exponential clock that runs at its chance, and the first to ring is seen
        (Oberst and Sontag, 2019). That does not depend on how the levels are numbered.
        """
        before, after = (self.outputs(given).log_softmax(0) for given in (parents, new_parents))
        generator = generator or torch.Generator().manual_seed(
            len(self.parents) + 31 * sum(self.parents)
        )
        waits = torch.empty(before.shape, dtype=before.dtype, device=generator.device)
        waits, seen = waits.exponential_(generator=generator).to(before.device), self._places(value)
        times = waits.gather(0, seen) + (waits * (-before.detach()).exp()).scatter(0, seen, 0)
        places = (times.log() + (before - after).detach()).argmin(0)
        level = self._level(places, after.exp())
        return level + (value - self.levels[seen[0]]) * (places == seen[0]) + 0 * before[0]


class Levels(Likelihood):
    kind, has_kernel = NodeKind.LEVELS, True
    mechanism, saved_as = LevelChoice, "levels"

    @classmethod
    def loss(cls, batch: Batch) -> Tensor:
        """The jobs share their child and their outputs."""
        (data, features, jobs), nodes = batch, batch.data.layout()
        child, outputs = jobs.children[0], int(jobs.outputs[0])
        first, levels = int(nodes.first_level[child]), int(nodes.width[child]) + 1
        contrasts = data.contrasts[first : first + levels, :levels]
        seen = features[nodes.target[child]] == torch.arange(levels).to(features)[:, None]
        return _newton(batch.design(), 1 + data.groups, seen.to(features), contrasts, outputs)[0]

    def fit(self, node: Node) -> Fitted:
        rows, basis = node.rows(node.parents), node.basis
        places, size = level_numbers(node.rows([node.variable])[0], basis), len(basis.knots)
        counts = np.bincount(places.cpu().numpy(), minlength=size).clip(min=0.01)
        contrasts = _contrasts(counts / counts.sum(), basis)
        design = torch.cat([rows.new_ones(1, len(places)), evaluate(node.curves, rows)])
        intercepts = 1 + sum(len(curve.values) for curve in node.group)
        first, patterns = _patterns(rows, places, size)
        given = intercepts, patterns, rows.new_tensor(contrasts), node.outputs
        weights = _newton(design[None, :, first], *given)[1]
        logits = contrasts[:, 1:] @ weights[0].cpu().numpy().T
        tables = [combined(node.curves, row[1:]) for row in logits]
        if node.group and not len(node.group[0].values):
            # One of many groups has too few rows for a fit of its own, so its counts set its odds.
            chances = rows.new_tensor(contrasts[:, :1]) + rows.new_tensor(logits) @ design
            events = torch.cat([torch.nn.functional.one_hot(places, size).T, chances.softmax(0)])
            totals = rows.new_ones(2 * size, len(node.group[0].knots))
            seen, expected = totals.index_add_(1, rows[0].long(), events).chunk(2)
            for table, odds in zip(tables, (seen / expected).log().cpu().numpy(), strict=True):
                table[0] = odds
        rough, exact = node.in_units(basis.knots, node.variable), np.array(node.levels)
        levels = torch.from_numpy(exact[np.abs(rough[:, None] - exact).argmin(1)])
        intercept = torch.from_numpy(contrasts[:, 0] + logits[:, 0])
        return Fitted(LevelChoice(node.parents, levels, intercept=intercept, **node.tables(tables)))


def level_numbers(column: Tensor, basis: Curve) -> Tensor:
    knots = column.new_tensor(basis.knots)
    return torch.bucketize(column, (knots[1:] + knots[:-1]) / 2)


def _contrasts(shares: Array, basis: Curve) -> Array:
    return np.vstack([np.log(shares), basis.values]).T


def all_contrasts(shares: Mapping[int, Array], bases: Sequence[Curve]) -> tuple[Array, Indices]:
    """Those of the variables with `shares`, stacked and padded; and each variable's first row."""
    counts = np.array([(len(basis.values) + 1) * (v in shares) for v, basis in enumerate(bases)])
    table, first = np.zeros((counts.sum(), counts.max())), counts.cumsum() - counts
    for v, own in shares.items():
        table[first[v] : first[v] + counts[v], : counts[v]] = _contrasts(own, bases[v])
    return table, first


def _running_sums(chances: Tensor) -> Tensor:
    """As a product, since CUDA refuses a cumsum of floats in deterministic mode."""
    return chances.new_ones(len(chances), len(chances)).tril() @ chances


def _patterns(parents: Tensor, places: Tensor, levels: int) -> tuple[Tensor, Tensor]:
    """A row of each kind, and the levels' counts there. Discrete parents make few kinds."""
    rows = np.pad(parents.T.cpu().numpy(), ((0, 0), (0, 1))).copy("C")  # there may be no parents
    _, first, kinds = np.unique(rows.view(f"V{rows.strides[0]}")[:, 0], True, True)
    counts = np.bincount(places.cpu().numpy() * len(first) + kinds, minlength=levels * len(first))
    return torch.from_numpy(first).to(parents.device), parents.new_tensor(counts).view(levels, -1)


def _newton(
    design: Tensor, intercepts: int, counts: Tensor, contrasts: Tensor, outputs: int
) -> tuple[Tensor, Tensor]:
    """Each job's mean loss, and its weights on the functions, (jobs, predictors, functions).

    `design` is (jobs, predictors, rows). Past its first `intercepts` rows, it bears only on the
    first `outputs` functions. `counts` is (levels, rows).
    """
    (jobs, predictors, _), repeats, rows = design.shape, counts.sum(0), counts.sum()
    weighted = design * repeats
    base, functions = contrasts[:, :1], contrasts[:, 1:]
    width = functions.shape[1]
    free = design.new_ones(predictors, width)
    free[intercepts:, outputs:] = 0
    identity = torch.eye(width, dtype=design.dtype, device=design.device)
    seen = contrasts.T @ counts / repeats
    observed = seen[1:]

    def losses(predicted: Tensor) -> Tensor:
        logits = base + functions @ predicted
        picked = seen[0] + (observed * predicted).sum(-2)
        penalty = _RIDGE / 2 / rows * predicted.square().sum(-2)
        return (logits.logsumexp(-2) - picked + penalty) @ repeats / rows

    weights = design.new_zeros(jobs, predictors, width)
    powers = design.new_tensor(_STEP_POWERS)[:, None]
    for _ in range(_MOST_STEPS):
        predicted = weights.mT @ design
        chances = (base + functions @ predicted).softmax(-2)
        expected = functions.T @ chances
        gradient = weighted @ (expected - observed + _RIDGE / rows * predicted).mT / rows * free
        moments = (weighted[:, None] * chances[:, :, None]) @ design[:, None].mT
        hessian = torch.einsum("jkpq,ka,kb->jpaqb", moments, functions, functions)
        hessian += torch.einsum("jpq,ab->jpaqb", weighted @ design.mT, _RIDGE / rows * identity)
        scaled = (design[:, :, None] * (expected * repeats.sqrt())[:, None]).flatten(1, 2)
        squares = torch.stack([mean_products(own, 1) for own in scaled])
        hessian = (hessian.flatten(3).flatten(1, 2) - squares) / rows
        hessian *= free.flatten()[:, None] * free.flatten()
        hessian.diagonal(dim1=1, dim2=2).add_(1e-11)
        step = torch.linalg.solve_ex(hessian, gradient.flatten(1)).result.view_as(weights)
        moves = step.mT @ design
        # A rare level's logit would overshoot by hundreds (Sun and Tran-Dinh, 2019).
        reach = (functions @ moves).abs().amax((1, 2)).clamp(min=1e-9)
        lengths = (reach.log1p() / reach) ** powers
        best, choice = losses(predicted - lengths[..., None, None] * moves).min(0)
        weights -= lengths.gather(0, choice[None])[0, :, None, None] * step
        if (gradient * step).sum((1, 2)).max() * rows / 2 < _LEAST_PROGRESS:
            break
    return best, weights
