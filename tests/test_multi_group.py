"""The estimators for a list of tables, against the graphs that made the tables."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn.base import clone

import torchlingam as tl
from benchmarks.groups_and_gaps import edge_f1, grouped
from tests import formulas
from tests.data import edge_set, outside_the_model, standardised
from torchlingam import datasets
from torchlingam.constraints import Constraints
from torchlingam.independence.fisher import fisher
from torchlingam.search.published.group_order import group_order
from torchlingam.search.published.group_rows import GroupRows
from torchlingam.search.published.group_search import group_search

ESTIMATORS = [tl.MultiGroupDirectLiNGAM, tl.MultiGroupRCD, tl.MultiGroupRESIT, tl.MultiGroupCAMUV]
every = pytest.mark.parametrize("estimator", ESTIMATORS)
linear = pytest.mark.parametrize("estimator", ESTIMATORS[:2])
WEIGHTS = [(0.9, -0.7), (-0.9, 0.7)]


def chains(weights=WEIGHTS, rows=400, noise="uniform", seed=0):
    """a -> b -> c, with means that rise together from group to group."""
    rng, tables = np.random.default_rng(seed), []
    for group, (first, second) in enumerate(weights):
        a, b, c = getattr(rng, noise)(size=(3, rows + 10 * group))
        b += first * a
        tables.append(pd.DataFrame({"a": a, "b": b, "c": c + second * b}) + 5 * group)
    return tables


@every
def test_finds_a_graph_whose_signs_differ_between_groups(estimator):
    graph = estimator().fit(chains(rows=800)).graph_
    assert edge_set(graph) | edge_set(graph, "undecided") == {("a", "b"), ("b", "c")}
    assert ("b", "c") in edge_set(graph)
    assert len(graph.edges()) == 2
    assert graph.edges().strength.between(0.5, 0.8).all()


@linear
def test_each_group_gets_its_own_least_squares_weights_and_effects(estimator):
    tables = chains()
    model = estimator().fit(tables)
    for table, matrix in zip(tables, model.adjacency_matrices_, strict=True):
        slopes = [stats.linregress(table[x], table[y]).slope for x, y in ("ab", "bc")]
        np.testing.assert_allclose(matrix, np.diag(slopes, -1), rtol=1e-9)
    slopes = [stats.linregress(table.a, table.c).slope for table in tables]
    assert model.estimate_total_effect(tables, "a", "c") == pytest.approx(slopes)
    products = [matrix[1, 0] * matrix[2, 1] for matrix in model.adjacency_matrices_]
    assert model.estimate_total_effect2(0, 2) == pytest.approx(products)
    p_values = model.get_error_independence_p_values(tables)
    assert p_values.shape == (2, 3, 3)
    assert p_values[:, [1, 2, 2], [0, 0, 1]].min() > 1e-3
    with pytest.raises(tl.DataError, match="fitted on 2"):
        model.estimate_total_effect(tables * 2, "a", "c")


@pytest.mark.parametrize("sizes", [[40] * 20, [1000, 30, 25, 30], [300] * 3], ids=len)
def test_small_groups_pool_their_evidence(sizes):
    samples = (grouped(10, sizes, seed, signs_differ=True) for seed in range(100, 106))
    fit = tl.MultiGroupDirectLiNGAM().fit
    assert np.mean([edge_f1(fit(X).adjacency_matrices_[0], truth) for X, truth in samples]) > 0.97


def test_the_order_sums_the_ratios_before_squaring():
    tables = grouped(6, [300, 200, 40, 30], seed=3, noise="gaussian")[0]
    columns, factors = (
        [own[0] for own in part] for part in zip(*map(standardised, tables), strict=True)
    )

    def residual(x, y):
        return (left := x - (x @ y) / (y @ y) * y) / left.std()

    def ratio(x, y):
        forward = formulas.entropy(x) + formulas.entropy(residual(y, x))
        return len(x) * (formulas.entropy(y) + formulas.entropy(residual(x, y)) - forward)

    groups, expected = [dict(enumerate(own.numpy())) for own in columns], []
    while left := list(groups[0]):
        losses = [
            sum(min(0, sum(ratio(g[i], g[j]) for g in groups)) ** 2 for j in left if j != i)
            for i in left
        ]
        expected.append(root := left[np.argmin(losses)])
        groups = [{k: residual(v, g[root]) for k, v in g.items() if k != root} for g in groups]
    assert group_order(GroupRows(columns, factors), None, lambda: None).tolist() == expected


def test_the_search_scores_each_groups_own_least_squares():
    tables = [stats.zscore(own.to_numpy()) for own in chains()]
    columns, factors = (
        [own[0] for own in part] for part in zip(*map(standardised, tables), strict=True)
    )
    found = group_search(GroupRows(columns, factors), Constraints.none(3)).at(np.arange(3))
    assert np.argwhere(found.parents()).tolist() == [[1, 0], [2, 1]]
    left = [X[:, 2] - X[:, 1] * (X[:, 1] @ X[:, 2]) / len(X) for X in tables]
    pooled = np.concatenate([own / own.std() for own in left])
    expected = sum(len(own) * np.log(own.std()) + np.log(len(own)) / 2 for own in left)
    expected += len(pooled) * formulas.entropy(pooled) + np.log(3)
    assert found.scores[2] == pytest.approx(expected, abs=0.01)


@outside_the_model
@every
@pytest.mark.parametrize("groups", [2, 8])
def test_a_gaussian_chain_is_seldom_given_a_direction(estimator, groups):
    seeds = range(30 if estimator in ESTIMATORS[:2] else 5)
    samples = (chains(WEIGHTS * (groups // 2), 200, "normal", seed) for seed in seeds)
    kinds = pd.concat([estimator().fit(tables).graph_.edges().kind for tables in samples])
    assert len(kinds) >= 2 * len(seeds)
    assert (kinds == "undecided").mean() >= 0.8


def test_a_gaussian_collider_and_prior_knowledge_decide_arrows():
    rng = np.random.default_rng(0)
    tables = [
        np.column_stack([a, b, c + sign * (a + b)])
        for sign in (1, -1)
        for a, b, c in [rng.normal(size=(3, 400))]
    ]
    assert edge_set(tl.MultiGroupDirectLiNGAM().fit(tables).graph_) == {("x0", "x2"), ("x1", "x2")}
    model = tl.MultiGroupDirectLiNGAM(prior_knowledge=tl.PriorKnowledge(exogenous=["c"]))
    assert edge_set(model.fit(chains(noise="normal")).graph_) == {("c", "b"), ("b", "a")}


@pytest.mark.parametrize("soft", [False, True])
def test_keeps_to_required_edges_and_forbidden_paths(soft):
    def fitted(**known):
        model = tl.MultiGroupDirectLiNGAM(None, tl.PriorKnowledge(**known), soft)
        return model.fit(chains()).graph_.to_networkx()

    assert fitted(required_edges=[("a", "c")]).has_edge("a", "c")
    graph = fitted(forbidden_paths=[("a", "c")])
    assert not graph.has_edge("a", "c")
    assert not (graph.has_edge("a", "b") and graph.has_edge("b", "c"))


@outside_the_model
@pytest.mark.parametrize(
    ("estimator", "make"),
    [
        (tl.MultiGroupRCD, datasets.rcd_sample),
        (tl.MultiGroupCAMUV, datasets.camuv_sample),
        (tl.MultiGroupRESIT, datasets.resit_sample),
    ],
)
def test_finds_curves_and_hidden_causes(estimator, make):
    first, second = make(500, seed=0), make(400, seed=1)
    model = estimator().fit([first.data, second.data * [1, -1, *[1] * (first.data.shape[1] - 2)]])
    assert tl.metrics.structural_hamming_distance(model.graph_, first.graph) == 0
    assert (np.isnan(model.adjacency_matrices_[1]) == np.isnan(first.adjacency_matrix)).all()


@pytest.mark.parametrize("estimator", [tl.MultiGroupRCD, tl.MultiGroupCAMUV])
def test_the_f_correlation_heeds_every_group(estimator):
    tables = chains([(2.0, 0.0), (2.0, 0.0), (0.0, 0.0)])
    graphs = [
        estimator(independence="fcorr", ind_corr=0.3).fit(own).graph_
        for own in (tables, tables[::-1])
    ]
    assert graphs[0].kinds()[:2, :2].any()
    np.testing.assert_array_equal(*(graph.kinds() for graph in graphs))


@every
def test_ignores_storage_units_and_order_and_matches_by_name(estimator):
    tables = [(1000 * table).round() for table in chains()]
    model = estimator().fit(tables)
    moved = [tables[0].astype(int)[["c", "a", "b"]], (tables[1] * [1e6, 1, 1e-6])[::-1]]
    assert edge_set(estimator().fit(moved).graph_) == edge_set(model.graph_)
    tensors = estimator().fit([torch.tensor(table.to_numpy()) for table in tables])
    torch.testing.assert_close(
        tensors.adjacency_matrices_[1], torch.tensor(model.adjacency_matrices_[1])
    )
    assert clone(model).get_params() == model.get_params()
    assert pickle.loads(pickle.dumps(model)).graph_.edges().equals(model.graph_.edges())


@every
def test_one_column_has_no_edges(estimator):
    assert estimator().fit([own[["a"]] for own in chains()]).adjacency_matrices_[0].tolist() == [
        [0]
    ]


@every
def test_the_bootstrap_is_seeded_and_has_a_result_for_each_group(estimator):
    model = estimator()
    first, second = model.bootstrap(chains(), 3)
    assert not hasattr(model, "graph_")
    assert first.n_sampling == second.n_sampling == 3
    assert second.resampled_indices_.max() >= 400 > first.resampled_indices_.max()
    again = model.bootstrap(chains(), 3)[1]
    np.testing.assert_array_equal(again.adjacency_matrices_, second.adjacency_matrices_)
    if estimator is tl.MultiGroupDirectLiNGAM:
        np.testing.assert_allclose(first.adjacency_matrices_[:, 1, 0], 0.9, atol=0.2)
        np.testing.assert_allclose(second.adjacency_matrices_[:, 1, 0], -0.9, atol=0.2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: x, "list of tables"),
        (lambda x, y: x.to_numpy().tolist(), "list of tables"),
        (lambda x, y: [x], "two groups or more"),
        (lambda x, y: [x, y.rename(columns={"c": "d"})], "group 1: Only some .* 'c' and 'd'"),
        (lambda x, y: [x, y.to_numpy()[:, :2]], "group 1: The table has 2 columns"),
        (lambda x, y: [x, y.assign(b=1)], "group 1: Column 'b' is constant"),
        (lambda x, y: [x[:4], y], "group 0: Too few rows"),
        (lambda x, y: [x, y.shift()], "group 1: A missing value"),
    ],
)
def test_bad_input_is_named_with_its_group(change, message):
    with pytest.raises(tl.DataError, match=message):
        tl.MultiGroupDirectLiNGAM().fit(change(*chains()))


def test_fishers_rule_is_scipys():
    p_values = np.random.default_rng(0).random((4, 6)) ** 20
    expected = [stats.combine_pvalues(own).pvalue for own in p_values.T]
    np.testing.assert_allclose(fisher(torch.tensor(p_values).log().unbind()).exp(), expected, 1e-6)
