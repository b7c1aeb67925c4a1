"""A table that comes in parts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Chunked:
    """Marks `source` as the parts of one table, which need not fit in memory.

    `AutoLiNGAM().fit(Chunked(source))` gives the result of the whole table. It reads the parts a
    few times, and they must hold the same rows each time, in any order.

    Parameters
    ----------
    source : a list, a DataLoader, or a function that returns an iterator
        Of DataFrames, arrays or tensors with the same columns.
    """

    source: Any

    def __post_init__(self) -> None:
        if isinstance(self.source, Iterator):
            raise TypeError(
                "An iterator can be read only once, and a fit reads its table a few times. "
                "Pass a function that returns a new one."
            )
        if not (callable(self.source) or isinstance(self.source, Iterable)):
            raise TypeError("Chunked takes a list of tables, a DataLoader or a function.")

    def __iter__(self) -> Iterator[Any]:
        for part in self.source() if callable(self.source) else self.source:
            # A DataLoader over a TensorDataset wraps each batch.
            wrapped = (
                isinstance(part, list | tuple)
                and len(part) == 1
                and getattr(part[0], "ndim", 0) == 2
            )
            yield part[0] if wrapped else part
