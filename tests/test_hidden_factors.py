"""Hidden factors, from the search to the saved file."""

import numpy as np
import pandas as pd
import pytest
import torch

import torchlingam as tl
from benchmarks.hidden import simulate, with_experiments
from tests.data import arrow_f1
from torchlingam.ops.contrasts import GAUSSIAN_ENTROPY, entropy
from torchlingam.regression.factor_analysis import Analysis, factor_analysis, sparser_rotations
from torchlingam.regression.unmixing import leaks, negentropy
from torchlingam.search import factor_search
from torchlingam.search.likelihood import ScoredGraph
from torchlingam.search.rivals import agreement, rivals_of

pytestmark = pytest.mark.filterwarnings("ignore::torchlingam.AssumptionWarning")


@pytest.fixture(scope="module")
def factors():
    truth = simulate(24, 3000, seed=1, factors=2)
    return truth, tl.AutoLiNGAM().fit(truth.data)


def test_factors_no_longer_fill_the_graph(factors):
    truth, model = factors
    assert model.hidden_factors_.shape == (24, 2)
    assert "hidden factor" in model.explanation_
    assert arrow_f1(model, truth) > 0.9
    plain = tl.AutoLiNGAM(hidden=False).fit(truth.data)
    assert plain.hidden_factors_.shape == (24, 0)
    assert arrow_f1(plain, truth) < 0.7


@pytest.mark.parametrize("seed", range(3))
def test_a_dense_graph_sets_off_no_search_for_factors(monkeypatch, seed):
    """Many of its edges have small partial correlations, as those that stand in for a factor do."""
    sample = tl.datasets.random_graph(40, 2000, degree=20, weights=(0.5, 1.5), seed=seed)
    monkeypatch.setattr(factor_search, "_strongest", lambda *_: pytest.fail("It searched."))
    assert tl.metrics.f1(tl.AutoLiNGAM().fit(sample.data).graph_, sample.graph) > 0.97


def test_hundreds_of_variables_seldom_get_a_spare_factor():
    tables = [simulate(310, 500, seed, factors=4).data for seed in range(5)]
    counts = [tl.AutoLiNGAM().fit(X).hidden_factors_.shape[1] for X in tables]
    assert counts.count(4) >= 4


@pytest.mark.parametrize("shape", [(120, 2000), (600, 1000)])
def test_factors_of_a_few_are_found_among_many_variables(shape):
    truth = simulate(*shape, seed=0, local=(8, 8))
    model = tl.AutoLiNGAM().fit(truth.data)
    assert model.hidden_factors_.shape[1] == 2
    assert 14 <= (np.abs(np.asarray(model.hidden_factors_)) > 0.15).sum() <= 16
    assert ((model.edge_probabilities_ > 0.9) & (truth.weights == 0)).sum() <= 1


def test_an_effect_allows_for_a_factor_that_chance_correlations_would_drown():
    rng = np.random.default_rng(0)
    X = rng.laplace(size=(600, 900))
    X[:, :8] += 1.2 * rng.normal(size=(600, 1))
    X[:, 1] += 0.5 * X[:, 0]
    found = tl.AutoLiNGAM().fit(X).effect(X, 0, 1)
    assert abs(found.estimate - 0.5) < 0.12 < np.polyfit(X[:, 0], X[:, 1], 1)[0] - 0.5


def test_a_cause_of_all_that_a_factor_moves_has_its_effects():
    rng = np.random.default_rng(0)
    X = rng.laplace(size=(3000, 60))
    X[:, :8] += 1.2 * rng.normal(size=(3000, 1))
    X[:, :8] += X[:, [8]] * np.linspace(-2, 2, 8)
    model = tl.AutoLiNGAM().fit(X)
    assert model.hidden_factors_.shape[1] == 1
    np.testing.assert_allclose(model.total_effects(X)[:8, 8], np.linspace(-2, 2, 8), atol=0.1)
    assert model.effect(X, 8, 0).estimate == pytest.approx(-2, abs=0.1)


