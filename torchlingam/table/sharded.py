"""Rows that are spread over processes. Every rank raises the same error."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pandas as pd
import torch
import torch.distributed as dist

from torchlingam.errors import DataError, listing
from torchlingam.rows import SpreadRows
from torchlingam.table.convert import Source, as_frame, read_source
from torchlingam.table.device import Device

Loaded = TypeVar("Loaded")


@dataclass(frozen=True)
class Sharded:
    """Marks `data` as this process's rows of one table: `DirectLiNGAM().fit(Sharded(rows))`.

    Every rank of `group` (by default, all of torch.distributed's) must make the same call, with the
    same columns. Each gets the same fitted model. Shards may differ in size.
    """

    data: Any
    group: Any = None


def read_on_every_rank(
    sharded: Sharded, device: Device, read: Callable[[Source], Loaded], any_type: bool = False
) -> tuple[Source, SpreadRows, Loaded]:
    """This rank's source, and what `read` makes of it, once all ranks have done the same."""
    if not (dist.is_available() and dist.is_initialized()):
        raise ValueError("Sharded data need a process group. Call init_process_group first.")
    try:
        frame = as_frame(sharded.data) if any_type else None
        # Only the shape and names of a table with labels are checked here.
        blank = frame is not None and pd.DataFrame(False, frame.index, frame.columns)
        source = read_source(sharded.data if frame is None else blank)
        if len(source.values) == 0:
            raise DataError("The shard has no rows.")
        loaded = read(source)
        report: Any = (source.names, len(source.values), source.epsilon)
    except (ValueError, MemoryError) as error:
        report = error
    with on_the_ranks_gpu(sharded.data, device):
        _, counts, epsilons = zip(*_agreed_reports(report, sharded.group), strict=True)
    source = replace(source, epsilon=[max(each) for each in zip(*epsilons, strict=True)])
    rows = SpreadRows(sum(counts), group=sharded.group, local_count=len(source.values))
    return source, rows, loaded


def on_the_ranks_gpu(data: Any, device: Device) -> contextlib.AbstractContextManager[Any]:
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


def _agreed_reports(report: Any, group: Any) -> list[Any]:
    reports: list[Any] = [None] * dist.get_world_size(group)
    dist.all_gather_object(reports, report, group)
    for rank, report in enumerate(reports):
        if isinstance(report, Exception):
            raise type(report)(f"On rank {rank}: {report}")
        if report[0] != reports[0][0]:
            raise DataError(
                f"The ranks disagree on the columns: rank 0 has {listing(reports[0][0], 20)}, and "
                f"rank {rank} has {listing(report[0], 20)}. Give each the same, in the same order."
            )
    return reports
