"""Fits large enough to fill a real GPU, where blocks race as they cannot in the emulator."""

import numpy as np
import pytest
import torch
import torch.distributed as dist

import torchlingam as tl
from tests.data import normal, outside_the_model
from torchlingam import datasets
from torchlingam.ops import transfers
from torchlingam.ops.shapes import noise_features

pytestmark = [
    outside_the_model,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
]


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (tl.DirectLiNGAM(), (250, 10_000)),
        (tl.DirectLiNGAM(refit=False), (150, 2000)),
        (tl.AutoLiNGAM(), (40, 300_000)),
        (tl.AutoLiNGAM(), (1200, 5000)),
    ],
)
def test_a_gpu_gives_the_cpus_order_and_weights(model, shape):
    data = datasets.random_graph(*shape).data
    expected = model.set_params(device=None).fit(data)
    order, weights = expected.causal_order_, expected.adjacency_matrix_
    found = model.set_params(device="cuda").fit(data)
    assert found.causal_order_ == order
    np.testing.assert_allclose(found.adjacency_matrix_, weights, rtol=1e-6)


def test_chunks_that_share_one_buffer_reach_the_gpu_whole():
    data = datasets.random_graph(20, 400_000).data.to_numpy()

    def parts():
        buffer = np.empty((10_000, 20))
        for part in np.split(data, 40):
            buffer[:] = part
            yield buffer

    found = tl.AutoLiNGAM(device="cuda").fit(tl.Chunked(parts)).adjacency_matrix_
    np.testing.assert_allclose(found, tl.AutoLiNGAM().fit(data).adjacency_matrix_, rtol=1e-6)


@pytest.mark.parametrize("piece", [1000, 1 << 25])
@pytest.mark.parametrize(
    "view", [lambda x: x, lambda x: x.T, lambda x: x[5:, 1::2], lambda x: x.T[:, 7:], torch.flatten]
)
def test_any_layout_crosses_to_the_gpu_and_back_whole(monkeypatch, view, piece):
    monkeypatch.setattr(transfers, "_LEAST_BYTES", 1)
    monkeypatch.setattr(transfers, "_PIECE_BYTES", piece)
    x, gpu = normal(301, 130), torch.device("cuda", 0)
    assert torch.equal(transfers.moved(view(x), gpu), view(x).cuda())
    assert torch.equal(transfers.moved(view(x.cuda()), transfers.HOST), view(x))


def test_a_gpu_whitens_the_features_of_two_values_in_many_rows():
    residuals = (normal(8, 60_000) > normal(8, 1, seed=1)).float() - 0.5
    pairs = zip(noise_features(residuals.cuda()), noise_features(residuals.double()), strict=True)
    for found, expected in pairs:
        torch.testing.assert_close(found.cpu().double(), expected, atol=0.01, rtol=0.01)


def test_a_gpu_orders_a_batch_as_the_cpu_does():
    x = torch.tensor(np.stack([datasets.random_graph(20, seed=seed).data for seed in range(64)]))
    assert torch.equal(tl.functional.causal_order(x.cuda()).cpu(), tl.functional.causal_order(x))


def test_shards_on_a_gpu_go_through_nccl(monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    data = datasets.random_graph(12, 2000).data
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    try:
        found = tl.DirectLiNGAM(device="cuda").fit(tl.Sharded(data)).adjacency_matrix_
    finally:
        dist.destroy_process_group()
    np.testing.assert_allclose(found, tl.DirectLiNGAM().fit(data).adjacency_matrix_, rtol=1e-7)
