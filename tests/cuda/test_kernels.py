"""Each kernel against its reference, at sizes that divide neither a block nor a segment."""

from types import SimpleNamespace

import pytest
import torch

from tests.data import normal, standardised
from tests.ops.test_node_losses import family, jobs, tight_curve
from torchlingam import datasets
from torchlingam.likelihoods import losses
from torchlingam.ops import (
    contrasts,
    cuda,
    deflate,
    gram,
    gram_factor,
    lasso_path,
    node_losses,
    pair_contrasts,
    pruned_scores,
)
from torchlingam.search.deflation import Residuals

ROWS = [7, 301, 8323]


@pytest.fixture
def check(kernel_device):
    def check(kernel, reference, *arguments, atol=1e-12):
        moved = [a.to(kernel_device) if torch.is_tensor(a) else a for a in arguments]
        found, expected = kernel(*moved), reference(*arguments)
        torch.testing.assert_close(found, expected, atol=atol, rtol=1e-10, check_device=False)

    return check


def tables(rows, variables=3):
    """The second member's first pair is nearly collinear, so it takes the float64 path."""
    first, second = (datasets.random_graph(variables, rows, seed=s).data.copy() for s in (0, 1))
    second["x1"] = second["x0"] + 1e-4 * normal(rows).numpy()
    return standardised(first, second)


@pytest.mark.parametrize("rows", ROWS)
def test_contrasts(check, rows):
    columns, _ = tables(rows)
    check(contrasts.on_gpu, contrasts.reference, columns)
    check(contrasts.on_gpu, lambda x: contrasts.reference(x.double()), columns.float(), atol=5e-7)
    check(contrasts.backward_on_gpu, contrasts.backward_reference, columns, normal(2, 3, 2))


@pytest.mark.parametrize("rows", ROWS)
def test_pair_contrasts(check, rows):
    columns, factor = tables(rows)
    pairs = torch.tensor([[0, 2], [4, 3], [5, 4]])
    ops = (pair_contrasts.on_gpu, pair_contrasts.reference)
    check(*ops, columns, None, factor, pairs, atol=1e-10)
    check(*ops, columns, columns.float(), factor, pairs, atol=1e-6)
    check(*ops, columns, None, factor, pairs[:0])
    ops = (pair_contrasts.backward_on_gpu, pair_contrasts.backward_reference)
    check(*ops, columns, factor, normal(2, 3, 3, 2), atol=1e-5)


def test_a_pair_out_of_range_reads_nothing(kernel_device):
    columns, factor = (tensor.to(kernel_device) for tensor in tables(7))
    pairs = torch.tensor([[0, 6], [-1, 0]], device=kernel_device)
    assert pair_contrasts.on_gpu(columns, None, factor, pairs).isnan().all()


@pytest.mark.parametrize("rows", ROWS)
def test_deflate(check, rows):
    def twice(op):
        def run(columns, factor):
            state = Residuals(columns, factor)
            parts = (state.columns, state.columns32, state.factor, state.entropies, state.remaining)
            for chosen in ([2, 0], [1, 3]):
                op(*parts, torch.tensor(chosen, device=columns.device))
            return parts

        return run

    check(twice(deflate.on_gpu), twice(deflate.reference), *tables(rows, 4), atol=5e-6)


def contest(device, variables, rows):
    """The arguments of `pruned_scores`, with one variable ordered and one barred."""
    state = Residuals(*tables(rows, variables))
    state.remove(torch.tensor([2, 3]))
    candidates = state.remaining.clone()
    candidates[0, 1] = False
    last_penalties = normal(2, variables, variables).abs().float()
    parts = (state.columns, state.columns32, state.factor, state.entropies, state.remaining)
    return [part.to(device) for part in (*parts, candidates, last_penalties)]


@pytest.mark.parametrize(("variables", "rows", "growth"), [(4, 8323, 0), (9, 301, 2), (9, 40, 16)])
@pytest.mark.parametrize("margin", [0.0, 0.02, 100.0])
def test_pruned_scores(kernel_device, monkeypatch, variables, rows, growth, margin):
    monkeypatch.setattr(pruned_scores, "_growth", lambda columns: growth)
    monkeypatch.setattr(pruned_scores, "_MOST_BLOCKS", 5)
    found, _ = pruned_scores.on_gpu(*contest(kernel_device, variables, rows), margin)
    expected, _ = pruned_scores.pruned_scores(*contest("cpu", variables, rows), margin)
    torch.testing.assert_close(found.cpu().sqrt(), expected.sqrt(), atol=1e-5, rtol=0)


def test_pruned_scores_remember_which_pairs_to_spare(kernel_device, monkeypatch):
    monkeypatch.setattr(pruned_scores, "_growth", lambda columns: 2)
    monkeypatch.setattr(pruned_scores, "_MOST_BLOCKS", 5)
    given = contest(kernel_device, 14, 500)
    assert pruned_scores.on_gpu(*given, 100.0)[1].tolist() == [78, 78]
    assert pruned_scores.on_gpu(*given, 0.0)[1].max() <= 30


@pytest.mark.parametrize(("members", "rows"), [(2, 5), (1, 131)])
def test_gram(check, members, rows):
    x, y = normal(members, 9 if rows < 10 else 2, rows) / 2, normal(members, 1, rows, seed=1)
    check(gram.sums_on_gpu, gram.sums_reference, x, y)
    check(gram.sums_on_gpu, gram.sums_reference, x, y[:, :0])
    check(gram.gradient_on_gpu, gram.gradient_reference, x, y, normal(members, rows, seed=2))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float64, 1e-9)])
