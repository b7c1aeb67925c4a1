"""The tensor functions: a batch of data sets, and the backward pass."""

import numpy as np
import pandas as pd
import torch

import torchlingam as tl
from benchmarks.measure import timed
from torchlingam import datasets, metrics

_PEER_SAMPLES = 100


def lingam_order(table: np.ndarray) -> list[int]:
    import lingam

    class OrderOnly(lingam.DirectLiNGAM):
        def _estimate_adjacency_matrix(self, X: np.ndarray, prior_knowledge: None = None) -> object:
            return self

    return list(OrderOnly().fit(table).causal_order_)


def batched_order() -> pd.DataFrame:
    """Orders of 1000 RG4 tables of 1000 rows by 10 variables. lingam's time is ten times that of
    its loop over the first hundred, and the shares are over those."""
    samples = [datasets.random_graph(10, 1000, seed=seed) for seed in range(1000)]
    tables = np.stack([sample.data for sample in samples])
    lingam_order(tables[0])
    seconds, ours = timed(tl.functional.causal_order, torch.tensor(tables))
    loop, theirs = timed(lambda: [lingam_order(table) for table in tables[:_PEER_SAMPLES]])
    rows = []
    for name, time, orders in (("ours", seconds, ours.tolist()), ("lingam", 10 * loop, theirs)):
        pairs = list(zip(orders[:_PEER_SAMPLES], samples, theirs, strict=False))
        valid = np.mean([metrics.edges_against_order(o, s.graph) == 0 for o, s, _ in pairs])
        rows.append((name, time, time / seconds, valid, np.mean([o == t for o, _, t in pairs])))
    return pd.DataFrame(rows, columns=["method", "seconds", "ratio", "valid", "same as lingam"])


def backward() -> pd.DataFrame:
    """`functional.adjacency` on RG4 with 100 variables."""
    rows = []
    for count in (500, 5000):
        x = torch.tensor(datasets.random_graph(100, count).data.to_numpy(), requires_grad=True)
        penalty = torch.tensor(1e-3, requires_grad=True)
        forward, weights = timed(tl.functional.adjacency, x, tl.functional.causal_order(x), penalty)
        back, _ = timed(torch.autograd.grad, weights.square().sum(), (x, penalty), None, True)
        rows.append((count, forward, back, back / forward))
    return pd.DataFrame(rows, columns=["rows", "forward seconds", "backward seconds", "ratio"])


BENCHMARKS = {run.__name__: run for run in (batched_order, backward)}
