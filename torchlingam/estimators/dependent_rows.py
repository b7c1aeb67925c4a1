"""Which edges of a static fit still stand when its rows depend on one another.

Two tests can keep an edge. One counts the rows that the pair is worth (Bartlett, 1935). The other
first whitens the rows, which keeps its power where they drift. Both work on the rows' spectrum,
where drift, cycles and returning subjects all show as power at a few frequencies.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchlingam.constraints import Constraints
from torchlingam.dag import Mask
from torchlingam.edges import Edges, Indices, Kind, Shape
from torchlingam.errors import listing
from torchlingam.ops.blocks import block_size
from torchlingam.ops.order_statistics import median
from torchlingam.search.likelihood import clear_margin, edge_cost
from torchlingam.search.structure import Structure
from torchlingam.table.assumptions import warn
from torchlingam.table.row_order import DependentRows, standardised_rows, without_means
from torchlingam.table.table import Table
from torchlingam.tuning import TUNING

_MOST_CELLS, _LEAST_ROWS = 1 << 23, 2000
# In rows for each independent one. Up to the first, a search's own penalty still holds. Past the
# second, a direction is in doubt unless its margin is known to be ample.
_HARMLESS, _MISLEADING = 1.2, 2.0
_SMOOTHING, _TAPERED_SHARE, _LAGS = 9, 0.1, 2
_MOST_PARENTS = 64


class EdgeVerdicts(NamedTuple):
    """For each edge."""

    unfounded: Mask  # as strong as these rows would make it by chance
    doubtful: Mask  # those, and the edges whose direction they cannot settle


def _cause_and_remedy(rows: DependentRows) -> str:
    if rows.period is not None:
        return (
            f"The rows are not independent: they resemble those {rows.period:,} rows before, as in "
            "a cycle, or where the same subjects return. That can make false edges. For a series "
            "use VARLiNGAM (--time), and for subjects LongitudinalLiNGAM (--time and --subject)."
        )
    return (
        f"The rows are not independent: in {listing(rows.names, 4)} each follows the one before, "
        "as in series that drift or cycle, or in runs of rows from one subject or site. That can "
        "make false edges. For a series use VARLiNGAM (--time), for subjects LongitudinalLiNGAM "
        "(--time and --subject), and for sites AutoLiNGAM's groups= (--groups)."
    )


def edge_verdicts(
    rows: DependentRows, table: Table, edges: Edges, constraints: Constraints, spare: np.ndarray
) -> EdgeVerdicts:
    """Of arrows. A `strength` stands in for the correlation where an edge is not a line.

    `spare` is how many times over each direction is decided.
    """
    most = max(_MOST_CELLS // len(table.names), _LEAST_ROWS)
    values = standardised_rows(rows.source, table, slice(most)).nan_to_num_(0.0)
    if (edges.shape > Shape.LINE).any():  # the fit's scales are warped, and so must these be
        values = _ranks(values)
    if rows.source.groups is not None:
        values = without_means(values, values.new_tensor(rows.source.groups[:most]))
    columns = (values - values.mean(0)).T.contiguous()
    bent = np.nan_to_num(edges.strength) * (edges.shape > Shape.LINE)
    required = constraints.required_edges[edges.effect, edges.cause]
    penalty = edge_cost(len(values), len(columns))
    # More parents than this mark an unpruned graph, whose edges cannot be tested.
    pending = np.bincount(edges.effect)[edges.effect] <= min(_MOST_PARENTS, len(values) // 8)
    unfounded, doubtful = np.zeros(len(edges), bool), np.ones(len(edges), bool)
    while pending.any():
        for own in _equations(edges.effect, pending, columns):
            equations = columns[torch.from_numpy(np.c_[edges.cause[own], edges.effect[own[:, 0]]])]
            evidence, inflation = _evidence(equations, bent[own])
            affected = inflation > _HARMLESS
            failing = (evidence < TUNING.kept_share * penalty) & affected & ~required[own]
            # An equation loses its weakest failing edge, and is then tested again.
            again = failing.any(1)
            weakest = own[again, np.where(failing, evidence, np.inf)[again].argmin(1)]
            unfounded[weakest], pending[weakest], pending[own[~again]] = True, False, False
            if again.all():
                continue

            # Few effective rows also make the tests' own tails less sure.
            faint = evidence < penalty * np.where(inflation > _MISLEADING, 2, 1)
            weak, done = affected & ((inflation > spare[own]) | faint), ~again
            lagged = _evidence_given_past(equations[torch.from_numpy(done)]) < penalty
            doubtful[own[done]] = weak[done] | (lagged & (affected | (bent[own] == 0))[done])
    return EdgeVerdicts(unfounded, doubtful & ~required)


def _equations(effect: Indices, pending: Mask, columns: Tensor) -> Iterator[Indices]:
    """The numbers of those edges, in blocks of (equations, parents)."""
    numbers = np.flatnonzero(pending)
    numbers = numbers[effect[numbers].argsort(kind="stable")]
    counts = np.bincount(effect[numbers])[effect[numbers]]
    for count in np.unique(counts).tolist():
        alike = numbers[counts == count].reshape(-1, count)
        most = block_size(columns.device, (count + 1) * columns.shape[1])
        yield from np.split(alike, range(most, len(alike), most))


def allowing_for(
    rows: DependentRows, structure: Structure, table: Table, constraints: Constraints, drop: bool
) -> Structure:
    """Warns. The default's unfounded edges go if `drop`; other methods' wait for `with_doubts`."""
    warn(told := _cause_and_remedy(rows))
    if (selection := structure.selection) is None or structure.parents is None:
        marked = "Arrows that such rows cannot settle are marked as undecided."
        return replace(structure, notes=(*structure.notes, told, marked))
    found = selection.found
    edges = Edges.of(found.parent, found.child, selection.strength, Kind.DIRECTED)
    edges.strength[:] = selection.strength
    edges.shape[selection.flexible | found.whole | (found.outputs[found.child] > 1)] = Shape.CURVE
    spare = found.margin / clear_margin(selection.flexible)
    verdict = edge_verdicts(rows, table, edges, constraints, spare)
    kept = ~(verdict.unfounded & drop)
    forward, most = selection.forward, TUNING.most_doubtful
    if forward is not None:
        forward = np.where(verdict.doubtful & (forward < 1), forward.clip(1 - most, most), forward)
    doubtful = selection.doubtful | verdict.doubtful
    selection = selection._replace(doubtful=doubtful, forward=forward).only(kept)
    parents = torch.from_numpy(selection.found.parents()).to(structure.parents.device)
    done = (
        f"For the rows' dependence, dropped {int((~kept).sum()):,} of {len(kept):,} edges, and "
        f"doubted the direction of {int((verdict.doubtful & kept).sum()):,}."
    )
    notes = (*structure.notes, told, done)
    return replace(structure, selection=selection, parents=parents, notes=notes)


def with_doubts(edges: Edges, rows: DependentRows, table: Table, constraints: Constraints) -> Edges:
    arrows: Indices = np.flatnonzero((edges.kind == Kind.DIRECTED) | (edges.kind == Kind.UNDECIDED))
    kind = edges.kind.copy()
    verdict = edge_verdicts(
        rows, table, edges[arrows], constraints, np.full(len(arrows), _MISLEADING)
    )
    kind[arrows[verdict.doubtful]] = Kind.UNDECIDED
    return replace(edges, kind=kind)


def _ranks(values: Tensor) -> Tensor:
    columns = values.T.contiguous()
    ranked = columns.sort().values
    places = torch.searchsorted(ranked, columns) + torch.searchsorted(ranked, columns, right=True)
    return places.T.double() / len(values)


def _ridged_gram(columns: Tensor) -> Tensor:
    gram = columns @ columns.mT
    squares = gram.diagonal(dim1=1, dim2=2)
    squares += 1e-10 * squares.sum(-1, keepdim=True) + 1e-300
    return gram


def _partials(equations: Tensor) -> tuple[Tensor, Tensor]:
    """Each parent, and beside it the child, less what the other parents explain.

    `equations` is (equations, variables, rows), with the child last.
    """
    parents, child = equations[:, :-1], equations[:, -1:]
    inverse = torch.linalg.inv(_ridged_gram(parents))
    own = inverse @ parents / inverse.diagonal(dim1=1, dim2=2)[..., None]
    weights = inverse @ (parents @ child.mT)
    return own, (child - weights.mT @ parents) + weights * own


def _spectrum(columns: Tensor) -> Tensor:
    """(..., frequencies, 2)"""
    return torch.view_as_real(torch.fft.rfft(columns))[..., 1:, :]


def _squared_correlation(first: Tensor, second: Tensor) -> Tensor:
    sizes = first.square().sum(-1) * second.square().sum(-1)
    return (first * second).sum(-1).square() / sizes.clamp(min=1e-300)


def _rows_per_independent_row(first: Tensor, second: Tensor) -> Tensor:
    one, other = (_spectrum(ends).square().sum(-1) + 1e-100 for ends in (first, second))
    overlap = (one * other).mean(-1) / (one.mean(-1) * other.mean(-1))
    # Correlated ends share the chance ups and downs of their spectra, even in independent rows.
    return overlap / (1 + _squared_correlation(first, second))


def _evidence(equations: Tensor, bent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each parent: in log likelihood, and the rows that are worth one independent row."""
    rows, (parents, children) = equations.shape[-1], _partials(equations)
    squares = _squared_correlation(parents, children)
    # Other parents that share a trend hide most of it, and what they leave still joins the pair.
    inflation = _rows_per_independent_row(parents, children).maximum(
        _rows_per_independent_row(equations[:, :-1], equations[:, -1:])
    )
    # A curve has more ways than a line to fit by chance.
    squares = squares.maximum(squares.new_tensor(bent) ** 2 / 2)
    counted = rows / inflation * squares / (1 + squares) / 2

    # Without a taper, the jump from the last row to the first would show at every frequency.
    ramp = (torch.arange(rows, device=equations.device) + 0.5) / (_TAPERED_SHARE * rows)
    taper = (ramp.minimum(ramp.flip(0)).clamp(max=1) * np.pi / 2).sin() ** 2
    spectrum = _spectrum(equations * taper)
    power = spectrum.square().sum(-1)
    power = (power / median(power)[..., None].clamp(min=1e-300)).sum(1, keepdim=True)
    padded = torch.cat([power[..., : _SMOOTHING // 2], power, power[..., -(_SMOOTHING // 2) :]], -1)
    whitened = spectrum / padded.unfold(-1, _SMOOTHING, 1).mean(-1, keepdim=True).sqrt()
    parents, children = _partials(whitened.flatten(2))
    white = _robust_evidence((parents * children).unflatten(-1, (-1, 2)).sum(-1))
    return counted.maximum(white).cpu().numpy(), inflation.cpu().numpy()


def _evidence_given_past(equations: Tensor) -> np.ndarray:
    """An effect that takes a step also shows within a row, often the wrong way round."""
    rows, now = equations.shape[-1] - _LAGS, equations[..., _LAGS:]
    past = torch.cat([equations[..., lag : lag + rows] for lag in range(_LAGS)], 1)
    slopes = torch.linalg.solve(_ridged_gram(past), past @ now.mT)
    parents, children = _partials(now - slopes.mT @ past)
    return np.asarray(_robust_evidence(parents * children).cpu().numpy())


def _robust_evidence(products: Tensor) -> Tensor:
    """In log likelihood, that their mean is not zero."""
    return products.sum(-1).square() / products.square().sum(-1).clamp(min=1e-300) / 2
