"""Every estimator crossed with every question, and small changes to a table that change nothing."""

import io
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.base import BaseEstimator

import torchlingam as tl
from tests.data import edge_set, edge_weights, outside_the_model
from tests.simulations import chain
from torchlingam.estimators.groups.base import MultiGroupEstimator
from torchlingam.estimators.series.base import SeriesEstimator
from torchlingam.estimators.series.panel import PanelEstimator
from torchlingam.table import tall

pytestmark = outside_the_model

PUBLIC = [getattr(tl, name) for name in tl.__all__]
ESTIMATORS = [own for own in PUBLIC if isinstance(own, type) and issubclass(own, BaseEstimator)]
every = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda own: own.__name__)


def collider(seed, rows=1000):
    """Curved as well as linear methods can orient it, and so can those for Gaussian noise."""
    a, b, noise = np.random.default_rng(seed).uniform(-1, 1, (3, rows))
    return pd.DataFrame({"a": a, "b": b, "c": a + b + noise})


def in_its_form(estimator, make):
    if issubclass(estimator, MultiGroupEstimator):
        return [make(0), make(1)], "a", "c"
    if issubclass(estimator, PanelEstimator):
        return [make(0), make(1)], "a (wave 1)", "c (wave 1)"
    return make(0), "a", "c"


@cache
def fitted(estimator):
    X, cause, outcome = in_its_form(estimator, collider)
    # CAM orders by curves, and these are lines.
    options = {"prior_knowledge": tl.PriorKnowledge(sinks=["c"])} if estimator is tl.CAM else {}
    return estimator(**options).fit(X), X, cause, outcome


@every
def test_every_estimator_gives_an_effect(estimator):
    model, X, cause, outcome = fitted(estimator)
    found = pickle.loads(pickle.dumps(model)).effect(X, cause, outcome)
    assert found.estimate == pytest.approx(1, abs=0.12)
    assert found.lower < found.estimate < found.upper


@every
def test_every_estimator_gives_a_structural_model(estimator, tmp_path):
    model, _, cause, outcome = fitted(estimator)
    model.structural_model_.save(tmp_path / "model")
    scm = tl.StructuralModel.load(tmp_path / "model")
    place = scm.feature_names_in_.tolist().index(outcome)
    low, high = (
        scm.sample(500, {cause: value}, torch.Generator().manual_seed(0))[:, place].mean().item()
        for value in (-0.5, 0.5)
    )
    assert high - low == pytest.approx(1, abs=0.15)


@every
def test_every_estimator_gives_a_structural_model_that_attributes(estimator):
    model, _, cause, outcome = fitted(estimator)
    scm = model.structural_model_
    place = scm.feature_names_in_.tolist().index(cause)
    rows = scm.sample(200, {cause: 2.0}, torch.Generator().manual_seed(0))
    groups = [0] * 200 if issubclass(estimator, MultiGroupEstimator) else None
    parts = scm.attribute(rows, outcome, groups=groups)
    assert parts.mean(0).argmax() == place


@every
def test_every_estimator_diagnoses_and_resamples(estimator):
    model, X, *_ = fitted(estimator)
    assert not model.diagnose(X, 0.001).independence.dependent.any()
    resamples = model.bootstrap(X, n_sampling=2)
    assert len((resamples[0] if isinstance(resamples, list) else resamples).edges()) >= 2


@every
def test_no_estimator_trusts_unrelated_random_walks(estimator):
    def walks(seed):
        steps = np.random.default_rng(seed).laplace(size=(400, 4))
        return pd.DataFrame(steps.cumsum(0))

    X = in_its_form(estimator, walks)[0]
    if issubclass(estimator, SeriesEstimator):
        assert not estimator().fit(X).graph_.edges().query("cause != effect").size
        return
    with pytest.warns(tl.AssumptionWarning, match="not independent"):
        assert not edge_set(estimator().fit(X).graph_)


def faint_pairs(rows):
    X = np.random.default_rng(0).laplace(size=(rows, 12))
    X[:, 1::2] += 7.5 / rows**0.5 * X[:, ::2]
    return pd.DataFrame(X).add_prefix("v")


