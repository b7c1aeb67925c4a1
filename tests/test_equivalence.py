import itertools

import networkx
import numpy as np
import pytest

import torchlingam as tl
from tests.data import case, edge_set
from torchlingam import datasets, metrics
from torchlingam.constraints import Constraints
from torchlingam.search.published.ges import Scores, ges
from torchlingam.search.published.pattern import completed, meek_closure
from torchlingam.search.published.pc import pc


def gaussian(seed, variables=10, rows=2000):
    return datasets.random_graph(
        variables, rows, degree=3, weights=(0.4, 1), noise="gaussian", seed=seed
    )


def colliders(dag):
    return {
        (a, b, child)
        for child, row in enumerate(dag)
        for a, b in itertools.combinations(np.flatnonzero(row), 2)
        if not dag[a, b] and not dag[b, a]
    }


def members(graph, wanted):
    """Every acyclic orientation of the skeleton that has the wanted colliders, by brute force."""
    for place in map(np.array, itertools.permutations(range(len(graph)))):
        if colliders(dag := (graph | graph.T) & (place[:, None] > place)) == wanted:
            yield dag


def true_class(dag):
    return np.any(list(members(dag, colliders(dag))), 0)


def bic(data, graph):
    graph = graph.copy()
    while (lines := np.argwhere(graph & graph.T)).size:
        graph[tuple(lines[0])] = False
        graph = meek_closure(graph)
    x = (data - data.mean()).to_numpy()
    fits = (
        x[:, i] - x[:, row] @ np.linalg.lstsq(x[:, row], x[:, i])[0] for i, row in enumerate(graph)
    )
    return -len(x) / 2 * sum(np.log(r.var()) for r in fits) - graph.sum() * np.log(len(x)) / 2


@pytest.mark.parametrize("seed", range(12))
def test_with_an_oracle_pc_returns_the_true_class(seed):
    dag = gaussian(seed, 6).adjacency_matrix != 0
    graph = networkx.DiGraph(dag.T)

    def oracle(sets):
        return np.array(
            [networkx.is_d_separator(graph, i, j, set(s)) for *s, i, j in sets.tolist()], float
        )

    expected = true_class(dag)
    np.testing.assert_array_equal(pc(oracle, 0.5, None, Constraints.none(6)), expected)
    np.testing.assert_array_equal(completed(dag), expected)


@pytest.mark.parametrize("seed", range(8))
def test_with_exact_correlations_ges_returns_the_true_class(seed):
    weights = gaussian(seed, 6).adjacency_matrix
    scores = Scores(np.linalg.inv(np.eye(6) - weights), 10**10, 1)
    found = ges(scores, Constraints.none(6), lambda: None)
    np.testing.assert_array_equal(found, true_class(weights != 0))


def test_pc_has_causal_learns_skeleton_and_its_class_where_nothing_conflicts():
    peer = pytest.importorskip("causallearn.search.ConstraintBased.PC")
    compared = 0
    for seed in range(12):
        data = gaussian(seed, 8, 5000).data
        found = tl.PC().fit(data).adjacency_matrix_ != 0
        # Rule 1 marks conflicting colliders with a head at both ends.
        marks = peer.pc(data.to_numpy(), uc_priority=1, show_progress=False).G.graph
        np.testing.assert_array_equal(found | found.T, marks != 0)
        theirs = marks.T == -1
        if not ((marks == 1) & (marks.T == 1)).any() and (completed(theirs) == theirs).all():
            np.testing.assert_array_equal(found, theirs)
            compared += 1
    assert compared >= 4


@pytest.mark.parametrize("seed", range(4))
def test_ges_scores_at_least_as_well_as_causal_learn(seed):
    peer = pytest.importorskip("causallearn.search.ScoreBased.GES")
    data = gaussian(seed).data
    theirs = peer.ges(data.to_numpy())["G"].graph.T == -1
    assert bic(data, tl.GES().fit(data).adjacency_matrix_ != 0) >= bic(data, theirs) - 1e-6


@pytest.mark.parametrize("estimator", [tl.PC, tl.GES])
def test_undirected_edges_stay_undirected_until_knowledge_orients_them(estimator):
    data = case("edge-direction-export")
    graph = estimator().fit(data).graph_
    assert edge_set(graph, "undirected") == {("a", "b"), ("b", "c")}
    assert graph.to_dot().count("dir=none") == 2
    truth = tl.DirectLiNGAM().fit(data).graph_
    assert (metrics.f1(graph, truth), metrics.structural_hamming_distance(graph, truth)) == (0, 2)
    for stated in ({"tiers": [["a"], ["b", "c"]]}, {"forbidden_edges": [("b", "a")]}):
        model = estimator(prior_knowledge=tl.PriorKnowledge(**stated)).fit(data)
        assert edge_set(model.graph_) == {("a", "b"), ("b", "c")}


@pytest.mark.parametrize("estimator", [tl.PC, tl.GES])
@pytest.mark.parametrize("seed", range(4))
def test_even_false_knowledge_is_obeyed(estimator, seed):
    knowledge = tl.PriorKnowledge(
        tiers=[range(3), range(3, 7), range(7, 10)],
        forbidden_edges=[(3, 4), (4, 3), (0, 9)],
        required_edges=[(5, 6)],
    )
    matrix = estimator(prior_knowledge=knowledge).fit(gaussian(seed).data).adjacency_matrix_
    assert not matrix[:3, 3:].any()
    assert not matrix[:7, 7:].any()
    assert not matrix[[3, 4, 9], [4, 3, 0]].any()
    assert (matrix[6, 5], matrix[5, 6]) == (1, 0)


def counted_pc(size, independent, max_depth=None):
    """The graph or the refusal, and the number of tests."""
    asked = []

    def test(sets):
        asked.append(len(sets))
        return independent(sets).astype(float)

    try:
        return pc(test, 0.5, max_depth, Constraints.none(size)), sum(asked)
    except ValueError as error:
        return str(error), sum(asked)


def test_pc_refuses_before_a_long_depth_that_cannot_be_the_last():
    # With 100 variables that all stay joined, depth 2 takes 47 million tests and depth 3 far more.
    refusal, asked = counted_pc(100, lambda sets: np.zeros(len(sets)))
    assert "at depth 3" in refusal
    assert asked < 2_000_000


def test_pc_goes_on_with_a_long_depth_that_thins_the_graph():
    # Variable 0 separates every other pair, in a depth 1 of 1.3 million tests.
    graph, _ = counted_pc(110, lambda sets: (sets[:, :-2] == 0).any(1), max_depth=2)
    assert graph.sum() == 2 * 109


def test_ges_warns_where_chance_fills_the_graph_and_its_advice_works():
    X = np.random.default_rng(0).normal(size=(70, 60))
    with pytest.warns(tl.AssumptionWarning, match="false edges or more. Pass penalty=2.9"):
        tl.GES().fit(X)
    assert len(tl.GES(2.9).fit(X).graph_.edges()) <= 3
