import numpy as np
import pytest
import torch
from scipy.interpolate import make_interp_spline

from torchlingam.ops.curve_values import curve_values, interpolate


def curves(count, rows):
    rng = np.random.default_rng(count)
    knots, columns = np.sort(rng.normal(size=(3, count))), 2 * rng.normal(size=(3, rows))
    columns[:, 0] = knots[:, -1]
    return [torch.tensor(own) for own in (knots, rng.normal(size=(3, 2, count)), columns)]


@pytest.mark.parametrize("function", [curve_values, interpolate])
@pytest.mark.parametrize(("count", "rows"), [(2, 5), (3, 512), (7, 513), (64, 1500)])
def test_it_is_the_linear_spline_and_goes_on_past_the_ends(function, count, rows):
    arguments = curves(count, rows)
    expected = [
        make_interp_spline(knots, values, 1, axis=1)(column)
        for knots, values, column in zip(*arguments, strict=True)
    ]
    np.testing.assert_allclose(function(*arguments), expected, atol=1e-8)


def test_its_registration_is_sound():
    torch.library.opcheck(curve_values, tuple(curves(5, 20)))
