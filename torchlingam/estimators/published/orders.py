"""The linear searches, from a table to a `Structure`. Several estimators share each."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchlingam.constraints import Constraints
from torchlingam.dag import Mask, descendants
from torchlingam.estimators.likelihood_fits import LAYER_LEVEL, LinearProblem
from torchlingam.estimators.progress import Progress, progress_bar
from torchlingam.regression.rule import Rule
from torchlingam.search.direct import direct_order
from torchlingam.search.eligibility import Eligibility
from torchlingam.search.layered import layered_order
from torchlingam.search.likelihood import edge_cost
from torchlingam.search.structure import Structure
from torchlingam.search.weights import constrain_, structure_weights
from torchlingam.table.table import Table


def direct_structure(
    table: Table,
    constraints: Constraints,
    progress: Progress,
    measure: str = "pwling",
    soft: bool = False,
) -> Structure:
    eligibility = Eligibility.of(constraints, soft, table.columns.device)
    with progress_bar(progress, len(table.names), "Ordering") as step:
        found = direct_order(
            table.columns[None], table.factor[None], step, measure, eligibility, table.row_set
        )
    structure = Structure(found.order[0], entropies=found.entropies[0])
    return _with_forbidden_edges_turned(structure, table, constraints, soft)


def layered_structure(
    table: Table, constraints: Constraints, progress: Progress, level: float = LAYER_LEVEL
) -> Structure:
    eligibility = Eligibility.of(constraints, False, table.columns.device)
    with progress_bar(progress, len(table.names), "Ordering") as step:
        layers, entropies = layered_order(
            table.columns, table.factor, level, eligibility, step, table.row_set
        )
    sizes = np.array([len(layer) for layer in layers])
    earlier = torch.tensor(np.repeat(sizes.cumsum() - sizes, sizes), device=entropies.device)
    structure = Structure(torch.cat(layers), earlier, entropies=entropies)
    return _with_forbidden_edges_turned(structure, table, constraints, soft=False)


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
    found: Structure, table: Table, constraints: Constraints, soft: bool
) -> Structure:
    """Turn each edge that the data want, and that is forbidden only the way the order has it.

    True knowledge says that it points the other way, unless it is a chance finding. The knowledge
    has overruled the entropies there, so the correlations alone judge that.
    """
    if not constraints or not (one_way := constraints.forbidden_one_way(soft)).any():
        return found
    score, wanted = _score_and_wanted(table, found, constraints)
    known, tried = constraints, ~one_way
    while (untried := wanted * ~tried).any():
        effect, cause = divmod(int(untried.argmax()), len(untried))
        tried[effect, cause] = True
        if (stricter := known.with_order(effect, cause)) is not None:
            turned = _moved_before(found, effect, cause, wanted != 0, stricter)
            new_score, still_wanted = _score_and_wanted(table, turned, constraints)
            if new_score < score:
                known, found, score, wanted = stricter, turned, new_score, still_wanted
    return found


def _moved_before(
    found: Structure, moved: int, passed: int, edges: Mask, known: Constraints
) -> Structure:
    """Its ancestors go with it, so that no other edge turns unless there would be a cycle."""
    assert found.order is not None
    needs = (edges & ~descendants(edges, passed)) | known.implied_order()
    going, order = descendants(needs.T, moved), found.order.tolist()
    start = order.index(passed)
    order[start:] = sorted(order[start:], key=lambda variable: not going[variable])
    return Structure(found.order.new_tensor(order))


def _score_and_wanted(
    table: Table, found: Structure, constraints: Constraints
) -> tuple[float, NDArray[np.float64]]:
    """The extended BIC of the best graph allowed, and the size of each weight if all were."""
    rule, factor, rows = Rule(criterion="ebic"), table.factor, table.rows
    weights = structure_weights(found, factor, rows, rule, Constraints.none(len(factor)))
    wanted = weights.abs().cpu().numpy()
    constrain_(weights, found, factor, rows, rule, constraints)
    spread = torch.linalg.vector_norm(factor - weights @ factor, dim=-1)
    penalty = edge_cost(rows, len(factor)) * weights.count_nonzero()
    return float(rows * spread.log().sum() + penalty), wanted
