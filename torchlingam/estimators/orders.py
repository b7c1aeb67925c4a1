"""The linear searches, from a table to a `Structure`. Several estimators share each."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchlingam.constraints import Constraints
from torchlingam.estimators.likelihood_fits import LAYER_LEVEL, LinearProblem
from torchlingam.estimators.progress import Progress, progress_bar
from torchlingam.ops.contrasts import contrasts, entropy_from
from torchlingam.regression.rule import Rule
from torchlingam.search.direct import direct_order
from torchlingam.search.eligibility import Eligibility
from torchlingam.search.layered import layered_order
from torchlingam.search.likelihood import edge_cost
from torchlingam.search.structure import Structure
from torchlingam.search.weights import constrain_, standardised_residuals, structure_weights
from torchlingam.table.gate import Table


def direct_structure(
    table: Table,
    constraints: Constraints,
    progress: Progress,
    measure: str = "pwling",
    soft: bool = False,
) -> Structure:
    def search(known: Constraints) -> Structure:
        eligibility = Eligibility.of(known, soft, table.columns.device)
        with progress_bar(progress, len(table.names), "Ordering") as step:
            found = direct_order(
                table.columns[None], table.factor[None], step, measure, eligibility, table.row_set
            )
        return Structure(found.order[0], entropies=found.entropies[0])

    return _with_forbidden_edges_turned(search, table, constraints, soft)


def layered_structure(
    table: Table, constraints: Constraints, progress: Progress, level: float = LAYER_LEVEL
) -> Structure:
    def search(known: Constraints) -> Structure:
        eligibility = Eligibility.of(known, False, table.columns.device)
        with progress_bar(progress, len(table.names), "Ordering") as step:
            layers, entropies = layered_order(
                table.columns, table.factor, level, eligibility, step, table.row_set
            )
        sizes = np.array([len(layer) for layer in layers])
        earlier = torch.tensor(np.repeat(sizes.cumsum() - sizes, sizes), device=entropies.device)
        return Structure(torch.cat(layers), earlier, entropies=entropies)

    return _with_forbidden_edges_turned(search, table, constraints, soft=False)


def refined(table: Table, start: Tensor | None, constraints: Constraints) -> Structure:
    """By the likelihood search, from layers of its own and from `start`: the likelier stands."""
    starts = [None] if start is None else [start.cpu().numpy(), None]
    problems = [LinearProblem(table, constraints) for _ in starts]
    results = [problem.best(order) for problem, order in zip(problems, starts, strict=True)]
    # A search takes more rows while in doubt, so both graphs are scored on the larger sample.
    judge = results[int(np.argmax([problem.rows for problem in problems]))][0]
    found = min((graph for _, graph in results), key=judge.score).renumbered(problems[0].columns)
    order, parents = (
        torch.from_numpy(a).to(table.factor.device) for a in (found.order, found.parents())
    )
    return Structure(order, parents=parents)


def _with_forbidden_edges_turned(
    search: Callable[[Constraints], Structure], table: Table, constraints: Constraints, soft: bool
) -> Structure:
    """Search again where the data want an edge that is forbidden only the way the order has it.

    True knowledge then says that the edge points the other way, unless it is a chance finding, so
    the new order is kept only if its graph is likelier.
    """
    found = search(constraints)
    if not constraints or not (one_way := constraints.forbidden_one_way(soft)).any():
        return found
    score, wanted = _score_and_wanted(table, found, constraints)
    known, tried = constraints, ~one_way
    while (untried := wanted * ~tried).any():
        effect, cause = divmod(int(untried.argmax()), len(untried))
        tried[effect, cause] = True
        if (stricter := known.with_order(effect, cause)) is not None:
            again = search(stricter)
            new_score, still_wanted = _score_and_wanted(table, again, constraints)
            if new_score < score:
                known, found, score, wanted = stricter, again, new_score, still_wanted
    return found


def _score_and_wanted(
    table: Table, found: Structure, constraints: Constraints
) -> tuple[float, NDArray[np.float64]]:
    """The extended BIC of the best graph allowed, and the size of each weight if all were."""
    rule, factor, rows = Rule(criterion="ebic"), table.factor, table.rows
    weights = structure_weights(found, factor, rows, rule, Constraints.none(len(factor)))
    wanted = weights.abs().cpu().numpy()
    constrain_(weights, found, factor, rows, rule, constraints)
    spread = torch.linalg.vector_norm(factor - weights @ factor, dim=-1)
    means = contrasts(standardised_residuals(table.columns, factor, weights))
    entropies = entropy_from(table.row_set.mean(means))
    price = edge_cost(rows, len(factor)) * weights.count_nonzero()
    return float(rows * (spread.log() + entropies).sum() + price), wanted
