"""Every estimator by a short name, and several of them side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from sklearn.base import clone

from torchlingam.edges import Kind
from torchlingam.errors import check_option
from torchlingam.estimators.default.auto_lingam import AutoLiNGAM
from torchlingam.estimators.published.bottom_up_parce_lingam import BottomUpParceLiNGAM
from torchlingam.estimators.published.cam import CAM
from torchlingam.estimators.published.camuv import CAMUV
from torchlingam.estimators.published.direct_lingam import DirectLiNGAM
from torchlingam.estimators.published.equivalence import GES, PC
from torchlingam.estimators.published.high_dim_direct_lingam import HighDimDirectLiNGAM
from torchlingam.estimators.published.ica_lingam import ICALiNGAM
from torchlingam.estimators.published.layered_lingam import LayeredLiNGAM
from torchlingam.estimators.published.rcd import RCD
from torchlingam.estimators.published.resit import RESIT
from torchlingam.graph import CausalGraph
from torchlingam.table.convert import TableLike

METHODS: dict[str, Any] = {
    "auto": AutoLiNGAM,
    "direct": DirectLiNGAM,
    "layered": LayeredLiNGAM,
    "highdim": HighDimDirectLiNGAM,
    "ica": ICALiNGAM,
    "parce": BottomUpParceLiNGAM,
    "rcd": RCD,
    "resit": RESIT,
    "camuv": CAMUV,
    "cam": CAM,
    "pc": PC,
    "ges": GES,
}
COMPARED = ("auto", "ica", "pc", "ges")
COMPARED_WITH_KNOWLEDGE = ("auto", "direct", "pc", "ges")

_MARKS = {
    Kind.DIRECTED: ("->", "<-"),
    Kind.UNDIRECTED: ("--", "--"),
    Kind.CONFOUNDED: ("<->", "<->"),
    Kind.UNDECIDED: ("--", "--"),
}


def compare(X: TableLike, methods: Sequence[str] | Mapping[str, Any] = COMPARED) -> pd.DataFrame:
    """Fit several methods, and list every pair that any of them joins.

    `methods` holds short names ("direct", "resit", "pc", ...), or maps labels to estimators, which
    are cloned. Each gets a column of "->", "<-", "--" (left open), "<->" (confounded) or "" (no
    edge), read from `first` to `second`. `agreement` is "all", "compatible" (all join the pair, and
    no two point it differently), "conflict" (two do), or "some" (not all join it).
    """
    if not isinstance(methods, Mapping):
        listed = [methods] if isinstance(methods, str) else methods
        for name in listed:
            check_option("method", name, METHODS)
        methods = {name: METHODS[name]() for name in listed}
    if not methods or {"first", "second", "agreement"} & set(methods):
        raise ValueError(
            "Give at least one method, and label none 'first', 'second' or 'agreement'."
        )
    graphs = [clone(estimator).fit(X).graph_ for estimator in methods.values()]
    marks = [_marks(graph) for graph in graphs]
    labels, rows = graphs[0].labels, []
    for pair in sorted({(min(pair), max(pair)) for found in marks for pair in found}):
        forward = [found.get(pair, "") for found in marks]
        first, second = pair[::-1] if forward.count("<-") > forward.count("->") else pair
        shown = [found.get((first, second), "") for found in marks]
        rows.append((labels[first], labels[second], *shown, _agreement(set(shown))))
    table = pd.DataFrame(rows, columns=["first", "second", *methods, "agreement"])
    ranks = {"all": 0, "compatible": 1, "conflict": 2, "some": 3}
    return table.sort_values(
        "agreement", key=lambda v: v.map(ranks), kind="stable", ignore_index=True
    )


def _marks(graph: CausalGraph) -> dict[tuple[int, int], str]:
    """Each edge as it reads from either end."""
    marks, edges = {}, graph.edge_list
    for cause, effect, kind in zip(edges.cause, edges.effect, edges.kind, strict=True):
        marks[cause, effect], marks[effect, cause] = _MARKS[kind]
    return marks


def _agreement(marks: set[str]) -> str:
    if len(marks - {"", "--"}) > 1:
        return "conflict"
    if "" in marks:
        return "some"
    return "all" if len(marks) == 1 else "compatible"
