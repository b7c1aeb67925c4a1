"""Places for a layered drawing with few crossings (Sugiyama's scheme), in inches.

Every edge passes through a waypoint on each row between its ends. Variables sit on every second
row, so each edge has a waypoint of its own, which makes room for its label.
"""

import itertools
import math
import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from torchlingam.dag import acyclic_layers

ROW_HEIGHT = 0.5

_GAP = 0.14
_SWEEPS = 12
_MOST_STARTS = 12
_POINT_BUDGET = 3000

Points = NDArray[np.float64]


class Layout(NamedTuple):
    nodes: Points  # (variables, 2)
    routes: list[Points]  # from each edge's first end to its second, both included
    labels: Points  # (edges, 2)


def lay_out(
    widths: Sequence[float], pairs: Sequence[tuple[int, int]], label_widths: Sequence[float]
) -> Layout:
    """Pairs point downwards, except any that would close a cycle with those before them."""
    rows = [2 * depth for depth in _depths(len(widths), pairs)]
    sizes, chains = list(widths), []
    for (start, end), label_width in zip(pairs, label_widths, strict=True):
        step = 1 if rows[end] > rows[start] else -1
        between = range(rows[start] + step, rows[end], step)
        chains.append([start, *range(len(rows), len(rows) + len(between)), end])
        rows += between
        sizes += [0.0] * len(between)
        sizes[_label_point(chains[-1])] = label_width

    above: list[list[int]] = [[] for _ in rows]
    below: list[list[int]] = [[] for _ in rows]
    for chain in chains:
        for upper, lower in itertools.pairwise(sorted(chain, key=rows.__getitem__)):
            above[lower].append(upper)
            below[upper].append(lower)
    joined = [point for point in range(len(rows)) if above[point] or below[point]]
    levels: list[list[int]] = [[] for _ in range(max((rows[p] + 1 for p in joined), default=0))]
    for point in joined:
        levels[rows[point]].append(point)

    places = np.column_stack([np.zeros(len(rows)), -ROW_HEIGHT * np.array(rows, float)])
    shuffle = random.Random(0).sample
    starts = range(min(_MOST_STARTS, _POINT_BUDGET // (len(rows) + 1) + 1))
    tries = (_untangled([shuffle(own, len(own)) for own in levels], above, below) for _ in starts)
    _spread(min(tries)[1], above, below, np.array(sizes), places[:, 0])
    # A wide drawing gets taller rows, or its edges would run nearly level.
    places[:, 1] *= min(max(np.ptp(places[:, 0]) / 6, 1), 2.5)
    _shelve(sorted(set(range(len(widths))) - set(joined)), widths, places, joined)
    labels = places[[_label_point(chain) for chain in chains]]
    return Layout(places[: len(widths)], [places[chain] for chain in chains], labels)


def _label_point(chain: Sequence[int]) -> int:
    return chain[(len(chain) // 2 - 1) | 1]


def _depths(variables: int, pairs: Sequence[tuple[int, int]]) -> list[int]:
    edges, paths = np.zeros((variables, variables), bool), np.eye(variables, dtype=bool)
    for start, end in pairs:
        upper, lower = (end, start) if paths[start, end] else (start, end)
        edges[lower, upper] = True
        paths[paths[:, lower]] |= paths[upper]
    depths = np.zeros(variables, int)
    layers = acyclic_layers(edges)
    for depth, layer in enumerate(layers):
        depths[layer] = depth
    # Moving a variable down to its children shortens more edges than it lengthens.
    for variable in itertools.chain(*reversed(layers)):
        if edges[:, variable].sum() > edges[variable].sum():
            depths[variable] = depths[edges[:, variable]].min() - 1
    return list(np.unique(depths, return_inverse=True)[1].tolist())


def _untangled(
    levels: list[list[int]], above: list[list[int]], below: list[list[int]]
) -> tuple[float, list[list[int]]]:
    """Sorts each row by its neighbours' mean place, down and up. The fewest crossings, and how."""
    place = {point: (k + 0.5) / len(level) for level in levels for k, point in enumerate(level)}
    best, fewest = levels, math.inf
    for sweep in range(_SWEEPS):
        neighbours = below if sweep % 2 else above
        for level in reversed(levels) if sweep % 2 else levels:
            keys = {p: _mean([place[q] for q in neighbours[p]] or [place[p]]) for p in level}
            # Ties go the other way on every second pass, which shakes off a stuck order.
            level[:] = sorted(level[::-1] if sweep % 4 > 1 else level, key=keys.__getitem__)
            place.update((point, (k + 0.5) / len(level)) for k, point in enumerate(level))
        if (count := sum(_crossings(level, below, place) for level in levels)) < fewest:
            best, fewest = [list(level) for level in levels], count
    return fewest, best


def _mean(values: Sequence[float]) -> float:
    return sum(values) / len(values)


def _crossings(level: list[int], below: list[list[int]], place: dict[int, float]) -> int:
    ends = np.array([end for point in level for end in sorted(place[q] for q in below[point])])
    return int(np.triu(ends[:, None] > ends).sum())


def _spread(
    levels: list[list[int]],
    above: list[list[int]],
    below: list[list[int]],
    sizes: Points,
    x: Points,
) -> None:
    """Pulls each point to its neighbours, as nearly as its row's order and widths allow."""
    for sweep in range(2 * _SWEEPS):
        for level in filter(None, reversed(levels) if sweep % 2 else levels):
            packed = np.cumsum(sizes[level] + _GAP) - sizes[level] / 2
            wanted = np.array([_mean([x[q] for q in above[p] + below[p]]) for p in level])
            x[level] = packed + isotonic_regression(wanted - packed).x


def _shelve(lone: list[int], widths: Sequence[float], places: Points, joined: list[int]) -> None:
    """Variables with no edge go in rows underneath."""
    left, bottom = places[joined].min(0) if joined else (0, 0)
    room = max(places[joined, 0].max() - left if joined else 0, 1.2 * math.sqrt(len(lone)), 3)
    used, bottom = 0.0, bottom - 1.5 * ROW_HEIGHT
    for variable in lone:
        if used > room:
            used, bottom = 0.0, bottom - ROW_HEIGHT
        places[variable] = left + used + widths[variable] / 2, bottom
        used += widths[variable] + _GAP
