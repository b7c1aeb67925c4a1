"""The default on sites whose slopes differ."""

import numpy as np
import pandas as pd
import pytest
import torch

import torchlingam as tl
from benchmarks.groups_and_gaps import grouped
from tests.data import edge_set, outside_the_model
from tests.simulations import chain
from torchlingam import metrics

pytestmark = outside_the_model

SLOPES = np.array([-1.0, 0.5, 2.0])


def clinics(seed, rows=3000, slopes=SLOPES):
    """The dose varies most where it acts most, so a pooled slope is not the rows' average."""
    rng = np.random.default_rng(seed)
    site = rng.integers(3, size=rows)
    age = rng.uniform(-1, 1, rows)
    dose = site + age + (1 + site) * rng.uniform(-1, 1, rows)
    pain = slopes[site] * dose + age + rng.laplace(size=rows) / 2
    return pd.DataFrame({"site": site, "age": age, "dose": dose, "pain": pain})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("signs_differ", [False, True])
def test_the_graph_is_right(seed, signs_differ):
    tables, truth = grouped(10, [1000] * 4, seed, signs_differ)
    model = tl.AutoLiNGAM().fit(np.vstack(tables), groups=np.repeat(range(4), 1000))
    assert metrics.f1(model.graph_, truth) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_each_site_answers_with_its_own_slope(seed, tmp_path):
    X = clinics(seed)
    model = tl.AutoLiNGAM().fit(X, groups="site")
    assert edge_set(model.graph_) == {("age", "dose"), ("age", "pain"), ("dose", "pain")}
    assert "own slope of 'dose on pain'." in model.explanation_
    model.structural_model_.save(tmp_path / "model")
    scm = tl.StructuralModel.load(tmp_path / "model")
    change = scm.counterfactual(X, {"dose": lambda dose: dose + 1}).pain - X.pain
    np.testing.assert_allclose(change.groupby(X.site).mean(), SLOPES, atol=0.1)
    np.testing.assert_allclose(scm.noise(X).pain.groupby(X.site).mean(), 0, atol=0.01)
    assert model.effect(X, "dose", "pain").estimate == pytest.approx(
        SLOPES[X.site].mean(), abs=0.06
    )
    assert model.diagnose(X).passed
    assert model.bootstrap(X, 3).edges().probability.tolist() == [1, 1, 1]


@pytest.mark.parametrize("seed", range(3))
def test_equal_slopes_keep_the_linear_fit(seed):
    model = tl.AutoLiNGAM().fit(clinics(seed, slopes=np.ones(3)), groups="site")
    assert model.mechanisms_ == "linear"


def test_a_site_that_gave_everyone_one_dose_leaves_the_interval_narrow():
    X = clinics(0, slopes=np.array([2.0, 1, 2]))
    fixed = X.site == 0
    X.loc[fixed, "pain"] += 2 * (0.5 - X.dose[fixed])
    X.loc[fixed, "dose"] = 0.5
    model = tl.AutoLiNGAM().fit(X, groups="site", interventions={0: ["dose"]})
    found = model.effect(X, "dose", "pain")
    assert 1 < found.lower < found.upper < 2


@pytest.mark.parametrize("seed", range(3))
def test_a_noisier_site_is_no_hidden_cause(seed):
    site = np.repeat(range(3), 600)
    X = chain(seed, 1800).mul(1 + site / 2, axis=0)
    model = tl.AutoLiNGAM().fit(X, groups=site)
    assert model.diagnose(X).passed
    drawn = model.structural_model_.sample(4000, generator=torch.manual_seed(0), groups=2)
    assert drawn.std(0).tolist() == pytest.approx(X[site == 2].std().tolist(), rel=0.1)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_group_too_rare_for_the_sample_leaves_each_group_its_own_intercept(weighted):
    rng = np.random.default_rng(0)
    groups = 2 * rng.integers(4, size=250_000) + 1
    groups[:4] = 0, 2, 4, 6
    cause, noise = rng.laplace(size=(2, len(groups)))
    X = pd.DataFrame({"a": cause, "b": cause + noise + groups, "site": groups})
    weights = rng.uniform(0.5, 2, len(X)) if weighted else None
    scm = tl.AutoLiNGAM().fit(X, groups="site", sample_weight=weights).structural_model_
    np.testing.assert_allclose(scm.noise(X).b.groupby(groups).mean(), 0, atol=0.1)
    assert scm.sample(50_000)[:, 1].mean().item() == pytest.approx(X.b.mean(), abs=0.1)


def batches(offsets, rows=3000):
    """Each site's mean of `a` is an offset of measurement, or else a real change that `b` feels."""
    rng = np.random.default_rng(0)
    site, means = rng.integers(5, size=rows), 1.5 * rng.normal(size=(3, 5))
    a = rng.uniform(-2, 2, rows)
    felt = a if offsets else a + means[0, site]
    b = 2 * np.sin(felt) + 0.5 * rng.laplace(size=rows)
    c = 2 * np.hypot(1, b if offsets else b + means[1, site]) + rng.uniform(-1, 1, rows)
    values = np.stack([a, b, c]) + means[:, site]
    return pd.DataFrame(values.T, columns=list("abc")).assign(site=site), felt


@pytest.mark.parametrize("offsets", [False, True])
def test_a_batchs_offsets_are_told_from_means_that_move_effects(offsets, tmp_path):
    X, felt = batches(offsets)
    model = tl.AutoLiNGAM().fit(X, groups="site")
    assert edge_set(model.graph_) == {("a", "b"), ("b", "c")}
    assert ("offsets of measurement" in model.explanation_) == offsets
    assert model.effect(X, "a", "b").estimate == pytest.approx(2 * np.cos(felt).mean(), abs=0.06)
    change = 2 * (np.sin(felt - X.a + 1) - np.sin(felt - X.a - 1))
    found = model.effect(X, "a", "b", values=(-1, 1))
    assert found.estimate == pytest.approx(change.mean(), abs=0.15)
    model.structural_model_.save(tmp_path / "model.npz")
    noise = tl.StructuralModel.load(tmp_path / "model.npz").noise(X).b
    true = X.b - 2 * np.sin(felt)
    assert noise.corr(true - true.groupby(X.site).transform("mean")) > 0.98
    np.testing.assert_allclose(noise.groupby(X.site).mean(), 0, atol=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_batches_that_multiply_are_fitted_on_the_log_scale(seed):
    truth, batch = tl.datasets.random_graph(8, 2000, weights=(0.3, 0.8), seed=seed), np.arange(2000)
    X = truth.data + 2 * np.random.default_rng(seed).normal(size=(4, 8))[batch % 4]
    model = tl.AutoLiNGAM().fit(np.exp(X / X.std()), groups=batch % 4)
    assert "offsets of measurement" not in model.explanation_
    assert tl.metrics.f1(model.graph_, truth.graph) > 0.9


@pytest.mark.parametrize("offsets", [False, True])
@pytest.mark.parametrize("left_out", [1, 4])
def test_a_group_with_no_weight_leaves_each_group_its_own_equation(offsets, left_out):
    X, _ = batches(offsets)
    model = tl.AutoLiNGAM().fit(X, groups="site", sample_weight=1.0 * (X.site != left_out))
    means = model.structural_model_.noise(X).groupby(X.site).mean()
    np.testing.assert_allclose(means.drop(left_out), 0, atol=0.1)
