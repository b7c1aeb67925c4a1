"""What a likelihood search reads: each variable's likelihood, features and rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.dag import Mask
from torchlingam.edges import Array, Indices
from torchlingam.errors import DataError
from torchlingam.likelihoods.base import Likelihood
from torchlingam.likelihoods.flexible import Flexible
from torchlingam.likelihoods.levels import Levels, all_contrasts, level_numbers
from torchlingam.likelihoods.line import Line
from torchlingam.likelihoods.losses import node_losses, where_quickest
from torchlingam.likelihoods.sample import Sample, group_contrasts, parameter_penalty, ties_spread
from torchlingam.ops.blocks import block_size
from torchlingam.ops.native import allocate, uploaded
from torchlingam.ops.node_losses import Jobs, NodeKind, Nodes, RowData, native_rows
from torchlingam.ops.shapes import kurtosis
from torchlingam.ops.transfers import HOST, moved
from torchlingam.regression.curves import (
    LINE,
    Curve,
    Marginal,
    evaluate,
    filled_up,
    orthonormal,
    spline_size,
    splines,
)
from torchlingam.regression.factor import mean_products
from torchlingam.regression.least_squares import centred_, slopes_on
from torchlingam.search.regimes import Regimes
from torchlingam.tuning import TUNING

# Spline bases of close variables overlap almost exactly.
_CURVED_RIDGE = 1e-7
_STRAIGHT_RIDGE = 1e-11
# The Gram matrix of fewer stays in cache as it is.
_LEAST_FLOAT_LINES = 256


@dataclass(frozen=True)
class Family:
    data: RowData
    likelihoods: Sequence[Likelihood]
    grams: Tensor  # (row sets, features, features), on the CPU
    count: float  # how many independent rows those are worth
    sample_count: float  # and the rows of `data`
    shares: Sequence[float] = (1.0,)  # of the rows, in each set
    factor: Tensor | None = None  # on the CPU, where the Gram matrix has too few digits
    ridge: float = 0.0
    # As functions of each standardised variable.
    bases: Sequence[Curve] = ()
    spreads: Sequence[Curve] = ()
    sample_grams: Tensor | None = None  # of the rows of `data`, if `grams` are of more
    warped: bool = False
    whole: "Family | None" = None  # if the sample's hidden factors were taken out of this
    in_groups: bool = False  # whether every variable has weights of its own in each row set
    losses: Callable[[Jobs], Tensor] | None = None  # in place of `node_losses` on `data`

    @property
    def parameter_penalty(self) -> float:
        shares = self.shares if self.in_groups else [1]
        return sum(parameter_penalty(self.count * share) for share in shares)

    @cached_property
    def scorer(self) -> Any:
        """For the search's kernel: rows that it reads itself, or a function that scores jobs."""
        data = self.data if self.losses else where_quickest(self.data)
        native = all(each.has_kernel for each in self.likelihoods)
        if native and data.features.is_cpu and not self.losses:
            return native_rows(data)
        losses = self.losses or node_losses(data, self.likelihoods)
        return lambda *jobs: losses(Jobs(*jobs)).cpu().numpy()

    @cached_property
    def scored_fits(self) -> Any:
        """Those whose losses any search has taken from the rows."""
        return _C.KnownFits(len(self.data.nodes))

    @cached_property
    def float_gram(self) -> Any:
        """As `Problem` in problem.h has it."""
        sets, size, _ = self.grams.shape
        if sets > 1 or size < _LEAST_FLOAT_LINES or size > len(self.data.nodes):
            return None
        rounded = allocate((size + 1, size), torch.float32, self.grams.device)
        rounded[:-1], rounded[-1] = self.grams[0], self.grams[0].diagonal()
        return rounded.numpy()

    @cached_property
    def tails(self) -> Tensor:
        """The kurtosis of each feature that the Gram matrices have."""
        features = self.data.features[: self.grams.shape[-1]]
        blocks = features.split(block_size(features.device, features.shape[1], on_cpu=1 << 17))
        return torch.cat([kurtosis(some.float()) for some in blocks])

    @cached_property
    def regimes(self) -> Regimes:
        return Regimes.of(self.data, self.grams, self.grams.new_tensor(self.shares))

    @cached_property
    def sample_regimes(self) -> Regimes:
        assert self.sample_grams is not None
        shares = torch.nn.functional.pad(self.data.masks.double().mean(-1), (1, 0), value=1)
        return Regimes.of(self.data, self.sample_grams, shares.cpu())

    @cached_property
    def least_variances(self) -> Array:
        """(row sets, variables): Gershgorin's bound on the eigenvalues of each one's block."""
        nodes, grams = self.data.layout(), self.grams.numpy()
        if grams.shape[1] == len(nodes.first):
            return np.asarray(grams.diagonal(0, 1, 2))
        steps = np.arange(nodes.width.max())
        inside = steps < nodes.width[:, None]
        own = nodes.first[:, None] + steps * inside
        others = (abs(grams[:, own[..., None], own[:, None]]) * inside[:, None]).sum(-1)
        return np.asarray((2 * grams[:, own, own] - others).min(-1))


