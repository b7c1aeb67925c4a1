"""The two products that a pass over a table is made of. A block is (variables, rows) in float64.

`add_products_(gram, block)` adds `block @ block.T` on and below the diagonal. Above is undefined.
`whitened_squares(lower, block)` is the squared length of each column of `lower @ block`, which is
worked out in the dtype of the lower triangle.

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


def whitened_squares_by_panels(lower: Tensor, block: Tensor) -> Tensor:
    block = block.to(lower.dtype)
    parts = (lower[panel, : panel.stop] @ block[: panel.stop] for panel in _panels(block))
    return torch.stack([part.square_().sum(0) for part in parts]).sum(0).double()


def _has_kernel(block: Tensor) -> bool:
    """On Arm, BLAS may have a matrix unit that the kernels lack."""
    return block.dtype == torch.float64 and block.numel() > 0 and instruction_set() != "baseline"


def _add_products_cpu(gram: Tensor, block: Tensor) -> None:
    if not _has_kernel(block):
        return add_products_by_panels_(gram, block)
    variables, rows = block.shape
    target = address(gram, torch.float64, (variables, variables))
    launch(_C.add_products, block.data_ptr(), variables, rows, *block.stride(), target)


def _whitened_squares_cpu(lower: Tensor, block: Tensor) -> Tensor:
    if not _has_kernel(block):
        return whitened_squares_by_panels(lower, block)
    (variables, rows), lower = block.shape, lower.contiguous()
    single, out = lower.dtype == torch.float32, block.new_empty(rows)
    launch(
        _C.whitened_squares_float if single else _C.whitened_squares_double,
        *(block.data_ptr(), variables, rows, *block.stride()),
        address(lower, torch.float32 if single else torch.float64, (variables, variables)),
        out.data_ptr(),
    )
    return out


add_products_ = register(
    "add_products_(Tensor(a!) gram, Tensor block) -> ()",
    cpu=_add_products_cpu,
    elsewhere=add_products_by_panels_,
    fake=lambda gram, block: None,
    waits=False,
)
whitened_squares = register(
    "whitened_squares(Tensor lower, Tensor block) -> Tensor",
    cpu=_whitened_squares_cpu,
    elsewhere=whitened_squares_by_panels,
    fake=lambda lower, block: block.new_empty(block.shape[1], dtype=torch.float64),
    waits=False,
)
