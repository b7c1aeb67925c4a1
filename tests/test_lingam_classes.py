"""lingam's rarer classes, against true graphs and against the installed lingam."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import torchlingam as tl
from tests.data import edge_set, outside_the_model

lingam = pytest.importorskip("lingam")
pytestmark = outside_the_model


def mixed(weights, noise):
    return noise @ np.linalg.inv(np.eye(len(weights)) - weights).T


def three_sets(seed, rows=1000):
    """{0, 1} -> {2} -> {3, 4}, with a hidden cause in each pair."""
    rng, weights = np.random.default_rng(seed), np.zeros((5, 5))
    weights[[2, 2, 3, 4], [0, 1, 2, 2]] = 1, -0.7, 0.8, -1.2
    noise = rng.exponential(size=(rows, 5)) + rng.exponential(size=(rows, 3))[:, [0, 0, 1, 2, 2]]
    return mixed(weights, noise), weights


def test_group_lingam_finds_lingams_sets():
    X, weights = three_sets(0, 500)
    ours, theirs = tl.GroupLiNGAM().fit(X), lingam.GroupLiNGAM().fit(X)
    assert ours.causal_order_ == theirs.causal_order_ == [[0, 1], [2], [3, 4]]
    np.testing.assert_allclose(ours.adjacency_matrix_, theirs.adjacency_matrix_, atol=1e-6)
    assert edge_set(ours.graph_, "confounded") == {("x0", "x1"), ("x3", "x4")}
    assert ours.effect(X, 2, 4).estimate == pytest.approx(weights[4, 2], abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_group_direct_lingam_orders_the_groups(seed):
    (X, weights), groups = three_sets(seed), [[3, 4], [0, 1], [2]]
    model = tl.GroupDirectLiNGAM().fit(X, groups)
    assert model.causal_order_ == [1, 2, 0]
    np.testing.assert_allclose(model.adjacency_matrix_, weights, atol=0.1)
    known = np.array([[-1, 1, 1], [0, -1, 0], [0, 1, -1]])
    theirs = lingam.GroupDirectLiNGAM(known).fit(X, groups)
    np.testing.assert_allclose(model.adjacency_matrix_, theirs.adjacency_matrix_, atol=1e-6)
    assert (model.bootstrap(X, groups, 5).get_probabilities()[weights != 0] > 0.5).all()


def test_group_direct_lingam_keeps_to_knowledge_of_groups_and_needs_each_column_once():
    X = pd.DataFrame(three_sets(0)[0], columns=list("abcde"))
    backwards = tl.make_prior_knowledge(3, paths=[(2, 1), (1, 0)])
    assert tl.GroupDirectLiNGAM(backwards).fit(
        X, [["a", "b"], ["c"], ["d", "e"]]
    ).causal_order_ == [2, 1, 0]
    with pytest.raises(tl.DataError, match="unlike 'b' and 'e'"):
        tl.GroupDirectLiNGAM().fit(X, [["a", "b"], ["b", "c", "d"]])


def chain_with_shared_noise(seed):
    weights, scatter = np.diag([0.9, -1.3, 0.8], -1), np.eye(4)
    scatter[[1, 3], [3, 1]] = 0.6
    X = mixed(weights, tl.utils.MGGD(np.zeros(4), scatter, 3).rvs(1000, seed))
    return X - X.mean(0), np.where(scatter == 0.6, np.nan, weights)


@pytest.mark.parametrize("seed", range(5))
def test_abic_finds_a_hidden_cause_in_any_units(seed):
    (X, truth), units = chain_with_shared_noise(seed), np.array([1000, 1, 0.001, 1])
    found = tl.ABICLiNGAM().fit(X * units).adjacency_matrix_
    np.testing.assert_allclose(found / units[:, None] * units, truth, atol=0.1)


def test_abic_joins_the_pairs_that_lingam_joins():
    weights = np.array([[0, 0, 0], [0, 0, 0], [1, -0.8, 0]])
    X = mixed(weights, np.random.default_rng(0).uniform(-1.7, 1.7, (300, 3)))
    found = tl.ABICLiNGAM().fit(X).adjacency_matrix_
    theirs = lingam.ABICLiNGAM(tol_h=1e-4).fit(X - X.mean(0)).adjacency_matrix_
    np.testing.assert_array_equal(found + found.T != 0, theirs + theirs.T != 0)
    np.testing.assert_allclose(found, weights, atol=0.15)


def test_abic_gives_the_noises_covariance():
    X, truth = chain_with_shared_noise(0)
    ours, weights = tl.ABICLiNGAM().fit(X), np.nan_to_num(truth)
    np.testing.assert_allclose(ours.coefficient_matrix_, weights.T, atol=0.1)
    np.testing.assert_allclose(
        ours.error_covariance_matrix_, np.cov(X.T - weights @ X.T), atol=0.03
    )
    resamples = ours.bootstrap(X, 5)
    noise = np.median(resamples.error_covariance_matrices_, 0)
    np.testing.assert_allclose(noise, ours.error_covariance_matrix_, atol=0.04)


LATENT = np.array([[0, 0, 0], [1.2, 0, 0], [0, -0.8, 0]])
MEASURES = np.repeat(np.eye(3), 3, 0)


def measured(seed, error, order=(0, 1, 2)):
    rng = np.random.default_rng(seed)
    factors = mixed(LATENT, rng.laplace(size=(1500, 3)))[:, order]
    X = factors / factors.std(0) @ (MEASURES.T * rng.uniform(0.6, 1, 9))
    return X + error * rng.normal(size=X.shape), factors.std(0, keepdims=True)


def test_lina_gives_the_transpose_of_lingams_matrix():
    X, scale = measured(0, 0.3)
    X = (X - X.mean(0)) / X.std(0)
    ours, theirs = tl.LiNA().fit(X, MEASURES, scale), lingam.LiNA()
    np.testing.assert_allclose(ours.adjacency_matrix_, theirs.fit(X, MEASURES, scale).T, atol=0.08)
    np.testing.assert_allclose(ours.measurement_matrix_, theirs.measurement_matrix_, atol=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_errors_of_measurement_do_not_shrink_linas_weights(seed):
    X, scale = measured(seed, 0.4)
    model = tl.LiNA().fit(X, MEASURES, scale)
    np.testing.assert_allclose(model.adjacency_matrix_, LATENT, atol=0.08)


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2)])
def test_md_lina_matches_the_domains_factors(order):
    X, scale = (
        block_diag(*own) for own in zip(measured(0, 0.2), measured(1, 0.2, order), strict=True)
    )
    model = tl.MDLiNA().fit(X, block_diag(MEASURES, MEASURES), scale)
    np.testing.assert_allclose(model.adjacency_matrix_, LATENT, atol=0.08)


@pytest.mark.parametrize("context", [{}, {"k_names": ["k"], "k_values": [1]}])
def test_lewis_gives_the_true_counterfactual_shares(context):
    rng = np.random.default_rng(0)
    c, k, luck = rng.integers(3, size=6000), rng.integers(2, size=6000), rng.random(6000)
    x = rng.random(6000) < 0.2 + 0.3 * c
    without, with_ = (luck < 0.05 + 0.15 * c + own * (0.2 + 0.3 * k) for own in (0, 1))
    table = pd.DataFrame({"c": c, "k": k, "x": 1 * x, "o": 1 * np.where(x, with_, without)})
    asked, rows = (table, ["x"], [1], [0], "o"), (k == 1) | (not context)
    ours, theirs = (
        own.LEWIS().get_scores(*asked, c_names=["c"], **context) for own in (tl, lingam)
    )
    changed = with_ & ~without
    truth = [changed[rows & own].mean() for own in (x & with_, ~x & ~without, rows)]
    assert ours == pytest.approx(truth, abs=0.05)
    assert ours == pytest.approx(theirs, abs=0.01)


def waves(seed, slopes=(1, 1, 1), subjects=400):
    """b -> a within a wave, and a -> b across waves."""
    rng = np.random.default_rng(seed)
    found = [rng.uniform(-1, 1, (subjects, 2))]
    for slope in slopes:
        b = 0.8 * found[-1][:, 0] + rng.uniform(-1, 1, subjects)
        found.append(np.c_[slope * 0.5 * b**2 + rng.uniform(-0.7, 0.7, subjects), b])
    return found


def test_longitudinal_resit_gives_lingams_graph():
    X, curves = waves(0), make_pipeline(PolynomialFeatures(3), LinearRegression())
    ours, theirs = (own.LongitudinalRESIT(curves).fit(X) for own in (tl, lingam))
    assert ours.causal_order_ == theirs.causal_order_ == [1, 0]
    assert ours.adjacency_matrices_[-1].tolist() == [[0, 1, 0, 0], [0, 0, 1, 0]]
    for name in ("adjacency_matrices_", "B_list_", "A_list_"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))
    resamples = ours.bootstrap(X, 2)
    assert resamples.causal_orders_ == [[1, 0]] * 2
    np.testing.assert_array_equal(resamples.get_probabilities()[1:], ours.adjacency_matrices_[1:])


def test_longitudinal_resit_lets_waves_differ_and_keeps_to_knowledge():
    barred = np.array([[[-1, -1], [0, -1]]])
    model = tl.LongitudinalRESIT(is_common_graph=False).fit(waves(1, (1, 0, 1)))
    np.testing.assert_array_equal([own[0, 1] for own in model.B_list_], [np.nan, 1, 0, 1])
    assert not tl.LongitudinalRESIT(prior_knowledge_lag=barred).fit(waves(1)).A_list_[0][0, 1, 0]


SIX = tl.datasets.sample_6()


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"changing_exog": {"x3": np.linspace(0, 1, len(SIX.data))}},
        {"changing_models": {"x1": {"parent_names": ["x4", "x5"], "coef": [1, -2]}}},
        {"changing_models": {"x0": {"parent_names": []}}},
        {"shuffle_residual": True, "random_state": 3},
    ],
)
def test_the_simulator_gives_lingams_table(change):
    trained = (o.CausalBasedSimulator().train(SIX.data, SIX.adjacency_matrix) for o in (tl, lingam))
    pd.testing.assert_frame_equal(*(own.run(**change) for own in trained))


def test_the_simulator_takes_lags():
    X, graph = np.random.default_rng(0).random((50, 2)), [[[0, 0], [1, 0]], [[1, 0], [0, 1]]]
    trained = (own.CausalBasedSimulator().train(X, graph, "VARLiNGAM") for own in (tl, lingam))
    pd.testing.assert_frame_equal(*(own.run({"0[t-1]": np.ones(49)}) for own in trained))


def test_the_simulator_keeps_a_rare_level_as_common_as_it_is():
    rng = np.random.default_rng(0)
    a = rng.normal(size=5000)
    X = pd.DataFrame({"a": a, "sick": 1.0 * (a + (luck := rng.logistic(size=5000)) > 3)})
    simulator = tl.CausalBasedSimulator().train(X, [[0, 0], [1, 0]], is_discrete=[False, True])
    pd.testing.assert_frame_equal(simulator.run(), X)
    assert simulator.run({"a": a + 1}).sick.mean() == pytest.approx((a + luck > 2).mean(), abs=0.02)
    with pytest.raises(ValueError, match="'a' must be a regressor"):
        simulator.train(X, [[0, 1], [0, 0]], models={"a": LogisticRegression()})
    with pytest.raises(tl.DataError, match="cycle"):
        simulator.run(changing_models={"a": {"parent_names": ["sick"], "coef": [1]}})


def test_varma_has_its_own_bootstrap_result():
    X = np.random.default_rng(0).laplace(size=(400, 2))
    assert isinstance(tl.VARMALiNGAM().bootstrap(X, 2), tl.VARMABootstrapResult)
