"""What a method can take."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Traits:
    wide: bool = False  # more variables than rows
    spread_rows: bool = False  # rows that are spread over processes
    knowledge: bool = True
    # Repeated rows fake dependence in a kernel test, so its method is resampled in halves.
    repeated_rows: bool = True
    # A search whose sweeps or folds follow position is given the columns in a canonical order.
    any_column_order: bool = False
    # Whether rows that follow one another are a sign that they are not independent.
    checks_rows: bool = True
    curved: bool = False
    # Whether it gives every edge an arrow, whatever the data show.
    guesses: bool = True
