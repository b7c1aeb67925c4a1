import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import torchlingam as tl
from tests.data import case, edge_set, edge_weights, outside_the_model, shared
from torchlingam import PriorKnowledge, datasets, make_prior_knowledge, metrics

SAMPLE = datasets.sample_6()
LINEAR = [tl.DirectLiNGAM, tl.LayeredLiNGAM, tl.HighDimDirectLiNGAM, tl.AutoLiNGAM]
softly = pytest.mark.parametrize("soft", [False, True])


def fit(data, knowledge, soft=False):
    return tl.DirectLiNGAM(None, knowledge, soft).fit(data)


def paths(matrix):
    present = np.abs(np.asarray(matrix)) > 0
    return np.linalg.inv(np.eye(len(present)) - present) - np.eye(len(present)) > 0.5


@softly
def test_reproduces_the_published_prior_and_its_fit(soft):
    data, expected = shared("reference/sample_6")
    by_index = make_prior_knowledge(6, [3], [1, 4, 5], no_paths=[(2, 0), (0, 2)])
    by_name = make_prior_knowledge(
        6, "x3", ["x1", "x4", "x5"], no_paths=[("x2", "x0"), ("x0", "x2")], labels=data.columns
    )
    assert (
        by_index.tolist()
        == by_name.tolist()
        == expected["lingamr"]["prior_knowledge_pk1"]["matrix"]
    )
    peer = expected["python_lingam"]["direct_pk1_soft" if soft else "direct_pk1"]
    model = fit(data, by_index, soft)
    np.testing.assert_allclose(model.adjacency_matrix_, peer["adjacency"], rtol=1e-6)


@softly
@pytest.mark.parametrize("no_paths", [[], [(1, 0), (0, 2)], [(1, 0), (0, 2), (2, 1)]])
def test_no_path_forces_no_order(no_paths, soft):
    model = fit(case("no-path-forces-order"), make_prior_knowledge(3, no_paths=no_paths), soft)
    assert edge_weights(model) == pytest.approx({("b", "c"): 1.05}, abs=0.01)


@outside_the_model
@pytest.mark.parametrize("estimator", LINEAR)
def test_true_knowledge_helps_on_average(estimator):
    gains = []
    for seed in range(24):
        sample = datasets.random_graph(8, 50, degree=3, noise="uniform", seed=seed)
        hidden = np.random.default_rng(seed).random((8, 8)) < 0.6
        knowledge = np.where(hidden, -1, paths(sample.adjacency_matrix))
        graphs = (estimator(prior_knowledge=k).fit(sample.data).graph_ for k in (None, knowledge))
        plain, informed = (metrics.f1(graph, sample.graph) for graph in graphs)
        gains.append(informed - plain)
    assert np.mean(gains) > 0.01
    assert np.mean(np.array(gains) < 0) <= 0.25


def test_knowledge_orients_what_gaussian_data_cannot():
    for cause, effect in ("ab", "ba"):
        with pytest.warns(tl.AssumptionWarning, match="Gaussian"):
            model = fit(case("gaussian-noise"), PriorKnowledge(tiers=[[cause], [effect]]))
        assert edge_set(model.graph_) == {(cause, effect)}


@outside_the_model
@pytest.mark.parametrize(
    "model",
    [
        *(estimator() for estimator in LINEAR),
        tl.DirectLiNGAM(apply_prior_knowledge_softly=True),
        tl.DirectLiNGAM(refine=True),
        tl.BottomUpParceLiNGAM(),
    ],
    ids=repr,
)
def test_a_forbidden_path_does_not_come_back_through_a_mediator(model):
    knowledge = make_prior_knowledge(3, no_paths=[(0, 2), (2, 0)])
    model.set_params(prior_knowledge=knowledge).fit(case("forbidden-path-via-mediator"))
    assert not paths(model.adjacency_matrix_)[[0, 2], [2, 0]].any()


