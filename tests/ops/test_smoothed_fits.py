import numpy as np
import pytest
import torch

from torchlingam.ops.smoothed_fits import reference, smoothed_fits

ROWS = 400


def system(terms, width):
    """Two fits on cosines. The second lacks its last term's rougher half."""
    rng = np.random.default_rng(0)
    x = rng.random((terms, 1, ROWS))
    functions = (2**0.5 * np.cos(np.pi * np.arange(1, width + 1)[:, None] * x)).reshape(-1, ROWS)
    signal = functions[0] + functions[2] / 2
    y = signal + rng.normal(size=ROWS) / 2
    used = np.arange(terms * width) < np.array([[terms * width], [terms * width - width // 2]])
    designs, spread = functions * used[..., None], np.sqrt(np.mean(y**2))
    roughness = np.tile(np.arange(width, dtype=float) ** 4, (2, terms, 1))
    parts = designs @ designs.swapaxes(1, 2) / ROWS, designs @ y / spread / ROWS, roughness, used
    return (*map(torch.tensor, parts), ROWS), designs, y / spread, signal / spread


@pytest.mark.parametrize("shape", [(1, 5), (3, 13), (6, 19)])
def test_the_kernel_matches_the_reference(instruction_set, shape):
    arguments = system(*shape)[0]
    torch.testing.assert_close(smoothed_fits(*arguments), reference(*arguments), atol=1e-8, rtol=0)


def test_it_gives_its_residuals_variance_and_beats_least_squares():
    arguments, designs, y, signal = system(3, 19)
    weights, variances = (own.numpy() for own in smoothed_fits(*arguments))
    fitted = np.einsum("fk,fkr->fr", weights, designs)
    np.testing.assert_allclose(variances, ((y - fitted) ** 2).mean(1), atol=1e-8)
    plain = np.linalg.lstsq(designs[0].T, y)[0] @ designs[0]
    assert np.std(fitted[0] - signal) < 0.6 * np.std(plain - signal)


def test_its_registration_passes_opcheck():
    torch.library.opcheck(smoothed_fits, system(2, 5)[0])
