"""DataFrames, arrays and tensors to float64 columns with names."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.sparse import issparse
from torch import Tensor

from torchlingam.errors import CellTypeError, DataError, listing
from torchlingam.ops.native import allocate
from torchlingam.ops.transfers import moved
from torchlingam.table.chunked import Chunked

TableLike = Any
# From (variables, rows), the mask of their gaps and the order to draw them in, to other draws.
Redraw = Callable[[Tensor, Tensor, list[int], torch.Generator], Tensor]

TAKES_CATEGORIES = "This estimator cannot take categories. Use AutoLiNGAM, or drop the column."

_TRANSPOSE_ROWS, _LEAST_TRANSPOSE_CELLS = 800, 1 << 17


class Levels(NamedTuple):
    """Of a discrete variable."""

    values: tuple[float, ...]  # as its column has them, rising
    nominal: bool = False  # whether those numbers are only names
    codes: Mapping[Hashable, float] | None = None  # the value of each label, if it had labels

    def labels(self) -> list[Hashable]:
        """For each value. Pooled levels go by the first of them."""
        named = {value: label for label, value in reversed(list((self.codes or {}).items()))}
        return [named.get(value, value) for value in self.values]


@dataclass(frozen=True)
class Source:
    """The user's numbers, (rows, variables), not yet copied where that could be avoided."""

    values: NDArray[Any] | Tensor
    names: list[str]
    labels: list[Hashable] | None  # the user's own, of which `names` is the text
    row_labels: Sequence[Any]
    epsilon: list[float]  # each column's relative rounding error as stored
    # The rest is only for an estimator that takes tables as they come.
    may_have_gaps: bool = False
    levels: Mapping[int, Levels] = field(default_factory=dict)
    groups: NDArray[np.int64] | None = None  # each row's
    set_in: Mapping[int, tuple[int, ...]] = field(default_factory=dict)  # by an experiment
    weights: NDArray[np.float64] | None = None  # each row's
    redraw: Redraw | None = None  # improves on linear draws for the gaps
    may_be_singular: bool = False  # once its copies and totals have been left out

    def columns(self, device: torch.device) -> Tensor:
        """A fresh (variables, rows) float64 copy."""
        rows, variables = self.values.shape
        columns = allocate((variables, rows), torch.float64, device)
        if isinstance(self.values, Tensor) or device.type != "cpu":
            return columns.copy_(moved(as_tensor(self.values), device).T)
        # A large array is transposed several times faster in blocks that fit the cache.
        step = max(_TRANSPOSE_ROWS, _LEAST_TRANSPOSE_CELLS // max(variables, 1))
        for start in range(0, rows, step):
            columns[:, start : start + step] = as_tensor(self.values[start : start + step]).T
        return columns

    def column(self, variable: int) -> NDArray[np.float64]:
        return as_array(self.values[:, variable])

    def rows(self, some: slice | NDArray[np.int64]) -> NDArray[np.float64]:
        return as_array(self.values[some])

    def with_groups(self, columns: Tensor) -> Tensor:
        """The equations take each row's group as one more variable."""
        if self.groups is None:
            return columns
        return torch.cat([columns, columns.new_tensor(self.groups)[None]])

    def holding(self, columns: Tensor) -> "Source":
        """With these rows, given as `with_groups` has them."""
        values, groups = (
            columns[: len(self.names)].T.cpu().numpy().copy(),
            columns[len(self.names) :],
        )
        for variable, levels in self.levels.items():
            known = np.array(levels.values)
            values[:, variable] = known[np.abs(values[:, variable, None] - known).argmin(1)]
        numbers = groups[0].long().cpu().numpy() if len(groups) else None
        return replace(
            self, values=values, row_labels=range(len(values)), groups=numbers, weights=None
        )

    def extremes(self) -> tuple[Tensor, Tensor]:
        """Of each column; NaN if it has a gap."""
        values = as_tensor(self.values)
        return values.amin(0).double(), values.amax(0).double()

    def take(self, rows: NDArray[np.int64]) -> "Source":
        each = {name: getattr(self, name) for name in ("values", "groups", "weights")}
        taken: dict[str, Any] = {name: own[rows] for name, own in each.items() if own is not None}
        return replace(self, row_labels=pd.Index(self.row_labels)[rows], **taken)

    def emptied(self) -> "Source":
        nothing = np.empty((0, len(self.names)))
        return replace(self, values=nothing, row_labels=(), groups=None, weights=None, redraw=None)

    def cell(self, variable: int, row: int) -> str:
        return f"column {self.names[variable]!r}, row {self.row_labels[row]}"


def read_source(data: TableLike) -> Source:
    """Check types and shape."""
    if isinstance(data, Source):
        return data
    if isinstance(data, Chunked):
        raise DataError("This needs the whole table. Of the fits, only AutoLiNGAM's takes Chunked.")
    if isinstance(data, list | tuple) and data and np.ndim(data[0]) == 2:
        raise DataError(
            "This is a list of tables. For groups, use MultiGroupDirectLiNGAM or AutoLiNGAM's "
            "groups=; for the parts of one table, tl.Chunked."
        )
    if (frame := as_frame(data)) is not None:
        return _from_frame(frame)
    if issparse(data):
        raise DataError("Only AutoLiNGAM takes a sparse matrix. Pass X.toarray().")
    values = data.detach() if isinstance(data, Tensor) else _as_array(data)
    if values.ndim != 2:
        raise DataError(
            "Expected a table of shape (rows, variables); "
            f"got {type(data).__name__} of shape {tuple(values.shape)}."
        )
    rows, variables = values.shape
    if variables == 0:
        raise DataError(
            f"The table has no columns: 0 feature(s) (shape=({rows}, 0)) while a minimum of 1 is "
            "required."
        )
    numbered = [f"x{index}" for index in range(variables)]
    if isinstance(values, Tensor):
        if values.is_complex():
            raise DataError("Complex data not supported: the tensor holds complex values.")
        values = values.to_dense()
    elif values.dtype.kind not in "biuf":
        values = _from_frame(pd.DataFrame(values, columns=numbered)).values
    return Source(values, numbered, None, range(rows), [storage_epsilon(values.dtype)] * variables)


def is_list_of_tables(data: TableLike) -> bool:
    if isinstance(data, list | tuple):
        return bool(data) and (isinstance(data[0], Mapping) or np.ndim(data[0]) == 2)
    return getattr(data, "ndim", 0) == 3


def joined(sources: Sequence[Source]) -> Source:
    """One below the other."""
    if len(sources) == 1:
        return sources[0]
    parts: list[Any] = [source.values for source in sources]
    if isinstance(first := parts[0], Tensor):
        values: Any = torch.cat([torch.as_tensor(part, device=first.device) for part in parts])
    else:
        values = np.concatenate([part.cpu() if torch.is_tensor(part) else part for part in parts])
    labels = [pd.Index(source.row_labels) for source in sources]
    numbers = [source.groups for source in sources if source.groups is not None]
    groups = np.concatenate(numbers) if numbers else None
    return replace(
        sources[0], values=values, row_labels=labels[0].append(labels[1:]), groups=groups
    )


def as_rows(data: TableLike) -> TableLike:
    """One row may come with no axis of rows."""
    if isinstance(data, pd.Series) or (
        isinstance(data, Mapping) and all(map(np.isscalar, data.values()))
    ):
        return pd.DataFrame([dict(data)])
    return data[None] if getattr(data, "ndim", 2) == 1 else data


def is_annotated(data: TableLike) -> bool:
    """Whether it is like AnnData."""
    return not isinstance(data, pd.DataFrame) and all(
        hasattr(data, part) for part in ("X", "obs", "var_names")
    )


def as_frame(data: TableLike) -> pd.DataFrame | None:
    """Any table whose columns have labels, as pandas has it."""
    if isinstance(data, pd.DataFrame):
        return _without_arrow(data)
    if is_annotated(data):
        values = data.X.toarray() if issparse(data.X) else np.asarray(data.X)
        return pd.DataFrame(values, data.obs.index, data.var_names)
    if issparse(data):  # one format is a dict
        return None
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        import pyarrow

        return _without_arrow(pyarrow.table(data).to_pandas(date_as_object=False))
    if isinstance(data, Mapping) or (isinstance(data, np.ndarray) and data.dtype.names):
        return pd.DataFrame(data)
    return None


def _without_arrow(frame: pd.DataFrame) -> pd.DataFrame:
    """Arrow-backed text and dates, in pandas' usual types."""
    for place, dtype in enumerate(frame.dtypes.tolist()):
        if isinstance(dtype, pd.ArrowDtype) and dtype.kind not in "biuf":
            cells, frame = frame.iloc[:, place].array.__arrow_array__(), frame.copy(deep=False)
            frame.isetitem(place, cells.to_pandas(date_as_object=False).set_axis(frame.index))
    return frame


def _as_array(data: TableLike) -> NDArray[Any]:
    if np.ma.is_masked(data):
        return np.asarray(data.astype(np.float64).filled(np.nan))
    try:
        return np.asarray(data)
    except ValueError as error:
        raise DataError("The rows differ in length. Pass a rectangular table.") from error


def check_names(frame: pd.DataFrame) -> pd.Index:
    labels = pd.Index([str(label) for label in frame.columns], dtype=object)
    if labels.empty:
        raise DataError("The table has no columns.")
    if labels.has_duplicates:
        repeated = labels[labels.duplicated()].unique().tolist()
        raise DataError(f"More than one column is named {listing(repeated)}. Rename them.")
    return labels


def _from_frame(frame: pd.DataFrame) -> Source:
    labels, dtypes = check_names(frame), frame.dtypes.tolist()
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
    if kind == "categorical":
        raise DataError(f"Column {name!r} holds categories. {TAKES_CATEGORIES}")
    if kind == "complex":
        raise DataError(f"Complex data not supported: column {name!r} holds complex values.")
    if kind == "interval":
        raise DataError(f"Column {name!r} holds {kind} values. Drop it, or make it real numbers.")
    numbers = pd.to_numeric(column, errors="coerce")
    if (text := (numbers.isna() & column.notna()).to_numpy()).any():
        row = int(text.argmax())
        if not isinstance(cell := column.iloc[row], Hashable):
            raise CellTypeError(
                f"Column {name!r}, row {column.index[row]} holds a {type(cell).__name__}. Each "
                "cell of the argument must be a string or a number."
            )
        raise DataError(
            f"Column {name!r}, row {column.index[row]} holds the text {column.iloc[row]!r}. "
            + (
                "Correct the value, or drop the column."
                if numbers.notna().any()
                else TAKES_CATEGORIES
            )
        )
    return numbers


def storage_epsilon(dtype: Any) -> float:
    if isinstance(dtype, torch.dtype):
        return torch.finfo(dtype).eps if dtype.is_floating_point else 0.0
    if dtype.kind != "f":
        return 0.0
    return float(np.finfo(f"f{getattr(dtype, 'itemsize', 8)}").eps)


def as_array(values: NDArray[Any] | Tensor) -> NDArray[np.float64]:
    return np.asarray(values.cpu().double() if isinstance(values, Tensor) else values, float)


def as_tensor(values: NDArray[Any] | Tensor) -> Tensor:
    """For reading only. It shares the memory where torch can."""
    if isinstance(values, Tensor):
        return values
    odd = any(stride < 0 or stride % values.itemsize for stride in values.strides)
    if odd or values.dtype not in (np.float32, np.float64):
        values = values.astype(np.float64)
    if not values.flags.writeable:  # torch would warn, though it is only read
        layout = values.__array_interface__ | {"data": (values.ctypes.data, False)}
        values = np.asarray(SimpleNamespace(__array_interface__=layout, owner=values))
    return torch.from_numpy(values)
