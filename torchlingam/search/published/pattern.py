"""Partly directed graphs, as [effect, cause] masks in which an undirected edge is set both ways."""

import numpy as np

from torchlingam.dag import Mask, compose, descendants


def arrows(graph: Mask) -> Mask:
    return graph & ~graph.T


def apart(graph: Mask) -> Mask:
    return ~(graph | graph.T | np.eye(len(graph), dtype=bool))


def collider_arrows(graph: Mask) -> Mask:
    """The arrows j -> i for which another parent of i is not adjacent to j."""
    return arrows(graph) & compose(arrows(graph), apart(graph))


def completed(graph: Mask) -> Mask:
    """The equivalence class of a graph that can be extended to a DAG with the same colliders."""
    return meek_closure((graph | graph.T) & ~collider_arrows(graph).T)


def meek_closure(graph: Mask, cautious: bool = False) -> Mask:
    """Orient what Meek's four rules force. Tests that contradict each other can force an edge both
    ways or round a cycle; `cautious` leaves such an edge undirected."""
    graph, stuck = graph.copy(), np.zeros_like(graph)
    while (forced := _forced(graph) & ~stuck).any():
        if not cautious:
            graph &= ~(forced & ~np.tril(forced.T)).T
            continue
        stuck |= forced & forced.T
        for effect, cause in np.argwhere(forced & ~stuck):
            stuck[effect, cause] = not orient(graph, [cause], effect)
    return graph


def orient(graph: Mask, causes: list[int], effect: int) -> bool:
    """Point the edges at `effect`, unless one points the other way or that would close a cycle."""
    if not graph[effect, causes].all() or descendants(arrows(graph), effect)[causes].any():
        return False
    graph[causes, effect] = False
    return True


def _forced(graph: Mask) -> Mask:
    directed, lines, gaps = arrows(graph), graph & graph.T, apart(graph)
    forced = lines & (compose(gaps, directed.T) | compose(directed, directed))
    for b, a in np.argwhere(lines & ~forced & compose(directed, graph | graph.T)):
        middle = lines[a] & directed[b]
        third = gaps[np.ix_(middle, middle)].any()
        fourth = directed[np.ix_(directed[b] & ~gaps[a], lines[a] & gaps[b])].any()
        forced[b, a] = third or fourth
    return forced
