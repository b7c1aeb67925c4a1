"""What changed, between normal rows and later ones."""

import io

import numpy as np
import pandas as pd
import pytest
import torch

import torchlingam as tl
from tests.data import outside_the_model
from torchlingam.cli.main import main

pytestmark = outside_the_model


def service(rows, seed, shift=0, spread=1, slope=2, curved=False):
    disk, cache, own, front, other = np.random.default_rng(seed).laplace(size=(5, rows))
    search = slope * disk + spread * own + shift
    site = 3 * search + front + (np.tanh(search) * cache if curved else cache)
    return pd.DataFrame(
        {"disk": disk, "cache": cache, "search": search, "site": site, "other": other}
    )


@pytest.fixture(scope="module")
def fitted():
    return (X := service(2000, 0)), tl.AutoLiNGAM().fit(X)


@pytest.mark.parametrize(
    ("rows", "change", "kind"),
    [
        (1, {"shift": 20}, "mean"),
        (10, {"shift": 5}, "mean"),
        (200, {"spread": 2}, "spread"),
        (1000, {"slope": 2.25}, "slope"),
    ],
)
def test_the_changed_equation_comes_first(fitted, rows, change, kind):
    X, model = fitted
    later = service(rows, 1, **change).assign(other=50.0)
    found = model.root_causes(X, later.iloc[0] if rows == 1 else later, "site")
    assert (found.variable[0], found.change[0]) == ("search", kind)
    assert set(found.variable) == {"disk", "cache", "search", "site"}
    assert found.share.sum() == pytest.approx(1)
    assert kind != "mean" or found.share[0] == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("rows", [1, 20, 2000])
def test_chance_is_seldom_blamed(fitted, rows):
    X, model = fitted
    with pytest.warns(UserWarning, match="beyond chance"):
        blamed = [len(model.root_causes(X, service(rows, seed), "site")) for seed in range(1, 61)]
    assert np.count_nonzero(blamed) <= 6


@pytest.mark.parametrize(
    "recorded",
    [
        lambda X: X.assign(site=X.site.clip(lower=5)),
        lambda X: X.assign(disk=X.disk > 1, site=X.site > 3),
        lambda X: X.assign(site=np.where(X.site > -2, 0.7, 0.1)),
        lambda X: X.assign(search=np.exp(X.search / 3)),
    ],
    ids=["a floor", "two levels", "two decimals", "lines that misfit"],
)
def test_ties_and_a_misfit_are_no_change(recorded):
    graph = [("disk", "search"), ("search", "site"), ("cache", "site")]
    model, blamed = tl.AutoLiNGAM(mechanisms="linear"), []
    with pytest.warns(UserWarning, match="beyond chance"):  # noqa: PT031
        for seed in range(20):
            X, later = (recorded(service(2000, [seed, part])) for part in range(2))
            blamed.append(len(model.fit(X, graph=graph).root_causes(X, later, "site")))
    assert np.count_nonzero(blamed) <= 3


def test_gaps_given_graphs_and_curves():
    X, later = service(2000, 0, curved=True), service(20, 1, 6, curved=True)
    X, later = (own.mask(np.random.default_rng(2).random(own.shape) < 0.1) for own in (X, later))
    model = tl.AutoLiNGAM().fit(
        X, graph=[("disk", "search"), ("search", "site"), ("cache", "site")]
    )
    assert model.root_causes(X, later.assign(cache=np.nan), "site").variable[0] == "search"


@pytest.mark.parametrize("culprit", ["a", "b"])
def test_the_incident_settles_an_undecided_edge(culprit):
    noise = np.random.default_rng(0).normal(size=(2, 1010))
    noise[0, 1000:] += 5
    X = pd.DataFrame({culprit: noise[0], "ab".replace(culprit, ""): noise[0] + noise[1]})[
        ["a", "b"]
    ]
    model = tl.AutoLiNGAM().fit(X[:1000])
    assert model.graph_.edges().kind.tolist() == ["undecided"]
    assert model.root_causes(X[:1000], X[1000:], "ab".replace(culprit, "")).variable[0] == culprit


def test_a_series_is_traced_back_through_its_lags():
    X = np.random.default_rng(0).laplace(size=(2060, 3))
    X[2030:, 0] += 3
    for step in range(1, len(X)):
        X[step] += (0.3 * np.eye(3) + np.eye(3, k=-1)) @ X[step - 1]
    model = tl.VARLiNGAM().fit(X[:2000])
    found = model.root_causes(X[:2000], X[2030:], 2)
    assert found.variable[0] == "x0"
    assert found.share[0] == pytest.approx(1, abs=0.3)
    with pytest.warns(UserWarning, match="beyond chance"):
        assert model.root_causes(X[:2000], X[2000:2030], 2).empty


def test_a_lines_parts_are_its_noises_times_their_effects(fitted):
    X, model = fitted
    scm, rows = model.structural_model_, service(5, 1, 4)
    expected = scm.noise(rows) * (model.total_effects().loc["site"] + (X.columns == "site"))
    pd.testing.assert_frame_equal(
        scm.attribute(rows, "site"), expected, check_names=False, atol=1e-8
    )


def test_a_curved_models_parts_sum_to_the_departure():
    X = service(2000, 0, curved=True)
    scm = tl.AutoLiNGAM(mechanisms="flexible").fit(X).structural_model_
    rows = torch.tensor(service(6, 1, 8, curved=True).to_numpy()).view(2, 3, 5).requires_grad_()
    parts = scm.attribute(rows, "site")
    normal = scm(scm.noise_law.residuals.mean(1)[None])[0, 3]
    torch.testing.assert_close(parts.sum(-1), rows[..., 3] - normal)
    assert (parts.abs().argmax(-1) == 2).all()
    assert not parts[..., 4].any()
    parts.sum().backward()
    torch.testing.assert_close(rows.grad, torch.eye(5).to(rows)[3].expand_as(rows))


def test_the_command_goes_from_two_files_to_a_culprit(tmp_path, capsys):
    zone = np.random.default_rng(5).choice(["north", "south"], 2000)
    service(2000, 0).assign(zone=zone).to_csv(normal := tmp_path / "normal.csv", index=False)

    def why(later):
        later.to_csv(tmp_path / "later.csv", index=False)
        arguments = [normal, tmp_path / "later.csv", "--target", "site", "--out", tmp_path]
        return main(["why", *map(str, arguments)]), *capsys.readouterr()

    later = service(1, 1, 20).assign(zone="south")
    code, out, notes = why(later)
    assert (code, pd.read_csv(io.StringIO(out)).variable[0]) == (0, "search")
    assert "search -> site" in notes
    assert (tmp_path / "path.png").read_bytes().startswith(b"\x89PNG")
    for faulty, named in (
        (later.drop(columns="disk"), "'disk'"),
        (later.assign(zone="east"), "'east'"),
    ):
        code, _, notes = why(faulty)
        assert code == 1
        assert named in notes.split("Error:")[1]
    assert "beyond chance" in why(service(5, 2).assign(zone="north"))[2]
    assert not (tmp_path / "path.png").exists()
