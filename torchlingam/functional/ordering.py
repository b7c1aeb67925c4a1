"""The causal order of a batch of data sets."""

import math

import torch
from torch import Tensor

from torchlingam.errors import DataError, check_option
from torchlingam.functional.arguments import real_tensor, row_mask
from torchlingam.ops.native import register
from torchlingam.search.direct import MEASURES, direct_order
from torchlingam.table.batch import Batch, members_at_once
from torchlingam.table.convert import storage_epsilon
from torchlingam.table.gate import MIN_ROWS, check_room, check_rows, checked_table
from torchlingam.table.usable import Usable


def causal_order(
    x: Tensor, *, mask: Tensor | None = None, measure: str = "pwling", strict: bool = False
) -> Tensor:
    """DirectLiNGAM's order of (..., rows, variables), as int64 (..., variables), causes first.

    Columns that are constant or not finite come first, and exact combinations of other columns come
    last, each by index. The rest are ordered as if those were not there. Of collinear columns, the
    most Gaussian counts as the combination.

    Parameters
    ----------
    mask : bool Tensor that broadcasts to (..., rows), optional
        True for the rows to use. The others may hold anything. A member that is left with too few
        rows gets the order 0, 1, 2, ...
    measure : "pwling" or "kernel"
    strict : bool
        Raise `DataError` for such columns and members, as the estimators do, and name the member.
    """
    check_option("measure", measure, MEASURES)
    if real_tensor(x, "x").ndim < 2 or x.shape[-1] == 0:
        raise ValueError(f"x must be (..., rows, variables); got {tuple(x.shape)}.")
    rows, variables = x.shape[-2:]
    check_rows(rows, variables)
    members = math.prod(x.shape[:-2])
    if mask is not None:
        mask = row_mask(mask, x).reshape(members, rows)
    tables = x.detach().reshape(members, rows, variables)
    order: Tensor = batch_order(tables, mask, measure, strict)
    return order.view(*x.shape[:-2], variables)


def enough_rows(rows: int, variables: int) -> bool:
    return rows >= max(MIN_ROWS, variables + 2)


def usable_order(usable: Usable, measure: str = "pwling") -> Tensor:
    """The order of the places in `usable.kept`."""
    if len(usable.kept) < 2:
        return torch.arange(len(usable.kept), device=usable.columns.device)
    return direct_order(usable.columns, usable.factor, measure=measure).order[0]


def _batch_order(tables: Tensor, mask: Tensor | None, measure: str, strict: bool) -> Tensor:
    members, rows, variables = tables.shape
    check_room(rows, variables, tables.device)
    order = torch.arange(variables, device=tables.device).repeat(members, 1)
    by_rows: dict[int, list[int]] = {}
    for member, count in enumerate([rows] * members if mask is None else mask.sum(1).tolist()):
        by_rows.setdefault(count, []).append(member)
    with torch.autocast(tables.device.type, enabled=False):
        for count, group in by_rows.items():
            step = members_at_once(rows, variables, tables.device)
            for chosen in (group[start : start + step] for start in range(0, len(group), step)):
                whole = chosen[-1] - chosen[0] + 1 == len(chosen)
                index = slice(chosen[0], chosen[-1] + 1) if whole else chosen
                part = tables[index]
                if mask is not None:
                    part = part[mask[index]].view(len(chosen), count, variables)
                if enough_rows(count, variables):
                    order[index] = _orders(part, measure, chosen if strict else None)
                elif strict:
                    _explain(part[0], chosen[0])
    return order


def _orders(tables: Tensor, measure: str, strict_members: list[int] | None) -> Tensor:
    """Sound members go through the search together, and the others one by one."""
    epsilon = storage_epsilon(tables.dtype)
    batch = Batch.of(tables.mT, [epsilon])
    if not (faulty := (~batch.sound).nonzero()[:, 0].tolist()):
        return direct_order(batch.columns, batch.factor, measure=measure).order
    if strict_members is not None:
        _explain(tables[faulty[0]], strict_members[faulty[0]])
    order = torch.empty(batch.scale.shape, dtype=torch.int64, device=tables.device)
    if len(faulty) < len(tables):
        sound = batch.sound
        order[sound] = direct_order(batch.columns[sound], batch.factor[sound], measure=measure)[0]
    for member in faulty:
        usable = Usable.of(tables[member].mT, epsilon)
        order[member] = usable.around(usable_order(usable, measure))
    return order


def _explain(table: Tensor, member: int) -> None:
    try:
        checked_table(table)
    except DataError as error:
        raise DataError(f"In member {member} of the batch: {error}") from None


# As an op, the search's branches on values are out of the sight of vmap and torch.compile.
batch_order = register(
    "causal_order(Tensor tables, Tensor? mask, str measure, bool strict) -> Tensor",
    cpu=_batch_order,
    elsewhere=_batch_order,
    fake=lambda tables, *_: tables.new_empty(tables.shape[::2], dtype=torch.int64),
    by_member=True,
)
