"""The PC algorithm in its stable form (Colombo and Maathuis, 2014)."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import betaincinv, comb
from torch import Tensor

from torchlingam.constraints import Constraints
from torchlingam.dag import Mask
from torchlingam.edges import Indices
from torchlingam.search.published.pattern import apart, meek_closure, orient

MOST_TESTS = 50_000_000

_TESTS_AT_ONCE = 1 << 14

# Before a depth that takes over half a second or so, a few edges are tried to foresee the next.
_LONG_DEPTH = 1 << 20
_TRIAL_EDGES = 64
# The chance that fewer edges stay than the trial's bound says, which could refuse a feasible job.
_TRIAL_RISK = 1e-3

# For rows (..., i, j): the p-value that i and j are independent given the variables before them.
Test = Callable[[Indices], NDArray[np.float64]]


def fisher_z(factor: Tensor, rows: int) -> Test:
    correlation = factor @ factor.T

    def statistic(index: Tensor) -> Tensor:
        if index.shape[1] == 2:
            return correlation[index[:, 0], index[:, 1]].abs().clamp(max=1 - 1e-16).atanh()
        lower, failed = torch.linalg.cholesky_ex(correlation[index[:, :, None], index[:, None]])
        # Correlations lose a residual that is a sliver of its variable; the factor does not.
        doubtful = (failed > 0) | (lower.diagonal(dim1=1, dim2=2).amin(-1) < 1e-4)
        for some in doubtful.nonzero()[:, 0].split(1024):
            lower[some] = torch.linalg.qr(factor[index[some]].mT, mode="r").R.mT
        z: Tensor = (lower[:, -1, -2] / lower[:, -1, -1]).abs().asinh()
        return z

    def test(sets: Indices) -> NDArray[np.float64]:
        z = statistic(torch.from_numpy(sets).to(factor.device))
        freedom = max(rows - sets.shape[1] - 1, 0)
        return np.asarray(torch.erfc(z * math.sqrt(freedom / 2)).cpu().numpy())

    return test


def pc(
    test: Test,
    alpha: float,
    max_depth: int | None,
    constraints: Constraints,
    on_step: Callable[[], object] = lambda: None,
) -> Mask:
    forbidden, required = constraints.forbidden_edges, constraints.required_edges
    graph = ~np.eye(len(forbidden), dtype=bool)
    separators: dict[tuple[int, int], set[int]] = defaultdict(set)
    strength = np.zeros(graph.shape)
    tests = 0.0
    for depth in itertools.count() if max_depth is None else range(max_depth + 1):
        if not (count := _count(graph.sum(1), depth).sum()):
            break
        _check_size(tests := tests + count, depth)
        if count > _LONG_DEPTH and depth != max_depth:
            _check_next_depth(test, alpha, graph, depth, tests)
        for sets in _questions(graph, depth):
            p_values = test(sets)
            independent = p_values > alpha
            if depth > 0:
                for *given, i, j in sets[independent].tolist():
                    separators[min(i, j), max(i, j)].update(given)
            np.maximum.at(strength, tuple(sets[independent, -2:].T), p_values[independent])
        graph &= (np.maximum(strength, strength.T) == 0) | required | required.T
        on_step()

    # A pair that is forbidden both ways goes only now: with no separator it implies no collider.
    graph &= ~forbidden
    for first, second, middle in _colliders(graph, separators, np.maximum(strength, strength.T)):
        orient(graph, [first, second], middle)
    return meek_closure(graph, cautious=True)


def _count(degrees: Indices, depth: int) -> NDArray[np.float64]:
    """The tests that start from each variable."""
    return np.asarray(comb(degrees, depth + 1) * (depth + 1))


def _check_size(tests: float, depth: int) -> None:
    if tests > MOST_TESTS:
        raise ValueError(
            f"PC needs over {MOST_TESTS:,} tests at depth {depth}: the graph is dense. "
            f"Pass max_depth={depth - 1}, or use GES."
        )


def _check_next_depth(test: Test, alpha: float, graph: Mask, depth: int, tests: float) -> None:
    """Refuses now if so many edges will outlast this depth that the next is past the limit."""
    degrees = graph.sum(1)
    counts = _count(degrees, depth + 1)
    if tests + counts.sum() <= MOST_TESTS:
        return
    rng = np.random.default_rng(0)
    kept = 0
    for i in rng.choice(len(graph), _TRIAL_EDGES, p=counts / counts.sum()).tolist():
        j = int(rng.choice(np.flatnonzero(graph[i])))
        kept += all((test(sets) <= alpha).all() for sets in _edge_questions(graph, depth, i, j))
    # Clopper and Pearson's lower bound. The count is convex, so an even loss understates it too.
    share = betaincinv(kept, _TRIAL_EDGES - kept + 1, _TRIAL_RISK) if kept else 0.0
    _check_size(tests + _count((share * degrees).astype(np.int64), depth + 1).sum(), depth + 1)


def _subsets(among: Indices, size: int, at_once: int) -> Iterator[Indices]:
    subsets = itertools.combinations(among.tolist(), size)
    while block := list(itertools.islice(subsets, at_once)):
        yield np.array(block, np.int64).reshape(len(block), size)


def _edge_questions(graph: Mask, depth: int, i: int, j: int) -> Iterator[Indices]:
    for first, second in ((i, j), (j, i)):
        others = np.setdiff1d(np.flatnonzero(graph[first]), second)
        for given in _subsets(others, depth, _TESTS_AT_ONCE):
            yield np.column_stack([given, np.tile([first, second], (len(given), 1))])


def _questions(graph: Mask, depth: int) -> Iterator[Indices]:
    """Every (given..., i, j) with j and the given among i's neighbours, in blocks."""
    waiting, count = [], 0
    for i, row in enumerate(graph):
        neighbours = np.flatnonzero(row)
        for given in _subsets(neighbours, depth, _TESTS_AT_ONCE // (len(neighbours) + 1) + 1):
            which, other = np.nonzero((given[..., None] != neighbours).all(1))
            waiting.append(
                np.column_stack([given[which], np.full(len(which), i), neighbours[other]])
            )
            if (count := count + len(which)) >= _TESTS_AT_ONCE:
                yield np.concatenate(waiting)
                waiting, count = [], 0
    if count:
        yield np.concatenate(waiting)


def _colliders(
    graph: Mask, separators: dict[tuple[int, int], set[int]], strength: NDArray[np.float64]
) -> list[tuple[int, int, int]]:
    """The most clearly separated pairs first, so that column order does not settle conflicts."""
    adjacent, separated = graph | graph.T, apart(graph) & (strength > 0)
    found = [
        (first, second, middle)
        for middle, row in enumerate(adjacent)
        for first, second in itertools.combinations(np.flatnonzero(row).tolist(), 2)
        if separated[first, second] and middle not in separators[first, second]
    ]
    return sorted(found, key=lambda triple: -strength[triple[:2]])