CHANGES = {
    "a gap": lambda X: X.assign(v3=X.v3.mask(X.index == 7)),
    "a flag": lambda X: X.assign(flag=np.random.default_rng(1).integers(2, size=len(X))),
    "a category": lambda X: X.assign(k=np.random.default_rng(1).choice(list("pqr"), len(X))),
    "a row": lambda X: pd.concat([X, X[:1] / 2], ignore_index=True),
    "a constant and a counter": lambda X: X.assign(k=3.0, n=range(len(X))),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(("rows", "held"), [(3000, None), (20_000, None), (150_000, 1 << 18)])
def test_a_small_change_leaves_the_graph_alone(rows, held, change, monkeypatch):
    monkeypatch.setattr(tall, "MOST_HELD_CELLS", held or tall.MOST_HELD_CELLS)
    X = faint_pairs(rows)
    for table in (X, CHANGES[change](X)):
        pairs = set(map(frozenset, edge_weights(tl.AutoLiNGAM().fit(table))))
        assert pairs == {frozenset([f"v{k}", f"v{k + 1}"]) for k in range(0, 12, 2)}


def test_rows_that_are_not_held_keep_their_groups_gaps_and_experiments(monkeypatch):
    monkeypatch.setattr(tall, "MOST_HELD_CELLS", 1 << 16)
    rng, X = np.random.default_rng(0), chain(0, 200_000, (0.9, 0.02))
    site = rng.integers(3, size=len(X))
    X["b"] = X.b.where(site != 2, rng.laplace(size=len(X)))
    X = (X + 3 * site[:, None]).mask(rng.random(X.shape) < 0.1).assign(site=site)
    model = tl.AutoLiNGAM(mechanisms="linear").fit(X, groups="site", interventions={2: ["b"]})
    assert "all 200,000 rows" in model.explanation_
    assert set(map(frozenset, edge_weights(model))) >= {frozenset("ab"), frozenset("bc")}
    assert edge_weights(model)["a", "b"] == pytest.approx(0.9, abs=0.07)


@pytest.mark.parametrize("rows", [500, 30_000])
def test_a_file_and_its_frame_leave_out_the_same_columns(rows):
    X = chain(0, rows)
    X = X.assign(n=range(1, rows + 1), k="north", twice=2 * X.b, total=X.a + X.d)
    X["day"] = pd.date_range("2020-01-01", periods=rows, freq="h")
    with pytest.warns(UserWarning, match="Left out"):
        saved = tl.read_table(io.StringIO(X.to_csv(index=False)))
    known = tl.PriorKnowledge(exogenous=["a", "k"])
    from_frame, from_file = tl.AutoLiNGAM(prior_knowledge=known).fit(X), tl.AutoLiNGAM().fit(saved)
    assert from_frame.graph_.names == list("abcd")
    assert edge_weights(from_frame) == pytest.approx(edge_weights(from_file))
    assert from_frame.effect(X, "a", "c").estimate == pytest.approx(-0.72, abs=0.15)
    with pytest.raises(tl.DataError, match="'twice' copies 'b'"):
        tl.DirectLiNGAM().fit(X[["a", "b", "twice"]])


def test_a_tensors_columns_keep_their_numbers_beside_a_dead_unit(tmp_path):
    X = torch.tensor(np.insert(chain(0).to_numpy(), 1, 0, 1))
    model = tl.AutoLiNGAM().fit(X)
    assert model.adjacency_matrix_.nonzero().tolist() == [[2, 0], [3, 2], [4, 3]]
    assert model.causal_order_ == [0, 2, 3, 4, 1]
    assert model.effect(X, 2, 3).estimate == pytest.approx(-0.8, abs=0.05)
    model.structural_model_.save(tmp_path / "model")
    after = tl.StructuralModel.load(tmp_path / "model").counterfactual(X, {3: 7.0})
    assert (after[:, 2] == 7).all()


def test_figures_joined_on_from_a_short_table_are_no_totals():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.laplace(size=(14, 16))[rng.integers(14, size=300)])
    assert tl.AutoLiNGAM(mechanisms="linear").fit(X).n_features_in_ == 16


def test_columns_that_share_no_row_get_no_edge():
    X = chain(0, 3000, (0.9,)).assign(c=lambda X: X.a + chain(1, 3000).a)
    model = tl.AutoLiNGAM().fit(X.assign(b=X.b[:1500], c=X.c[1500:]))
    assert edge_weights(model) == pytest.approx({("a", "b"): 0.9, ("a", "c"): 1}, abs=0.07)
    assert "no edge can show between 'b with c'" in model.explanation_


