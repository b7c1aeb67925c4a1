"""Prior knowledge as users state it, and its translation into constraints on a search."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from torchlingam.constraints import Constraints
from torchlingam.dag import Mask, acyclic_order, compose, reachable
from torchlingam.errors import PriorKnowledgeError, listing
from torchlingam.graph.causal_graph import CausalGraph
from torchlingam.table.assumptions import warn
from torchlingam.variables import Variable, Variables, aligned, is_labelled

Pairs = Sequence[tuple[Variable, Variable]]


@dataclass(frozen=True, kw_only=True)
class PriorKnowledge:
    """What is known before the fit. Variables are names or column indices; pairs are (from, to).

    Parameters
    ----------
    exogenous, sinks : sequence of variables
        Those with no causes, and those with no effects.
    tiers : sequence of sequences of variables
        Nothing in a tier affects an earlier tier. Variables in no tier are free.
    required_edges, forbidden_edges : sequence of pairs
        Direct effects. A required edge is in the result however weak it looks.
    required_paths, forbidden_paths : sequence of pairs
        Effects, direct or through other variables.
    """

    exogenous: Sequence[Variable] = ()
    sinks: Sequence[Variable] = ()
    tiers: Sequence[Sequence[Variable]] = ()
    required_edges: Pairs = ()
    forbidden_edges: Pairs = ()
    required_paths: Pairs = ()
    forbidden_paths: Pairs = ()


def make_prior_knowledge(
    n_variables: int,
    exogenous_variables: Sequence[Variable] | None = None,
    sink_variables: Sequence[Variable] | None = None,
    paths: Pairs | None = None,
    no_paths: Pairs | None = None,
    *,
    labels: Sequence[Variable] | None = None,
) -> NDArray[np.int64]:
    """lingam's matrix: [i, j] is 1 if a path leads from j to i, 0 if none does, -1 if unknown.

    Pairs are (from, to). With `labels`, variables may be given by name.
    """
    variables = Variables.numbered(n_variables) if labels is None else Variables(labels)
    if len(variables) != n_variables:
        raise PriorKnowledgeError(f"There are {len(variables)} labels for {n_variables} variables.")
    given = (exogenous_variables, sink_variables, paths, no_paths)
    fields = ("exogenous", "sinks", "required_paths", "forbidden_paths")
    stated: dict[str, Any] = {f: v for f, v in zip(fields, given, strict=True) if v is not None}
    masks = _stated(PriorKnowledge(**stated), variables)
    _closed(masks, variables.names)
    return np.select([masks.required_paths, masks.forbidden_paths], [1, 0], -1)


def read_knowledge(knowledge: Any, variables: Variables) -> Constraints:
    """From None, a `PriorKnowledge` or lingam's matrix."""
    if knowledge is None:
        return Constraints.none(len(variables))
    read = _stated if isinstance(knowledge, PriorKnowledge) else _from_matrix
    return _closed(read(knowledge, variables), variables.names)


def read_lagged_knowledge(
    knowledge: Any, variables: Variables, lags: int
) -> tuple[Constraints, Mask, Mask]:
    """On the present, and the forbidden and required edges from the past, (effects, lags * causes).

    What is forbidden is so at every lag, except that a variable may follow its own past, and
    that tiers only order a step. A stack of lingam's matrices speaks of each lag apart.
    """
    size = len(variables)
    if knowledge is not None and np.ndim(knowledge) == 3:
        stack = np.asarray(knowledge.cpu() if torch.is_tensor(knowledge) else knowledge, float)
        if len(stack) <= lags:
            raise PriorKnowledgeError(
                f"The prior knowledge has {len(stack)} matrices; {lags} lags need {lags + 1}."
            )
        present = read_knowledge(stack[0], variables)
        if not (np.isin(stack, (-1, 0, 1)) | np.isnan(stack)).all():
            raise PriorKnowledgeError("The prior knowledge may hold only 1, 0 and -1.")
        past = stack[1 : lags + 1].transpose(1, 0, 2).reshape(size, -1)
        return present, past == 0, past == 1
    present, nothing = read_knowledge(knowledge, variables), np.zeros((size, lags * size), bool)
    if knowledge is None:
        return present, nothing, nothing
    read = _stated if isinstance(knowledge, PriorKnowledge) else _from_matrix
    stated = read(replace(knowledge, tiers=()) if read is _stated else knowledge, variables)
    barred = (stated.forbidden_edges | stated.forbidden_paths) & ~np.eye(size, dtype=bool)
    return present, np.tile(barred, lags), nothing


def check_paths(graph: CausalGraph, constraints: Constraints, method: str) -> None:
    """Raise for a forbidden path, and warn of a required one that is missing."""
    if not constraints:
        return
    names, paths = graph.names, reachable(graph.parents())

    def listed(mask: Mask) -> str:
        return listing([f"{names[j]} -> {names[i]}" for i, j in np.argwhere(mask)])

    if (present := constraints.forbidden_paths & paths).any():
        raise PriorKnowledgeError(
            f"The data call for a path {listed(present)}, which the prior knowledge forbids. "
            f"{method} can keep to forbidden edges and tiers, but not to this."
        )
    if (missing := constraints.required_paths & ~paths).any():
        warn(
            f"The prior knowledge requires a path {listed(missing)}, but the data show none. "
            "To keep an edge however weak, give it as one of PriorKnowledge's required_edges."
        )


