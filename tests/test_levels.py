"""The residual tests under skewed and sparse noise. `benchmarks/levels.py` has the full study."""

import pytest
from scipy import stats

import torchlingam as tl
from benchmarks import levels

awkward = pytest.mark.parametrize("noise", ["lognormal", "90% zero"])


def most_by_chance(trials, rate):
    """At this rate, under one block of seeds in a thousand has more."""
    return stats.binom.isf(0.001, trials, rate)


@pytest.mark.parametrize("noise", levels.NOISES)
def test_diagnose_passes_right_graphs(noise):
    alarms = sum(levels.false_alarm(8, 1000, noise, seed) for seed in range(30))
    assert alarms <= most_by_chance(30, 0.05)


@awkward
@pytest.mark.parametrize("fault", ["hidden cause", "curved edge"])
def test_diagnose_still_finds_a_fault(fault, noise):
    assert sum(levels.fault_found(fault, 8, 1000, noise, seed) for seed in range(10)) >= 8


@awkward
@pytest.mark.parametrize("estimator", [tl.BottomUpParceLiNGAM, tl.RCD, tl.CAMUV])
def test_few_fits_mark_a_false_pair(estimator, noise):
    marked = sum(levels.false_pair(estimator, 5, 500, noise, seed) for seed in range(12))
    assert marked <= most_by_chance(12, 0.15)


@pytest.mark.parametrize("estimator", [tl.RESIT, tl.CAM])
def test_sparse_independent_columns_stay_apart(estimator):
    edges = sum(levels.false_edges(estimator, 10, 1000, "90% zero", seed) for seed in range(4))
    assert edges <= 6


def test_camuv_does_not_explain_a_hidden_cause_away_as_paths_that_cancel():
    found = [levels.pairs_found(tl.CAMUV, tl.datasets.camuv_sample, 500, s) for s in range(12)]
    assert found.count(False) <= most_by_chance(12, 0.1)
