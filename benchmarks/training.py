"""Use with networks and in training: neural regressors, the running order and a causal penalty."""

import itertools
import runpy
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

import torchlingam as tl
from benchmarks.measure import one_thread, seeds_for
from torchlingam import datasets, metrics

_BATCH, _STEPS = 128, 200


def network(n_inputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(n_inputs, 32), nn.Tanh(), nn.Linear(32, 1))


def resit_figures(regressor: Any, seeds: int) -> tuple[float, float, float]:
    """Mean CPU seconds, mean F1 and its standard error."""
    tl.RESIT(regressor).fit(datasets.resit_sample(50).data[["x0", "x1"]])  # imports are not timed
    seconds, scores = [], []
    for sample in (datasets.random_additive(6, 1000, seed=seed) for seed in range(seeds)):
        start = time.process_time()
        graph = tl.RESIT(regressor, progress=False).fit(sample.data).graph_
        seconds.append(time.process_time() - start)
        scores.append(metrics.f1(graph, sample.graph))
    return float(np.mean(seconds)), float(np.mean(scores)), float(pd.Series(scores).sem())


@one_thread()
def neural_regressors() -> pd.DataFrame:
    """RESIT on random additive models of 6 variables and 1000 rows."""
    plan = [("mlp", "mlp", seeds_for(30)), ("own", tl.regressors.Network(network), seeds_for(10))]
    rows = [(name, seeds, *resit_figures(regressor, seeds)) for name, regressor, seeds in plan]
    return pd.DataFrame(rows, columns=["regressor", "seeds", "CPU seconds", "F1", "its error"])


def _follow(
    order_of: Any, variables: int, degree: int, seed: int
) -> tuple[list[Tensor], list[bool]]:
    """The orders over minibatches from one graph, and whether each agrees with all its edges."""
    sample = datasets.random_graph(variables, _BATCH * _STEPS, degree=degree, seed=seed)
    orders = [order_of(x) for x in torch.tensor(sample.data.to_numpy()).float().split(_BATCH)]
    return orders, [metrics.edges_against_order(o.tolist(), sample.graph) == 0 for o in orders]


@one_thread()
def running_order() -> pd.DataFrame:
    """200 minibatches of 128 rows from a random graph, then 200 from another. Shares are of the
    first graph's steps once the window is full; `steps to follow` ends at the last wrong order."""
    rows = []
    for (variables, degree), seed in itertools.product(
        [(6, 2), (10, 2), (10, 4), (20, 2)], range(seeds_for(10))
    ):
        module = tl.nn.RunningOrder(variables)
        warm = module.window // _BATCH
        for name, order_of in (("causal_order", tl.functional.causal_order), ("running", module)):
            start = time.process_time()
            orders, right = _follow(order_of, variables, degree, seed)
            cost = 1000 * (time.process_time() - start) / _STEPS
            changed = [not torch.equal(*pair) for pair in itertools.pairwise(orders[warm - 1 :])]
            row = [name, variables, degree, np.mean(changed), np.mean(right[warm:]), cost, np.nan]
            if order_of is module:
                right = _follow(module, variables, degree, seed + 1000)[1]
                row[-1] = max((step + 1 for step, ok in enumerate(right) if not ok), default=0)
            rows.append(row)
    keys, figures = ["method", "variables", "degree"], ["changed", "right", "ms", "steps to follow"]
    groups = pd.DataFrame(rows, columns=keys + figures).groupby(keys)
    worst = groups[["changed", "steps to follow"]].max().add_prefix("most ")
    return groups.mean().join(worst).reset_index()


def causal_penalty() -> pd.DataFrame:
    """examples/train_encoder.py over 20 seeds: means, and the seeds in which a side does better."""
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "train_encoder.py"))
    results = example["compare"](seeds_for(20))
    without, penalised = (results.xs(p, level="penalty") for p in (0, example["PENALTY"]))
    columns = {
        "without": without.mean(),
        "with": penalised.mean(),
        "seeds higher with": (penalised > without).sum(),
        "seeds lower with": (penalised < without).sum(),
    }
    return pd.DataFrame(columns).reset_index(names="score")


BENCHMARKS = {run.__name__: run for run in (neural_regressors, running_order, causal_penalty)}
