"""Run RESIT with your own network. It is given a factory, and trains a copy for each regression."""

from torch import nn

import torchlingam as tl


def network(n_inputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(n_inputs, 32), nn.Tanh(), nn.Linear(32, 1))


data = tl.datasets.resit_sample().data[["x0", "x1"]]
model = tl.RESIT(regressor=network).fit(data)
print(model.graph_.edges())
