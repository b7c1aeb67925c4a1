import numpy as np
import pandas as pd
import pytest
from scipy import stats

import torchlingam as tl
from tests.data import case, outside_the_model, shared
from torchlingam import datasets

SAMPLE = datasets.sample_6()
MODEL = tl.DirectLiNGAM().fit(SAMPLE.data)


def test_reproduces_the_published_total_effects():
    data, expected = shared("reference/sample_6")
    model = tl.DirectLiNGAM().fit(data)
    assert model.estimate_total_effect(data, "x3", "x1") == pytest.approx(21.06, abs=0.005)
    peer = expected["python_lingam"]["total_effects_default"]["matrix"]
    np.testing.assert_allclose(model.total_effects(data), peer, rtol=1e-6)


@pytest.mark.parametrize("method", ["regression", "paths"])
def test_both_forms_find_the_true_effects_by_name_or_index(method):
    truth = np.linalg.inv(np.eye(6) - SAMPLE.adjacency_matrix) - np.eye(6)
    table = MODEL.total_effects(SAMPLE.data.iloc[:, ::-1], method)
    np.testing.assert_allclose(table, truth, rtol=0.03, atol=0.3)
    assert MODEL.estimate_total_effect(SAMPLE.data, 3, 1, method) == pytest.approx(
        table.loc["x1", "x3"]
    )
    assert MODEL.total_effects(SAMPLE.data.to_numpy(), method)[1, 3] == pytest.approx(21, abs=0.3)


@outside_the_model
def test_a_dense_graph_needs_no_list_of_paths():
    model = tl.DirectLiNGAM().fit(case("dense-bootstrap-time"))
    expected = np.linalg.inv(np.eye(18) - model.adjacency_matrix_) - np.eye(18)
    np.testing.assert_allclose(model.total_effects(), expected, atol=1e-9)


def test_an_effect_against_the_order_is_zero():
    with pytest.warns(tl.AssumptionWarning, match="comes before"):
        assert MODEL.estimate_total_effect(SAMPLE.data, "x1", "x3") == 0
    with pytest.raises(ValueError, match="'x9' is not a variable"):
        MODEL.estimate_total_effect(SAMPLE.data, "x9", "x3")


@pytest.mark.parametrize("method", ["regression", "paths"])
def test_a_confounded_pair_gets_no_number(method):
    data = datasets.parce_sample(5000).data
    model = tl.BottomUpParceLiNGAM().fit(data)
    for effect in ("x2", "x1"):
        with pytest.warns(tl.AssumptionWarning, match="hidden cause"):
            assert np.isnan(model.estimate_total_effect(data, "x3", effect, method))
    assert model.estimate_total_effect(data, "x0", "x5", method) == pytest.approx(0.5, abs=0.1)
    assert model.summary(data).set_index(["cause", "effect"]).loc["x2", "x3"].isna().all()


def test_the_summary_is_ordinary_least_squares():
    summary = MODEL.summary(SAMPLE.data)
    assert "conditional on the graph" in repr(summary)
    row = summary.set_index(["cause", "effect"]).loc["x2", "x4"]
    design = np.column_stack([SAMPLE.data[["x2", "x0"]], np.ones(1000)])
    weights, squares, *_ = np.linalg.lstsq(design, SAMPLE.data.x4)
    error = np.sqrt(squares[0] / 997 * np.linalg.inv(design.T @ design)[0, 0])
    interval = stats.t.interval(0.95, 997, weights[0], error)
    np.testing.assert_allclose(row.iloc[:4], [weights[0], error, *interval], rtol=1e-8)


def test_the_summarys_p_value_is_students():
    data = case("required-edge-dropped")[["t", "y"]]
    model = tl.DirectLiNGAM(prior_knowledge=tl.PriorKnowledge(required_edges=[("t", "y")]))
    expected = stats.linregress(data.t, data.y).pvalue
    assert expected > 0.01
    assert model.fit(data).summary(data).p_value.item() == pytest.approx(expected)


def correlated_background(seed, rows=5000):
    shared, *noise = np.random.default_rng(seed).uniform(-1, 1, (5, rows))
    X = pd.DataFrame({"age": shared + noise[0], "income": shared + noise[1]})
    X["treat"] = 0.8 * X.age + 0.7 * X.income + noise[2]
    X["y"] = 0.6 * X.treat + 0.5 * X.age + noise[3]
    return X


@outside_the_model
@pytest.mark.parametrize("estimator", [tl.AutoLiNGAM, tl.DirectLiNGAM, tl.LayeredLiNGAM])
@pytest.mark.parametrize("seed", range(3))
def test_no_effect_runs_through_correlated_background(estimator, seed):
    X = correlated_background(seed)
    model = estimator(prior_knowledge=tl.PriorKnowledge(exogenous=["age", "income"])).fit(X)
    truth = [[0, 0, 0, 0], [0, 0, 0, 0], [0.8, 0.7, 0, 0], [0.98, 0.42, 0.6, 0]]
    for found in (model.total_effects(X), model.total_effects()):
        np.testing.assert_allclose(found, truth, atol=0.05)
    assert model.estimate_total_effect(X, "age", "income") == 0
    plain = np.linalg.lstsq(np.c_[X.age, X.income, np.ones(len(X))], X.y)[0]
    assert model.estimate_total_effect(X, "age", "y") == pytest.approx(plain[0])
    assert model.diagnose(X).passed


def test_both_forms_are_unknown_for_the_same_pairs():
    hidden, *noise = np.random.default_rng(0).exponential(size=(5, 3000))
    data = pd.DataFrame({"a": hidden + noise[0], "b": hidden + noise[1]})
    data["c"] = data.a + noise[2]
    data["apart"] = noise[3]
    model = tl.BottomUpParceLiNGAM().fit(data)
    by_regression, by_paths = model.total_effects(data), model.total_effects()
    assert by_paths.isna().any(axis=None)
    assert by_regression.isna().equals(by_paths.isna())
    assert by_regression.loc["apart", "a"] == pytest.approx(0, abs=0.1)
