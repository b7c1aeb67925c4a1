"""The causal order of a batch of data sets."""

import torch
from torch import Tensor

from torchlingam.errors import DataError, check_option
from torchlingam.functional.arguments import real_tensor
from torchlingam.ordering.direct import MEASURES, direct_order
from torchlingam.table.batch import Batch, members_at_once
from torchlingam.table.convert import storage_epsilon
from torchlingam.table.gate import check_room, check_rows, read_table


def causal_order(x: Tensor, *, measure: str = "pwling") -> Tensor:
    """DirectLiNGAM's order of (..., rows, variables), as int64 (..., variables), causes first.

    Raises `DataError` as the estimators do, and names the member of the batch. It gives none of
    their warnings.
    """
    check_option("measure", measure, MEASURES)
    if real_tensor(x, "x").ndim < 2 or x.shape[-1] == 0:
        raise ValueError(f"x must be (..., rows, variables); got {tuple(x.shape)}.")
    rows, variables = x.shape[-2:]
    check_rows(rows, variables)
    check_room(rows, variables, x.device)
    tables = x.detach().reshape(-1, rows, variables)
    order = torch.empty(len(tables), variables, dtype=torch.int64, device=x.device)
    step = members_at_once(rows, variables, x.device)
    with torch.autocast(x.device.type, enabled=False):
        for start in range(0, len(tables), step):
            batch = Batch.of(tables[start : start + step].mT, [storage_epsilon(x.dtype)])
            for member in (start + (~batch.sound).nonzero()[:1, 0]).tolist():
                _explain(tables[member], member if x.ndim > 2 else None)
            order[start : start + step] = direct_order(
                batch.columns, batch.factor, measure=measure
            )[0]
    return order.view(*x.shape[:-2], variables)


def _explain(table: Tensor, member: int | None) -> None:
    try:
        read_table(table)
    except DataError as error:
        if member is None:
            raise
        raise DataError(f"In member {member} of the batch: {error}") from None
