"""From the search's arrows to the graph's: each edge's chance, and the expert's answers."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import torch

from torchlingam.constraints import Constraints
from torchlingam.dag import Mask, components, reachable
from torchlingam.edges import Array
from torchlingam.search.beliefs import Beliefs
from torchlingam.search.joined import STRIP
from torchlingam.search.structure import Selection, Structure
from torchlingam.variables import Variables

Expert = Callable[[Any, Any], float | None]


@dataclass(frozen=True)
class Recorded:
    """Answers that a fit has had, by position, for its resamples."""

    answers: Mapping[tuple[int, int], float | None]


def with_answers(
    structure: Structure,
    constraints: Constraints,
    variables: Variables,
    expert: Expert | Recorded | None,
    most: int,
) -> Structure:
    selection = structure.selection
    assert selection is not None
    assert selection.forward is not None
    found = selection.found
    beliefs = Beliefs(found.parent, found.child, selection.forward, constraints)
    if isinstance(expert, Recorded):
        for pair, chance in expert.answers.items():
            beliefs.tell(*pair, chance)
    elif expert is not None:
        while len(beliefs.answers) < most and len(edges := beliefs.questions()[0]):
            first, second, _ = _as_asked(beliefs, edges[:1])
            labels = variables.labels[first[0]], variables.labels[second[0]]
            beliefs.tell(int(first[0]), int(second[0]), _answer(expert, *labels))
    directions, forward = beliefs.directions(), np.zeros((len(found.order),) * 2)
    if (directions == 1).all():
        return replace(
            structure, selection=selection._replace(forward=beliefs.forward), beliefs=beliefs
        )

    parents, device = np.zeros_like(forward, bool), structure.possible_parents().device
    forward[found.child, found.parent] = beliefs.forward
    forward[found.parent, found.child] = 1 - beliefs.forward
    parents[found.child, found.parent], parents[found.parent, found.child] = (
        directions > 0,
        directions < 0,
    )
    assert selection.refit is not None
    turned = selection.refit(parents, np.array(beliefs.order(parents)))
    chances = forward[turned.found.child, turned.found.parent]
    order, mask = (torch.from_numpy(own).to(device) for own in (turned.found.order, parents))
    turned = turned._replace(forward=chances, joined=selection.joined, faint=selection.faint)
    return replace(structure, order=order, parents=mask, selection=turned, beliefs=beliefs)


def _answer(expert: Expert, first: Hashable, second: Hashable) -> float | None:
    about = f"about {first!r} and {second!r}"
    try:
        chance = expert(first, second)
    except Exception as error:
        raise ValueError(f"The expert failed when asked {about}: {error!r}") from error
    if isinstance(chance, np.generic) or (torch.is_tensor(chance) and chance.ndim == 0):
        chance = chance.item()
    if chance is not None and not (isinstance(chance, Real) and 0 <= float(chance) <= 1):
        raise ValueError(
            f"Asked {about}, the expert gave {chance!r}. It must give the chance that the first "
            "comes first, from 0 to 1, or None."
        )
    return None if chance is None else float(chance)


def _as_asked(beliefs: Beliefs, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, Array]:
    """The likelier cause comes first."""
    forward, cause, effect = (
        own[edges] for own in (beliefs.forward, beliefs.cause, beliefs.effect)
    )
    first, second = np.where(forward < 0.5, [effect, cause], [cause, effect])
    return first, second, np.maximum(forward, 1 - forward)


def questions_of(beliefs: Beliefs, variables: Variables, count: int) -> pd.DataFrame:
    edges, worths = (own[:count] for own in beliefs.questions(with_skipped=True))
    first, second, forward = _as_asked(beliefs, edges)
    labels = {"first": variables.at(first), "second": variables.at(second)}
    return pd.DataFrame(labels | {"forward": forward, "settles": worths})


def edge_probabilities(selection: Selection, constraints: Constraints) -> Array:
    """A pair with no edge leans the way that a path leads, if one does."""
    assert selection.joined is not None
    assert selection.forward is not None
    found, chances = selection.found, selection.joined
    joined = np.where(
        constraints.required_edges[found.child, found.parent], 1, chances[found.child, found.parent]
    )
    paths = reachable(found.parents(), found.order.tolist())
    if constraints:
        paths |= constraints.forbidden_edges.T
    chances = _leaning(chances, paths)
    chances[found.child, found.parent] = joined * selection.forward
    chances[found.parent, found.child] = joined * (1 - selection.forward)
    if constraints:
        chances[constraints.forbidden_edges] = 0
    np.fill_diagonal(chances, 0)
    return np.asarray(chances)


def _leaning(joined: Array, paths: Mask) -> Array:
    """In tenths, so that the leans stay bytes: 9 along a path, 1 against it, and else 5."""
    chances, steps = np.empty_like(joined), torch.from_numpy(paths).view(torch.int8)
    whole = torch.from_numpy(chances), torch.from_numpy(joined), steps, steps.T
    for own, either, along, against in zip(*(each.split(STRIP) for each in whole), strict=True):
        own.copy_((along - against).mul_(4).add_(5)).mul_(either).div_(10)
    return chances


def close_loops_(chances: Array, searched: Mask, parents: Mask) -> None:
    """An edge that closes a loop is as sure as the least sure of the loop's `searched` edges."""
    for cells in (np.ix_(own, own) for own in components(parents) if len(own) > 1):
        least = chances[cells].min(where=searched[cells], initial=1)
        chances[cells] = np.where(parents[cells] & ~searched[cells], least, chances[cells])
