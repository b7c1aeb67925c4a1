"""Rows that are copies of one another, as a join, an append or oversampling leaves them."""

from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from torchlingam.edges import Indices
from torchlingam.table.convert import Source

# With fewer of the distinct rows copied once, the rows are worth over four fifths of their number.
_LEAST_COPIED_SHARE = 0.2
_LEAST_COPIED = 30  # fewer can be the values of one scale, which several columns share
# Where rows agree by chance, more of them agree in all columns but one.
_MOST_NEAR_SHARE = 0.1
# A row that is commoner than this share of the others is a heap, such as a row of zeros.
_USUAL = 0.95


def copied_rows(source: Source, of_rows: int) -> Indices | None:
    """Each row's number among the distinct ones, if many repeat, and not by chance.

    These may be a sample `of_rows`, which holds only its share of each row's copies.
    """
    numeric = [v for v in range(len(source.names)) if v not in source.levels]
    least = _LEAST_COPIED_SHARE * (rows := len(source.values)) / max(of_rows, 1)
    if len(numeric) < 2:
        return None
    groups = [] if source.groups is None else [source.groups.astype(np.float64)]
    hashes = []
    for count, own in enumerate(chain(map(source.column, [*numeric, *source.levels]), groups), 1):
        hashes.append(pd.util.hash_array(own + 0.0) * np.uint64(2 * count - 1))  # -0.0 is 0.0
        # A few columns tell most tables' rows apart.
        if count.bit_count() == 1 and len(pd.unique(np.sum(hashes, 0))) * (1 + least) > rows:
            return None
    numbers = pd.factorize(whole := np.sum(hashes, 0))[0]
    counts = np.bincount(numbers)
    if (copied := (counts > 1).sum()) < max(least * len(counts), _LEAST_COPIED):
        return None
    near = (len(counts) - len(pd.unique(whole - own)) for own in hashes)
    return None if any(own > _MOST_NEAR_SHARE * copied for own in near) else numbers


def with_copies_merged(source: Source) -> tuple[Source, tuple[str, ...]]:
    """The first copy takes the weight of all, which keeps every mean; and a note of that."""
    if (numbers := copied_rows(source, len(source.values))) is None:
        return source, ()
    counts = np.bincount(numbers)
    # A heap is many rows that are alike, each with its own copies.
    parts = np.ceil(counts / np.quantile(counts, _USUAL, method="higher")).astype(int)[numbers]
    weights = np.bincount(numbers, source.weights)[numbers] / parts
    weights *= pd.Series(numbers).groupby(numbers).cumcount().to_numpy() < parts
    note = (
        f"Only {len(counts):,} of {len(numbers):,} rows are distinct, far fewer than chance "
        "allows. Took a row and its copies as one observation, with the weight of them all."
    )
    return replace(source, weights=weights), (note,)
