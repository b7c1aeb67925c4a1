"""Which columns are discrete, and a number for each label."""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterable
from numbers import Real

import numpy as np
import pandas as pd

from torchlingam.errors import DataError, listing
from torchlingam.table.convert import Levels

# A numeric column with this many values or fewer is discrete, if most of them repeat.
MOST_NUMERIC_LEVELS = 10
# A level with fewer rows shows nothing of its own, yet costs a coefficient in every equation.
_LEAST_LEVEL_ROWS = 5
MOST_LEVELS = 60


def holds_times(column: pd.Series) -> bool:
    return bool(pd.api.types.infer_dtype(column).startswith(("date", "time", "period")))


def holds_labels(column: pd.Series) -> bool:
    """A column of numbers with a stray word does not: the gate names that cell."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if column.dtype.kind != "O":
        return False
    if holds_times(column) or pd.api.types.infer_dtype(column) in ("interval", "complex"):
        return False
    try:
        distinct = pd.Series(column.dropna().unique())
    except TypeError:  # a cell holds a list or the like
        return False
    numbers = pd.to_numeric(distinct, errors="coerce").notna()
    return not numbers.all() and (numbers.sum() <= MOST_NUMERIC_LEVELS or numbers.mean() < 0.5)


def levels_of_labels(column: pd.Series, name: str) -> tuple[Levels | None, str]:
    """None for a column that only names its rows; and a sentence, if there is something to say."""
    counts = column.value_counts(sort=False)
    sizes_of = dict(zip(counts.index.tolist(), counts.tolist(), strict=True))
    ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered
    present = [label for label, size in sizes_of.items() if size]
    if not ordered:
        present.sort(key=lambda label: (0, label) if isinstance(label, Real) else (1, str(label)))
    spellings: dict[str, list[Hashable]] = {}
    for label in present:
        # pandas reads a chunk's "1" as a number, unless that chunk also holds a word.
        text = f"{label:.15g}" if isinstance(label, float) else str(label).strip()
        spellings.setdefault(text, []).append(label)
    labels = list(spellings)
    sizes = np.array([sum(map(sizes_of.__getitem__, alike)) for alike in spellings.values()])
    least = max(
        _LEAST_LEVEL_ROWS, np.sort(sizes)[-MOST_LEVELS] + 1 if len(sizes) > MOST_LEVELS else 0
    )
    rare = sizes < least
    if len(labels) > MOST_NUMERIC_LEVELS and 2 * sizes[rare].sum() > sizes.sum():
        return None, f"Left out {name!r}: it has {len(labels):,} levels in {sizes.sum():,} rows."
    if rare.sum() < 2 or rare.all() or (ordered and len(labels) <= MOST_LEVELS):
        rare[:] = False
    numbers = np.where(rare, (~rare).sum(), (~rare).cumsum() - 1).astype(float)
    values = tuple(np.unique(numbers).tolist())
    nominal = len(values) > 2 and (not ordered or bool(rare.any()))
    pooled = list(itertools.compress(labels, rare))
    notes = [f"Pooled the rare levels {listing(pooled)} of {name!r}."] if pooled else []
    codes = {
        label: number
        for alike, number in zip(spellings.values(), numbers.tolist(), strict=True)
        for label in alike
    }
    return Levels(values, nominal, codes), " ".join(notes + case_notes(labels, name))


def case_notes(labels: Iterable[Hashable], name: str) -> list[str]:
    """Case may be a slip, or may matter, as it does in the genotypes AA, Aa and aa."""
    texts = list(map(str, labels))
    spellings = Counter(map(str.casefold, texts))
    if not (alike := sorted((t for t in texts if spellings[t.casefold()] > 1), key=str.casefold)):
        return []
    return [
        f"Kept {listing(alike)} in {name!r} as separate levels, though they differ only in letter "
        "case. If they mean the same, spell them alike."
    ]


def levels_of_numbers(values: np.ndarray) -> Levels | None:
    """`values` has no gaps. Zeros among a few scattered readings are no set of levels."""
    head = set(values[:100].tolist())
    if len(head) > MOST_NUMERIC_LEVELS or len(pd.unique(values)) > MOST_NUMERIC_LEVELS:
        return None
    distinct, counts = np.unique(values, return_counts=True)
    repeat = len(distinct) <= 2 or 2 * (counts >= _LEAST_LEVEL_ROWS).sum() > len(distinct)
    return Levels(tuple(distinct.tolist())) if repeat else None


def coded(column: pd.Series, levels: Levels, name: str) -> np.ndarray:
    assert levels.codes is not None
    known = pd.Index(list(levels.codes), dtype=object, tupleize_cols=False)
    numbers, labels = pd.factorize(column)
    places = known.get_indexer(pd.Index(labels, dtype=object))
    if (places < 0).any():
        raise DataError(
            f"Column {name!r} holds {labels[places.argmin()]!r}, which the model has not seen. "
            f"Its levels are {listing(list(map(str, known)))}."
        )
    return np.append(np.array(list(levels.codes.values()))[places], np.nan)[numbers]
