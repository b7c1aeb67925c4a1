"""`equivalence_search(factor, required, forbidden, rows, edge_cost)`: greedy equivalence search.

Inserts edges, deletes them (Chickering, 2002) and reverses them (Hauser and Buhlmann, 2012), in
turn until no move lowers the sum over variables of rows * log sd(residual) + edge_cost * parents.
The rows of `factor` have the variables' covariances as their inner products. The result and both
constraints are [effect, cause] masks; an undirected edge is set both ways.

The search is a long chain of small decisions, with no form in torch.
"""

import torch
from torch import Tensor

from torchlingam import _C
from torchlingam.ops.native import address, launch, on_the_cpu, register


def _cpu(
    factor: Tensor, required: Tensor, forbidden: Tensor, rows: int, edge_cost: float
) -> Tensor:
    factor, required, forbidden = (part.contiguous() for part in (factor, required, forbidden))
    variables, rank = factor.shape
    pattern = required.new_zeros(variables, variables)
    launch(
        _C.equivalence_search,
        address(factor, torch.float64, factor.shape),
        variables,
        rank,
        rows,
        edge_cost,
        address(required, torch.bool, pattern.shape),
        address(forbidden, torch.bool, pattern.shape),
        pattern.data_ptr(),
    )
    return pattern


equivalence_search = register(
    "equivalence_search(Tensor factor, Tensor required, Tensor forbidden, int rows, "
    "float edge_cost) -> Tensor",
    cpu=_cpu,
    elsewhere=on_the_cpu(_cpu),
    fake=lambda factor, required, forbidden, rows, edge_cost: required.new_empty(required.shape),
)
