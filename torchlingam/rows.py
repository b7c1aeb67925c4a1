"""Which of the user's rows a table stands for, and sums over all of them."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray
from torch import Tensor


class Slip(NamedTuple):
    """A cell for which its row was set aside."""

    row: Any  # its label
    variable: int
    value: float
    far: bool  # from the rest of its column too, and not only from its row's other cells


@dataclass(frozen=True)
class Rows:
    """All in this process. Each method takes a figure for the rows at hand."""

    spread: ClassVar[bool] = False

    count: int
    positions: NDArray[np.int64] | None = None  # among the user's, if some were set aside
    slips: list[Slip] = field(default_factory=list)  # in those

    def mean(self, local: Tensor) -> Tensor:
        return local

    def total(self, local: Tensor) -> Tensor:
        return local

    def greatest(self, local: Tensor) -> Tensor:
        return local

    def collected(self, local: Any) -> list[Any]:
        """Every process's object."""
        return [local]

    def joined(self, local: Tensor) -> Tensor:
        """Along the last axis."""
        return local

    def check_same(self, indices: Tensor) -> None:
        """Raise unless every process has taken this step."""


@dataclass(frozen=True, kw_only=True)
class SpreadRows(Rows):
    """Spread over the processes of a torch.distributed group."""

    spread: ClassVar[bool] = True

    group: Any
    local_count: int

    def mean(self, local: Tensor) -> Tensor:
        return self.total(local * (self.local_count / self.count))

    def total(self, local: Tensor) -> Tensor:
        return self._reduced(local, dist.ReduceOp.SUM)

    def collected(self, local: Any) -> list[Any]:
        objects: list[Any] = [None] * dist.get_world_size(self.group)
        dist.all_gather_object(objects, local, self.group)
        return objects

    def greatest(self, local: Tensor) -> Tensor:
        return self._reduced(local, dist.ReduceOp.MAX)

    def _reduced(self, local: Tensor, operation: Any) -> Tensor:
        result = local.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(result, operation, self.group)
        return result

    def joined(self, local: Tensor) -> Tensor:
        sizes = torch.zeros(dist.get_world_size(self.group), device=local.device, dtype=torch.int64)
        sizes[dist.get_rank(self.group)] = local.shape[-1]
        lengths = self.greatest(sizes).tolist()
        local = torch.nn.functional.pad(local, (0, max(lengths) - local.shape[-1])).contiguous()
        parts = [torch.empty_like(local) for _ in lengths]
        dist.all_gather(parts, local, self.group)
        return torch.cat([part[..., :end] for part, end in zip(parts, lengths, strict=True)], -1)

    def check_same(self, indices: Tensor) -> None:
        """Processes that had parted ways would add up unrelated sums, or wait for ever."""
        places = torch.arange(1, indices.numel() + 1, device=indices.device)
        digest = ((indices.flatten() + 1) * places).sum()
        high, low = self.greatest(torch.stack([digest, -digest])).tolist()
        if high != -low:
            raise RuntimeError(
                "The ranks took different steps. Give each the same estimator and options, on the "
                "same kind of device."
            )
