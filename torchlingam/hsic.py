"""lingam's HSIC test, as a thin call on `functional.hsic_test`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchlingam.errors import check_option
from torchlingam.functional.independence import hsic_test
from torchlingam.independence.bandwidth import RULES, rule_of_thumb

__all__ = ["hsic_test_gamma"]


def hsic_test_gamma(X: Any, Y: Any, bw_method: str = "mdbs") -> tuple[float, float]:
    """The statistic and the p-value of the test that X and Y are independent.

    Parameters
    ----------
    X, Y : array, Series, DataFrame or Tensor of shape (rows,) or (rows, columns)
    bw_method : {"mdbs", "scott", "silverman"}
        The median distance between rows, or a rule of thumb for each column.
    """
    check_option("bw_method", bw_method, RULES)
    x, y = as_sample(X), as_sample(Y)
    if bw_method == "mdbs":
        found = hsic_test(x, y)
    else:
        x, y = _in_bandwidths(x, bw_method), _in_bandwidths(y, bw_method)
        found = hsic_test(x, y, bandwidth_x=1.0, bandwidth_y=1.0)
    return float(found.statistic), float(found.p_value)


def as_sample(values: Any) -> Tensor:
    """(rows, columns), in float64."""
    sample = (
        values.detach() if torch.is_tensor(values) else torch.from_numpy(np.array(values, float))
    )
    if sample.ndim not in (1, 2):
        raise ValueError(f"Expected (rows,) or (rows, columns); got {tuple(sample.shape)}.")
    return (sample[:, None] if sample.ndim == 1 else sample).double()


def _in_bandwidths(sample: Tensor, rule: str) -> Tensor:
    if len(sample) < 2:
        return sample  # for the test to refuse
    widths = rule_of_thumb(sample.T, sample.T.sort().values[:, None], rule)
    return sample / widths.where(widths > 0, 1)
