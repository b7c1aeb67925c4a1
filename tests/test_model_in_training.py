"""The structural model inside a training loop."""

import copy

import numpy as np
import pytest
import torch

import torchlingam as tl
from tests.data import outside_the_model

pytestmark = outside_the_model


@pytest.fixture(scope="module", params=["linear", "flexible"])
def fitted(request):
    x = np.random.default_rng(0).laplace(size=(3, 1000))
    x[1] += 2 * x[0]
    x[2] += x[1]
    X = torch.tensor(x.T)
    return X, tl.AutoLiNGAM(mechanisms=request.param).fit(
        X, graph=[(0, 1), (1, 2)]
    ).structural_model_


def test_leading_dimensions_are_more_rows(fitted):
    X, scm = fitted
    batch, doses = X[:24].view(2, 3, 4, 3), torch.tensor([[0.0], [1.0], [2.0]], dtype=X.dtype)
    for method in (scm.noise, scm.log_prob, scm):
        torch.testing.assert_close(method(batch).flatten(0, 2), method(X[:24]))
    found = scm.counterfactual(batch, {0: doses})
    torch.testing.assert_close(found[1, 2], scm.counterfactual(batch[1, 2], {0: 2.0}))
    with pytest.raises(ValueError, match="shape"):
        scm.counterfactual(batch, {0: doses[:, 0]})


def test_vmap_over_interventions_equals_the_loop(fitted):
    X, scm = fitted
    doses = torch.linspace(-1, 1, 4, dtype=X.dtype)
    for method in (scm.counterfactual, scm):
        looped = torch.stack([method(X[:9], {0: dose}) for dose in doses])
        torch.testing.assert_close(torch.vmap(lambda x, f=method: f(X[:9], {0: x}))(doses), looped)


def test_a_set_variable_has_no_term(fitted):
    X, scm = fitted
    parts = [scm.log_prob(X, do=others) for others in ([1, 2], {0: 1.0, 2: 1.0}, [0, 1])]
    torch.testing.assert_close(sum(parts), scm.log_prob(X))
    moved = X + torch.tensor([5, 0, 0])
    torch.testing.assert_close(scm.log_prob(moved, do=[0, 1]), parts[2])


def test_the_noise_learns_and_its_samples_follow_its_density(fitted, tmp_path):
    X, scm = fitted[0], copy.deepcopy(fitted[1])
    skewed = torch.cat([3 * X[:, :1].abs(), X[:, 1:]], 1)
    optimizer = torch.optim.Adam(scm.parameters(), 0.05)
    for _ in range(100):
        optimizer.zero_grad()
        scm.log_prob(skewed, do=[1, 2]).mean().neg().backward()
        optimizer.step()
    scm.save(tmp_path / "model.npz")
    scm = tl.StructuralModel.load(tmp_path / "model.npz")
    drawn = scm.sample(20_000, generator=torch.Generator().manual_seed(0))[:, 0].detach()
    assert drawn.std().item() == pytest.approx(skewed[:, 0].std().item(), rel=0.3)
    assert drawn.mean() > drawn.median() + 0.4
    grid = torch.nn.functional.pad(torch.linspace(-40, 160, 20_001, dtype=X.dtype)[:, None], (0, 2))
    chances = scm.log_prob(grid, do=[1, 2]).exp().detach() * 0.01
    assert chances.sum().item() == pytest.approx(1, abs=0.01)
    assert (chances @ grid[:, 0]).item() == pytest.approx(drawn.mean().item(), rel=0.1)