def test_one_variable_with_many_parents_sets_off_no_search_for_factors(monkeypatch):
    X = np.random.default_rng(0).laplace(size=(3000, 61))
    X[:, 0] = X[:, 1:].sum(1) + 4 * X[:, 0]
    monkeypatch.setattr(factor_search, "_strongest", lambda *_: pytest.fail("It searched."))
    assert tl.AutoLiNGAM().fit(X).graph_.parents()[0].sum() == 60


def test_few_rows_seldom_get_a_factor_that_is_not_there():
    fits = [tl.AutoLiNGAM().fit(simulate(16, 15, seed).data) for seed in range(100, 120)]
    assert sum(model.hidden_factors_.shape[1] for model in fits) <= 2


@pytest.mark.parametrize("seed", [10, 11])
def test_a_column_that_is_almost_a_sum_hides_no_factor(seed):
    X = simulate(20, 2000, seed, factors=2).data
    almost = X[:, 1] + X[:, 2] + 1e-5 * np.random.default_rng(0).normal(size=2000)
    assert tl.AutoLiNGAM().fit(np.column_stack([X, almost])).hidden_factors_.shape[1] > 0


def test_factors_are_found_under_curves_and_in_chunks():
    truth = simulate(24, 1500, seed=0, factors=2, curved=True)
    model = tl.AutoLiNGAM().fit(truth.data)
    assert (model.mechanisms_, model.hidden_factors_.shape[1]) == ("flexible", 2)
    assert arrow_f1(model, truth) > 0.85
    truth = simulate(18, 4000, seed=1, factors=1)
    model = tl.AutoLiNGAM().fit(tl.Chunked(np.split(truth.data, 4)))
    assert arrow_f1(model, truth) > 0.9
    assert "loop" not in model.explanation_


def test_every_kind_of_effect_allows_for_factors(factors):
    truth, model = factors
    cells = np.argwhere((truth.weights != 0) & model.graph_.parents())
    true = np.array([truth.effect(j, i) for i, j in cells])
    found = [model.effect(truth.data, int(j), int(i)) for i, j in cells[:12]]
    assert sum(own.lower < value < own.upper for own, value in zip(found, true, strict=False)) >= 10
    for method in ("regression", "paths"):
        totals = model.total_effects(truth.data, method)[tuple(cells.T)]
        assert np.abs(totals - true).mean() < 0.06
    summary = model.summary(truth.data)
    weights = truth.weights[
        tuple(map(model.graph_.variables.positions, (summary.effect, summary.cause)))
    ]
    assert ((summary.lower < weights) & (weights < summary.upper)).mean() > 0.75
    assert model.diagnose(truth.data).equations.misfit.max() < 0.2  # a loading is up to 0.7


def test_samples_keep_what_factors_share(factors):
    truth, model = factors
    drawn = model.structural_model_.sample(20_000, generator=torch.Generator().manual_seed(0))
    gaps = np.corrcoef(drawn.detach().T) - np.corrcoef(truth.data.T)
    assert np.abs(gaps).max() < 0.05


def test_factors_are_saved_drawn_and_given_back(factors, tmp_path):
    truth, model = factors
    model.graph_.save(tmp_path / "graph.json")
    graph = tl.CausalGraph.load(tmp_path / "graph.json")
    np.testing.assert_array_equal(np.transpose(graph.data.factors), model.hidden_factors_)
    assert graph.to_networkx().nodes["hidden factor 2"]["observed"] == "no"
    assert '"hidden factor 1" ->' in graph.to_dot()
    texts = [text.get_text() for text in graph.neighbourhood("x0").plot().axes[0].texts]
    assert texts.count("hidden factor 1") == 1
    again = tl.AutoLiNGAM().fit(truth.data, graph=graph)
    np.testing.assert_allclose(again.adjacency_matrix_, model.adjacency_matrix_, atol=0.05)
    pairs = graph.edges()[["cause", "effect"]].to_numpy()
    assert tl.AutoLiNGAM().fit(truth.data, graph=pairs).hidden_factors_.shape[1] == 0


