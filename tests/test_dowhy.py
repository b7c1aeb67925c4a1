"""What the real DoWhy concludes from our exports."""

import networkx
import numpy as np
import pandas as pd
import pytest

import torchlingam as tl

dowhy = pytest.importorskip("dowhy")
pytestmark = pytest.mark.filterwarnings("ignore")
exports = pytest.mark.parametrize("export", ["to_networkx", "to_dot", "to_graphml"])

NOISE = np.random.default_rng(0).uniform(-1, 1, (4, 3000))


@pytest.fixture
def estimate(export, tmp_path):
    """DoWhy's estimate, or None where it gives none."""

    def estimate(graph, X, cause, outcome):
        if export == "to_graphml":
            graph.to_graphml(tmp_path / "graph.graphml")
            exported = networkx.read_graphml(tmp_path / "graph.graphml")
        else:
            exported = getattr(graph, export)()
        model = dowhy.CausalModel(X, cause, outcome, graph=exported)
        try:
            estimand = model.identify_effect()
        except networkx.NetworkXError:
            return None
        return model.estimate_effect(estimand, method_name="backdoor.linear_regression").value

    return estimate


@exports
def test_dowhy_adjusts_for_a_column_with_a_space(estimate):
    X = pd.DataFrame({"body mass": NOISE[0], "dose": NOISE[0] + NOISE[1]})
    X["pulse"] = 2 * X["body mass"] + 3 * X.dose + NOISE[2]
    graph = tl.AutoLiNGAM().fit(X).graph_
    assert estimate(graph, X, "dose", "pulse") == pytest.approx(3, abs=0.1)


@exports
@pytest.mark.parametrize("estimator", [tl.RCD, tl.PC])
@pytest.mark.parametrize("columns", [["a", "b"], ["b", "a"]], ids="".join)
def test_dowhy_is_not_sure_of_an_open_pair(estimate, estimator, columns):
    hidden, first, second = NOISE[:3] ** 3
    X = pd.DataFrame({"a": hidden + first, "b": 3 * hidden + 2 * first + second})[columns]
    graph = estimator().fit(X).graph_
    assert graph.edges().kind.tolist() in (["confounded"], ["undirected"])
    assert estimate(graph, X, "a", "b") is estimate(graph, X, "b", "a") is None


@exports
def test_dowhy_adjusts_for_correlated_background(estimate):
    X = pd.DataFrame({"a": NOISE[0] + NOISE[1], "b": NOISE[0] + NOISE[2]})
    X["y"] = X.a + 2 * X.b + NOISE[3]
    graph = tl.AutoLiNGAM(prior_knowledge=tl.PriorKnowledge(exogenous=["a", "b"])).fit(X).graph_
    assert estimate(graph, X, "a", "y") == pytest.approx(1, abs=0.1)
