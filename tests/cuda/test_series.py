"""Series and panels on a device."""

import numpy as np
import torch

import torchlingam as tl
from tests.data import outside_the_model

pytestmark = outside_the_model


def series_give_the_cpus_answers(device):
    data = tl.datasets.random_series(3, 300).data.to_numpy()
    data = data + 3 * np.sin(np.arange(300)[:, None] + np.arange(3))
    data[100] = np.nan
    there = torch.tensor(data, device=device)
    for estimator in (tl.VARLiNGAM, tl.VARMALiNGAM):
        expected, found = estimator().fit(data), estimator().fit(there)
        assert found.residuals_.device == there.device
        np.testing.assert_allclose(found.impulse_response(2).cpu(), expected.impulse_response(2))
        worlds = found.counterfactual(there, {0: 1}).cpu(), expected.counterfactual(data, {0: 1})
        np.testing.assert_allclose(*worlds)
        assert found.diagnose(there).verdict == expected.diagnose(data).verdict
        assert found.bootstrap(there, 2).n_sampling == 2
        assert found.summary(there).std_error.gt(0).all()
    waves = np.array(tl.datasets.random_panel(3, 200, 2)[0])
    found = tl.LongitudinalLiNGAM().fit(torch.tensor(waves, device=device)).adjacency_matrices_
    np.testing.assert_allclose(found.cpu(), tl.LongitudinalLiNGAM().fit(waves).adjacency_matrices_)
    walks = np.random.default_rng(0).laplace(size=(300, 4)).cumsum(0)
    model = tl.DirectLiNGAM().fit(torch.tensor(walks, device=device))
    assert set(model.graph_.edges().kind) == {"undecided"}


def test_series_give_the_cpus_answers(on_device):
    on_device(series_give_the_cpus_answers)
