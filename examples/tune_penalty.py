"""Tune the adaptive lasso's penalty by gradient descent on a validation loss."""

import torch

import torchlingam as tl

sample = tl.datasets.random_graph(20, 1100, weights=(0.5, 1.0), noise="uniform")
x = torch.tensor(sample.data.to_numpy())
order = tl.functional.causal_order(x)
train, validation = x[:100], x[100:] - x[:100].mean(0)

lasso = tl.nn.AdaptiveLasso(penalty=0.1)
optimiser = torch.optim.Adam(lasso.parameters(), lr=0.2)
losses = []
for _ in range(60):
    optimiser.zero_grad()
    weights = lasso.adjacency(train, order)
    loss = (validation - validation @ weights.T).square().mean(0).log().sum()
    loss.backward()
    optimiser.step()
    losses.append(loss.item())

print(f"penalty {lasso.penalty.item():.4f}, validation loss {losses[0]:.2f} -> {losses[-1]:.2f}")
