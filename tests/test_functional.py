import numpy as np
import pytest
import torch
from sklearn.linear_model import Lasso
from torch.autograd import forward_ad
from torch.utils.data import DataLoader

import torchlingam as tl
from tests import formulas
from tests.data import normal, standardised
from torchlingam import functional as F
from torchlingam.regression.differentiable import adaptive_solve


def tables(*batch, rows=40, variables=4):
    seeds = range(int(np.prod(batch)))
    samples = [tl.datasets.random_graph(variables, rows, degree=2, seed=s).data for s in seeds]
    return torch.tensor(np.stack(samples)).view(*batch, rows, variables)


DIFFERENTIABLE = {
    "entropy": F.entropy,
    "ratio": F.pairwise_likelihood_ratio,
    "lasso": lambda x: F.adaptive_lasso(x[..., :3], x[..., 3], 0.02),
    "adjacency": lambda x: F.adjacency(x, [2, 0, 3, 1], 0.02),
    "hsic": lambda x: F.hsic(x[..., :1], x[..., 1:]),
}
ALL = DIFFERENTIABLE | {
    "order": F.causal_order,
    "test": lambda x: F.hsic_test(x[..., :1], x[..., 1:]).log_p_value,
    "correlation": lambda x: F.f_correlation(x[..., :1], x[..., 1:2]),
}
differentiable = pytest.mark.parametrize("function", DIFFERENTIABLE.values(), ids=DIFFERENTIABLE)
every = pytest.mark.parametrize("function", ALL.values(), ids=ALL)


def loss_of(function):
    return lambda x: function(x).add(0.3).square().sum()


def gradient(loss, x):
    return torch.autograd.grad(loss(x.requires_grad_()), x)[0]


def test_entropy_and_ratio_match_the_formulas():
    x = tables()
    columns = formulas.standardise(x.numpy().T)
    np.testing.assert_allclose(F.entropy(x), formulas.entropy(columns))
    assert F.entropy(x[:, 1]).item() == pytest.approx(formulas.entropy(columns[1]))
    ratios = F.pairwise_likelihood_ratio(x)
    np.testing.assert_allclose(ratios[0, 1:], formulas.likelihood_ratio(columns[0], columns[1:]))
    assert torch.equal(ratios, -ratios.T)


def test_the_order_is_the_all_pairs_order():
    x = tables(5, rows=200, variables=6)
    assert F.causal_order(x).tolist() == [formulas.all_pairs_order(table) for table in x]


@every
def test_a_batch_equals_a_loop(function):
    x = tables(2, 3)
    looped = torch.stack([function(table) for table in x.flatten(0, 1)])
    torch.testing.assert_close(function(x).flatten(0, 1), looped, atol=1e-5, rtol=1e-6)


@every
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_any_floating_dtype_layout_or_mode_gives_the_same(function, dtype):
    x = tables(2).to(dtype).mT.contiguous().mT
    expected = function(x.double().contiguous())
    expected = expected.to(dtype) if expected.is_floating_point() else expected
    state = torch.get_rng_state()
    torch.testing.assert_close(function(x.clone().requires_grad_()), expected)
    with torch.autocast("cpu"):
        torch.testing.assert_close(function(x), expected)
    with torch.inference_mode():
        torch.testing.assert_close(function(x.clone()), expected)
    assert torch.equal(torch.get_rng_state(), state)


@differentiable
def test_gradcheck(function):
    assert torch.autograd.gradcheck(function, tables(2, rows=15).requires_grad_(), atol=1e-6)


def test_gradients_reach_the_penalty_and_the_exponent():
    x = tables(2, rows=15).requires_grad_()
    penalty = torch.tensor([0.01, 0.05], dtype=torch.float64, requires_grad=True)
    exponent = torch.tensor(1.3, dtype=torch.float64, requires_grad=True)
    for function in (
        lambda x, *settings: F.adaptive_lasso(x[..., 1:], x[..., 0], *settings),
        lambda x, *settings: F.adjacency(x, torch.tensor([[3, 2, 1, 0], [1, 0, 2, 3]]), *settings),
    ):
        assert torch.autograd.gradcheck(function, (x, penalty, exponent))
        assert torch.autograd.grad(function(x, penalty, exponent).sum(), penalty)[0].all()


@differentiable
def test_torch_func_is_right(function):
    x, loss = tables(2), loss_of(function)
    expected = gradient(loss, x.clone())
    torch.testing.assert_close(torch.func.grad(loss)(x), expected)
    torch.testing.assert_close(torch.func.vmap(torch.func.grad(loss))(x), expected)


@differentiable
def test_forward_mode_and_second_derivatives_raise(function):
    x, loss = tables(), loss_of(function)
    with pytest.raises(NotImplementedError):
        torch.func.jvp(function, (x,), (torch.ones_like(x),))
    with pytest.raises(NotImplementedError), forward_ad.dual_level():
        function(forward_ad.make_dual(x, torch.ones_like(x)))
    (first,) = torch.autograd.grad(loss(x.requires_grad_()), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="first derivatives only"):
        first.square().sum().backward()


