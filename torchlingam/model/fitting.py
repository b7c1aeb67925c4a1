"""Mechanisms for the terms that a likelihood search chose."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from torchlingam.edges import Indices
from torchlingam.likelihoods.coarse import (
    Coarsened,
    Heaps,
    coarse_columns,
    completed,
    intervals,
    logistic_scale,
)
from torchlingam.likelihoods.flexible import LocationScale
from torchlingam.likelihoods.levels import LevelChoice, fit_levels
from torchlingam.likelihoods.mechanisms import Mechanism
from torchlingam.likelihoods.sample import group_basis, parameter_penalty
from torchlingam.ops.flexible_loss import flexible_losses, spread_slopes
from torchlingam.ops.group_slopes import group_slopes
from torchlingam.regression.curves import Array, Curve, evaluate, padded
from torchlingam.regression.least_squares import LeastSquares, group_means
from torchlingam.search.structure import Selection
from torchlingam.tuning import TUNING

_MOST_PRODUCTS = 300


class Fitted(NamedTuple):
    mechanism: Mechanism
    spread_parents: list[int]
    varied_parents: list[int]  # whose slopes differ between groups


# A fit that waits until its mechanism is wanted.
Deferred = Callable[[], Fitted | None]


def all_fitted(mechanisms: Mapping[int, Mechanism | Deferred]) -> dict[int, Mechanism]:
    with torch.inference_mode(False), torch.no_grad():
        return {
            variable: own if isinstance(own, Mechanism) else cast(Fitted, own()).mechanism
            for variable, own in mechanisms.items()
        }


class _OwnSlopes(NamedTuple):
    residuals: Tensor  # what they leave
    parents: list[int]  # that have them
    means: list[Array]  # what each term adds to the mean
    factors: list[list[Array]]  # and to each factor of their products


class MechanismFitter:
    """The group is one more variable."""

    def __init__(self, selection: Selection) -> None:
        assert selection.sample is not None
        assert selection.units is not None
        # It may outlive the fit, so it lets go of the search and of what is held for each pair.
        self.selection = selection._replace(joined=None, faint=None, refit=None)
        self.sample = selection.sample
        self.mean, self.scale = mean, scale = selection.units
        self.penalty = parameter_penalty(self.sample.count) / self.sample.count
        self.columns, self.group = self.sample.columns, list[Curve]()
        if self.sample.groups is not None:
            if len((basis := group_basis(self.sample.groups)).knots) > 1:
                self.group = [basis]
            self.columns = torch.cat(
                [self.columns, self.sample.groups[None].to(self.columns.dtype)]
            )
            self.mean, self.scale = np.append(mean, 0), np.append(scale, 1)

    def _terms(self, child: int) -> tuple[list[int], list[Curve], Tensor]:
        """The parents with the group first, their curves, and the child's rows."""
        found, bases = self.selection.found, self.selection.bases
        edges = found.child == child
        parents = found.parent[edges].tolist()
        curves = [
            Curve(bases[parent].knots, bases[parent].values[: None if whole else 1])
            for parent, whole in zip(parents, found.whole[edges], strict=True)
        ]
        rows = self.columns[:, self.sample.rows_of(child)]
        return [len(bases)] * len(self.group) + parents, self.group + curves, rows

    def _tables(
        self, parents: list[int], outputs: list[list[Array]], curves: list[Curve]
    ) -> dict[str, Tensor]:
        if not parents:
            return {
                "knots": torch.from_numpy(np.empty((0, 2))),
                "values": torch.from_numpy(np.empty((0, len(outputs), 2))),
            }
        tables = [
            Curve(self._in_units(curve.knots, parent), np.stack(values))
            for parent, curve, *values in zip(parents, curves, *outputs, strict=True)
        ]
        return dict(zip(("knots", "values"), padded(tables), strict=True))

    def continuous(self, child: int, only_if_needed: bool = False) -> Fitted | None:
        """`only_if_needed` gives None where lines, with no product, say it all."""
        parents, curves, rows = self._terms(child)
        own = self.selection.bases[child]
        target = evaluate([Curve(own.knots, own.values[:1])], rows[[child]])[0]
        skip = len(self.group)
        design, groups = (
            evaluate(curves[skip:], rows[parents[skip:]]),
            rows[-1].long() if skip else None,
        )
        if self.sample.hidden is not None:  # their part stays in the noise
            design = torch.cat([design, self.sample.hidden[:, self.sample.rows_of(child)]])
        fit = LeastSquares(design, target[None], groups)
        heaps = coarse_columns(rows[[child]], (), self.sample.copies).get(0)
        if heaps is not None and self.selection.flexible:
            observed, bounds = target[None], intervals(heaps, rows[child], own, target, 1)[:, None]
            for _ in range(2):  # the second frees each slope from the one stretch
                shift = observed - target
                drawn = completed(fit.residuals + shift, observed, bounds)
                fitted = target - fit.residuals[0]
                target = (fitted + drawn.stretch * (fitted - fitted.mean()) + drawn.residuals)[0]
                fit = LeastSquares(design, target[None], groups)
        pairs = self._products(design, fit, rows, parents[skip:])
        if only_if_needed and not len(pairs):
            return None
        widths = [len(design)]
        if len(pairs):
            leading = self._leading(parents[skip:])
            features = evaluate(leading, rows[parents[skip:]])
            owners = np.repeat(range(len(leading)), [len(curve.values) for curve in leading])
            used = features.new_tensor(np.isin(owners, owners[pairs]))[:, None]
            design = torch.cat(
                [design, features * used, features[pairs[:, 0]] * features[pairs[:, 1]]]
            )
            fit, widths = LeastSquares(design, target[None], groups), [*widths, len(features)]
        levels, weights = target - fit.slopes[0] @ design, fit.slopes[0].cpu().numpy()
        intercept, means = float(levels.mean()), _combined(curves[skip:], weights[: widths[0]])
        factors: list[list[Array]] = []
        if len(pairs):
            added = _combined(leading, weights[widths[0] : sum(widths)])
            means, units = [a + b for a, b in zip(means, added, strict=True)], np.eye(len(owners))
            for (first, second), slope in zip(pairs, weights[sum(widths) :], strict=True):
                for own_weights in (slope * units[first], units[second]):
                    factors.append(
                        [0 * c.knots for c in self.group] + _combined(leading, own_weights)
                    )

        spreads = [*self.group, *(self.selection.spreads[p] for p in parents[len(self.group) :])]
        if not self.selection.flexible:
            spreads = self.group + [Curve(c.knots, c.values[:0]) for c in curves[len(self.group) :]]
        features = evaluate(spreads, rows[parents])
        by_group = self._own_slopes(fit.residuals[0], rows, parents, curves)
        residuals = by_group.residuals
        slopes = self._spread(residuals, features, spreads)
        log_scale = slopes @ features
        if groups is not None:
            offsets = group_means((levels - intercept)[None], groups, count=len(curves[0].knots))
            means.insert(0, offsets[0].cpu().numpy())
        means = [a + b for a, b in zip(means, by_group.means, strict=True)]
        factors += by_group.factors
        by_parent = _combined(spreads, slopes.cpu().numpy())
        tensors = self._tables(parents, [means, by_parent, *factors], curves) | {
            "warp": torch.from_numpy(np.stack([self._in_units(own.knots, child), own.values[0]])),
            "limits": torch.stack(log_scale.aminmax()).cpu(),
            "intercept": torch.from_numpy(np.pad([intercept], (0, 1 + len(factors)))),
        }
        if heaps is not None:
            noise = residuals * (-log_scale).exp()
            tensors |= self._coarsening(heaps, rows[child], child, noise)
        mechanism = (LocationScale if heaps is None else Coarsened)(parents, **tensors)
        spread = [p for p, part in zip(parents, by_parent, strict=True) if part.any()]
        return Fitted(mechanism, spread, by_group.parents)

    def _in_units(self, values: Array, variable: int) -> Array:
        return np.asarray(values * self.scale[variable] + self.mean[variable])

    def _coarsening(
        self, heaps: Heaps, column: Tensor, child: int, noise: Tensor
    ) -> dict[str, Tensor]:
        table = self._in_units(np.stack(heaps), child)
        seen = column if self.sample.seen is None else self.columns[child, self.sample.seen[child]]
        values = self._in_units(seen.cpu().numpy(), child)
        # Standardising has cost the values their last digits.
        table[0] = table[0].round(11 - int(np.log10(np.abs(values).max())))
        whole = np.allclose(values, values.round(), 0, 1e-9 * np.abs(values).max())
        tensors = {"heaps": table, "step": np.array(float(whole))}
        return {k: torch.from_numpy(v) for k, v in tensors.items()} | {
            "noise_scale": logistic_scale(noise)[0].cpu()
        }

    def _own_slopes(
        self, residuals: Tensor, rows: Tensor, parents: list[int], curves: list[Curve]
    ) -> _OwnSlopes:
        def nothing() -> list[Array]:
            return [np.zeros(len(curve.knots)) for curve in curves]

        places = [
            at
            for at, parent in enumerate(parents[1:], 1)
            if not self.sample.nominal.get(parent) or len(curves[at].values) == 1
        ]
        if not (self.group and len(self.group[0].values) and self.selection.flexible and places):
            return _OwnSlopes(residuals, [], nothing(), [])
        firsts = [Curve(curves[at].knots, curves[at].values[:1]) for at in places]
        lines, group = evaluate(firsts, rows[[parents[at] for at in places]]), rows[-1].long()
        centres = group_means(lines, group, count=len(curves[0].knots))
        centred = lines - centres[:, group]
        found = group_slopes(residuals[None], centred[None], group, centres.shape[1], self.penalty)
        changes = found.changes[0].T.cpu().numpy()
        own = _OwnSlopes(residuals - found.fitted[0], [], nothing(), [])
        own.means[0] -= (changes * centres.cpu().numpy()).sum(0)
        for at, slopes, varied in zip(places, changes, found.varied[0].tolist(), strict=True):
            if varied:
                own.parents.append(parents[at])
                own.factors.extend([nothing(), nothing()])
                own.factors[-2][0], own.factors[-1][at] = slopes, curves[at].values[0]
            else:
                own.means[at] += slopes[0] * curves[at].values[0]
        return own

    def _leading(self, parents: list[int]) -> list[Curve]:
        """The functions of each that may enter a product: a discrete one's all, or else one."""
        curves = []
        for parent in parents:
            basis, spread = self.selection.bases[parent], self.selection.spreads[parent]
            own = spread if len(spread.values) else basis  # on normal scores it cannot explode
            curves.append(
                basis if parent in self.sample.nominal else own._replace(values=own.values[:1])
            )
        return curves

    def _products(
        self, design: Tensor, fit: LeastSquares, rows: Tensor, parents: list[int]
    ) -> Indices:
        """Pairs of `_leading` functions, added one at a time while they pay for themselves."""
        curves = self._leading(parents)
        owners = np.repeat(range(len(curves)), [len(curve.values) for curve in curves])
        pairs = np.argwhere(owners[:, None] < owners)
        if not 0 < len(pairs) <= min(_MOST_PRODUCTS, rows.shape[1] // 10):
            return pairs[:0]
        leading, groups = evaluate(curves, rows[parents]), rows[-1].long() if self.group else None
        tried = torch.cat([leading[pairs[:, 0]] * leading[pairs[:, 1]], fit.residuals])
        left, chosen = (
            LeastSquares(torch.cat([design, leading]), tried, groups).residuals,
            list[int](),
        )
        least = self.penalty + math.log(len(pairs) + 1) / self.sample.count
        while True:
            # Scored by its own rows' errors, or a spread that follows a parent would pass for it.
            sums, sizes = left[:-1] @ left[-1], left[:-1].square().sum(-1)
            usual = (
                (left[:-1] * left[-1]).square().sum(-1).maximum(sizes * left[-1].square().mean())
            )
            gains = sums.square() / (usual + 1e-9) / (2 * rows.shape[1]) * (sizes > 1e-6)
            if gains.max() <= least:
                return np.asarray(pairs[chosen])
            chosen.append(best := int(gains.argmax()))
            left = left - (left @ left[best] / sizes[best]).outer(left[best])

    def _spread(self, residuals: Tensor, features: Tensor, spreads: list[Curve]) -> Tensor:
        """Weights on the features, which are zero unless a changing spread is the likelier."""
        if len(features) == 0:
            return features.new_zeros(len(features))
        numbers = np.repeat(range(len(spreads)), [len(curve.values) for curve in spreads])
        batch = residuals[None], features[None], torch.from_numpy(numbers).to(features.device)[None]
        slopes, used = spread_slopes(*batch, self.penalty)
        if not used.any():
            return slopes[0]
        steady, changing = flexible_losses(*batch, TUNING.bandwidth, self.penalty)
        return slopes[0] * (changing < steady)

    def discrete(self, child: int, values: tuple[float, ...]) -> Fitted:
        """`values` are those of its levels, in the user's units."""
        parents, curves, rows = self._terms(child)
        own = self.selection.bases[child]
        knots = rows.new_tensor(own.knots)
        places = torch.bucketize(rows[child], (knots[1:] + knots[:-1]) / 2)
        counts = np.bincount(places.cpu().numpy(), minlength=len(knots)).clip(min=0.01)
        contrasts = np.vstack([np.log(counts / counts.sum()), own.values]).T
        design = torch.cat([torch.ones_like(rows[:1]), evaluate(curves, rows[parents])])
        intercepts = 1 + sum(len(curve.values) for curve in self.group)
        outputs = int(self.selection.found.outputs[child])
        weights = fit_levels(design[None], intercepts, places, rows.new_tensor(contrasts), outputs)[
            1
        ]
        logits = contrasts[:, 1:] @ weights[0].cpu().numpy().T
        rough = self._in_units(own.knots, child)
        levels = np.array(values)[np.abs(rough[:, None] - values).argmin(1)]
        tables = [_combined(curves, row[1:]) for row in logits]
        if self.group and not len(self.group[0].values):
            # One of many groups has too few rows for a fit of its own, so its counts set its odds.
            chances = (
                rows.new_tensor(contrasts[:, :1]) + rows.new_tensor(logits) @ design
            ).softmax(0)
            events, groups = torch.nn.functional.one_hot(places, len(knots)).T, rows[-1].long()
            totals = rows.new_ones(2 * len(knots), len(self.group[0].knots))
            seen, expected = totals.index_add_(1, groups, torch.cat([events, chances])).chunk(2)
            for table, odds in zip(tables, (seen / expected).log().cpu().numpy(), strict=True):
                table[0] = odds
        mechanism = LevelChoice(
            parents,
            torch.from_numpy(levels),
            intercept=torch.from_numpy(contrasts[:, 0] + logits[:, 0]),
            **self._tables(parents, tables, curves),
        )
        return Fitted(mechanism, [], [])


def _combined(curves: list[Curve], weights: Array) -> list[Array]:
    """Each curve's functions, summed by its run of the weights."""
    ends = np.cumsum([len(curve.values) for curve in curves])
    return [
        weights[end - len(c.values) : end] @ c.values for c, end in zip(curves, ends, strict=True)
    ]
