import numpy as np
import pandas as pd
import pytest
import torch

import torchlingam as tl
from tests.data import case, edge_weights
from torchlingam import datasets

CLEAN = datasets.random_graph(4, 1000, degree=2, noise="uniform").data.set_axis([*"abcd"], axis=1)


def fit(data):
    return tl.DirectLiNGAM().fit(data)


def with_cell(value, dtype=float, rows=(17,)):
    data = CLEAN.astype({"c": dtype})
    data.loc[list(rows), "c"] = value
    return data


def to_15_digits(data):
    return data.map(lambda value: float(f"{value:.15g}"))


BAD = {
    "nan": (with_cell(np.nan), "missing value is in column 'c', row 17"),
    "na": (with_cell(pd.NA, "Float64"), "missing value is in column 'c', row 17"),
    "none": (with_cell(None, object), "missing value is in column 'c', row 17"),
    "inf": (with_cell(-np.inf), "infinite value is in column 'c', row 17"),
    "masked": (np.ma.masked_equal(with_cell(-999).to_numpy(), -999), "column 'x2', row 17"),
    "nan in a tensor": (torch.tensor(with_cell(np.nan).to_numpy()), "column 'x2', row 17"),
    "text": (with_cell("n/a", object), "'c', row 17 holds the text 'n/a'"),
    "text in an array": (with_cell("n/a", object).to_numpy(), "'x2', row 17 holds the text"),
    "dates": (CLEAN.assign(day=pd.date_range("2020", periods=1000)), "'day' holds dates"),
    "categories": (
        CLEAN.assign(k=pd.Categorical([1, 2] * 500)),
        "'k' holds categories.*AutoLiNGAM",
    ),
    "complex": (CLEAN.to_numpy() + 1j, "complex"),
    "constant": (case("constant-column"), "'k' is constant"),
    "constant 0.1": (CLEAN.assign(a=0.1), "'a' is constant"),
    "all but constant": (CLEAN.assign(k=(CLEAN.a + 0.3) - CLEAN.a), "'k' is constant but for"),
    "copy": (case("duplicate-column"), "'b2' copies 'b'"),
    "other units": (CLEAN.assign(f=CLEAN.b * 1.8 + 32), "'f' copies 'b'"),
    "sum": (CLEAN.assign(s=CLEAN.a - 2 * CLEAN.c), "'s' is an exact combination of 'a' and 'c'"),
    "sum in float32": (CLEAN.assign(s=CLEAN.a + CLEAN.c).astype("float32"), "of 'a' and 'c'"),
    "sum in a spreadsheet": (to_15_digits(CLEAN.assign(s=CLEAN.a + CLEAN.c)), "of 'a' and 'c'"),
    "same name": (CLEAN.set_axis([*"abca"], axis=1), "named 'a'"),
    "wide": (case("more-columns-than-rows"), "at least 42.*HighDimDirectLiNGAM"),
    "two rows": (CLEAN[:2], "at least 6"),
    "five rows": (CLEAN[:5], "at least 6"),
    "no rows": (CLEAN[:0], "there are 0"),
    "no columns": (CLEAN[[]], "no columns"),
    "one dimension": (CLEAN.a, r"shape \(1000,\)"),
    "ragged": ([[1, 2], [3]], "differ in length"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_data_is_refused_by_name(name):
    data, message = BAD[name]
    with pytest.raises(tl.DataError, match=message):
        fit(data)


def test_a_job_too_large_is_refused_with_its_need():
    huge = np.broadcast_to(np.zeros(1), (10**10, 1000))
    with pytest.raises(MemoryError, match=r"needs about 186,2\d\d\.\d GiB"):
        fit(huge)


def test_tiny_real_noise_is_not_collinearity():
    cause, noise = np.random.default_rng(0).uniform(size=(2, 1000))
    model = fit(np.stack([cause, cause + 1e-11 * noise], 1))
    assert model.graph_.edges().weight.tolist() == pytest.approx([1])


def test_a_binary_column_is_named_at_the_callers_line():
    with pytest.warns(tl.AssumptionWarning, match="a few values occur in 't'") as caught:
        fit(case("binary-column"))
    assert caught[0].filename == __file__


def test_gaussian_residuals_are_named():
    with pytest.warns(tl.AssumptionWarning, match="'a' and 'b' look Gaussian"):
        fit(case("gaussian-noise"))


@pytest.mark.filterwarnings("ignore:The residuals of")
@pytest.mark.parametrize("rows", [(17,), (17, 500, 900)])
@pytest.mark.parametrize("deviations", [10, -1000, 1e9])
def test_an_outlier_is_named(rows, deviations):
    data = with_cell(CLEAN.c.mean() + deviations * CLEAN.c.std(), rows=rows)
    with pytest.warns(tl.AssumptionWarning, match="column 'c', row 17"):
        fit(data)


def test_an_outlier_is_found_among_many_rows():
    data = datasets.sample_6(100_000).data.copy()
    data.loc[54_321, "x3"] = 20
    with pytest.warns(tl.AssumptionWarning, match="column 'x3', row 54321"):
        fit(data)


def test_cauchy_noise_is_fitted_with_a_warning():
    a, noise = np.random.default_rng(0).standard_cauchy((2, 1000))
    with pytest.warns(tl.AssumptionWarning, match="standard deviations out"):
        model = fit(pd.DataFrame({"b": a + noise, "a": a}))
    assert edge_weights(model) == pytest.approx({("a", "b"): 1}, abs=0.2)


@pytest.mark.parametrize("noise", [noise for noise in datasets.NOISES if noise != "gaussian"])
def test_clean_data_raise_no_warning(noise, recwarn):
    for seed in range(10):
        fit(datasets.random_graph(10, 2000, noise=noise, seed=seed).data)
    assert [str(warning.message) for warning in recwarn] == []


def test_one_gaussian_residual_is_allowed(recwarn):
    rng = np.random.default_rng(0)
    cause = rng.normal(size=2000)
    fit(np.stack([cause, cause + rng.uniform(-2, 2, 2000)], 1))
    assert len(recwarn) == 0


def significant(values, digits):
    return np.array([float(f"{value:.{digits}g}") for value in values])


ROUNDED = {
    "from the rounded": lambda c: (c.round(1), (1.8 * c.round(1) + 32).round(1)),
    "both from the exact": lambda c: (c.round(1), (1.8 * c + 32).round(1)),
    "to whole numbers": lambda c: (c, (1.8 * c + 32).round()),
    "to hundreds, falling": lambda c: (c.round(3), (-977 * c).round(-2)),
    "to four digits": lambda c: (significant(c, 6), significant(c / 2.54, 4)),
    "in float32": lambda c: (c.round(2).astype("f4"), (c / 2.54).round(2).astype("f4")),
}


@pytest.mark.parametrize("form", ROUNDED)
@pytest.mark.parametrize("rows", [30, 1000, 50_000])
def test_a_rounded_copy_in_other_units_is_refused(form, rows):
    rng = np.random.default_rng(rows)
    first, second = ROUNDED[form](rng.uniform(10, 30, rows))
    data = pd.DataFrame({"c": first, "y": rng.uniform(size=rows), "f": second})
    with pytest.raises(tl.DataError, match="'f' copies 'c'"):
        fit(data)


@pytest.mark.filterwarnings("ignore:The residuals of")
@pytest.mark.parametrize("noise", [0.1, 1.5])
def test_a_setting_and_its_close_measurement_are_no_copies(noise):
    rng = np.random.default_rng(0)
    dose = rng.integers(100, size=1000)
    level = (2 * dose + rng.laplace(scale=noise, size=1000)).round(2)
    assert len(fit(pd.DataFrame({"dose": dose, "level": level})).graph_.edges()) == 1
