import io
import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn.neighbors import KNeighborsRegressor

import torchlingam as tl
from tests.data import CASES, outside_the_model
from tests.simulations import chain, clinic

pytestmark = outside_the_model

ORDER = tl.PriorKnowledge(tiers=[["age"], ["dose"], ["blood"], ["pain"]])
FITS = {
    "linear": lambda: tl.DirectLiNGAM().fit(clinic(0)),
    "flexible": lambda: tl.AutoLiNGAM().fit(clinic(0)),
    "gam": lambda: tl.RESIT().fit(clinic(0)),
    "mlp": lambda: tl.RESIT("mlp", prior_knowledge=ORDER).fit(clinic(0, 400)),
}


@pytest.fixture(scope="module", params=FITS)
def scm(request):
    return FITS[request.param]().structural_model_


def rows(count=50):
    return torch.tensor(clinic(1, count).to_numpy())


def test_changing_nothing_returns_the_data(scm):
    X = clinic(1, 50)
    pd.testing.assert_frame_equal(scm.counterfactual(X), X, check_exact=True)
    same = scm.counterfactual(X, {"age": lambda age: age, "dose": X.dose})
    pd.testing.assert_frame_equal(same, X, check_exact=True)
    torch.testing.assert_close(scm(scm.noise(rows())), rows())


def test_samples_follow_the_residuals_and_the_intervention():
    X = chain(0, 5000, noise="exponential") + 100
    scm = tl.DirectLiNGAM().fit(X).structural_model_
    drawn = scm.sample(5000, generator=torch.Generator().manual_seed(0)).detach()
    assert min(stats.ks_2samp(drawn[:, v], X.iloc[:, v]).pvalue for v in range(4)) > 1e-3
    moved = scm.sample(5000, {"b": 105.0}, torch.Generator().manual_seed(0)).detach()
    assert torch.equal(moved[:, 0], drawn[:, 0])
    assert float(moved[:, 2].mean()) == pytest.approx(100 - 0.8 * 5 + 1, abs=0.15)


def test_correlated_background_stays_correlated():
    shared, *noise = np.random.default_rng(0).laplace(size=(4, 3000))
    X = pd.DataFrame({"a": shared + noise[0], "b": shared + noise[1]})
    X["c"] = X.a + X.b + noise[2]
    model = tl.DirectLiNGAM(prior_knowledge=tl.PriorKnowledge(exogenous=["a", "b"])).fit(X)
    drawn = model.structural_model_.sample(3000, generator=torch.Generator().manual_seed(0))
    np.testing.assert_allclose(np.corrcoef(drawn.detach().T), X.corr(), atol=0.06)


@pytest.mark.parametrize("seed", range(4))
def test_a_rare_level_follows_its_parent_as_often_as_in_the_data(seed):
    rng, shares = np.random.default_rng(seed), 0.6 ** np.arange(10)
    parent, other = rng.choice(10, (2, 5000), p=shares / shares.sum())
    X = pd.DataFrame({"a": parent, "b": np.where(rng.random(5000) < 0.8, parent, other)})
    model = tl.AutoLiNGAM(categorical=["a", "b"])
    scm = model.fit(X, graph=tl.CausalGraph.from_edges([("a", "b")])).structural_model_
    for level in range(10):
        drawn = scm.sample(4000, {"a": level}, torch.Generator().manual_seed(0))[:, 1]
        seen = (X.b[X.a == level] == level).mean()
        assert (drawn == level).double().mean().item() == pytest.approx(seen, abs=0.03)


def mean_under(scm, **do):
    return scm.sample(500, do, torch.Generator().manual_seed(0))[:, -1].mean().item()


@pytest.mark.parametrize("seed", range(3))
def test_a_product_of_bounded_causes_holds_up_to_their_corners(seed):
    a, b, noise = np.random.default_rng(seed).uniform(-1, 1, (3, 3000))
    X = pd.DataFrame({"a": a, "b": b, "y": a + b + 2 * a * b + 0.3 * noise})
    scm = tl.AutoLiNGAM().fit(X).structural_model_
    for a, b in (0.5, 0.5), (0.99, 0.99), (-0.99, 0.99), (1.05, 0.5):
        assert mean_under(scm, a=a, b=b) == pytest.approx(a + b + 2 * a * b, abs=0.1)


def test_two_last_values_that_nearly_tie_give_no_steep_slope_past_them():
    a, b, noise = np.random.default_rng(0).laplace(size=(3, 3000))
    a[:2] = a.max() + 0.1, a.max() + 0.1001
    X = pd.DataFrame({"a": a, "b": b, "y": a + b + a * b / 2 + noise})
    graph = tl.CausalGraph.from_edges([("a", "y"), ("b", "y")])
    scm = tl.AutoLiNGAM(mechanisms="flexible").fit(X, graph=graph).structural_model_
    inside, past = (mean_under(scm, a=a.max() + step, b=1) for step in (0, 0.2))
    assert 0 < past - inside < 1


def test_log_prob_is_close_to_the_true_density():
    X, fresh = chain(0, 5000), chain(1, 2000)
    scm = tl.DirectLiNGAM().fit(X).structural_model_
    noise = fresh - fresh.shift(axis=1).fillna(0) * [0, 0.9, -0.8, 0.9]
    error = scm.log_prob(fresh) - stats.laplace.logpdf(noise).sum(1)
    assert -0.06 < error.mean() < 0.01
    assert error.std() < 0.4


