"""Results in the type of the table that was asked about."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchlingam.ops.transfers import HOST, moved
from torchlingam.table.convert import TableLike, as_frame

# Rows, columns and values.
Entries = tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]


def array_like(result: Tensor, data: TableLike) -> Any:
    """An ndarray, or for a Tensor a Tensor on its device, in its dtype but float32 at least."""
    if not isinstance(data, Tensor):
        return moved(result.detach(), HOST).numpy()
    narrow = data.is_floating_point() and data.dtype != torch.float64
    return moved(result, data.device).to(torch.float32 if narrow else torch.float64)


def matrix_like(entries: Entries, size: int, data: TableLike) -> Any:
    """A square matrix, made where it is wanted."""
    if not isinstance(data, Tensor):
        matrix = np.zeros((size, size))
        matrix[entries[:2]] = entries[2]
        return matrix
    rows, columns, values = (torch.from_numpy(part).to(data.device) for part in entries)
    values = array_like(values, data)
    return values.new_zeros(size, size).index_put_((rows, columns), values)


def table_like(result: Tensor, data: TableLike, labels: Sequence[Hashable]) -> Any:
    """For (rows, variables). A table with labels is answered with one of its own library's."""
    values = array_like(result, data)
    if (frame := as_frame(data)) is None:
        return values
    columns = pd.Index(labels, tupleize_cols=isinstance(frame.columns, pd.MultiIndex))
    return in_library_of(pd.DataFrame(values, frame.index, columns, copy=False), data)


def in_library_of(frame: pd.DataFrame, data: TableLike) -> Any:
    if hasattr(type(data), "from_pandas"):  # Arrow's
        return type(data).from_pandas(frame, preserve_index=False)
    return type(data)(frame) if hasattr(data, "to_arrow") else frame
