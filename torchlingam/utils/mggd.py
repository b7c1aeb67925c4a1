"""The multivariate generalised Gaussian law, whose density falls as exp(-distance ** 2β / 2)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, special
from sklearn.utils import check_array, check_random_state

from torchlingam.edges import Array

_LOG_SHAPES, _MOST_STEPS = (-4.0, 4.0), 200


@dataclass(eq=False)
class MGGD:
    """`cov` is the scatter matrix. It is the covariance only for a `beta` of 1, the Gaussian."""

    mean: Any
    cov: Any
    beta: float = 1
    tolerance: float = 1e-6

    def __post_init__(self) -> None:
        self.mean, self.cov = np.array(self.mean, float), np.array(self.cov, float)
        if self.cov.shape != self.mean.shape * 2 or not np.allclose(self.cov, self.cov.T):
            raise ValueError("cov must be symmetric, with a row for each entry of mean.")
        values = np.linalg.eigvalsh(self.cov)
        if values[0] <= self.tolerance * values[-1] or self.beta <= 0:
            raise ValueError("cov must be positive definite, and beta positive.")

    def rvs(self, size: int, random_state: Any = None) -> Array:
        """`size` rows. With no `random_state`, from NumPy's global stream."""
        rng, width = check_random_state(random_state), len(self.mean)
        radii = rng.gamma(width / 2 / self.beta, 2, (size, 1)) ** (0.5 / self.beta)
        directions = rng.standard_normal((size, width))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        return np.asarray(self.mean + radii * directions @ np.linalg.cholesky(self.cov).T)


class MGGDEstimator:
    def fit(self, X: Any, eps: float = 1e-6) -> MGGD:
        """By maximum likelihood, about the rows' mean. `eps` is the precision of `beta`."""
        rows = check_array(np.reshape(np.asarray(X), (len(X), -1)))
        centred, width, beta = rows - rows.mean(0), rows.shape[1], 1.0
        scatter = centred.T @ centred / len(rows)
        for _ in range(_MOST_STEPS):
            squares = (centred @ np.linalg.inv(scatter) * centred).sum(1).clip(min=1e-12)
            found = optimize.minimize_scalar(_misfit, bounds=_LOG_SHAPES, args=(squares, width))
            before, beta = beta, float(np.exp(found.x))
            size = (beta * np.mean(squares**beta) / width) ** (1 / beta)
            weights = beta * (squares / size) ** (beta - 1)
            # The plain fixed point diverges for light tails, so it is damped.
            step = 1 / max(beta, 1)
            scatter = (1 - step) * size * scatter + step * (weights * centred.T) @ centred / len(
                rows
            )
            if abs(beta - before) < eps:
                break
        return MGGD(rows.mean(0), scatter, beta, 0)


def _misfit(log_shape: float, squares: Array, width: int) -> float:
    """Minus the log likelihood of a row, at the scatter's best size."""
    beta = np.exp(log_shape)
    half, mean = width / 2 / beta, special.logsumexp(beta * np.log(squares), b=1 / len(squares))
    return float(special.gammaln(half) - log_shape + half * (mean - np.log(half) + 1))
