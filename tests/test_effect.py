import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import torchlingam as tl
from tests.data import outside_the_model
from tests.simulations import chain, clinic

pytestmark = outside_the_model


def test_the_interval_is_least_squares_with_hc3():
    api = pytest.importorskip("statsmodels.api")
    X = chain(0, 500)
    found = tl.DirectLiNGAM().fit(X).effect(X, "b", "d")
    peer = api.OLS(X.d, api.add_constant(X[["a", "b"]])).fit(cov_type="HC3", use_t=True)
    assert found.adjusted_for == ["a"]
    expected = [peer.params.b, *peer.conf_int().loc["b"]]
    assert [found.estimate, found.lower, found.upper] == pytest.approx(expected)


@pytest.mark.parametrize("weight", [0, 0.04, 0.5])
def test_intervals_cover_effects_too_faint_for_an_edge(weight):
    covered = []
    for seed in range(60):
        X = chain(seed, 500, (0.8, weight))
        found = tl.AutoLiNGAM().fit(X).effect(X, "b", "c")
        covered.append(found.lower <= weight <= found.upper)
        assert found.upper - found.lower < 0.7
    assert np.mean(covered) >= 0.87


@pytest.mark.parametrize("estimator", [tl.RESIT, tl.AutoLiNGAM])
def test_a_curved_effect_is_the_simulators_own(estimator):
    X = clinic(0)
    model = estimator().fit(X)
    between = model.effect(X, "dose", "pain", values=(0, 1))
    assert between.lower < (clinic(0, dose=1).pain - clinic(0, dose=0).pain).mean() < between.upper
    assert between.upper - between.lower < 0.4
    slope = (clinic(0, dose=X.dose + 1e-3).blood - X.blood).mean() / 1e-3
    found = model.effect(X, "dose", "blood").estimate
    assert found == pytest.approx(slope, abs=0.06)
    assert model.estimate_total_effect(X, "dose", "blood") == pytest.approx(found)
    assert model.total_effects(X).loc["blood", "dose"] == pytest.approx(found)


def test_an_undirected_edge_gives_both_answers():
    X = chain(0, weights=(0.9,), noise="normal")
    found = tl.GES().fit(X).effect(X, "a", "b")
    assert np.isnan(found.estimate)
    assert found.lower == 0
    assert 0.9 < found.upper < 1
    assert "leave open the direction" in found.reason


def test_a_confounded_pair_gives_the_reason():
    X = tl.datasets.rcd_sample(2000).data
    found = tl.RCD().fit(X).effect(X, "x2", "x4")
    assert np.isnan([found.estimate, found.lower, found.upper]).all()
    assert "hidden cause" in found.reason


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("a", "z"), "'z' is not a"), (("a", "a"), "both 'a'"), (("a", "b", (1, 2, 3)), "a pair")],
)
def test_a_bad_question_is_named(arguments, message):
    X = chain(0)
    with pytest.raises(ValueError, match=message):
        tl.DirectLiNGAM().fit(X).effect(X, *arguments)


def test_causal_effect_follows_the_paths_of_the_means():
    X = chain(0, 5000) + 10
    model, predictor = tl.DirectLiNGAM().fit(X), LinearRegression().fit(X[["a", "b", "c"]], X.d)
    expected = np.abs([0.9 * -0.8 * 0.9, -0.8 * 0.9, 0.9, 0] * X.std().to_numpy())
    for given in (model, model.adjacency_matrix_):
        found = tl.CausalEffect(given).estimate_effects_on_prediction(X, "d", predictor)
        np.testing.assert_allclose(found, np.c_[expected, expected], atol=0.05)
    best = tl.CausalEffect(model).estimate_optimal_intervention(X, 3, predictor, "b", 12)
    assert best == pytest.approx(10 + 2 / -0.72, abs=0.1)


def test_weights_that_sum_to_zero_make_no_root():
    a, b, *noise = np.random.default_rng(0).uniform(-1, 1, (4, 5000))
    X = np.c_[a, b, a - b + noise[0], 2 * (a - b + noise[0]) + noise[1]]
    matrix = np.array([[0, 0, 0, 0], [0, 0, 0, 0], [1, -1, 0, 0], [0, 0, 2, 0]])
    predictor = LinearRegression().fit(X[:, :3], X[:, 3])
    best = tl.CausalEffect(matrix).estimate_optimal_intervention(X, 3, predictor, 0, 10)
    assert best == pytest.approx(5, abs=0.15)


def test_a_classifiers_effect_is_the_change_in_the_difference_of_its_probabilities():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=20_000)})
    X["y"] = 1.0 * (X.a + rng.logistic(size=len(X)) > 0)
    predictor = LogisticRegression().fit(X[["a"]], X.y)
    found = tl.CausalEffect([[0, 0], [1, 0]]).estimate_effects_on_prediction(X, "y", predictor)
    np.testing.assert_allclose(found[0], 2 / (1 + np.exp(-1)) - 1, atol=0.015)
    predictor.fit(X[["a"]], X.y + (X.a > 1))
    with pytest.raises(ValueError, match="two classes; this one has 3"):
        tl.CausalEffect([[0, 0], [1, 0]]).estimate_effects_on_prediction(X, "y", predictor)


def test_a_link_too_faint_for_an_edge_may_run_the_other_way():
    x, noise = np.linalg.qr(np.random.default_rng(0).laplace(size=(1000, 2))).Q.T
    X = pd.DataFrame({"x": x, "y": 0.075 * x + noise})
    found = tl.AutoLiNGAM().fit(X).effect(X, "y", "x")
    assert found.lower == 0 < found.estimate
    assert "other way" in found.reason
    known = tl.PriorKnowledge(exogenous=["x"])
    assert tl.AutoLiNGAM(prior_knowledge=known).fit(X).effect(X, "x", "y").lower > 0
