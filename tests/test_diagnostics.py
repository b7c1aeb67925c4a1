import numpy as np
import pytest
import torch
from scipy import stats

import torchlingam as tl
from tests.data import case, outside_the_model
from torchlingam import datasets
from torchlingam.analysis import diagnostics
from torchlingam.table.assumptions import silenced
from torchlingam.table.gate import checked_table


def diagnose(data, estimator=tl.DirectLiNGAM):
    return estimator().fit(data).diagnose(data)


def test_a_hidden_cause_is_named():
    result = diagnose(case("hidden-cause-residuals"))
    row = result.independence.iloc[0]
    assert (row["first"], row["second"], row.dependent) == ("a", "b", True)
    assert row.p_value < 1e-6
    assert "'a with b'. A hidden cause or a wrong model" in result.verdict


@outside_the_model
def test_gaussian_noise_leaves_the_direction_unidentified():
    result = diagnose(case("gaussian-noise"))
    np.testing.assert_allclose(result.normality.p_value, [0.98, 0.15], atol=0.01)
    assert "unidentified" in result.verdict
    assert not result.passed


@outside_the_model
def test_measurement_error_is_flagged():
    results = [diagnose(datasets.paradox(seed=seed).data) for seed in range(10)]
    assert sum("are dependent" in result.verdict for result in results) >= 6


@outside_the_model
def test_many_pairs_raise_few_false_alarms():
    """A test that keeps its level fails this on under one block of seeds in a thousand."""
    tables = (np.random.default_rng(seed).laplace(size=(500, 25)) for seed in range(60))
    alarms = [diagnose(table, tl.LayeredLiNGAM).independence.dependent.any() for table in tables]
    assert sum(alarms) <= stats.binom.isf(0.001, len(alarms), 0.05)


@pytest.mark.parametrize("noise", ["uniform", "exponential", "lognormal", "t3"])
def test_the_error_in_fitted_weights_raises_few_false_alarms(noise):
    samples = (datasets.random_graph(5, 1000, degree=2, noise=noise, seed=s) for s in range(40))
    with silenced():
        alarms = [diagnose(sample.data).independence.dependent.any() for sample in samples]
    assert np.mean(alarms) <= 0.15


def test_fit_indices_match_the_gaussian_likelihood():
    data = datasets.sample_6().data
    model = tl.DirectLiNGAM().fit(data)
    result = model.diagnose(data)
    assert result.passed
    residuals = model.residuals(data)
    likelihood = stats.norm.logpdf(residuals, scale=residuals.std(ddof=0)).sum()
    saturated = stats.multivariate_normal.logpdf(data, data.mean(), data.cov(ddof=0)).sum()
    assert result.fit.df == 8
    assert result.fit.chi2 == pytest.approx(2 * (saturated - likelihood), rel=1e-6)
    assert pytest.approx(13 * np.log(1000) - 2 * likelihood) == result.fit.BIC
    assert result.fit.CFI > 0.999


def test_missing_edges_show_in_the_fit():
    data = datasets.sample_6().data
    assert "edges may be missing" in tl.DirectLiNGAM(criterion=0.6).fit(data).diagnose(data).verdict


def test_a_nonlinear_model_gets_real_p_values():
    data = case("resit-total-effect")
    model = tl.RESIT().fit(data)
    assert (model.get_error_independence_p_values(data)[np.triu_indices(4, 1)] > 0.001).all()
    assert model.diagnose(data).passed


def test_a_marked_pair_is_not_held_against_the_model():
    result = diagnose(datasets.rcd_sample(2000).data, tl.RCD)
    assert len(result.independence) == 14
    assert result.fit is None
    assert "confounded were not tested: 'x2 with x4'" in result.verdict


@outside_the_model
def test_testing_no_pair_is_no_pass():
    rng = np.random.default_rng(0)
    data = rng.exponential(size=(1000, 1)) ** 2 + rng.exponential(size=(1000, 3))
    result = diagnose(data, tl.BottomUpParceLiNGAM)
    assert result.independence.empty
    assert not result.passed
    assert "No pair of residuals could be tested" in result.verdict


@outside_the_model
def test_pairs_allowed_to_be_dependent_are_no_fault():
    rng = np.random.default_rng(0)
    shared, *roots = rng.normal(size=(3, 2000))
    noise = np.vstack([shared + roots, rng.uniform(-1, 1, (2, 2000))])
    weights = np.array([[0, 0, 0, 0], [0, 0, 0, 0], [1, 1, 0, 0], [0, 0, 1, 0]])
    table = checked_table(np.linalg.solve(np.eye(4) - weights, noise).T, None)
    arguments = torch.from_numpy(noise), tl.CausalGraph(weights), table, 0.05
    untested = np.zeros((4, 4), bool)
    untested[0, 1] = untested[1, 0] = True

    strict, told = diagnostics.diagnose(*arguments), diagnostics.diagnose(*arguments, untested)
    assert "are dependent" in strict.verdict
    assert "edges may be missing" in strict.verdict
    assert "Gaussian" not in strict.verdict  # no edge joins the two Gaussian roots
    assert told.passed
    assert len(told.independence) == 5
    # Two correlated roots have the likelihood of two that an edge joins.
    joined = tl.CausalGraph(weights + np.tril(untested))
    np.testing.assert_allclose(
        told.fit, diagnostics.diagnose(arguments[0], joined, table, 0.05).fit
    )
