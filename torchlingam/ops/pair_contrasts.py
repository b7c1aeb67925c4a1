"""The contrasts of pairwise residuals, fused: no residual is ever stored.

`pair_contrasts(columns, columns32, factor, pairs)`: `pairs` is (count, 2), and numbers variables
across the batch, as `member * variables + variable`. For a pair (i, j), the result, (count, 2, 2),
holds the contrasts of i's standardised residual on j, then those of j's on i. With `columns32=None`
all arithmetic is in float64.

`pair_contrasts_backward(columns, factor, weights)`: for a weight on the contrasts of every i on
every other j, (members, variables, variables, 2), the gradient with respect to the columns, through
their correlations too.
"""

import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.ops import contrasts, cuda
from torchlingam.ops.blocks import block_size
from torchlingam.ops.native import address, launch, register
from torchlingam.ops.residuals import native_arguments, project


def reference(columns: Tensor, columns32: Tensor | None, factor: Tensor, pairs: Tensor) -> Tensor:
    columns, factor = columns.flatten(0, 1), factor.flatten(0, 1)
    results = []
    for chunk in pairs.split(block_size(columns.device, columns.shape[-1], on_cpu=1 << 22)):
        slope, rescale = project(factor[chunk], factor[chunk.flip(1)])
        both = columns[chunk]
        residuals = (both - slope * both.flip(1)) * rescale
        results.append(contrasts.reference(residuals if columns32 is None else residuals.float()))
    return torch.cat(results)


def backward_reference(columns: Tensor, factor: Tensor, weights: Tensor) -> Tensor:
    gradient = columns.new_zeros(columns.shape)
    by_slope = columns.new_zeros(weights.shape[:-1])
    for j in range(columns.shape[1]):
        slope, rescale = project(factor, factor[:, j, None])
        rescale[:, j] = 0
        residuals = (columns - slope * columns[:, j, None]) * rescale
        inner = contrasts.backward_reference(residuals, weights[:, :, j]) * rescale
        gradient += inner
        gradient[:, j] -= (slope * inner).sum(1)
        by_slope[..., j] = (inner * (slope * rescale * residuals - columns[:, j, None])).sum(-1)
    return through_slopes(gradient, by_slope, columns)


def through_slopes(gradient: Tensor, by_slope: Tensor, columns: Tensor) -> Tensor:
    return gradient.baddbmm_(by_slope + by_slope.mT, columns, alpha=1 / columns.shape[-1])


def _fake(columns: Tensor, columns32: Tensor | None, factor: Tensor, pairs: Tensor) -> Tensor:
    return columns.new_empty((*pairs.shape, 2))


def _cpu(columns: Tensor, columns32: Tensor | None, factor: Tensor, pairs: Tensor) -> Tensor:
    pairs = pairs.contiguous()
    out = _fake(columns, columns32, factor, pairs)
    launch(
        _C.pair_contrasts,
        *native_arguments(columns, columns32, factor),
        address(pairs, torch.int64, (len(pairs), 2)),
        len(pairs),
        out.data_ptr(),
    )
    return out


def _backward_cpu(columns: Tensor, factor: Tensor, weights: Tensor) -> Tensor:
    columns, factor, weights = columns.contiguous(), factor.contiguous(), weights.contiguous()
    members, variables, _ = columns.shape
    gradient = columns.new_zeros(columns.shape)
    by_slope = columns.new_zeros(members, variables, variables)
    launch(
        _C.pair_contrasts_backward,
        *native_arguments(columns, None, factor),
        address(weights, torch.float64, (members, variables, variables, 2)),
        gradient.data_ptr(),
        by_slope.data_ptr(),
    )
    return through_slopes(gradient, by_slope, columns)


def _projections(factor: Tensor, pairs: Tensor) -> Tensor:
    members, variables, rank = factor.shape
    out = factor.new_empty(pairs.shape)
    cuda.launch(
        "projections",
        factor.device,
        address(factor, torch.float64, factor.shape),
        members * variables,
        rank,
        address(pairs, torch.int64, (len(pairs), 2)),
        len(pairs),
        out.data_ptr(),
    )
    return out


def on_gpu(columns: Tensor, columns32: Tensor | None, factor: Tensor, pairs: Tensor) -> Tensor:
    pairs, rows = pairs.contiguous(), columns.shape[-1]
    addresses = native_arguments(columns, columns32, factor)[:2]
    projections, sums = _projections(factor, pairs), cuda.segment_sums(columns, len(pairs), 2, 2)
    cuda.launch(
        "pair_contrasts",
        columns.device,
        *addresses,
        rows,
        pairs.data_ptr(),
        projections.data_ptr(),
        len(pairs),
        sums.data_ptr(),
    )
    return sums.sum(0) / rows


def backward_on_gpu(columns: Tensor, factor: Tensor, weights: Tensor) -> Tensor:
    columns, factor, weights = columns.contiguous(), factor.contiguous(), weights.contiguous()
    members, variables, _ = columns.shape
    numbers = torch.arange(members * variables, device=columns.device).view(members, variables)
    every_pair = torch.stack(torch.broadcast_tensors(numbers[..., None], numbers[:, None]), -1)
    projections = _projections(factor, every_pair.view(-1, 2))
    gradient = columns.new_empty(columns.shape)
    by_slope = cuda.segment_sums(columns, members, variables, variables)
    cuda.launch(
        "pair_contrasts_backward",
        columns.device,
        native_arguments(columns, None, factor)[0],
        *columns.shape,
        projections.data_ptr(),
        address(weights, torch.float64, (members, variables, variables, 2)),
        gradient.data_ptr(),
        by_slope.data_ptr(),
    )
    return through_slopes(gradient, by_slope.sum(0), columns)


pair_contrasts = register(
    "pair_contrasts(Tensor columns, Tensor? columns32, Tensor factor, Tensor pairs) -> Tensor",
    cpu=_cpu,
    gpu=on_gpu,
    elsewhere=reference,
    fake=_fake,
    waits=False,
)
pair_contrasts_backward = register(
    "pair_contrasts_backward(Tensor columns, Tensor factor, Tensor weights) -> Tensor",
    cpu=_backward_cpu,
    gpu=backward_on_gpu,
    elsewhere=backward_reference,
    fake=lambda columns, factor, weights: columns.new_empty(columns.shape),
    by_member=True,
    waits=False,
)


def likelihood_ratios(
    columns: Tensor, columns32: Tensor | None, factor: Tensor, entropies: Tensor, pairs: Tensor
) -> Tensor:
    return ratios_from(pair_contrasts(columns, columns32, factor, pairs), entropies, pairs)


def ratios_from(means: Tensor, entropies: Tensor, pairs: Tensor) -> Tensor:
    """For each pair (i, j), the log likelihood ratio per row of i -> j against j -> i."""
    directed = entropies.flatten()[pairs.flip(1)] + contrasts.entropy_from(means)
    return directed[:, 0] - directed[:, 1]
