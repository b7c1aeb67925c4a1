"""Simulated data with known graphs. Every generator is seeded and returns a `Dataset`."""

from torchlingam.datasets.confounded import parce_sample, rcd_sample
from torchlingam.datasets.dataset import NOISES, Dataset
from torchlingam.datasets.nonlinear import (
    camuv_sample,
    random_additive,
    random_mechanisms,
    resit_sample,
)
from torchlingam.datasets.random_graphs import barabasi_albert, layered_graph, random_graph
from torchlingam.datasets.samples import hard_sample, large_sample, paradox, sample_6, sample_10
from torchlingam.datasets.screens import Screen, random_screen
from torchlingam.datasets.series import random_panel, random_series

__all__ = [
    "NOISES",
    "Dataset",
    "Screen",
    "barabasi_albert",
    "camuv_sample",
    "hard_sample",
    "large_sample",
    "layered_graph",
    "paradox",
    "parce_sample",
    "random_additive",
    "random_graph",
    "random_mechanisms",
    "random_panel",
    "random_screen",
    "random_series",
    "rcd_sample",
    "resit_sample",
    "sample_6",
    "sample_10",
]