def test_a_forbidden_edge_leaves_the_path():
    model = fit(case("forbidden-path-via-mediator"), PriorKnowledge(forbidden_edges=[("a", "c")]))
    assert edge_set(model.graph_) == {("a", "b"), ("b", "c")}


@pytest.mark.parametrize("estimator", LINEAR)
def test_a_required_edge_keeps_its_least_squares_weight(estimator):
    knowledge = PriorKnowledge(required_edges=[("t", "y")])
    model = estimator(prior_knowledge=knowledge).fit(case("required-edge-dropped"))
    assert edge_weights(model)["t", "y"] == pytest.approx(0.00168, abs=1e-5)


def test_an_unmet_required_path_is_reported():
    with pytest.warns(tl.AssumptionWarning, match="requires a path 't -> y'"):
        fit(case("required-edge-dropped"), make_prior_knowledge(3, paths=[(0, 2)]))


def test_a_labelled_matrix_is_matched_by_name():
    names = SAMPLE.graph.names
    knowledge = pd.DataFrame(make_prior_knowledge(6, no_paths=[(0, 5)]), names, names).iloc[
        ::-1, ::-1
    ]
    assert ("x0", "x5") not in edge_weights(fit(SAMPLE.data, knowledge))


@softly
@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"required_paths": [(0, 1), (1, 0)]}, "cycle: x0 -> x1 -> x0"),
        ({"required_paths": [(0, 1), (1, 2)], "required_edges": [(2, 0)]}, "x0 -> x1 -> x2 -> x0"),
        ({"required_paths": [(0, 1), (1, 2)], "forbidden_paths": [(0, 2)]}, "x0 -> x1 -> x2, and"),
        (
            {"required_edges": [(0, 1)], "forbidden_edges": [(0, 1)]},
            "requires and forbids x0 -> x1",
        ),
        ({"required_edges": [(0, 1)], "exogenous": [1]}, "forbids any path from x0 to x1"),
        ({"required_edges": [(0, 1)], "tiers": [[1], [0]]}, "forbids any path"),
        ({"tiers": [[0], [1, 0]]}, "More than one tier holds 'x0'"),
        ({"required_paths": [(2, 2)]}, "from 'x2' to itself"),
        ({"sinks": ["X1"]}, "'X1' is not a variable"),
        ({"forbidden_edges": ("x0", "x1")}, r"takes \(from, to\) pairs"),
    ],
)
def test_a_contradiction_is_shown(stated, message, soft):
    with pytest.raises(tl.PriorKnowledgeError, match=message):
        fit(SAMPLE.data, PriorKnowledge(**stated), soft)


@outside_the_model
@pytest.mark.parametrize("estimator", [*LINEAR, tl.RESIT, tl.CAM])
@pytest.mark.parametrize("seed", range(6))
def test_an_edge_forbidden_one_way_is_turned(estimator, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=2000)})
    X["b"] = 0.8 * X.a + rng.normal(size=2000)
    X["c"] = 0.8 * X.b + rng.uniform(-2, 2, 2000)
    model = estimator(prior_knowledge=PriorKnowledge(forbidden_edges=[("b", "a")])).fit(X)
    assert ("a", "b") in edge_set(model.graph_)
    if estimator in LINEAR:
        assert ("b", "c") in edge_set(model.graph_)
        assert edge_set(model.bootstrap(X, 5).consensus()) >= {("a", "b"), ("b", "c")}


@outside_the_model
def test_only_hard_knowledge_lets_a_forbidden_path_bear_on_the_order():
    data = case("gaussian-noise")
    cause, effect = tl.DirectLiNGAM().fit(data).causal_order_
    data["c"] = np.random.default_rng(0).uniform(size=len(data))
    knowledge = make_prior_knowledge(3, no_paths=[(cause, effect)])
    assert fit(data, knowledge).adjacency_matrix_[cause, effect] != 0
    assert not fit(data, knowledge, soft=True).adjacency_matrix_[:2, :2].any()


