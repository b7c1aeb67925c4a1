"""LiNA and MDLiNA: a graph of latent factors, each of which several columns measure."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import quadratic_assignment

from torchlingam.edges import Array
from torchlingam.errors import DataError, check_count, check_range
from torchlingam.estimators.base import warn_if_set
from torchlingam.estimators.published.direct_lingam import DirectLiNGAM
from torchlingam.graph import CausalGraph
from torchlingam.regression.measurement import confirmed_factors
from torchlingam.table.assumptions import silenced
from torchlingam.table.convert import TableLike, read_source
from torchlingam.table.gate import checked_table

_OPTIMISER_OPTIONS = ("lambda1", "lambda2", "loss_type", "max_iter", "h_tol", "rho_max")


class _Domain(NamedTuple):
    loadings: Array  # in the columns' units, for factors of unit variance
    correlations: Array  # of the factors, free of the errors of measurement
    scores: Array  # (rows, factors)
    scale: Array

    @classmethod
    def of(cls, X: TableLike, measures: Array, scale: Array) -> "_Domain":
        table = checked_table(X, "cpu")
        if len(measures) != len(table.names) or ((measures != 0).sum(0) < 2).any():
            raise DataError("G_sign needs a row for each column, and two columns for each factor.")
        if scale.shape != measures.shape[1:] or not (scale > 0).all():
            raise DataError("scale needs a positive number for each factor.")
        gram = (table.factor @ table.factor.T).numpy()
        loadings, correlations, noise = confirmed_factors(gram, measures != 0)
        weighted = loadings.T / noise
        scores = np.linalg.solve(weighted @ loadings, weighted @ table.columns.numpy()).T
        return cls(loadings * table.scale.numpy()[:, None], correlations, scores, scale)

    def matched(self, first: "_Domain") -> "_Domain":
        """With its factors in the order that is most like the first domain's."""
        own, other = self.correlations, first.correlations
        start = {"maximize": True, "rng": np.random.default_rng(0)}
        order = quadratic_assignment(other, own, "2opt", start).col_ind
        cells = np.ix_(order, order)
        # Correlations are known to about one over the root of the rows.
        gain = np.linalg.norm(own - other) - np.linalg.norm(own[cells] - other)
        if gain < 2 * len(own) / min(len(self.scores), len(first.scores)) ** 0.5:
            return self
        rest = self.correlations[cells], self.scores[:, order], self.scale[order]
        return _Domain(self.loadings, *rest)


@dataclass(eq=False)
class LiNA:
    """A linear non-Gaussian model of latent factors (Zeng et al., 2021).

    Parameters
    ----------
    w_threshold : float
        A smaller weight, in the units of `scale`, is dropped.
    lambda1, lambda2, loss_type, max_iter, h_tol, rho_max
        These steer lingam's optimiser. They have no effect here, and warn if set.

    Attributes
    ----------
    adjacency_matrix_ : ndarray of shape (factors, factors)
        Entry [i, j] is the effect of j on i. lingam's is transposed.
    measurement_matrix_ : ndarray of shape (columns, factors)
    graph_ : CausalGraph
        Of the factors, with the directions that their scores leave undecided.
    """

    w_threshold: float = 0.3
    lambda1: float = 0.1
    lambda2: float = 0.1
    loss_type: str = "laplace"
    max_iter: int = 100
    h_tol: float = 1e-8
    rho_max: float = 1e16

    def fit(self, X: TableLike, G_sign: Any, scale: Any) -> Self:
        """`G_sign` marks the columns that measure each factor, as (columns, factors). `scale` has
        each factor's standard deviation."""
        check_range("w_threshold", self.w_threshold, 0, np.inf)
        warn_if_set(self, _OPTIMISER_OPTIONS, "the order search")
        if (measures := np.asarray(G_sign)).ndim != 2:
            raise DataError("G_sign must be a matrix of shape (columns, factors).")
        loadings, domains = self._measured(X, measures, np.atleast_2d(scale).astype(float))
        rows = [len(own.scores) for own in domains]
        covariances = [own.correlations * np.outer(own.scale, own.scale) for own in domains]
        with silenced():
            model = DirectLiNGAM(refine=True).fit(np.vstack([d.scores * d.scale for d in domains]))
        weights = self._weights(np.average(covariances, 0, rows), model.graph_.parents())
        edges = model.graph_.edge_list
        edges = replace(edges, weight=weights[edges.effect, edges.cause])
        self.graph_ = CausalGraph.of(model.graph_.data._replace(edges=edges[edges.weight != 0]))
        self.adjacency_matrix_, self.measurement_matrix_ = weights, loadings
        return self

    def _measured(self, X: TableLike, measures: Array, scale: Array) -> tuple[Array, list[_Domain]]:
        domain = _Domain.of(X, measures, scale.ravel())
        return domain.loadings, [domain]

    def _weights(self, covariance: Array, parents: np.ndarray) -> Array:
        """Noisy scores would shrink the weights and fake edges, so these are from the model."""
        weights = np.zeros_like(covariance)
        for effect, causes in enumerate(map(np.flatnonzero, parents)):
            while len(causes):
                own = np.linalg.solve(
                    covariance[np.ix_(causes, causes)], covariance[causes, effect]
                )
                if np.abs(own).min() >= self.w_threshold:
                    weights[effect, causes] = own
                    break
                causes = np.delete(causes, np.abs(own).argmin())
        return weights


@dataclass(eq=False)
class MDLiNA(LiNA):
    """`LiNA` for several domains, which measure the same factors by columns of their own.

    X, `G_sign` and `scale` are block diagonal, with a block for each domain. The result numbers
    the factors as the first domain does.

    Parameters
    ----------
    no_of_domain, no_of_latent_1domain : int
        How many domains there are, and how many factors each has.
    """

    no_of_domain: int = 2
    no_of_latent_1domain: int = 3

    def _measured(self, X: TableLike, measures: Array, scale: Array) -> tuple[Array, list[_Domain]]:
        for name in ("no_of_domain", "no_of_latent_1domain"):
            check_count(name, vars(self)[name], 1)
        values, total = np.asarray(read_source(X).values), self.no_of_domain
        if measures.shape != (shape := (values.shape[1], total * self.no_of_latent_1domain)):
            raise DataError(f"G_sign has shape {measures.shape}; these domains need {shape}.")
        if scale.shape != (total, shape[1]):
            raise DataError(f"scale has shape {scale.shape}; it needs {(total, shape[1])}.")
        loadings, domains = np.zeros(shape), list[_Domain]()
        for number, factors in enumerate(np.split(np.arange(shape[1]), total)):
            columns = np.flatnonzero(measures[:, factors].any(1))
            own, cells = values[:, columns], np.ix_(columns, factors)
            domain = _Domain.of(own[own.any(1)], measures[cells], scale[number, factors])
            loadings[cells] = domain.loadings
            domains.append(domain.matched(domains[0]) if domains else domain)
        return loadings, domains