def test_a_confounder_with_hundreds_of_levels_is_absorbed():
    rng, X = np.random.default_rng(0), chain(0, 5000, (0.5,))
    shop, means = rng.integers(500, size=5000), rng.normal(0, 2, 500)
    X = (X + np.outer(means[shop], [1, -2])).assign(shop=[f"s{number}" for number in shop])
    X["sold"] = X.b + 2 * means[shop] + rng.logistic(size=5000) > 0
    model = tl.AutoLiNGAM().fit(X)
    assert set(edge_weights(model)) == {("a", "b"), ("b", "sold")}
    assert model.effect(X, "a", "b").estimate == pytest.approx(0.5, abs=0.05)
    drawn = model.structural_model_.sample(5000, None, torch.Generator().manual_seed(0)).detach()
    assert drawn.std(0)[:2].tolist() == pytest.approx(X[["a", "b"]].std().tolist(), rel=0.1)


def test_weights_undo_a_sample_that_follows_the_outcome():
    X = chain(0, 30_000, (0.9, 0.8))
    chance = np.where(X.b > 0, 0.4, 0.05)
    X = X.assign(w=1 / chance)[np.random.default_rng(1).random(len(X)) < chance]
    model = tl.AutoLiNGAM().fit(X, sample_weight="w")
    slope = np.polyfit(X.a, X.b, 1, w=X.w**0.5)[0]
    assert edge_set(model.graph_) == {("a", "b"), ("b", "c")}
    assert edge_weights(model)["a", "b"] == pytest.approx(slope)
    assert model.effect(X, "a", "b").estimate == pytest.approx(slope)
    assert model.summary(X).lower[0] < 0.9 < model.summary(X).upper[0]
    beside = tl.AutoLiNGAM().fit(X.drop(columns="w"), sample_weight=1000 * X.w)
    np.testing.assert_allclose(beside.adjacency_matrix_, model.adjacency_matrix_)
    assert model.bootstrap(X, 3).edges().probability.tolist()[:2] == [1, 1]
    with pytest.raises(tl.DataError, match=r"weight of row \d+ is -"):
        tl.AutoLiNGAM().fit(X.assign(w=-X.w), sample_weight="w")


@pytest.mark.parametrize("rows", [2000, 50_000])
def test_a_sparse_matrix_gives_the_dense_result(rows):
    X = (np.random.default_rng(0).random((rows, 3)) < 0.2) * chain(0, rows, (0, 0)).to_numpy()
    X = X.cumsum(1)
    model = tl.AutoLiNGAM().fit(sparse.coo_array(X))
    np.testing.assert_allclose(model.adjacency_matrix_, np.eye(3, k=-1), atol=0.06)
    np.testing.assert_allclose(model.adjacency_matrix_, tl.AutoLiNGAM().fit(X).adjacency_matrix_)
    assert model.effect(sparse.csr_array(X), 0, 2).estimate == pytest.approx(1, abs=0.1)


def thermostat(seed, steps=1500):
    rng, room, rows = np.random.default_rng(seed), 20.0, []
    for _ in range(steps):
        rows.append((room, "on" if 19 - room > rng.logistic() else "off"))
        room += 1.5 * (rows[-1][1] == "on") + 0.2 * (18 - room) + rng.normal(0, 0.4)
    return pd.DataFrame(rows, columns=["room", "heater"])


def test_a_series_takes_a_switch():
    X = thermostat(0)
    model = tl.VARLiNGAM().fit(X)
    edges = {(e.cause, e.effect, e.lag) for e in model.graph_.edges().itertuples()}
    assert edges == {("room", "heater", 0), ("heater", "room", 1), ("room", "room", 1)}
    found = model.effect(X, "heater", "room", 1, values=("off", "on"))
    assert found.estimate == pytest.approx(1.5, abs=0.08)
    cold = model.counterfactual(X[:200], {"heater": "off"})
    assert set(cold.heater) == {"off"}
    assert cold.room[50:].mean() == pytest.approx(18, abs=0.6)
    assert not model.diagnose(X, 0.001).independence.dependent.any()
    assert model.bootstrap(X, 2).n_failed == 0
    assert model.structural_model_.log_prob(model.windows(X)).notna().all()


def test_a_series_takes_curves():
    drive, noise = np.random.default_rng(0).uniform(-2, 2, (2, 1500))
    X = pd.DataFrame({"x": drive, "y": np.roll(drive, 1) ** 2 + noise / 2})
    assert tl.VARLiNGAM().fit(X).graph_.edges().empty
    model = tl.VARLiNGAM(mechanisms="auto").fit(X)
    assert model.graph_.edges()[["cause", "lag", "shape"]].to_numpy().tolist() == [
        ["x", 1, "curve"]
    ]
    assert model.effect(X, "x", "y", 1, values=(0, 1.5)).estimate == pytest.approx(2.25, abs=0.2)
