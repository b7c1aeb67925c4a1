"""LiM, mLiNGAM and the bootstrap with imputation, and the model that draws the gaps."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import torchlingam as tl
from benchmarks.groups_and_gaps import edge_f1, mixed, with_gaps
from torchlingam.likelihoods.levels import LevelChoice
from torchlingam.regression.gaps import GapModel, Gaussian
from torchlingam.tools import (
    BaseMultiGroupCDModel,
    BaseMultipleImputation,
    bootstrap_with_imputation,
)

GAPPY, TRUTH = with_gaps(5, 1000, 0.25, seed=0)


def test_lim_has_effects_in_rows_and_log_odds_for_a_binary_effect(capsys):
    (values, dis_con), truth = mixed(6, 3000, seed=1)
    model = tl.LiM()
    assert model.fit(values, dis_con) is model
    assert capsys.readouterr().out == ""
    assert edge_f1(model.adjacency_matrix_, truth) == 1
    child = np.flatnonzero((dis_con[0] == 0) & truth.any(1))[0]
    logistic = LogisticRegression(C=1e9, tol=1e-9).fit(
        values[:, truth[child] != 0], values[:, child]
    )
    found = model.adjacency_matrix_[child, truth[child] != 0]
    np.testing.assert_allclose(found, logistic.coef_[0], rtol=1e-2)
    np.testing.assert_allclose(tl.LiM().fit(values).adjacency_matrix_, model.adjacency_matrix_)
    assert clone(model).bootstrap(values, 2).n_sampling == model.bootstrap(values, 2).n_sampling


def test_lim_takes_discrete_columns_as_levels_unless_they_are_counts():
    rng = np.random.default_rng(0)
    counts = rng.binomial(4, 0.5, 1000)
    frame = pd.DataFrame({1: counts, 0: 0.7 * counts + rng.laplace(size=1000)})
    assert tl.LiM().fit(frame, [[0, 1]]).graph_.edges()["shape"].tolist() == ["levels"]
    model = tl.LiM().fit(frame, [[0, 1]], is_poisson=True)
    assert model.adjacency_matrix_[1, 0] == pytest.approx(0.7, abs=0.1)
    with pytest.raises(tl.DataError, match="dis_con needs"):
        tl.LiM().fit(frame, [[0, 1, 1]])


@pytest.mark.parametrize(
    ("call", "option"),
    [
        (lambda: tl.LiM(lambda1=0.2).fit(GAPPY), "lambda1"),
        (lambda: tl.LiM().fit(GAPPY, only_global=True), "only_global"),
        (lambda: tl.mLiNGAM(missingness_knowledge=np.eye(5)).fit(GAPPY), "missingness_knowledge"),
        (lambda: tl.mLiNGAM(apply_prior_knowledge_softly=True).fit(GAPPY), "softly"),
        (lambda: bootstrap_with_imputation(GAPPY, 1, apply_prior_knowledge_softly=True), "softly"),
    ],
)
def test_an_argument_with_no_effect_is_named(call, option):
    with pytest.warns(UserWarning, match=f"{option}.* has no effect"):
        call()


def test_mlingam_needs_no_complete_row():
    values = GAPPY.copy()
    values[np.arange(1000), np.arange(1000) % 3 + 2] = np.nan
    np.testing.assert_array_equal(
        np.sign(tl.mLiNGAM().fit(values).adjacency_matrix_), np.sign(TRUTH)
    )


def test_mlingam_keeps_to_prior_knowledge():
    effect, cause = np.argwhere(TRUTH)[0]
    known = tl.make_prior_knowledge(5, no_paths=[(cause, effect)])
    model = tl.mLiNGAM(prior_knowledge=known).fit(GAPPY)
    assert not model.graph_.parents()[effect, cause]
    assert not bootstrap_with_imputation(GAPPY, 2, 2, prior_knowledge=known)[1][
        ..., effect, cause
    ].any()


def test_the_bootstrap_returns_what_it_drew_and_fitted():
    orders, matrices, rows, filled = bootstrap_with_imputation(GAPPY, 5, 3, random_state=1)
    assert (orders.shape, matrices.shape) == ((5, 5), (5, 3, 5, 5))
    assert (np.isnan(filled) == ~np.isnan(GAPPY[rows])[:, None]).all()
    np.testing.assert_allclose(np.median(matrices, (0, 1)), TRUTH, atol=0.15)
    assert not np.triu(matrices[0, 0][np.ix_(orders[0], orders[0])]).any()
    copy = np.fmax(GAPPY[rows[4]], filled[4, 2])
    copy -= copy.mean(0)
    for effect, weights in enumerate(matrices[4, 2]):
        expected = np.linalg.lstsq(copy[:, weights != 0], copy[:, effect], rcond=None)[0]
        np.testing.assert_allclose(weights[weights != 0], expected)
    again = bootstrap_with_imputation(GAPPY, 5, 3, random_state=1)
    np.testing.assert_array_equal(again[1], matrices)
    assert np.isnan(bootstrap_with_imputation(GAPPY[:, :2], 1)[3]).all()


class Fill(BaseMultipleImputation):
    def __init__(self, value):
        self.value = value

    def fit_transform(self, X):
        return [np.where(np.isnan(X), self.value + step, X) for step in range(2)]


class Fixed(BaseMultiGroupCDModel):
    def __init__(self, order):
        self.order, self.shown = order, []

    def before_imputation(self, X):
        self.shown.append(X)

    def fit(self, X_list):
        return self.order, [np.full((5, 5), X.mean()) for X in X_list]


def test_the_bootstrap_calls_its_hooks_and_checks_their_answers():
    model = Fixed([4, 3, 2, 1, 0])
    orders, matrices, rows, filled = bootstrap_with_imputation(GAPPY, 2, 9, Fill(7), model)
    np.testing.assert_array_equal(model.shown, GAPPY[rows])
    assert orders.tolist() == [model.order] * 2
    assert np.nanmax(filled, (0, 2, 3)).tolist() == [7, 8]
    assert matrices[1, 0, 0, 0] == pytest.approx(np.nan_to_num(GAPPY[rows[1]], nan=7).mean())
    assert bootstrap_with_imputation(GAPPY, 1, imp=Fill(0))[1].shape == (1, 2, 5, 5)
    for options, message in [
        ({"imp": Fill(np.nan)}, "no gaps"),
        ({"imp": "mice"}, "BaseMultipleImputation"),
        ({"cd_model": Fixed([0, 0, 1, 2, 3])}, "each column's number once"),
    ]:
        with pytest.raises(ValueError, match=message):
            bootstrap_with_imputation(GAPPY, 1, **options)


def test_the_gap_model_is_a_fixed_point_of_textbook_em_and_draws_from_its_conditionals():
    standard = (GAPPY - np.nanmean(GAPPY, 0)) / np.nanstd(GAPPY, 0)
    gaps = GapModel(torch.tensor(standard).nan_to_num(), torch.tensor(standard).isnan())
    mean, covariance = (part.numpy() for part in gaps.fit())
    filled, doubts = standard - mean, np.zeros((1000, 5, 5))
    for row, doubt, gap in zip(filled, doubts, np.isnan(standard), strict=True):
        slopes = covariance[gap][:, ~gap] @ np.linalg.inv(covariance[~gap][:, ~gap])
        row[gap] = slopes @ row[~gap]
        doubt[np.ix_(gap, gap)] = covariance[gap][:, gap] - slopes @ covariance[~gap][:, gap]
    np.testing.assert_allclose(filled.T @ filled / 1000 + doubts.mean(0), covariance, atol=2e-3)
    model = Gaussian(torch.tensor(mean), torch.tensor(covariance))
    draws = gaps.draw(model, [], torch.Generator().manual_seed(0), 400).numpy()
    draws -= mean + filled[gaps.rows]
    assert np.abs(draws.mean(0)).max() < 0.2
    spread = np.einsum("cri,crj->ij", draws, draws) / 400_000
    np.testing.assert_allclose(spread, doubts.mean(0), atol=2e-3)


def test_several_draws_at_once_are_those_of_each_noise():
    generator = torch.Generator().manual_seed(0)
    knots, values = torch.tensor([[-1.0, 1.0]]), torch.randn(1, 4, 2, generator=generator)
    levels = torch.tensor([1.0, 2, 5, 7])
    choice = LevelChoice([0], levels, knots=knots, values=values, intercept=torch.zeros(4))
    parents, noise = torch.randn(1, 50, generator=generator), torch.rand(3, 50, generator=generator)
    expected = torch.stack([choice(parents, own) for own in noise])
    assert set(expected.flatten().tolist()) == {1, 2, 5, 7}
    torch.testing.assert_close(choice.draws(parents, noise), expected)
