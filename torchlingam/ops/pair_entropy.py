"""`pair_entropy(columns, rounded, factor, pairs)`: entropies of pairwise residuals.

`pairs` is (count, 2), and numbers variables across the batch: `member * variables + variable`.
For a pair (i, j), the result's row holds the entropy of i's standardised residual on j, then that
of j's on i. With `rounded=None` all arithmetic is in float64.
"""

import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.ops import entropy
from torchlingam.ops.native import address, launch, register
from torchlingam.ops.residuals import native_arguments, project

_ELEMENTS_AT_ONCE = 1 << 22


def reference(columns: Tensor, rounded: Tensor | None, factor: Tensor, pairs: Tensor) -> Tensor:
    columns, factor = columns.flatten(0, 1), factor.flatten(0, 1)
    results = []
    for chunk in pairs.split(_ELEMENTS_AT_ONCE // columns.shape[-1] + 1):
        slope, rescale = project(factor[chunk], factor[chunk.flip(1)])
        both = columns[chunk]
        residuals = (both - slope * both.flip(1)) * rescale
        results.append(entropy.reference(residuals if rounded is None else residuals.float()))
    return torch.cat(results)


def _fake(columns: Tensor, rounded: Tensor | None, factor: Tensor, pairs: Tensor) -> Tensor:
    return columns.new_empty(pairs.shape)


def _cpu(columns: Tensor, rounded: Tensor | None, factor: Tensor, pairs: Tensor) -> Tensor:
    pairs = pairs.contiguous()
    out = _fake(columns, rounded, factor, pairs)
    launch(
        _C.pair_entropy,
        *native_arguments(columns, rounded, factor),
        address(pairs, torch.int64, (len(pairs), 2)),
        len(pairs),
        out.data_ptr(),
    )
    return out


pair_entropy = register(
    "pair_entropy(Tensor columns, Tensor? rounded, Tensor factor, Tensor pairs) -> Tensor",
    cpu=_cpu,
    elsewhere=reference,
    fake=_fake,
)


def likelihood_ratios(
    columns: Tensor, rounded: Tensor | None, factor: Tensor, entropies: Tensor, pairs: Tensor
) -> Tensor:
    """For each pair (i, j), the log likelihood ratio per row of i -> j against j -> i."""
    directed = entropies.flatten()[pairs.flip(1)] + pair_entropy(columns, rounded, factor, pairs)
    ratios: Tensor = directed[:, 0] - directed[:, 1]
    return ratios
