import numpy as np
import pytest
import torch

import torchlingam as tl
from tests.cuda.pretend_device import PretendDevice
from tests.data import outside_the_model
from torchlingam import datasets

pytestmark = outside_the_model

LINEAR, CURVED = datasets.sample_6().data, datasets.random_additive(10, 400).data
KNOWN = tl.PriorKnowledge(forbidden_paths=[("x0", "x1")], required_edges=[("x3", "x5")])
CASES = [
    (tl.DirectLiNGAM(), LINEAR),
    (tl.DirectLiNGAM(prior_knowledge=KNOWN, measure="kernel"), LINEAR),
    (tl.DirectLiNGAM(prior_knowledge=KNOWN, criterion="cv_1se", pilot="ridge"), LINEAR),
    (tl.LayeredLiNGAM(prior_knowledge=KNOWN), LINEAR),
    (tl.HighDimDirectLiNGAM(), datasets.random_graph(130, 60).data),
    (tl.HighDimDirectLiNGAM(search="moments"), LINEAR),
    (tl.AutoLiNGAM(), LINEAR.mask(LINEAR.iloc[3, 0] == LINEAR, 50)),
    (tl.ICALiNGAM(), LINEAR),
    (tl.BottomUpParceLiNGAM(), datasets.parce_sample().data),
    (tl.RCD(MLHSICR=True), datasets.rcd_sample().data.iloc[:, :4]),
    (tl.RESIT(), CURVED),
    (tl.RESIT(lambda x, y: x @ np.linalg.lstsq(x, y, rcond=None)[0]), LINEAR),
    (tl.CAMUV(), CURVED),
    (tl.CAMUV(independence="fcorr"), CURVED),
    (tl.CAM(neighbours=4), CURVED),
    (tl.PC(), LINEAR),
    (tl.GES(), LINEAR),
]


@pytest.fixture(params=["pretend", "gpu"])
def device(request, monkeypatch):
    if request.param == "gpu":
        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")
        yield "cuda"
        return
    monkeypatch.setattr("torchlingam.table.device.device_memory", lambda device: 1 << 40)
    with PretendDevice():
        yield "cuda"


@pytest.mark.parametrize(
    ("model", "data"), CASES, ids=lambda v: repr(v)[:40] if hasattr(v, "fit") else ""
)
def test_a_device_gives_the_cpus_graph(device, model, data):
    expected = model.set_params(device=None).fit(data).adjacency_matrix_
    found = model.set_params(device=device).fit(data).adjacency_matrix_
    np.testing.assert_allclose(found, expected, rtol=1e-7)


@pytest.mark.parametrize(("estimator", "data"), [(tl.DirectLiNGAM, LINEAR), (tl.CAM, CURVED)])
def test_a_tensor_stays_on_its_device_through_every_analysis(device, estimator, data):
    x = torch.tensor(data.to_numpy(), device=device)
    model, plain = estimator().fit(x), estimator().fit(data)
    assert model.adjacency_matrix_.device == model.residuals(x).device == x.device
    np.testing.assert_allclose(model.residuals(x).cpu(), plain.residuals(data), atol=1e-6)
    assert model.diagnose(x).verdict == plain.diagnose(data).verdict
    shares = [
        own.bootstrap(rows, 3).get_probabilities() for own, rows in ((model, x), (plain, data))
    ]
    np.testing.assert_array_equal(*shares)
    if hasattr(model, "summary"):
        np.testing.assert_allclose(
            model.total_effects(x).cpu(), plain.total_effects(data), atol=1e-7
        )
        np.testing.assert_allclose(model.summary(x).std_error, plain.summary(data).std_error)


@pytest.mark.parametrize("method", ["exact", "low_rank"])
def test_the_tensor_functions_run_there(device, method):
    def results(x):
        order = tl.functional.causal_order(x)
        return (
            tl.functional.adjacency(x, order, 1e-3),
            tl.functional.pairwise_likelihood_ratio(x),
            tl.functional.hsic_test(x[:, 0], x[:, 1:], method=method).log_p_value,
        )

    x = torch.tensor(LINEAR.to_numpy())
    for found, expected in zip(results(x.to(device)), results(x), strict=True):
        assert found.device.type == "cuda"
        torch.testing.assert_close(found.cpu(), expected, atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize("estimator", [tl.DirectLiNGAM, tl.LayeredLiNGAM, tl.CAM])
def test_the_rows_cross_the_bus_once(monkeypatch, estimator):
    monkeypatch.setattr("torchlingam.table.device.device_memory", lambda device: 1 << 40)
    with PretendDevice() as mode:
        estimator(device="cuda").bootstrap(LINEAR, 5)
    assert sum(size > len(LINEAR) for size in mode.uploads) == 1


def test_the_pretend_device_catches_mixing():
    with PretendDevice(), pytest.raises(RuntimeError, match="both cuda:0 and cpu"):
        torch.ones(3, device="cuda") + torch.ones(3)
