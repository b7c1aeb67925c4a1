"""What the checks of a graph read of each column, along the last axis.

`kurtosis(values)` is of centred values, and 0 where they are all zero. `squashed(values)` are
standardised, and have no tails. In plain torch these are seven and twelve passes over the rows.

`noise_features(residuals)` is (variables, 3, rows): u, tanh u and its square, whitened. With them
come their mean derivatives.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.ops.native import launch, register


def _has_kernel(values: Tensor) -> bool:
    return values.dtype == torch.float32 and values.numel() > 0


def _columns(values: Tensor) -> tuple[int, int, int]:
    return values.data_ptr(), values.numel() // values.shape[-1], values.shape[-1]


def unit_variance_(values: Tensor) -> Tensor:
    if values.is_cpu and _has_kernel(values) and values.is_contiguous():
        launch(_C.unit_variance, *_columns(values))
        return values
    values -= values.mean(-1, keepdim=True)
    spread = torch.linalg.vector_norm(values, dim=-1, keepdim=True) / values.shape[-1] ** 0.5
    return values.div_(spread.clamp(min=1e-12))


def _noise_features_cpu(residuals: Tensor) -> tuple[Tensor, Tensor]:
    if not _has_kernel(residuals):
        return _noise_features(residuals)
    residuals, found = residuals.contiguous(), _empty_noise_features(residuals)
    launch(_C.noise_features, *_columns(residuals), *(own.data_ptr() for own in found))
    return found


def _empty_noise_features(residuals: Tensor) -> tuple[Tensor, Tensor]:
    count, rows = residuals.shape
    return residuals.new_empty(count, 3, rows), residuals.new_empty(count, 3)


def _noise_features(residuals: Tensor) -> tuple[Tensor, Tensor]:
    rows = residuals.shape[1]
    spread = torch.linalg.vector_norm(residuals, dim=-1, keepdim=True) / rows**0.5 + 1e-12
    bounded = (standard := residuals / spread).tanh()
    raw = torch.stack([standard, bounded, bounded.square()], 1)
    means = raw.mean(-1)
    cubes = torch.linalg.vecdot(bounded, raw[:, 2]) / rows
    slopes = torch.stack([torch.ones_like(cubes), 1 - means[:, 2], 2 * (means[:, 1] - cubes)], 1)
    raw -= means[..., None]
    # Those of a two-valued residual are collinear, and float32 sums can err by more than the ridge.
    precise = raw.double()
    gram = precise @ precise.mT / rows
    gram.diagonal(dim1=1, dim2=2).add_(1e-5)
    white = torch.linalg.inv_ex(torch.linalg.cholesky_ex(gram).L).inverse.to(raw.dtype)
    return white @ raw, (white @ slopes[..., None])[..., 0] / spread


def _kurtosis(values: Tensor) -> Tensor:
    squares = values.square()
    ratio: Tensor = torch.linalg.vector_norm(squares, dim=-1) / squares.sum(-1)
    return (ratio.square() * values.shape[-1]).nan_to_num(0)


def _squashed(values: Tensor) -> Tensor:
    values = values.contiguous() - values.mean(-1, keepdim=True)
    return unit_variance_(values.div_(2 * values.abs().mean(-1, keepdim=True) + 1e-30).tanh_())


def _by_columns(name: str, plain: Callable[[Tensor], Tensor], axes: slice) -> Callable[..., Tensor]:
    def empty(values: Tensor) -> Tensor:
        return values.new_empty(values.shape[axes])

    def cpu(values: Tensor) -> Tensor:
        if not _has_kernel(values):
            return plain(values)
        values, out = values.contiguous(), empty(values)
        launch(getattr(_C, name), *_columns(values), out.data_ptr())
        return out

    schema = f"{name}(Tensor values) -> Tensor"
    return register(schema, cpu=cpu, elsewhere=plain, fake=empty, waits=False)


kurtosis = _by_columns("kurtosis", _kurtosis, slice(-1))
squashed = _by_columns("squashed", _squashed, slice(None))
noise_features = register(
    "noise_features(Tensor residuals) -> (Tensor, Tensor)",
    cpu=_noise_features_cpu,
    elsewhere=_noise_features,
    fake=_empty_noise_features,
    waits=False,
)