@differentiable
def test_compiles_as_one_graph(function):
    torch.compiler.reset()
    x, loss = tables(2), loss_of(function)
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(x), loss(x))
    torch.testing.assert_close(gradient(compiled, x.clone()), gradient(loss, x.clone()))


def order_and_weights(table):
    return F.adjacency(table, F.causal_order(table), 0.01)


def test_runs_in_a_data_loader_worker():
    x = tables(2, rows=3000)
    expected = order_and_weights(x)
    loader = DataLoader(x, batch_size=None, num_workers=1, collate_fn=order_and_weights, timeout=60)
    torch.testing.assert_close(torch.stack(list(loader)), expected)


@pytest.mark.parametrize("exponent", [0, 1, 2])
@pytest.mark.parametrize("penalty", [1e-4, 0.01, 0.1])
def test_the_lasso_is_optimal_and_agrees_with_scikit_learn(penalty, exponent):
    x = normal(80, 10) @ normal(10, 10, seed=1) + 5
    y = x[:, :3].sum(1) + normal(80, seed=2)
    found = (F.adaptive_lasso(x, y, penalty, exponent) * x.std(0) / y.std()).numpy()
    x, y = formulas.standardise(x.numpy().T).T, formulas.standardise(y.numpy())
    scale = np.abs(np.linalg.lstsq(x, y)[0]) ** exponent
    peer = Lasso(penalty, tol=1e-14, max_iter=10**6).fit(x * scale, y).coef_ * scale
    np.testing.assert_allclose(found, peer, atol=1e-6)
    assert ((found == 0) == (peer == 0)).all()
    pull = x.T @ (y - x @ found) / len(y) * scale / penalty
    np.testing.assert_allclose(pull[found != 0], np.sign(found[found != 0]), rtol=1e-6)
    assert (np.abs(pull[found == 0]) <= 1).all()


def test_adjacency_is_the_estimators_at_that_penalty():
    sample = tl.datasets.sample_6()
    model = tl.DirectLiNGAM(criterion=1e-4, refit=False).fit(sample.data)
    weights = F.adjacency(torch.tensor(sample.data.to_numpy()), model.causal_order_, 1e-4)
    np.testing.assert_allclose(weights, model.adjacency_matrix_, rtol=1e-8)
    assert tl.metrics.f1(weights, sample.graph) == 1


def test_a_constant_column_takes_no_part():
    x = tables().index_fill(1, torch.tensor([0]), 0.1).requires_grad_()
    weights = F.adjacency(x, [2, 0, 3, 1], 0.01)
    torch.testing.assert_close(weights[1:, 1:], F.adjacency(x[:, 1:], [1, 2, 0], 0.01))
    assert not weights[0].any()
    assert not weights[:, 0].any()
    assert torch.autograd.grad(weights.sum(), x)[0].isfinite().all()
    assert F.entropy(x).isnan().tolist() == [True, False, False, False]


def strict_order(x, mask=None):
    return F.causal_order(x, mask=mask, strict=True)


def spoilt(value):
    x = tables(3)
    x[2, :, 1] = value(x[2])
    return x


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: strict_order(spoilt(lambda t: 1)), "member 2 .*'x1' is constant"),
        (lambda: strict_order(spoilt(lambda t: t[:, 1].log())), "member 2 .*missing"),
        (lambda: strict_order(spoilt(lambda t: 2 * t[:, 0])), "member 2 .*copies 'x0'"),
        (lambda: strict_order(tables(2), torch.tensor([[True], [False]])), "member 1 .*few rows"),
        (lambda: F.causal_order(tables(), mask=torch.ones(4) > 0), r"rows, \(40,\); got \(4,\)"),
        (lambda: F.causal_order(normal(5, 3)), "Too few rows"),
        (lambda: F.adjacency(tables(), [0, 1, 1, 2], 0.1), "each of the 4 variables once"),
        (lambda: F.adjacency(tables(), [0, 1, 2, 3], -1), "0 or more"),
        (lambda: F.adjacency(spoilt(lambda t: t[:, 0]), range(4), 0.1), "exact combination"),
        (lambda: F.adjacency(spoilt(lambda t: t[:, 1].log()), range(4), 0.1), "missing"),
        (lambda: F.adaptive_lasso(normal(4, 5), normal(4), 0.1), "Too few rows"),
        (lambda: F.adaptive_lasso(normal(9, 2), normal(8), 0.1), r"\(9, 2\) and \(8,\)"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_opcheck():
    columns, _ = standardised(*tables(2))
    settings = torch.tensor([0.01, 0.02], dtype=torch.float64)
    torch.library.opcheck(adaptive_solve, (columns, settings, settings + 1, 4))
    torch.library.opcheck(torch.ops.torchlingam.checked_order, (torch.tensor([[1, 0, 2]]),))
    torch.library.opcheck(torch.ops.torchlingam.argsort, (normal(2, 9),))
