"""Whether series are stationary, and whether a fit has left anything of their past unused."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from scipy import special
from torch import Tensor

from torchlingam.analysis.diagnostics import Diagnostics
from torchlingam.edges import Indices
from torchlingam.errors import listing
from torchlingam.table.series import Series
from torchlingam.table.windows import Windows

# Dickey and Fuller's critical values, for many rows and a fitted line.
_LEVELS, _CRITICAL = (0.01, 0.025, 0.05, 0.1), (-3.96, -3.66, -3.41, -3.13)
_MOST_TESTED_LAGS = 12
# An estimate of a unit root can be a little over 1.
_EXPLOSIVE = 1.01


@dataclass(frozen=True, repr=False)
class SeriesDiagnostics(Diagnostics):
    """As `Diagnostics`, and these.

    Attributes
    ----------
    stationarity : DataFrame
        The augmented Dickey-Fuller statistic of each series, and whether it may have a unit root.
    autocorrelation : DataFrame
        For each residual, a portmanteau test that allows for a changing spread, with Bonferroni's
        correction, and the lag and size of its largest autocorrelation.
    largest_root : float
        Of the fitted system. Below 1, every shock dies away.
    """

    stationarity: pd.DataFrame
    autocorrelation: pd.DataFrame
    largest_root: float


def with_series_checks(
    plain: Diagnostics,
    series: Series,
    windows: Windows,
    errors: Tensor,
    ends: Indices,
    root: float,
    level: float,
) -> SeriesDiagnostics:
    """`windows` are for the unit root test. `ends` are the rows of the `errors`."""
    labels, names = series.variables.at(range(len(errors))), np.array(series.variables.names)
    statistic = _dickey_fuller(windows)
    wanders = statistic > np.interp(np.log(level), np.log(_LEVELS), _CRITICAL)
    stationarity = pd.DataFrame({"variable": labels, "statistic": statistic, "unit_root": wanders})
    left = _autocorrelation(errors, series, ends)
    left = left.assign(autocorrelated=left.adjusted_p_value < level)
    left.insert(0, "variable", labels)

    faults, remarks = [], []
    if left.autocorrelated.any():
        worst = left.lag[left.adjusted_p_value.idxmin()]
        faults.append(
            f"The residuals of {listing(names[left.autocorrelated].tolist(), 5)} still follow "
            f"their past, most at lag {worst}. Allow more lags, state a period, or try VARMALiNGAM."
        )
    if root > _EXPLOSIVE:
        faults.append(f"The fitted system explodes, by a factor of {root:.3g} a step.")
    if wanders.any():
        remarks.append(
            f"A unit root cannot be ruled out in {listing(names[wanders].tolist(), 5)}. The graph "
            "allows for that, but responses over many steps are less sure than their bands say."
        )
    kept = [] if faults and plain.passed else [plain.verdict]
    verdict = " ".join([*faults, *kept, *remarks])
    shared = vars(replace(plain, verdict=verdict, passed=plain.passed and not faults))
    return SeriesDiagnostics(
        **shared, stationarity=stationarity, autocorrelation=left, largest_root=root
    )


def _dickey_fuller(windows: Windows) -> np.ndarray:
    """A series' change on its last value and its earlier changes."""
    values = windows.in_units().unflatten(0, (-1, windows.variables))
    values = values / values[0].std(-1, keepdim=True)
    changes = values[:-1] - values[1:]
    terms = torch.cat([changes[1:], values[1:2], changes[:1]]).transpose(0, 1)
    lower = torch.linalg.qr(terms.mT, mode="r").R.mT.cpu().numpy()
    freedom = max(windows.freedom - len(changes), 1)
    slope = lower[:, -1, -2] * np.sign(lower[:, -2, -2])
    return np.asarray(slope / np.abs(lower[:, -1, -1]) * freedom**0.5)


def _autocorrelation(errors: Tensor, series: Series, ends: Indices) -> pd.DataFrame:
    step, number = series.step[ends], series.number[ends]
    errors = errors / errors.square().mean(-1, keepdim=True).sqrt()
    sizes, squares = [], []
    for lag in range(1, max(min(_MOST_TESTED_LAGS, len(ends) // 10), 1) + 1):
        paired = (step[lag:] - step[:-lag] == lag) & (number[lag:] == number[:-lag])
        if paired.any() or lag == 1:
            products = errors[:, lag:] * errors[:, :-lag] * errors.new_tensor(paired)
            total = products.sum(-1)
            sizes.append(total / max(paired.sum(), 1))
            squares.append(total.square() / products.square().sum(-1).clamp(min=1e-300))
    size, square = torch.stack(sizes).cpu().numpy(), torch.stack(squares).cpu().numpy()
    p_values, largest = special.chdtrc(len(square), square.sum(0)), square.argmax(0)
    return pd.DataFrame(
        {
            "lag": largest + 1,
            "correlation": size[largest, np.arange(len(errors))],
            "p_value": p_values,
            "adjusted_p_value": (p_values * len(errors)).clip(max=1),
        }
    )
