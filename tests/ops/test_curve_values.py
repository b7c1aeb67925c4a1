import numpy as np
import pytest
import torch
from scipy.interpolate import make_interp_spline

from torchlingam.ops.curve_values import curve_values_, interpolate


def written(*arguments):
    out = torch.zeros(8, arguments[2].shape[1], dtype=torch.float64)
    curve_values_(out, torch.tensor([6, 0, 3]), *arguments)
    assert not out[[2, 5]].any()
    return out[torch.tensor([[6, 7], [0, 1], [3, 4]])]


def inferred(*arguments):
    with torch.inference_mode():
        return torch.vmap(interpolate)(*(own[None] for own in arguments))[0]


def curves(count, rows):
    rng = np.random.default_rng(count)
    knots, columns = np.sort(rng.normal(size=(3, count))), 2 * rng.normal(size=(3, rows))
    columns[:, 0] = knots[:, -1]
    return [torch.tensor(own) for own in (knots, rng.normal(size=(3, 2, count)), columns)]


@pytest.mark.parametrize("function", [written, inferred, interpolate])
@pytest.mark.parametrize(("count", "rows"), [(2, 5), (3, 512), (7, 513), (64, 1500)])
def test_it_is_the_linear_spline_and_goes_on_past_the_ends(function, count, rows):
    arguments = curves(count, rows)
    expected = [
        make_interp_spline(knots, values, 1, axis=1)(column)
        for knots, values, column in zip(*arguments, strict=True)
    ]
    np.testing.assert_allclose(function(*arguments), expected, atol=1e-8)


def test_its_registration_is_sound():
    torch.library.opcheck(torch.ops.torchlingam.curve_values, tuple(curves(5, 20)))
    out = torch.zeros(6, 20, dtype=torch.float64)
    torch.library.opcheck(curve_values_, (out, torch.tensor([0, 2, 4]), *curves(5, 20)))
    with pytest.raises(IndexError):
        curve_values_(out, torch.tensor([0, 2, 5]), *curves(5, 20))
