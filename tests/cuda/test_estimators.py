"""Every estimator and tensor function on a device: the stand-in, and a GPU if there is one."""

import numpy as np
import pytest
import torch
from sklearn.base import clone

import torchlingam as tl
from tests.data import outside_the_model
from torchlingam import datasets
from torchlingam.estimators.methods import METHODS

pytestmark = outside_the_model

LINEAR, CURVED = datasets.sample_6().data, datasets.random_additive(6, 300).data
KNOWN = tl.PriorKnowledge(forbidden_paths=[("x0", "x1")], required_edges=[("x3", "x5")])


def least_squares(x, y):
    return x @ np.linalg.lstsq(x, y, rcond=None)[0]


CASES = {
    "direct": (tl.DirectLiNGAM(), LINEAR),
    "kernel": (tl.DirectLiNGAM(prior_knowledge=KNOWN, measure="kernel"), LINEAR),
    "ridge": (tl.DirectLiNGAM(prior_knowledge=KNOWN, criterion="cv_1se", pilot="ridge"), LINEAR),
    "layered": (tl.LayeredLiNGAM(prior_knowledge=KNOWN), LINEAR),
    "wide": (tl.HighDimDirectLiNGAM(), datasets.random_graph(130, 60).data),
    "moments": (tl.HighDimDirectLiNGAM(search="moments"), LINEAR),
    "auto": (tl.AutoLiNGAM(), LINEAR.mask(LINEAR.iloc[3, 0] == LINEAR, 50)),
    "auto, curved": (tl.AutoLiNGAM(), datasets.random_additive(8, 3000).data),
    "ica": (tl.ICALiNGAM(), LINEAR),
    "parce": (tl.BottomUpParceLiNGAM(), datasets.parce_sample().data),
    "rcd": (tl.RCD(MLHSICR=True), datasets.rcd_sample().data.iloc[:200, :3]),
    "resit": (tl.RESIT(), CURVED),
    "function": (tl.RESIT(least_squares), LINEAR),
    "camuv": (tl.CAMUV(), CURVED),
    "fcorr": (tl.CAMUV(independence="fcorr"), CURVED),
    "cam": (tl.CAM(neighbours=4), CURVED),
    "pc": (tl.PC(), LINEAR),
    "ges": (tl.GES(), LINEAR),
}


def test_the_cases_cover_every_method():
    assert {type(model) for model, _ in CASES.values()} >= set(METHODS.values())


def gives_the_cpus_graph(device, name):
    model, data = CASES[name]
    expected = clone(model).fit(data).adjacency_matrix_
    found = clone(model).set_params(device=device).fit(data).adjacency_matrix_
    np.testing.assert_allclose(found, expected, rtol=1e-7)


@pytest.mark.parametrize("name", CASES)
def test_a_device_gives_the_cpus_graph(on_device, name):
    on_device(gives_the_cpus_graph, name)


def fits_in_deterministic_mode(device, name):
    torch.use_deterministic_algorithms(True)
    try:
        gives_the_cpus_graph(device, name)
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("name", ["auto", "layered", "rcd", "resit", "camuv"])
def test_deterministic_mode_stops_no_fit(on_device, name):
    on_device(fits_in_deterministic_mode, name)


def trains_networks(device):
    sample = datasets.random_additive(2, 200, degree=1)
    model = tl.RESIT("mlp", device=device).fit(sample.data)
    assert tl.metrics.f1(model.graph_, sample.graph) == 1


def test_a_device_trains_networks(on_device):
    on_device(trains_networks)


def keeps_a_tensor_there(device, estimator, data):
    x = torch.tensor(data.to_numpy(), device=device)
    model, plain = estimator().fit(x), estimator().fit(data)
    assert model.adjacency_matrix_.device == model.residuals(x).device == x.device
    np.testing.assert_allclose(model.residuals(x).cpu(), plain.residuals(data), atol=1e-6)
    assert model.diagnose(x).verdict == plain.diagnose(data).verdict
    shares = [
        fitted.bootstrap(rows, 3).get_probabilities()
        for fitted, rows in ((model, x), (plain, data))
    ]
    np.testing.assert_array_equal(*shares)
    if hasattr(model, "summary"):
        np.testing.assert_allclose(
            model.total_effects(x).cpu(), plain.total_effects(data), atol=1e-7
        )
        np.testing.assert_allclose(model.summary(x).std_error, plain.summary(data).std_error)


@pytest.mark.parametrize(("estimator", "data"), [(tl.DirectLiNGAM, LINEAR), (tl.CAM, CURVED)])
def test_a_tensor_stays_on_its_device_through_every_analysis(on_device, estimator, data):
    on_device(keeps_a_tensor_there, estimator, data)


def answers_where_it_is_asked(device):
    there, here = (
        tl.AutoLiNGAM(device=own).fit(LINEAR).structural_model_ for own in (device, None)
    )
    x = torch.tensor(LINEAR.to_numpy())
    for ask in (lambda scm: scm(x), lambda scm: scm.noise(x), lambda scm: scm.counterfactual(x)):
        torch.testing.assert_close(ask(there), ask(here))


def test_a_model_on_a_device_answers_a_tensor_on_the_host_there(on_device):
    on_device(answers_where_it_is_asked)


def gives_the_cpus_values_and_gradients(device, method):
    def results(x):
        x = x.clone().requires_grad_()
        values = (
            tl.functional.adjacency(x, tl.functional.causal_order(x), 1e-3),
            tl.functional.pairwise_likelihood_ratio(x),
            tl.functional.entropy(x),
            len(x) * tl.functional.hsic(x[:, 0], x[:, 1:], method=method),
        )
        gradients = [torch.autograd.grad(value.square().sum(), x)[0] for value in values]
        test = tl.functional.hsic_test(x[:, 0], x[:, 1:3], method=method)
        return *values, *gradients, test.log_p_value

    x = torch.tensor(LINEAR.to_numpy())
    for found, expected in zip(results(x.to(device)), results(x), strict=True):
        assert found.device.type == device
        torch.testing.assert_close(found.cpu(), expected, atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize("method", ["exact", "low_rank"])
def test_the_tensor_functions_run_there(on_device, method):
    on_device(gives_the_cpus_values_and_gradients, method)