def test_gram_factor(check, dtype, tolerance):
    def squared(op):
        def run(*arguments):
            factor, remainder = op(*arguments)
            return factor.mT @ factor, remainder

        return run

    points = (normal(3, 1, 133) * torch.tensor([0.0, 0.5, 2.0])[:, None, None]).to(dtype)
    ops = (squared(gram_factor.on_gpu), squared(gram_factor.reference))
    check(*ops, points, 50, tolerance, atol=2 * tolerance)
    ops = (squared(gram_factor.padded_on_gpu), squared(gram_factor.padded_gram_factor))
    check(*ops, points, 2, tolerance, atol=2 * tolerance)


@pytest.mark.parametrize("with_gram", [False, True])
def test_lasso_paths(check, monkeypatch, with_gram):
    """With too little room at first, fewer blocks than paths, and predictors that leave again."""
    monkeypatch.setattr(lasso_path, "_FIRST_CAPACITY", 2)
    monkeypatch.setattr(lasso_path, "_MOST_BLOCKS", 2)
    monkeypatch.setattr(lasso_path, "_GRAM_TARGETS", 1 if with_gram else 1000)
    _, factor = standardised(normal(30, 7) @ normal(7, 7, seed=1))
    weights = normal(1, 3, 7, seed=2).exp()
    if not with_gram:
        weights[0, 0, :2] = torch.tensor([0, torch.inf])
    knots = list(lasso_path._knots(factor[0, :6].T, factor[0, 6], weights[0, 2, :6]))
    assert len(knots) > 7
    costs = factor.new_full((1, 3), 0.003)
    check(lasso_path.select_on_gpu, lasso_path.select_reference, factor, weights, costs, atol=1e-8)
    penalties = factor.new_tensor([9, 0.05, 0.001, 0]).expand(1, 3, 4)
    check(lasso_path.at_on_gpu, lasso_path.at_reference, factor, weights, penalties, atol=1e-8)


@pytest.mark.parametrize("with_gram", [False, True])
def test_a_lasso_path_longer_than_a_block(check, monkeypatch, with_gram):
    monkeypatch.setattr(lasso_path, "_GRAM_TARGETS", 1 if with_gram else 1000)
    _, factor = standardised(datasets.random_graph(140, 300, degree=8, weights=(0.2, 0.5)).data)
    arguments = (factor, factor.new_ones(1, 1, 140), factor.new_full((1, 1, 1), 0.2))
    assert lasso_path.lasso_at(*arguments).any()
    check(lasso_path.at_on_gpu, lasso_path.lasso_at, *arguments, atol=1e-11)
    arguments = (*arguments[:2], factor.new_full((1, 1), 0.01))
    assert lasso_path.lasso_select(*arguments).any()
    check(lasso_path.select_on_gpu, lasso_path.lasso_select, *arguments, atol=1e-11)


def refuse(*arguments):
    raise RuntimeError("CUDA error: no kernel image is available for execution on the device")


@pytest.mark.parametrize(
    ("extension", "message"),
    [(None, "not built.*nvcc"), (SimpleNamespace(architectures="sm_90"), "sm_90.*no kernel image")],
)
def test_where_kernels_cannot_run_the_reference_does_with_one_warning(
    monkeypatch, request, extension, message
):
    monkeypatch.setattr(cuda, "extension", lambda: extension)
    monkeypatch.setattr(cuda, "launch", refuse)
    request.addfinalizer(cuda.kernels_run_on.cache_clear)
    op = cuda.or_else(contrasts.on_gpu, contrasts.reference)
    with pytest.warns(RuntimeWarning, match=message) as caught:
        results = [op(normal(9)) for _ in range(3)]
    assert len(caught) == 1
    assert torch.equal(results[0], contrasts.reference(normal(9)))


def check_node_losses(device, given, some):
    data = given.data
    moved = {k: getattr(data, k).to(device) for k in ("features", "masks", "contrasts")}
    found = node_losses.on_gpu(data._replace(**moved))(some).cpu()
    expected = losses.reference(data, given.likelihoods, some)
    torch.testing.assert_close(found, expected, atol=3e-6, rtol=0)


@pytest.mark.parametrize("threads", [128, 1024])
@pytest.mark.parametrize("bandwidth", [0, 0.7])
def test_node_losses(kernel_device, monkeypatch, bandwidth, threads):
    monkeypatch.setattr(node_losses, "block_size", lambda *_: 3)  # so a block takes two jobs
    monkeypatch.setattr(node_losses, "_threads", lambda *_: threads)
    every = jobs((given := family(bandwidth, False)).data)
    some = every.only(node_losses.gpu_children(given.data)[every.children])
    assert len(some.children) == 4
    check_node_losses(kernel_device, given, some)
    assert not node_losses.gpu_children(family(bandwidth, True).data)[every.children].any()


@pytest.mark.parametrize("noise", [1, 1e-3, 1e-6])
@pytest.mark.parametrize("bandwidth", [0, 0.7])
def test_node_losses_keep_their_digits_however_tight_the_fit(kernel_device, bandwidth, noise):
    check_node_losses(kernel_device, *tight_curve(noise, bandwidth=bandwidth))