def line_family(sample: Sample, gram: Tensor, factor: Tensor | None, count: float) -> Family:
    """`gram` and `factor` are on the CPU, and may come from more rows than the sample has."""
    columns = sample.columns.contiguous()
    numbers, zeros = np.arange(len(columns)), np.zeros(len(columns), np.int64)
    likelihood = np.where(np.isin(numbers, sample.context), NodeKind.CONTEXT, NodeKind.LINE)
    nodes = Nodes(likelihood, numbers, zeros + 1, zeros, numbers, *[zeros] * 5)
    data = RowData(columns, _packed(nodes), columns[:0].bool(), columns.new_empty(0, 0))
    return Family(data, [Line()] * len(columns), gram[None], count, sample.count, factor=factor)


def feature_family(
    sample: Sample,
    marginals: Mapping[int, Marginal],
    warps: Mapping[int, Array] | None = None,
    bandwidth: float = 0.0,
    own_slopes: bool = False,
    special: Mapping[int, Likelihood] | None = None,
    bends: Mask | bool = True,
) -> Family:
    """With a `bandwidth`, continuous variables get the flexible likelihood.

    They get curves if there are `warps`, which give each one's values at its marginal's knots.
    With `own_slopes`, a line's block also holds its products with the groups. `special` has any
    other likelihoods. One that `bends` leaves out acts as a line, on its warped scale.
    """
    columns, (variables, rows) = sample.unshifted, sample.columns.shape
    bases, spreads = _curves(sample, marginals, warps, np.broadcast_to(bends, variables))
    widths, spread_widths = (np.array([len(c.values) for c in cs]) for cs in (bases, spreads))
    discrete = sorted(sample.nominal)
    targets = evaluate([basis if basis is LINE else basis.first() for basis in bases], columns)
    if bandwidth and len(discrete) < variables:
        numeric = uploaded(np.delete(np.arange(variables), discrete), targets)
        targets[numeric] = ties_spread(targets[numeric])
    usual = Flexible() if bandwidth else Line()
    special = {**(special or {}), **dict.fromkeys(discrete, Levels())}
    likelihoods = [special.get(variable, usual) for variable in range(variables)]
    own = {v: kind.features(columns[v], bases[v], targets[v], v + 1) for v, kind in special.items()}
    groups = columns[:0] if sample.groups is None else group_contrasts(sample.groups)
    numbers = [] if sample.groups is None else [sample.groups[None].to(groups.dtype)]
    rest = torch.cat([targets, groups, *numbers, *own.values()])
    if own_slopes:
        sloped, widths = _with_group_slopes(evaluate(bases, columns), widths, sample)
    first, sizes = widths.cumsum() - widths, [widths.sum(), spread_widths.sum(), len(rest)]
    features = allocate((sum(sizes), rows), columns.dtype, columns.device)
    blocks, of_spreads, last = features.split(sizes)
    blocks.copy_(sloped) if own_slopes else evaluate(bases, columns, blocks)
    evaluate(spreads, columns, of_spreads)
    last.copy_(rest)
    centred = centred_(features[: sum(sizes[:2]) + variables], sample.groups)
    first_target = len(centred) - variables
    for variable in discrete:
        centred[first_target + variable] = level_numbers(columns[variable], bases[variable])
    contrasts, first_level = all_contrasts({v: marginals[v].shares for v in discrete}, bases)

    row_set, masks = sample.row_sets()
    shares = masks.double().mean(-1).tolist() if sample.set_in else [1.0]
    if not all(shares):
        raise DataError("A variable is set by an experiment in every row that has any weight.")

    likelihood = np.array([each.kind for each in likelihoods])
    likelihood[list(sample.context)] = NodeKind.CONTEXT
    nodes = Nodes(
        likelihood,
        first,
        widths,
        np.array([sample.nominal.get(v, False) for v in range(variables)]),
        first_target + np.arange(variables),
        len(blocks) + spread_widths.cumsum() - spread_widths,
        spread_widths,
        row_set,
        first_level,
        np.zeros(variables, int),
    )
    counts = np.array([len(part) for part in own.values()], int)
    nodes.own[list(own)] = (len(features) - counts.sum() + counts.cumsum() - counts) * (counts > 0)
    count = sample.count - (0 if sample.groups is None else int(sample.groups.max()))
    data = RowData(
        features,
        _packed(nodes),
        masks[1:],
        columns.new_tensor(contrasts),
        len(centred),
        len(groups),
        bandwidth,
        parameter_penalty(count) / count,
    )
    family = Family(
        data,
        likelihoods,
        _grams(data, len(blocks)),
        count,
        count,
        shares,
        ridge=_CURVED_RIDGE if warps or discrete else _STRAIGHT_RIDGE,
        bases=bases,
        spreads=spreads,
        warped=warps is not None,
    )
    if (draws := sample.hidden) is None:
        return family
    pull = slopes_on(draws, centred[: len(blocks)])
    data = partialled(data, pull, draws)
    return replace(family, data=data, grams=_grams(data, len(blocks)), whole=family)