@pytest.mark.parametrize("estimator", [tl.PC, tl.GES])
def test_a_fit_that_raises_leaves_the_earlier_graph(estimator):
    model = estimator().fit(SAMPLE.data)
    earlier = model.graph_
    a, w, first, second = np.random.default_rng(0).normal(size=(4, 2000))
    X = pd.DataFrame({"a": a, "w": w, "m": a + w + first, "c": a + w + first + second})
    with pytest.raises(tl.PriorKnowledgeError, match="call for a path"):
        model.set_params(prior_knowledge=PriorKnowledge(forbidden_paths=[("a", "c")])).fit(X)
    assert model.graph_ is earlier


def chain_with_rare_outcome(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-1.7, 1.7, (2000, 4)), columns=list("abcd"))
    X["b"] += 0.6 * X.a
    X["c"] += 0.6 * X.b
    X["y"] = 1.0 * (1.5 * X.a - 0.8 * X.d + rng.logistic(size=len(X)) > 4)
    return X


@outside_the_model
@pytest.mark.parametrize(
    "model",
    [tl.DirectLiNGAM(), tl.DirectLiNGAM(measure="kernel"), tl.LayeredLiNGAM(), tl.AutoLiNGAM()],
    ids=repr,
)
@pytest.mark.parametrize(
    "stated", [{"sinks": ["y"]}, {"tiers": [list("abcd"), ["y"]]}], ids=["sink", "tiers"]
)
@pytest.mark.parametrize("seed", range(4))
def test_what_comes_last_leaves_the_order_of_the_rest(model, stated, seed):
    model = clone(model).set_params(prior_knowledge=PriorKnowledge(**stated))
    found = edge_set(model.fit(chain_with_rare_outcome(seed)).graph_)
    assert found >= {("a", "b"), ("b", "c"), ("a", "y"), ("d", "y")}


@pytest.mark.parametrize("estimator", [tl.DirectLiNGAM, tl.LayeredLiNGAM])
@pytest.mark.parametrize("seed", range(4))
def test_a_parent_that_must_wait_still_comes_before_its_child(estimator, seed):
    noise = np.random.default_rng(seed).uniform(-1, 1, (2000, 3))
    X = pd.DataFrame(noise, columns=["root", "parent", "child"])
    X["parent"] += 0.03 * X.root
    X["child"] += 0.8 * X.parent
    known = PriorKnowledge(required_edges=[("root", "parent")])
    assert ("parent", "child") in edge_set(estimator(prior_knowledge=known).fit(X).graph_)


@outside_the_model
@pytest.mark.parametrize("estimator", [tl.DirectLiNGAM, tl.LayeredLiNGAM])
@pytest.mark.parametrize("seed", range(3))
def test_a_true_forbidden_edge_turns_no_other(estimator, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"load": rng.laplace(size=2000)})
    X["alarm"] = 1.0 * (2 * X.load + rng.logistic(size=2000) > 0)
    X["cost"] = 2 * X.alarm + rng.uniform(-1, 1, 2000)
    model = estimator(prior_knowledge=PriorKnowledge(forbidden_edges=[("alarm", "load")])).fit(X)
    assert set(edge_weights(model)) == {("load", "alarm"), ("alarm", "cost")}


@outside_the_model
def test_correlated_variables_that_no_edge_may_join_do_not_move_each_other():
    season, *noise = np.random.default_rng(0).uniform(-1, 1, (4, 4000))
    X = pd.DataFrame({"sun": season + noise[0], "heat": season + noise[1]})
    X["melt"] = 2 * X.heat + noise[2]
    apart = [("sun", "heat"), ("heat", "sun")]
    known = PriorKnowledge(tiers=[["sun", "heat"], ["melt"]], forbidden_edges=apart)
    total = tl.DirectLiNGAM(prior_knowledge=known).fit(X).total_effects(X)
    np.testing.assert_allclose(total, [[0, 0, 0], [0, 0, 0], [0, 2, 0]], atol=0.05)
