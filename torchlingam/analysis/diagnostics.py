"""Whether a fitted model's residuals behave as it assumes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch
from scipy import special
from torch import Tensor

from torchlingam.analysis.fit_indices import fit_indices
from torchlingam.dag import Mask, component_layers, reachable
from torchlingam.edges import Kind
from torchlingam.errors import DataError, listing
from torchlingam.graph import CausalGraph
from torchlingam.independence.dependence import (
    Dependence,
    kernel_points,
    misfit_allowance,
    residual_features,
    single_features,
    standardised,
)
from torchlingam.independence.features import Features
from torchlingam.independence.normality import normality_p
from torchlingam.independence.smooth import Polynomials
from torchlingam.ops.order_statistics import sorted_values
from torchlingam.ops.shapes import squashed, unit_variance_
from torchlingam.table.gate import MIN_ROWS
from torchlingam.table.table import Table
from torchlingam.variables import Variable, Variables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PAIRS_AT_ONCE = 1 << 14
_QUANTILES = 400
_POOR_RMSEA = 0.08
_NOTABLE_MISFIT = 0.1

# About a Gaussian's median bandwidth, in standard deviations.
_PLAIN_LEAST_WIDTH = 0.65


@dataclass(frozen=True)
class Diagnostics:
    """Printing it gives the verdict.

    Attributes
    ----------
    equations : DataFrame
        Each variable, worst first. `misfit` is the largest correlation of its residual's mean or
        spread with an earlier residual, less what chance gives; `part` and `against` say which.
    independence : DataFrame
        Each pair of residuals, most dependent first: an HSIC test, for a linear model a smooth
        test too, the two combined, and that with Holm's correction.
    normality : DataFrame
        A test for each residual. In a linear model, two Gaussian ones leave their edge's
        direction open.
    fit : Series or None
        Fit indices of a linear graph with no hidden cause or loop, given more rows than variables.
    verdict : str
    passed : bool
        Whether some pair was tested, and no check found fault.
    """

    equations: pd.DataFrame
    independence: pd.DataFrame
    normality: pd.DataFrame
    fit: pd.Series | None
    verdict: str
    passed: bool
    quantiles: pd.DataFrame = field(repr=False)  # of the standardised residuals, by a Gaussian's

    def __repr__(self) -> str:
        return self.verdict

    def plot(self, variables: Sequence[Variable] | None = None) -> "Figure":
        """Q-Q plots of the residuals; by default, of the 24 that look most Gaussian."""
        from torchlingam.pictures.charts import draw_quantiles

        return draw_quantiles(self.shown_quantiles(variables))

    def shown_quantiles(self, variables: Sequence[Variable] | None = None) -> pd.DataFrame:
        if variables is None:
            places = sorted(self.normality.nlargest(24, "p_value").index)
        else:
            places = list(map(Variables(self.quantiles.columns).index, variables))
        return self.quantiles.iloc[:, places]


def residual_log_p(residuals: Tensor, allow_misfit: bool) -> Tensor:
    """(variables, variables): each pair's log p-value by plain HSIC, as if nothing was fitted."""
    _check_rows(residuals)
    features = single_features(kernel_points(standardised(residuals), _PLAIN_LEAST_WIDTH))
    upper = _of_all_pairs(features, Dependence.gamma_log_p, allow_misfit).triu_(1)
    return upper + upper.T


