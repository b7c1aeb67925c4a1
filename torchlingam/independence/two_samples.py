"""Whether some rows differ from the rest in one column."""

import numpy as np
from numpy.typing import NDArray
from scipy import stats

# The asymptotic law of Kolmogorov's statistic needs this many on either side.
_LEAST_ROWS = 5


def difference_p(column: NDArray[np.float64], discrete: bool, marked: NDArray[np.bool_]) -> float:
    """The p-value that the `marked` rows are a random sample. Gaps in `column` are skipped."""
    known = ~np.isnan(column)
    column, marked = column[known], marked[known]
    if min(marked.sum(), (~marked).sum()) < (1 if discrete else _LEAST_ROWS):
        return 1.0
    if not discrete:
        return float(stats.ks_2samp(column[marked], column[~marked], method="asymp").pvalue)
    # A chi-squared test would raise false alarms on rare levels.
    _, codes, sizes = np.unique(column, return_inverse=True, return_counts=True)
    hits = np.bincount(codes[marked], minlength=len(sizes))
    law = stats.hypergeom(len(codes), marked.sum(), sizes)
    return float(2 * len(sizes) * np.minimum(law.cdf(hits), law.sf(hits - 1)).min())
