"""The default with networks."""

import numpy as np
import pandas as pd
import pytest
import torch

import torchlingam as tl
from tests.data import edge_set, outside_the_model
from torchlingam.constraints import Constraints
from torchlingam.search.networks import OrderSearch, Scores

pytestmark = outside_the_model
QUICK = tl.regressors.Network(steps=400)
TRUE = {("a", "c"), ("b", "c"), ("c", "d")}


def outcome(a, b):
    return np.sin(2 * a * b)


@pytest.fixture(scope="module")
def X():
    a, b, *noise = np.random.default_rng(0).normal(size=(4, 3000))
    c = outcome(a, b) + 0.2 * noise[0]
    return pd.DataFrame({"a": a, "b": b, "c": 10 * c + 50, "d": c**2 + 0.2 * noise[1]})


@pytest.fixture(scope="module")
def model(X):
    return tl.AutoLiNGAM(mechanisms="network").fit(X)


def test_a_joint_function_is_found_and_replayed(X, model):
    assert model.mechanisms_ == "network"
    assert edge_set(model.graph_) == TRUE
    assert set(model.graph_.edges().kind) == {"directed"}
    assert tl.metrics.aupr(model.edge_probabilities_, model.graph_) == 1
    after = model.structural_model_.counterfactual(X, {"a": 0.5})
    wanted = X.c + 10 * (outcome(0.5, X.b) - outcome(X.a, X.b))
    assert (after.c - wanted).abs().median() < 1
    assert model.residuals(X).c.std() < 3.5


def test_the_mechanism_is_a_density_with_gradients(X, model, tmp_path):
    model.structural_model_.save(tmp_path / "model.npz")
    scm, rows = tl.StructuralModel.load(tmp_path / "model.npz"), torch.tensor(X.to_numpy()[:20])
    torch.testing.assert_close(scm.log_prob(rows), model.structural_model_.log_prob(rows))
    rows[0, 2] = 500  # far past where the chances underflow
    torch.testing.assert_close(scm(scm.noise(rows)), rows)
    grid = rows[1].repeat(4001, 1)
    grid[:, 2] = torch.linspace(10, 90, 4001)
    total = scm.log_prob(grid, do=["a", "b", "d"]).exp().sum() * 0.02
    assert total.item() == pytest.approx(1, abs=0.01)
    dose = torch.tensor(0.3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda x: scm.counterfactual(rows[1:4], {"a": x}), dose, atol=1e-4
    )


def test_the_users_own_architecture_is_trained(X):
    def factory(inputs):
        layers = torch.nn.Linear(inputs, 32), torch.nn.Linear(32, 32), torch.nn.Linear(32, 1)
        return torch.nn.Sequential(
            layers[0], torch.nn.SiLU(), layers[1], torch.nn.SiLU(), layers[2]
        )

    state = torch.get_rng_state()
    model = tl.AutoLiNGAM(mechanisms=tl.regressors.Network(factory)).fit(X)
    assert torch.equal(state, torch.get_rng_state())
    assert edge_set(model.graph_) == TRUE
    assert model.residuals(X).c.std() < 5  # of 7
    assert abs(model.residuals(X).c.mean()) < 0.01
    assert any(isinstance(own, torch.nn.SiLU) for own in model.structural_model_.modules())


def test_knowledge_and_given_graphs_hold(X):
    known = tl.PriorKnowledge(tiers=[["d"], ["c"]], forbidden_edges=[("a", "c")])
    edges = edge_set(tl.AutoLiNGAM(prior_knowledge=known, mechanisms=QUICK).fit(X).graph_)
    assert ("d", "c") in edges
    assert ("a", "c") not in edges
    given = tl.AutoLiNGAM(mechanisms=QUICK).fit(X.mask(X > 65), graph=list(TRUE))
    assert edge_set(given.graph_) == TRUE
    assert given.residuals(X).c.std() < 5


def test_what_networks_cannot_take_is_named(X):
    model = tl.AutoLiNGAM(mechanisms="network")
    with pytest.raises(tl.DataError, match="categories of 'site'"):
        model.fit(X.assign(site=np.random.default_rng(0).choice(list("xyz"), len(X))))
    with pytest.raises(tl.DataError, match="200 rows"):
        model.fit(X[:100])


def test_the_order_search_finds_the_best_of_all_orders():
    import itertools

    rng, size = np.random.default_rng(0), 5
    candidates = np.array([np.delete(range(size), v) for v in range(size)])
    scores = Scores(candidates, rng.random((size, 16)))
    found = OrderSearch(scores, Constraints.none(size), np.zeros((size, size))).run(
        np.arange(size), 0
    )

    def best(variable, before):
        allowed = sum(1 << k for k, own in enumerate(candidates[variable]) if own in before)
        return min(scores.losses[variable, s] for s in range(16) if not s & ~allowed)

    least = min(
        sum(best(v, order[:k]) for k, v in enumerate(order))
        for order in itertools.permutations(range(size))
    )
    subsets = (scores.bits() * found.parents).sum(1)
    assert scores.losses[range(size), subsets].sum() == pytest.approx(least)


def test_auto_points_to_networks_and_claims_no_arrow():
    sample = tl.datasets.random_mechanisms(10, 2000, kind="noisy_network")
    model = tl.AutoLiNGAM().fit(sample.data)
    assert "mechanisms='network'" in model.explanation_
    assert set(model.graph_.edges().kind) == {"undecided"}


def test_few_rows_give_few_sure_edges_that_are_false():
    false = 0
    for seed in range(3):
        sample = tl.datasets.random_mechanisms(10, 200, kind="noisy_network", seed=seed)
        chances = tl.AutoLiNGAM(mechanisms="network").fit(sample.data).edge_probabilities_
        false += (np.asarray(chances)[~sample.graph.parents()] > 0.9).sum()
    assert false <= 6
