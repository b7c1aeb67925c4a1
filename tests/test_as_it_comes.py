"""Categories, gaps, false values, groups and experiments, through the fit and all that follows."""

import numpy as np
import pandas as pd
import pytest
import torch

import torchlingam as tl
from tests.data import edge_set, edge_weights, outside_the_model, shared_folder
from tests.simulations import chain

pytestmark = outside_the_model

CHAIN = {("a", "b"): 0.9, ("b", "c"): -0.8, ("c", "d"): 0.9}


def market(seed, rows=1500):
    rng = np.random.default_rng(seed)
    region = rng.integers(4, size=rows)
    price = np.array([0, 3, 1, 2])[region] + rng.uniform(-1, 1, rows)
    sales = np.array([2, 0, 3, -1])[region] + rng.laplace(size=rows)
    return pd.DataFrame({"region": region, "price": price, "sales": sales})


def trial(seed, rows=3000, dose=None):
    rng = np.random.default_rng(seed)
    natural, luck, noise = rng.uniform(-2, 2, rows), rng.logistic(size=rows), rng.laplace(size=rows)
    X = pd.DataFrame({"dose": natural if dose is None else dose + 0 * natural})
    X["treated"] = X.dose + luck > 0
    X["outcome"] = 0.5 * X.dose + 2 * X.treated + noise
    return X


def sites(seed, rows=400):
    rng, site = np.random.default_rng(seed), np.repeat([0, 1, 2], rows)
    dose = 3 * site + rng.uniform(-1, 1, len(site))
    pain = 5 * site - 0.8 * dose + rng.uniform(-1, 1, len(site))
    return pd.DataFrame(
        {"site": np.array(["north", "east", "west"])[site], "dose": dose, "pain": pain}
    )


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("labels", [[0, 1, 2, 3], [2, 1, 0, 3], list("nesw")])
def test_the_graph_does_not_depend_on_the_codes(labels, seed):
    X = market(seed)
    model = tl.AutoLiNGAM().fit(X.assign(region=np.array(labels)[X.region]))
    edges = model.graph_.edges()
    assert edge_set(model.graph_) == {("region", "price"), ("region", "sales")}
    assert edges["shape"].tolist() == ["levels"] * 2
    assert edges.weight.isna().all()
    assert model.adjacency_matrix_[1:, 0].tolist() == [1, 1]


def test_a_dose_keeps_its_slope_unless_it_is_named_a_category():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.choice([0, 1, 2, 5], 1000)})
    X["pain"] = -0.7 * X.dose + rng.laplace(size=1000)
    assert edge_weights(tl.AutoLiNGAM().fit(X)) == pytest.approx({("dose", "pain"): -0.7}, abs=0.06)
    named = tl.AutoLiNGAM(categorical=["dose"]).fit(X)
    assert named.graph_.edges()["shape"].tolist() == ["levels"]
    assert named.effect(X, "dose", "pain", (0, 5)).estimate == pytest.approx(-3.5, abs=0.3)


def test_an_edge_into_a_binary_variable_has_log_odds():
    X = trial(0)
    model = tl.AutoLiNGAM().fit(X)
    truth = {("dose", "treated"): 1, ("dose", "outcome"): 0.5, ("treated", "outcome"): 2}
    assert edge_weights(model) == pytest.approx(truth, abs=0.12)
    np.testing.assert_allclose(model.summary(X).weight, model.graph_.edges().weight)
    assert model.diagnose(X).passed
    found = model.effect(X, "dose", "outcome", (0, 1))
    assert found.lower < 0.5 + 2 * (0.7311 - 0.5) < found.upper
    assert model.total_effects().loc["outcome", "treated"] == pytest.approx(2, abs=0.15)


def test_what_if_passes_through_a_binary_variable():
    X = trial(0)
    scm = tl.AutoLiNGAM().fit(X).structural_model_
    pd.testing.assert_frame_equal(scm.counterfactual(X, {"dose": X.dose}), X, check_exact=True)
    after, truth = scm.counterfactual(X, {"dose": 1.0}), trial(0, dose=1.0)
    assert after.treated.dtype == bool
    assert after.outcome.mean() == pytest.approx(truth.outcome.mean(), abs=0.07)
    assert after.treated[X.treated & (X.dose < 1)].all()
    dose = torch.tensor(0.0, dtype=torch.float64, requires_grad=True)
    drawn = scm.sample(4000, {"dose": dose}, torch.Generator().manual_seed(0))
    assert set(drawn[:, 1].tolist()) == {0, 1}
    assert float(torch.autograd.grad(drawn[:, 2].mean(), dose)[0]) == pytest.approx(1, abs=0.1)