def test_a_series_allows_for_a_factor():
    rng, size = np.random.default_rng(0), 12
    past = 0.4 * np.eye(size, k=-1) + 0.2 * np.eye(size)
    X = rng.laplace(size=(3000, size)) + np.outer(rng.laplace(size=3000), rng.uniform(0.6, 1, size))
    for step in range(1, len(X)):
        X[step] += past @ X[step - 1]
    model = tl.VARLiNGAM().fit(X)
    assert model.hidden_factors_.shape == (size, 1)
    np.testing.assert_allclose(model.adjacency_matrices_, [0 * past, past], atol=0.06)
    assert np.count_nonzero(tl.VARLiNGAM(hidden=False).fit(X).adjacency_matrices_[0]) > size
    assert model.effect(X, 0, 1, 1).estimate == pytest.approx(0.4, abs=0.06)
    assert model.effect(X, 0, 1, 1, values=(0, 1)).estimate == pytest.approx(0.4, abs=0.06)
    assert model.effect(X, 0, 1).if_forward[0] < 0.03
    assert model.structural_model_.sample(3).shape == (3, 2 * size)


@pytest.mark.parametrize("tiers", [False, True])
def test_a_hidden_mediator_does_not_hide_a_treatments_effect(tiers):
    rng = np.random.default_rng(0)
    treated = rng.integers(2, size=2000)
    health = 1.5 * treated + rng.laplace(size=2000)
    X = pd.DataFrame(health[:, None] + rng.laplace(size=(2000, 14))).add_prefix("sign ")
    known = tl.PriorKnowledge(tiers=[["treated"], list(X)]) if tiers else None
    X["treated"] = treated
    found = tl.AutoLiNGAM(prior_knowledge=known).fit(X).effect(X, "treated", "sign 0")
    assert found.lower < 1.5 < found.upper
    assert found.lower > 1 or not tiers


@pytest.mark.parametrize(
    "hidden", [{"factors": 3, "seed": 3}, {"batches": 4, "seed": 2}, {"faint": 2, "seed": 0}]
)
def test_many_rows_bring_no_false_edges_beside_factors(hidden):
    truth = simulate(rows=20_000, **hidden)
    assert arrow_f1(tl.AutoLiNGAM().fit(truth.data), truth) > 0.98


def test_row_order_changes_nothing_beside_a_factor_and_a_category():
    """The rows are so many that doubtful edges are read on a second, larger sample."""
    rng, rows = np.random.default_rng(2), 24_000
    weights = tl.datasets.random_graph(12, 10, weights=(0.4, 0.9), seed=2).adjacency_matrix
    noise = rng.gamma(2, 0.7, (rows, 12)) + rng.normal(size=(rows, 1)) * rng.uniform(0.5, 1, 12)
    X = pd.DataFrame(noise @ np.linalg.inv(np.eye(12) - weights).T)
    X["high"] = X[0] - X[0].mean() + rng.logistic(size=rows) > 0
    first, second = (
        tl.AutoLiNGAM(mechanisms="linear").fit(own.reset_index(drop=True)).edge_probabilities_
        for own in (X, X.sample(frac=1, random_state=1))
    )
    np.testing.assert_allclose(first, second, atol=1e-3)


def test_a_factor_has_one_sign_whatever_the_start():
    """The noise of its draws is fixed, so the other sign would give other draws."""
    loadings = np.linspace(0.3, 1, 8)[:, None]
    covariance = loadings @ loadings.T + np.eye(8)
    first = factor_analysis(covariance, 1000, 1)
    turned = first._replace(directions=-first.directions)
    for found in (
        first,
        factor_analysis(covariance[::-1, ::-1], 1000, 1),
        factor_analysis(covariance, 1000, 1, turned),
    ):
        np.testing.assert_allclose(np.sort(found.loadings, 0), loadings, atol=0.02)


def test_a_variable_that_stands_in_for_a_factor_is_rotated_back():
    loadings, true = np.linspace(0.5, 1, 8)[:, None], np.eye(8) - 0.6 * np.eye(8, k=-1)
    hub = true - 0.4 * np.outer(loadings[:, 0] * (np.arange(8) > 0), true[0])
    analysis = Analysis(loadings, np.ones(8), loadings)
    best = next(sparser_rotations(hub, np.arange(8), analysis, penalty=0.002))
    np.testing.assert_allclose(best, true, atol=1e-9)


