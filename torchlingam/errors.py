"""The errors and warnings that users can catch."""

import math
from collections.abc import Collection, Sequence
from numbers import Integral, Real

MOST_SUBSETS = 1_000_000


class DataError(ValueError):
    """The data cannot be fitted as they are. The message names the cause and the remedy."""


class ConstantColumnError(DataError):
    """A column does not vary."""


class RedundantColumnError(DataError):
    """A column copies or combines others."""


class CellTypeError(DataError, TypeError):
    """A cell holds a list or the like. scikit-learn expects a TypeError for that."""


class PriorKnowledgeError(ValueError):
    """The prior knowledge contradicts itself or does not fit the table. The message shows how."""


class UndeterminedError(ValueError, AttributeError):
    """The graph does not determine a structural model. `hasattr` then says that there is none."""


class AssumptionWarning(UserWarning):
    """The data lie outside the model, so the graph may be wrong."""


def check_option(name: str, value: object, valid: Collection[object]) -> None:
    """Raise a ValueError that lists the valid values, unless `value` is one."""
    if not any(type(value) is type(option) and value == option for option in valid):
        raise ValueError(f"{name}={value!r} is not one of: {', '.join(map(repr, valid))}.")


def check_range(name: str, value: object, low: float, high: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise ValueError(f"{name}={value!r} must be a number from {low} to {high}.")


def check_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name}={value!r} must be a whole number, {least} or more.")


def check_subsets(name: str, value: int, variables: int, largest: int) -> None:
    if (
        sum(math.comb(variables, size) for size in range(2, min(largest, variables) + 1))
        > MOST_SUBSETS
    ):
        raise ValueError(
            f"{name}={value} with {variables} variables means more than {MOST_SUBSETS:,} subsets. "
            "Lower it, or use fewer variables."
        )


def listing(names: Sequence[str], most: int = 8) -> str:
    """Quote names for a message: 'a', 'b' and 3 more."""
    quoted = [repr(name) for name in names[:most]]
    if len(names) > most:
        quoted.append(f"{len(names) - most} more")
    return quoted[0] if len(quoted) == 1 else f"{', '.join(quoted[:-1])} and {quoted[-1]}"
