"""The default with networks: a search that starts from the flexible fit, and its mechanisms."""

from dataclasses import replace

import numpy as np
import torch
from scipy import special

from torchlingam.constraints import Constraints
from torchlingam.dag import Mask
from torchlingam.errors import DataError, listing
from torchlingam.estimators.progress import Progress, progress_bar
from torchlingam.likelihoods.mechanisms import AdditiveNoise, Mechanism
from torchlingam.likelihoods.network import MaskedFunction, NetworkLaw
from torchlingam.likelihoods.sample import ties_spread
from torchlingam.regressors.mixtures import Mixtures
from torchlingam.regressors.settings import Network
from torchlingam.search.networks import OrderSearch, subset_scores
from torchlingam.search.structure import Structure
from torchlingam.table.table import Table
from torchlingam.tuning import ARROW_WEIGHTS, TUNING

_LEAST_ROWS, _MOST_ROWS = 200, 200_000
# More passes over a small table only teach a network its rows.
_ROWS_PER_STEP = 2
_MOST_FORWARD = 0.99


def check_for_networks(table: Table) -> None:
    if table.rows < _LEAST_ROWS:
        raise DataError(f"Networks need {_LEAST_ROWS} rows; there are {table.rows}.")
    nominal = [
        table.names[v]
        for v, own in table.source.levels.items()
        if own.nominal and len(own.values) > 2
    ]
    if nominal or table.source.groups is not None:
        what = f"the categories of {listing(nominal)}" if nominal else "groups"
        raise DataError(f"Networks cannot take {what}. Use mechanisms='flexible'.")


def _for_rows(settings: Network, rows: int) -> Network:
    return replace(settings, steps=min(settings.steps, max(rows // _ROWS_PER_STEP, 400)))


def searched_by_networks(
    table: Table,
    flexible: Structure,
    known: Constraints,
    settings: Network,
    seed: int,
    progress: Progress,
) -> Structure:
    start = flexible.selection
    assert start is not None
    assert start.joined is not None
    assert start.refit is not None
    assert start.evidence is not None
    # The search's own order of the variables does not depend on the user's.
    sample = table.sample(_MOST_ROWS, (columns := start.found.order).tolist())
    cells, settings = np.ix_(columns, columns), _for_rows(settings, table.rows)
    had, own = start.found.parents()[cells], known.renumbered(columns.tolist())
    near = 1.0 * (had | had.T)
    promise = (
        start.joined[cells]
        + 0.01 * (near @ near)
        + 9 * own.required_edges
        - 4 * own.forbidden_edges
    )
    with progress_bar(progress, settings.steps, "Training networks") as step:
        scores = subset_scores(ties_spread(sample.columns), promise, settings, seed, step)
    noise = max(TUNING.network_rows / table.count, 1) ** 0.5
    prices = TUNING.network_price * np.where(had, 0.75, 1.25 * noise)
    found = OrderSearch(scores, own, prices).run(np.arange(len(columns)), seed)
    back = np.ix_(*[columns.argsort()] * 2)
    parents, margins, gains, prices = (each[back] for each in (*found[1:], prices))
    parents = known.without_forbidden_paths(parents | known.required_edges)

    selection = start.refit(parents, columns[found.order])
    child, parent = selection.found.child, selection.found.parent
    holds = special.expit(margins[child, parent] / TUNING.network_margin / noise)
    holds = holds.clip(max=_MOST_FORWARD)
    # Networks mend the residuals' misfit, but not the other marks of a table that no model fits.
    symptoms = start.evidence.symptoms * [1, 1, 1, 0, 0, 1]
    forward = holds + start.evidence._replace(symptoms=symptoms).misfit_chance(ARROW_WEIGHTS) * (
        0.5 - holds
    )
    forward[known.implied_order()[child, parent] | known.forbidden_edges[parent, child]] = 1
    place = selection.found.order.argsort()
    odds = np.log((gains / prices).clip(min=1e-3)) * 3 / noise**0.5
    joined = special.expit(odds) * (place < place[:, None])
    selection = selection._replace(
        strength=np.sqrt(-np.expm1(-2 * gains[child, parent].clip(min=0))),
        forward=forward,
        joined=joined + joined.T,
        refit=start.refit,
    )
    order, mask = (
        torch.from_numpy(a).to(table.factor.device)
        for a in (selection.found.order, selection.found.parents())
    )
    return Structure(order, parents=mask, selection=selection)


def network_mechanisms(
    table: Table, parents: Mask, settings: Network, seed: int, progress: Progress
) -> dict[int, Mechanism]:
    """For each continuous variable that has parents."""
    children = [v for v in np.flatnonzero(parents.any(1)).tolist() if v not in table.source.levels]
    if not children:
        return {}
    columns, counts = table.sample(_MOST_ROWS).columns.float(), parents[children].sum(1)
    width, device = int(counts.max()), columns.device
    candidates = np.argsort(~parents[children], kind="stable")[:, :width]
    mask = torch.from_numpy(np.arange(width) < counts[:, None])[..., None]
    networks = Mixtures(len(children), width, settings, seed, device)
    steps = _for_rows(settings, table.rows).steps
    places = (torch.tensor(own, device=device) for own in (children, candidates))
    with progress_bar(progress, steps, "Fitting mechanisms") as step:
        networks.train(
            columns, next(places), next(places), lambda rows: mask.expand(-1, -1, rows), steps, step
        )

    found: dict[int, Mechanism] = {}
    for number, (child, count) in enumerate(zip(children, counts.tolist(), strict=True)):
        own = candidates[number, :count].tolist()
        centre, scale = (each[[*own, child]].cpu() for each in (table.mean, table.scale))
        if settings.factory is not None:
            function = MaskedFunction(networks.module(number), width)
            with torch.no_grad():  # the noise's own mean belongs to the function
                centre[-1] += scale[-1] * float(
                    (columns[child] - function(columns[own], None)).mean()
                )
            found[child] = AdditiveNoise(own, function, centre, scale)
            continue
        first, bias, *rest = (layer[number].detach().cpu().double() for layer in networks.layers)
        layers = (
            first[:, :count].clone(),
            bias + first[:, width : width + count].sum(1, keepdim=True),
            *rest,
        )
        found[child] = NetworkLaw(
            own, centre, scale, **{f"layers.{k}": v for k, v in enumerate(layers)}
        )
    return found
