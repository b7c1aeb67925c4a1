"""Gaussian factor analysis by maximum likelihood, of a covariance matrix."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dsygv

from torchlingam.dag import Mask
from torchlingam.edges import Array, Indices

_STEPS, _SPARE_DIRECTIONS, _SHIFT, _SETTLED = 12, 4, 0.01, 1e-8
# Of a variable's variance. A factor that leaves it less would only be a copy of it.
_LEAST_NOISE = 0.02
# In log likelihood, of a loading that may be zero. Those of a factor of pure noise gain about 1.
CHOICE_PRICE = 1.5

Among = Indices | slice  # the variables that may have loadings
EVERY = slice(None)


class Analysis(NamedTuple):
    loadings: Array  # (variables, factors)
    noise: Array  # each variable's own variance
    directions: Array  # the leading eigenvectors, for the next analysis to start from
    among: Among = EVERY

    @property
    def scaled(self) -> Array:
        return np.asarray(self.loadings / np.sqrt(self.noise)[:, None])

    def posterior(self, seen: Mask | None = None) -> tuple[Array, Array]:
        """The weights that give the factors' mean from a row, and their covariance given it.

        With `seen`, (patterns, variables), there is one of each for every pattern.
        """
        weighted = (self.loadings / self.noise[:, None]).T
        weighted = weighted if seen is None else weighted * seen[:, None]
        spread = np.linalg.inv(np.eye(self.loadings.shape[1]) + weighted @ self.loadings)
        return spread @ weighted, np.asarray(spread, float)


def factor_analysis(
    covariance: Array, rows: float, most: int, start: Analysis | None = None, among: Among = EVERY
) -> Analysis:
    """With as many factors as pay half the BIC's price, or with `most` if `rows` is infinite."""
    among = among if start is None else start.among
    all_noise, covariance = covariance.diagonal().copy(), covariance[among][:, among]
    size, variances = len(covariance), covariance.diagonal()
    noise = (all_noise if start is None else start.noise)[among]
    noise = noise.clip(_LEAST_NOISE * variances, variances)
    directions = np.empty((size, 0)) if start is None else start.directions
    if directions.shape[1] <= most:  # a start with fewer factors has used up its spare ones
        fresh = np.arange(directions.shape[1], min(most + _SPARE_DIRECTIONS, size)) + 1
        probes = np.sin(np.outer(range(1, size + 1), fresh) ** 2.0)
        directions = np.linalg.qr(np.hstack([directions, covariance @ probes])).Q
    price = size * math.log(rows) / rows / 2 if math.isfinite(rows) else 0
    for _ in range(_STEPS if start is None else _STEPS // 3):
        roots = np.sqrt(noise)[:, None]
        # Rayleigh-Ritz in one call. The shift keeps the directions apart on very few rows.
        directions = covariance @ (directions / roots) / roots + _SHIFT * directions
        scaled = directions / roots
        values, turn, _ = dsygv(scaled.T @ covariance @ scaled, directions.T @ directions)
        values, directions = values[::-1].clip(min=1), directions @ turn[:, ::-1]
        count = int((values[:most] - 1 - np.log(values[:most]) >= price).sum())
        loadings = roots * directions[:, :count] * np.sqrt(values[:count] - 1)
        noise = (variances - (loadings**2).sum(1)).clip(min=_LEAST_NOISE * variances)
    # Rounding decides an eigenvector's sign, and would then change every draw of its factor.
    signed = np.zeros((len(all_noise), count))
    signed[among], all_noise[among] = loadings * np.copysign(1, (loadings**3).sum(0)), noise
    return Analysis(signed, all_noise, directions, among)


def loaded_variables(covariance: Array, rows: float, count: int) -> Among:
    """Those that clearly correlate with another, unless loadings of the rest would pay too.

    Among all variables of a wide table, chance correlations drown a factor of a few.
    """
    variances = covariance.diagonal()
    least = 2 * math.log(rows**0.5 * len(variances)) / rows  # what an edge would cost
    few = np.flatnonzero((covariance**2 > least * np.outer(variances, variances)).sum(1) > 1)

    def cost(among: Among) -> float:
        found = factor_analysis(covariance, math.inf, count, among=among)
        volume = np.log(found.noise).sum() - np.linalg.slogdet(found.posterior()[1])[1]
        return float(rows / 2 * volume + CHOICE_PRICE * found.loadings[among].size)

    return few if 2 * count < len(few) < len(variances) and cost(few) < cost(EVERY) else EVERY


def varimax(loadings: Array) -> Array:
    """Turned so that each factor's loadings are as unequal as can be (Kaiser, 1958)."""
    turned = loadings
    for _ in range(30):
        left, _, right = np.linalg.svd(loadings.T @ (turned**3 - turned * (turned**2).mean(0)))
        last, turned = turned, loadings @ left @ right
        if np.abs(turned - last).max() < _SETTLED * np.abs(turned).max():
            break
    return turned


def sparser_rotations(
    weights: Array, lines: Indices, analysis: Analysis, penalty: float
) -> Iterator[Array]:
    """Other `weights` that give residuals with as many factors, those with fewest edges first.

    A factor less a multiple of one variable's residual is a factor too, and moves that variable's
    slopes by that multiple of the loadings. So a search can end with the variable as a cause of all
    that the factor moves. `lines` are the variables' own features. `penalty` is an edge's, a row.
    """
    roots, loadings = np.sqrt(analysis.noise), varimax(analysis.scaled)
    slopes = -weights[:, lines] * (1 - np.eye(len(lines))) / roots[:, None]
    options = []
    for variable in np.flatnonzero(np.count_nonzero(slopes, 0) > 1):
        own, others = slopes[:, variable], loadings * (np.arange(len(lines)) != variable)[:, None]
        children = np.flatnonzero(own)
        # Each multiple frees one child by one factor, and the last frees them all as best it can.
        single = (own[children, None] / others[children])[..., None] * np.eye(loadings.shape[1])
        joint = np.linalg.lstsq(others[children], own[children])[0]
        moves = np.vstack([*single, joint]) @ others.T
        edges = ((roots[variable] * (own - moves)) ** 2 / 2 / penalty).clip(max=1).sum(1)
        options.append((edges.min() - len(children), variable, moves[edges.argmin()] * roots))
    for _, variable, move in sorted(options, key=lambda option: option[0]):
        yield weights + np.outer(move, weights[variable])
