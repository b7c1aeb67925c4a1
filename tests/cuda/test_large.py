"""Fits large enough to fill a real GPU, where blocks race as they cannot in the emulator."""

import numpy as np
import pytest
import torch
import torch.distributed as dist

import torchlingam as tl
from tests.data import outside_the_model
from torchlingam import datasets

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
