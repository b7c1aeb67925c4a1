"""Run RESIT with your own network, optimiser and schedule. The regressions train as one batch."""

from functools import partial

import torch
from torch import nn

import torchlingam as tl


def network(n_inputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(n_inputs, 32), nn.Tanh(), nn.Linear(32, 1))


regressor = tl.regressors.Network(
    network,
    optimizer=partial(torch.optim.AdamW, lr=0.05),
    schedule=partial(torch.optim.lr_scheduler.CosineAnnealingLR, T_max=300),
    steps=300,
    batch_size=128,
)
data = tl.datasets.resit_sample().data[["x0", "x1"]]
model = tl.RESIT(regressor).fit(data)
print(model.graph_.edges())
