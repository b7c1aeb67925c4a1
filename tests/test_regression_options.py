import numpy as np
import pytest
import torch
from sklearn.linear_model import Lasso, Ridge

import torchlingam as tl
from tests import formulas
from tests.data import normal, shared, standardised
from torchlingam.regression.design import Design
from torchlingam.regression.linear import regress
from torchlingam.regression.rule import Rule

SAMPLE = tl.datasets.sample_6()
CHOSEN = ("bic", "ebic", "aic", "cv_min", "cv_1se", 1e-4)
OPTIONS = [
    {"regression": "ols"},
    {"criterion": "oracle"},
    {"pilot": "ridge"},
    {"refit": False},
    *(
        {"regression": r, "criterion": c}
        for r in ("adaptive_lasso", "lasso", "ridge")
        for c in CHOSEN
    ),
]


def weights(data, **options):
    return tl.DirectLiNGAM(**options).fit(data).adjacency_matrix_


def last_on_the_rest(table, rule):
    columns, factor = standardised(table)
    size = factor.shape[1]
    allowed, free = torch.arange(size)[None] < size - 1, torch.zeros(1, size, dtype=torch.bool)
    return regress(Design(factor, allowed, free, len(table), columns), rule)[0, 0, :-1].numpy()


def noisy_table():
    x = normal(60, 12) + 2 * normal(60, 1, seed=1)
    y = x[:, :3].sum(1) + 4 * normal(60, seed=2)
    return formulas.standardise(torch.column_stack([x, y]).numpy().T).T


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_every_option_is_free_of_units_and_row_order(options):
    scale = np.array([1e-3, 1, 100, 1e4, 0.1, 1])
    found = weights(SAMPLE.data, **options)
    moved = weights(SAMPLE.data.sample(frac=1, random_state=0) * scale, **options)
    np.testing.assert_allclose(moved * scale / scale[:, None], found, rtol=1e-5, atol=1e-8)
    assert tl.metrics.recall(found, SAMPLE.graph) >= 6 / 7


@pytest.mark.parametrize(
    "estimator",
    [tl.LayeredLiNGAM, tl.HighDimDirectLiNGAM, tl.AutoLiNGAM, tl.ICALiNGAM, tl.BottomUpParceLiNGAM],
)
def test_every_linear_estimator_takes_the_options(estimator):
    def sizes(**options):
        return np.abs(estimator(**options).fit(SAMPLE.data).adjacency_matrix_)

    true = SAMPLE.adjacency_matrix != 0
    for options in ({"regression": "ols"}, {"criterion": "cv_min"}):
        np.testing.assert_allclose(sizes(**options)[true], abs(SAMPLE.adjacency_matrix[true]), 0.2)
    assert sizes(criterion=10.0).sum() == 0
    assert sizes(regression="ridge", criterion=100.0).sum() < sizes().sum() / 5
    assert sizes(criterion=0.01, refit=False).sum() < sizes(criterion=0.01).sum()


def test_least_squares_and_the_default_match_the_stored_results():
    data, expected = shared("reference/sample_6")
    stored = expected["lingamr"]["direct_ols"]["adjacency"]
    np.testing.assert_allclose(weights(data, regression="ols"), stored, rtol=1e-7)
    assert tl.metrics.f1(weights(data), SAMPLE.graph) == 1


def test_a_number_is_scikit_learns_penalty():
    table = noisy_table()
    x, y = table[:, :-1], table[:, -1]
    found = last_on_the_rest(table, Rule("lasso", 0.05, refit=False))
    np.testing.assert_allclose(found, Lasso(0.05, tol=1e-12).fit(x, y).coef_, atol=1e-6)
    found = last_on_the_rest(table, Rule("ridge", 0.05))
    np.testing.assert_allclose(found, Ridge(0.05 * len(y)).fit(x, y).coef_, atol=1e-9)


@pytest.mark.parametrize(
    ("regression", "model"), [("lasso", Lasso), ("ridge", lambda t: Ridge(54 * t))]
)
def test_cross_validation_lands_by_the_best_penalty(regression, model):
    table = noisy_table()
    x, y, folds = table[:, :-1], table[:, -1], np.arange(60) % 10

    def error(penalty):
        fits = (model(penalty).fit(x[folds != k], y[folds != k]) for k in range(10))
        return sum(((y - fit.predict(x))[folds == k] ** 2).sum() for k, fit in enumerate(fits))

    best = min(np.geomspace(0.003, 10, 60), key=error)
    found, sparser = (
        last_on_the_rest(table, Rule(regression, c, refit=False)) for c in CHOSEN[3:5]
    )
    np.testing.assert_allclose(found, model(best).fit(x, y).coef_, atol=0.02)
    assert np.abs(sparser).sum() < np.abs(found).sum()


def test_ridge_counts_effective_degrees_of_freedom():
    table = noisy_table()
    x, y = table[:, :-1], table[:, -1]
    noise = np.linalg.lstsq(x, y)[1].item() / (60 - 13)

    def hat(penalty):
        return np.linalg.solve(x.T @ x + 60 * penalty * np.eye(12), x.T)

    def bic(penalty):
        return ((y - x @ hat(penalty) @ y) ** 2).sum() / noise + np.log(60) * np.trace(
            x @ hat(penalty)
        )

    best = min(np.geomspace(1e-3, 100, 200), key=bic)
    np.testing.assert_allclose(last_on_the_rest(table, Rule("ridge")), hat(best) @ y, atol=0.02)


def test_folds_follow_the_seed():
    data = tl.datasets.sample_6(300).data
    first, again, other = (
        weights(data, criterion="cv_min", refit=False, random_state=seed) for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"regression": "ols", "criterion": "cv_min"}, "no penalty"),
        ({"regression": "lasso", "criterion": "oracle"}, "is for regression='adaptive_lasso'"),
        ({"regression": "ridge", "pilot": "ridge"}, "is for regression='adaptive_lasso'"),
        ({"criterion": -1.0}, "0 or more"),
        ({"criterion": "lambda.min"}, "'cv_min'"),
        ({"refit": "yes"}, "True, False"),
    ],
)
def test_a_combination_with_no_meaning_is_an_error(options, message):
    with pytest.raises(ValueError, match=message):
        weights(SAMPLE.data, **options)