def thinned(family: Family, step: int) -> Family:
    """Whose losses read only one row in every `step`."""
    data = family.data
    data = data._replace(
        features=data.features[:, ::step].contiguous(), masks=data.masks[:, ::step].contiguous()
    )
    grams = _grams(data, family.grams.shape[-1]) if family.bases else None
    return replace(family, data=data, sample_grams=grams, sample_count=family.sample_count / step)


def _grams(data: RowData, size: int) -> Tensor:
    parts = [data.features[:size], *(data.features[:size, mask] for mask in data.masks)]
    grams = [mean_products(part)[None] for part in parts]
    return moved(torch.cat(grams) if len(data.masks) else grams[0], HOST)


def partialled(data: RowData, pull: Tensor, draws: Tensor) -> RowData:
    """Less each feature's `pull` on hidden factors. Spreads and levels stay as they are."""
    nodes, features = data.layout(), data.features.clone()
    features[: len(pull)].addmm_(pull, draws, alpha=-1)
    apart = (nodes.target != nodes.first) & (nodes.likelihood != NodeKind.LEVELS)
    features[nodes.target[apart].tolist()] -= pull[nodes.first[apart].tolist()] @ draws
    return data._replace(features=features)


def _packed(nodes: Nodes) -> Tensor:
    return torch.from_numpy(np.stack(nodes, 1).astype(np.int64))


def _curves(
    sample: Sample,
    marginals: Mapping[int, Marginal],
    warps: Mapping[int, Array] | None,
    bends: Mask,
) -> tuple[list[Curve], list[Curve]]:
    """Each variable's basis for a child's mean, and for a child's spread."""
    bases, spreads = dict.fromkeys(range(len(bends)), LINE), dict[int, Curve]()
    for variable in sample.nominal:
        bases[variable] = marginals[variable].indicators()
        if warps and bends[variable]:
            spreads[variable] = bases[variable]
    numeric = [v for v in warps or () if v not in sample.nominal]
    if warps and (lines := [v for v in numeric if not bends[v]]):
        own = Marginal.stacked([marginals[v] for v in lines])
        found = orthonormal(own, filled_up([warps[v] for v in lines])[None])
        bases.update(zip(lines, found, strict=True))
    if warps and (bent := [v for v in numeric if bends[v]]):
        own = Marginal.stacked([marginals[v] for v in bent])
        found = splines(own, spline_size(sample.count), filled_up([warps[v] for v in bent]))
        bases.update(zip(bent, found, strict=True))
        # On normal scores, a spread can rise, fall or be least in the middle, and never explodes.
        # But those would stretch the ends of a bounded variable, which keeps its values.
        count = 2 + (sample.count >= TUNING.levelling_rows)
        values = own.standardised(own.knots)
        z = np.where((np.ptp(values, 1) < np.ptp(own.scores, 1))[:, None], values, own.scores)
        shapes = np.array([z, np.hypot(1, z), np.tanh(z)][:count])
        spreads.update(zip(bent, orthonormal(own, shapes), strict=True))
    return [*bases.values()], [spreads.get(v, own.first(0)) for v, own in bases.items()]


def _with_group_slopes(blocks: Tensor, widths: Indices, sample: Sample) -> tuple[Tensor, Indices]:
    assert sample.groups is not None
    contrasts, parts = group_contrasts(sample.groups), []
    for variable, block in enumerate(centred_(blocks, sample.groups).split(widths.tolist())):
        parts.append(block if variable in sample.nominal else torch.cat([block, block * contrasts]))
    return torch.cat(parts), np.array([len(part) for part in parts])
