"""How the default reads a table, and what it then tells the user."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from torchlingam.errors import RedundantColumnError, listing
from torchlingam.table.any_size import table_of_any_size
from torchlingam.table.as_it_comes import Reading
from torchlingam.table.assumptions import warn
from torchlingam.table.chunked import Chunked
from torchlingam.table.convert import TableLike, is_annotated
from torchlingam.table.device import Device
from torchlingam.table.knockouts import screen_table
from torchlingam.table.passes import Bar
from torchlingam.table.rounding import rounded_totals
from torchlingam.table.screen import any_slip
from torchlingam.table.sharded import Sharded
from torchlingam.table.table import Table


def default_table(
    X: TableLike, reading: Reading, device: Device, bar: Bar, knockouts: bool, whole: bool
) -> Table:
    """With `knockouts`, a screen is held as its groups' means. `whole` holds every row."""
    if is_annotated(X) and isinstance(reading.groups, str) and reading.groups in X.obs:
        reading = replace(reading, groups=X.obs[reading.groups])
    table = screen_table(X, reading, device) if knockouts and not whole else None
    table = table or _any_other(X, reading, device, bar, whole)
    for note in table.coding.notes:
        warn(note)
    notes = (*table.coding.notes, *table.notes, *_told_of(table))
    return replace(table, notes=notes) if notes else table  # which keeps what the screen measured


def _any_other(X: TableLike, reading: Reading, device: Device, bar: Bar, whole: bool) -> Table:
    if not all(own is None or np.isscalar(own) for own in (reading.groups, reading.sample_weight)):
        if isinstance(X, Chunked | Sharded):
            raise ValueError("With chunks or shards, give groups and weights as columns' names.")
        whole = True
    rest = device, any_slip if reading.screen else None, whole, bar
    with suppress(RedundantColumnError):
        table = table_of_any_size(X, reading, *rest)
        searched = table.source.may_be_singular
        if searched or not rounded_totals(table.factored, table.scale.cpu().numpy(), table.source):
            return table
        del table
    return table_of_any_size(X, replace(reading, find_derived=True), *rest)


def _told_of(table: Table) -> list[str]:
    notes = []
    if discrete := [table.names[variable] for variable in sorted(table.source.levels)]:
        notes.append(f"Took {listing(discrete)} as discrete.")
    if table.gaps is not None:
        notes.append(f"Drew values for {int(table.gaps.missing.sum()):,} gaps.")
        pairs = np.argwhere(np.triu(table.gaps.never_together))
        if named := [f"{table.names[i]} with {table.names[j]}" for i, j in pairs]:
            notes.append(f"No row has both, so no edge can show between {listing(named)}.")
    return notes


def told_of_slips(table: Table) -> str:
    """It warns, too."""
    slips = table.row_set.slips
    cells = [f"{slip.row}: {table.names[slip.variable]} = {slip.value:g}" for slip in slips]
    aside = (
        f"Set aside {len(slips):,} of {table.rows + len(slips):,} rows, for an outlier "
        f"that no other column bears out: {listing(cells)}."
    )
    warn(f"{aside} Check them; screen=False (--no-screen) keeps them.")
    return aside