def diagnose(
    residuals: Tensor,
    graph: CausalGraph,
    table: Table | None,
    level: float,
    untested: Mask | None = None,
) -> Diagnostics:
    """`table` is the data of a linear model, and None for a nonlinear one.

    `untested` is symmetric, and marks the pairs that prior knowledge allows to be dependent.
    """
    directed, confounded = graph.parents(), graph.mask(Kind.CONFOUNDED)
    untested = np.zeros_like(directed) if untested is None else untested
    _check_rows(residuals)
    residuals = standardised(residuals)
    tests = {"hsic_p_value": _hsic_log_p(residuals, table is None)}
    if table is not None:
        polynomials = Polynomials.of(residuals)
        smooth = polynomials.crossed_log_p(polynomials).clamp(max=0)
        tests["smooth_p_value"] = _by_depth(smooth, directed)
    skewness = residuals.pow(3).mean(-1)
    independence = _independence(tests, ~(confounded | untested), graph.variables, level)
    p_values = normality_p(residuals)
    normality = pd.DataFrame(
        {
            "variable": graph.variables.at(range(len(residuals))),
            "skewness": skewness.cpu().numpy(),
            "excess_kurtosis": residuals.pow(4).mean(-1).cpu().numpy() - 3,
            "p_value": p_values,
            "looks_gaussian": p_values > level,
        }
    )
    fit = None
    hidden = confounded.any() or graph.data.factors or reachable(directed).diagonal().any()
    if table is not None and not table.wide and not hidden:
        fit = fit_indices(table, graph, untested)
    undecided = graph.mask(Kind.UNDECIDED)
    unoriented = undecided | undecided.T
    equations = _equations(residuals, graph, ~(confounded | untested))
    faults = _faults(equations, independence, _pair_names(unoriented, graph.names), fit, level)
    sentences = faults or [
        "No check found fault: the residuals look independent, and every direction is decided. "
        "That supports the model, but does not prove the graph."
    ]
    if marked := _pair_names(confounded, graph.names):
        sentences = [
            *sentences,
            f"Pairs that the graph marks as confounded were not tested: {listing(marked, 5)}.",
        ]
    if graph.data.factors:
        sentences = [*sentences, "The hidden factors were taken out, which leaves some dependence."]
    verdict = " ".join(sentences)
    return Diagnostics(
        equations, independence, normality, fit, verdict, not faults, _quantiles(residuals, graph)
    )


def _check_rows(residuals: Tensor) -> None:
    if residuals.shape[1] < MIN_ROWS:
        raise DataError(f"Too few rows: there are {residuals.shape[1]}, and {MIN_ROWS} are needed.")


def _hsic_log_p(residuals: Tensor, allow_misfit: bool) -> Tensor:
    return _of_all_pairs(residual_features(residuals), Dependence.log_p, allow_misfit)


def _of_all_pairs(
    features: Features, log_p: Callable[[Dependence, Tensor | float], Tensor], allow_misfit: bool
) -> Tensor:
    step, parts = _PAIRS_AT_ONCE // len(features.factor) + 1, []
    for start in range(0, len(features.factor), step):
        found = Dependence.crossed(features[start : start + step], features)
        parts.append(log_p(found, misfit_allowance(found, features.rows) if allow_misfit else 0.0))
    return torch.cat(parts)


def _by_depth(log_p: Tensor, edges: Mask) -> Tensor:
    """From [later, earlier] to a symmetric matrix. Two variables of one layer are tested both ways,
    or the order of the columns would choose."""
    depth = torch.tensor(_depths(edges), device=log_p.device)
    both = (log_p.minimum(log_p.T) + math.log(2)).clamp(max=0)
    return log_p.where(depth[:, None] > depth, log_p.T.where(depth[:, None] < depth, both))


def _depths(edges: Mask) -> np.ndarray:
    depths = np.zeros(len(edges), int)
    for number, layer in enumerate(component_layers(edges)):
        depths[np.concatenate(layer)] = number
    return depths


