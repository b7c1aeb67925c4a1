"""Inputs for tests: the small cases kept here, and the peers' results kept beside the checkout."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from torchlingam.regression.factor import triangular_factor

CASES = Path(__file__).parent / "cases"
SHARED = Path(__file__).parents[2] / "shared" / "data"

outside_the_model = pytest.mark.filterwarnings("ignore::torchlingam.AssumptionWarning")


def case(name):
    return pd.read_csv(CASES / f"{name}.csv")


def shared_folder(name):
    if not (SHARED / name).is_dir():
        pytest.skip(f"needs ../shared/data/{name}")
    return SHARED / name


def shared(name):
    """A reference table, and what the peers return on it."""
    folder = shared_folder(name)
    expected = json.loads((folder / "expected.json").read_text())
    return pd.read_csv(next(folder.glob("data.csv*")))[expected["variables"]], expected


def edge_weights(model):
    return {(e.cause, e.effect): e.weight for e in model.graph_.edges().itertuples()}


def standardised(*tables):
    """(columns, factor) for a batch of (rows, variables) tables."""
    columns = torch.tensor(np.stack([np.asarray(table).T for table in tables]))
    columns = columns - columns.mean(-1, keepdim=True)
    columns = (columns / columns.std(-1, keepdim=True, correction=0)).contiguous()
    return columns, triangular_factor(columns)


def edge_set(graph, kind="directed"):
    return {(e.cause, e.effect) for e in graph.edges().itertuples() if e.kind == kind}


def normal(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape))


def arrow_f1(model, truth):
    found, true = model.graph_.parents(), truth.weights != 0
    return 2 * (found & true).sum() / (found.sum() + true.sum())
