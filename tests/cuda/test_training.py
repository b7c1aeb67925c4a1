"""What a training loop asks of a real GPU: streams, CUDA graphs, no waits, deterministic mode."""

import contextlib

import pytest
import torch

import torchlingam as tl
from tests.data import normal, outside_the_model
from torchlingam import functional

pytestmark = [
    outside_the_model,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
]

LOSSES = {
    "hsic": lambda x: tl.nn.HSICLoss()(x[..., :1], x[..., 1:]),
    "low-rank hsic": lambda x: tl.nn.HSICLoss(method="low_rank")(x[..., :1], x[..., 1:]),
    "entropy": lambda x: functional.entropy(x).sum(),
    "ratio": lambda x: functional.pairwise_likelihood_ratio(x).square().sum(),
    "lasso": lambda x: functional.adjacency(x, [3, 0, 2, 1], 1e-3).square().sum(),
}
CAPTURABLE = ["hsic", "low-rank hsic", "entropy"]


def batch(device, seed=0):
    return (normal(2, 700, 4, seed=seed) ** 3 @ normal(4, 4)).to(device)


def gradient(name, x):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(LOSSES[name](x), x)[0]


def assert_close(found, expected):
    atol = 1e-4 * expected.abs().max().item()
    torch.testing.assert_close(found, expected, atol=atol, rtol=0, check_device=False)


@contextlib.contextmanager
def deterministic():
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("name", LOSSES)
def test_a_gpu_gives_the_cpus_gradient_in_deterministic_mode_too(name):
    x = batch("cuda")
    assert_close(gradient(name, x), gradient(name, x.cpu()))
    with deterministic():
        first, second = gradient(name, x), gradient(name, x)
    assert torch.equal(first, second)
    assert_close(first, gradient(name, x))


def test_gpu_kernels_run_on_the_callers_stream():
    x, source = torch.zeros_like(batch("cuda")), batch("cuda")
    expected = gradient("hsic", source), functional.causal_order(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # A kernel on any other stream would run during this pause, on values not yet written.
        torch.cuda._sleep(200_000_000)
        x.copy_(source)
        assert_close(gradient("hsic", x), expected[0])
        assert torch.equal(functional.causal_order(x), expected[1])


@pytest.mark.parametrize("shape", [(1, 300, 2), (4, 1000, 3), (2, 12_000, 2), (1, 12_000, 5)])
def test_the_hsic_loss_never_waits_for_the_gpu(shape):
    x = normal(*shape).cuda()
    torch.cuda.set_sync_debug_mode("error")
    try:
        found = gradient("hsic", x)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert_close(found, gradient("hsic", x.cpu()))


@pytest.mark.parametrize("name", CAPTURABLE)
def test_a_gpu_graph_replays_a_loss_on_new_data(name):
    x, graph = batch("cuda"), torch.cuda.CUDAGraph()
    expected = gradient(name, batch("cuda", seed=1))
    with torch.cuda.graph(graph):
        found = gradient(name, x)
    x.copy_(batch("cuda", seed=1))
    graph.replay()
    assert_close(found, expected)


def test_compiled_gpu_graphs_leave_out_the_ops_that_wait():
    order = torch.tensor([3, 0, 2, 1], device="cuda")

    def loss(x):
        return LOSSES["hsic"](x) + functional.adjacency(x, order, 1e-3).square().sum()

    compiled = torch.compile(loss, mode="reduce-overhead", fullgraph=True)
    for seed in range(4):  # the third call is the first to replay
        x = batch("cuda", seed).requires_grad_()
        assert_close(*(torch.autograd.grad(run(x), x)[0].clone() for run in (compiled, loss)))
