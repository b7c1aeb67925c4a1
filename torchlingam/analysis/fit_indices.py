"""How well a graph's pattern of edges explains the covariances, by Gaussian maximum likelihood.

For a directed acyclic graph with independent noise, the maximum is at least squares.
"""

import math

import numpy as np
import pandas as pd
from scipy import special
from scipy.sparse.csgraph import connected_components

from torchlingam.dag import Mask
from torchlingam.graph import CausalGraph
from torchlingam.regression.linear import residual_factor
from torchlingam.table.table import Table


def fit_indices(table: Table, graph: CausalGraph, correlated: Mask) -> pd.Series:
    """The noise may have any covariance within each group that `correlated` pairs connect."""
    directed = graph.parents()
    variables, rows = len(directed), table.rows
    _, group = connected_components(correlated, directed=False)
    edges = int(np.triu(directed | directed.T | (group[:, None] == group), 1).sum())
    residuals = residual_factor(directed, table.factor)
    log_noise = float(residuals.square().sum(-1).log().sum())
    for number in np.flatnonzero(np.bincount(group) > 1):
        block = residuals[np.flatnonzero(group == number).tolist()]
        block = block / block.norm(dim=-1, keepdim=True)
        log_noise += float((block @ block.T).logdet())
    log_determinant = float(table.factor.diagonal().square().log().sum())

    chi2, empty_chi2 = max(rows * (log_noise - log_determinant), 0), -rows * log_determinant
    empty_freedom = variables * (variables - 1) // 2
    freedom = empty_freedom - edges
    excess = max(chi2 - freedom, 0)
    ratio, empty_ratio = _share(chi2, freedom), _share(empty_chi2, empty_freedom)
    log_units = 2 * float(table.scale.log().sum())
    log_likelihood = -rows / 2 * (variables * (1 + math.log(2 * math.pi)) + log_noise + log_units)
    indices = {
        "chi2": chi2,
        "df": freedom,
        "p_value": special.chdtrc(freedom, chi2) if freedom else math.nan,
        "CFI": 1 - (excess / max(empty_chi2 - empty_freedom, excess) if excess else 0),
        "NFI": 1 - _share(chi2, empty_chi2),
        "TLI": _share(empty_ratio - ratio, empty_ratio - 1),
        "RMSEA": math.sqrt(_share(excess, freedom * (rows - 1))),
        "log_likelihood": log_likelihood,
        "AIC": 2 * (edges + variables) - 2 * log_likelihood,
        "BIC": math.log(rows) * (edges + variables) - 2 * log_likelihood,
    }
    return pd.Series(indices, name="fit", dtype=float)


def _share(part: float, whole: float) -> float:
    return part / whole if whole else math.nan
