import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest

import torchlingam as tl
from torchlingam import PriorKnowledge, metrics

NOISE = np.random.default_rng(0).uniform(-1, 1, (2000, 4))
WEIGHTS = np.diag([0.9, -0.8, 0.9], -1)
CHAIN = pd.DataFrame(np.linalg.solve(np.eye(4) - WEIGHTS, NOISE.T).T, columns=list("abcd"))


def labelled(*labels):
    return CHAIN.set_axis(list(labels), axis=1)


@pytest.mark.parametrize(
    "labels", [(10, 20, 30, 40), (0.5, 1.5, "c", 7), (("u", 1), ("u", 2), ("v", 1), ("v", 2))]
)
def test_labels_mean_the_same_in_every_input_and_export(labels):
    X, (a, b, c, d) = labelled(*labels), labels
    model = tl.AutoLiNGAM(prior_knowledge=PriorKnowledge(exogenous=[a], sinks=[d])).fit(X)
    chain = [(a, b), (b, c), (c, d)]
    resamples = model.bootstrap(X, 3)
    for table in (model.graph_.edges(), model.summary(X), resamples.edges()[:3]):
        assert list(zip(table.cause, table.effect, strict=True)) == chain
    assert list(model.graph_.to_networkx().edges) == chain
    assert list(model.residuals(X)) == list(model.total_effects(X)) == list(labels)
    assert model.estimate_total_effect(X, b, c) == pytest.approx(-0.8, abs=0.06)
    assert resamples.get_paths(a, c)["path"][0] == [0, 1, 2]
    assert model.graph_.neighbourhood(a).labels == [a, b]


def test_an_integer_that_is_a_label_and_another_position_is_refused():
    X = labelled(1, 2, 3, 4)
    model = tl.AutoLiNGAM().fit(X)
    advice = "Write '1' for the label, or '2' for the column at that position"
    with pytest.raises(ValueError, match=advice):
        model.estimate_total_effect(X, 1, 2)
    with pytest.raises(tl.PriorKnowledgeError, match=advice):
        tl.AutoLiNGAM(prior_knowledge=PriorKnowledge(exogenous=[1])).fit(X)
    assert model.estimate_total_effect(X, "1", "2") == pytest.approx(0.9, abs=0.06)
    assert model.estimate_total_effect(X, "3", 4) == pytest.approx(0.9, abs=0.06)
    assert metrics.edges_against_order([4, 3, 2, 1], model.graph_) == 3
    assert metrics.edges_against_order(model.causal_order_, model.graph_) == 0


@pytest.mark.parametrize(
    "convert",
    [pyarrow.table, polars.DataFrame, dict, lambda X: X.to_records(index=False)],
    ids=["arrow", "polars", "dict", "records"],
)
def test_other_tables_keep_their_names(convert):
    model = tl.DirectLiNGAM().fit(convert(CHAIN))
    assert model.graph_.names == list("abcd")
    later = convert(CHAIN.iloc[:, ::-1])
    assert model.estimate_total_effect(later, "a", "b") == pytest.approx(0.9, abs=0.06)


def test_a_labelled_truth_is_matched_by_label():
    graph = tl.DirectLiNGAM().fit(CHAIN).graph_
    truth = pd.DataFrame(WEIGHTS, CHAIN.columns, CHAIN.columns).loc[list("cadb"), list("dcba")]
    assert metrics.f1(graph, truth) == metrics.f1(truth, graph) == 1
    assert metrics.edges_against_order(list("abcd"), truth) == 0
    assert metrics.f1(graph, pd.DataFrame(WEIGHTS)) == metrics.f1(WEIGHTS, graph) == 1
    with pytest.raises(ValueError, match="differ in 'a' and 'z'"):
        metrics.f1(graph, truth.rename(columns={"a": "z"}))


def test_a_labelled_prior_of_other_variables_is_refused():
    known = pd.DataFrame(-np.ones((4, 4)), list("abcz"), list("abcz"))
    with pytest.raises(tl.PriorKnowledgeError, match="differ in 'd' and 'z'"):
        tl.DirectLiNGAM(prior_knowledge=known).fit(CHAIN)
