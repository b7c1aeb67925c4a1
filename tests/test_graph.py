import numpy as np
import pytest

import torchlingam as tl
from tests.data import case


def test_exports_point_from_cause_to_effect():
    graph = tl.DirectLiNGAM().fit(case("edge-direction-export")).graph_
    truth = {("a", "b"): 1.4856, ("b", "c"): -0.7869}
    exported = {(a, b): weight for a, b, weight in graph.to_networkx().edges(data="weight")}
    assert exported == pytest.approx(truth, abs=1e-4)
    assert graph.edges().iloc[:, :4].round(4).to_numpy().tolist() == [
        [*pair, weight, "directed"] for pair, weight in truth.items()
    ]


def test_a_graph_without_edges_keeps_its_columns_and_nodes():
    graph = tl.CausalGraph(np.zeros((2, 2)))
    assert graph.edges().columns.tolist() == [
        "cause",
        "effect",
        "weight",
        "kind",
        "strength",
        "shape",
        "forward",
    ]
    assert list(graph.to_networkx()) == ["x0", "x1"]


def test_refuses_a_matrix_or_names_that_do_not_fit():
    with pytest.raises(ValueError, match="square"):
        tl.CausalGraph(np.zeros((2, 3)))
    with pytest.raises(ValueError, match="2 different names"):
        tl.CausalGraph(np.zeros((2, 2)), ["a", "a"])
