import numpy as np
import pytest
import torch
from scipy import stats

from torchlingam.ops.shapes import kurtosis, noise_features, squashed, unit_variance_

ROWS = pytest.mark.parametrize("rows", [5, 701, 20_000])
DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])


def columns(rows, dtype):
    """With every other row left out, so that they are not contiguous."""
    values = 7 + 3 * np.random.default_rng(0).standard_t(3, (2, 3, 2 * rows))
    return torch.tensor(values, dtype=dtype)[..., ::2]


@ROWS
@DTYPES
def test_the_kurtosis_is_scipys(rows, dtype, instruction_set):
    values = columns(rows, dtype)
    expected = stats.kurtosis(values.double(), -1, fisher=False)
    np.testing.assert_allclose(kurtosis(values - values.mean(-1, True)), expected, rtol=1e-5)


@ROWS
@DTYPES
def test_squashing_is_a_standardised_tanh(rows, dtype, instruction_set):
    values = columns(rows, dtype)
    centred = values.double().numpy() - values.double().numpy().mean(-1, keepdims=True)
    expected = stats.zscore(np.tanh(centred / 2 / np.abs(centred).mean(-1, keepdims=True)), -1)
    np.testing.assert_allclose(squashed(values), expected, atol=1e-5)


@ROWS
@pytest.mark.parametrize("layout", [torch.Tensor.contiguous, lambda values: values])
def test_unit_variance_is_made_in_place(rows, layout, instruction_set):
    values = layout(columns(rows, torch.float32))
    expected = stats.zscore(values.double().numpy(), -1)
    unit_variance_(values)
    np.testing.assert_allclose(values, expected, rtol=1e-5, atol=1e-5)


def test_a_constant_column_gives_zeros(instruction_set):
    values = torch.full((2, 1001), 0.1)
    assert not squashed(values).any()
    assert not kurtosis(unit_variance_(values)).any()


@pytest.mark.parametrize("op", [kurtosis, squashed])
def test_their_registration_is_sound(op):
    torch.library.opcheck(op, (columns(9, torch.float32),))


@ROWS
def test_the_kernels_noise_features_are_torchs(rows, instruction_set):
    residuals = columns(rows, torch.float32)[0] - 7
    pairs = zip(noise_features(residuals), noise_features(residuals.double()), strict=True)
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, rtol=2e-4, atol=2e-4)
