import pickle

import numpy as np
import pandas as pd
import pytest

import torchlingam as tl
from tests import formulas
from tests.data import case, edge_set, outside_the_model, standardised
from torchlingam import datasets, metrics
from torchlingam.search.direct import direct_order

RESIT_TRUTH = {("x0", "x1"), ("x0", "x2"), ("x1", "x2"), ("x2", "x3")}
ESTIMATORS = [tl.RESIT, tl.CAMUV, tl.CAM]


def uniform(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape)


@pytest.mark.parametrize("regressor", ["gam", "pygam"])
def test_resit_finds_the_published_graph(regressor):
    model = tl.RESIT(regressor).fit(case("resit_n300"))
    assert model.causal_order_ == [0, 1, 2, 3]
    assert edge_set(model.graph_) == RESIT_TRUTH


def test_networks_find_the_published_order_and_survive_pickling():
    data = case("resit_n300")
    model = pickle.loads(pickle.dumps(tl.RESIT("mlp").fit(data)))
    assert model.causal_order_ == [0, 1, 2, 3]
    assert model.residuals(data)["x1"].std() == pytest.approx(12**-0.5, rel=0.1)


@pytest.mark.parametrize("options", [{}, {"num_explanatory_vals": 3}, {"regressor": "pygam"}])
def test_camuv_finds_the_published_edges_and_hidden_paths(options):
    model = tl.CAMUV(**options).fit(case("camuv_n500"))
    assert {k: v for k, v in model.parents_.items() if v} == {
        "x1": ["x0"], "x3": ["x0"], "x4": ["x2"],
    }  # fmt: skip
    assert model.confounded_pairs_ == [("x2", "x5"), ("x3", "x4")]
    assert np.isnan(model.adjacency_matrix_[[2, 5], [5, 2]]).all()


def test_camuv_does_not_take_entangled_parents_for_a_hidden_cause():
    a, *noise = uniform(3, 3000)
    b = np.sin(3 * a) + 0.5 * noise[0]
    data = pd.DataFrame({"a": a, "b": b, "c": 2 * a**3 + b**2 + 0.3 * noise[1]})
    assert edge_set(tl.CAMUV().fit(data).graph_) == {("a", "b"), ("a", "c"), ("b", "c")}


def test_camuv_works_with_the_f_correlation():
    model = tl.CAMUV(independence="fcorr").fit(case("resit-isolated-variable"))
    assert edge_set(model.graph_) == {("a", "b")}


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_an_isolated_variable_gets_no_edge(estimator):
    graph = estimator().fit(case("resit-isolated-variable")).graph_
    assert graph.edges()[["cause", "effect", "kind"]].to_numpy().tolist() == [
        ["a", "b", "directed"]
    ]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_sorted_tied_rows_fake_no_edge(estimator):
    assert estimator().fit(case("hsic-sorted-rows")).graph_.edges().empty


@outside_the_model
@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("seed", range(3))
def test_graphs_ignore_units_offsets_and_the_order_of_rows_and_columns(estimator, seed):
    data = datasets.random_additive(7, 120, degree=3, seed=seed).data
    moved = (data * np.logspace(-6, 6, 7) + 1e3).sample(frac=1, random_state=0).iloc[:, ::-1]
    graphs = [estimator().fit(table).graph_ for table in (data, moved)]
    assert metrics.structural_hamming_distance(*graphs) == 0


@pytest.mark.parametrize("estimator", [tl.RESIT, tl.CAM])
def test_many_rows_do_not_turn_a_misfit_into_edges(estimator):
    a, *noise = uniform(4, 50_000)
    b = 4 * np.abs(a - 0.3) + 0.3 * noise[0]
    c = 2 * np.abs(b - 2) + 0.3 * noise[1]
    data = pd.DataFrame({"a": a, "b": b, "c": c, "lone": noise[2]})
    assert edge_set(estimator().fit(data).graph_) == {("a", "b"), ("b", "c")}


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_computed_column_depends_on_its_inputs_alone(estimator):
    a, lone = uniform(2, 1000)
    model = estimator().fit(pd.DataFrame({"a": a, "f": np.cos(3 * a), "lone": lone}))
    assert edge_set(model.graph_) == {("a", "f")}


def test_noise_that_is_not_additive_keeps_its_edge_and_warns():
    a, noise, lone = uniform(3, 2000)
    with pytest.warns(tl.AssumptionWarning, match="still depend"):
        model = tl.RESIT().fit(pd.DataFrame({"a": a, "b": (a + 1.2) * noise, "lone": lone}))
    assert [set(edge) for edge in edge_set(model.graph_, "undecided")] == [{"a", "b"}]
    assert not edge_set(model.graph_)


