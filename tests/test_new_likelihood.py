"""A kind of column that the library lacks, written in one file, works in every call."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import torch

import torchlingam as tl
from torchlingam.likelihoods import kinds
from torchlingam.likelihoods.base import Fitted, Likelihood, combined
from torchlingam.likelihoods.mechanisms import CurveSum
from torchlingam.regression.curves import evaluate

MOST_EVENTS = 300


def poisson_regression(design, counts):
    """`design` is (jobs, predictors, rows), with the constant first."""
    weights = design.new_zeros(*design.shape[:2], 1)
    weights[:, 0, 0] = counts.mean(-1).log()
    ridge = 1e-6 * torch.eye(design.shape[1])
    for _ in range(8):
        rates = (weights.mT @ design).exp()
        pull = design @ (counts[:, None] - rates).mT
        weights += torch.linalg.solve(design * rates @ design.mT + ridge, pull)
    return weights[..., 0], (weights.mT @ design)[:, 0]


class Events(CurveSum):
    is_discrete = True

    def law(self, parents):
        return torch.distributions.Poisson(self.mean(parents), validate_args=False)

    def chances_through(self, parents):
        return self.law(parents).log_prob(torch.arange(MOST_EVENTS)[:, None]).exp().cumsum(0)

    def mean(self, parents):
        return self.outputs(parents)[0].exp()

    def forward(self, parents, noise):
        return (self.chances_through(parents) < noise).sum(0).to(noise.dtype)

    def inverse(self, parents, value):
        through = self.chances_through(parents).gather(0, value.round().long()[None])[0]
        return through - self.law(parents).log_prob(value).exp() / 2

    def log_prob(self, parents, value, of_noise):
        return self.law(parents).log_prob(value)


@dataclass
class Poisson(Likelihood):
    """Its columns have a zero among their values."""

    zero: float
    step: float

    mechanism, saved_as, told = Events, "poisson", "as Poisson counts"

    @classmethod
    def recognised(cls, columns, taken, copies):
        distinct = {v: column.unique() for v, column in enumerate(columns) if v not in taken}
        return {v: cls(u[0], u.diff().min()) for v, u in distinct.items() if len(u) < MOST_EVENTS}

    def features(self, column, basis, target, seed):
        return ((column - self.zero) / self.step).round()[None]

    @classmethod
    def loss(cls, batch):
        counts = batch.own(1)[0]
        logs = poisson_regression(batch.design(), counts)[1]
        return (logs.exp() - counts * logs + (counts + 1).lgamma()).mean(-1)

    def fit(self, node):
        counts = self.features(node.rows([node.variable])[0], None, None, 0)
        design = torch.cat([1 + 0 * counts, evaluate(node.curves, node.rows(node.parents))])
        weights = poisson_regression(design[None], counts)[0][0]
        tables = node.tables([combined(node.curves, weights[1:].numpy())])
        return Fitted(Events(node.parents, intercept=weights[:1], **tables))


@pytest.fixture
def fit(monkeypatch):
    monkeypatch.setattr(kinds, "KINDS", [Poisson, *kinds.KINDS])
    rng = np.random.default_rng(0)
    risk, other, noise = rng.uniform(-1, 1, (3, 2000))
    visits = rng.poisson(np.exp(1.5 + 1.2 * risk))
    X = pd.DataFrame({"cost": visits / 4 + noise, "visits": visits, "risk": risk, "other": other})
    return X, tl.AutoLiNGAM().fit(X)


def test_the_search_scores_it_beside_the_kernels(fit, monkeypatch):
    X, model = fit
    edges = model.graph_.edges()
    assert set(zip(edges.cause, edges.effect, strict=True)) == {
        ("risk", "visits"),
        ("visits", "cost"),
    }
    assert "'visits' as Poisson counts" in model.explanation_
    monkeypatch.setattr(Poisson, "loss", lambda batch: 0 * batch.own(1)[0, :, 0])
    assert not tl.AutoLiNGAM().fit(X).graph_.parents()[1].any()


def test_its_mechanism_answers_questions_and_is_saved(fit, tmp_path):
    X, model = fit
    model.structural_model_.save(tmp_path / "model")
    loaded = tl.StructuralModel.load(tmp_path / "model")
    drawn = loaded.sample(20_000, do={"risk": 0.5}, generator=torch.Generator().manual_seed(0))[
        :, 1
    ].detach()
    peer = sm.GLM(X.visits, sm.add_constant(X.risk), sm.families.Poisson()).fit()
    assert [drawn.mean(), drawn.var()] == pytest.approx([*peer.predict([1, 0.5])] * 2, rel=0.05)
    np.testing.assert_allclose(loaded.log_prob(X), model.structural_model_.log_prob(X))
    assert (loaded.counterfactual(X, {"risk": 1.0}).visits >= X.visits).all()
    assert model.diagnose(X).equations.misfit.max() < 0.05