def _equations(residuals: Tensor, graph: CausalGraph, tested: Mask) -> pd.DataFrame:
    (variables, rows), depths = residuals.shape, _depths(graph.parents())
    bounded = squashed(residuals.float())
    own = unit_variance_(torch.stack([bounded, bounded.abs()], 1))
    others = unit_variance_(torch.stack([bounded, bounded**2, bounded * (bounded**2 - 2)], 1))
    squares = (own.flatten(0, 1) @ others.flatten(0, 1).T / rows).square().view(variables, 2, -1, 3)
    earlier = tested & (depths <= depths[:, None]) & ~np.eye(variables, dtype=bool)
    squares = (squares.amax(-1).cpu().numpy() * earlier[:, None]).reshape(variables, -1)
    # The greatest of k squared Gaussians is seldom over 2 log k + 2.
    chance = (2 * np.log(6 * earlier.sum(1).clip(min=1)) + 2) / rows
    misfit = np.sqrt((squares.max(1) - chance).clip(min=0))
    part, other = np.divmod(squares.argmax(1), variables)
    table = {
        "variable": graph.variables.at(range(variables)),
        "misfit": misfit,
        "part": np.where(misfit > 0, np.array(["mean", "spread"])[part], ""),
        "against": np.where(misfit > 0, graph.variables.at(other), np.array(None)),
    }
    return pd.DataFrame(table).sort_values(
        "misfit", ascending=False, kind="stable", ignore_index=True
    )


def _pair_names(pairs: Mask, names: list[str]) -> list[str]:
    return [f"{names[i]} with {names[j]}" for i, j in np.argwhere(np.triu(pairs, 1))]


def _independence(
    tests: dict[str, Tensor], tested: Mask, variables: Variables, level: float
) -> pd.DataFrame:
    first, second = np.nonzero(np.triu(tested, 1))
    logs = {name: log_p.cpu().numpy()[first, second] for name, log_p in tests.items()}
    values = np.min(list(logs.values()), 0)
    order = values.argsort(kind="stable")
    p_values = (len(logs) * np.exp(values[order])).clip(max=1)
    adjusted = np.maximum.accumulate(p_values * np.arange(len(order), 0, -1)).clip(max=1)
    return pd.DataFrame(
        {
            "first": variables.at(first[order]),
            "second": variables.at(second[order]),
            **{name: np.exp(own[order]) for name, own in logs.items()},
            "p_value": p_values,
            "adjusted_p_value": adjusted,
            "dependent": adjusted < level,
        }
    )


def _faults(
    equations: pd.DataFrame,
    independence: pd.DataFrame,
    unoriented: list[str],
    fit: pd.Series | None,
    level: float,
) -> list[str]:
    faults = []
    if independence.empty:
        faults.append("No pair of residuals could be tested, so nothing supports the model.")
    if len(dependent := independence[independence.dependent]):
        pairs = [
            f"{a} with {b}" for a, b in zip(dependent["first"], dependent["second"], strict=True)
        ]
        poor = equations[equations.misfit >= _NOTABLE_MISFIT]
        named = [f"{row.variable} ({row.misfit:.2f})" for row in poor.itertuples()]
        faults.append(
            f"{len(poor):,} of {len(equations):,} equations misfit by a correlation of "
            f"{_NOTABLE_MISFIT} or more{': ' + listing(named, 5) if named else ''}."
        )
        faults.append(
            f"The residuals are dependent in {len(pairs):,} of {len(independence):,} pairs: "
            f"{listing(pairs, 5)}. A hidden cause or a wrong model is possible there, and edges at "
            "those variables may be wrong however stable they are."
        )
    if unoriented:
        faults.append(
            f"The direction between {listing(unoriented, 5)} is unidentified: the noise there is "
            "too near Gaussian, the edge too faint or the model too rough, for these rows."
        )
    if fit is not None and fit.RMSEA > _POOR_RMSEA and fit.p_value < level:
        faults.append(
            f"Some correlation is unexplained (RMSEA {fit.RMSEA:.2f}): edges may be missing."
        )
    return faults


def _quantiles(residuals: Tensor, graph: CausalGraph) -> pd.DataFrame:
    """Evenly spaced along the Gaussian axis, so that the tails keep every point."""
    rows = residuals.shape[1]
    reach = -special.ndtri(0.5 / rows)
    shares = special.ndtr(np.linspace(-reach, reach, _QUANTILES))
    places = np.unique((shares * rows).astype(int).clip(max=rows - 1))
    values = sorted_values(residuals)[:, places.tolist()].cpu().numpy()
    return pd.DataFrame(values.T, special.ndtri((places + 0.5) / rows), graph.labels)
