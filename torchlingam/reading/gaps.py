"""Leaving out the rows with gaps, and whether that leaves a fair sample."""

import warnings

import numpy as np
import pandas as pd

from torchlingam.errors import AssumptionWarning, DataError, listing
from torchlingam.independence.two_samples import difference_p
from torchlingam.reading.options import option

_LEVEL = 0.001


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
    labelled = isinstance(column.dtype, pd.CategoricalDtype)
    numbers = column.cat.codes.mask(column.isna()) if labelled else column.rank()
    return difference_p(numbers.to_numpy(float), labelled, dropped)
