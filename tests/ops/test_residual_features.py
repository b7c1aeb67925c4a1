import numpy as np
import pytest
import torch

from torchlingam.independence.dependence import (
    Dependence,
    residual_features,
    residual_features_in_torch,
    standardised,
)


@pytest.mark.parametrize("rows", [6, 74, 1001])
def test_the_kernel_gives_the_tests_that_torch_does(instruction_set, rows):
    """A spike is desensitised, uniform noise is not, and a constant has no features."""
    rng = np.random.default_rng(0)
    even, heavy = rng.random(rows), rng.standard_t(2, rows)
    spike = rng.laplace(size=rows) * (np.arange(rows) % 5 == 0)
    residuals = standardised(torch.tensor(np.stack([even, heavy * even, spike, 0 * even])))
    found, expected = residual_features(residuals), residual_features_in_torch(residuals, "mdbs")
    assert found.factor.shape == expected.factor.shape
    for own, other in zip(*(Dependence.crossed(f, f) for f in (found, expected)), strict=True):
        torch.testing.assert_close(own[:3, :3], other[:3, :3], rtol=5e-3, atol=1e-7)
    assert not Dependence.crossed(found, found).log_p()[3].any()
