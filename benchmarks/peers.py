"""The default and its rivals, each from a table to a matrix of edges, [effect, cause]."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import torchlingam as tl
from torchlingam.edges import Array

# The penalty that FLOP's authors suggest. Speed is compared with no restart, its fastest.
_FLOP_PENALTY, _FLOP_RESTARTS = 2.0, 20


def _one_way(tails: Any) -> Array:
    """An undirected edge is kept from the earlier column, as a coin would on shuffled columns."""
    return np.asarray(tails & ~np.triu(tails & tails.T), float)


def default(data: Any, mechanisms: str = "auto") -> Array:
    model = tl.AutoLiNGAM(mechanisms=mechanisms, progress=False).fit(data)
    return np.asarray(model.graph_.kinds() != 0, float)


def ges(data: Any) -> Array:
    return _one_way(tl.GES(progress=False).fit(data).graph_.kinds() != 0)


def boss(data: Any) -> Array:
    import andrey

    return _one_way(andrey.boss(data).structure.to_numpy().T == 1)


def flop(data: Any, restarts: int = _FLOP_RESTARTS) -> Array:
    import flopsearch

    marks = flopsearch.flop(np.asarray(data, float), _FLOP_PENALTY, restarts=restarts)
    return _one_way(marks.T != 0)


RIVALS: dict[str, Callable[[Any], Array]] = {
    "default": default,
    "linear": partial(default, mechanisms="linear"),
    "GES": ges,
    "BOSS": boss,
    "FLOP": flop,
}