def test_gradients_reach_the_values_and_the_parameters(scm):
    dose = torch.tensor(0.7, dtype=torch.float64, requires_grad=True)

    def outcome(value):
        return scm.counterfactual(rows(), {"dose": value}).sum()

    slope = float(torch.autograd.grad(outcome(dose), dose)[0])
    assert slope == pytest.approx((outcome(0.701) - outcome(0.699)).item() / 0.002, rel=0.02)
    for loss in (scm.sample(20).sum(), scm.log_prob(rows()).sum()):
        gradients = torch.autograd.grad(loss, list(scm.parameters()), allow_unused=True)
        assert sum(float(g.abs().sum()) > 0 for g in gradients if g is not None) >= 2


def test_it_is_a_module(scm):
    expected = scm.counterfactual(rows(), {"dose": 1.0})
    single = pickle.loads(pickle.dumps(scm)).to(torch.float32)
    for parameter in single.parameters():
        parameter.data.zero_()
    single.load_state_dict(scm.state_dict())
    assert single.sample(3).dtype == torch.float32
    found = single.counterfactual(rows().float(), {"dose": 1.0})
    torch.testing.assert_close(found.double(), expected, atol=1e-3, rtol=0)


def test_it_compiles_whole(scm):
    def ask(X, dose):
        return scm.counterfactual(X, {"dose": dose}) + scm(X, {"age": 1.0})

    dose = torch.tensor(1.0, dtype=torch.float64)
    compiled = torch.compile(ask, backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(rows(), dose), ask(rows(), dose))


def test_a_saved_model_gives_the_same_answers(scm, tmp_path):
    scm.save(tmp_path / "model")
    loaded, X = tl.StructuralModel.load(tmp_path / "model"), clinic(1, 50).iloc[:, ::-1]
    assert loaded.counterfactual(X, {"dose": 1}).equals(scm.counterfactual(X, {"dose": 1}))
    assert loaded.log_prob(X).equals(scm.log_prob(X))
    drawn = [m.sample(9, generator=torch.Generator().manual_seed(0)) for m in (loaded, scm)]
    assert torch.equal(*drawn)


def test_an_outside_regressor_answers_but_is_not_saved(tmp_path):
    X = clinic(0, 500)
    scm = tl.RESIT(KNeighborsRegressor(20), prior_knowledge=ORDER).fit(X).structural_model_
    assert scm.counterfactual(X, {"dose": 0.0}).blood.mean() < 0.2
    with pytest.raises(ValueError, match="outside regressor"):
        scm.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())
    with pytest.raises(NotImplementedError, match="outside torch"):
        scm.sample(5).sum().backward()


def rewritten(content, **changes):
    arrays = dict(np.load(io.BytesIO(content)))
    manifest = json.loads(arrays["manifest"].tobytes()) | changes.pop("manifest", {})
    arrays |= changes | {"manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8)}
    np.savez(buffer := io.BytesIO(), **arrays)
    assert zipfile.is_zipfile(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[: len(content) // 2], "not a whole archive"),
        (lambda content: content[:3000] + b"\0" * 99 + content[3099:], "CRC"),
        (lambda content: rewritten(content, manifest={"version": 99}), "version 99"),
        (lambda content: rewritten(content, weight=np.array([print])), "allow_pickle"),
        (lambda content: rewritten(content, manifest={"labels": ["a"]}), "differ in number"),
    ],
)
def test_a_bad_file_is_named(spoil, message, tmp_path):
    path = tmp_path / "model"
    tl.DirectLiNGAM().fit(chain(0)).structural_model_.save(path)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=f"cannot be read as a structural model.*{message}"):
        tl.StructuralModel.load(path)


@pytest.mark.parametrize(
    ("do", "message"),
    [
        ({"z": 1}, "'z' is not a variable"),
        ({"a": torch.zeros(3)}, r"shape \(3,\).*5 rows"),
        ({"a": "high"}, "must be a finite number"),
        ({"a": 1, 0: 2}, "sets 'a' twice"),
    ],
)
def test_a_bad_intervention_is_named(do, message):
    with pytest.raises(ValueError, match=message):
        tl.DirectLiNGAM().fit(chain(0)).structural_model_.sample(5, do)


def test_a_pair_with_no_arrow_is_named():
    with pytest.raises(ValueError, match=r"x2 with x4 \(confounded\)"):
        _ = tl.RCD().fit(tl.datasets.rcd_sample(2000).data).structural_model_
    with pytest.raises(ValueError, match=r"a with b \(undirected\)"):
        _ = tl.GES().fit(chain(0)).structural_model_


def test_a_class_of_one_graph_has_a_model():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 2000))
    X = pd.DataFrame({"a": a, "b": b, "c": 2 * a - b + noise})
    after = tl.PC().fit(X).structural_model_.counterfactual(X, {"a": lambda a: a + 1})
    np.testing.assert_allclose(after.c - X.c, 2, atol=0.1)


def test_a_state_dict_loads_only_into_its_own_graph():
    X = chain(0)
    source, same, other = (
        tl.AutoLiNGAM().fit(table).structural_model_ for table in (X, X, X.iloc[:, ::-1])
    )
    with pytest.raises(RuntimeError, match="another graph"):
        other.load_state_dict(source.state_dict())
    same.to("meta").to_empty(device="cpu").load_state_dict(source.state_dict())
    pd.testing.assert_series_equal(same.log_prob(X), source.log_prob(X))
    earlier = {key: value for key, value in source.state_dict().items() if "graph" not in key}
    assert not same.load_state_dict(earlier).missing_keys


def test_version_1_gives_the_numbers_that_it_gave():
    scm = tl.StructuralModel.load(CASES / "model-version-1.npz")
    X = pd.read_csv(CASES / "model-version-1.csv")
    log_prob, blood = X.pop("log_prob"), X.pop("blood_at_dose_1")
    np.testing.assert_allclose(scm.log_prob(X), log_prob)
    np.testing.assert_allclose(scm.counterfactual(X, {"dose": 1.0}).blood, blood)
