"""Which cells are taken for gaps and which rows are set aside, and above all which are not."""

import numpy as np
import pandas as pd
import pytest
import torch

import torchlingam as tl
from tests.data import edge_weights, outside_the_model
from tests.simulations import chain
from torchlingam.table.missing_codes import irregular_columns, missing_codes

pytestmark = outside_the_model

CHAIN = {("a", "b"): 0.9, ("b", "c"): -0.8, ("c", "d"): 0.9}
RNG = np.random.default_rng(0)
READINGS = RNG.gamma(9, 3, 2000).round(1)


def filled(values, digits):
    return np.append(values, np.full(150, values.mean().round(digits)))


@pytest.mark.parametrize(
    "column",
    [
        np.repeat(range(6, 19), [3, 5, 8, 9, 12, 15, 90, 15, 12, 9, 8, 5, 3]),
        np.append(np.tile(range(101), 5), [50] * 200),
        RNG.choice([0, 1, 10, 100, 1000], 500),
        RNG.choice([0, 5, 10, 900], 500),
        np.append(READINGS, [500] * 40),
        np.append(READINGS, [950] * 40),
        np.append(RNG.integers(18, 99, 500), [99] * 30),
    ],
    ids=["schooling", "slider", "doses", "far dose", "flat fee", "price", "top-coded age"],
)
def test_a_real_value_is_no_code(column):
    assert missing_codes(column.astype(float)).values == ()


@pytest.mark.parametrize(
    ("column", "codes"),
    [
        (np.append(READINGS, [-99] * 5), (-99,)),
        (np.append(READINGS, [998, 999, 999]), (998, 999)),
        (np.append(READINGS, [9999]), (9999,)),
        (np.append(RNG.integers(0, 3, 300), [9] * 6), (9,)),
        (filled(READINGS, 1), (READINGS.mean().round(1),)),
        (filled(READINGS.round(), 2), (READINGS.round().mean().round(2),)),
    ],
)
def test_conventional_codes_and_evident_means_are(column, codes):
    assert missing_codes(column.astype(float)).values == pytest.approx(codes)


def test_only_a_code_a_gap_or_repeats_make_a_heavy_tail_worth_a_second_look():
    table = np.random.default_rng(0).standard_t(2, (20_000, 4))
    table[7, 1], table[7, 2], table[::20, 3] = 9999, np.nan, 0.5
    ends = (torch.from_numpy(end(table, 0)) for end in (np.min, np.max))
    assert irregular_columns(table, *ends) == [1, 2, 3]


def bills(seed, rows, shares):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"treated": rng.integers(2, size=rows), "age": rng.uniform(20, 70, rows)})
    admitted = rng.random(rows) < np.take(shares, X.treated)
    usual = 300 + 60 * X.treated + 3 * X.age + rng.gamma(3, 30, rows)
    return X.assign(cost=usual + admitted * rng.uniform(8000, 15000, rows))


@pytest.mark.parametrize("rows", [4000, 60_000])
@pytest.mark.parametrize("seed", range(2))
def test_rare_bills_that_follow_the_treatment_count_in_its_effect(seed, rows):
    X = bills(seed, rows, (0.06, 0.015))
    model = tl.AutoLiNGAM().fit(X)
    found, means = model.effect(X, "treated", "cost", (0, 1)), X.groupby("treated").cost.mean()
    assert model.excluded_rows_ == []
    assert found.estimate == pytest.approx(means[1] - means[0], rel=0.2)
    assert found.lower < 60 - 0.045 * 11_500 < found.upper


def test_an_interval_covers_outliers_that_nothing_confirms_or_contradicts():
    X = bills(0, 2000, (0.01, 0.01))
    found = tl.AutoLiNGAM().fit(X).effect(X, "treated", "cost", (0, 1))
    means = X.groupby("treated").cost.mean()
    assert found.estimate == pytest.approx(60, abs=10)
    assert found.lower < means[1] - means[0] - 50 < means[1] - means[0] + 50 < found.upper
    assert "If the outliers of 'cost' are real" in found.reason


@pytest.mark.parametrize("rows", [800, 40_000])
@pytest.mark.parametrize("count", [1, 5, 20])
def test_extremes_that_two_columns_agree_on_stay(count, rows):
    rng = np.random.default_rng(count)
    wind = np.append(rng.uniform(80, 120, count), rng.gamma(3, 1, rows - count))
    X = pd.DataFrame({"wind": wind, "loss": 3 * (wind - 25).clip(0) + rng.uniform(-2, 2, rows)})
    model = tl.AutoLiNGAM().fit(X.sample(frac=1, random_state=0))
    assert model.excluded_rows_ == []
    assert count == 1 or len(model.graph_.edges()) == 1


@pytest.mark.parametrize("rows", [1500, 30_000])
@pytest.mark.parametrize("extra", ["nothing", "a flag", "a gap"])
@pytest.mark.parametrize("columns", ["b", "d", "ac"])
def test_many_outliers_that_nothing_bears_out_are_set_aside(columns, extra, rows):
    X, rng, spoilt = chain(0, rows), np.random.default_rng(1), set()
    for name in columns:
        spoilt |= set(some := rng.choice(rows, rows // 25, replace=False).tolist())
        X.loc[some, name] = rng.uniform(400, 700, len(some))
    if extra == "a flag":
        X["flag"] = rng.integers(2, size=rows)
    elif extra == "a gap":
        X.loc[min(set(range(rows)) - spoilt), "b"] = np.nan
    model = tl.AutoLiNGAM().fit(X)
    assert set(model.excluded_rows_) == spoilt
    assert "for gaps" not in model.explanation_
    assert edge_weights(model) == pytest.approx(CHAIN, abs=0.07)
    assert model.effect(X, "b", "c").estimate == pytest.approx(-0.8, abs=0.08)


def test_a_row_of_codes_is_a_row_of_gaps():
    X = chain(0)
    X.loc[7, ["a", "b", "c"]] = -999
    assert edge_weights(tl.AutoLiNGAM().fit(X)) == pytest.approx(CHAIN, abs=0.06)


def test_with_no_screen_every_cell_is_taken_as_given():
    X = chain(0)
    X.loc[:40, "b"], X.loc[100, "d"] = -99, 400
    model = tl.AutoLiNGAM(screen=False, prior_knowledge=tl.PriorKnowledge(tiers=list("abcd")))
    model.set_params(mechanisms="linear").fit(X)
    assert model.excluded_rows_ == []
    assert "gaps" not in model.explanation_
    assert model.effect(X, "a", "d").estimate == pytest.approx(np.polyfit(X.a, X.d, 1)[0])
    assert tl.AutoLiNGAM().fit(X).excluded_rows_ == [100]


def test_a_heavy_tail_beside_gaps_is_named_by_its_own_row():
    rng = np.random.default_rng(3)
    for _ in range(12):
        X = pd.DataFrame(rng.lognormal(0, 2, (600, 3))).mask(rng.random((600, 3)) < 0.25)
        assert len(tl.AutoLiNGAM(mechanisms="linear").fit(X).causal_order_) == 3
