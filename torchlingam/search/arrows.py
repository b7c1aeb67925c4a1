"""The chance that each edge points the way that the search has it.

Where the model holds, the search's margin says. Where it does not, the margin only shows which way
hides the misfit better, and a few signs that hold on real tables say more. The chance mixes the two
by how likely the table is to break the model. `tuning.ArrowWeights` has the fitted weights.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import special
from torch import Tensor

from torchlingam.dag import Mask
from torchlingam.edges import Array, Indices
from torchlingam.likelihoods.sample import Sample
from torchlingam.ops.group_slopes import group_slopes
from torchlingam.ops.native import taken, uploaded
from torchlingam.ops.order_statistics import sorted_values
from torchlingam.ops.shapes import kurtosis, squashed, unit_variance_
from torchlingam.regression.least_squares import centred_, group_means
from torchlingam.search.likelihood import ScoredGraph, Search
from torchlingam.search.misfit import spiked
from torchlingam.search.residuals import residuals_of
from torchlingam.tuning import TUNING, ArrowWeights

# A table's symptoms are means, which this many rows and edges settle.
_MOST_ROWS, _MOST_EDGES = 5000, 32
# Fewer rows tie less, however they were recorded, so their share is scaled up to so many.
_TIED_ROWS = 1000
# The sizes at which the margin, and each sign, turn from counting in full to counting as a log.
# A kernel's likelihood has more ways to be lucky than a line's.
_LINE_SCALE, _KERNEL_SCALE, _SIGN_SCALES = 4.0, 9.0, np.array([0.02, 0.3, 0.1, 0.5])
_MOST_MARGIN = 1e6
_RIDGE = 1e-3
_SLOPE_ROWS, _SLOPE_STEP = 500, 0.01
_USUAL_SQUARED_SLOPE = 1.5  # about uniform noise's, for which the fitted weights allow already
_UNSURE = 0.4  # which leaves at most 0.8, about as often as such arrows are right


class Evidence(NamedTuple):
    margins: Array  # for each edge, through asinh
    signs: Array  # (edges, signs): a number of the cause less that of the effect, through asinh
    symptoms: Array  # of the table
    noise_follows_parents: bool

    def misfit_chance(self, weights: ArrowWeights) -> float:
        return _misfit_chance(self.symptoms, weights)

    def forward(self, weights: ArrowWeights, misfit_chance: Array | float) -> Array:
        holds = special.expit(weights.margin * self.margins)
        # Under such noise a large margin is no surer than a small one.
        holds += (0.5 - holds) * _UNSURE * self.noise_follows_parents * (misfit_chance > 0)
        breaks = special.expit(self.signs @ weights.signs)
        return np.asarray(holds + misfit_chance * (breaks - holds))


def margin_scale(search: Search) -> float:
    return _KERNEL_SCALE if search.family.data.bandwidth else _LINE_SCALE


def _misfit_chance(symptoms: Array, weights: ArrowWeights) -> float:
    return float(special.expit(symptoms @ weights.symptoms + weights.intercept))


def arrow_evidence(
    search: Search,
    found: ScoredGraph,
    strengths: Array,
    sample: Sample,
    lines: Search,
    weights: ArrowWeights,
    plain: Mask,
) -> Evidence:
    """`lines` is the table's linear search. Only `plain` edges have least squares' residuals."""
    margins, signs = found.margin.clip(-_MOST_MARGIN, _MOST_MARGIN), np.zeros((len(strengths), 4))
    per_row = margins / search.family.sample_count
    symptoms, follows = _symptoms(
        search, found.only(plain), strengths[plain], sample, per_row[plain]
    )
    signs[:, 0] = per_row
    if _misfit_chance(symptoms, weights) > weights.least_chance:  # else they would only cost time
        numbers = _of_variables(lines, sample)
        signs[:, 1:] = numbers[found.parent] - numbers[found.child]
    scale = margin_scale(search)
    return Evidence(
        np.arcsinh(margins / scale), np.arcsinh(signs / _SIGN_SCALES), symptoms, follows
    )


def _of_variables(lines: Search, sample: Sample) -> Array:
    """The sum of each one's absolute correlations, its multiple R², and its log kurtosis."""
    nodes, gram = lines.family.data.layout(), lines.family.grams[0]
    # A category counts by all its levels, so that their numbering changes nothing.
    widths = np.where(nodes.nominal, nodes.width, 1)
    starts = widths.cumsum() - widths
    used = torch.from_numpy(np.repeat(nodes.first - starts, widths) + np.arange(widths.sum()))
    spreads = gram.diagonal()[used].sqrt().clamp(min=1e-9)
    correlations = gram[used][:, used] / spreads.outer(spreads)
    squares = np.add.reduceat(np.add.reduceat(correlations.square().numpy(), starts), starts, 1)
    ridged = correlations + _RIDGE * torch.eye(len(used), dtype=gram.dtype, device="cpu")
    precision = torch.cholesky_inverse(torch.linalg.cholesky_ex(ridged).L)
    explained = 1 - 1 / precision.diagonal().clamp(min=1).numpy()
    kurtoses = (
        kurtosis(unit_variance_(sample.columns[:, :_MOST_ROWS].to(torch.float32, copy=True)))
        .cpu()
        .numpy()
    )
    kurtoses[widths > 1] = 1  # as of two even levels
    sums, most = np.sqrt(squares).clip(max=1).sum(1), np.add.reduceat(explained, starts).clip(max=1)
    return np.stack([sums, most, np.log(kurtoses.clip(min=1))], 1)


