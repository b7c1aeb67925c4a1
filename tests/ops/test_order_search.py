import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats

from tests import formulas
from tests.data import standardised
from torchlingam import datasets
from torchlingam.constraints import Constraints
from torchlingam.likelihoods.sample import Sample
from torchlingam.regression.curves import marginals
from torchlingam.search import families
from torchlingam.search.families import feature_family, line_family
from torchlingam.search.likelihood import Search, edge_cost


def search_of(table, with_factor=True):
    columns, factor = (part[0] for part in standardised(table))
    variables, rows = columns.shape
    family = line_family(
        Sample(columns, rows), factor @ factor.T, factor if with_factor else None, rows
    )
    return Search(family, Constraints.none(variables))


def node_score(table, child, parents):
    X = stats.zscore(np.asarray(table))
    residual = X[:, child] - X[:, parents] @ np.linalg.lstsq(X[:, parents], X[:, child])[0]
    entropy = formulas.entropy(stats.zscore(residual)) + np.log(residual.std())
    return len(X) * entropy + edge_cost(*X.shape) * len(parents)


@pytest.mark.parametrize("with_factor", [True, False])
def test_scores_are_the_penalised_likelihood(instruction_set, with_factor):
    table = datasets.random_graph(12, 500).data
    found = search_of(table, with_factor).best()
    expected = [node_score(table, v, np.flatnonzero(row)) for v, row in enumerate(found.parents())]
    np.testing.assert_allclose(found.scores, expected, atol=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_it_finds_the_true_graph_from_the_reverse_of_its_order(seed):
    sample = datasets.random_graph(10, 2000, seed=seed)
    truth, search = np.asarray(sample.adjacency_matrix) != 0, search_of(sample.data)
    backwards = search.best().order[::-1]
    assert (search.best(backwards, restarts=5).parents() == truth).all()


def test_a_margin_is_the_reversed_graphs_loss_less_what_shapes_gain_by_chance():
    a, noise = np.random.default_rng(0).laplace(size=(2, 400))
    table = np.c_[a, a + noise]
    scores = [
        node_score(table, i, []) + node_score(table, j, [i])
        for i, j in itertools.permutations(range(2))
    ]
    residual = table[:, 1] - np.polyval(np.polyfit(*table.T, 1), a)
    entropies = [formulas.entropy(stats.zscore(own)) for own in (a, residual)]
    gain = 400 * (stats.norm.entropy() - np.mean(entropies))
    expected = (scores[1] - scores[0]) * (1 - 1.5 / gain)
    assert search_of(table).best().margin == pytest.approx([expected], abs=0.01)


def test_every_edge_of_a_gaussian_chain_can_be_turned_but_none_of_a_collider():
    noise = np.random.default_rng(0).normal(size=(5000, 5))
    assert (search_of(noise.cumsum(1)).best().margin < 5).all()
    noise[:, 2] += noise[:, 0] + noise[:, 1]
    noise[:, 3] += noise[:, 2]
    assert (search_of(noise).best().margin > 5).tolist() == [True] * 3


def test_a_residual_far_below_the_grams_digits_is_still_scored():
    noise = np.random.default_rng(0).uniform(size=(1000, 4))
    table = (noise * [1, 1, 1e-10, 1e-10]).cumsum(1)
    found = search_of(table).at(np.arange(4))
    assert list(zip(found.parent, found.child, strict=True)) == [(0, 1), (1, 2), (2, 3)]
    assert found.scores[3] == pytest.approx(node_score(table, 3, [2]), abs=0.5)


def test_strength_is_the_partial_correlation():
    table = datasets.sample_6().data.to_numpy()
    precision = np.linalg.inv(np.cov(table[:, [0, 2, 1]].T))
    expected = np.abs(precision[2, :2]) / np.sqrt(precision[2, 2] * precision.diagonal()[:2])
    np.testing.assert_allclose(search_of(table).strengths([[], [0, 4], [], [], [], []]), expected)


@pytest.mark.parametrize("flexible", [False, True])
def test_the_thread_count_changes_nothing(set_threads, flexible):
    table = datasets.random_additive(12, 300).data
    search, found = search_of(table), []
    if flexible:
        sample = Sample(search.family.data.features, len(table))
        known = dict(enumerate(marginals(sample.columns)))
        warps = {v: marginal.knots for v, marginal in known.items()}
        search = Search(feature_family(sample, known, warps, 0.7), search.constraints)
    for threads in (1, 4):
        set_threads(threads)
        best = search.best(restarts=2)
        found.append(torch.from_numpy(np.r_[best.order, best.parent, best.margin]))
    assert torch.equal(*found)


def test_a_bad_order_is_refused():
    with pytest.raises(ValueError, match="each variable once"):
        search_of(datasets.sample_6().data).best(np.zeros(6, int))


@pytest.mark.parametrize("weights", [(0.2, 0.6), (0.5, 2.0), (2.0, 5.0)])
def test_a_scan_in_float32_finds_the_same_graph(instruction_set, monkeypatch, weights):
    table = datasets.random_graph(45, 1000, weights=weights).data
    exact = search_of(table).best()
    monkeypatch.setattr(families, "_LEAST_FLOAT_LINES", 0)
    found = (search := search_of(table)).best()
    assert search.family.float_gram is not None
    np.testing.assert_array_equal(found.parents(), exact.parents())
    np.testing.assert_allclose(found.margin, exact.margin, rtol=1e-6)


def test_scores_that_came_from_a_search_with_other_floors_are_its_own():
    table = datasets.random_graph(12, 500).data
    (earlier := search_of(table)).best()
    after, fresh = (
        replace(s, floors=np.full(12, 0.02)).best() for s in (earlier, search_of(table))
    )
    np.testing.assert_array_equal(after.parents(), fresh.parents())
    np.testing.assert_allclose(after.scores, fresh.scores)


def test_what_a_search_keeps_changes_no_later_result():
    table = datasets.random_graph(12, 500).data
    used, backwards = search_of(table), np.arange(12)[::-1]
    used.best(restarts=3)
    first, second = used.best(backwards), search_of(table).best(backwards)
    np.testing.assert_array_equal(first.parents(), second.parents())
    np.testing.assert_array_equal(first.margin, second.margin)


@pytest.mark.parametrize("seed", range(3))
def test_the_bound_on_a_blocks_gain_hides_no_parent(seed):
    columns = standardised(datasets.random_additive(20, 400, seed=seed).data)[0][0]
    own = dict(enumerate(marginals(columns)))
    family = feature_family(Sample(columns, 400), own, {v: own[v].knots for v in own}, 1.0)
    blocks = [
        family.grams[0, first : first + width, first : first + width]
        for first, width in zip(*family.data.layout()[1:3], strict=True)
    ]
    least = np.array([np.linalg.eigvalsh(block)[0] for block in blocks])
    assert (family.least_variances[0] <= least + 1e-12).all()
    assert np.median(family.least_variances) > 0.5
    bounded = Search(family, Constraints.none(20)).best()
    vars(family)["least_variances"] = np.zeros((1, 20))
    assert Search(family, Constraints.none(20)).best().terms() == bounded.terms()


def test_a_parent_is_found_however_late_it_starts_in_the_order():
    """Strong causes hide its correlation with the child, so no edge is there to turn."""
    table = np.random.default_rng(0).laplace(size=(2000, 70))
    table[:, 69] += table[:, 68]
    table[:, 2] += 300 * table[:, :2].sum(1) + table[:, 69]
    found = search_of(table).best(np.arange(70))
    assert np.flatnonzero(found.parents()[2]).tolist() == [0, 1, 69]