def test_skewed_noise_beside_a_factor_is_seldom_taken_for_curves():
    scores, linear = [], []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        weights = tl.datasets.random_graph(12, 10, weights=(0.4, 0.9), seed=seed).adjacency_matrix
        noise = rng.gamma(2, 0.7, (12_000, 12))
        noise += rng.normal(size=(12_000, 1)) * rng.uniform(0.5, 1, 12)
        model = tl.AutoLiNGAM().fit(noise @ np.linalg.inv(np.eye(12) - weights).T)
        scores.append(tl.metrics.f1(model.graph_, weights))
        linear.append(model.mechanisms_ == "linear")
    assert sum(linear) >= 3
    assert np.mean(scores) > 0.85


@pytest.mark.parametrize("seed", range(3))
def test_a_size_that_multiplies_each_row_is_a_factor_on_the_log_scale(seed):
    truth = tl.datasets.random_graph(14, 5000, weights=(0.3, 0.8), seed=seed)
    own, size = truth.data / truth.data.std(), np.random.default_rng(seed).normal(size=(5000, 1))
    model = tl.AutoLiNGAM().fit(np.exp((own + size) / 2))
    assert model.hidden_factors_.shape[1] == 1
    assert tl.metrics.f1(model.graph_, truth.graph) > 0.9


def test_edges_that_stand_in_for_a_missed_factor_are_seldom_sure():
    chances, true = [], []
    for truth in (simulate(8, 1000, seed=seed, factors=2) for seed in range(10)):
        edges = (model := tl.AutoLiNGAM().fit(truth.data)).graph_.parents()
        chances += [*model.edge_probabilities_[edges]]
        true += [*(truth.weights[edges] != 0)]
    chances, true = np.array(chances), np.array(true)
    assert true.mean() < 0.85
    assert abs(chances.mean() - true.mean()) < 0.1
    assert (chances[~true] > 0.9).mean() < 0.15


def test_two_factors_are_found_among_few_variables():
    tables = [simulate(14, 2000, seed=seed, factors=2) for seed in range(6)]
    assert np.mean([arrow_f1(tl.AutoLiNGAM().fit(own.data), own) for own in tables]) > 0.92


@pytest.fixture(scope="module")
def beside_a_factor():
    """The true residuals, which are noises and a factor."""
    loadings, rng = np.linspace(0.4, 0.8, 8)[:, None], np.random.default_rng(0)
    noise = rng.gamma(4, 0.5, (8, 50_000)) + loadings * rng.laplace(size=50_000) / 2**0.5
    return torch.from_numpy(noise - noise.mean(1, keepdims=True))


def analysis_of(residuals):
    return factor_analysis(residuals.cov().numpy(), np.inf, 1)


def test_a_leak_between_residuals_is_measured_beside_a_factor(beside_a_factor):
    leaked = np.zeros((8, 8))
    leaked[5, 2], leaked[1, 6] = 0.25, -0.2
    residuals = beside_a_factor + torch.from_numpy(leaked) @ beside_a_factor
    found = leaks(residuals, analysis_of(residuals), np.ones(8, bool))
    np.testing.assert_allclose(found, leaked, atol=0.08)
    assert not leaks(residuals, analysis_of(residuals), np.arange(8) != 2)[:, 2].any()


def test_true_residuals_have_the_most_shape_and_a_copy_adds_none(beside_a_factor):
    every, mixed = np.ones(8, bool), beside_a_factor + 0.2 * beside_a_factor.roll(1, 0)
    true, wrong = (negentropy(own, analysis_of(own), every) for own in (beside_a_factor, mixed))
    assert true > 1.05 * wrong
    alone = beside_a_factor[:1]
    expected = GAUSSIAN_ENTROPY - entropy(alone / alone.std()).item()
    assert negentropy(alone.repeat(8, 1), None, every) == pytest.approx(expected, rel=0.01)


def test_rivals_count_once_each_by_how_much_more_they_cost():
    def graph(*edges):
        parent, child = np.transpose(edges)
        return ScoredGraph(np.arange(3), child, parent, *[np.zeros(len(edges))] * 4)

    kept, turned, short = graph((0, 1), (1, 2)), graph((1, 0), (1, 2)), graph((0, 1))
    endings = [(short, 30), (kept, 10), (turned, 5), (short, 10 + 2 * np.log(2))]
    joined, against = agreement(kept, rivals_of((kept, 10), endings, 2))
    np.testing.assert_allclose(joined, [1, 2 / 2.5])
    np.testing.assert_allclose(against, [1 / 2.5, 0])


