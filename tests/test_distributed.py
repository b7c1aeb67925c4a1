import contextlib
import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
import torch
import torch.distributed as dist

import torchlingam as tl
from tests import sharded_worker
from tests.data import outside_the_model

ROOT = Path(__file__).parents[1]


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    command += ["--master-addr", "127.0.0.1", "--master-port", str(port), *arguments]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    torchrun(sharded_worker.__file__, folder)
    return [pickle.loads((folder / f"{rank}.pickle").read_bytes()) for rank in range(2)]


@outside_the_model
@pytest.mark.parametrize("name", sharded_worker.FITS)
def test_two_ranks_give_the_result_of_one_process(ranks, name):
    model, table, _ = sharded_worker.FITS[name]
    model.fit(sharded_worker.TABLES[table])
    for order, weights, intercepts in (results[name] for results in ranks):
        assert order == model.causal_order_
        np.testing.assert_allclose(weights, model.adjacency_matrix_, atol=1e-9, rtol=0)
        np.testing.assert_allclose(intercepts, model.intercept_, atol=1e-7, rtol=0)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("columns", "DataError: The ranks disagree on the columns"),
        ("missing", "DataError: On rank 1: A missing value is in column 'x1', row 2"),
        ("text", "DataError: On rank 1: Column 'x3'"),
        ("empty", "DataError: On rank 1: The shard has no rows"),
        ("constant", "ConstantColumnError: Column 'x2' is constant"),
        ("refine", "ValueError: Only AutoLiNGAM, DirectLiNGAM and LayeredLiNGAM"),
        ("options", "RuntimeError: The ranks took different steps"),
    ],
)
def test_a_fault_gives_every_rank_the_same_error(ranks, name, message):
    assert ranks[0][name] == ranks[1][name]
    assert ranks[0][name].startswith(message)


def test_what_is_sent_does_not_grow_with_the_rows(ranks):
    few, many = ranks[0]["sent"]
    assert 0 < many < 2 * few


def test_the_example_runs():
    assert torchrun(ROOT / "examples" / "sharded.py").count("directed") == 7


def test_shards_need_a_process_group():
    with pytest.raises(ValueError, match="init_process_group"):
        tl.DirectLiNGAM().fit(tl.Sharded(tl.datasets.sample_6().data))


def test_a_backend_that_yields_nothing_early_gives_the_local_bootstrap(set_threads):
    set_threads(2)
    data, model = tl.datasets.sample_6(20_000).data, tl.DirectLiNGAM(random_state=3)
    local = model.bootstrap(data, 8)
    with joblib.parallel_config("multiprocessing"):
        forked = model.bootstrap(data, 8, n_jobs=2)
    np.testing.assert_allclose(forked.adjacency_matrices_, local.adjacency_matrices_, rtol=1e-10)


def test_a_rank_reports_from_the_gpu_that_it_was_given(monkeypatch):
    current, seen = [], []

    @contextlib.contextmanager
    def make_current(device):
        current.append(device.index)
        yield
        current.pop()

    def gather(reports, report, group):
        seen.extend(current)
        reports[0] = report

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "device", make_current)
    monkeypatch.setattr(dist, "is_initialized", lambda: True)
    monkeypatch.setattr(dist, "get_world_size", lambda group: 1)
    monkeypatch.setattr(dist, "all_gather_object", gather)
    with pytest.raises(tl.DataError, match="no rows"):
        tl.DirectLiNGAM(device="cuda:1").fit(tl.Sharded(np.empty((0, 3))))
    assert seen == [1]


def test_a_dask_cluster_gives_the_local_bootstrap():
    distributed = pytest.importorskip("dask.distributed")
    data, model = tl.datasets.sample_6(5000).data, tl.DirectLiNGAM(random_state=3)
    cluster = distributed.LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster) as client, joblib.parallel_config("dask"):
        remote = model.bootstrap(data, 60, n_jobs=-1)
        assert all(client.run(lambda: "torchlingam" in __import__("sys").modules).values())
    local = model.bootstrap(data, 60)
    np.testing.assert_allclose(remote.adjacency_matrices_, local.adjacency_matrices_, rtol=1e-10)
