"""The default's choice of mechanisms, and the arrows that any method leaves undecided."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import special

import torchlingam as tl
from benchmarks import simulations
from tests.data import edge_set, outside_the_model
from tests.simulations import chain, clinic
from torchlingam import datasets, metrics

pytestmark = outside_the_model


def shapes(model):
    return {(e.cause, e.effect): e.shape for e in model.graph_.edges().itertuples()}


def linear(noise, seed=0, edges=30):
    rng, variables = np.random.default_rng(seed), noise.shape[1]
    weights, (i, j) = np.zeros((variables, variables)), np.tril_indices(variables, -1)
    some = rng.choice(len(i), edges, replace=False)
    weights[i[some], j[some]] = rng.uniform(0.5, 1.5, edges) * rng.choice([-1, 1], edges)
    return np.linalg.solve(np.eye(variables) - weights, noise.T).T, weights


NOISES = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "t3": lambda rng, shape: rng.standard_t(3, shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "counts": lambda rng, shape: rng.negative_binomial(0.2, 0.2, shape) * 1.0,
    "mostly zero": lambda rng, shape: rng.exponential(size=shape) * (rng.random(shape) < 0.1),
}


@pytest.mark.parametrize("seed", range(3))
def test_curves_get_the_flexible_fit(seed):
    model = tl.AutoLiNGAM().fit(clinic(seed, 2000))
    assert model.mechanisms_ == "flexible"
    assert "flexible" in model.explanation_
    edges = [("age", "dose"), ("age", "pain"), ("dose", "blood"), ("blood", "pain")]
    assert shapes(model) == dict.fromkeys(edges, "curve")
    assert tl.AutoLiNGAM(mechanisms="linear").fit(clinic(seed, 2000)).mechanisms_ == "linear"


@pytest.mark.parametrize("seed", range(3))
def test_a_spread_a_product_and_a_faint_line_in_another_corner(seed):
    noise = np.random.default_rng(seed).normal(size=(7, 4000))
    X = pd.DataFrame(dict(zip("abcd", noise, strict=False)))
    X["wide"] = noise[4] * np.exp(np.tanh(X.a))
    X["product"] = X.b + X.c + X.b * X.c + noise[5]
    X["faint"] = 0.12 * X.d + noise[6]
    found = shapes(tl.AutoLiNGAM().fit(X))
    assert found.pop(("a", "wide")) == "spread"
    assert set(found) - {("d", "faint"), ("faint", "d")} == {("b", "product"), ("c", "product")}
    assert len(found) == 3


@pytest.mark.parametrize("seed", range(3))
def test_a_distorted_scale_is_undone(seed):
    X = chain(seed, noise="uniform")
    X = (X - X.mean()) / X.std()
    X = X.assign(a=np.exp(X.a), b=X.b + X.b**3, c=np.exp(X.c), d=np.tanh(X.d))
    pairs = tl.AutoLiNGAM().fit(X).graph_.edges()[["cause", "effect"]].to_numpy()
    assert {frozenset(pair) for pair in pairs} == set(map(frozenset, ["ab", "bc", "cd"]))


@pytest.mark.parametrize(
    ("shape", "warp"),
    [
        ((16, 2000), pd.DataFrame.rank),
        ((10, 500), pd.DataFrame.rank),
        ((6, 1000), lambda X: np.exp(0.2 * X / X.std())),
        ((12, 5000), lambda X: special.ndtri((X.rank() - 0.5) / len(X))),
    ],
    ids=["ranks", "few ranks", "a faint skew", "normal scores"],
)
@pytest.mark.parametrize("seed", range(3))
def test_a_mild_warp_passes_for_no_loop_or_hidden_cause(shape, warp, seed):
    truth = datasets.random_graph(*shape, weights=(0.3, 0.8), seed=seed)
    model = tl.AutoLiNGAM().fit(warp(truth.data))
    assert metrics.f1(model.graph_.parents(), truth.graph) > 0.9
    assert "confounded" not in set(model.graph_.edges().kind)
    assert not model.hidden_factors_.size


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("seed", range(2))
def test_a_linear_table_keeps_its_linear_fit(noise, seed):
    X, weights = linear(NOISES[noise](np.random.default_rng(seed), (3000, 15)), seed)
    model = tl.AutoLiNGAM().fit(X)
    assert model.mechanisms_ == "linear"
    assert metrics.f1(model.graph_, weights) > (0.8 if noise == "gaussian" else 0.95)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("shape", [(500, 60), (100, 200)])
def test_independent_columns_stay_apart(noise, shape):
    X = NOISES[noise](np.random.default_rng(0), shape)
    assert len(tl.AutoLiNGAM().fit(X[:, X.std(0) > 0]).graph_.edges()) <= shape[1] / 20


@pytest.mark.parametrize("estimator", [tl.AutoLiNGAM, tl.RESIT])
@pytest.mark.parametrize("seed", range(2))
def test_the_counterfactuals_of_a_curved_fit(estimator, seed):
    X = clinic(seed)
    found = (
        estimator().fit(X).structural_model_.counterfactual(X, do={"dose": lambda dose: dose / 2})
    )
    assert (((found - clinic(seed, dose=X.dose / 2)) / X.std()) ** 2).mean().max() < 0.1**2


def test_a_flexible_model_has_the_spread_and_the_density():
    a, noise = np.random.default_rng(0).normal(size=(2, 5000))
    X = pd.DataFrame({"a": a, "b": a**2 + noise * np.exp(np.tanh(a))})
    scm = tl.AutoLiNGAM().fit(X).structural_model_
    for value in (-1.0, 1.0):
        drawn = scm.sample(4000, {"a": value}, torch.Generator().manual_seed(0))[:, 1].detach()
        assert float(drawn.mean()) == pytest.approx(1, abs=0.2)
        assert float(drawn.std()) == pytest.approx(np.exp(np.tanh(value)), rel=0.2)
    truth = -(a**2 + noise**2) / 2 - np.log(2 * np.pi) - np.tanh(a)
    assert (scm.log_prob(X) - truth).mean() == pytest.approx(0, abs=0.05)


@pytest.mark.parametrize("law", ["uniform", "exponential"])
@pytest.mark.parametrize("seed", range(3))
def test_a_line_with_sharp_noise_keeps_its_direction_in_a_flexible_fit(law, seed):
    a, noise = getattr(np.random.default_rng(seed), law)(size=(2, 3000))
    model = tl.AutoLiNGAM(mechanisms="flexible").fit(pd.DataFrame({"a": a, "b": a + 1.5 * noise}))
    assert set(shapes(model)) == {("a", "b")}


def test_a_flexible_fit_ignores_units_and_order():
    X = clinic(0, 1000)
    moved = (X * [1e-5, 3, 1e4, 1] + 50).sample(frac=1, random_state=0).iloc[:, [2, 0, 3, 1]]
    one, other = (tl.AutoLiNGAM().fit(t).graph_.subgraph(X.columns).edges() for t in (X, moved))
    pd.testing.assert_frame_equal(
        one.drop(columns="weight"), other.drop(columns="weight"), atol=1e-3
    )


@pytest.mark.parametrize(
    "estimator",
    [tl.AutoLiNGAM, tl.DirectLiNGAM, tl.LayeredLiNGAM, tl.HighDimDirectLiNGAM, tl.ICALiNGAM,
     tl.BottomUpParceLiNGAM, tl.RCD, tl.RESIT, tl.CAM, tl.CAMUV],
)  # fmt: skip
def test_a_gaussian_pair_gets_no_arrow_and_no_hidden_cause(estimator):
    pairs = (chain(seed, 400, (0.8,), "normal") for seed in range(20))
    kinds = [kind for X in pairs for kind in estimator().fit(X).graph_.edges().kind]
    assert len(kinds) == 20
    assert kinds.count("undecided") >= 18
    decided = estimator().fit(
        clinic(0, 1000)[["dose", "blood"]]
        if estimator is tl.CAM
        else chain(0, 2000, (0.8,), "exponential")
    )
    assert decided.graph_.edges().kind.tolist() == ["directed"]


def test_true_knowledge_decides_a_gaussian_chain():
    X = chain(0, noise="normal")
    assert not edge_set(tl.AutoLiNGAM().fit(X).graph_)
    told = tl.AutoLiNGAM(prior_knowledge=tl.PriorKnowledge(exogenous=["a"])).fit(X)
    edges = told.graph_.edges()
    assert (edges.cause + edges.effect).tolist() == ["ab", "bc", "cd"]
    assert edges.forward[0] == 1
    assert edges.forward.min() > 0.85


def test_an_undecided_edge_is_so_in_every_result(tmp_path):
    X = chain(0, weights=(0.8,), noise="normal")
    model = tl.AutoLiNGAM().fit(X)
    cause, effect, weight, kind, *_ = model.graph_.edges().iloc[0]
    assert (kind, weight) == ("undecided", model.adjacency_matrix_.sum())
    assert list(model.graph_.to_networkx().edges(data="kind")) == [(cause, effect, "undecided")]
    assert metrics.f1(model.graph_, model.adjacency_matrix_) == 1
    assert "dir=none" in model.graph_.to_dot()
    assert "1 of 1 edges" in model.explanation_
    assert "unidentified" in model.diagnose(X).verdict
    found = model.effect(X, "a", "b")
    assert found.lower <= 0 < 0.8 < found.upper + 0.03
    assert set(model.bootstrap(X, 20).edges().kind) == {"undecided"}
    assert model.bootstrap(X, 20).consensus(0.9).edges().kind.tolist() == ["undecided"]
    model.graph_.save(tmp_path / "graph.json")
    assert tl.CausalGraph.load(tmp_path / "graph.json").edges().equals(model.graph_.edges())


def test_weak_edges_can_be_left_out_of_a_picture():
    graph = tl.AutoLiNGAM().fit(chain(0, 5000, (1, 0.1), "exponential")).graph_
    assert graph.edges().strength.tolist() == pytest.approx([0.71, 0.14], abs=0.04)
    assert len(graph.stronger_than(0.3).edges()) == 1
    figures = [graph.plot(min_strength=least) for least in (0, 0.3)]
    assert len(figures[0].axes[0].patches) == len(figures[1].axes[0].patches) + 1


def test_few_rows_give_the_layered_fit_no_wrong_graph():
    sample = datasets.random_graph(300, 360)
    assert metrics.f1(tl.LayeredLiNGAM().fit(sample.data).graph_, sample.graph) > 0.95


def test_a_forbidden_path_stays_out_of_a_flexible_fit():
    known = tl.PriorKnowledge(forbidden_paths=[("dose", "pain")], required_edges=[("age", "blood")])
    graph = tl.AutoLiNGAM(prior_knowledge=known).fit(clinic(0, 1000)).graph_.to_networkx()
    networkx = pytest.importorskip("networkx")
    assert graph.has_edge("age", "blood")
    assert not networkx.has_path(graph, "dose", "pain")


@pytest.mark.parametrize("seed", range(8))
def test_a_parent_of_the_spread_alone_is_found_among_many(seed):
    X = np.random.default_rng(seed).normal(size=(1000, 40))
    X[:, 7] *= np.exp(2 * np.tanh(X[:, 3]))
    edges = tl.AutoLiNGAM().fit(X).graph_.edges()
    assert edges.query("kind == 'directed'")[["cause", "effect"]].to_numpy().tolist() == [
        ["x3", "x7"]
    ]


def test_a_wide_table_gives_curves_to_the_variables_that_need_them(monkeypatch):
    for stage in ("lines", "curves"):
        monkeypatch.setattr(f"torchlingam.estimators.default.{stage}.MOST_BENDING", 20)
    curved, straight = (
        tl.datasets.random_additive(10, 1500),
        tl.datasets.random_graph(50, 1500, seed=1),
    )
    model = tl.AutoLiNGAM().fit(np.hstack([curved.data, straight.data]))
    assert "could act by curves" in model.explanation_
    assert tl.metrics.f1(model.graph_.parents()[:10, :10], curved.adjacency_matrix) > 0.9
    assert tl.metrics.f1(model.graph_.parents()[10:, 10:], straight.adjacency_matrix) > 0.9


def test_a_few_curves_in_a_wide_table_are_not_taken_for_hidden_causes():
    curved, straight = tl.datasets.random_additive(4, 2000), tl.datasets.random_graph(300, 2000)
    graph = tl.AutoLiNGAM().fit(np.hstack([curved.data, straight.data])).graph_
    assert "confounded" not in set(graph.edges().kind)
    assert tl.metrics.f1(graph.parents()[:4, :4], curved.adjacency_matrix) == 1
    assert tl.metrics.f1(graph.parents()[4:, 4:], straight.adjacency_matrix) > 0.99


def test_mechanisms_that_wait_for_their_first_use_are_those_of_the_fit():
    X = tl.datasets.random_additive(4, 600).data
    X["kind"] = np.where(X.x0 + np.random.default_rng(0).normal(size=600) > 0, "a", "b")
    given = X.copy()
    used, waiting = (tl.AutoLiNGAM().fit(own) for own in (X, given))
    expected = used.structural_model_.log_prob(X)
    given.iloc[:, :4] = 0.0
    with torch.inference_mode():
        model = pickle.loads(pickle.dumps(waiting)).structural_model_
    np.testing.assert_array_equal(model.log_prob(X), expected)


def saturating(seed, groups=None, shift=0.0):
    """Odd curves under nearly Gaussian noise, which lines take for a sign of the reverse order."""
    rng = np.random.default_rng(seed)
    truth, columns = simulations.random_weights(rng, 8), np.zeros((8, 2000))
    for child in simulations.causal_sequence(truth):
        columns[child] = truth[child] @ (1.5 * np.tanh(1.5 * columns))
        columns[child] += 0.6 * rng.laplace(size=2000) + 0.7 * rng.normal(size=2000)
        if groups is not None:
            columns[child] += shift * rng.normal(size=groups.max() + 1)[groups]
    return columns.T, truth


@pytest.mark.parametrize("seed", range(3))
def test_curves_show_beside_many_groups_that_lie_far_apart(seed):
    groups = np.arange(2000) % 100
    values, truth = saturating(seed, groups, 1.5)
    assert tl.metrics.f1(tl.AutoLiNGAM().fit(values, groups=groups).graph_, truth) > 0.8


@pytest.mark.parametrize("seed", range(8))
def test_curves_that_turn_the_lines_round_are_not_taken_for_hidden_causes(seed):
    values, truth = saturating(seed)
    model = tl.AutoLiNGAM().fit(values)
    assert model.mechanisms_ == "flexible"
    assert tl.metrics.f1(model.graph_, truth) > 0.8


def test_a_faint_curve_is_tried_before_a_pair_is_called_confounded():
    """A hidden cause can hide any curve, so it still wins some."""
    right = 0
    for seed in range(10):
        cause, noise = np.random.default_rng(seed).uniform(-2, 2, (2, 2000))
        model = tl.AutoLiNGAM().fit(np.c_[cause, cause * np.hypot(1, cause) ** 0.5 + noise])
        right += edge_set(model.graph_) == {("x0", "x1")}
    assert right > 5


@pytest.mark.parametrize(("rows", "seed"), [(3000, 70), (3000, 71), (3000, 73), (800, 72)])
def test_faint_curves_under_gaussian_noise_leave_no_sure_false_arrows(rows, seed):
    rng = np.random.default_rng(seed)
    truth, columns = simulations.random_weights(rng, 10), np.zeros((10, rows))
    for child in simulations.causal_sequence(truth):
        noise = rng.uniform(0.5, 1) * rng.normal(size=rows)
        columns[child] = 1.2 * simulations.standard(truth[child] @ columns.clip(-1.5, 1.5) + noise)
    model = tl.AutoLiNGAM().fit(columns.T)
    assert model.mechanisms_ == "flexible"
    assert np.sum(model.edge_probabilities_[truth == 0] > 0.95) <= 1


@pytest.mark.parametrize("seed", range(2))
def test_parents_that_pay_only_together_are_found(seed):
    """Alone, each explains under a hundredth of the child, which is less than an edge costs."""
    X = np.random.default_rng(seed).laplace(size=(1500, 301))
    X[:, 0] = X[:, 1:151].sum(1) + 3.5 * X[:, 0]
    parents = tl.AutoLiNGAM().fit(X).graph_.parents()
    assert parents[0, 1:151].all()
    assert parents[0, 151:].sum() <= 2


@pytest.mark.parametrize("seed", range(2))
def test_hubs_under_gaussian_noise_leave_no_tangle_and_no_factor(seed):
    weights = datasets.barabasi_albert(100, 10, seed=seed).adjacency_matrix
    noise = np.random.default_rng(seed).normal(size=(5000, 100))
    model = tl.AutoLiNGAM().fit(noise @ np.linalg.inv(np.eye(100) - weights).T)
    assert model.hidden_factors_.size == 0
    assert metrics.f1(model.graph_, weights) > 0.9
