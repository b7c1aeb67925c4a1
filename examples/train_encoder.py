"""Train an autoencoder with and without a causal penalty, and compare its codes with the truth.

Four variables follow a linear causal graph, and each is seen through three noisy sensors with
unknown curves. The encoder turns a variable's readings into one code. Any invertible function of
the variable reconstructs them equally well, so reconstruction cannot undo the curves. The penalty
asks for codes whose residuals in a linear graph are independent, which can.
"""

import pandas as pd
import torch
from torch import Tensor, nn

import torchlingam as tl

VARIABLES, SENSORS, ROWS = 4, 3, 4000
BATCH, STEPS = 200, 300
PENALTY = 100.0


class PerVariable(nn.Module):
    """A small network for each variable, on tensors of shape (rows, variables, inputs)."""

    def __init__(self, inputs: int, outputs: int, hidden: int = 16) -> None:
        super().__init__()
        self.first = nn.Parameter(torch.randn(VARIABLES, inputs, hidden) / inputs)
        self.bias = nn.Parameter(torch.randn(VARIABLES, 1, hidden))
        self.last = nn.Parameter(torch.randn(VARIABLES, hidden, outputs))
        self.direct = nn.Parameter(torch.rand(VARIABLES, inputs, outputs) / inputs)

    def forward(self, x: Tensor) -> Tensor:
        x = x.transpose(0, 1)
        hidden = (x @ self.first + self.bias).asinh()
        return (x @ self.direct + hidden @ self.last / hidden.shape[-1]).transpose(0, 1)


def standardised(x: Tensor) -> Tensor:
    return (x - x.mean(0)) / x.std(0, correction=0)


def sense(truth: Tensor) -> Tensor:
    """(rows, variables, sensors), each a rising cubic of its variable plus noise."""
    x, (bend, skew) = truth[..., None], torch.rand(2, VARIABLES, SENSORS)
    readings = standardised(x + (0.6 * skew - 0.3) * x**2 + (0.2 + 0.3 * bend) * x**3)
    return readings + 0.02 * torch.randn_like(readings)


def train(readings: Tensor, penalty: float) -> tuple[nn.Module, nn.Module]:
    encoder, decoder = PerVariable(SENSORS, 1), PerVariable(1, SENSORS)
    order, dependence = tl.nn.RunningOrder(VARIABLES, window=2000), tl.nn.HSICLoss()
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    first, second = torch.triu_indices(VARIABLES, VARIABLES, 1)
    for rows in torch.randint(len(readings), (STEPS, BATCH)):
        codes = encoder(readings[rows])[..., 0]
        loss = (decoder(codes[..., None]) - readings[rows]).square().mean()
        if penalty:
            weights = tl.functional.adjacency(codes, order(codes), penalty=1e-4)
            residuals = (codes - codes @ weights.T).T[..., None]
            loss = loss + penalty * dependence(residuals[first], residuals[second])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return encoder, decoder


def trial(seed: int, penalty: float) -> dict[str, float]:
    """Train on half of the rows, and score on the rest."""
    torch.manual_seed(seed)
    sample = tl.datasets.random_graph(VARIABLES, ROWS, degree=2, noise="uniform", seed=seed)
    truth = standardised(torch.tensor(sample.data.to_numpy(), dtype=torch.float32))
    readings = sense(truth)
    encoder, decoder = train(readings[: ROWS // 2], penalty)

    truth, readings = truth[ROWS // 2 :], readings[ROWS // 2 :]
    with torch.no_grad():
        codes = encoder(readings)[..., 0]
        reconstruction = (decoder(codes[..., None]) - readings).square().mean()
    graph = tl.functional.adjacency(codes, tl.functional.causal_order(codes), penalty=1e-3)
    correlations = (standardised(codes) * standardised(truth)).mean(0)
    return {
        "reconstruction error": float(reconstruction),
        "truth unexplained": float(1 - correlations.square().mean()),
        "graph F1": tl.metrics.f1(graph, sample.graph),
    }


def compare(seeds: int) -> pd.DataFrame:
    """A row for each seed and penalty."""
    runs = [(seed, penalty) for seed in range(seeds) for penalty in (0, PENALTY)]
    index = pd.MultiIndex.from_tuples(runs, names=["seed", "penalty"])
    return pd.DataFrame([trial(*run) for run in runs], index)


if __name__ == "__main__":
    results = compare(seeds=5)
    print(results.round(4), results.groupby("penalty").mean().round(4), sep="\n\n")
