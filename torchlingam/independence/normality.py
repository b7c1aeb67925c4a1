"""Whether a sample looks Gaussian."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

# SciPy's p-value for Shapiro and Wilk's test is not accurate past this.
_SHAPIRO_ROWS = 5000


def normality_p(columns: Tensor) -> NDArray[np.float64]:
    """For (members, rows): Shapiro and Wilk's test, or for many rows D'Agostino and Pearson's."""
    from scipy import stats

    test = stats.shapiro if columns.shape[-1] <= _SHAPIRO_ROWS else stats.normaltest
    return np.array([test(column.cpu().numpy()).pvalue for column in columns])
