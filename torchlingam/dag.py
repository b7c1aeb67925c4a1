"""Paths and layers of a directed graph. Every mask is [effect, cause]."""

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


def reachable(edges: Mask) -> Mask:
    """Where a directed path leads, in a graph with no cycle."""
    paths = edges.copy()
    for variable in acyclic_order(edges):
        if len(parents := np.flatnonzero(edges[variable])):
            paths[variable] |= paths[parents].any(0)
    return paths


def descendants(edges: Mask, variable: int) -> Mask:
    """One column of `reachable`, for far less work, and with the variable itself."""
    below: Mask = np.arange(len(edges)) == variable
    while (more := edges[:, below].any(1) & ~below).any():
        below |= more
    return below


def acyclic_layers(edges: Mask) -> list[list[int]]:
    """Each variable one layer below its last parent. Those on or below a cycle are left out."""
    waiting = edges.sum(1)
    layers = []
    while len(ready := np.flatnonzero(waiting == 0)):
        layers.append(ready.tolist())
        waiting -= edges[:, ready].sum(1)
        waiting[ready] = -1
    return layers


def acyclic_order(edges: Mask) -> list[int]:
    return [variable for layer in acyclic_layers(edges) for variable in layer]


def compose(later: Mask, earlier: Mask) -> Mask:
    """The Boolean matrix product, through BLAS."""
    product: Mask = later.astype(np.float32) @ earlier.astype(np.float32) > 0
    return product
