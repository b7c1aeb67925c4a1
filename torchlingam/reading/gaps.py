"""Leaving out the rows with gaps, and whether that leaves a fair sample."""

import warnings

import numpy as np
import pandas as pd
from scipy import stats

from torchlingam.errors import AssumptionWarning, DataError, listing
from torchlingam.reading.options import option

_LEVEL = 0.001
_LEAST_ROWS = 5


def complete_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Warns if the rows with gaps differ from the rest in what they do hold."""
    dropped = frame.isna().any(axis=1).to_numpy()
    if dropped.all():
        worst = frame.isna().sum().idxmax()
        raise DataError(
            f"Every row has a gap, most often in {worst!r}. "
            f"Do without {option('drop_missing')}, or name that column in {option('exclude')}."
        )
    p_values = {name: _p_value(column, dropped) for name, column in frame.items()}
    telling = [name for name, p_value in p_values.items() if p_value < _LEVEL / len(p_values)]
    if telling := sorted(telling, key=p_values.__getitem__):
        warnings.warn(
            f"The gaps depend on {listing(telling)}, so the complete rows are no fair sample and "
            f"their weights may be biased. Do without {option('drop_missing')} to use every row.",
            AssumptionWarning,
            stacklevel=4,
        )
    return frame[~dropped]


def _p_value(column: pd.Series, dropped: np.ndarray) -> float:
    known = column.notna().to_numpy()
    column, dropped = column[known], dropped[known]
    if min(dropped.sum(), (~dropped).sum()) < _LEAST_ROWS:
        return 1.0
    if not isinstance(column.dtype, pd.CategoricalDtype):
        ranks = column.rank().to_numpy()
        return float(stats.ks_2samp(ranks[dropped], ranks[~dropped], method="asymp").pvalue)
    # A chi-squared test would raise false alarms on rare levels.
    codes = column.cat.codes.to_numpy()
    sizes = np.bincount(codes)
    hits = np.bincount(codes[dropped], minlength=len(sizes))
    law = stats.hypergeom(len(codes), dropped.sum(), sizes.clip(1))
    return float(2 * len(sizes) * np.minimum(law.cdf(hits), law.sf(hits - 1))[sizes > 0].min())
