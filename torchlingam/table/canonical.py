"""One arrangement of a table, whatever order its rows and columns came in.

Folds, minibatches and sweeps all depend on position. A search that runs on this arrangement
cannot depend on the user's.
"""

import torch
from sklearn.utils import check_random_state
from torch import Tensor


def column_order(columns: Tensor) -> Tensor:
    """Sorts standardised (variables, rows) by a moment that no two columns are likely to share."""
    magnitudes = columns.abs()
    return (magnitudes @ (1 + magnitudes.mean(0))).argsort(stable=True)


def row_order(columns: Tensor, seed: int) -> Tensor:
    """A random order that depends on the rows' values, not their places.

    `columns` must be in `column_order`.
    """
    weights = torch.arange(2, len(columns) + 2, dtype=columns.dtype, device=columns.device).log()
    ranked = ((weights + 1).sqrt() @ columns).argsort()
    generator = torch.Generator().manual_seed(seed)
    return ranked[torch.randperm(len(ranked), generator=generator, device="cpu")]


def seed_from(random_state: object) -> int:
    """None is a fixed seed too: the same data give the same graph."""
    if random_state is None:
        return 0
    return int(check_random_state(random_state).randint(2**31))
