"""DataFrames, arrays and tensors to float64 columns with names."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchlingam.errors import DataError, listing
from torchlingam.ops.native import allocate
from torchlingam.variables import Variables

TableLike = Any

_TRANSPOSE_ELEMENTS = 1 << 15


@dataclass(frozen=True)
class Source:
    """The user's numbers, (rows, variables), not yet copied where that could be avoided."""

    values: NDArray[Any] | Tensor
    names: list[str]
    labels: list[Hashable] | None  # the user's own, of which `names` is the text
    row_labels: Sequence[Any]
    epsilon: list[float]  # each column's relative rounding error as stored

    def columns(self, device: torch.device) -> Tensor:
        """A fresh (variables, rows) float64 copy."""
        rows, variables = self.values.shape
        if isinstance(self.values, Tensor):
            return allocate((variables, rows), torch.float64, device).copy_(self.values.T)
        columns = allocate((variables, rows), torch.float64, torch.device("cpu"))
        target = columns.numpy()
        # NumPy transposes a large array several times faster in blocks that fit the cache.
        step = rows if self.values.flags.f_contiguous else _TRANSPOSE_ELEMENTS // variables + 64
        for start in range(0, rows, max(step, 1)):
            target[:, start : start + step] = self.values[start : start + step].T
        return columns.to(device)

    def take(self, rows: NDArray[np.int64]) -> "Source":
        return replace(self, values=self.values[rows], row_labels=pd.Index(self.row_labels)[rows])

    def emptied(self) -> "Source":
        return replace(self, values=np.empty((0, len(self.names))), row_labels=())

    def cell(self, variable: int, row: int) -> str:
        return f"column {self.names[variable]!r}, row {self.row_labels[row]}"


def read_source(data: TableLike, names: Sequence[str] | None = None) -> Source:
    """Check types and shape. `names` picks and orders a DataFrame's columns."""
    if isinstance(data, Source):
        return data
    if (frame := as_frame(data)) is not None:
        return _from_frame(frame, names)
    values = data.detach() if isinstance(data, Tensor) else _as_array(data)
    if values.ndim != 2 or values.shape[1] == 0:
        raise DataError(
            "Expected a table of shape (rows, variables) with at least one column; "
            f"got {type(data).__name__} of shape {tuple(values.shape)}."
        )
    rows, variables = values.shape
    numbered = [f"x{index}" for index in range(variables)]
    if isinstance(values, Tensor):
        if values.is_complex():
            raise DataError("The data are complex numbers. Pass real numbers.")
        values = values.to_dense()
    elif values.dtype.kind not in "biuf":
        values = _from_frame(pd.DataFrame(values, columns=numbered), None).values
    return Source(values, numbered, None, range(rows), [storage_epsilon(values.dtype)] * variables)


def matched_source(data: TableLike, variables: Variables, labelled: bool) -> Source:
    """Data for known variables: by label where both sides have labels, and else by position."""
    names, frame = variables.names, as_frame(data)
    by_name = frame is not None and (labelled or set(names) <= set(frame))
    source = read_source(frame, names) if by_name else read_source(data)
    if len(source.names) != len(names):
        raise DataError(
            f"The table has {len(source.names)} columns; the model was fitted on {len(names)}."
        )
    return replace(source, names=names, labels=variables.labels)


def as_frame(data: TableLike) -> pd.DataFrame | None:
    """Any table whose columns have labels, as pandas has it."""
    if isinstance(data, pd.DataFrame):
        return data
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        import pyarrow

        return pyarrow.table(data).to_pandas()
    if isinstance(data, Mapping) or (isinstance(data, np.ndarray) and data.dtype.names):
        return pd.DataFrame(data)
    return None


def _as_array(data: TableLike) -> NDArray[Any]:
    if np.ma.is_masked(data):
        return np.asarray(data.astype(np.float64).filled(np.nan))
    try:
        return np.asarray(data)
    except ValueError as error:
        raise DataError("The rows differ in length. Pass a rectangular table.") from error


def _from_frame(frame: pd.DataFrame, wanted: Sequence[str] | None) -> Source:
    labels = pd.Index([str(label) for label in frame.columns], dtype=object)
    if labels.empty:
        raise DataError("The table has no columns.")
    if labels.has_duplicates:
        repeated = labels[labels.duplicated()].unique().tolist()
        raise DataError(f"More than one column is named {listing(repeated)}. Rename them.")
    if wanted is not None:
        if absent := [name for name in wanted if name not in labels]:
            raise DataError(f"The table lacks {listing(absent)}, which the model was fitted on.")
        frame, labels = frame.iloc[:, labels.get_indexer(wanted)], pd.Index(wanted)

    dtypes = frame.dtypes.tolist()
    if others := [index for index, dtype in enumerate(dtypes) if dtype.kind not in "biuf"]:
        frame = frame.copy(deep=False)
        for index in others:
            frame.isetitem(index, _as_numbers(frame.iloc[:, index], labels[index]))
    plain = all(isinstance(dtype, np.dtype) for dtype in frame.dtypes)
    values = frame.to_numpy(np.float64) if plain else frame.to_numpy(np.float64, na_value=np.nan)
    epsilon = [storage_epsilon(dtype) for dtype in dtypes]
    return Source(values, labels.tolist(), frame.columns.tolist(), frame.index, epsilon)


def _as_numbers(column: pd.Series, name: str) -> pd.Series:
    kind = pd.api.types.infer_dtype(column)
    if kind.startswith(("date", "time", "period")):
        raise DataError(f"Column {name!r} holds dates or times. Drop it, or turn it into numbers.")
    if kind in ("categorical", "complex", "interval"):
        raise DataError(f"Column {name!r} holds {kind} values. Drop it, or make it real numbers.")
    numbers = pd.to_numeric(column, errors="coerce")
    if (text := (numbers.isna() & column.notna()).to_numpy()).any():
        row = int(text.argmax())
        raise DataError(
            f"Column {name!r}, row {column.index[row]} holds the text {column.iloc[row]!r}. "
            "Correct the value, or drop the column."
        )
    return numbers


def storage_epsilon(dtype: Any) -> float:
    if isinstance(dtype, torch.dtype):
        return torch.finfo(dtype).eps if dtype.is_floating_point else 0.0
    if dtype.kind != "f":
        return 0.0
    return float(np.finfo(f"f{getattr(dtype, 'itemsize', 8)}").eps)
