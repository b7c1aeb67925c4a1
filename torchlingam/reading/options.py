"""What the user says about a file, and the columns that it names."""

import codecs
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from torchlingam.errors import DataError, check_option, listing

Names = str | Sequence[str] | None
Marks = str | float | Sequence[str | float] | None

MOST_NAMED = 100
_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}


def option(name: str) -> str:
    """An option as Python and the command line write it, since both show the same messages."""
    return f"{name}= (--{name.replace('_', '-')})"


@dataclass(frozen=True)
class Options:
    """The arguments of `read_table`."""

    columns: Names = None
    exclude: Names = None
    categorical: Names = None
    missing: Marks = None
    groups: str | None = None
    interventions: str | None = None
    time: str | None = None
    subject: str | None = None
    weights: str | None = None
    drop_missing: bool = False
    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    sheet: str | None = None
    day_first: bool | None = None

    def __post_init__(self) -> None:
        check_option("decimal", self.decimal, (None, ".", ","))
        for name in ("header", "day_first"):
            check_option(name, getattr(self, name), (None, True, False))
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise ValueError(f"{option('separator')} must be one character, 'tab' or 'space'.")
        if self.interventions is not None and self.groups is None:
            raise ValueError(f"{option('interventions')} needs {option('groups')}.")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(
                f"{self.encoding!r} is not an encoding. Usual ones are utf-8, cp1252 and utf-16."
            ) from None

    @property
    def delimiter(self) -> str | None:
        return self.separator and _SEPARATOR_WORDS.get(self.separator, self.separator)

    @property
    def marks(self) -> frozenset[str]:
        return frozenset(mark.strip() for mark in _words(self.missing))


@dataclass(frozen=True)
class Roles:
    """The options that name columns, matched to a file's header."""

    read: list[str]  # in the order of the result
    chosen: frozenset[str]  # never left out
    labels: frozenset[str]  # categories, whatever they look like
    context: frozenset[str]  # no variables: they say where and when a row was taken

    @classmethod
    def of(cls, names: Sequence[str], options: Options) -> "Roles":
        names = [name for name in names if name]
        columns, exclude, categorical = (
            _found(names, _split(names, _words(given)))
            for given in (options.columns, options.exclude, options.categorical)
        )
        given = (
            options.groups,
            options.interventions,
            options.time,
            options.subject,
            options.weights,
        )
        context = _found(names, [name for name in given if name is not None])
        if len(set(context)) < len(context):
            raise DataError(
                "Groups, interventions, time, subject and weights each need their own column."
            )
        if both := [name for name in exclude if name in (*columns, *context)]:
            raise DataError(f"{option('exclude')} names {listing(both)}, which is also asked for.")
        wanted = names if options.columns is None else columns
        read = [name for name in dict.fromkeys([*wanted, *context]) if name not in exclude]
        counts = Counter(names)
        if twice := [name for name in read if counts[name] > 1]:
            raise DataError(
                f"Several columns are named {listing(twice)}. "
                f"Rename them, or leave them out with {option('exclude')}."
            )
        labels = frozenset(
            name for name in (*categorical, *context) if name not in (options.time, options.weights)
        )
        return cls(read, frozenset([*columns, *context]), labels, frozenset(context))


def _words(given: Marks) -> list[str]:
    if given is None:
        return []
    if isinstance(given, Iterable) and not isinstance(given, str):
        return list(map(str, given))
    return [str(given)]


def _split(names: Sequence[str], words: list[str]) -> list[str]:
    """A word that is not itself a name may list several, with commas."""
    parts = [part for word in words for part in ([word] if word in names else word.split(","))]
    return [part.strip() for part in parts if part]


def _found(names: Sequence[str], words: list[str]) -> list[str]:
    if absent := [word for word in words if word not in names]:
        raise DataError(f"The file lacks {listing(absent)}. It has {listing(names, MOST_NAMED)}.")
    return words