def test_a_network_keeps_causes_that_act_only_together():
    a, b, noise = uniform(3, 600)
    data = pd.DataFrame({"a": a, "b": b, "y": np.sin(3 * a) * np.sin(3 * b) + 0.2 * noise})
    assert edge_set(tl.RESIT("mlp").fit(data).graph_) == {("a", "y"), ("b", "y")}


@outside_the_model
@pytest.mark.parametrize(("estimator", "noise"), [(tl.RESIT, "uniform"), (tl.CAM, "gaussian")])
def test_recovers_random_additive_models(estimator, noise):
    samples = [datasets.random_additive(14, noise=noise, seed=seed) for seed in range(3)]
    assert np.mean([metrics.f1(estimator().fit(s.data).graph_, s.graph) for s in samples]) > 0.8


@pytest.mark.parametrize("estimator", [tl.RESIT, tl.CAM])
def test_fitted_functions_give_residuals_and_shapes(estimator):
    model = estimator().fit(datasets.resit_sample(1000).data * 10)
    fresh = datasets.resit_sample(500, seed=1).data * 10
    noise = fresh["x1"] - 0.3 * fresh["x0"] ** 2
    assert (model.residuals(fresh)["x1"] - noise).abs().mean() < 0.4
    shape = model.edge_shape("x0", "x1")
    np.testing.assert_allclose(shape, 0.3 * shape.index**2, atol=1.5)
    with pytest.raises(ValueError, match="no edge from 'x1' to 'x0'"):
        model.edge_shape("x1", "x0")


@outside_the_model
@pytest.mark.parametrize("estimator", [tl.RESIT, tl.CAM])
def test_obeys_prior_knowledge(estimator):
    data = case("resit_n300")
    against = estimator(prior_knowledge=tl.make_prior_knowledge(4, paths=[(3, 2)])).fit(data)
    assert against.causal_order_.index(3) < against.causal_order_.index(2)
    true = tl.make_prior_knowledge(4, exogenous_variables=[0], no_paths=[(3, 1)])
    assert edge_set(estimator(prior_knowledge=true).fit(data).graph_) == RESIT_TRUTH
    cut = estimator(prior_knowledge=tl.make_prior_knowledge(4, no_paths=[(0, 3)])).fit(data)
    assert np.linalg.inv(np.eye(4) - cut.adjacency_matrix_)[3, 0] == pytest.approx(0)


@pytest.mark.parametrize("pair", [(0, 1), ("x0", "x1")])
def test_camuv_obeys_forbidden_pairs(pair):
    assert tl.CAMUV(prior_knowledge=[pair]).fit(case("camuv_n500")).parents_["x1"] == []


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (tl.CAMUV(independence="fcorr", num_explanatory_vals=3), "2 variables only"),
        (tl.CAMUV(prior_knowledge=[(0, 4)]), "4 is not a variable"),
        (tl.CAMUV(prior_knowledge=[(-1, 0)]), "-1 is not a variable"),
        (tl.CAMUV(prior_knowledge=np.zeros((4, 4), int)), r"\(from, to\) pairs"),
        (tl.CAMUV(num_explanatory_vals=0), "whole number"),
        (tl.RESIT(prior_knowledge=np.full((4, 4), 7)), "is 7"),
        (tl.RESIT(prior_knowledge=np.zeros((3, 3))), r"need \(4, 4\)"),
        (tl.RESIT(alpha=-0.1), "from 0 to 1"),
        (tl.CAM(neighbours=0), "whole number"),
    ],
)
def test_bad_options_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(case("resit_n300"))


def dense_kernel_order(table):
    columns = formulas.standardise(np.asarray(table).T)
    left, order = list(range(len(columns))), []
    while len(left) > 1:
        residuals = [formulas.residual(np.delete(columns, i, 0), x) for i, x in enumerate(columns)]
        scores = [
            sum(-np.log1p(-(formulas.kernel_correlations(x, r) ** 2)).sum() for r in others)
            for x, others in zip(columns, residuals, strict=True)
        ]
        order.append(left.pop(np.argmin(scores)))
        columns = residuals[np.argmin(scores)]
    return order + left


@pytest.mark.parametrize("seed", range(3))
def test_the_kernel_order_is_that_of_the_dense_formula(seed):
    data = datasets.random_graph(5, 120, degree=3, noise="uniform", seed=seed).data
    order = direct_order(*standardised(data), measure="kernel").order
    assert order[0].tolist() == dense_kernel_order(data)


@pytest.mark.parametrize("rows", [500, 3000])
def test_the_kernel_measure_gets_easy_graphs_right(rows):
    sample = datasets.sample_6(rows)
    assert metrics.f1(tl.DirectLiNGAM(measure="kernel").fit(sample.data).graph_, sample.graph) == 1
