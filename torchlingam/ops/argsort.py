"""`argsort(keys)`, along the last axis. Ties come in any order."""

import torch

from torchlingam.ops.native import register

# NumPy's vectorised sort is several times quicker than torch's.
argsort = register(
    "argsort(Tensor keys) -> Tensor",
    cpu=lambda keys: torch.from_numpy(keys.detach().contiguous().numpy().argsort(-1)),
    elsewhere=lambda keys: keys.contiguous().argsort(-1),
    fake=lambda keys: keys.new_empty(keys.shape, dtype=torch.int64),
    by_member=True,
    waits=False,
)
