import pickle

import numpy as np
import pandas as pd
import pytest

import torchlingam as tl
from tests.data import case, edge_set, edge_weights, outside_the_model, shared
from torchlingam import datasets, metrics
from torchlingam.utils import make_dot, make_prior_knowledge, print_causal_directions, print_dagc

SAMPLE = datasets.sample_6()
RESULT = tl.DirectLiNGAM().bootstrap(SAMPLE.data, 100)


def test_is_seeded_and_leaves_the_model_alone():
    data = case("seeded-bootstrap")
    model = tl.DirectLiNGAM(random_state=0).fit(data)
    first, again = (model.bootstrap(rows, 20).adjacency_matrices_ for rows in (data, data[::-1]))
    np.testing.assert_allclose(first, again, rtol=1e-10)
    assert not np.allclose(first, model.bootstrap(data, 20, random_state=1).adjacency_matrices_)
    assert edge_weights(model) == pytest.approx({("a", "b"): 1.5018, ("b", "c"): -0.8554}, abs=1e-4)


def test_the_number_of_workers_changes_nothing():
    data = datasets.sample_6(5000).data
    one, two = (tl.DirectLiNGAM().bootstrap(data, 40, n_jobs=jobs) for jobs in (1, 2))
    np.testing.assert_allclose(one.adjacency_matrices_, two.adjacency_matrices_, rtol=1e-11)


@outside_the_model
@pytest.mark.parametrize("knowledge", [None, tl.PriorKnowledge(forbidden_paths=[("x0", "x1")])])
def test_a_batch_equals_a_fit_on_each_resample(knowledge):
    model = tl.DirectLiNGAM(prior_knowledge=knowledge)
    result = model.bootstrap(SAMPLE.data[:150], 10)
    for rows, matrix in zip(result.resampled_indices_, result.adjacency_matrices_, strict=True):
        assert len(set(rows)) < len(rows) == 150
        np.testing.assert_allclose(model.fit(SAMPLE.data.iloc[rows]).adjacency_matrix_, matrix)


def test_intervals_and_consensus_cover_the_truth():
    edges = RESULT.edges().merge(SAMPLE.graph.edges())
    assert (edges.probability > 0.95).sum() == 7
    assert edges.weight.between(edges.lower, edges.upper).sum() >= 6
    assert metrics.f1(pickle.loads(pickle.dumps(RESULT)).consensus(), SAMPLE.graph) == 1


@outside_the_model
def test_the_consensus_has_no_cycle():
    data = datasets.sample_6(noise="gaussian").data
    matrix = tl.DirectLiNGAM().bootstrap(data, 50).consensus(0.01).adjacency_matrix != 0
    assert matrix.sum() > 7
    assert not np.linalg.matrix_power(matrix, 6).any()


def test_order_stability():
    ranks, precedence, score = RESULT.order_stability()
    assert ranks.loc["x3"].tolist() == pytest.approx([1, 0, 1, 1], abs=0.2)
    assert precedence.loc["x0", "x1"] == 1
    shares = precedence.to_numpy()[np.triu_indices(6, 1)]
    assert score == pytest.approx(np.abs(2 * shares - 1).mean())


def test_a_weak_effects_median_counts_the_resamples_without_it():
    result = tl.DirectLiNGAM().bootstrap(case("weak-total-effect-median"), 100)
    effects = pd.DataFrame(result.get_total_causal_effects()).iloc[0]
    assert 0 < effects.probability < 0.5
    assert effects.effect == effects.lower == 0
    assert effects.effect_if_present > 0.1


def test_independence_tests_get_no_repeated_rows():
    result = tl.RESIT().bootstrap(case("resit-bootstrap-false-edges"), 30)
    assert all(len(set(rows)) == len(rows) == 100 for rows in result.resampled_indices_)
    assert result.adjacency_matrices_.any((1, 2)).mean() < 0.3
    with pytest.raises(ValueError, match="no total effect"):
        result.get_total_causal_effects()


