"""Edges among variables that describe sites, for which a site is one observation.

Over all the rows, a curve through a few dozen sites would join any two such variables.
"""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from torchlingam.constraints import Constraints, GivenGraph
from torchlingam.dag import reachable
from torchlingam.edges import Array
from torchlingam.errors import DataError, listing
from torchlingam.estimators.default.expert import edge_probabilities
from torchlingam.estimators.default.hidden import Allowed
from torchlingam.estimators.default.search import default_structure
from torchlingam.search.structure import Structure
from torchlingam.table.gate import checked_table
from torchlingam.table.sites import shared_sites
from torchlingam.table.table import Table
from torchlingam.tuning import TUNING


class SiteFit(NamedTuple):
    variables: list[int]
    chances: Array
    note: str


def fits_of_sites(table: Table, stated: Constraints) -> tuple[Constraints, list[SiteFit]]:
    """From the coarsest sites on, with constraints that hold a search to their edges."""
    fits, known = [], stated
    for sites in () if isinstance(known, GivenGraph) else shared_sites(table.source):
        with suppress(DataError):  # one may combine others, in so few rows
            few = checked_table(sites.one_row_each(table.source), wide=True)
            own, cells = known.renumbered(sites.variables), np.ix_(*[sites.variables] * 2)
            found = default_structure(few, own, "auto", Allowed(), False)[1].selection
            assert found is not None
            note = (
                f"Took {listing(few.names)} to describe {few.rows:,} sites or subjects, and judged "
                "the edges among them by one row for each."
            )
            fits.append(SiteFit(sites.variables, edge_probabilities(found, own), note))
            required, forbidden = known.required_edges.copy(), known.forbidden_edges.copy()
            # A number that varies within the sites would pass for a cause, by telling them apart.
            numeric = ~np.isin(range(len(required)), list(table.source.levels))
            forbidden[sites.variables] |= numeric & ~stated.forbidden_edges.T[sites.variables]
            required[cells] = found.found.parents()
            forbidden[cells] = ~required[cells] & ~np.eye(len(few.names), dtype=bool)
            paths = reachable(required | known.required_paths)
            known = Constraints(
                required, forbidden | paths.T, paths, known.forbidden_paths | paths.T
            )
    return known, fits


def as_unsure_as(structure: Structure, fits: list[SiteFit], stated: Constraints) -> Structure:
    """The search took their edges for certain."""
    for variables, own, note in reversed(fits):
        selection, cells = structure.selection, np.ix_(variables, variables)
        assert selection is not None
        assert selection.joined is not None
        assert selection.forward is not None
        chances, joined = np.zeros_like(selection.joined), selection.joined.copy()
        chances[cells], joined[cells] = own, own + own.T
        ends = selection.found.child, selection.found.parent
        child, parent = np.isin(ends, variables)
        # A site shapes its rows, and rows also choose their site.
        most = np.where((child | parent) & ~stated.forbidden_edges.T[ends], TUNING.most_doubtful, 1)
        forward = np.where(
            child & parent, chances[ends] / joined[ends], selection.forward.clip(max=most)
        )
        selection = selection._replace(joined=joined, forward=forward)
        structure = replace(structure, selection=selection, notes=(*structure.notes, note))
    return structure
