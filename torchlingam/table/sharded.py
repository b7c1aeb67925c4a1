"""The input gate for rows that are spread over processes. Every rank raises the same error."""

import contextlib
import math
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist

from torchlingam.errors import DataError, listing
from torchlingam.ops.shard import Shard
from torchlingam.regression.factor import standardise_, triangular_factor, triangulate
from torchlingam.table.collinearity import check_not_collinear
from torchlingam.table.convert import read_source
from torchlingam.table.device import Device, resolve_device
from torchlingam.table.gate import (
    Table,
    check_not_constant,
    check_room,
    check_rows,
    checked_extremes,
)


@dataclass(frozen=True)
class Sharded:
    """Marks `data` as this process's rows of one table: `DirectLiNGAM().fit(Sharded(rows))`.

    Every rank of `group` (by default, all of torch.distributed's) must make the same call, with the
    same columns. Each gets the same fitted model. Shards may differ in size.
    """

    data: Any
    group: Any = None


def read_sharded(sharded: Sharded, device: Device) -> Table:
    if not (dist.is_available() and dist.is_initialized()):
        raise ValueError("Sharded data need a process group. Call init_process_group first.")
    collectives = _on_the_ranks_gpu(sharded.data, device)
    try:
        source = read_source(sharded.data)
        own_rows, variables = source.values.shape
        if own_rows == 0:
            raise DataError("The shard has no rows.")
        device = resolve_device(device, source)
        check_room(own_rows, variables, device)
        columns = source.columns(device)
        low, high = checked_extremes(columns, source)
        report: Any = (source.names, own_rows, source.epsilon)
    except (ValueError, MemoryError) as error:
        report = error
    with collectives:
        names, counts, epsilons = zip(*_agreed_reports(report, sharded.group), strict=True)
    shard = Shard(sharded.group, own_rows, sum(counts))
    check_rows(shard.rows, variables)

    low, high = shard.reduced(low, dist.ReduceOp.MIN), shard.reduced(high, dist.ReduceOp.MAX)
    check_not_constant(low, high, source)
    mean, scale = standardise_(columns, low, high, shard.mean)
    own = triangular_factor(columns[None])[0] * math.sqrt(own_rows / shard.rows)
    own = torch.nn.functional.pad(own, (0, variables - own.shape[1]))
    factor = triangulate(torch.cat(shard.gathered(own), 1)).contiguous()
    epsilon = [max(each) for each in zip(*epsilons, strict=True)]
    check_not_collinear(factor, mean / scale, epsilon, names[0], shard.rows)
    return Table(
        columns,
        factor,
        mean,
        scale,
        (low - mean) / scale,
        (high - mean) / scale,
        source,
        device,
        shard=shard,
    )


def _on_the_ranks_gpu(data: Any, device: Device) -> contextlib.AbstractContextManager[Any]:
    """NCCL sends objects from the current GPU, which is the first on every rank unless it is set.

    This must work for a rank whose data are bad, so it does not wait for the gate's own choice.
    """
    if device is None and isinstance(data, torch.Tensor):
        device = data.device
    with contextlib.suppress(RuntimeError, TypeError):  # the gate reports a device that is no good
        gpu = torch.device(device or "cpu")
        if gpu.type == "cuda" and gpu.index in range(torch.cuda.device_count()):
            return torch.cuda.device(gpu)
    return contextlib.nullcontext()


def _agreed_reports(own: Any, group: Any) -> list[Any]:
    reports: list[Any] = [None] * dist.get_world_size(group)
    dist.all_gather_object(reports, own, group)
    for rank, report in enumerate(reports):
        if isinstance(report, Exception):
            raise type(report)(f"On rank {rank}: {report}")
        if report[0] != reports[0][0]:
            raise DataError(
                f"The ranks disagree on the columns: rank 0 has {listing(reports[0][0], 20)}, and "
                f"rank {rank} has {listing(report[0], 20)}. Give each the same, in the same order."
            )
    return reports
