"""Which likelihood a variable gets."""

from collections.abc import Callable, Collection, Mapping

import torch
from torch import Tensor

from torchlingam.likelihoods.base import Fitted, Likelihood, Node
from torchlingam.likelihoods.coarse import Coarse
from torchlingam.likelihoods.flexible import Flexible
from torchlingam.likelihoods.levels import Levels
from torchlingam.likelihoods.mechanisms import Mechanism
from torchlingam.likelihoods.network import NetworkLaw

# Those that know a column of their own by its values. The first to claim one has it.
KINDS: list[type[Likelihood]] = [Coarse]

# A fit that waits until its mechanism is wanted.
Deferred = Callable[[], Fitted]


def recognised(columns: Tensor, discrete: Collection[int], copies: int) -> dict[int, Likelihood]:
    """Of (variables, rows), whose rows are in a random order, and there in several `copies`."""
    found: dict[int, Likelihood] = {}
    for kind in KINDS:
        found.update(kind.recognised(columns, {*discrete, *found}, copies))
    return found


def fitted(node: Node) -> Fitted:
    if node.levels:
        return Levels().fit(node)
    own = recognised(node.rows([node.variable]), (), node.features.sample.copies)
    return own.get(0, Flexible()).fit(node)


def all_fitted(mechanisms: Mapping[int, Mechanism | Deferred]) -> dict[int, Mechanism]:
    with torch.inference_mode(False), torch.no_grad():
        return {
            variable: own if isinstance(own, Mechanism) else own().mechanism
            for variable, own in mechanisms.items()
        }


def saved_mechanisms() -> dict[str, type[Mechanism]]:
    """By their names in a saved file. Each is rebuilt from its state_dict alone."""
    kinds: list[type[Likelihood]] = [Flexible, Levels, *KINDS]
    return {kind.saved_as: kind.mechanism for kind in kinds} | {"network": NetworkLaw}