def test_labels_go_in_and_come_out(tmp_path):
    X = market(0).assign(region=lambda X: np.array(list("nesw"))[X.region])
    model = tl.AutoLiNGAM().fit(X)
    model.structural_model_.save(tmp_path / "model")
    after = tl.StructuralModel.load(tmp_path / "model").counterfactual(X, {"region": "e"})
    assert set(after.region) == {"e"}
    assert after.price.between(1.9, 4.1).all()
    assert model.effect(X, "region", "sales", ("n", "s")).estimate == pytest.approx(1, abs=0.3)
    shape = model.edge_shape("region", "price").to_dict()
    assert shape == pytest.approx({"n": 0, "e": 3, "s": 1, "w": 2}, abs=0.1)
    assert model.bootstrap(X, 5).consensus().edges()["shape"].tolist() == ["levels"] * 2
    for call, message in [
        (lambda: model.effect(X, "region", "price"), "Give two of its levels"),
        (lambda: model.effect(X, "price", "region"), "is a category"),
        (
            lambda: model.structural_model_.sample(1, {"region": "x"}),
            "'x', which the model has not seen",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_rare_levels_and_names_of_rows_are_told():
    X = market(0).astype({"region": str}).assign(name=[f"shop {i}" for i in range(1500)])
    X.loc[:2, "region"] = ["x", "y", "z"]
    with pytest.warns(tl.AssumptionWarning) as caught:
        model = tl.AutoLiNGAM().fit(X)
    assert [str(w.message) for w in caught if "levels" in str(w.message)] == [
        "Pooled the rare levels 'x', 'y' and 'z' of 'region'.",
        "Left out 'name': it has 1,500 levels in 1,500 rows.",
    ]
    assert edge_set(model.graph_) == {("region", "price"), ("region", "sales")}
    assert model.structural_model_.counterfactual(X).region.equals(X.region)


def with_gaps(seed, rows=2500):
    X = chain(seed, rows)
    return X.assign(b=X.b.mask(X.d + np.random.default_rng([seed, 1]).logistic(size=rows) > 0))


@pytest.mark.parametrize("seed", range(3))
def test_gaps_that_follow_the_outcome_bias_nothing(seed):
    X = with_gaps(seed)
    model = tl.AutoLiNGAM().fit(X)
    assert edge_weights(model) == pytest.approx(CHAIN, abs=0.06)
    assert not model.excluded_rows_
    np.testing.assert_allclose(model.summary(X).weight, model.graph_.edges().weight)
    assert model.effect(X, "b", "d").estimate == pytest.approx(-0.72, abs=0.1)
    assert edge_set(model.bootstrap(X, 5).consensus(0.7)) == set(CHAIN)
    after = model.structural_model_.counterfactual(X, {"a": 0.0})
    assert after.isna().equals(X.isna())


def test_intervals_allow_for_the_gaps():
    covered = []
    for X in (with_gaps(seed, 600) for seed in range(25)):
        row = tl.AutoLiNGAM(prior_knowledge=tl.PriorKnowledge(tiers=list("abcd"))).fit(X).summary(X)
        row = row.set_index(["cause", "effect"])
        covered += [row.lower[edge] < weight < row.upper[edge] for edge, weight in CHAIN.items()]
    assert np.mean(covered) >= 0.87


def test_a_fit_with_gaps_ignores_units_and_order():
    X = with_gaps(0, 600).assign(k=lambda X: X.a + np.random.default_rng(0).logistic(size=600) > 0)
    X["k"] = X.k.astype(float).mask(X.index % 5 == 0)
    moved = (X * 1000 + 7).sample(frac=1, random_state=0).iloc[:, ::-1]
    one, other = (tl.AutoLiNGAM().fit(t).graph_.subgraph(X.columns).edges() for t in (X, moved))
    np.testing.assert_allclose(one.strength, other.strength, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_so_does_one_of_a_balanced_trial_with_a_floor_a_count_and_a_curve(seed):
    rng, rows = np.random.default_rng(seed), np.arange(404)
    X = pd.DataFrame({"arm": rows % 2, "sex": rows // 2 % 2, "age": rng.gamma(6, size=404)})
    X["dose"] = (X.arm + X.age / 3 - 2 + rng.logistic(size=404) / 2).clip(lower=0).round(1)
    X["visits"] = rng.poisson(np.exp(1.5 + np.tanh(X.dose) + X.sex / 2)).astype(float)
    X["pain"] = np.cos(X.dose) * 2 + X.visits / 9 + X.sex + rng.laplace(size=404) / 2
    X[["dose", "visits"]] = X[["dose", "visits"]].mask(rng.random((404, 2)) < 0.15)
    one, other = (
        tl.AutoLiNGAM().fit(own.reset_index(drop=True))
        for own in (
            X.sample(frac=1, random_state=0),
            X.sample(frac=1, random_state=1).iloc[:, ::-1],
        )
    )
    assert one.mechanisms_ == "flexible"
    one, other = (model.graph_.subgraph(X.columns).edges() for model in (one, other))
    pd.testing.assert_frame_equal(one, other, atol=1e-5)


@pytest.mark.parametrize(
    "spoil",
    [lambda b: -99, lambda b: 999, lambda b: b[60:].mean()],
    ids=["-99", "999", "mean"],
)
def test_false_values_become_gaps(spoil):
    X = chain(0, 1500)
    X.loc[:59, "b"] = spoil(X.b)
    with pytest.warns(tl.AssumptionWarning, match=r"In 'b', took .* \(60 cells\) for gaps"):
        model = tl.AutoLiNGAM().fit(X)
    assert edge_weights(model) == pytest.approx(CHAIN, abs=0.06)
    assert model.effect(X, "b", "c").estimate == pytest.approx(-0.8, abs=0.08)
    assert model.structural_model_.counterfactual(X).equals(X)


@pytest.mark.parametrize(
    "change",
    [lambda b: b.clip(lower=0), lambda b: b.clip(upper=1.5), lambda b: (b + 50) * (b > -2)],
)
def test_zeros_and_a_sensors_limit_are_readings(change):
    X = chain(0, 1500)
    assert "gaps" not in tl.AutoLiNGAM().fit(X.assign(b=change(X.b))).explanation_


def test_other_estimators_name_what_they_cannot_take():
    with pytest.raises(tl.DataError, match=r"column 'b', row \d+.*Use AutoLiNGAM"):
        tl.DirectLiNGAM().fit(with_gaps(0))
    with pytest.raises(tl.DataError, match=r"'site'.*Use AutoLiNGAM"):
        tl.PC().fit(sites(0))
    with pytest.warns(tl.AssumptionWarning, match="'region'.*Use AutoLiNGAM"):
        tl.DirectLiNGAM().fit(market(0))
    with pytest.warns(tl.AssumptionWarning, match="'b' holds -99 in 60 rows"):
        tl.GES().fit(chain(0).assign(b=lambda X: X.b.mask(X.index < 60, -99)))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X: X.assign(b=X.b[:1], c=np.nan)[["b", "c"]], "No column is left"),
        (
            lambda X: X.assign(a=X.a[:1000], b=X.b.replace(X.b[3], np.inf)),
            "infinite value is in column 'b', row 3",
        ),
    ],
)
def test_gaps_that_cannot_be_drawn_are_named(spoil, message):
    with pytest.raises(tl.DataError, match=message):
        tl.AutoLiNGAM().fit(spoil(chain(0)))


@pytest.mark.parametrize("by_name", [True, False])
def test_groups_have_their_own_means(by_name, tmp_path):
    table = sites(0)
    X = table if by_name else table.drop(columns="site")
    model = tl.AutoLiNGAM().fit(X, groups="site" if by_name else table.site)
    assert edge_weights(model) == pytest.approx({("dose", "pain"): -0.8}, abs=0.06)
    weight = model.graph_.edges().weight[0]
    assert model.effect(X, "dose", "pain").estimate == pytest.approx(weight)
    assert model.summary(X[400:]).weight[0] == pytest.approx(-0.8, abs=0.08)
    assert model.total_effects().loc["pain", "dose"] == pytest.approx(weight)
    assert model.diagnose(X).passed
    assert model.residuals(X).pain.abs().max() < 1.1
    assert model.bootstrap(X, 5).edges().probability.tolist() == [1]
    model.structural_model_.save(tmp_path / "model")
    scm = tl.StructuralModel.load(tmp_path / "model")
    after = scm.counterfactual(
        X, {"dose": lambda dose: dose + 1}, groups=None if by_name else table.site
    )
    np.testing.assert_allclose(after.pain - X.pain, weight, atol=1e-6)
    drawn = scm.sample(2000, generator=torch.Generator().manual_seed(0), groups="west").detach()
    assert drawn.mean(0).tolist() == pytest.approx([6, 10 - 4.8], abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_an_experiment_decides_a_gaussian_chain(seed):
    noise = np.random.default_rng(seed).normal(size=(3, 1200))
    was_set = np.arange(1200) >= 600
    b = np.where(was_set, 2 + 2 * noise[1], noise[0] + noise[1])
    X = pd.DataFrame({"a": noise[0], "b": b, "c": b + noise[2]})
    model = tl.AutoLiNGAM().fit(X, groups=was_set, interventions={True: ["b"]})
    assert edge_set(model.graph_) == {("a", "b"), ("b", "c")}
    assert edge_weights(model) == pytest.approx({("a", "b"): 1, ("b", "c"): 1}, abs=0.12)
    assert model.effect(X, "a", "c").estimate == pytest.approx(1, abs=0.2)
    assert model.diagnose(X).passed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": "place"}, "not a column"),
        ({"groups": [1, 2]}, "groups has 2 values for 1,200 rows"),
        ({"groups": "dose"}, "1,200 groups"),
        ({"interventions": {"east": ["dose"]}}, "needs groups"),
        ({"groups": "site", "interventions": {"south": ["dose"]}}, "the group 'south'"),
    ],
)
def test_bad_groups_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        tl.AutoLiNGAM().fit(sites(0), **options)


def test_everything_at_once(tmp_path):
    rng, X = np.random.default_rng(0), trial(0, 2000)
    X["site"] = rng.choice(["x", "y"], len(X))
    X["blood"] = X.dose**2 + 2 * (X.site == "x") + rng.uniform(-1, 1, len(X))
    X["treated"] = X.treated.map({True: "yes", False: "no"})
    X = X.mask((rng.random(X.shape) < 0.04) & (X.columns != "site"))
    model = tl.AutoLiNGAM().fit(X, groups="site")
    assert model.mechanisms_ == "flexible"
    assert set(edge_weights(model)) == {
        ("dose", "treated"),
        ("dose", "outcome"),
        ("treated", "outcome"),
        ("dose", "blood"),
    }
    assert model.effect(X, "treated", "outcome", ("no", "yes")).estimate == pytest.approx(
        2, abs=0.2
    )
    assert model.effect(X, "dose", "blood", (0, 1)).estimate == pytest.approx(1, abs=0.3)
    assert len(model.diagnose(X).independence) == 6
    assert model.bootstrap(X, 2).n_failed == 0
    model.structural_model_.save(tmp_path / "model")
    scm = tl.StructuralModel.load(tmp_path / "model")
    assert scm.counterfactual(X).equals(X.drop(columns="site"))
    assert scm.log_prob(X).isna().equals(X.isna().any(axis=1))


def test_the_penguins_bills_do_not_shrink_with_their_flippers():
    X = tl.read_table(shared_folder("real/as_saved") / "penguins.csv")
    edges = tl.AutoLiNGAM().fit(X).graph_.edges()
    pair = edges[
        edges[["cause", "effect"]].isin(["flipper_length_mm", "bill_depth_mm"]).all(axis=1)
    ]
    assert {"species", "bill_depth_mm"} in [
        set(ends) for ends in edges[["cause", "effect"]].to_numpy()
    ]
    assert not (pair.weight < 0).any()
