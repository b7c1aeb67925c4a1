"""The products that a pass over a table is made of. A block is (variables, rows).

`add_products_(gram, block)` adds `block @ block.T` on and below the diagonal. Above is undefined.

The others read it as `(block - scaling[0]) * scaling[1]` in float64, on a CPU with no copy.
`add_moments_(gram, totals, block, scaling)` takes what is not finite as zero, and also adds each
variable's sum and count of such gaps to `totals`. `row_lengths(block, scaling, lower)` gives two
squared lengths for each of the table's rows: its own, less its gaps; and that of its product with
the triangle `lower`, if there is one, worked out in the triangle's dtype.

BLAS has no call in torch for a triangle, and MKL leaves AVX-512 unused on AMD's processors.
"""

import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.ops.native import address, instruction_set, launch, register

# A triangle is multiplied in a few panels, each wide enough for BLAS to be at full speed.
_CPU_PANELS, _DEVICE_PANELS, _LEAST_PANEL = 8, 2, 128


def _panels(block: Tensor) -> list[slice]:
    size = block.shape[-2]
    step = max(_LEAST_PANEL, size // (_CPU_PANELS if block.is_cpu else _DEVICE_PANELS) + 1)
    return [slice(start, start + step) for start in range(0, size, step)]


def add_products_by_panels_(gram: Tensor, block: Tensor) -> None:
    """It also takes a batch."""
    for panel in _panels(block):
        target, earlier = gram[..., panel, : panel.stop], block[..., : panel.stop, :]
        (target.addmm_ if gram.ndim == 2 else target.baddbmm_)(block[..., panel, :], earlier.mT)


def add_moments_by_panels_(gram: Tensor, totals: Tensor, block: Tensor, scaling: Tensor) -> None:
    block = (block - scaling[0, :, None]).mul_(scaling[1, :, None])
    finite = block.nan_to_num(0, 0, 0)
    totals[1].add_(block.ne_(finite).sum(1))
    totals[0].add_(finite.sum(1))
    add_products_by_panels_(gram, finite)


def row_lengths_by_panels(block: Tensor, scaling: Tensor, lower: Tensor | None) -> Tensor:
    block = (block - scaling[0, :, None]).mul_(scaling[1, :, None])
    lengths = block.new_zeros(2, block.shape[1])
    if lower is not None:
        values = block.to(lower.dtype)
        for panel in _panels(block):
            lengths[1] += (lower[panel, : panel.stop] @ values[: panel.stop]).square_().sum(0)
    lengths[0] = block.nan_to_num_(0, 0, 0).square_().sum(0)
    return lengths


def _has_kernel(block: Tensor) -> bool:
    """On Arm, BLAS may have a matrix unit that the kernels lack."""
    readable = block.dtype in (torch.float32, torch.float64) and block.numel() > 0
    return readable and instruction_set() != "baseline"


def _strided(block: Tensor) -> tuple[int, ...]:
    return block.data_ptr(), block.itemsize, *block.shape, *block.stride()


def _add_products_cpu(gram: Tensor, block: Tensor) -> None:
    if not _has_kernel(block) or gram.dtype != torch.float64:
        return add_products_by_panels_(gram, block)
    launch(_C.add_moments, _strided(block), 0, 0, address(gram, torch.float64, (len(block),) * 2))


def _add_moments_cpu(gram: Tensor, totals: Tensor, block: Tensor, scaling: Tensor) -> None:
    if not _has_kernel(block):
        return add_moments_by_panels_(gram, totals, block, scaling)
    launch(
        _C.add_moments,
        _strided(block),
        *(address(own, torch.float64, (2, len(block))) for own in (scaling, totals)),
        address(gram, torch.float64, (len(block), len(block))),
    )


def _row_lengths_cpu(block: Tensor, scaling: Tensor, lower: Tensor | None) -> Tensor:
    if not _has_kernel(block):
        return row_lengths_by_panels(block, scaling, lower)
    dtype = torch.float32 if lower is None or lower.dtype == torch.float32 else torch.float64
    out = scaling.new_zeros(2, block.shape[1])
    launch(
        _C.row_lengths_float if dtype == torch.float32 else _C.row_lengths_double,
        _strided(block),
        address(scaling, torch.float64, (2, len(block))),
        0 if lower is None else address(lower, dtype, (len(block), len(block))),
        out.data_ptr(),
    )
    return out


def row_squares(block: Tensor, lower: Tensor | None = None) -> Tensor:
    """The last of those lengths, for a block that is scaled already."""
    scaling = block.new_zeros(2, len(block), dtype=torch.float64)
    scaling[1] = 1
    lengths: Tensor = row_lengths(block, scaling, lower)
    return lengths[int(lower is not None)]


add_products_ = register(
    "add_products_(Tensor(a!) gram, Tensor block) -> ()",
    cpu=_add_products_cpu,
    elsewhere=add_products_by_panels_,
    fake=lambda gram, block: None,
    waits=False,
)
add_moments_ = register(
    "add_moments_(Tensor(a!) gram, Tensor(b!) totals, Tensor block, Tensor scaling) -> ()",
    cpu=_add_moments_cpu,
    elsewhere=add_moments_by_panels_,
    fake=lambda *_: None,
    waits=False,
)
row_lengths = register(
    "row_lengths(Tensor block, Tensor scaling, Tensor? lower) -> Tensor",
    cpu=_row_lengths_cpu,
    elsewhere=row_lengths_by_panels,
    fake=lambda block, scaling, lower: scaling.new_empty(2, block.shape[1]),
    waits=False,
)
