"""Launches, waits and bytes, as the stand-in device counts them."""

import pytest
import torch

import torchlingam as tl
from benchmarks.hidden import with_experiments
from tests.cuda.stand_in import StandIn
from tests.data import normal
from torchlingam import datasets


def traffic_of_fit(device, model, data):
    with StandIn() as traffic:
        model.set_params(device=device).fit(data)
    return traffic


def test_the_exact_order_takes_few_launches_and_waits(on_stand_in):
    data = datasets.random_graph(250, 10_000).data
    traffic = on_stand_in(traffic_of_fit, tl.DirectLiNGAM(), data)
    assert 249 < traffic.ops["pruned_scores kernels"] < traffic.ops.total() <= 5000, traffic.ops
    assert traffic.waits.total() <= 500, traffic.waits


@pytest.mark.parametrize("shape", [(10, 120_000), (210, 5000)])
def test_the_default_sends_a_large_table_up_once_and_never_down(on_stand_in, shape):
    data = datasets.random_graph(*shape).data
    traffic = on_stand_in(traffic_of_fit, tl.AutoLiNGAM(), data)
    shares = [size / data.to_numpy().nbytes for size in traffic.uploads]
    assert sum(share for share in shares if share > 0.1) == 1
    assert sum(shares) < 1.5  # with the search's lists of jobs
    assert sum(traffic.downloads) / data.to_numpy().nbytes < 0.1


@pytest.mark.parametrize(
    ("make", "shape", "ops", "waits"),
    [
        (datasets.random_graph, (100, 200_000), 1500, 135),
        (datasets.random_additive, (12, 1000), 2000, 60),
    ],
)
def test_the_default_takes_few_launches_and_waits(on_stand_in, make, shape, ops, waits):
    traffic = on_stand_in(traffic_of_fit, tl.AutoLiNGAM(), make(*shape).data)
    assert traffic.ops.total() <= ops, traffic.ops
    assert traffic.waits.total() <= waits, traffic.waits


def test_a_large_curved_sample_is_scored_by_the_kernel(on_stand_in):
    traffic = on_stand_in(traffic_of_fit, tl.AutoLiNGAM(), datasets.random_additive(8, 3000).data)
    assert traffic.ops["node_losses kernels"] > 10


def uploads_of_bootstrap(device, estimator, data):
    with StandIn() as traffic:
        estimator(device=device).bootstrap(data, 5)
    return traffic.uploads


@pytest.mark.parametrize("estimator", [tl.DirectLiNGAM, tl.LayeredLiNGAM, tl.CAM])
def test_a_bootstrap_sends_the_rows_up_once(on_stand_in, estimator):
    data = datasets.sample_6().data
    uploads = on_stand_in(uploads_of_bootstrap, estimator, data)
    assert sum(size >= data.to_numpy().nbytes for size in uploads) == 1


def traffic_of_hsic(device, shape):
    def gradient(x):
        loss = tl.nn.HSICLoss()(x.requires_grad_()[..., :1], x[..., 1:])
        return torch.autograd.grad(loss, x)[0]

    x = normal(*shape)
    moved = x.to(device)
    with StandIn() as traffic:
        found = gradient(moved)
    expected = gradient(x)
    torch.testing.assert_close(found.cpu(), expected, atol=1e-4 * expected.abs().max(), rtol=0)
    return traffic


@pytest.mark.parametrize("shape", [(400, 2), (1000, 2), (4, 1000, 3), (10_001, 2), (10_001, 4)])
def test_the_hsic_loss_never_waits(on_stand_in, shape):
    traffic = on_stand_in(traffic_of_hsic, shape)
    assert traffic.waits.total() == 0, traffic.waits


@pytest.mark.parametrize(
    ("name", "waits"),
    [
        ("adaptive_solve", True),
        ("checked_order", True),
        ("gram_factor", True),
        ("lasso_at", True),
        ("contrasts", False),
        ("hsic_statistic", False),
        ("hsic_gradient", False),
    ],
)
def test_ops_that_wait_are_kept_out_of_cuda_graphs(name, waits):
    assert tl.functional.hsic  # which registers the ops
    assert (
        torch.Tag.cudagraph_unsafe in getattr(torch.ops.torchlingam, name).default.tags
    ) == waits


class Strays(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.sum()

    @staticmethod
    def backward(ctx, outer):
        return outer.expand(3) * torch.ones(3)


def checks_the_stand_in(device):
    x = torch.ones(3, device=device, requires_grad=True)
    with pytest.raises(RuntimeError, match="two devices"):
        Strays.apply(x).backward()
    with pytest.raises(RuntimeError, match="generator"):
        torch.rand(3, device=device, generator=torch.Generator())
    with pytest.raises(RuntimeError, match="integers"):
        x.long() @ x.long()
    with pytest.raises((TypeError, RuntimeError), match="numpy"):
        x.detach().numpy()
    with StandIn() as traffic:
        y = torch.ones(4, dtype=torch.float64).to(device)
        y[y > 0].sum().item(), y.nonzero(), y[:2].cpu()
    assert (traffic.uploads, traffic.downloads) == ([32], [16])
    assert (traffic.waits.total(), traffic.ops.total()) == (5, 7)


def test_the_stand_in_refuses_and_counts(on_stand_in):
    on_stand_in(checks_the_stand_in)


def fit_of_kind(device, kind):
    rows = 20_000 if kind in ("curves", "groups") else 3000
    curved = kind in ("curves", "curves with gaps")
    X = (datasets.random_additive if curved else datasets.random_graph)(5, rows).data
    if kind == "levels":
        X = (X / X.std()).round().clip(-2, 2)
    if kind == "slopes":
        X = X.assign(x0=X.x0 * (1 + X.index % 3))
    if kind == "curves with gaps":
        X = X.mask(normal(rows, 5).numpy() > 1.2)
    groups = X.index % 3 if kind in ("groups", "slopes") else None
    expected = tl.AutoLiNGAM().fit(X, groups=groups).graph_.kinds()
    with StandIn() as traffic:
        found = tl.AutoLiNGAM(device=device).fit(X, groups=groups).graph_.kinds()
    assert (found == expected).all()
    return sum(traffic.downloads) / (8 * X.size), traffic.ops.total()


@pytest.mark.parametrize("kind", ["curves", "groups"])
def test_the_default_keeps_other_kinds_of_table_on_the_device(on_stand_in, kind):
    assert on_stand_in(fit_of_kind, kind)[0] < 0.5


@pytest.mark.parametrize("kind", ["levels", "slopes", "curves with gaps"])
def test_no_kind_of_table_is_scored_launch_by_launch(on_stand_in, kind):
    assert on_stand_in(fit_of_kind, kind)[1] < 10_000


def factor_fit(device):
    X, options, _ = with_experiments([[], [0, 1], [1, 2]], seed=0, rows=1500)
    with StandIn():
        model = tl.AutoLiNGAM(device=device, loops=False).fit(X, **options)
    return model.hidden_factors_.shape[1], model.graph_.parents()


def test_factors_beside_experiments_are_found_on_the_device(on_stand_in):
    count, parents = on_stand_in(factor_fit)
    assert count == 1
    assert tl.metrics.f1(parents, with_experiments([[]], seed=0)[2]) > 0.9
