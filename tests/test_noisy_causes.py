"""Causes that are measured with error, whose neighbours would all become parents."""

import numpy as np
import pandas as pd
import pytest

import torchlingam as tl
from benchmarks import hidden, simulations
from torchlingam import datasets, metrics


def measured(seed, variables=24, rows=20_000, size=0.25):
    sample = datasets.random_graph(variables, rows, weights=(0.5, 1.0), seed=seed)
    errors = np.random.default_rng([seed, 1]).normal(size=(rows, variables))
    return sample.data + size * sample.data.std().to_numpy() * errors, sample


@pytest.fixture(scope="module", params=range(2))
def fitted(request):
    X, sample = measured(request.param)
    return X, sample, tl.AutoLiNGAM().fit(X)


def test_the_graph_is_that_of_the_true_values(fitted):
    _, sample, model = fitted
    assert metrics.f1(model.graph_, sample.graph) > 0.85
    assert model.hidden_factors_.size == 0
    assert "errors of measurement" in model.explanation_


def test_the_sure_edges_are_true(fitted):
    _, sample, model = fitted
    sure = sample.graph.parents()[model.edge_probabilities_ > 0.9]
    assert len(sure) > 12
    assert sure.mean() > 0.9


def test_a_pair_with_no_edge_is_under_even_odds(fitted):
    chances, edges = fitted[2].edge_probabilities_, fitted[2].graph_.parents()
    np.testing.assert_array_equal(chances + chances.T >= 0.5, edges | edges.T)


def test_the_equations_still_give_the_measured_correlations(fitted):
    X, _, model = fitted
    drawn = pd.DataFrame(np.asarray(model.structural_model_.sample(20_000).detach()))
    np.testing.assert_allclose(drawn.corr(), X.corr(), atol=0.06)


def test_given_edges_stay():
    X, sample = measured(0, rows=5000)
    full = np.tril(np.ones((24, 24), bool), -1)
    order = np.array(X.columns)[tl.AutoLiNGAM().fit(sample.data).causal_order_]
    given = [(order[cause], order[effect]) for effect, cause in np.argwhere(full)]
    assert tl.AutoLiNGAM().fit(X, graph=given).graph_.parents().sum() == full.sum()


@pytest.mark.parametrize("seed", range(4))
def test_weak_edges_of_one_sign_are_not_taken_for_errors(seed):
    """Each triangle of them could be, were it alone."""
    rng = np.random.default_rng(seed)
    weights = np.tril(rng.random((20, 20)) < 0.3, -1) * rng.uniform(0.1, 0.4, (20, 20))
    X = rng.laplace(size=(10_000, 20)) @ np.linalg.inv(np.eye(20) - weights).T
    np.testing.assert_array_equal(tl.AutoLiNGAM().fit(X).graph_.parents(), weights != 0)


@pytest.mark.parametrize("seed", range(3))
def test_the_many_edges_of_cliques_are_not_taken_for_errors(seed):
    X, weights = simulations.regular_graph("cliques", 400, 2000, seed, "Laplace")
    model = tl.AutoLiNGAM(hidden=False).fit(X)
    assert "errors of measurement" not in model.explanation_
    assert metrics.f1(model.graph_, weights) > 0.98


@pytest.mark.parametrize("seed", range(3))
def test_near_copies_keep_their_own_effects(seed):
    sample = datasets.hard_sample(rows=2000, seed=seed)
    found = tl.AutoLiNGAM(hidden=False, loops=False).fit(sample.data).graph_.parents()
    assert found[sample.graph.parents()].all()


def test_a_true_factor_is_still_found_beside_errors():
    truth = hidden.simulate(20, 5000, 0, factors=1)
    assert tl.AutoLiNGAM().fit(hidden.with_errors(truth, 0.2, 0)).hidden_factors_.shape[1] == 1
