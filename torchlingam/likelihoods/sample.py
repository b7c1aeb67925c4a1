"""The rows that a likelihood reads."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchlingam.edges import Indices
from torchlingam.ops.argsort import argsort
from torchlingam.ops.native import allocate, uploaded
from torchlingam.ops.order_statistics import sorted_values
from torchlingam.ops.picked import picked
from torchlingam.regression.curves import Curve, Marginal

# More groups than this have means of their own, but no spreads or slopes.
MOST_DISTINCT_GROUPS = 64

_GOLDEN = (math.sqrt(5) - 1) / 2


def even_noise(rows: int, like: Tensor, seed: int = 0) -> Tensor:
    """Between 0 and 1, and evenly spread along any run of rows. Seeds give unrelated sequences."""
    step = _GOLDEN if seed == 0 else math.sqrt(seed + _GOLDEN) % 1
    noise = ((torch.arange(rows, device=like.device, dtype=like.dtype) + 0.5) * step).frac()
    return noise.clamp(0.25 / max(rows, 1), 1 - 0.25 / max(rows, 1))


@dataclass(frozen=True)
class Sample:
    """Standardised (variables, rows), and what is known of them."""

    columns: Tensor
    count: float  # how many independent rows they are worth
    nominal: Mapping[int, bool] = field(default_factory=dict)  # for each discrete variable
    groups: Tensor | None = None  # each row's, numbered from 0
    set_in: Mapping[int, tuple[int, ...]] = field(default_factory=dict)  # by an experiment
    context: Sequence[int] = ()
    seen: Tensor | None = None  # False where a value was drawn for a gap
    weights: Tensor | None = None  # of the rows
    copies: int = 1  # of each row, with different draws for its gaps
    hidden: Tensor | None = None  # (factors, rows): draws of any hidden ones
    shifts: Tensor | None = None  # (variables, groups): offsets of measurement, which cause nothing

    @cached_property
    def unshifted(self) -> Tensor:
        """The values that curves are functions of."""
        return self.columns if self.shifts is None else self.columns - self.shifts[:, self.groups]

    def renumbered(self, order: Sequence[int]) -> "Sample":
        device = self.columns.device
        columns = allocate((len(order), self.columns.shape[1]), self.columns.dtype, device)
        torch.index_select(self.columns, 0, uploaded(order, columns), out=columns)
        return self._with_variables(order, columns)

    def _with_variables(self, order: Sequence[int], columns: Tensor) -> "Sample":
        place = np.argsort(order).tolist()
        return replace(
            self,
            columns=columns,
            seen=None if self.seen is None else self.seen[list(order)],
            shifts=None if self.shifts is None else self.shifts[list(order)],
            nominal={place[v]: nominal for v, nominal in self.nominal.items()},
            set_in={place[v]: groups for v, groups in self.set_in.items()},
            context=[place[v] for v in self.context],
        )

    def part(self, rows: Tensor, order: Sequence[int] | None = None) -> "Sample":
        """Its groups keep their numbers. With an `order`, it is also `renumbered`."""
        each = {name: getattr(self, name) for name in ("groups", "seen", "weights", "hidden")}
        taken: dict[str, Any] = {k: v[..., rows] for k, v in each.items() if v is not None}
        variables = uploaded(range(len(self.columns)) if order is None else order, rows)
        columns = picked(self.columns, variables, rows)
        count = self.count * len(rows) / self.columns.shape[1]
        part = replace(self, columns=columns, count=count, **taken)
        return part if order is None else part._with_variables(order, columns)

    def taken(self, rows: Tensor, order: Sequence[int] | None = None) -> "Sample":
        taken = self.part(rows, order)
        if self.groups is None:
            return taken
        present, groups = self.groups[rows].unique(return_inverse=True)
        numbers = present.cpu().numpy()
        set_in = {
            v: tuple(np.flatnonzero(np.isin(numbers, g)).tolist()) for v, g in taken.set_in.items()
        }
        shifts = None if taken.shifts is None else taken.shifts[:, present]
        return replace(
            taken, groups=groups, set_in={v: g for v, g in set_in.items() if g}, shifts=shifts
        )

    @property
    def penalty(self) -> float:
        """Of a parameter, for each row."""
        return parameter_penalty(self.count) / self.count

    def row_sets(self) -> tuple[Indices, Tensor]:
        """Each variable's set of `rows_of`, and a mask for each set. The first has every row."""
        sets = [(), *sorted(set(self.set_in.values()))]
        numbers = np.array([sets.index(self.set_in.get(v, ())) for v in range(len(self.columns))])
        masks = self.columns.new_ones(len(sets), self.columns.shape[1], dtype=torch.bool)
        for variable in self.set_in:
            masks[numbers[variable]] = self.rows_of(variable)  # type: ignore[assignment]
        return numbers, masks

    def rows_of(self, variable: int) -> Tensor | slice:
        """Those in which it follows its own equation."""
        if self.groups is None or variable not in self.set_in:
            return slice(None)
        return ~torch.isin(self.groups, self.groups.new_tensor(self.set_in[variable]))


def parameter_penalty(rows: float) -> float:
    """The BIC's."""
    return math.log(max(rows, 2)) / 2


def ties_spread(values: Tensor) -> Tensor:
    """A repeated value is spread over the gap to its nearest neighbour, or a kernel would take
    rounding for a sharp density. The rows must be in a random order."""
    ranked = sorted_values(values)
    if values.is_cpu and ranked.diff().all():
        return values
    rows = values.shape[1]
    # Values are far quicker to look up in their sorted order.
    below, through = (torch.searchsorted(ranked, ranked, right=side) for side in (False, True))
    down = (ranked - ranked.gather(1, (below - 1).clamp(min=0))).masked_fill_(below == 0, math.inf)
    up = ranked.gather(1, through.clamp(max=rows - 1)) - ranked
    gaps = down.minimum(up.masked_fill_(through == rows, math.inf)).nan_to_num_(posinf=0)
    gaps = torch.empty_like(gaps).scatter_(1, argsort(values), gaps * (through - below > 1))
    return values + gaps * (even_noise(rows, values) - 0.5)


def group_basis(groups: Tensor) -> Curve:
    """Orthonormal and centred functions that tell groups apart; none if they are too many."""
    shares = groups.bincount().cpu().numpy() / len(groups)
    numbers = np.arange(len(shares), dtype=float)
    if len(shares) > MOST_DISTINCT_GROUPS:
        return Curve(numbers, np.empty((0, len(shares))))
    return Marginal(numbers, shares, numbers).indicators()


def group_contrasts(groups: Tensor) -> Tensor:
    return torch.from_numpy(group_basis(groups).values).to(groups.device)[:, groups]
