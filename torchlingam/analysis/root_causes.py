"""Whose equation changed, between normal rows and later ones. Tables are (variables, rows)."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from scipy import special
from torch import Tensor

from torchlingam.dag import Mask, components, descendants
from torchlingam.edges import Array, Kind
from torchlingam.graph import CausalGraph
from torchlingam.model.attribution import attributed
from torchlingam.model.equations import EquationSystem
from torchlingam.table.assumptions import warn

CHANGES = ("mean", "spread", "slope")
# For the tests of the equations together, and again for those of the target.
_LEVEL = 0.025
_USUAL_RANGE = 0.01, 0.99
# An equation's error is taken to grow by this many times for each half range that a parent lies
# outside its usual range. Latencies, for one, move together in an incident as they never do before.
_EXTRAPOLATION = 2.0
_ATTRIBUTED_ROWS = 200
_MOVED = 2.5  # standard errors


@dataclass
class Comparison:
    """The first `size` variables may be to blame. Others are earlier values, or groups."""

    equations: EquationSystem
    graph: CausalGraph
    values: Tensor  # the normal rows, and then the later ones
    normal: int  # how many those are
    size: int

    @cached_property
    def seen(self) -> Mask:
        return np.asarray(~self.values.isnan().cpu().numpy())

    @cached_property
    @torch.no_grad()
    def filled(self) -> Tensor:
        """A gap takes what its equation gives, and is itself no evidence."""
        gaps, usual = self.values.isnan(), self.values[:, : self.normal].nanmean(1, keepdim=True)
        values = self.values.where(~gaps, usual.nan_to_num(0.0))
        for variable in np.concatenate(components(self.graph.parents())).tolist():
            if not self.seen[variable].all():
                values[variable] = self.equations.mean(variable, values).where(
                    gaps[variable], values[variable]
                )
        return values

    @cached_property
    @torch.no_grad()
    def noise(self) -> Tensor:
        return self.equations.drawn_noise(self.filled)

    @torch.no_grad()
    def shares(self, target: int) -> Array:
        """Of the change in its mean, from a few rows of each table."""
        usual, means = self.noise[:, : self.normal].mean(1), []
        for rows in self.noise.tensor_split([self.normal], 1):
            step = rows.shape[1] // _ATTRIBUTED_ROWS + 1 if len(self.equations.mechanisms) else 1
            means.append(
                attributed(self.equations, rows[:, ::step], usual, target, self.size).mean(1)
            )
        change = (means[1] - means[0]).cpu().numpy()
        return np.asarray(change / (change.sum() or math.nan))

    def _scores(self, values: Array, variable: int, widening: Array | float = 1.0) -> Array:
        """Normal scores among the normal rows, with NaN for the variable's gaps."""
        known = np.sort(values[: self.normal][self.seen[variable, : self.normal]])
        if len(known) < 2:
            return np.full(len(values), np.nan)
        centre = known[len(known) // 2]
        known, values = known - centre, (values - centre) / widening  # which keeps ties exact
        below, through = (np.searchsorted(known, values, side) for side in ("left", "right"))
        # Tied rows are spread over their ranks, or their scores would be far from normal.
        within = np.random.default_rng(variable).random(len(values))
        scores = special.ndtri((below + 0.5 + within * (through - below)) / (len(known) + 1))
        reach = np.where(values > 0, known[-1], -known[0]).clip(min=known.std() + 1e-300)
        # Past the normal rows, the tail falls on as a power, at the rate that it has there.
        scores *= np.sqrt(1 + np.log((np.abs(values) / reach).clip(min=1)))
        return np.asarray(np.where(self.seen[variable], scores, np.nan))

    def _evidence(self, scores: Array, parents: Array) -> Array:
        """-log p of each of the `CHANGES`."""
        before, later = np.split(np.nan_to_num(scores), [self.normal])
        if not (count := int(np.isfinite(scores[self.normal :]).sum())):
            return np.zeros(len(CHANGES))
        # Rows that follow their neighbours, and the normal rows' own error, leave less to go by.
        follows = np.clip(before[1:] @ before[:-1] / (before @ before + 1e-300), 0, 1 - 1e-9)
        each = min(float((1 + follows) / (1 - follows)), count) * (1 + count / self.normal)
        mean = special.log_ndtr(-abs(later.sum()) / (count * each) ** 0.5)
        squares, freedom = later @ later / max(before.var(), 1) / each, count / each
        cube = ((squares / freedom) ** (1 / 3) - 1 + 2 / (9 * freedom)) / (2 / (9 * freedom)) ** 0.5
        spread = special.log_ndtr(-abs(cube) if count > 1 else 0)  # Wilson and Hilferty's (1931)
        usual, products = np.split(np.nan_to_num(parents * scores), [self.normal], 1)
        # An equation that misfits leaves a slope in the normal rows too.
        products -= usual.sum(1, keepdims=True) / self.normal * count / len(later)
        slopes = products.sum(1) ** 2 / ((products**2).sum(1) * each + 1e-300)
        slope = special.log_ndtr(-(slopes.max(initial=0) ** 0.5)) + math.log(max(len(parents), 1))
        return np.asarray((-np.array([mean, spread, slope]) - math.log(2)).clip(min=0))

    @cached_property
    def _array(self) -> Array:
        return np.asarray(self.filled.cpu().numpy())

    @cached_property
    def _marginal(self) -> Array:
        return np.stack([self._scores(self._array[v], v) for v in range(len(self.graph.names))])

    @cached_property
    def _moves(self) -> Array:
        """Of each one's mean, in standard errors."""
        later = self._marginal[:, self.normal :]
        return np.asarray(
            np.abs(np.nansum(later, 1)) / np.isfinite(later).sum(1).clip(min=1) ** 0.5
        )

    @cached_property
    def _outside(self) -> Array:
        """How far each later value lies outside the usual range, in halves of it."""
        low, high = np.quantile(self._array[:, : self.normal], _USUAL_RANGE, 1, keepdims=True)
        excess = np.maximum(self._array - high, low - self._array).clip(min=0)
        return np.asarray(2 * excess / np.where(high > low, high - low, np.inf))

    @cached_property
    def _chances(self) -> Array:
        """[effect, cause]: that their edge points that way; and 1 for a pair with no open edge."""
        edges, chances = self.graph.edge_list, np.ones((len(self.graph.names),) * 2)
        doubtful = edges[edges.kind == Kind.UNDECIDED]
        chances[doubtful.effect, doubtful.cause] = forward = np.nan_to_num(
            doubtful.forward, nan=0.5
        )
        chances[doubtful.cause, doubtful.effect] = 1 - forward
        return chances

    def by_itself(self, variable: int) -> Array:
        return self._evidence(self._marginal[variable], self._marginal[:0])

    def given_parents(self, variable: int) -> Array:
        """The evidence of each kind of change in its equation."""
        moves, values, fitted = (
            self._moves,
            self._array,
            np.array(self.equations.parents[variable], int),
        )
        fitted, moved = fitted[fitted < len(moves)], moves > _MOVED
        # A shock fades along a path, so an open edge runs from the end that moved more.
        is_open = (self._chances[variable] < 1) & (moved | moved[variable])
        parents = np.flatnonzero(
            np.where(is_open, moves > moves[variable], np.isin(range(len(moves)), fitted))
        )
        errors = self.noise[variable].cpu().numpy()
        if set(parents) != set(fitted):
            design = np.vstack([values[parents], np.ones(len(errors))]).T
            line = np.linalg.lstsq(design[: self.normal], values[variable, : self.normal], None)[0]
            errors = values[variable] - design @ line
        widening = 1 + _EXTRAPOLATION * self._outside[parents[parents % self.size != variable]].sum(
            0
        )
        found = self._evidence(self._scores(errors, variable, widening), self._marginal[parents])
        if moved[parents].any():  # one that stayed normal then passed nothing on
            found = found.clip(max=self.by_itself(variable).max())
        if (outwards := self._chances[moved, variable].prod()) < 1:  # it may come first after all
            found = np.maximum(found, self.by_itself(variable) + math.log(outwards + 1e-300))
        return found

    def sizes(self) -> Array:
        """Of each one's later departures, in its usual standard deviations."""
        before, later = np.split(self._array, [self.normal], 1)
        squares = (later - before.mean(1, keepdims=True)) ** 2
        return np.asarray(np.sqrt(squares.mean(1) / before.var(1).clip(min=1e-300)))


def ranking(comparison: Comparison, target: int, summary: Mask, shares: Array) -> pd.DataFrame:
    """`summary` marks the edges among the variables, at any lag."""
    graph, size, sizes = comparison.graph, comparison.size, comparison.sizes()
    undecided = graph.mask(Kind.UNDECIDED)[:size, :size]
    candidates = np.flatnonzero(descendants((summary | undecided.T).T, target))
    evidence = np.array([comparison.given_parents(variable) for variable in candidates.tolist()])
    # One that moved less than the target can account for only part of that.
    enough = (sizes[candidates] / max(sizes[target], 1)).clip(max=1)
    scores = (evidence.max(1) * enough - math.log(evidence.size)) / math.log(10)
    moved = comparison.by_itself(target).max() > math.log(len(CHANGES) / _LEVEL)
    changed = (scores > -math.log10(_LEVEL)) | (moved & (scores == scores.max()))
    table = {
        "variable": graph.variables.at(candidates),
        "share": shares[candidates],
        "score": scores.clip(min=0),
        "change": np.where(changed, np.array(CHANGES)[evidence.argmax(1)], ""),
    }
    if not changed.any():
        warn(f"Nothing that can reach {graph.names[target]!r} changed beyond chance.", UserWarning)
    order = np.argsort(-scores, kind="stable")[: len(scores) * changed.any()]
    return pd.DataFrame(table).iloc[order].reset_index(drop=True)
