"""Regressions, tests and fit indices on a table."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from torchlingam import functional
from torchlingam.analysis.fit_indices import fit_indices
from torchlingam.dag import acyclic_order
from torchlingam.edges import Array, Kind
from torchlingam.errors import check_range
from torchlingam.estimators.published.rcd import RCD
from torchlingam.graph import CausalGraph
from torchlingam.hsic import as_sample
from torchlingam.ops.lasso_path import lasso_select
from torchlingam.regression.design import Design
from torchlingam.regression.lasso import least_squares
from torchlingam.regression.rule import Rule
from torchlingam.table.convert import Source, TableLike, read_source
from torchlingam.table.gate import checked_extremes, checked_table
from torchlingam.table.table import Table
from torchlingam.variables import Variable, Variables


def _positions(source: Source, variables: Sequence[Variable]) -> list[int]:
    return list(map(Variables(source.labels or source.names).index, variables))


def _table_of(source: Source, columns: list[int]) -> Table:
    """Only these columns need to pass the gate."""
    names, epsilon = [source.names[at] for at in columns], [source.epsilon[at] for at in columns]
    values = source.values[:, columns]
    return checked_table(
        replace(source, values=values, names=names, labels=None, epsilon=epsilon), "cpu"
    )


def remove_effect(
    X: TableLike, remove_features: Sequence[Variable], return_coefs: bool = False
) -> Array | tuple[Array, dict[int, Array]]:
    """An array in which every other column is its residual on `remove_features`.

    With `return_coefs`, also the slopes of each of those columns.
    """
    source = read_source(X)
    causes, columns = _positions(source, remove_features), source.columns(torch.device("cpu"))
    if not causes:
        raise ValueError("remove_features is empty.")
    checked_extremes(columns, source)
    table, rest = _table_of(source, causes), sorted(set(range(len(columns))) - set(causes))
    centred = columns[rest] - columns[rest].mean(-1, keepdim=True)
    slopes = torch.linalg.lstsq(table.columns.T, centred.T).solution.T
    columns[rest] = centred - slopes @ table.columns
    values, in_units = columns.T.numpy(), (slopes / table.scale).numpy()
    return (values, dict(zip(rest, in_units, strict=True))) if return_coefs else values


def predict_adaptive_lasso(
    X: TableLike, predictors: Sequence[Variable], target: Variable, gamma: float = 1.0
) -> Array:
    """The least-squares slopes of the predictors that an adaptive lasso keeps by BIC, else zeros.

    A predictor's penalty is its standardised least-squares weight to the power of `-gamma`.
    """
    check_range("gamma", gamma, 0, math.inf)
    source = read_source(X)
    table = _table_of(source, _positions(source, [*predictors, target]))
    allowed = torch.arange(len(table.names), device="cpu")[None] < len(predictors)
    design = Design(table.factor[None], allowed, torch.zeros_like(allowed), table.rows)
    penalties = design.least_squares().abs().pow(-gamma).masked_fill(~allowed, math.inf)
    cost = design.noise() * Rule().cost_per_edge(table.rows, design.predictors)
    weights = least_squares(design.factor, lasso_select(design.factor, penalties, cost) != 0)
    return (weights[0, 0] * table.scale[-1] / table.scale)[:-1].numpy()


def evaluate_model_fit(adjacency_matrix: Any, X: TableLike, is_ordinal: Any = None) -> pd.DataFrame:
    """The indices of `diagnose(X).fit` for any graph, in one row under lingam's column names.

    A confounded pair's noise may be correlated. Ordinal columns are not offered.
    """
    if is_ordinal is not None and np.any(is_ordinal):
        raise ValueError("Ordinal columns are not offered: these indices are for continuous ones.")
    table = checked_table(X)
    size = len(table.names)
    graph = CausalGraph(np.zeros((size, size)), table.variables.labels).matched(adjacency_matrix)
    if graph.mask(Kind.UNDIRECTED).any() or len(acyclic_order(graph.parents())) < size:
        raise ValueError("The graph has a cycle, or an edge in both directions.")
    found = fit_indices(table, graph, graph.mask(Kind.CONFOUNDED))
    empty = fit_indices(table, CausalGraph(np.zeros((size, size))), np.zeros((size, size), bool))
    unexplained = (1 - found["NFI"]) * empty["df"] / found["df"] if found["df"] else math.nan
    row = {
        "DoF": int(found["df"]),
        "DoF Baseline": int(empty["df"]),
        "chi2": found["chi2"],
        "chi2 p-value": found["p_value"],
        "chi2 Baseline": empty["chi2"],
        "CFI": found["CFI"],
        "GFI": found["NFI"],
        "AGFI": 1 - unexplained,
        **{name: found[name] for name in ("NFI", "TLI", "RMSEA", "AIC", "BIC")},
        "LogLik": found["log_likelihood"],
    }
    return pd.DataFrame(row, index=["Value"])


def extract_ancestors(
    X: TableLike,
    max_explanatory_num: int = 2,
    cor_alpha: float = 0.01,
    ind_alpha: float = 0.01,
    shapiro_alpha: float = 0.01,
    MLHSICR: bool = True,
    bw_method: str = "mdbs",
) -> list[set[int]]:
    """The `ancestors_list_` of `RCD` with these options."""
    model = RCD(max_explanatory_num, cor_alpha, ind_alpha, shapiro_alpha, MLHSICR, bw_method)
    return list(vars(model.fit(X))["ancestors_list_"])


def f_correlation(x: Any, y: Any) -> float:
    """`functional.f_correlation` of two samples of any type."""
    return float(functional.f_correlation(as_sample(x), as_sample(y)))
