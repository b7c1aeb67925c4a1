"""Counts, floors, ceilings and heaped values."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import torchlingam as tl
from tests.data import edge_set, outside_the_model
from torchlingam.likelihoods.coarse import find_heaps

pytestmark = outside_the_model

RECORDS = {
    "floor": lambda fine, rng: fine.clip(min=0),
    "ceiling": lambda fine, rng: fine.clip(max=0.5),
    "counts": lambda fine, rng: rng.poisson(np.exp(1 + fine / 2)) * 1.0,
    "heaped": lambda fine, rng: np.where(rng.random(len(fine)) < 0.5, fine.round(), fine),
}


def table(kind, seed, rows=3000, x=None):
    rng = np.random.default_rng(seed)
    causes = rng.normal(size=rows)
    causes = causes if x is None else np.full(rows, x)
    return pd.DataFrame({"x": causes, "y": RECORDS[kind](causes + rng.normal(size=rows), rng)})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", RECORDS)
def test_the_way_of_recording_turns_no_edge(kind, seed):
    assert ("y", "x") not in edge_set(tl.AutoLiNGAM().fit(table(kind, seed)).graph_)


@pytest.mark.parametrize("kind", ["floor", "ceiling", "counts"])
def test_the_saved_mechanism_draws_what_the_true_one_does(kind, tmp_path):
    X = table(kind, 0)
    model = tl.AutoLiNGAM(prior_knowledge=tl.PriorKnowledge(exogenous=["x"])).fit(X)
    model.structural_model_.save(tmp_path / "model")
    scm = tl.StructuralModel.load(tmp_path / "model")
    drawn, true = scm.counterfactual(X, {"x": 1.0}).y, table(kind, 1, 20_000, x=1.0).y
    assert stats.ks_2samp(drawn, true).statistic < 0.06
    pd.testing.assert_frame_equal(scm.counterfactual(X, {"x": lambda x: x}), X)


def ounces(rounded_share):
    rng = np.random.default_rng(0)
    smokes = rng.integers(2, size=1500)
    weight = 120 - 9 * smokes + 16 * rng.standard_t(8, 1500)
    step = np.where(rng.random(1500) < rounded_share, 10, 1)
    X = pd.DataFrame({"smokes": smokes, "weight": (weight / step).round() * step})
    return X, tl.AutoLiNGAM().fit(X, graph=[("smokes", "weight")]).structural_model_


@pytest.mark.parametrize("rounded_share", [0, 0.5])
def test_a_row_that_an_intervention_leaves_alone_keeps_its_value(rounded_share):
    X, scm = ounces(rounded_share)
    change = scm.counterfactual(X, {"smokes": 0}).weight - X.weight
    assert not change[X.smokes == 0].any()
    assert change[X.smokes == 1].mean() == pytest.approx(9, abs=2)


def test_the_commonest_whole_numbers_stand_only_for_themselves():
    values = np.arange(60.0, 181)
    counts = np.ceil(1500 * stats.norm.pdf(values, 120, 16)).astype(int)
    counts[values == 165] = 12  # a chance peak in the tail
    heaps = find_heaps(np.repeat(values, counts))
    assert 165 in heaps.values
    np.testing.assert_allclose(heaps.high - heaps.low, 1)
