"""Groups and gaps give the same matrices on a device as on the CPU."""

import numpy as np
import pytest
import torch

import torchlingam as tl
from benchmarks.groups_and_gaps import grouped, with_gaps


def matrices(device, name):
    if name == "mLiNGAM":
        values = torch.tensor(with_gaps(4, 200, 0.2, seed=0)[0], device=device)
        return tl.mLiNGAM().fit(values).adjacency_matrix_.cpu().numpy()
    tables = [torch.tensor(own, device=device) for own in grouped(3, [150, 60], seed=0)[0]]
    return torch.stack(getattr(tl, name)().fit(tables).adjacency_matrices_).cpu().numpy()


@pytest.mark.parametrize("name", ["MultiGroupDirectLiNGAM", "MultiGroupRCD", "mLiNGAM"])
def test_a_device_gives_the_cpus_matrices(on_device, name):
    np.testing.assert_allclose(on_device(matrices, name), matrices("cpu", name), atol=1e-6)
