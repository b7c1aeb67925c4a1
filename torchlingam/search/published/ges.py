"""Greedy equivalence search (Chickering, 2002), with the Gaussian BIC."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from torchlingam.constraints import Constraints
from torchlingam.dag import Mask
from torchlingam.ops.equivalence_search import equivalence_search


class Scores(NamedTuple):
    factor: NDArray[np.float64]
    rows: int
    penalty: float  # times the BIC's cost of an edge


def ges(
    scores: Scores, constraints: Constraints, on_step: Callable[[], object] = lambda: None
) -> Mask:
    arrays = scores.factor, constraints.required_edges, constraints.forbidden_edges
    edge_cost = scores.penalty * math.log(scores.rows) / 2
    pattern: Mask = equivalence_search(
        *map(torch.from_numpy, arrays), scores.rows, edge_cost
    ).numpy()
    on_step()
    return pattern