def _from_matrix(knowledge: Any, variables: Variables) -> Constraints:
    size = len(variables)
    if isinstance(knowledge, pd.DataFrame) and is_labelled(knowledge):
        unnamed = variables.names == Variables.numbered(size).names
        by_position = unnamed and set(knowledge) != set(variables.names)
        try:
            knowledge = aligned(knowledge, Variables(knowledge) if by_position else variables)
        except ValueError as error:
            raise PriorKnowledgeError(f"In the prior knowledge: {error}") from None
    try:
        matrix = np.asarray(knowledge.cpu() if torch.is_tensor(knowledge) else knowledge, float)
    except (TypeError, ValueError) as error:
        raise PriorKnowledgeError("Expected a PriorKnowledge or a matrix of numbers.") from error
    if matrix.shape != (size, size):
        raise PriorKnowledgeError(
            f"The prior knowledge has shape {matrix.shape}; {size} variables need ({size}, {size})."
        )
    if (strange := ~np.isin(matrix, (-1, 0, 1)) & ~np.isnan(matrix)).any():
        row, column = np.argwhere(strange)[0]
        raise PriorKnowledgeError(
            f"Entry [{row}, {column}] of the prior knowledge is {matrix[row, column]:g}. "
            "Use 1 for a path, 0 for no path and -1 for unknown."
        )
    nothing = np.zeros((size, size), bool)
    return Constraints(nothing, nothing, matrix == 1, (matrix == 0) & ~np.eye(size, dtype=bool))


def _stated(knowledge: PriorKnowledge, variables: Variables) -> Constraints:
    names = variables.names

    def indices(given: Any, field: str) -> list[int]:
        try:
            return [variables.index(one) for one in ([given] if np.isscalar(given) else given)]
        except ValueError as error:
            raise PriorKnowledgeError(f"In the prior knowledge's {field}, {error}") from None

    def mask(field: str) -> Mask:
        marked = np.zeros((len(names), len(names)), bool)
        for pair in getattr(knowledge, field):
            if isinstance(pair, str) or not isinstance(pair, Iterable) or len(list(pair)) != 2:
                raise PriorKnowledgeError(f"{field} takes (from, to) pairs; got {pair!r}.")
            cause, effect = indices(pair, field)
            if cause == effect:
                raise PriorKnowledgeError(f"{field} leads from {names[cause]!r} to itself.")
            marked[effect, cause] = True
        return marked

    no_paths = mask("forbidden_paths")
    no_paths[indices(knowledge.exogenous, "exogenous")] = True
    no_paths[:, indices(knowledge.sinks, "sinks")] = True
    earlier: list[int] = []
    for tier in (indices(tier, "tiers") for tier in knowledge.tiers):
        if twice := [names[index] for index in tier if index in earlier]:
            raise PriorKnowledgeError(f"More than one tier holds {listing(twice)}.")
        no_paths[np.ix_(earlier, tier)] = True
        earlier += tier
    np.fill_diagonal(no_paths, False)
    return Constraints(
        mask("required_edges"), mask("forbidden_edges"), mask("required_paths"), no_paths
    )


def _closed(stated: Constraints, names: Sequence[str]) -> Constraints:
    steps = stated.required_edges | stated.required_paths
    if len(acyclic_order(steps)) < len(names):
        raise PriorKnowledgeError(f"The prior knowledge has a cycle: {_chain(steps, names)}.")
    paths = reachable(steps)
    if len(clashes := np.argwhere(paths & stated.forbidden_paths)):
        effect, cause = clashes[0]
        raise PriorKnowledgeError(
            f"The prior knowledge requires {_chain(steps, names, (cause, effect))}, "
            f"and forbids any path from {names[cause]} to {names[effect]}."
        )
    if len(clashes := np.argwhere(stated.required_edges & stated.forbidden_edges)):
        effect, cause = clashes[0]
        raise PriorKnowledgeError(
            f"The prior knowledge both requires and forbids {names[cause]} -> {names[effect]}."
        )
    no_paths = stated.forbidden_paths
    if paths.any():
        # What lies below a variable cannot reach what lies above one that it must not reach.
        upwards = paths.T | np.eye(len(names), dtype=bool)
        no_paths = compose(compose(upwards, no_paths), upwards) | paths.T
    return Constraints(stated.required_edges, stated.forbidden_edges | no_paths, paths, no_paths)


def _chain(steps: Mask, names: Sequence[str], ends: tuple[int, int] | None = None) -> str:
    """The required steps between two ends, or else round a cycle."""
    import networkx

    graph = networkx.DiGraph(steps.T)
    if ends is None:
        cycle = [cause for cause, _ in networkx.find_cycle(graph)]
        return " -> ".join(names[index] for index in [*cycle, cycle[0]])
    return " -> ".join(names[index] for index in networkx.shortest_path(graph, *ends))
