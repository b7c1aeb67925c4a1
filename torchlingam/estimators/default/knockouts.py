"""The default's structure for a screen."""

from functools import partial

import numpy as np
import torch
from scipy import special

from torchlingam.constraints import Constraints, GivenGraph
from torchlingam.dag import Mask, acyclic_order
from torchlingam.edges import Array, Indices
from torchlingam.search.knockouts import cell_sizes, moments, screen_parents, shift_evidence
from torchlingam.search.likelihood import ScoredGraph, edge_cost
from torchlingam.search.structure import Hidden, Selection, Structure
from torchlingam.table.table import Table
from torchlingam.tuning import TUNING


def screen_structure(table: Table, known: Constraints, sized: bool) -> Structure:
    """If `sized`, counts are taken to grow with their cell's size."""
    values, device, source = (
        table.source.columns(table.columns.device),
        table.columns.device,
        table.source,
    )
    counted = sized and bool(((values >= 0) & (values == values.round())).all())
    sizes, parts = (
        cell_sizes(values.T.abs()),
        table.population.parts() if table.population else [source],
    )
    blocks = ((own.columns(device).T, torch.tensor(own.groups, device=device)) for own in parts)
    assert table.coding.grouping is not None
    found = moments(
        blocks, len(table.coding.grouping.labels), float(sizes.mean()) if counted else None
    )
    evidence = shift_evidence(found, source.set_in)
    parents, strengths = screen_parents(found, evidence, known)
    order = acyclic_order(
        (parents := known.required_edges if isinstance(known, GivenGraph) else parents)
        | known.implied_order()
    )
    odds = np.where(known.implied_order(), np.inf, evidence - evidence.T)
    rows = min(found.sizes.sum(), TUNING.screen_rows)
    joined = special.expit(2 * (rows**0.5 * strengths - (2 * edge_cost(rows, len(order))) ** 0.5))
    joined = np.where(parents, joined.clip(min=0.5), joined / (1 + joined))
    selected = partial(_selection, np.maximum(strengths, strengths.T))
    selection = selected(parents, np.array(order))
    forward = special.expit(odds[parents] / TUNING.shift_scale).clip(
        0.5, 1 - 1e-4 * np.isfinite(odds[parents])
    )
    selection = selection._replace(
        forward=forward, joined=np.maximum(joined, joined.T), refit=selected
    )

    notes, hidden = [f"Read the edges from the shifts of {len(source.set_in):,} knock-outs."], None
    if counted and sizes.std() > 0:
        loadings = (table.columns @ (sizes - sizes.mean()) / sizes.std() / len(sizes)).cpu()
        gram = table.correlations().cpu() - loadings.outer(loadings)
        hidden = Hidden(loadings.numpy()[:, None], gram[None], np.zeros(len(gram), int))
        notes.append("Took the values for counts, and each cell's size for a hidden factor.")
    return Structure(
        torch.tensor(order, device=device),
        parents=torch.from_numpy(parents).to(device),
        selection=selection,
        hidden=hidden,
        notes=tuple(notes),
        choices={"mechanisms_": "linear"},
    )


def _selection(strengths: Array, parents: Mask, order: Indices) -> Selection:
    child, parent = np.nonzero(parents)
    lines, ones = child < 0, np.ones(len(order), np.int64)
    found = ScoredGraph(
        order, child, parent, lines, np.full(len(child), np.inf), np.zeros(len(order)), ones
    )
    return Selection(found, strengths[parents], lines)
