"""Hidden links and loops, from the search to the saved file."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_diabetes

import torchlingam as tl
from benchmarks.hidden import simulate
from tests.data import arrow_f1
from torchlingam.edges import Kind
from torchlingam.errors import UndeterminedError
from torchlingam.ops.shapes import noise_features
from torchlingam.regression.independent_noise import Equations

pytestmark = pytest.mark.filterwarnings("ignore::torchlingam.AssumptionWarning")

LOOP = pd.DataFrame(0.0, *[["cost", "income", "price", "demand", "tax"]] * 2)
LOOP.loc["price", ["cost", "demand"]] = 0.8, 0.5
LOOP.loc["demand", ["income", "price"]] = 0.7, -0.6
LOOP.loc["tax", "demand"] = 0.9


@pytest.fixture(scope="module")
def market():
    noise = np.random.default_rng(0).uniform(-1, 1, (5, 4000))
    X = pd.DataFrame(np.linalg.solve(np.eye(5) - LOOP, noise).T, columns=LOOP.columns)
    return X, tl.AutoLiNGAM().fit(X)


def confounded(instrument, seed=0):
    z, u, a, b = np.random.default_rng(seed).exponential(size=(4, 5000))
    dose = z * instrument + u + a
    return pd.DataFrame({"z": z, "dose": dose, "pain": 0.5 * dose + 1.5 * u + b})


@pytest.mark.parametrize("curved", [False, True])
def test_nothing_hidden_is_made_up(curved):
    truth = simulate(15, 1500, seed=3, curved=curved)
    model = tl.AutoLiNGAM().fit(truth.data)
    assert model.hidden_factors_.shape[1] == 0
    assert not model.graph_.mask(Kind.CONFOUNDED).any()
    assert arrow_f1(model, truth) > 0.95


def test_hidden_pairs_are_marked():
    truth = simulate(15, 3000, seed=0, pairs=2)
    model = tl.AutoLiNGAM().fit(truth.data)
    np.testing.assert_array_equal(model.graph_.mask(Kind.CONFOUNDED), truth.shared)
    assert arrow_f1(model, truth) > 0.95
    assert not tl.AutoLiNGAM(hidden=False).fit(truth.data).graph_.mask(Kind.CONFOUNDED).any()
    drawn = model.structural_model_.sample(20_000, generator=torch.Generator().manual_seed(0))
    assert np.abs(np.corrcoef(drawn.detach().T) - np.corrcoef(truth.data.T)).max() < 0.07


def test_a_confounded_arrow_needs_an_instrument():
    bow = {"confounded": [("dose", "pain")]}
    X, graph = confounded(1), tl.CausalGraph.from_edges([("z", "dose"), ("dose", "pain")], **bow)
    model = tl.AutoLiNGAM(mechanisms="linear").fit(X, graph=graph)
    assert model.adjacency_matrix_[2, 1] == pytest.approx(0.5, abs=0.06)
    assert model.summary(X).weight[1] == model.adjacency_matrix_[2, 1]
    after = model.structural_model_.counterfactual(X, {"dose": lambda dose: dose + 1})
    assert (after - X).pain.mean() == pytest.approx(0.5, abs=0.06)
    assert model.graph_.to_networkx().edges["dose", "pain"]["kind"] == "directed"

    X, graph = confounded(0), tl.CausalGraph.from_edges([("dose", "pain")], **bow)
    model = tl.AutoLiNGAM(mechanisms="linear").fit(X, graph=graph)
    assert np.isnan(model.effect(X, "dose", "pain").estimate)
    with pytest.raises(UndeterminedError, match="dose -> pain"):
        model.structural_model_.sample(1)


def test_a_loop_is_two_directed_edges(market):
    X, model = market
    np.testing.assert_allclose(model.adjacency_matrix_, LOOP, atol=0.04)
    assert set(model.graph_.edges().kind) == {"directed"}
    assert set(model.causal_order_[2:4]) == {2, 3}
    assert "feedback loop" in model.explanation_
    assert list(map(set, nx.simple_cycles(model.graph_.to_networkx()))) == [{"price", "demand"}]
    assert {"price -> demand", "demand -> price"} <= {
        line.split(" [")[0].strip() for line in model.graph_.to_dot().splitlines()
    }
    assert tl.metrics.f1(model.graph_, LOOP) == tl.metrics.f1(model.graph_, LOOP != 0) == 1
    assert tl.metrics.structural_hamming_distance(model.adjacency_matrix_, np.tril(LOOP)) == 1
    assert len(model.graph_.plot().axes[0].texts) == 10
    assert model.diagnose(X).passed


@pytest.mark.parametrize(
    "options",
    [{"loops": False}, {"prior_knowledge": tl.PriorKnowledge(tiers=[["price"], ["demand"]])}],
)
def test_loops_can_be_ruled_out(market, options):
    parents = tl.AutoLiNGAM(**options).fit(market[0]).graph_.parents()
    assert nx.is_directed_acyclic_graph(nx.DiGraph(parents))


def test_effects_solve_the_loop(market):
    X, model = market
    for cause, outcome, true in [
        ("price", "demand", -0.6),
        ("demand", "price", 0.5),
        ("cost", "tax", 0.8 * -0.6 * 0.9 / 1.3),
    ]:
        found = model.effect(X, cause, outcome, confidence=0.999)
        assert found.lower < true < found.upper < found.lower + 0.25
        for totals in (model.total_effects(), model.total_effects(X)):
            assert totals.loc[outcome, cause] == pytest.approx(true, abs=0.05)
    pair = (
        X[["price", "demand"]]
        - X[["cost", "income"]].to_numpy()
        @ np.linalg.lstsq(X[["cost", "income"]], X[["price", "demand"]])[0]
    )
    model = tl.AutoLiNGAM().fit(pair, graph=[("price", "demand"), ("demand", "price")])
    found = model.effect(pair, "price", "demand", confidence=0.999)
    assert "own noise" in found.reason
    assert found.lower < -0.6 < found.upper < found.lower + 0.3


def test_the_model_solves_the_loop(market, tmp_path):
    X, model = market
    model.structural_model_.save(tmp_path / "model.npz")
    scm, rows = tl.StructuralModel.load(tmp_path / "model.npz"), torch.tensor(X.to_numpy()[:50])
    torch.testing.assert_close(scm(scm.noise(rows)), rows)
    weights = torch.tensor(model.adjacency_matrix_)
    cut, pushes = weights.clone(), rows - rows @ weights.T
    cut[2], pushes[:, 2] = 0, 1
    wanted = torch.linalg.solve(torch.eye(5) - cut, pushes.T).T
    torch.testing.assert_close(scm.counterfactual(rows, {"price": 1}), wanted)
    torch.testing.assert_close(scm(scm.noise(rows), {"price": 1}), wanted)
    torch.testing.assert_close(
        scm.counterfactual(rows, {"cost": 0.5}), scm(scm.noise(rows), {"cost": 0.5})
    )
    # The noise is uniform on a box of side 2, and the loop shrinks volumes by 1.3.
    assert scm.log_prob(X).median() == pytest.approx(np.log(1.3 / 2**5), abs=0.15)


def test_a_given_loop_is_fitted(market):
    X, found = market
    model = tl.AutoLiNGAM().fit(X, graph=found.graph_.edit())
    np.testing.assert_allclose(model.adjacency_matrix_, LOOP, atol=0.05)
    assert found.bootstrap(X, 3).n_sampling == 3


def test_a_small_real_table_keeps_its_edges():
    X = load_diabetes(as_frame=True, scaled=False).frame.drop(columns=["s1", "s2", "s4"])
    model = tl.AutoLiNGAM(prior_knowledge=tl.PriorKnowledge(sinks=["target"])).fit(X)
    assert not model.hidden_factors_.size
    assert model.effect(X, "bmi", "target").lower > 0


@pytest.mark.parametrize("seed", range(3))
def test_noise_that_is_mostly_zero_shows_no_hidden_cause(seed):
    weights = tl.datasets.random_graph(15, 10, weights=(0.4, 1), seed=seed).adjacency_matrix
    rng = np.random.default_rng(seed)
    noise = rng.exponential(size=(1500, 15)) * (rng.random((1500, 15)) < 0.1)
    edges = tl.AutoLiNGAM().fit(noise @ np.linalg.inv(np.eye(15) - weights).T).graph_.edges()
    assert set(edges.kind) == {"directed"}


def test_moments_are_solved_where_a_residual_is_a_trace_of_its_variable():
    cause, noise = torch.tensor(np.random.default_rng(0).laplace(size=(2, 500)))
    lines = torch.stack([cause + 1e-10 * noise, cause, cause])
    equations = Equations(lines, noise_features(lines[1:])[0], 1)
    start = np.array([[0, 0.5, 0.5]])
    assert equations.fit(start, start > 0, start < 0).weights.sum() == pytest.approx(1, 1e-3)


def test_an_edge_that_stands_in_for_a_missed_cause_is_not_sure():
    true, false = [], []
    for seed in (20, 21, 22):
        truth = simulate(seed=seed, factors=1, triples=2, faint=1)
        model = tl.AutoLiNGAM().fit(truth.data)
        found, chances = model.graph_.parents(), model.edge_probabilities_
        true += [*chances[found & (truth.weights != 0)]]
        false += [*chances[found & (truth.weights == 0)]]
    assert len(false) > 15
    assert np.median(false) < 0.75 < 0.95 < np.median(true)
