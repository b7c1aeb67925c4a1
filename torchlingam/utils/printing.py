"""Bootstrap results as lines of text."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from torchlingam.errors import check_range


def print_causal_directions(
    cdc: Mapping[str, Any], n_sampling: int, labels: Sequence[str] | None = None
) -> None:
    """Print the result of `get_causal_direction_counts`."""
    for line, count in zip(_edge_lines(cdc, labels), cdc["count"], strict=True):
        print(f"{line} ({count / n_sampling:.1%})")


def print_dagc(
    dagc: Mapping[str, Any], n_sampling: int, labels: Sequence[str] | None = None
) -> None:
    """Print the result of `get_directed_acyclic_graph_counts`."""
    for number, (dag, count) in enumerate(zip(dagc["dag"], dagc["count"], strict=True)):
        print(f"DAG[{number}]: {count / n_sampling:.1%}", *_edge_lines(dag, labels), sep="\n\t")


def print_common_edge_directions(
    common_edge_probabilities: Any,
    confidence_level: float = 0.01,
    labels: Sequence[str] | None = None,
) -> None:
    """Print the shares of `get_common_edge_probabilities` that are above `confidence_level`."""
    check_range("confidence_level", confidence_level, 0, 1)
    shares = np.asarray(common_edge_probabilities, float)
    if shares.ndim != 3 or len(shares) != 2:
        raise ValueError(f"Expected the shape (2, effects, causes); got {shares.shape}.")
    shown, size = shares > confidence_level, min(shares.shape[1:])
    square = shares[1, :size, :size]
    shown[1, :size, :size] &= ~np.triu(square == square.T, 1)  # a pair is listed once
    cells = np.argwhere(shown.swapaxes(1, 2))[:, [0, 2, 1]].tolist()
    for hidden, effect, cause in sorted(cells, key=lambda cell: -shares[tuple(cell)]):
        arrow, share = "<-->" if hidden else "<---", shares[hidden, effect, cause]
        print(f"{_name(effect, labels)} {arrow} {_name(cause, labels)} ({share:.1%})")


def _name(index: int, labels: Sequence[str] | None) -> str:
    return f"x{index}" if labels is None else labels[index]


def _edge_lines(edges: Mapping[str, Any], labels: Sequence[str] | None) -> list[str]:
    signs = edges.get("sign", [0] * len(edges["to"]))
    return [
        f"{_name(effect, labels)} <--- {_name(cause, labels)} {('', '(b>0)', '(b<0)')[sign]}"
        for cause, effect, sign in zip(edges["from"], edges["to"], signs, strict=True)
    ]
