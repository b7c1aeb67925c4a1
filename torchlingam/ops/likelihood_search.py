"""`likelihood_search(columns, factor, candidates, before, order, edge_cost, kicks)`.

Improves the causal `order` of one data set, and returns it with a [child, parent] mask. An order's
score is the sum over variables of rows * (log sd(r) + H(r / sd(r))) + edge_cost * parents, where r
is the residual on parents chosen stepwise from the `candidates` that come earlier. Each variable
moves to its best place until none moves; then `kicks` forced moves are tried, and kept if the score
ends lower. `before[i, j]` keeps j ahead of i, and must hold in the first order.

The search is a long chain of small decisions, with no form in torch. `score` is what it lowers.
"""

import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.ops import contrasts
from torchlingam.ops.native import address, launch, on_the_cpu, register


def score(columns: Tensor, parents: Tensor, edge_cost: float) -> float:
    total = edge_cost * float(parents.sum())
    for column, mask in zip(columns, parents, strict=True):
        basis = torch.linalg.qr(columns[mask].T).Q
        residual = column - basis @ (basis.T @ column)
        spread = residual.square().mean().sqrt()
        entropy = contrasts.entropy_from(contrasts.reference(residual / spread))
        total += len(column) * float(spread.log() + entropy)
    return total


def _cpu(
    columns: Tensor,
    factor: Tensor,
    candidates: Tensor,
    before: Tensor,
    order: Tensor,
    edge_cost: float,
    kicks: int,
) -> tuple[Tensor, Tensor]:
    columns, factor, candidates, before = (
        tensor.contiguous() for tensor in (columns, factor, candidates, before)
    )
    variables, rows = columns.shape
    order = order.clone(memory_format=torch.contiguous_format)
    parents = torch.zeros_like(candidates)
    launch(
        _C.likelihood_search,
        address(columns, torch.float64, columns.shape),
        address(factor, torch.float64, (variables, factor.shape[1])),
        variables,
        rows,
        factor.shape[1],
        address(candidates, torch.bool, (variables, variables)),
        address(before, torch.bool, (variables, variables)),
        edge_cost,
        kicks,
        address(order, torch.int64, (variables,)),
        parents.data_ptr(),
    )
    return order, parents


likelihood_search = register(
    "likelihood_search(Tensor columns, Tensor factor, Tensor candidates, Tensor before, "
    "Tensor order, float edge_cost, int kicks) -> (Tensor, Tensor)",
    cpu=_cpu,
    elsewhere=on_the_cpu(_cpu),
    fake=lambda columns, factor, candidates, before, order, edge_cost, kicks: (
        order.new_empty(order.shape),
        candidates.new_empty(candidates.shape),
    ),
)
