"""One process's rows of a table that is spread over several, and the sums that join them."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


@dataclass(frozen=True)
class Shard:
    group: Any
    own_rows: int
    rows: int  # of the whole table

    def mean(self, own: Tensor) -> Tensor:
        """From means over this process's rows to means over all rows."""
        return self.reduced(own * (self.own_rows / self.rows), dist.ReduceOp.SUM)

    def reduced(self, own: Tensor, operation: Any) -> Tensor:
        result = own.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(result, operation, self.group)
        return result

    def gathered(self, own: Tensor) -> list[Tensor]:
        own = own.contiguous()
        parts = [torch.empty_like(own) for _ in range(dist.get_world_size(self.group))]
        dist.all_gather(parts, own, self.group)
        return parts

    def check_same(self, indices: Tensor) -> None:
        """Processes that had parted ways would add up unrelated sums, or wait for ever."""
        places = torch.arange(1, indices.numel() + 1, device=indices.device)
        digest = ((indices.flatten() + 1) * places).sum()
        high, low = self.reduced(torch.stack([digest, -digest]), dist.ReduceOp.MAX).tolist()
        if high != -low:
            raise RuntimeError(
                "The ranks took different steps. Give each the same estimator and options, on the "
                "same kind of device."
            )