def test_a_second_faint_factor_is_found():
    truth = simulate(30, 20_000, seed=1, faint=2)
    assert arrow_f1(tl.AutoLiNGAM().fit(truth.data), truth) > 0.95


def test_factors_beat_a_tangle_of_curves_that_follows_their_shape():
    tables = [simulate(20, 3000, seed=seed, curved=True, factors=2) for seed in (504, 505, 506)]
    models = [tl.AutoLiNGAM().fit(own.data) for own in tables]
    assert all(model.hidden_factors_.size for model in models)
    assert np.mean([*map(arrow_f1, models, tables)]) > 0.85


def test_a_spare_factor_that_soaks_up_curves_does_not_make_them_lines():
    truth = simulate(20, 2000, seed=104, curved=True, factors=2)
    assert tl.AutoLiNGAM().fit(truth.data).mechanisms_ == "flexible"


DESIGNS = {
    "a few": [[], [1], [2], [3], [4]],
    "every variable": [[], *([v] for v in range(12))],
    "overlapping": [[], [0, 1], [1, 2], [3]],
    "no control": [[0], [1], [2]],
}


@pytest.mark.parametrize("targets", DESIGNS.values(), ids=DESIGNS)
def test_a_factor_is_found_beside_experiments_that_cut_it_off(targets):
    X, options, weights = with_experiments(targets, seed=1)
    model = tl.AutoLiNGAM().fit(X, **options)
    assert model.hidden_factors_.shape[1] == 1
    assert tl.metrics.f1(model.graph_, weights) > 0.95
    np.testing.assert_allclose(model.adjacency_matrix_, weights, atol=0.1)


def test_a_variable_that_is_always_set_is_refused():
    X, options, _ = with_experiments([[0], [0, 1]], seed=1)
    with pytest.raises(tl.DataError, match="'x0' in every group"):
        tl.AutoLiNGAM().fit(X, **options)
    X, options, _ = with_experiments([[], [0], [0, 1]], seed=1)
    with pytest.raises(tl.DataError, match="every row that has any weight"):
        tl.AutoLiNGAM().fit(X, sample_weight=options["groups"], **options)


@pytest.mark.parametrize("seed", range(2))
def test_a_strong_factor_of_five_variables_is_not_taken_for_loops(seed):
    sample = tl.datasets.hard_sample(rows=2000, seed=seed)
    model = tl.AutoLiNGAM().fit(sample.data)
    assert model.hidden_factors_.shape[1] == 1
    # The factor is so close to a sum of the roots that it can take the edges of x6, which has four.
    others = np.arange(9) != 6
    np.testing.assert_array_equal(model.graph_.parents()[others], sample.graph.parents()[others])


def test_a_factor_is_found_beside_curves_and_groups():
    truth, rng = simulate(14, 3000, seed=1, factors=1, curved=True), np.random.default_rng(1)
    groups = rng.integers(3, size=3000)
    model = tl.AutoLiNGAM().fit(truth.data + rng.normal(size=(3, 14))[groups], groups=groups)
    assert arrow_f1(model, truth) > 0.9


def test_a_dozen_factors_leave_no_false_edges():
    truth = simulate(100, 1000, 0, factors=12)
    model = tl.AutoLiNGAM().fit(truth.data)
    assert model.hidden_factors_.shape[1] == 12
    assert tl.metrics.f1(model.graph_.parents(), truth.weights != 0) > 0.95


def test_an_analysis_can_outgrow_the_one_that_it_starts_from():
    loadings = np.random.default_rng(0).normal(size=(40, 9))
    covariance = loadings @ loadings.T + np.eye(40)
    analysis = factor_analysis(covariance, 5000, 1)
    for _ in range(5):
        analysis = factor_analysis(covariance, 5000, 9, analysis)
    np.testing.assert_allclose(analysis.noise, 1, atol=0.01)
