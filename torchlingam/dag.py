"""Paths and layers of a directed graph. Every mask is [effect, cause]."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

Mask = NDArray[np.bool_]


def reachable(edges: Mask, order: list[int] | None = None) -> Mask:
    """Where a directed path leads. A variable in a loop reaches itself. An `order` saves time."""
    bits, order = np.packbits(edges, 1), order or acyclic_order(edges)
    for variable in order:
        if len(parents := edges[variable].nonzero()[0]):
            bits[variable] |= np.bitwise_or.reduce(bits.take(parents, 0))
    paths: Mask = np.unpackbits(bits, 1, len(edges)).view(bool)
    if len(order) < len(edges):
        for members in components(edges):
            paths[members] = edges[members].any(0) | paths[edges[members].any(0)].any(0)
    return paths


def components(edges: Mask) -> list[list[int]]:
    """Each loop, and each variable that is in none, causes first."""
    return [members for layer in component_layers(edges) for members in layer]


def component_layers(edges: Mask) -> list[list[list[int]]]:
    count, labels = connected_components(csr_array(edges), connection="strong")
    effect, cause = (labels[ends] for ends in np.nonzero(edges))
    between = np.zeros((count, count), bool)
    between[effect, cause] = effect != cause
    members = np.split(labels.argsort(kind="stable"), np.bincount(labels).cumsum()[:-1])
    return [sorted(members[own].tolist() for own in layer) for layer in acyclic_layers(between)]


def descendants(edges: Mask, variable: int) -> Mask:
    """One column of `reachable`, for far less work, and with the variable itself."""
    below: Mask = np.arange(len(edges)) == variable
    while (more := edges[:, below].any(1) & ~below).any():
        below |= more
    return below


def acyclic_layers(edges: Mask) -> list[list[int]]:
    """Each variable one layer below its last parent. Those on or below a cycle are left out."""
    waiting = edges.sum(1, np.int32)
    layers = []
    while len(ready := (waiting == 0).nonzero()[0]):
        layers.append(ready.tolist())
        waiting -= edges.take(ready, 1).sum(1, np.int32)
        waiting[ready] = -1
    return layers


def acyclic_order(edges: Mask) -> list[int]:
    return [variable for layer in acyclic_layers(edges) for variable in layer]


def compose(later: Mask, earlier: Mask) -> Mask:
    """The Boolean matrix product, through BLAS."""
    product: Mask = later.astype(np.float32) @ earlier.astype(np.float32) > 0
    return product