def test_confounded_and_undirected_pairs_keep_their_kind():
    hidden = tl.RCD().bootstrap(datasets.rcd_sample(2000).data, 5).consensus()
    assert edge_set(hidden, "confounded") == {("x2", "x4")}
    result = tl.PC().bootstrap(case("seeded-bootstrap"), 5)
    assert edge_set(result.consensus(), "undirected") == {("a", "b"), ("b", "c")}
    with pytest.raises(ValueError, match="no causal order"):
        result.order_stability()


def test_failed_resamples_are_counted_and_reported():
    data = SAMPLE.data[:200].assign(rare=np.eye(200)[0])
    with pytest.warns(tl.AssumptionWarning) as caught:
        result = tl.DirectLiNGAM().bootstrap(data, 50)
    assert f"{result.n_failed} of 50 resamples failed" in str(caught[-1].message)
    assert 5 < result.n_failed == 50 - result.n_sampling < 30
    assert "'rare' is constant" in result.failures[0]
    assert all(0 in rows for rows in result.resampled_indices_)


@outside_the_model
def test_the_paradox_is_stable_wrong_and_flagged():
    data, _ = shared("reference/paradox")
    model = tl.DirectLiNGAM().fit(data)
    assert model.bootstrap(data, 100).get_probabilities()[0, 1] > 0.9
    assert "are dependent" in model.diagnose(data).verdict


def test_the_calls_of_lingams_tutorials(capsys):
    X = SAMPLE.data
    knowledge = make_prior_knowledge(n_variables=6, sink_variables=[1, 4], paths=[[3, 0]])
    model = tl.DirectLiNGAM(prior_knowledge=knowledge, apply_prior_knowledge_softly=True).fit(X)
    assert "x3 -> x2 [label=5.98]" in make_dot(model.adjacency_matrix_).source
    assert "a -> b" in make_dot([[0, 0], [1, 0]], labels=["a", "b"]).source
    p_values = model.get_error_independence_p_values(X)
    assert (p_values == p_values.T).all()
    assert p_values.diagonal().max() == 0 < p_values[0, 1] < 1

    counts = RESULT.get_causal_direction_counts(8, 0.01, split_by_causal_effect_sign=True)
    print_causal_directions(counts, 100)
    dags = RESULT.get_directed_acyclic_graph_counts(n_dags=3, min_causal_effect=0.01)
    print_dagc(dags, 100, labels=list("abcdef"))
    printed = capsys.readouterr().out
    assert "x4 <--- x2 (b<0) (100.0%)" in printed
    assert f"DAG[0]: {dags['count'][0]}.0%\n\ta <--- d" in printed

    assert RESULT.get_probabilities(min_causal_effect=5).round().sum() == 2
    effects = pd.DataFrame(RESULT.get_total_causal_effects(min_causal_effect=0.01))
    assert effects.set_index(["from", "to"]).effect[3, 1] == pytest.approx(21, abs=0.3)
    paths = pd.DataFrame(RESULT.get_paths(3, 1))
    assert paths.path[:2].tolist() == [[3, 0, 1], [3, 2, 1]]
    np.testing.assert_allclose(paths.effect[:2], [9, 12], rtol=0.03)


@outside_the_model
@pytest.mark.parametrize("estimator", [tl.AutoLiNGAM, tl.HighDimDirectLiNGAM, tl.GES, tl.PC])
def test_a_faint_edge_is_found_as_often_as_its_full_table_warrants(estimator):
    """At four standard errors the whole table shows it clearly, and half of it does not."""
    cause, noise = np.random.default_rng(0).exponential(size=(2, 1000))
    noise -= np.polyval(np.polyfit(cause, noise, 1), cause)
    effect = noise / noise.std() + 4.2 / np.sqrt(1000) * cause / cause.std()
    result = estimator().bootstrap(np.c_[cause, effect], 100)
    assert result.resampled_indices_.shape == (100, 1000)
    assert result.edges().probability.sum() > 0.8
