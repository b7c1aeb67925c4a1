import itertools

import numpy as np
import pytest
import scipy.special
import torch

import torchlingam as tl
from tests import formulas
from tests.data import case, normal, shared
from torchlingam.functional import f_correlation, hsic, hsic_test
from torchlingam.independence.gamma import HsicStatistic, log_gamma_tail
from torchlingam.independence.hsic import hsic_gradient, hsic_statistic

PATHS = ["exact", "low_rank"]


@pytest.mark.parametrize("method", PATHS)
@pytest.mark.parametrize("name", ["resit_n300", "camuv_n200", "camuv_n500"])
def test_gives_the_peers_statistic_for_their_bandwidths(name, method):
    data, expected = shared(f"reference/{name}")
    for peer in expected["python_lingam"]["pairwise_dependence"]:
        x, y = (torch.tensor(data[column].to_numpy()) for column in peer["pair"])
        first, second = (formulas.median_bandwidth(v[:100]) for v in (x, y))
        result = hsic_test(x, y, bandwidth_x=first, bandwidth_y=second, method=method)
        assert result.statistic.item() == pytest.approx(peer["hsic_stat"], rel=1e-5)
        assert result.p_value.item() == pytest.approx(peer["hsic_p"], abs=0.01)
        assert f_correlation(x, y).item() == pytest.approx(peer["f_correlation"], abs=0.01)


@pytest.mark.parametrize("method", [*PATHS, "auto"])
@pytest.mark.parametrize("columns", [1, 2])
def test_matches_the_dense_formula(method, columns):
    x = normal(900, columns) * 7 + 1e8
    y = (x[:, 0] - 1e8).abs() + 30 * normal(900, seed=1)
    value = hsic(x, y, bandwidth_x=8.0, bandwidth_y=20.0, method=method)
    assert 900 * value.item() == pytest.approx(formulas.hsic_statistic(x, y, 8, 20), rel=1e-5)


def test_the_default_bandwidth_is_near_the_median_over_all_pairs():
    x, y = normal(1000), normal(1000, seed=1).exp()
    widths = map(formulas.median_bandwidth, (x, y))
    assert 1000 * hsic(x, y).item() == pytest.approx(formulas.hsic_statistic(x, y, *widths), 0.05)


def test_the_null_moments_are_those_of_all_permutations():
    x, y = normal(6, 2), normal(6, seed=1)
    shuffles = itertools.permutations(range(6))
    statistics = [formulas.hsic_statistic(x, y[list(order)], 1, 1) for order in shuffles]
    for method in PATHS:
        found = HsicStatistic(*hsic_statistic(x.T[None], y[None, None], method)[0])
        assert found.null_mean.item() == pytest.approx(np.mean(statistics), rel=1e-6)
        assert found.null_variance.item() == pytest.approx(np.var(statistics), rel=1e-6)


@pytest.mark.parametrize("method", PATHS)
@pytest.mark.parametrize("columns", [1, 8])
@pytest.mark.parametrize("kind", ["normal", "heavy", "tied"])
def test_rejects_independence_at_its_level(kind, columns, method):
    rng = np.random.default_rng(0)
    draw = {
        "normal": rng.standard_normal,
        "heavy": lambda shape: rng.standard_t(2, shape),
        "tied": lambda shape: rng.poisson(0.5, shape).astype(float),
    }[kind]
    x, y = (torch.tensor(draw((1000, 150, width))) for width in (1, columns))
    assert 0.03 <= (hsic_test(x, y, method=method).p_value < 0.05).double().mean() <= 0.07


def test_a_wide_argument_past_the_exact_limit_keeps_its_power_and_value():
    x = normal(10_500, 4)
    y = x[:, 0] * x[:, 1] + normal(10_500, seed=1)
    assert hsic_test(x, y).log_p_value < -20
    assert hsic(x, y).item() == pytest.approx(hsic(x, y, method="exact").item(), rel=0.25)


def test_log_p_goes_on_where_p_underflows():
    x = normal(3000)
    result = hsic_test(x, x.square())
    assert result.p_value == 0
    assert -1e6 < result.log_p_value < -1000
    # For a whole shape the tail is a finite Poisson sum.
    values, terms = np.array([3.0, 480.0, 520.0, 1e5]), np.arange(7)[:, None]
    logs = terms * np.log(values) - scipy.special.gammaln(terms + 1) - values
    found = log_gamma_tail(torch.tensor(7.0).double(), torch.tensor(values))
    np.testing.assert_allclose(found, scipy.special.logsumexp(logs, 0), rtol=1e-8)


def test_ignores_row_order_units_and_offsets():
    x, y = torch.tensor(case("hsic-sorted-rows").to_numpy()).T
    order = torch.tensor(np.random.default_rng(0).permutation(len(x)))
    p_value = hsic_test(x, y).p_value.item()
    assert 0.01 < p_value < 1
    assert hsic_test(x[order] * 1e-9, y[order] + 1e6).p_value.item() == pytest.approx(p_value, 1e-5)


@pytest.mark.parametrize("method", PATHS)
def test_a_constant_is_independent_of_everything(method):
    x = torch.full((50,), 0.1, dtype=torch.float64, requires_grad=True)
    assert tuple(hsic_test(x, normal(50), method=method)) == (0, 1, 0)
    hsic(x, normal(50), method=method).backward()
    assert x.grad.isfinite().all()


@pytest.mark.parametrize("method", PATHS)
def test_gradcheck(method):
    x, y = normal(2, 14, 2).requires_grad_(), normal(14, seed=1).requires_grad_()
    assert torch.autograd.gradcheck(lambda a, b: hsic(a, b, method=method), (x, y), atol=1e-6)


def test_both_paths_give_one_gradient():
    x, y = normal(800).requires_grad_(), normal(800, seed=1)
    exact, low_rank = (torch.autograd.grad(hsic(x, y + x, method=m), x)[0] for m in PATHS)
    torch.testing.assert_close(low_rank, exact, atol=1e-4 * exact.abs().max().item(), rtol=0)


def test_the_loss_trains_dependence_away():
    x = normal(200)
    y = 2 * x + normal(200, seed=1).sign()
    slope = torch.zeros((), dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.Adam([slope], 0.1)
    for _ in range(100):
        optimiser.zero_grad()
        tl.nn.HSICLoss()(x, y - slope * x).backward()
        optimiser.step()
    assert slope.item() == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize("rows", [300, 1100])
def test_f_correlation_matches_the_dense_formula(rows):
    x = normal(rows)
    y = x.cos() + normal(rows, seed=1)
    expected = formulas.kernel_correlations(x.numpy(), y.numpy())[0]
    assert f_correlation(x, y).item() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hsic_test(normal(5), normal(5)), "Too few rows"),
        (lambda: hsic_test(normal(9), normal(8)), "same rows"),
        (lambda: hsic_test(normal(9), normal(9).log()), "y has a missing"),
        (lambda: hsic(normal(9), normal(9), bandwidth_x=0), "positive"),
        (lambda: hsic(normal(9), normal(9), method="fast"), "'low_rank'"),
        (lambda: f_correlation(normal(9, 2), normal(9)), "2 variables only"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_nan_reaches_the_loss():
    assert hsic(normal(600), normal(600).log()).isnan()


@pytest.mark.parametrize("method", PATHS)
def test_opcheck(method):
    for op in (hsic_statistic, hsic_gradient):
        torch.library.opcheck(op, (normal(2, 1, 20), normal(2, 2, 20, seed=1), method))
