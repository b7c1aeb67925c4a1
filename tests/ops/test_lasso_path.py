import numpy as np
import pytest
import torch
from sklearn.linear_model import lars_path

from tests.data import standardised
from torchlingam import datasets
from torchlingam.ops.lasso_path import at_reference, lasso_at, lasso_select, select_reference

ROWS, PREDICTORS = 60, 12


def problem(seed):
    """Correlated predictors, so that some leave the path again."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(ROWS, PREDICTORS)) @ rng.normal(size=(PREDICTORS, PREDICTORS))
    y = x[:, :4] @ rng.normal(size=4) + rng.normal(size=ROWS)
    columns, factor = standardised(np.column_stack([x, y]))
    weights = rng.uniform(0.5, 2, PREDICTORS + 1)
    return columns[0, :-1].T.numpy(), columns[0, -1].numpy(), factor, weights


def select(op, factor, weights, cost):
    costs = torch.tensor([[cost]], dtype=torch.float64)
    return op(factor, torch.tensor(weights)[None, None], costs)[0, 0, :-1].numpy()


@pytest.mark.parametrize("op", [lasso_select, select_reference])
def test_picks_the_best_knot_of_scikit_learns_path(instruction_set, op):
    paths_with_drops = 0
    for seed in range(12):
        x, y, factor, weights = problem(seed)
        path = lars_path(x / weights[:-1], y, method="lasso")[2].T / weights[:-1]
        sizes = (np.abs(path) > 1e-12).sum(1)
        paths_with_drops += len(path) > PREDICTORS + 1
        for cost in (1e-7, 1e-4, 1e-2, 0.2):
            criteria = ((y - path @ x.T) ** 2).mean(1) + cost * sizes
            found = select(op, factor, weights, cost)
            np.testing.assert_allclose(found, path[criteria.argmin()], atol=1e-7)
    assert paths_with_drops > 3


@pytest.mark.parametrize("op", [lasso_select, select_reference])
def test_zero_and_infinite_weights_give_least_squares_on_a_subset(op):
    x, y, factor, _ = problem(0)
    weights = np.full(PREDICTORS + 1, np.inf)
    weights[[1, 5, 6]] = 0
    truth = np.zeros(PREDICTORS)
    truth[[1, 5, 6]] = np.linalg.lstsq(x[:, [1, 5, 6]], y)[0]
    np.testing.assert_allclose(select(op, factor, weights, 10.0), truth, atol=1e-10)


def test_opcheck():
    _, _, factor, weights = problem(0)
    costs = torch.full((1, 1), 0.01, dtype=torch.float64)
    torch.library.opcheck(lasso_select, (factor, torch.tensor(weights)[None, None], costs))
    falling = torch.tensor([[[0.1, 0.01]]], dtype=torch.float64)
    torch.library.opcheck(lasso_at, (factor, torch.tensor(weights)[None, None], falling))


@pytest.mark.parametrize("op", [lasso_at, at_reference])
def test_solves_at_any_penalty(instruction_set, op):
    x, y, factor, weights = problem(1)
    knots, _, path = lars_path(x / weights[:-1], y, method="lasso")
    penalties = [10, 0.2, knots[3], 0.001, 0]
    expected = np.array([np.interp(penalties, knots[::-1], row[::-1]) for row in path]).T
    found = op(factor, torch.tensor(weights)[None, None], torch.tensor(np.array([[penalties]])))
    np.testing.assert_allclose(found[0, 0, :, :-1], expected / weights[:-1], atol=1e-7)


def test_many_paths_on_one_factor_equal_each_alone():
    _, factor = standardised(datasets.random_graph(70, 300, weights=(0.3, 0.8)).data)
    weights, costs = factor.new_ones(1, 70, 70), factor.new_full((1, 70), 0.01)
    alone = lasso_select(factor, weights[:, -1:], costs[:, -1:])
    assert alone.any()
    torch.testing.assert_close(lasso_select(factor, weights, costs)[:, -1:], alone)
