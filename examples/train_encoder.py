"""Learn to undo a sensor's distortion by making the fitted graph's residuals independent."""

import torch
from torch import nn

import torchlingam as tl

sample = tl.datasets.random_graph(3, 500, degree=2, noise="uniform")
truth = torch.tensor(sample.data.to_numpy())
truth = (truth - truth.mean(0)) / truth.std(0)
observed = truth + 0.3 * truth**3


class Encoder(nn.Module):
    """A curve through the origin for each column, which starts as a straight line."""

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.bends = nn.Parameter(torch.zeros(3, 1, columns, dtype=torch.float64))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        curves = torch.stack([(rate * x).asinh() for rate in (0.5, 1, 2)])
        return x + (self.bends * curves).sum(0)


encoder, independence = Encoder(3), tl.nn.HSICLoss()
optimiser = torch.optim.Adam(encoder.parameters(), lr=0.1)
first, second = torch.triu_indices(3, 3, 1)
losses = []
for _ in range(60):
    optimiser.zero_grad()
    z = encoder(observed)
    weights = tl.functional.adjacency(z, tl.functional.causal_order(z), penalty=1e-4)
    residuals = (z - z @ weights.T).T[..., None]
    loss = independence(residuals[first], residuals[second])
    loss.backward()
    optimiser.step()
    losses.append(loss.item())

print(f"dependence between residuals {losses[0]:.5f} -> {losses[-1]:.5f}")