def _symptoms(
    search: Search, found: ScoredGraph, strengths: Array, sample: Sample, per_row: Array
) -> tuple[Array, bool]:
    """Shares of tied and of few-valued columns; how far the residuals' skew and mean still follow
    their parents; and how much of an edge's gain its direction accounts for. And whether the skew
    follows beyond what a changing spread explains."""
    variables, rows = len(found.order), min(sample.columns.shape[1], _MOST_ROWS)
    discrete = np.isin(range(variables), list(sample.nominal))
    numeric = np.flatnonzero(~discrete)[:: variables // _MOST_EDGES + 1]
    ties = _ties(sample, numeric, rows) if len(numeric) else 0.5

    edges = np.flatnonzero(~discrete[found.child])
    edges = edges[:: len(edges) // _MOST_EDGES + 1]
    left: Array = np.zeros(2)
    follows = False
    flexible = search.family.warped
    if len(edges):
        features = search.family.data.features[:, :rows]
        errors = residuals_of(search.family, found, features, found.child[edges]).float()
        causes = taken(sample.columns[:, : errors.shape[1]], found.parent[edges]).float()
        if flexible and sample.groups is not None:
            groups = sample.groups[: errors.shape[1]]
            errors = _less_own_slopes(errors, search, found, found.child[edges], groups)
            centred_(causes, groups)
        causes = squashed(causes)
        # In a spike, the least error of a weight would pass for a misfit.
        smooth = ~spiked(search, found, sample.seen, found.child[edges])
        luck = _by_weights(errors[:, :_SLOPE_ROWS], causes[:, :_SLOPE_ROWS])
        errors = squashed(errors) * uploaded(smooth, errors)[:, None]
        count = sample.count * rows / sample.columns.shape[1]
        left = _following(errors, causes, count, luck)
        # With three standard errors of a mean of squared correlations, which is much on few edges.
        bar = (TUNING.following_skew**2 + 5 / count / len(edges) ** 0.5) ** 0.5
        follows = bool(
            left[0] > bar and _following(_evened(errors, causes), causes, count, luck)[0] > bar
        )
    gains = -np.log1p(-(strengths.clip(0.02, 0.999) ** 2)) / 2
    free = np.isfinite(found.margin)
    decisive = (per_row / gains).clip(0, 1)[free].mean() if free.any() else 0.5
    return np.array([ties, discrete.mean(), flexible * discrete.mean(), *left, decisive]), follows


def _ties(sample: Sample, variables: Indices, rows: int) -> float:
    """One heap does not count: it is a spike in the noise, or a floor, which the model has."""
    ranked = sorted_values(values := taken(sample.columns[:, :rows], variables))
    heap = ranked[:, rows // 2, None]
    if sample.seen is not None:  # draws never tie
        ranked = sorted_values(values.where(taken(sample.seen[:, :rows], variables), heap))
    distinct, others = (ranked.diff() != 0).sum(-1) + 1, (ranked != heap).sum(-1) + 1
    copies = max(sample.copies * rows / sample.columns.shape[1], 1)
    untied = (copies * distinct / others).clamp(max=1)
    return float((1 - untied ** max(_TIED_ROWS * copies / rows, 1)).sqrt().mean())


def _less_own_slopes(
    errors: Tensor, search: Search, found: ScoredGraph, children: Indices, groups: Tensor
) -> Tensor:
    """Less what each group's own slopes and spread explain, and zero where a child was set."""
    data, nodes = search.family.data, search.family.data.layout()
    free, counts = data.unset(children, len(groups)), np.bincount(found.child)[children]
    errors = errors * free
    if not data.groups:
        return errors
    steps = np.arange(counts.max())
    edges = (np.searchsorted(found.child, children)[:, None] + steps) % len(found.child)
    lines = data.features[:, : len(groups)][uploaded(nodes.first[found.parent[edges]], errors)]
    lines = lines.float() * uploaded(steps < counts[:, None], errors)[..., None] * free[:, None]
    errors -= group_slopes(errors, lines, groups, data.groups + 1, data.parameter_penalty).fitted
    return errors / group_means(errors.square(), groups).sqrt().clamp(min=1e-6)[:, groups]


def _evened(errors: Tensor, causes: Tensor) -> Tensor:
    """Divided by a spread that rises or falls with the cause."""
    sizes = errors.abs() / errors.abs().mean(-1, keepdim=True).clamp(min=1e-12)
    return unit_variance_(errors * (-(sizes * causes).mean(-1, keepdim=True) * causes).exp())


def _skews(errors: Tensor) -> Tensor:
    return unit_variance_(errors * (errors.square() - kurtosis(errors)[:, None]))


def _by_weights(errors: Tensor, causes: Tensor) -> float:
    """What the weights' errors seldom add more than to the skews' mean squared z-score.

    Where noise has sharp modes or edges, that is far more than the rows' own chance gives.
    """
    moved = errors + _SLOPE_STEP * errors.std(-1, keepdim=True) * causes
    slopes = ((_skews(squashed(moved)) - _skews(squashed(errors))) * causes).mean(-1) / _SLOPE_STEP
    variances = (slopes.square_().cpu().numpy() - _USUAL_SQUARED_SLOPE).clip(min=0)
    return float((variances.sum() + 2 * (2 * variances @ variances) ** 0.5) / len(variances))


def _following(errors: Tensor, causes: Tensor, count: float, luck: float) -> Array:
    """The mean correlation of their skews and means with the causes, less what chance gives."""
    left = torch.stack([_skews(errors), errors], 1)
    right = torch.stack([causes, unit_variance_(causes**2)], 1).mT
    squares = (left @ right / errors.shape[1]).square().amax(-1).mean(0).cpu().numpy()
    # The greater of two squared Gaussians has a mean of 1.64.
    return np.asarray(np.sqrt((squares - np.array([1.64 + luck, 1.64]) / count).clip(min=0)))
